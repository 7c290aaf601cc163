// Package egress makes a hook's HTTP requests, to granted URLs and public addresses only.
package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"golang.org/x/text/unicode/norm"
)

// Prefix is a granted scheme, host, port and path.
type Prefix struct {
	scheme, host, port, path string
}

// ParsePrefix reads one entry of an http grant.
func ParsePrefix(text string) (Prefix, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Host+parsed.Path, "*") {
		return Prefix{}, fmt.Errorf(
			`%q is not a URL prefix: write one like "https://example.com/api", without wildcards`, text)
	}
	prefix, err := place(parsed)
	if err != nil {
		return Prefix{}, fmt.Errorf("%q: %w", text, err)
	}
	return prefix, nil
}

// place says where a request to u goes. It also writes the host into u as it was compared, so
// that the HTTP client has nothing left to convert.
func place(u *url.URL) (Prefix, error) {
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if port == "" || u.Hostname() == "" {
		return Prefix{}, errors.New("a URL must start with http:// or https:// and a host")
	}
	path := u.EscapedPath()
	if climbs(path) {
		return Prefix{}, errors.New(`a URL's path may not have ".." in it`)
	}
	host, err := asciiHost(u.Hostname())
	if err != nil {
		return Prefix{}, err
	}
	u.Host = strings.Replace(u.Host, u.Hostname(), host, 1)
	return Prefix{u.Scheme, host, cmp.Or(u.Port(), port), strings.TrimSuffix(path, "/")}, nil
}

// asciiHost returns the name that is looked up for host.
func asciiHost(host string) (string, error) {
	if !strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		return strings.ToLower(host), nil
	}
	ascii, err := idna.Lookup.ToASCII(host)
	if err != nil || ascii == "" {
		return "", errors.New("the URL's host is not a valid international domain name")
	}
	return ascii, nil
}

// climbs looks for every spelling of ".." that some server resolves.
func climbs(path string) bool {
	path = norm.NFKC.String(unescapeFully(path))
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if strings.TrimSpace(segment) == ".." {
			return true
		}
	}
	return false
}

// unescapeFully decodes escapes until none is left, as a chain of proxies may. Unlike
// [url.PathUnescape], it goes on past a bad one.
func unescapeFully(path string) string {
	out := make([]byte, 0, len(path))
	for _, c := range []byte(path) {
		out = append(out, c)
		for len(out) >= 3 && out[len(out)-3] == '%' {
			decoded, err := strconv.ParseUint(string(out[len(out)-2:]), 16, 8)
			if err != nil {
				break
			}
			out = append(out[:len(out)-3], byte(decoded))
		}
	}
	return string(out)
}

func (p Prefix) sameOrigin(other Prefix) bool {
	return p.scheme == other.scheme && p.host == other.host && p.port == other.port
}

// Covers matches whole segments, so that /events does not grant /events-admin.
func (p Prefix) Covers(target Prefix) bool {
	return p.sameOrigin(target) && strings.HasPrefix(target.path+"/", p.path+"/")
}
