package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
)

const (
	// sealOverhead is a nonce and a tag.
	sealOverhead = 28
	// sealBatch is how many secrets one transaction encrypts.
	sealBatch = 100
	// These counters of the tenant "" differ while the write-ahead log may hold a secret that is gone.
	secretsDropped = "secrets_dropped"
	secretsFlushed = "secrets_flushed"
)

// ErrNoSecretsKey refuses the first secret of a PostgreSQL database that has never been given a key.
var ErrNoSecretsKey = fmt.Errorf("%w is not set: make one with agent tenant key new, "+
	"and give it to every replica with --secrets-key-file or AGENT_SECRETS_KEY", ErrSecretsKey)

// secretRow is a stored secret. plain is empty if it is encrypted.
type secretRow struct {
	tenant, name, keyID string
	plain, sealed       []byte
}

func (tx *txn) secretRows(condition string, args ...any) (found []secretRow, err error) {
	err = tx.each(func(rows *sql.Rows) error {
		var row secretRow
		err := rows.Scan(&row.tenant, &row.name, &row.keyID, &row.plain, &row.sealed)
		found = append(found, row)
		return err
	}, `SELECT tenant, name, key_id, value, sealed FROM tenant_secrets WHERE `+condition, args...)
	return found, err
}

func (row *secretRow) open(ring keyring) (string, error) {
	if len(row.plain) > 0 {
		return string(row.plain), nil
	}
	key, err := ring.find(row.keyID)
	if err != nil {
		return "", err
	}
	return key.open(row.tenant, row.name, row.sealed), nil
}

// secrets returns a tenant's secrets. Without decrypt it needs no key, and each value is as many stars.
func (s *Store) secrets(ctx context.Context, id string, decrypt bool) (map[string]string, error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := tx.secretRows(`tenant = $1`, id)
	var ring keyring
	if err == nil && decrypt && len(rows) > 0 {
		ring, err = s.keyring() // after the rows, since a key is in its file before any row needs it
	}
	values := map[string]string{}
	for i := 0; err == nil && i < len(rows); i++ {
		row := &rows[i]
		if decrypt {
			values[row.name], err = row.open(ring)
		} else {
			values[row.name] = strings.Repeat("*", max(len(row.plain), len(row.sealed)-sealOverhead))
		}
	}
	return values, err
}

// changeSecrets runs change under the lock on all secrets, with the id of the key for new ones.
// SQLite meanwhile writes zeros over the pages that it frees.
func (tx *txn) changeSecrets(change func(keyID string) error) (err error) {
	var keyID string
	if err := tx.get(`UPDATE secrets_key SET id = id RETURNING id`).Scan(&keyID); err != nil {
		return err
	}
	if _, isSQLite := tx.store.backend.(*sqliteFile); !isSQLite {
		return change(keyID)
	}
	if _, err := tx.exec(`PRAGMA secure_delete = ON`); err != nil {
		return err
	}
	defer func() { _, _ = tx.exec(`PRAGMA secure_delete = OFF`) }() // left on, it only costs time
	if err := change(keyID); err != nil {
		return err
	}
	_, err = tx.count(whole(""), secretsDropped, 1)
	return err
}

// spacer fills the part of an SQLite row that shares its page with other rows, and of which copies
// stay behind when they move. What follows it lies in pages of its own, which never move. So a secret
// can be erased without [Store.Scrub], which would let any tenant hold up the writes of all.
func (tx *txn) spacer() ([]byte, error) {
	if _, isSQLite := tx.store.backend.(*sqliteFile); !isSQLite {
		return nil, nil
	}
	var size int
	err := tx.get(`PRAGMA page_size`).Scan(&size)
	return make([]byte, size), err
}

