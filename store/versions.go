package store

import (
	"bytes"
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// HookVersion is a hook as one change left it.
type HookVersion struct {
	// Version counts from 1 for each name.
	Version int64
	// Created is zero, and Token empty, for an entry that an earlier version of this program stored.
	Created time.Time
	// Token is the id of the token that made the change.
	Token string
	// Entry is nil for a deletion.
	Entry []byte
}

// The most versions that are kept of one hook, and of all of a tenant's earlier ones together.
const (
	maxHookVersions   = 50
	maxTenantVersions = 1000
)

// HookVersions returns the kept versions of a tenant's hook, the newest first.
func (s *Store) HookVersions(ctx context.Context, id, name string) ([]HookVersion, error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	versions, _, err := tx.hookVersions(id, name, maxHookVersions)
	return versions, err
}

// hookVersions reports whether the first one is unrecorded: the hook as an earlier version of this program
// left it. One query reads both tables, so that a change cannot come between them.
func (tx *txn) hookVersions(id, name string, limit int) (versions []HookVersion, unrecorded bool, err error) {
	var live []byte
	err = tx.each(func(rows *sql.Rows) error {
		var v HookVersion
		var created int64
		err := rows.Scan(&v.Version, &created, &v.Token, &v.Entry)
		v.Created = fromMillis(created)
		if v.Version == 0 {
			live = v.Entry
		} else {
			versions = append(versions, v)
		}
		return err
	}, `SELECT 0, 0, '', entry FROM tenant_hooks WHERE tenant = $1 AND name = $2 UNION ALL
		SELECT * FROM (SELECT version, created, token, entry FROM hook_versions WHERE tenant = $1 AND name = $2
			ORDER BY version DESC LIMIT $3) AS kept ORDER BY 1 DESC`, id, name, limit)
	var last HookVersion
	if len(versions) > 0 {
		last = versions[0]
	}
	if bytes.Equal(last.Entry, live) {
		return versions, false, err
	}
	return slices.Insert(versions, 0, HookVersion{Version: last.Version + 1, Entry: live}), true, err
}

// AddVersion records what a hook is about to become, unless it is that already. It goes before the
// [PutHook], or with a nil Entry the [DropHook].
func AddVersion(hook TenantHook, token string) Edit {
	return func(tx *txn, id string) error {
		last, err := tx.recordedVersion(id, hook.Name)
		if err != nil || bytes.Equal(last.Entry, hook.Entry) {
			return err
		}
		next := HookVersion{Version: last.Version + 1, Created: tx.store.now(), Token: token, Entry: hook.Entry}
		return tx.addVersion(id, hook.Name, next)
	}
}

// recordedVersion returns a hook's present version, and records it if need be.
func (tx *txn) recordedVersion(id, name string) (HookVersion, error) {
	versions, unrecorded, err := tx.hookVersions(id, name, 1)
	if err != nil || len(versions) == 0 {
		return HookVersion{}, err
	} else if unrecorded {
		err = tx.addVersion(id, name, versions[0])
	}
	return versions[0], err
}

func (tx *txn) addVersion(id, name string, v HookVersion) error {
	var entry any // NULL
	if v.Entry != nil {
		entry = v.Entry
	}
	module := strings.TrimPrefix(strings.ToLower(gjson.GetBytes(v.Entry, "module").Str), "sha256:")
	_, err := tx.exec(`INSERT INTO hook_versions (tenant, name, version, created, token, module, entry)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`, id, name, v.Version, millis(v.Created), v.Token, module, entry)
	return err
}

// DropVersions forgets all versions of a hook but the newest, from which the numbers go on.
func DropVersions(name string) Edit {
	return func(tx *txn, id string) error {
		last, err := tx.recordedVersion(id, name)
		if err != nil {
			return err
		}
		return editBy(`DELETE FROM hook_versions WHERE tenant = $1 AND name = $2 AND version < $3`,
			name, last.Version)(tx, id)
	}
}

// TrimVersions keeps the newest of a tenant's earlier versions that fit in room bytes, together with the
// deleted modules that they need. It erases the other versions, and the other deleted modules.
func TrimVersions(room int64) Edit {
	return func(tx *txn, id string) error {
		doomed, err := tx.surplusVersions(id, room)
		for chunk := range slices.Chunk(doomed, maxTrim) {
			if err == nil {
				_, err = tx.exec(`DELETE FROM hook_versions WHERE id IN ` + numberList(chunk))
			}
		}
		const unneeded = `deleted > 0 AND digest NOT IN (SELECT module FROM hook_versions WHERE tenant = $1)`
		if err == nil {
			err = tx.dropUnsharedCode(id, unneeded)
		}
		if err != nil {
			return err
		}
		return editBy(`DELETE FROM tenant_modules WHERE tenant = $1 AND `+unneeded)(tx, id)
	}
}

func (tx *txn) surplusVersions(id string, room int64) (doomed []int64, err error) {
	ofHook, paidFor, kept := map[string]int{}, map[string]bool{}, 0
	err = tx.each(func(rows *sql.Rows) error {
		var row, size, moduleSize int64
		var name, module string
		var live bool
		if err := rows.Scan(&row, &name, &module, &size, &moduleSize, &live); err != nil {
			return err
		}
		if !paidFor[module] {
			size += moduleSize
		}
		switch {
		case live && ofHook[name] == 0: // the policy pays for it
		case size > max(room, 0) || ofHook[name] == maxHookVersions || kept == maxTenantVersions:
			doomed = append(doomed, row)
			return nil
		default:
			room -= size
			kept++
			paidFor[module] = true
		}
		ofHook[name]++
		return nil
	}, `SELECT v.id, v.name, v.module, coalesce(length(v.entry), 0), coalesce(m.size, 0), h.name IS NOT NULL
		FROM hook_versions v
		LEFT JOIN tenant_modules m ON m.tenant = v.tenant AND m.digest = v.module AND m.deleted > 0
		LEFT JOIN tenant_hooks h ON h.tenant = v.tenant AND h.name = v.name
		WHERE v.tenant = $1 ORDER BY v.id DESC`, id)
	return doomed, err
}
