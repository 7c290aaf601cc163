package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
)

// Policy is all that a tenant has set up, at one version.
type Policy struct {
	Tenant
	// Hooks are in the order in which they were first put.
	Hooks   []TenantHook
	Modules []TenantModule
	// DeletedModules are kept only for earlier versions of hooks.
	DeletedModules []TenantModule
	// Secrets has "" for one whose stored bytes are damaged.
	Secrets map[string]string
	Tokens  []Token
}

// TenantHook is a hook's entry, in the server's JSON.
type TenantHook struct {
	Name  string
	Entry []byte
}

// TenantModule describes an upload.
type TenantModule struct {
	// Digest is in hex.
	Digest   string
	Size     int64
	Created  time.Time
	Manifest []byte
}

// Token is what is kept of a bearer token.
type Token struct {
	// Hash may end in hiddenHash.
	Hash string
	// Tenant is an id, or "" for the operator.
	Tenant  string
	Kind    string
	Label   string
	Created time.Time
	// Expires is zero for never.
	Expires time.Time
}

// hiddenHash follows the stored hash of a token that an earlier version of this program must not find,
// since it would take it for one that sends events and never expires.
const hiddenHash = "+"

// Policy reads a tenant by id, or returns [ErrNoTenant]. Without the key to one of its secrets it
// returns [ErrSecretsKey].
func (s *Store) Policy(ctx context.Context, id string) (*Policy, error) {
	return s.policy(ctx, id, true)
}

// Outline is [Store.Policy] with stars in place of the secrets' bytes. It needs no key.
func (s *Store) Outline(ctx context.Context, id string) (*Policy, error) {
	return s.policy(ctx, id, false)
}

func (s *Store) policy(ctx context.Context, id string, decrypt bool) (*Policy, error) {
	for {
		tenant, err := scanTenant(s.get(ctx, tenantColumns+` AND id = $1`, id).Scan)
		if err != nil {
			return nil, err
		}
		policy := &Policy{Tenant: tenant}
		policy.Secrets, err = s.secrets(ctx, id, decrypt)
		if err != nil {
			return nil, err
		}
		if err := s.fillPolicy(ctx, policy); err != nil {
			return nil, err
		}
		// Several queries made it, so it is whole only if nothing changed between them.
		after, err := scanTenant(s.get(ctx, tenantColumns+` AND id = $1`, id).Scan)
		if err != nil || after.Version == tenant.Version {
			return policy, err
		}
	}
}

func (s *Store) fillPolicy(ctx context.Context, p *Policy) (err error) {
	read := func(query string, scan func(*sql.Rows) error) {
		if err == nil {
			err = s.each(ctx, scan, query, p.ID)
		}
	}
	read(`SELECT name, entry FROM tenant_hooks WHERE tenant = $1 ORDER BY id`, func(rows *sql.Rows) error {
		var hook TenantHook
		err := rows.Scan(&hook.Name, &hook.Entry)
		p.Hooks = append(p.Hooks, hook)
		return err
	})
	read(`SELECT digest, size, created, manifest, deleted FROM tenant_modules
		WHERE tenant = $1 ORDER BY created, digest`, func(rows *sql.Rows) error {
		var module TenantModule
		var created, deleted int64
		err := rows.Scan(&module.Digest, &module.Size, &created, &module.Manifest, &deleted)
		module.Created = fromMillis(created)
		if deleted > 0 {
			p.DeletedModules = append(p.DeletedModules, module)
		} else {
			p.Modules = append(p.Modules, module)
		}
		return err
	})
	if err == nil {
		p.Tokens, err = s.Tokens(ctx, p.ID)
	}
	return err
}

// ModuleCode returns an uploaded module by its digest.
func (s *Store) ModuleCode(ctx context.Context, digest string) (wasm []byte, err error) {
	err = s.get(ctx, `SELECT wasm FROM module_code WHERE digest = $1`, digest).Scan(&wasm)
	if errors.Is(err, sql.ErrNoRows) {
		err = errors.New("the module has been deleted")
	}
	return wasm, err
}

// ModuleManifest returns the manifest of a module that some tenant has uploaded, or nil.
func (s *Store) ModuleManifest(ctx context.Context, digest string) (manifest []byte, err error) {
	err = s.get(ctx, `SELECT manifest FROM tenant_modules WHERE digest = $1 LIMIT 1`, digest).Scan(&manifest)
	return manifest, unlessNone(err)
}

// Tokens lists the tokens of a tenant, or with an empty id the operator's.
func (s *Store) Tokens(ctx context.Context, id string) ([]Token, error) {
	return s.tokens(ctx, `tenant = $1`, id)
}

// FindToken returns nil for a hash that is no token's.
func (s *Store) FindToken(ctx context.Context, hash string) (*Token, error) {
	tokens, err := s.tokens(ctx, `hash IN ($1, $1 || '`+hiddenHash+`')`, hash)
	if err != nil || len(tokens) == 0 {
		return nil, err
	}
	return &tokens[0], nil
}

