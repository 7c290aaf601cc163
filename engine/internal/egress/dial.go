package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
)

// refusal is our own decision, which trying again cannot change.
type refusal struct{ error }

// special has the ranges, beside what netip calls private, that do not lead to the public
// internet or can be translated to an address that does not.
var special = sync.OnceValue(func() (ranges []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16", "fec0::/10",
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

func isPublic(address netip.Addr) bool {
	address = address.WithZone("").Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64 carries an IPv4 address
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(special(), func(r netip.Prefix) bool { return r.Contains(address) })
}

// mayReach allows an address that is not public only if a grant names it, or localhost.
func (r *Request) mayReach(host, port string, address netip.Addr) bool {
	if r.PublicOnly {
		return isPublic(address) || slices.ContainsFunc(r.PublicExcept, func(p Prefix) bool {
			return p.port == port && p.host == host
		})
	}
	return isPublic(address) || slices.ContainsFunc(r.Allowed, func(p Prefix) bool {
		named, _ := netip.ParseAddr(p.host)
		return p.port == port && (named.Unmap() == address.Unmap() || p.host == "localhost" && address.IsLoopback())
	})
}

// addressTimeout moves on from an address that does not answer, if the name has others.
const addressTimeout = 2 * time.Second

// dial connects to the very addresses that it checked, so a name cannot change in between.
func (c *Client) dial(ctx context.Context, network, hostPort string) (conn net.Conn, err error) {
	request := ctx.Value(requestKey{}).(underWay)
	ctx = request.ctx
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	addresses, err := c.Resolve(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	addresses = slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		return !request.mayReach(host, port, address)
	})
	err = refusal{
		fmt.Errorf("%s leads to a private address, which only an http grant that names the address itself allows",
			host),
	}
	if request.PublicOnly {
		err = refusal{fmt.Errorf("%s leads to a private address, which this hook may never reach", host)}
	}
	for i, address := range addresses {
		limit := addressTimeout
		if i == len(addresses)-1 {
			limit = time.Minute
		}
		attempt, cancel := context.WithTimeout(ctx, limit)
		conn, err = c.Dial(attempt, network, net.JoinHostPort(address.Unmap().String(), port))
		cancel()
		if err == nil {
			openConns.Add(1)
			return countedConn{conn, sync.OnceFunc(func() { openConns.Add(-1) })}, nil
		}
	}
	return nil, err
}

const handshakeTimeout = 10 * time.Second

func (c *Client) dialTLS(ctx context.Context, network, hostPort string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, hostPort)
	if err != nil {
		return nil, err
	}
	config := cmp.Or(c.transport.TLSClientConfig.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName, _, _ = net.SplitHostPort(hostPort)
	bounded, cancel := context.WithTimeout(ctx.Value(requestKey{}).(underWay).ctx, handshakeTimeout)
	defer cancel()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(bounded); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// openConns counts the connections of all clients, which share the process's descriptors.
var openConns atomic.Int64

var maxKept = sync.OnceValue(func() int64 { return proc.MaxFiles() / 8 })

// tooManyOpen reports whether clients should keep no connection for later.
func tooManyOpen() bool { return openConns.Load() > maxKept() }

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// NamesPrivate reports whether the prefix's host is localhost, or an address that is not public.
func (p Prefix) NamesPrivate() bool {
	address, err := netip.ParseAddr(p.host)
	return err == nil && !isPublic(address) || strings.HasSuffix("."+strings.TrimSuffix(p.host, "."), ".localhost")
}
