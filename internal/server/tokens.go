package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
	"github.com/wasmhooks/wasmhooks/store"
)

// TokenKind says what a token may do.
type TokenKind string

// The kinds of token. The first two are a tenant's, the last two the operator's, and both can have the third.
const (
	adminToken    TokenKind = "admin"    // all of the tenant's API
	EventsToken   TokenKind = "events"   // send events and reports, and nothing else
	readToken     TokenKind = "read"     // read what its holder's admin or operator token can
	operatorToken TokenKind = "operator" // manage tenants, and read metrics
	metricsToken  TokenKind = "metrics"  // read metrics
)

const (
	maxTokens     = 100
	tokenIDLength = 12
	maxLabelBytes = 200
)

// TokenInfo describes a token. Token itself is set only when it has just been made.
type TokenInfo struct {
	ID      string    `json:"id"`
	Kind    TokenKind `json:"kind"`
	Label   string    `json:"label,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Token   string    `json:"token,omitempty"`
}

func (t TokenInfo) withoutValue() TokenInfo {
	t.Token = ""
	return t
}

// TokenRequest asks for a token.
type TokenRequest struct {
	Kind  TokenKind
	Label string
	// Expires is a time in RFC 3339, or a length of time such as "90m" or "30d". Empty is never.
	Expires string
}

// token checks the request, for a tenant's token or else the operator's.
func (r TokenRequest) token(forTenant bool) (store.Token, error) {
	if slices.Contains([]TokenKind{"read-only", "read_only", "readonly"}, r.Kind) {
		r.Kind = readToken
	}
	token := store.Token{Kind: string(r.Kind), Label: strings.TrimSpace(r.Label)}
	switch {
	case !forTenant && !slices.Contains([]TokenKind{operatorToken, metricsToken, readToken}, r.Kind):
		return token, badRequest("name a tenant, or ask for the kind %s, %s or %s", operatorToken, metricsToken, readToken)
	case forTenant && !slices.Contains([]TokenKind{adminToken, EventsToken, readToken}, r.Kind):
		return token, badRequest("a tenant's token is of the kind %s, %s or %s, not %.40q",
			adminToken, EventsToken, readToken, r.Kind)
	case len(token.Label) > maxLabelBytes || termtext.Line(token.Label) != token.Label:
		return token, badRequest("a label is one line of text, of up to %d bytes", maxLabelBytes)
	case redact.Text(token.Label) != token.Label:
		return token, badRequest("the label holds what looks like a secret, and labels are shown: leave it out")
	case r.Expires == "":
		return token, nil
	}
	expires, err := time.Parse(time.RFC3339, r.Expires)
	if length, ok := records.ParseLength(r.Expires); ok {
		expires = time.Now().Add(length)
	} else if err != nil {
		return token, badRequest(`expires cannot be %.40q: write "90m", "30d" or "2027-01-31T14:00:00Z"`, r.Expires)
	}
	token.Expires = expires.UTC().Truncate(time.Millisecond)
	if !expires.After(time.Now()) {
		return token, badRequest("the token would have expired at %s: give a later time", expires.Format(time.RFC3339))
	}
	return token, nil
}

// expired goes by this replica's own clock, so an expiry needs no word from the database.
func expired(token *store.Token) bool {
	return !token.Expires.IsZero() && !time.Now().Before(token.Expires)
}

// A token has 130 random bits, so a fast hash protects it as well as a slow one would.
func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func newToken(token store.Token) (TokenInfo, store.Edit) {
	value := "wh_" + token.Kind + "_" + rand.Text()
	token.Hash, token.Created = hashToken(value), time.Now().UTC().Truncate(time.Millisecond)
	info := tokenInfo(token)
	info.Token = value
	return info, store.AddToken(token, info.Kind == readToken || !token.Expires.IsZero())
}

// AddToken makes a token for a tenant, or with an empty name for the operator.
func (d Directory) AddToken(ctx context.Context, name string, request TokenRequest) (_ TokenInfo, err error) {
	a := d.begin(ctx, "token.add", name, "")
	defer func() { err = a.end(ctx, d, err) }()
	wanted, err := request.token(name != "")
	if err != nil {
		return TokenInfo{}, err
	}
	token, keep := newToken(wanted)
	return token, d.edit(ctx, name, func(tenant store.Tenant) ([]store.Edit, error) {
		held, err := d.Store.Tokens(ctx, tenant.ID)
		if err != nil {
			return nil, err
		}
		edits := []store.Edit{keep}
		var replaced any
		if len(held) >= maxTokens {
			i := slices.IndexFunc(held, func(token store.Token) bool { return expired(&token) })
			if i < 0 {
				return nil, conflict("there are %d tokens already: revoke one first", len(held))
			}
			edits = append(edits, store.DropToken(held[i].Hash))
			replaced = tokenInfo(held[i])
		}
		a.entry.Target = token.ID
		return append(edits, a.record(replaced, token.withoutValue())), nil
	})
}

// Revoke ends a token of a tenant, or with an empty name of the operator. id is the token's id.
func (d Directory) Revoke(ctx context.Context, name, id string) (err error) {
	a := d.begin(ctx, "token.revoke", name, id)
	defer func() { err = a.end(ctx, d, err) }()
	err = d.edit(ctx, name, func(tenant store.Tenant) ([]store.Edit, error) {
		held, err := d.Store.Tokens(ctx, tenant.ID)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(held, func(token store.Token) bool { return token.Hash[:tokenIDLength] == id })
		if i < 0 {
			return nil, notFound("no token has that id: agent tenant token --list shows the ids")
		}
		return []store.Edit{store.DropToken(held[i].Hash), a.record(tokenInfo(held[i]), nil)}, nil
	})
	if err != nil {
		return err
	}
	return awaitReplicas(ctx)
}

// Tokens lists the tokens of a tenant, or with an empty name of the operator.
func (d Directory) Tokens(ctx context.Context, name string) ([]TokenInfo, error) {
	tenant, err := d.holder(ctx, name)
	if err != nil {
		return nil, err
	}
	held, err := d.Store.Tokens(ctx, tenant.ID)
	return tokenInfos(held), err
}

func tokenInfos(tokens []store.Token) []TokenInfo {
	infos := make([]TokenInfo, len(tokens))
	for i, token := range tokens {
		infos[i] = tokenInfo(token)
	}
	return infos
}

func tokenInfo(token store.Token) TokenInfo {
	return TokenInfo{
		ID: token.Hash[:tokenIDLength], Kind: TokenKind(token.Kind), Label: token.Label,
		Created: token.Created, Expires: token.Expires,
	}
}
