package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/counter"
)

// State returns the hooks' private keys.
func (s *Store) State() engine.State { return state{s} }

type state struct{ *Store }

func (s state) Get(ctx context.Context, hook engine.HookID, key string) (json.RawMessage, error) {
	var value []byte
	err := s.get(ctx, `SELECT value FROM state WHERE `+isHook+` AND key = $4 AND (expires = 0 OR expires > $5)`,
		hookArgs(hook, []byte(key), millis(s.now()))...).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, err
}

func (s state) Set(
	ctx context.Context, hook engine.HookID, key string, value json.RawMessage, ttl time.Duration,
) error {
	return s.change(ctx, hook, key, func(stateEntry) (stateEntry, error) {
		return stateEntry{value, s.expiry(ttl)}, nil
	})
}

func (s state) Add(
	ctx context.Context, hook engine.HookID, key string, delta int64, ttl time.Duration,
) (sum int64, err error) {
	err = s.change(ctx, hook, key, func(old stateEntry) (stateEntry, error) {
		if old.value == nil {
			old.expires = s.expiry(ttl)
		}
		var err error
		sum, err = counter.Add(key, old.value, delta)
		if err != nil {
			return old, err
		}
		return stateEntry{strconv.AppendInt(nil, sum, 10), old.expires}, nil
	})
	return sum, err
}

// stateEntry has a nil value when the key is absent.
type stateEntry struct {
	value   []byte
	expires int64
}

func (e stateEntry) size(key string) int64 {
	if e.value == nil {
		return 0
	}
	return int64(len(key) + len(e.value))
}

func (s state) expiry(ttl time.Duration) int64 {
	if ttl <= 0 {
		return 0
	}
	return millis(s.now().Add(ttl))
}

func (s state) change(
	ctx context.Context, hook engine.HookID, key string, next func(stateEntry) (stateEntry, error),
) error {
	return s.write(ctx, func(tx *txn) error { return tx.changeState(hook, key, next) })
}

func (tx *txn) changeState(hook engine.HookID, key string, next func(stateEntry) (stateEntry, error)) error {
	total, err := tx.dropExpiredState(hook)
	if err != nil {
		return err
	}
	var old stateEntry
	err = tx.get(`DELETE FROM state WHERE `+isHook+` AND key = $4 RETURNING value, expires`,
		hookArgs(hook, []byte(key))...).Scan(&old.value, &old.expires)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	entry, err := next(old)
	if err != nil {
		return err
	}
	if growth := entry.size(key) - old.size(key); growth > 0 && total+growth > engine.MaxStateBytes {
		return engine.ErrStateFull
	} else if growth != 0 {
		_, err = tx.count(hook, stateBytes, growth)
	}
	if err == nil && entry.value != nil {
		_, err = tx.exec(`INSERT INTO state (tenant, source, hook, key, expires, value)
			VALUES ($1, $2, $3, $4, $5, $6)`,
			hookArgs(hook, []byte(key), entry.expires, entry.value)...)
	}
	return err
}

// dropExpiredState locks a hook's state, and returns the size of what is left.
func (tx *txn) dropExpiredState(hook engine.HookID) (int64, error) {
	total, err := tx.count(hook, stateBytes, 0)
	if err != nil {
		return 0, err
	}
	_, freed, err := tx.deleteSized(`DELETE FROM state WHERE `+isHook+` AND expires > 0 AND expires <= $4
		RETURNING length(key) + length(value)`, hookArgs(hook, millis(tx.store.now()))...)
	if err != nil || freed == 0 {
		return total, err
	}
	return tx.count(hook, stateBytes, -freed)
}
