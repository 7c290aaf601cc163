package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/store"
)

// Directory is the operator's view of the tenants in a database. SetCeiling, Revoke and Remove
// return once the change holds on every replica. An error that is the caller's fault is a [*Refusal].
// Every change and every refused one goes to the audit trail, outside a request as this user's command.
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

const maxNameBytes = 64

// checkName admits names that are safe in a URL, a log line and a metric's label.
func checkName(of, name string) error {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	if len(name) > maxNameBytes || strings.IndexAny(name, first) != 0 || strings.Trim(name, first+"-.") != "" {
		return badRequest("%.80q cannot name a %s: use up to %d letters, digits, '_', '-' and '.', "+
			"and start with neither of the last two", name, of, maxNameBytes)
	}
	return nil
}

// Add makes a tenant, and returns its first admin token. changes is a JSON object with the
// ceilings that differ from the defaults.
func (d Directory) Add(ctx context.Context, name string, changes []byte) (_ string, err error) {
	a := d.begin(ctx, "tenant.add", name, name)
	defer func() { err = a.end(ctx, d, err) }()
	if err := checkName("tenant", name); err != nil {
		return "", err
	}
	ceiling, err := DefaultCeiling().with(changes)
	if err != nil {
		return "", err
	}
	token, keep := newToken(store.Token{Kind: string(adminToken)})
	made := object{"ceiling": ceiling, "token": token.withoutValue()}
	err = d.Store.AddTenant(ctx, name, ceiling.edit(store.Limits{}), keep, a.record(nil, made))
	if errors.Is(err, store.ErrTenantExists) {
		return "", conflict("the tenant %q exists already: agent tenant token %[1]s makes another token for it", name)
	}
	return token.Token, err
}

// Find returns the tenant with a name.
func (d Directory) Find(ctx context.Context, name string) (store.Tenant, error) {
	tenant, err := d.Store.Tenant(ctx, name)
	if errors.Is(err, store.ErrNoTenant) {
		err = notFound("there is no tenant %.80q: agent tenant list shows those that there are", name)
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
func (d Directory) edit(ctx context.Context, name string, decide func(store.Tenant) ([]store.Edit, error)) error {
	for {
		tenant, err := d.holder(ctx, name)
		if err != nil {
			return err
		}
		edits, err := decide(tenant)
		if err != nil {
			return err
		}
		err = d.Store.EditTenant(ctx, tenant, edits...)
		if !errors.Is(err, store.ErrTenantChanged) {
			return err
		}
	}
}

// SetCeiling applies the keys of a JSON object to a tenant's ceiling.
func (d Directory) SetCeiling(ctx context.Context, name string, changes []byte) (err error) {
	a := d.begin(ctx, "tenant.set", name, name)
	defer func() { err = a.end(ctx, d, err) }()
	if err := checkName("tenant", name); err != nil {
		return err
	}
	err = d.edit(ctx, name, func(tenant store.Tenant) ([]store.Edit, error) {
		before, err := DefaultCeiling().with(tenant.Ceiling)
		if err != nil {
			return nil, err
		}
		after := before
		after.HTTP = slices.Clone(before.HTTP) // decoding writes into it
		after, err = after.with(changes)
		if err != nil {
			return nil, err
		}
		stored, err := d.Store.Outline(ctx, tenant.ID)
		if err != nil {
			return nil, err
		}
		limits, err := d.Store.Limits(ctx, tenant.ID)
		return []store.Edit{after.edit(limits), trimVersions(stored, &after), a.record(before, after)}, err
	})
	if err != nil {
		return err
	}
	return awaitReplicas(ctx)
}

// SetLimits changes how much of a tenant's log and outbox is kept. The sizes are in its ceiling too.
func (d Directory) SetLimits(ctx context.Context, name string, limits store.Limits) (err error) {
	a := d.begin(ctx, "tenant.limits", name, name)
	defer func() { err = a.end(ctx, d, err) }()
	describe := func(l store.Limits) object {
		return object{
			"log_bytes": config.Size(l.LogBytes), "log_age": config.Duration(l.LogAge),
			"outbox_bytes": config.Size(l.OutboxBytes), "outbox_age": config.Duration(l.OutboxAge),
		}
	}
	return d.edit(ctx, name, func(tenant store.Tenant) ([]store.Edit, error) {
		before, err := d.Store.Limits(ctx, tenant.ID)
		if err != nil {
			return nil, err
		}
		ceiling, err := DefaultCeiling().with(tenant.Ceiling)
		ceiling.LogBytes, ceiling.OutboxBytes = config.Size(limits.LogBytes), config.Size(limits.OutboxBytes)
		return []store.Edit{ceiling.edit(limits), a.record(describe(before), describe(limits))}, err
	})
}

// Remove erases a tenant and all of its data.
func (d Directory) Remove(ctx context.Context, name string) (err error) {
	a := d.begin(ctx, "tenant.remove", name, name)
	defer func() { err = a.end(ctx, d, err) }()
	tenant, err := d.Find(ctx, name)
	if err != nil {
		return err
	}
	before := object{"created": tenant.Created, "ceiling": json.RawMessage(tenant.Ceiling), "usage": tenant.Activity}
	if err := d.Store.RemoveTenant(ctx, tenant.ID, a.record(before, nil)); err != nil {
		return err
	}
	if err := awaitReplicas(ctx); err != nil {
		return err
	}
	if err := d.Store.ScrubRemoved(ctx, tenant.ID); err != nil {
		return fmt.Errorf("the tenant is removed, but its bytes stay in the database's files "+
			"until a server can rewrite them: %w", err)
	}
	return nil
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
	policy, err := d.Store.Outline(ctx, id)
	if err != nil {
		return nil, err
	}
	info := &TenantInfo{
		Name: policy.Name, Created: policy.Created, Tokens: tokenInfos(policy.Tokens), Outbox: []store.Queue{},
		Usage: Usage{
			Activity: policy.Activity, StoredBytes: storedBytes(policy),
			Hooks: len(policy.Hooks), Modules: len(policy.Modules),
		},
	}
	info.Ceiling, err = DefaultCeiling().with(policy.Ceiling)
	if err != nil {
		return nil, err
	}
	info.Usage.Usage, err = d.Store.Usage(ctx, id)
	if err != nil {
		return nil, err
	}
	queues, err := d.Store.Queues(ctx, id)
	for _, queue := range queues {
		queue.Hook.Tenant = ""
		if queue.Hook.Source == operatorSource {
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
