package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/store"
)

// TokenKind says what a token may do.
type TokenKind string

// The kinds of token. The first two are a tenant's, and the others the operator's.
const (
	adminToken    TokenKind = "admin"    // all of the tenant's API
	EventsToken   TokenKind = "events"   // send events, and nothing else
	operatorToken TokenKind = "operator" // manage tenants, and read metrics
	metricsToken  TokenKind = "metrics"  // read metrics
)

const (
	maxTokens     = 100
	tokenIDLength = 12
)

// TokenInfo describes a token. Token itself is set only when it has just been made.
type TokenInfo struct {
	ID      string    `json:"id"`
	Kind    TokenKind `json:"kind"`
	Created time.Time `json:"created"`
	Token   string    `json:"token,omitempty"`
}

// A token has 130 random bits, so a fast hash protects it as well as a slow one would.
func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func newToken(kind TokenKind) (TokenInfo, store.Edit) {
	token := "wh_" + string(kind) + "_" + rand.Text()
	hash := hashToken(token)
	info := TokenInfo{ID: hash[:tokenIDLength], Kind: kind, Created: time.Now().UTC(), Token: token}
	return info, store.AddToken(hash, string(kind))
}

// AddToken makes a token for a tenant, or with an empty name for the operator.
func (d Directory) AddToken(ctx context.Context, name string, kind TokenKind) (TokenInfo, error) {
	if name == "" && kind != operatorToken && kind != metricsToken {
		return TokenInfo{}, badRequest("name a tenant, or ask for the kind %s or %s", operatorToken, metricsToken)
	} else if name != "" && kind != adminToken && kind != EventsToken {
		return TokenInfo{}, badRequest("a tenant's token is of the kind %s or %s, not %.40q",
			adminToken, EventsToken, kind)
	}
	token, keep := newToken(kind)
	return token, d.edit(ctx, name, func(tenant store.Tenant) (store.Edit, error) {
		held, err := d.Store.Tokens(ctx, tenant.ID)
		if len(held) >= maxTokens {
			err = conflict("there are %d tokens already: revoke one first", len(held))
		}
		return keep, err
	})
}

// Revoke ends a token of a tenant, or with an empty name of the operator. id is the token's id.
func (d Directory) Revoke(ctx context.Context, name, id string) error {
	err := d.edit(ctx, name, func(tenant store.Tenant) (store.Edit, error) {
		held, err := d.Store.Tokens(ctx, tenant.ID)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(held, func(token store.Token) bool { return token.Hash[:tokenIDLength] == id })
		if i < 0 {
			return nil, notFound("no token has that id: agent tenant token --list shows the ids")
		}
		return store.DropToken(held[i].Hash), nil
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
		infos[i] = TokenInfo{ID: token.Hash[:tokenIDLength], Kind: TokenKind(token.Kind), Created: token.Created}
	}
	return infos
}