// currentKey returns the key for new secrets. A database that has none takes the newest of the ring.
func (tx *txn) currentKey(keyID string) (keyring, *secretsKey, error) {
	s := tx.store
	ring, err := s.keyring()
	if err != nil {
		return ring, nil, err
	}
	key, missing := ring.find(keyID)
	if missing == nil {
		return ring, key, nil
	}
	var inUse string
	if err := tx.get(`SELECT coalesce(max(key_id), '') FROM tenant_secrets`).Scan(&inUse); err != nil {
		return ring, nil, err
	}
	// Other replicas may hold a key that no secret has yet. Nobody else holds SQLite's own.
	if inUse != "" || keyID != "" && s.ownKeyFile() == "" {
		return ring, nil, missing
	}
	key, err = tx.takeNewestKey(&ring, len(ring.keys) == 0)
	return ring, key, err
}

// takeNewestKey makes the ring's last key the one for new secrets. With fresh, a database that makes
// its own keys adds one first.
func (tx *txn) takeNewestKey(ring *keyring, fresh bool) (_ *secretsKey, err error) {
	if fresh && tx.store.ownKeyFile() != "" {
		*ring, err = tx.store.addOwnKey()
		if err != nil {
			return nil, err
		}
	}
	if len(ring.keys) == 0 {
		return nil, ErrNoSecretsKey
	}
	key := ring.keys[len(ring.keys)-1]
	// An earlier version left the secrets that it deleted in the database's free space.
	var tenants int64
	err = tx.get(`SELECT count(*) FROM tenants, secrets_key WHERE secrets_key.id = ''`).Scan(&tenants)
	if err == nil && tenants > 0 {
		_, err = tx.count(whole(""), unscrubbed, 1)
	}
	if err == nil {
		_, err = tx.exec(`UPDATE secrets_key SET id = $1`, key.id)
	}
	return key, err
}

// PutSecret adds or replaces a secret, encrypted. Only a PostgreSQL database that has plain secrets
// from an earlier version, and no key yet, stores it as it is.
func PutSecret(name, value string) Edit {
	return func(tx *txn, id string) error {
		return tx.changeSecrets(func(keyID string) error {
			_, key, err := tx.currentKey(keyID)
			if errors.Is(err, ErrNoSecretsKey) {
				return tx.putPlainSecret(id, name, value)
			} else if err != nil {
				return err
			}
			spacer, err := tx.spacer()
			if err != nil {
				return err
			}
			if err := tx.deleteSecrets(`tenant = $1 AND name = $2`, id, name); err != nil {
				return err
			}
			_, err = tx.exec(`INSERT INTO tenant_secrets (tenant, name, value, key_id, spacer, sealed)
				VALUES ($1, $2, '', $3, $4, $5)`, id, name, key.id, spacer, key.seal(id, name, value))
			return err
		})
	}
}

func (tx *txn) putPlainSecret(id, name, value string) error {
	var others int64
	if err := tx.get(`SELECT count(*) FROM tenant_secrets`).Scan(&others); err != nil {
		return err
	} else if others == 0 {
		return ErrNoSecretsKey
	}
	_, err := tx.exec(`INSERT INTO tenant_secrets (tenant, name, value) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, name) DO UPDATE SET value = excluded.value`, id, name, []byte(value))
	return err
}

// DropSecret removes a secret.
func DropSecret(name string) Edit {
	return func(tx *txn, id string) error {
		return tx.changeSecrets(func(string) error { return tx.deleteSecrets(`tenant = $1 AND name = $2`, id, name) })
	}
}

// deleteSecrets asks for a [Store.Scrub] if one of them is plain, and so has no spacer.
func (tx *txn) deleteSecrets(condition string, args ...any) error {
	_, plainBytes, err := tx.deleteSized(`DELETE FROM tenant_secrets WHERE `+condition+` RETURNING length(value)`,
		args...)
	if err == nil && plainBytes > 0 {
		_, err = tx.count(whole(""), unscrubbed, 1)
	}
	return err
}

// KeyStatus says how tenants' secrets are stored.
type KeyStatus struct {
	// Current is the id of the key for new secrets, or "" if the database has never had one.
	Current string `json:"current"`
	// Secrets counts them by their key's id. Plain ones count under "".
	Secrets map[string]int `json:"secrets"`
	// Held has the ids of the keys that this process has, the newest last. Place says where they are.
	Held  []string `json:"held"`
	Place string   `json:"place"`
}

