package store

import (
	"context"
	"database/sql"
	"time"
)

// The bounds on what is kept about other agents' sessions. The oldest goes first.
const (
	sessionAge = 30 * 24 * time.Hour
	// sessionBytes is for one tenant, and each key counts for at least minSessionBytes.
	sessionBytes    = 64 << 20
	minSessionBytes = 16 << 10
)

// Sessions is what the bridge remembers of one tenant's sessions.
type Sessions struct {
	store  *Store
	tenant string
}

// Sessions returns a tenant's sessions. The tenant is "" outside a server.
func (s *Store) Sessions(tenant string) Sessions { return Sessions{s, tenant} }

// Load returns nil for a key that is absent.
func (s Sessions) Load(ctx context.Context, key string) (value []byte, err error) {
	err = s.store.get(ctx, `SELECT value FROM host_sessions WHERE tenant = $1 AND key = $2`, s.tenant, key).Scan(&value)
	return value, unlessNone(err)
}

// Save deletes the key if value is nil. It makes room by forgetting the oldest other keys.
func (s Sessions) Save(ctx context.Context, key string, value []byte) error {
	if value == nil {
		_, err := s.store.exec(ctx, `DELETE FROM host_sessions WHERE tenant = $1 AND key = $2`, s.tenant, key)
		return err
	}
	now := s.store.now()
	return s.store.write(ctx, func(tx *txn) error {
		_, err := tx.exec(`INSERT INTO host_sessions (tenant, key, saved, size, value) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (tenant, key) DO UPDATE
				SET saved = excluded.saved, size = excluded.size, value = excluded.value`,
			s.tenant, key, millis(now), max(len(value), minSessionBytes), value)
		if err != nil {
			return err
		}
		cutoff, err := s.cutoff(tx, millis(now.Add(-sessionAge)))
		if err == nil {
			_, err = tx.exec(`DELETE FROM host_sessions WHERE tenant = $1 AND saved <= $2 AND key <> $3`,
				s.tenant, cutoff, key)
		}
		return err
	})
}

// cutoff returns the time up to which keys must go, which is at least expired.
func (s Sessions) cutoff(tx *txn, expired int64) (cutoff int64, err error) {
	var total int64
	err = tx.get(`SELECT CAST(sum(size) AS BIGINT) FROM host_sessions WHERE tenant = $1`, s.tenant).Scan(&total)
	if err != nil || total <= sessionBytes {
		return expired, err
	}
	err = tx.each(func(rows *sql.Rows) error {
		var size int64
		if err := rows.Scan(&cutoff, &size); err != nil {
			return err
		}
		total -= size
		if total <= sessionBytes {
			return errEnough
		}
		return nil
	}, `SELECT saved, size FROM host_sessions WHERE tenant = $1 ORDER BY saved`, s.tenant)
	return max(cutoff, expired), unlessEnough(err)
}

// HostEvent says when one event of a host last reached the bridge in a project.
type HostEvent struct {
	Host, Project, Event string
	Time                 time.Time
}

// NoteHostEvent records that one has come now, and forgets those that are a month old.
func (s *Store) NoteHostEvent(ctx context.Context, host, project, event string) error {
	now := s.now()
	return s.write(ctx, func(tx *txn) error {
		if _, err := tx.exec(`DELETE FROM host_sightings WHERE seen < $1`, millis(now.Add(-sessionAge))); err != nil {
			return err
		}
		_, err := tx.exec(`INSERT INTO host_sightings (host, project, event, seen) VALUES ($1, $2, $3, $4)
			ON CONFLICT (host, project, event) DO UPDATE SET seen = excluded.seen`, host, project, event, millis(now))
		return err
	})
}

// HostEvents lists them all, the latest first.
func (s *Store) HostEvents(ctx context.Context) (all []HostEvent, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		var last HostEvent
		var seen int64
		err := rows.Scan(&last.Host, &last.Project, &last.Event, &seen)
		last.Time = fromMillis(seen)
		all = append(all, last)
		return err
	}, `SELECT host, project, event, seen FROM host_sightings ORDER BY seen DESC, event`)
	return all, err
}
