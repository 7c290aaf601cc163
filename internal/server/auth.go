package server

import (
	"net/http"
	"strings"
	"time"
)

// caller is the holder of a token.
type caller struct {
	kind TokenKind
	// tenant is nil for the operator.
	tenant *tenant
}

var errNoToken = refuse(http.StatusUnauthorized,
	`the request has no valid token: send "Authorization: Bearer TOKEN", with one from the server's operator`)

// authenticate finds the holder of a request's token, in a view of the database that is no older than age.
func (s *Server) authenticate(r *http.Request, age time.Duration) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return caller{}, errNoToken
	}
	if err := s.sync(r.Context(), age); err != nil {
		return caller{}, err
	}
	f, hash := &s.follower, hashToken(token)
	f.mu.RLock()
	known, ok := f.tokens[hash]
	seen := f.clock
	f.mu.RUnlock()
	if ok {
		return known, nil
	}
	found, err := s.store.FindToken(r.Context(), hash)
	switch {
	case err != nil:
		return caller{}, err
	case found == nil:
		return caller{}, errNoToken
	case found.Tenant == "":
		return caller{kind: TokenKind(found.Kind)}, nil
	}
	who := caller{kind: TokenKind(found.Kind), tenant: s.tenant(found.Tenant)}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A change since the token was read may have revoked it.
	if _, kept := f.tokens[hash]; !kept && f.versions[found.Tenant] <= seen {
		f.tokens[hash] = who
		who.tenant.tokens = append(who.tenant.tokens, hash)
	}
	return who, nil
}