// KeyStatus needs no key, and changes nothing.
func (s *Store) KeyStatus(ctx context.Context) (KeyStatus, error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return KeyStatus{}, err
	}
	status, _, err := tx.keyStatus()
	return status, err
}

const keyOfSecret = `CASE WHEN length(value) > 0 THEN '' ELSE key_id END`

func (tx *txn) keyStatus() (status KeyStatus, ring keyring, err error) {
	status = KeyStatus{Secrets: map[string]int{}, Held: []string{}}
	err = tx.each(func(rows *sql.Rows) error {
		var id string
		var count int
		err := rows.Scan(&id, &count)
		status.Secrets[id] = count
		return err
	}, `SELECT `+keyOfSecret+`, count(*) FROM tenant_secrets GROUP BY 1`)
	if err == nil {
		err = tx.get(`SELECT id FROM secrets_key`).Scan(&status.Current)
	}
	if err == nil {
		ring, err = tx.store.keyring()
	}
	status.Place = ring.place
	for _, key := range ring.keys {
		status.Held = append(status.Held, key.id)
	}
	return status, ring, err
}

// opensAll returns an error if a secret needs a key that the ring lacks.
func (r keyring) opensAll(status KeyStatus) error {
	for id := range status.Secrets {
		if _, err := r.find(id); err != nil && id != "" {
			return err
		}
	}
	return nil
}

// KeyHealth is what [Store.SealSecrets] last found.
type KeyHealth struct {
	// Missing says that this process lacks a key that the database needs.
	Missing bool
	// Plain counts the secrets that stay unencrypted, because the database has never been given a key.
	Plain int
}

// KeyHealth makes no query.
func (s *Store) KeyHealth() KeyHealth { return *cmp.Or(s.keys.Load(), &KeyHealth{}) }

// SealSecrets checks that this process can read every secret, and encrypts those that are plain or have
// an earlier key. It can be interrupted at any point. With nothing to do it writes nothing.
func (s *Store) SealSecrets(ctx context.Context) (sealed int, err error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return 0, err
	}
	status, ring, err := tx.keyStatus()
	defer func() {
		switch {
		case errors.Is(err, ErrNoSecretsKey):
			s.keys.Store(&KeyHealth{Plain: status.Secrets[""]})
		case err == nil || errors.Is(err, ErrSecretsKey):
			s.keys.Store(&KeyHealth{Missing: err != nil})
		}
	}()
	if err == nil {
		err = ring.opensAll(status)
	}
	if err != nil {
		return 0, err
	}
	own := s.ownKeyFile()
	if status.Current == "" && len(ring.keys) == 0 && own == "" {
		return 0, ErrNoSecretsKey
	}
	if info, err := os.Stat(own); err == nil && info.Mode().Perm()&0o077 != 0 {
		_ = os.Chmod(own, 0o600) // a restore may have opened it up; a read-only mount refuses
	}
	delete(status.Secrets, status.Current)
	if _, missing := ring.find(status.Current); missing == nil && len(status.Secrets) == 0 {
		return 0, nil
	}
	for batch := sealBatch; batch == sealBatch; sealed += batch {
		err = s.write(ctx, func(tx *txn) error {
			return tx.changeSecrets(func(keyID string) (err error) {
				batch, err = tx.sealSome(keyID)
				return err
			})
		})
		if err != nil {
			return sealed, err
		}
	}
	return sealed, nil
}

func (tx *txn) sealSome(keyID string) (int, error) {
	ring, key, err := tx.currentKey(keyID)
	if err != nil {
		return 0, err
	}
	spacer, err := tx.spacer()
	if err != nil {
		return 0, err
	}
	rows, err := tx.secretRows(keyOfSecret+` <> $1 LIMIT $2`, key.id, sealBatch)
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		value, err := row.open(ring)
		if err == nil && len(row.plain) > 0 {
			_, err = tx.count(whole(""), unscrubbed, 1)
		}
		if err != nil {
			return 0, err
		}
		// An earlier version takes no lock, and may have replaced the value since it was read.
		_, err = tx.exec(`UPDATE tenant_secrets SET value = '', key_id = $3, spacer = $4, sealed = $5
			WHERE tenant = $1 AND name = $2 AND (length(value) = 0 OR value = $6)`,
			row.tenant, row.name, key.id, spacer, key.seal(row.tenant, row.name, value), row.plain)
		if err != nil {
			return 0, err
		}
	}
	return len(rows), nil
}

