package store

import (
	"context"
	"database/sql/driver"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

// lookEvery is how often a new connection is made to each host. Nothing on an open connection says
// that its server has been replaced.
const lookEvery = 500 * time.Millisecond

// cluster keeps a pool's connections on the primary among the hosts of a URL.
type cluster struct {
	hosts []*clusterHost
	life  context.Context
	stop  context.CancelFunc
	// moves counts the times that the pool has had to leave a server.
	moves atomic.Int64

	mu      sync.Mutex
	primary *clusterHost
	// conns has the identity of the server behind each of the pool's connections.
	conns map[*pgconn.PgConn]string
}

// clusterHost is one host of the URL. The cluster's lock guards all but config.
type clusterHost struct {
	config *pgx.ConnConfig
	// seen is what the latest look found, and seenAt when that began. It is zero if there was no answer.
	seen   serverState
	seenAt time.Time
	// superseded is the start of a server here that was seen beside a later primary.
	superseded string
}

type serverState struct {
	started, readOnly string
	primary           bool
	// process is that of the session which answered.
	process uint32
	// timeline rises with each promotion. It is hexadecimal, of a fixed width.
	timeline string
}

// identity has readOnly, since a session keeps the setting that it began with.
func (s serverState) identity() string { return s.started + " " + s.readOnly }

// watchCluster starts to follow the hosts of config, until stop.
func watchCluster(ctx context.Context, config *pgx.ConnConfig) *cluster {
	c := &cluster{hosts: splitHosts(config), conns: map[*pgconn.PgConn]string{}}
	c.life, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	if len(c.hosts) > 1 {
		c.lookAtAll(ctx, config.ConnectTimeout)
	}
	for _, host := range c.hosts {
		go func() {
			for wait.Sleep(c.life, lookEvery) {
				c.look(host)
			}
		}()
	}
	return c
}

// splitHosts gives each host its own configuration. A host has two entries if TLS is optional.
func splitHosts(config *pgx.ConnConfig) (hosts []*clusterHost) {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	for _, entry := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		i := slices.IndexFunc(hosts, func(h *clusterHost) bool {
			return h.config.Host == entry.Host && h.config.Port == entry.Port
		})
		if i >= 0 {
			hosts[i].config.Fallbacks = append(hosts[i].config.Fallbacks, entry)
			continue
		}
		own := config.Copy()
		own.Host, own.Port, own.TLSConfig, own.Fallbacks = entry.Host, entry.Port, entry.TLSConfig, nil
		hosts = append(hosts, &clusterHost{config: own})
	}
	return hosts
}

// lookAtAll waits no longer than limit for a host that does not answer.
func (c *cluster) lookAtAll(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan struct{}, len(c.hosts))
	for _, host := range c.hosts {
		go func() {
			c.look(host)
			done <- struct{}{}
		}()
	}
	for range c.hosts {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

func (c *cluster) look(host *clusterHost) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(c.life, host.config.ConnectTimeout)
	defer cancel()
	var state serverState
	conn, err := pgx.ConnectConfig(ctx, host.config)
	if err == nil {
		state, _ = c.ask(ctx, conn) // the pool's own queries report an outage
		_ = conn.Close(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if began.Before(host.seenAt) {
		return
	}
	host.seen, host.seenAt = state, began
	c.choosePrimary()
	if c.primary == host && host.eligible() {
		c.leaveOthers(state.identity())
	}
}

func (c *cluster) ask(ctx context.Context, conn *pgx.Conn) (state serverState, err error) {
	timeline := `''`
	if len(c.hosts) > 1 { // some hosted databases lack these functions, and have one address
		timeline = `CASE WHEN pg_is_in_recovery() THEN '' ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END`
	}
	err = conn.QueryRow(ctx, `SELECT extract(epoch FROM pg_postmaster_start_time())::text,
		current_setting('transaction_read_only'), NOT pg_is_in_recovery(), pg_backend_pid(), `+timeline,
		pgx.QueryExecModeExec).Scan(&state.started, &state.readOnly, &state.primary, &state.process, &state.timeline)
	return state, err
}

func (h *clusterHost) eligible() bool { return h.seen.primary && h.seen.started != h.superseded }

// choosePrimary picks the primary that was promoted last, or else keeps its choice. It needs c.mu.
func (c *cluster) choosePrimary() {
	for _, host := range c.hosts {
		vacant := c.primary == nil || !c.primary.eligible()
		if host.eligible() && (vacant || host.seen.timeline > c.primary.seen.timeline) {
			c.primary = host
		}
	}
	for _, host := range c.hosts {
		if host.eligible() && host.seen.timeline < c.primary.seen.timeline {
			host.superseded = host.seen.started
		}
	}
}

// leaveOthers cuts the connections to any other server, with what they are doing. It needs c.mu.
func (c *cluster) leaveOthers(identity string) {
	before := len(c.conns)
	for conn, its := range c.conns {
		if its != identity {
			_ = conn.Conn().Close()
			delete(c.conns, conn)
		}
	}
	if len(c.conns) < before {
		c.moves.Add(1)
	}
}

// aim sends a new connection to the primary. While none is known, it tries the hosts in order.
func (c *cluster) aim(_ context.Context, config *pgx.ConnConfig) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.primary != nil {
		*config = *c.primary.config
	}
	return nil
}

// pooledKey is set in a connection's custom data if a pooler stands between it and the server.
const pooledKey = "pooled"

// track notes which server a new connection has reached.
func (c *cluster) track(ctx context.Context, conn *pgx.Conn) error {
	// A pooler accepts connections while its server is away.
	ctx, cancel := context.WithTimeout(ctx, c.hosts[0].config.ConnectTimeout)
	defer cancel()
	state, err := c.ask(ctx, conn)
	if err != nil {
		return err
	}
	// A pooler greets its client with a process id of its own making.
	conn.PgConn().CustomData()[pooledKey] = state.process != conn.PgConn().PID()
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.conns, func(old *pgconn.PgConn, identity string) bool {
		select {
		case <-old.CleanupDone():
			return identity == state.identity() // leaveOthers counts the rest as a move
		default:
			return false
		}
	})
	c.conns[conn.PgConn()] = state.identity()
	return nil
}

// reuse refuses a connection that has been cut.
func (c *cluster) reuse(_ context.Context, conn *pgx.Conn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conns[conn.PgConn()] == "" {
		return driver.ErrBadConn
	}
	return nil
}