func (s *Store) tokens(ctx context.Context, condition, arg string) (tokens []Token, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		var token Token
		var created, expires int64
		err := rows.Scan(&token.Hash, &token.Tenant, &token.Kind, &token.Label, &created, &expires)
		token.Created, token.Expires = fromMillis(created), fromMillis(expires)
		tokens = append(tokens, token)
		return err
	}, `SELECT hash, tenant, kind, label, created, expires FROM tokens WHERE `+condition+` ORDER BY created, hash`, arg)
	return tokens, err
}

// Edit is one part of a change to a tenant.
type Edit func(tx *txn, id string) error

// EditTenant applies all of edits or none, provided that the tenant is still at the version that
// the caller read. The zero Tenant is the operator, who has only tokens.
func (s *Store) EditTenant(ctx context.Context, tenant Tenant, edits ...Edit) error {
	return s.writePolicy(ctx, func(tx *txn) error {
		version, err := tx.nextVersion()
		if err != nil {
			return err
		}
		changed, err := tx.exec(`UPDATE tenants SET version = $3 WHERE id = $1 AND version = $2`,
			tenant.ID, tenant.Version, version)
		if err != nil {
			return err
		} else if changed == 0 && tenant.ID != "" {
			return ErrTenantChanged
		}
		return tx.apply(tenant.ID, edits)
	})
}

func (tx *txn) apply(id string, edits []Edit) error {
	for _, edit := range edits {
		if err := edit(tx, id); err != nil {
			return err
		}
	}
	return nil
}

// editBy makes an edit of one statement, whose first argument is the tenant's id.
func editBy(query string, args ...any) Edit {
	return func(tx *txn, id string) error {
		_, err := tx.exec(query, append([]any{id}, args...)...)
		return err
	}
}

// SetCeiling replaces the tenant's ceiling, and the part of it that the store applies itself.
func SetCeiling(ceiling []byte, limits Limits) Edit {
	return func(tx *txn, id string) error {
		if err := tx.setLimits(id, limits); err != nil {
			return err
		}
		return editBy(`UPDATE tenants SET ceiling = $2 WHERE id = $1`, ceiling)(tx, id)
	}
}

// AddToken keeps a token. With restricted, replicas of an earlier version refuse it.
func AddToken(token Token, restricted bool) Edit {
	if restricted {
		token.Hash += hiddenHash
	}
	return editBy(`INSERT INTO tokens (tenant, hash, kind, label, created, expires) VALUES ($1, $2, $3, $4, $5, $6)`,
		token.Hash, token.Kind, token.Label, millis(token.Created), millis(token.Expires))
}

// DropToken revokes a token.
func DropToken(hash string) Edit {
	return editBy(`DELETE FROM tokens WHERE tenant = $1 AND hash = $2`, hash)
}

// PutHook adds a hook at the end, or replaces one in its place.
func PutHook(hook TenantHook) Edit {
	return editBy(`INSERT INTO tenant_hooks (tenant, name, entry) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, name) DO UPDATE SET entry = excluded.entry`, hook.Name, hook.Entry)
}

// DropHook removes a hook with its state and its waiting events, which would otherwise count
// against nobody's limit.
func DropHook(hook engine.HookID) Edit {
	return func(tx *txn, id string) error {
		_, _, err := tx.dropEvents(hook, HookDeleted, `true`)
		for _, table := range []string{"counters", "state"} {
			if err == nil {
				_, err = tx.exec(`DELETE FROM `+table+` WHERE `+isHook, hookArgs(hook)...)
			}
		}
		if err != nil {
			return err
		}
		return editBy(`DELETE FROM tenant_hooks WHERE tenant = $1 AND name = $2`, hook.Name)(tx, id)
	}
}

// AddModule gives the tenant a module that it does not have yet.
func AddModule(digest string, wasm, manifest []byte) Edit {
	return func(tx *txn, id string) error {
		var copies int
		err := tx.get(`SELECT count(*) FROM module_code WHERE digest = $1`, digest).Scan(&copies)
		if err == nil && copies == 0 {
			_, err = tx.exec(`INSERT INTO module_code (digest, wasm) VALUES ($1, $2)`, digest, wasm)
		}
		if err != nil {
			return err
		}
		return editBy(`INSERT INTO tenant_modules (tenant, digest, size, created, manifest)
			VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (tenant, digest) DO UPDATE SET created = excluded.created, deleted = 0`,
			digest, int64(len(wasm)), millis(tx.store.now()), manifest)(tx, id)
	}
}

// DropModule takes a module from the tenant. [TrimVersions] erases it when no version needs it.
func DropModule(digest string) Edit {
	return editBy(`UPDATE tenant_modules SET deleted = 1 WHERE tenant = $1 AND digest = $2`, digest)
}

// RestoreModule gives the tenant one of its DeletedModules back.
func RestoreModule(digest string) Edit {
	return editBy(`UPDATE tenant_modules SET deleted = 0 WHERE tenant = $1 AND digest = $2`, digest)
}

// dropUnsharedCode deletes the code of those of a tenant's modules that meet a condition and
// that no other tenant has.
func (tx *txn) dropUnsharedCode(id, condition string) error {
	return editBy(`DELETE FROM module_code
		WHERE digest IN (SELECT digest FROM tenant_modules WHERE tenant = $1 AND `+condition+`)
		AND NOT EXISTS (SELECT 1 FROM tenant_modules WHERE digest = module_code.digest AND tenant <> $1)`,
	)(tx, id)
}
