package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// visits sends a request to a server on loopback, whatever its name. It returns each name that was
// looked up, and the host and path of each request that arrived. /go?to=URL redirects.
func visits(t *testing.T, granted, target string) (seen []string, err error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen = append(seen, r.Host+r.URL.EscapedPath())
		if to := r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	client := Client{
		Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			seen = append(seen, host)
			return []netip.Addr{netip.MustParseAddr("203.0.113.5")}, nil
		},
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		},
	}
	defer client.Close()
	_, err = client.Do(t.Context(), &Request{URL: target, Allowed: prefixes(t, granted), MaxBody: 100})
	return seen, err
}

func TestARequestGoesToTheHostThatWasCompared(t *testing.T) {
	for _, c := range []struct{ granted, spelt, host string }{
		{"api.test", "API.Test", "api.test"},
		{"api.test", "ap\u0130.test", ""},
		{"api.test", "ap\u0131.test", ""},
		{"api.test", "ap%C4%B0.test", ""},
		{"api.test", "api.test.", ""},
		{"api.test", "api.test@other.test", ""},
		{"api.test", "\uff41pi\u3002test", "api.test"},
		{"kit.test", "\u212ait.test", "kit.test"},
		{"b\u00fccher.test", "B\u00dcCHER.test", "xn--bcher-kva.test"},
		{"b\u00fccher.test", "xn--bcher-kva.test", "xn--bcher-kva.test"},
		{"stra\u00dfe.test", "strasse.test", ""},
	} {
		granted, target := "http://"+c.granted, "http://"+c.spelt+"/x"
		direct, err := visits(t, granted, target)
		redirected, redirectErr := visits(t, granted, granted+"/go?to="+url.QueryEscape(target))
		if c.host == "" {
			assert.Error(t, err, c.spelt)
			assert.Empty(t, direct, c.spelt)
			assert.ErrorContains(t, redirectErr, "is refused", c.spelt)
			assert.Len(t, redirected, 2, c.spelt)
			continue
		}
		require.NoError(t, errors.Join(err, redirectErr), c.spelt)
		assert.Equal(t, []string{c.host, c.host + "/x"}, direct)
		assert.Equal(t, []string{c.host, c.host + "/go", c.host + "/x"}, redirected)
	}
}

func TestNoSpellingOfAPathClimbsOutOfItsGrant(t *testing.T) {
	const granted = "http://api.test/events"
	for _, up := range []string{
		"..", "%2e%2E", ".%2e", "%252e%252e", "%25zz/%252e%252e", "%25/%252e%252e", "%25252e%25252e", "%25%32%65.", "x%2f..", "x%255c..",
		"..;x", "..%3Fx", "..%23", "..%00", "..%20", "\uff0e\uff0e", "\u2025", "%" + strings.Repeat("25", 10_000) + "2e.",
	} {
		seen, err := visits(t, granted, granted+"/"+up+"/admin")
		assert.ErrorContains(t, err, `".."`, up)
		assert.Empty(t, seen, up)
	}
	for _, path := range []string{"/a..b", "/100%25", "/%2541", "/a%2Fb", "/..."} {
		seen, err := visits(t, granted, granted+path)
		require.NoError(t, err)
		assert.Equal(t, []string{"api.test", "api.test/events" + path}, seen)
	}
}

// FuzzPlace checks that the URL which is sent leads to the place that was compared.
func FuzzPlace(f *testing.F) {
	for _, seed := range []string{"http://API.test:80/a%2Fb?c", "https://b\u00fccher.test/\u00fc", "http://u:p@[fe80::1%25eth0]:1//x/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := url.Parse(text)
		if err != nil {
			return
		}
		compared, err := place(parsed)
		if err != nil {
			return
		}
		sent, err := http.NewRequestWithContext(t.Context(), http.MethodGet, parsed.String(), nil)
		if err != nil {
			return
		}
		require.Equal(t, compared.host, sent.URL.Hostname())
		path, _, _ := strings.Cut(sent.URL.RequestURI(), "?")
		require.Equal(t, compared.path, strings.TrimSuffix(path, "/"))
	})
}
