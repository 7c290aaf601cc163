package store

import (
	"database/sql"

	"github.com/wasmhooks/wasmhooks/engine"
)

// The counters of a hook.
const (
	stateBytes  = "state_bytes"
	outboxOld   = "outbox_dropped_old"
	outboxFull  = "outbox_dropped_full"
	outboxGiven = "outbox_discarded"
)

// The counters of a tenant.
const (
	outboxBytes = "outbox_bytes"
	logBytes    = "log_bytes"
	logTrimmed  = "log_trimmed"
	logLost     = "log_lost"
	// logWholeSince is later than the time of every record that was trimmed.
	logWholeSince = "log_whole_since"
	sweptAt       = "swept_at"
	// The log's index is current for the IDs above logTrimmedTo, up to logIndexedTo. logUnindexed weighs
	// the records after those.
	logTrimmedTo = "log_trimmed_to"
	logIndexedTo = "log_indexed_to"
	logUnindexed = "log_unindexed"
	// These belong to the tenant "". unscrubbed counts deletions, and scrubbed those whose bytes have
	// left the files.
	fingerprintSalt = "fingerprint_salt"
	unscrubbed      = "unscrubbed"
	scrubbed        = "scrubbed"
)

// isHook is the condition for a hook's rows, with the arguments from hookArgs.
const isHook = `tenant = $1 AND source = $2 AND hook = $3`

func hookArgs(hook engine.HookID, more ...any) []any {
	return append([]any{hook.Tenant, hook.Source, hook.Name}, more...)
}

// whole stands for a tenant where a hook is expected.
func whole(tenant string) engine.HookID { return engine.HookID{Tenant: tenant} }

const addToCounter = `INSERT INTO counters (tenant, source, hook, name, value) VALUES ($1, $2, $3, $4, $5)
	ON CONFLICT (tenant, source, hook, name) DO UPDATE SET value = counters.value + excluded.value RETURNING value`

// count adds to a counter and returns the sum. Other transactions that count the same wait
// until this one ends, so it also serves as the lock on what is counted.
func (tx *txn) count(owner engine.HookID, name string, delta int64) (sum int64, err error) {
	err = tx.get(addToCounter, hookArgs(owner, name, delta)...).Scan(&sum)
	return sum, err
}

func (tx *txn) setCounter(owner engine.HookID, name string, value int64) error {
	_, err := tx.exec(`INSERT INTO counters (tenant, source, hook, name, value) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, source, hook, name) DO UPDATE SET value = excluded.value`, hookArgs(owner, name, value)...)
	return err
}

func (tx *txn) counters(owner engine.HookID) (map[string]int64, error) {
	values := map[string]int64{}
	return values, tx.each(func(rows *sql.Rows) error {
		var name string
		var value int64
		err := rows.Scan(&name, &value)
		values[name] = value
		return err
	}, `SELECT name, value FROM counters WHERE `+isHook, hookArgs(owner)...)
}

// deleteSized runs a DELETE that is RETURNING each row's size.
func (tx *txn) deleteSized(query string, args ...any) (deleted, bytes int64, err error) {
	err = tx.each(func(rows *sql.Rows) error {
		var size int64
		err := rows.Scan(&size)
		deleted++
		bytes += size
		return err
	}, query, args...)
	return deleted, bytes, err
}
