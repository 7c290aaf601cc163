package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
)

const (
	sweepEvery = time.Hour
	// maxTrim bounds the records that one transaction removes.
	maxTrim = 4096
)

// Sweep applies every bound now. Writing to the log does so by itself, once an hour.
func (s *Store) Sweep(ctx context.Context) error {
	for {
		more, err := s.sweep(ctx, s.now())
		if err != nil || !more {
			return err
		}
	}
}

func (s *Store) sweepIfDue(ctx context.Context) error {
	var last int64
	err := s.get(ctx, `SELECT value FROM counters WHERE `+isHook+` AND name = $4`,
		hookArgs(whole(""), sweptAt)...).Scan(&last)
	if errors.Is(err, sql.ErrNoRows) || err == nil && s.now().Sub(fromMillis(last)).Abs() > sweepEvery {
		// The log ages by at most a day from one sweep to the next, so that a clock that is
		// briefly far ahead does not empty it.
		_, err = s.sweep(ctx, fromMillis(min(millis(s.now()), last+(24*time.Hour).Milliseconds())))
	}
	return err
}

// sweep does a bounded share of the work, so that a short-lived process is not held up. The
// ages of decisions are counted up to logTime.
func (s *Store) sweep(ctx context.Context, logTime time.Time) (more bool, err error) {
	now := s.now()
	sweepLog := func(tx *txn, owner engine.HookID) error {
		trimmed, err := tx.sweepLog(owner.Tenant, logTime)
		more = more || trimmed == maxTrim
		return err
	}
	sweepState := func(tx *txn, hook engine.HookID) error {
		_, err := tx.dropExpiredState(hook)
		return err
	}
	for _, job := range []struct {
		owners string
		args   []any
		do     func(*txn, engine.HookID) error
	}{
		{`SELECT tenant, source, hook FROM counters WHERE name = $1 AND value > 0`, []any{logBytes}, sweepLog},
		{`SELECT DISTINCT tenant, source, hook FROM outbox`, nil, (*txn).sweepQueue},
		{`SELECT DISTINCT tenant, source, hook FROM state WHERE expires > 0 AND expires <= $1`,
			[]any{millis(now)}, sweepState},
	} {
		var owners []engine.HookID
		err := s.each(ctx, func(rows *sql.Rows) error {
			var owner engine.HookID
			err := rows.Scan(&owner.Tenant, &owner.Source, &owner.Name)
			owners = append(owners, owner)
			return err
		}, job.owners, job.args...)
		for i := 0; err == nil && i < len(owners); i++ {
			err = s.write(ctx, func(tx *txn) error { return job.do(tx, owners[i]) })
		}
		if err != nil {
			return false, err
		}
	}
	if more {
		return true, nil
	}
	s.backend.tidy()
	return false, s.write(ctx, func(tx *txn) error {
		if _, err := tx.exec(`DELETE FROM leases WHERE expires < $1`, millis(now.Add(-sweepEvery))); err != nil {
			return err
		}
		if _, err := tx.exec(`DELETE FROM approvals WHERE expires < $1`, millis(now)); err != nil {
			return err
		}
		return tx.setCounter(whole(""), sweptAt, millis(now))
	})
}

// sweepQueue takes two steps a month apart, so that one jump of the clock deletes nothing. An
// event that a courier tries is set aside when it fails; this finds those that nobody tries.
func (tx *txn) sweepQueue(hook engine.HookID) error {
	limits, err := tx.limits(hook.Tenant)
	if err != nil {
		return err
	}
	now := tx.store.now()
	// A tenant's events were acknowledged, so they stay until somebody discards them.
	if hook.Tenant == "" {
		_, _, err = tx.dropEvents(hook, TooOld, `set_aside > 0 AND set_aside < $4`, millis(now.Add(-SetAsideAge)))
		if err != nil {
			return err
		}
	}
	_, err = tx.exec(`UPDATE outbox SET set_aside = $4 WHERE `+isHook+` AND set_aside = 0 AND queued < $5`,
		hookArgs(hook, millis(now), millis(now.Add(-max(limits.OutboxAge, SetAsideAge))))...)
	return err
}

func (tx *txn) sweepLog(tenant string, now time.Time) (trimmed int64, err error) {
	total, err := tx.count(whole(tenant), logBytes, 0)
	if err != nil {
		return 0, err
	}
	limits, err := tx.limits(tenant)
	if err != nil {
		return 0, err
	}
	return tx.trimLog(tenant, total-limits.LogBytes, millis(now.Add(-limits.LogAge)))
}

// trimLog removes the oldest records until enough bytes are free and none predates cutoff, or
// maxTrim are gone.
func (tx *txn) trimLog(tenant string, bytes, cutoff int64) (trimmed int64, err error) {
	var last, latest, freed int64
	err = tx.each(func(rows *sql.Rows) error {
		var id, at, size int64
		if err := rows.Scan(&id, &at, &size); err != nil {
			return err
		}
		if freed >= bytes && at >= cutoff {
			return errEnough
		}
		last, latest = id, max(latest, at)
		freed += size
		trimmed++
		return nil
	}, `SELECT id, at, size FROM decisions WHERE tenant = $1 ORDER BY id LIMIT $2`, tenant, maxTrim)
	err = unlessEnough(err)
	if err != nil || trimmed == 0 {
		return 0, err
	}
	_, err = tx.exec(`DELETE FROM decisions WHERE tenant = $1 AND id <= $2`, tenant, last)
	if err != nil {
		return 0, err
	}
	err = tx.trimIndex(tenant, last)
	if err != nil {
		return 0, err
	}
	return trimmed, tx.noteTrim(tenant, trimmed, freed, latest)
}

// noteTrim accounts for records that a bound has removed. latest is the time of the latest, which need
// not be the last to have arrived.
func (tx *txn) noteTrim(tenant string, records, bytes, latest int64) error {
	if _, err := tx.count(whole(tenant), logBytes, -bytes); err != nil {
		return err
	}
	if _, err := tx.count(whole(tenant), logTrimmed, records); err != nil {
		return err
	}
	since, err := tx.count(whole(tenant), logWholeSince, 0)
	if err != nil || since > latest {
		return err
	}
	return tx.setCounter(whole(tenant), logWholeSince, latest+1)
}

// EraseRecords removes a tenant's log, outbox, state and limits. It works in short transactions,
// so call it again if it fails.
func (s *Store) EraseRecords(ctx context.Context, tenant string) error {
	if err := s.FlushLog(ctx); err != nil {
		return err
	}
	defer s.limits.Delete(tenant)
	eraseSome := func(tx *txn, table string) (int64, error) {
		erased, err := tx.exec(`DELETE FROM `+table+`
			WHERE id IN (SELECT id FROM `+table+` WHERE tenant = $1 LIMIT $2)`, tenant, maxTrim)
		if err == nil && table == "outbox" && erased > 0 {
			err = tx.noteDrop(whole(tenant), TenantRemoved, erased)
		}
		return erased, err
	}
	for _, table := range []string{"decisions", "outbox", "outbox_bodies"} {
		for erased := int64(maxTrim); erased == maxTrim; {
			err := s.write(ctx, func(tx *txn) (err error) {
				erased, err = eraseSome(tx, table)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return s.write(ctx, func(tx *txn) error {
		for _, table := range []string{
			"counters", "decisions", "log_index", "outbox", "outbox_bodies", "state", "leases", "host_sessions", "approvals",
			"reports",
		} {
			if _, err := tx.exec(`DELETE FROM `+table+` WHERE tenant = $1`, tenant); err != nil {
				return err
			}
		}
		return nil
	})
}
