// Package egress makes a hook's HTTP requests, to granted URLs and public addresses only.
package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Prefix is a granted scheme, host, port and path.
type Prefix struct {
	scheme, host, port, path string
}

// ParsePrefix reads one entry of an http grant.
func ParsePrefix(text string) (Prefix, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Host+parsed.Path, "*") {
		return Prefix{}, fmt.Errorf(`%q is not a URL prefix: write one like "https://example.com/api", without wildcards`, text)
	}
	prefix, err := place(parsed)
	if err != nil {
		return Prefix{}, fmt.Errorf("%q: %w", text, err)
	}
	return prefix, nil
}

func place(u *url.URL) (Prefix, error) {
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if port == "" || u.Hostname() == "" {
		return Prefix{}, errors.New("a URL must start with http:// or https:// and a host")
	}
	if climbs(u.Path) {
		return Prefix{}, errors.New(`a URL's path may not have ".." in it`)
	}
	return Prefix{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port), strings.TrimSuffix(u.EscapedPath(), "/")}, nil
}

// climbs looks for every spelling of ".." that some server resolves.
func climbs(path string) bool {
	if again, err := url.PathUnescape(path); err == nil {
		path = again
	}
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); strings.TrimSpace(name) == ".." {
			return true
		}
	}
	return false
}

func (p Prefix) sameOrigin(other Prefix) bool {
	return p.scheme == other.scheme && p.host == other.host && p.port == other.port
}

// Covers matches whole segments, so that /events does not grant /events-admin.
func (p Prefix) Covers(target Prefix) bool {
	return p.sameOrigin(target) && strings.HasPrefix(target.path+"/", p.path+"/")
}
