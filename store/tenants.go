package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"
)

// The ways in which a change to a tenant is refused.
var (
	ErrNoTenant     = errors.New("no such tenant")
	ErrTenantExists = errors.New("the tenant exists already")
	// ErrTenantChanged says that another change came first: read the policy again, and decide again.
	ErrTenantChanged = errors.New("the tenant was changed meanwhile")
)

// Tenant is one customer of a server.
type Tenant struct {
	// ID is the Tenant of its hooks and records. Unlike Name, it is never used again.
	ID, Name string
	// Ceiling is the server's JSON.
	Ceiling []byte
	// Version is new after every change to the tenant's [Policy].
	Version int64
	Created time.Time
	Activity
}

// Activity counts what a tenant has asked of all replicas.
type Activity struct {
	Events int64 `json:"events"`
	Blocks int64 `json:"blocks"`
	// Refusals are the events that got no verdict, because of overload or an outage.
	Refusals int64 `json:"refusals"`
	Fuel     int64 `json:"fuel"`
}

const tenantColumns = `SELECT id, name, ceiling, version, created, events, blocks, refusals, fuel
	FROM tenants WHERE name IS NOT NULL`

func scanTenant(scan func(...any) error) (t Tenant, err error) {
	var created int64
	err = scan(&t.ID, &t.Name, &t.Ceiling, &t.Version, &created, &t.Events, &t.Blocks, &t.Refusals, &t.Fuel)
	t.Created = fromMillis(created)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNoTenant
	}
	return t, err
}

// Tenant finds a tenant by name, or returns [ErrNoTenant].
func (s *Store) Tenant(ctx context.Context, name string) (Tenant, error) {
	return scanTenant(s.get(ctx, tenantColumns+` AND name = $1`, name).Scan)
}

// Tenants lists all tenants.
func (s *Store) Tenants(ctx context.Context) (tenants []Tenant, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		tenant, err := scanTenant(rows.Scan)
		tenants = append(tenants, tenant)
		return err
	}, tenantColumns+` ORDER BY name`)
	return tenants, err
}

// AddTenant makes a tenant, together with its first edits.
func (s *Store) AddTenant(ctx context.Context, name string, edits ...Edit) error {
	id := rand.Text()[:16]
	return s.writePolicy(ctx, func(tx *txn) error {
		version, err := tx.nextVersion()
		if err != nil {
			return err
		}
		added, err := tx.exec(`INSERT INTO tenants (id, name, ceiling, version, created)
			VALUES ($1, $2, $3, $4, $5) ON CONFLICT (name) DO NOTHING`,
			id, name, []byte("{}"), version, millis(s.now()))
		if err != nil {
			return err
		} else if added == 0 {
			return ErrTenantExists
		}
		return tx.apply(id, edits)
	})
}

// RemoveTenant applies the last edits, and erases a tenant and all that it stored but the outline of its
// audit trail. Replicas may still be writing its records, so [Store.EraseRemoved] goes over them once more.
func (s *Store) RemoveTenant(ctx context.Context, id string, last ...Edit) error {
	err := s.writePolicy(ctx, func(tx *txn) error {
		version, err := tx.nextVersion()
		if err != nil {
			return err
		}
		if err := tx.erasePolicy(id, last); err != nil {
			return err
		}
		_, err = tx.exec(`UPDATE tenants SET name = NULL, removed = $2, version = $3, ceiling = $4 WHERE id = $1`,
			id, millis(s.now()), version, []byte("{}"))
		return err
	})
	if err != nil {
		return err
	}
	return s.EraseRecords(ctx, id)
}

func (tx *txn) erasePolicy(id string, last []Edit) error {
	err := tx.changeSecrets(func(string) error { return tx.deleteSecrets(`tenant = $1`, id) })
	if err == nil {
		err = tx.lockTrail()
	}
	if err == nil {
		_, err = tx.exec(`UPDATE audit SET detail = NULL WHERE tenant = $1`, id)
	}
	if err == nil {
		err = tx.apply(id, last)
	}
	if err == nil {
		err = tx.dropUnsharedCode(id, `true`)
	}
	for _, table := range []string{"tokens", "tenant_hooks", "hook_versions", "tenant_modules"} {
		if err == nil {
			_, err = tx.exec(`DELETE FROM `+table+` WHERE tenant = $1`, id)
		}
	}
	if err != nil {
		return err
	}
	slow, err := tx.slowToRewrite()
	if err == nil && !slow {
		_, err = tx.count(whole(""), unscrubbed, 1)
	}
	return err
}

// quickRewriteBytes is the most data that a tenant's removal rewrites, since all other tenants' writes wait.
var quickRewriteBytes int64 = 128 << 20

// SlowToRewrite reports whether this is an SQLite database in which [Store.ScrubRemoved] erases only secrets.
func (s *Store) SlowToRewrite(ctx context.Context) (bool, error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return false, err
	}
	return tx.slowToRewrite()
}

func (tx *txn) slowToRewrite() (bool, error) {
	if _, isSQLite := tx.store.backend.(*sqliteFile); !isSQLite {
		return false, nil
	}
	var used int64
	err := tx.get(`SELECT (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&used)
	return used > quickRewriteBytes, err
}

// ScrubRemoved leaves no byte of a removed tenant in an SQLite database's files, or if that is slow none
// of its secrets. Call it once every replica knows of the removal.
func (s *Store) ScrubRemoved(ctx context.Context, id string) error {
	if err := s.EraseRecords(ctx, id); err != nil {
		return err
	}
	slow, err := s.SlowToRewrite(ctx)
	if err != nil {
		return err
	} else if !slow {
		return s.Rewrite(ctx)
	}
	if err := s.Scrub(ctx); err != nil { // for plain secrets
		return err
	}
	return s.AwaitSecretsFlushed(ctx)
}

// Rewrite is [Store.Scrub], whether or not anything is known to have been deleted.
func (s *Store) Rewrite(ctx context.Context) error {
	err := s.write(ctx, func(tx *txn) error {
		_, err := tx.count(whole(""), unscrubbed, 1)
		return err
	})
	if err != nil {
		return err
	}
	return s.Scrub(ctx)
}

// EraseRemoved erases what arrived late for removed tenants, for the last time if they were
// removed longer ago than grace.
func (s *Store) EraseRemoved(ctx context.Context, grace time.Duration) error {
	ids, err := s.texts(ctx, `SELECT id FROM tenants WHERE removed > 0`)
	for _, id := range ids {
		if err == nil {
			err = s.EraseRecords(ctx, id)
		}
		if err == nil {
			_, err = s.exec(ctx, `UPDATE tenants SET removed = 0, events = 0, blocks = 0, refusals = 0, fuel = 0
				WHERE id = $1 AND removed <= $2`, id, millis(s.now().Add(-grace)))
		}
	}
	return err
}

// TenantsWaiting returns the ids of the tenants that have events in the outbox.
func (s *Store) TenantsWaiting(ctx context.Context) ([]string, error) {
	return s.texts(ctx, `SELECT id FROM tenants WHERE name IS NOT NULL
		AND EXISTS (SELECT 1 FROM outbox WHERE tenant = tenants.id AND set_aside = 0)`)
}
