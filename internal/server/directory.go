package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/store"
)

// TokenKind says what a token may do.
type TokenKind string

// The kinds of token. The first two are a tenant's, and the others the operator's.
const (
	AdminToken    TokenKind = "admin"    // all of the tenant's API
	EventsToken   TokenKind = "events"   // send events, and nothing else
	OperatorToken TokenKind = "operator" // manage tenants, and read metrics
	MetricsToken  TokenKind = "metrics"  // read metrics
)

const (
	maxTokens     = 100
	maxNameBytes  = 64
	tokenIDLength = 12
)

// Directory is the operator's view of the tenants in a database. SetCeiling, Revoke and Remove
// return once the change holds on every replica. An error that is the caller's fault is a [*Refusal].
type Directory struct{ Store *store.Store }

// TenantInfo describes a tenant.
type TenantInfo struct {
	Name    string      `json:"name"`
	Created time.Time   `json:"created"`
	Ceiling Ceiling     `json:"ceiling"`
	Usage   Usage       `json:"usage"`
	Tokens  []TokenInfo `json:"tokens"`
	// Outbox has a line for each hook that has events waiting, or has lost some.
	Outbox []store.Queue `json:"outbox"`
}

// Usage is what a tenant has asked for, and what it keeps.
type Usage struct {
	store.Activity
	store.Usage
	Hooks       int   `json:"hooks"`
	Modules     int   `json:"modules"`
	StoredBytes int64 `json:"stored_bytes"`
}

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
	return TokenInfo{ID: hash[:tokenIDLength], Kind: kind, Created: time.Now().UTC(), Token: token}, store.AddToken(hash, string(kind))
}

// checkName admits names that are safe in a URL, a log line and a metric's label.
func checkName(of, name string) error {
	plain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_'
	}
	if name == "" || len(name) > maxNameBytes || !plain(rune(name[0])) || strings.ContainsFunc(name, func(r rune) bool { return !plain(r) && r != '-' && r != '.' }) {
		return refuse(http.StatusBadRequest, "%.80q cannot name a %s: use up to %d letters, digits, '_', '-' and '.', and start with neither of the last two", name, of, maxNameBytes)
	}
	return nil
}

// Add makes a tenant, and returns its first admin token.
func (d Directory) Add(ctx context.Context, name string, ceiling Ceiling) (string, error) {
	if err := checkName("tenant", name); err != nil {
		return "", err
	}
	if err := ceiling.check(); err != nil {
		return "", invalid(err)
	}
	token, keep := newToken(AdminToken)
	err := d.Store.AddTenant(ctx, name, ceiling.edit(store.Limits{}), keep)
	if errors.Is(err, store.ErrTenantExists) {
		return "", refuse(http.StatusConflict, "the tenant %q exists already: agent tenant token %[1]s makes another token for it", name)
	}
	return token.Token, err
}

// Find returns the tenant with a name.
func (d Directory) Find(ctx context.Context, name string) (store.Tenant, error) {
	tenant, err := d.Store.Tenant(ctx, name)
	if errors.Is(err, store.ErrNoTenant) {
		err = refuse(http.StatusNotFound, "there is no tenant %.80q: agent tenant list shows those that there are", name)
	}
	return tenant, err
}

// holder finds a tenant. An empty name gives the zero tenant, which holds the operator's tokens.
func (d Directory) holder(ctx context.Context, name string) (store.Tenant, error) {
	if name == "" {
		return store.Tenant{}, nil
	}
	return d.Find(ctx, name)
}

// edit changes a tenant, or with an empty name the operator. It decides again if another change
// came first.
func (d Directory) edit(ctx context.Context, name string, decide func(store.Tenant) (store.Edit, error)) error {
	for {
		tenant, err := d.holder(ctx, name)
		if err != nil {
			return err
		}
		edit, err := decide(tenant)
		if err != nil {
			return err
		}
		err = d.Store.EditTenant(ctx, tenant, edit)
		if !errors.Is(err, store.ErrTenantChanged) {
			return err
		}
	}
}

// SetCeiling applies the keys of a JSON object to a tenant's ceiling.
func (d Directory) SetCeiling(ctx context.Context, name string, changes []byte) error {
	if err := checkName("tenant", name); err != nil {
		return err
	}
	err := d.edit(ctx, name, func(tenant store.Tenant) (store.Edit, error) {
		ceiling, err := DefaultCeiling().With(tenant.Ceiling)
		if err != nil {
			return nil, err
		}
		ceiling, err = ceiling.With(changes)
		if err != nil {
			return nil, err
		}
		limits, err := d.Store.Limits(ctx, tenant.ID)
		return ceiling.edit(limits), err
	})
	if err != nil {
		return err
	}
	return awaitReplicas(ctx)
}

