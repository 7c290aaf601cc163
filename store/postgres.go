package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	postgresConnections = 16
	// migrationLease is how long a replica that dies while it migrates keeps the others waiting.
	migrationLease = 10 * time.Second
	// idleSetting keeps a replica that freezes inside a transaction from holding its rows for ever.
	idleSetting = "idle_in_transaction_session_timeout"
)

// postgres keeps no setting or lock in a session, since a pooler may give each transaction another one.
type postgres struct {
	dsn     string
	cluster atomic.Pointer[cluster]
}

func isPostgres(dsn string) bool {
	return strings.HasPrefix(dsn, "postgres://") || strings.HasPrefix(dsn, "postgresql://")
}

func (p *postgres) name() string {
	parsed, err := url.Parse(p.dsn)
	if err != nil {
		return "postgres://..."
	}
	return parsed.Scheme + "://" + parsed.Host + parsed.Path
}

func (p *postgres) open(ctx context.Context) (*sql.DB, error) {
	config, err := pgx.ParseConfig(p.dsn)
	if err != nil {
		// The parser's message may quote the password.
		return nil, errors.New("the URL or one of its options is not valid: " +
			"write postgres://USER:PASSWORD@HOST:PORT/NAME, with special characters percent-encoded")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	idle := strings.ReplaceAll(cmp.Or(config.RuntimeParams[idleSetting], "30s"), "'", "''")
	delete(config.RuntimeParams, idleSetting)
	servers := watchCluster(ctx, config)
	db := sql.OpenDB(postgresConnector{
		Connector: stdlib.GetConnector(*config,
			stdlib.OptionBeforeConnect(servers.aim), stdlib.OptionAfterConnect(servers.track),
			stdlib.OptionResetSession(servers.reuse)),
		begin: "BEGIN; SET LOCAL " + idleSetting + " = '" + idle + "'",
		limit: config.ConnectTimeout,
	})
	db.SetMaxOpenConns(postgresConnections)
	db.SetMaxIdleConns(postgresConnections)
	if err := p.prepare(ctx, db); err != nil {
		servers.stop()
		_ = db.Close()
		return nil, err
	}
	p.cluster.Store(servers)
	return db, nil
}

func (p *postgres) prepare(ctx context.Context, db *sql.DB) error {
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	if ok, err := upToDate(ctx, db); ok || err != nil {
		return err
	}
	// A row in a table, since a session's lock would not survive a pooler.
	locker, err := lock.NewPostgresTableLocker(lock.WithTableName("schema_lock"),
		lock.WithTableLeaseDuration(migrationLease), lock.WithTableHeartbeatInterval(migrationLease/5),
		lock.WithTableLockTimeout(time.Second, 300))
	if err != nil {
		return err
	}
	return migrate(ctx, db, goose.DialectPostgres, strings.Clone, goose.WithLocker(locker))
}

// postgresConnector makes connections whose transactions start with begin, in one round trip.
type postgresConnector struct {
	driver.Connector
	begin string
	// limit bounds the wait for a session. A pooler whose server is away keeps a client for minutes.
	limit time.Duration
}

func (c postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	wrapped := postgresConn{Conn: conn.(*stdlib.Conn), connector: &c}
	wrapped.pooled, _ = wrapped.Conn.Conn().PgConn().CustomData()[pooledKey].(bool)
	return wrapped, nil
}

type postgresConn struct {
	*stdlib.Conn
	connector *postgresConnector
	pooled    bool
}

// withMode keeps the driver from naming statements behind a pooler. Elsewhere they save PostgreSQL
// over half of its work.
func (c postgresConn) withMode(args []driver.NamedValue) []driver.NamedValue {
	if !c.pooled {
		return args
	}
	return append([]driver.NamedValue{{Value: pgx.QueryExecModeCacheDescribe}}, args...)
}

func (c postgresConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.ExecContext(ctx, query, c.withMode(args))
}

func (c postgresConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.Conn.QueryContext(ctx, query, c.withMode(args))
}

// ResetSession pings a connection that has been idle.
func (c postgresConn) ResetSession(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.connector.limit)
	defer cancel()
	return c.Conn.ResetSession(ctx)
}

func (c postgresConn) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	conn := c.Conn.Conn()
	bounded, cancel := context.WithTimeout(ctx, c.connector.limit)
	defer cancel()
	tx, err := conn.BeginTx(bounded, pgx.TxOptions{BeginQuery: c.connector.begin})
	if err != nil && conn.IsClosed() && ctx.Err() == nil {
		err = errors.Join(err, driver.ErrBadConn) // nothing has happened yet, so another connection may try
	}
	return postgresTx{ctx, tx}, err
}

type postgresTx struct {
	ctx context.Context
	tx  pgx.Tx
}

func (t postgresTx) Commit() error   { return t.tx.Commit(t.ctx) }
func (t postgresTx) Rollback() error { return t.tx.Rollback(t.ctx) }

func (*postgres) contains(whole, part string) string {
	return "position(" + part + "::bytea IN " + whole + ") > 0"
}

func (*postgres) among(number, list string) string {
	return number + " = ANY (translate(" + list + ", '[]', '{}')::bigint[])"
}

func (*postgres) isStandby() string { return "pg_is_in_recovery()" }

const (
	readOnlyCode = "25006"
	diskFullCode = "53100"
	ioErrorCode  = "58030"
)

func postgresCode(err error) string {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok {
		return cause.Code
	}
	return ""
}

func (*postgres) remedy(err error) string {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return "check that the server is up and that the URL is right"
	}
	switch postgresCode(err) {
	case readOnlyCode:
		return "check that the URL names the primary, and that its disk has room"
	case diskFullCode:
		return "check that its disk has room"
	}
	return ""
}

func (*postgres) refusesWrites(err error) bool {
	code := postgresCode(err)
	return code == readOnlyCode || code == diskFullCode || code == ioErrorCode
}

func (p *postgres) locate(ctx context.Context) {
	if servers := p.cluster.Load(); servers != nil {
		servers.lookAtAll(ctx, lookEvery)
	}
}

func (p *postgres) moves() int64 {
	if servers := p.cluster.Load(); servers != nil {
		return servers.moves.Load()
	}
	return 0
}

// closePool cannot lose anything: its only error is from a connection that is gone already.
func (*postgres) closePool(db *sql.DB) error {
	_ = db.Close()
	return nil
}

func (p *postgres) close() {
	servers := p.cluster.Swap(nil)
	if servers != nil {
		servers.stop()
	}
}

func (*postgres) writing(context.Context) (func(), error) { return func() {}, nil }

func (*postgres) scrub(context.Context, *sql.DB) error { return nil }

// Replicas cannot see each other's processes, so their leases end only by time.
func (*postgres) process() (string, error) { return "", nil }
func (*postgres) dead(string) bool         { return false }
func (*postgres) tidy()                    {}
