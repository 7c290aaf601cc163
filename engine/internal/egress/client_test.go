package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func prefixes(t *testing.T, texts ...string) (all []Prefix) {
	for _, text := range texts {
		prefix, err := ParsePrefix(text)
		require.NoError(t, err)
		all = append(all, prefix)
	}
	return all
}

// dialled returns where a request would have gone. The resolver and the dialer are stand-ins,
// so nothing is sent.
func dialled(t *testing.T, request Request, resolvesTo ...string) (addresses []string) {
	client := Client{
		Resolve: func(context.Context, string, string) (found []netip.Addr, _ error) {
			for _, text := range resolvesTo {
				found = append(found, netip.MustParseAddr(text))
			}
			return found, nil
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			addresses = append(addresses, address)
			return nil, errors.New("stand-in")
		},
	}
	_, err := client.Do(t.Context(), &request)
	require.Error(t, err)
	require.Equal(t, addresses != nil, errors.Is(err, ErrNoAnswer), "a refusal is no outage: %v", err)
	return addresses
}

func TestAGrantedNameMayNotLeadToAPrivateAddress(t *testing.T) {
	request := Request{URL: "http://api.test/", Allowed: prefixes(t, "http://api.test")}
	for _, private := range []string{
		"127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1",
		"::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::",
	} {
		require.Empty(t, dialled(t, request, private), private)
		require.Equal(t, []string{"203.0.113.5:80"}, dialled(t, request, private, "203.0.113.5"), private)
	}
}

func TestAGrantMayNameAPrivateAddress(t *testing.T) {
	allowed := prefixes(t, "http://10.0.0.1:81", "http://localhost:82", "http://nas.test:81", "http://nas.test:83")
	require.NotEmpty(t, dialled(t, Request{URL: "http://10.0.0.1:81/", Allowed: allowed}, "10.0.0.1"))
	require.NotEmpty(t, dialled(t, Request{URL: "http://nas.test:81/", Allowed: allowed}, "10.0.0.1"))
	require.NotEmpty(t, dialled(t, Request{URL: "http://LOCALHOST:82/", Allowed: allowed}, "::1"))
	require.Empty(t, dialled(t, Request{URL: "http://localhost:82/", Allowed: allowed}, "10.0.0.2"))
	require.Empty(t, dialled(t, Request{URL: "http://nas.test:83/", Allowed: allowed}, "10.0.0.1"))
}

func TestPublicOnlyOverridesTheGrant(t *testing.T) {
	request := Request{URL: "http://10.0.0.1/a/b", Allowed: prefixes(t, "http://10.0.0.1"), PublicOnly: true}
	require.Empty(t, dialled(t, request, "10.0.0.1"))
	request.PublicExcept = prefixes(t, "http://10.0.0.1/a")
	require.NotEmpty(t, dialled(t, request, "10.0.0.1"))
	request.URL = "http://10.0.0.1/admin"
	require.Empty(t, dialled(t, request, "10.0.0.1"))
}