// KeyChange is what [Store.ChangeKey] did.
type KeyChange struct {
	// From and To are keys' ids.
	From, To string
	// Lost has the names of the secrets that were deleted, by their tenant's id.
	Lost map[string][]string
}

// ChangeKey makes the newest key the one for new secrets; SQLite's own file gets a new one first.
// [Store.SealSecrets] then moves the others to it. A secret that no key opens stops it, or with dropLost
// is deleted. record returns edits for the same transaction, by tenant's id.
func (s *Store) ChangeKey(
	ctx context.Context, dropLost bool, record func(KeyChange) map[string][]Edit,
) (change KeyChange, err error) {
	err = s.writePolicy(ctx, func(tx *txn) error {
		return tx.changeSecrets(func(string) error {
			change, err = tx.changeKey(dropLost)
			if err != nil {
				return err
			}
			for id, edits := range record(change) {
				if err := tx.apply(id, edits); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return change, err
}

func (tx *txn) changeKey(dropLost bool) (KeyChange, error) {
	status, ring, err := tx.keyStatus()
	change := KeyChange{From: status.Current, Lost: map[string][]string{}}
	if err != nil {
		return change, err
	}
	for id := range status.Secrets {
		_, missing := ring.find(id)
		if missing == nil || id == "" {
			continue
		} else if !dropLost {
			return change, missing
		}
		err := tx.each(func(rows *sql.Rows) error {
			var tenant, name string
			err := rows.Scan(&tenant, &name)
			change.Lost[tenant] = append(change.Lost[tenant], name)
			return err
		}, `DELETE FROM tenant_secrets WHERE `+keyOfSecret+` = $1 RETURNING tenant, name`, id)
		if err != nil {
			return change, err
		}
	}
	key, err := tx.takeNewestKey(&ring, true)
	if err == nil {
		change.To = key.id
	}
	return change, err
}

// FlushSecrets empties SQLite's write-ahead log, if it may hold a secret that was replaced or deleted.
// It gives way to a long reader, such as a backup, and then has to be called again.
func (s *Store) FlushSecrets(ctx context.Context) error {
	_, err := s.flushSecrets(ctx)
	return err
}

// AwaitSecretsFlushed is [Store.FlushSecrets] until it has worked. Others can write between its tries.
func (s *Store) AwaitSecretsFlushed(ctx context.Context) error {
	return awaitCheckpoint(ctx, func() (bool, error) { return s.flushSecrets(ctx) })
}

func (s *Store) flushSecrets(ctx context.Context) (flushed bool, _ error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return false, err
	}
	counts, err := tx.counters(whole(""))
	if err != nil || counts[secretsDropped] == counts[secretsFlushed] {
		return err == nil, err
	}
	emptied, err := s.emptyWAL(ctx)
	if err != nil || !emptied {
		return false, s.explain(err)
	}
	return true, s.write(ctx, func(tx *txn) error {
		return tx.setCounter(whole(""), secretsFlushed, counts[secretsDropped])
	})
}

func (s *Store) emptyWAL(ctx context.Context) (bool, error) {
	done, err := s.backend.writing(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	conn, err := s.db.Load().Conn(ctx)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close() }()
	// Writers wait for as long as the checkpoint does.
	ctx = context.WithoutCancel(ctx)
	var usual, busy, pages, moved int
	if err := conn.QueryRowContext(ctx, `PRAGMA busy_timeout`).Scan(&usual); err != nil {
		return false, err
	}
	defer func() { _, _ = conn.ExecContext(ctx, fmt.Sprint(`PRAGMA busy_timeout = `, usual)) }()
	if _, err := conn.ExecContext(ctx, `PRAGMA busy_timeout = 50`); err != nil {
		return false, err
	}
	err = conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
	return err == nil && busy == 0, err
}