// SetLimits changes how much of a tenant's log and outbox is kept. The sizes are in its ceiling too.
func (d Directory) SetLimits(ctx context.Context, name string, limits store.Limits) error {
	return d.edit(ctx, name, func(tenant store.Tenant) (store.Edit, error) {
		ceiling, err := DefaultCeiling().With(tenant.Ceiling)
		ceiling.LogBytes, ceiling.OutboxBytes = config.Size(limits.LogBytes), config.Size(limits.OutboxBytes)
		return ceiling.edit(limits), err
	})
}

// AddToken makes a token for a tenant, or with an empty name for the operator.
func (d Directory) AddToken(ctx context.Context, name string, kind TokenKind) (TokenInfo, error) {
	if name == "" && kind != OperatorToken && kind != MetricsToken {
		return TokenInfo{}, refuse(http.StatusBadRequest, "name a tenant, or ask for the kind %s or %s", OperatorToken, MetricsToken)
	} else if name != "" && kind != AdminToken && kind != EventsToken {
		return TokenInfo{}, refuse(http.StatusBadRequest, "a tenant's token is of the kind %s or %s, not %.40q", AdminToken, EventsToken, kind)
	}
	token, keep := newToken(kind)
	return token, d.edit(ctx, name, func(tenant store.Tenant) (store.Edit, error) {
		held, err := d.Store.Tokens(ctx, tenant.ID)
		if len(held) >= maxTokens {
			err = refuse(http.StatusConflict, "there are %d tokens already: revoke one first", len(held))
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
			return nil, refuse(http.StatusNotFound, "no token has that id: agent tenant token --list shows the ids")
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

// Remove erases a tenant and all of its data.
func (d Directory) Remove(ctx context.Context, name string) error {
	tenant, err := d.Find(ctx, name)
	if err != nil {
		return err
	}
	if err := d.Store.RemoveTenant(ctx, tenant.ID); err != nil {
		return err
	}
	return awaitReplicas(ctx)
}

// TenantSummary is a tenant's line in a list.
type TenantSummary struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	store.Activity
}

// List returns all tenants, by name.
func (d Directory) List(ctx context.Context) ([]TenantSummary, error) {
	tenants, err := d.Store.Tenants(ctx)
	summaries := make([]TenantSummary, len(tenants))
	for i, tenant := range tenants {
		summaries[i] = TenantSummary{Name: tenant.Name, Created: tenant.Created, Activity: tenant.Activity}
	}
	return summaries, err
}

// Describe returns a tenant's ceiling, usage and tokens.
func (d Directory) Describe(ctx context.Context, name string) (*TenantInfo, error) {
	tenant, err := d.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	return d.describe(ctx, tenant.ID)
}

func (d Directory) describe(ctx context.Context, id string) (*TenantInfo, error) {
	policy, err := d.Store.Policy(ctx, id)
	if err != nil {
		return nil, err
	}
	info := &TenantInfo{
		Name: policy.Name, Created: policy.Created, Tokens: tokenInfos(policy.Tokens), Outbox: []store.Queue{},
		Usage: Usage{Activity: policy.Activity, Hooks: len(policy.Hooks), Modules: len(policy.Modules), StoredBytes: storedBytes(policy)},
	}
	if info.Ceiling, err = DefaultCeiling().With(policy.Ceiling); err != nil {
		return nil, err
	}
	if info.Usage.Usage, err = d.Store.Usage(ctx, id); err != nil {
		return nil, err
	}
	queues, err := d.Store.Queues(ctx, id)
	for _, queue := range queues {
		if queue.Hook.Tenant = ""; queue.Hook.Source == operatorSource {
			queue.LastError = ""
		}
		info.Outbox = append(info.Outbox, queue)
	}
	return info, err
}

// minStored is the least that a thing counts for, so that the bound on bytes also bounds rows.
const minStored = 16 << 10

func storedBytes(policy *store.Policy) (total int64) {
	for _, module := range policy.Modules {
		total += max(module.Size, minStored)
	}
	for _, hook := range policy.Hooks {
		total += max(int64(len(hook.Entry)), minStored)
	}
	for _, value := range policy.Secrets {
		total += max(int64(len(value)), minStored)
	}
	return total
}
