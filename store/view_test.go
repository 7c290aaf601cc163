package store

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func follow(t *testing.T, s *Store, v *View) Changes {
	t.Helper()
	changes, err := s.Follow(t.Context(), v)
	require.NoError(t, err)
	return changes
}

func TestAViewFollowsADatabaseThatGoesBack(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	var v View
	assert.Zero(t, follow(t, s, &v))
	a, b := addTenant(t, s, "a"), addTenant(t, s, "b")
	assert.ElementsMatch(t, []string{a.ID, b.ID}, follow(t, s, &v).Tenants)
	assert.Zero(t, follow(t, s, &v))

	// With many later changes, the clock is past where it was before the reader looks again.
	for _, later := range []int{0, 1, 30} {
		require.NoError(t, s.EditTenant(ctx, a))
		assert.Equal(t, Changes{Tenants: []string{a.ID}}, follow(t, s, &v))
		c := addTenant(t, s, "c")
		require.NoError(t, s.RemoveTenant(ctx, c.ID))
		assert.Equal(t, Changes{Tenants: []string{c.ID}}, follow(t, s, &v))

		require.NoError(t, s.write(ctx, func(tx *txn) error {
			_, err := tx.exec(`UPDATE tenants SET version = $2 WHERE id = $1`, a.ID, a.Version)
			require.NoError(t, err)
			_, err = tx.exec(`DELETE FROM tenants WHERE id = $1`, c.ID)
			require.NoError(t, err)
			return tx.setCounter(whole(""), tenantClock, b.Version)
		}))
		want := []string{a.ID, c.ID}
		for i := range later {
			require.NoError(t, s.EditTenant(ctx, b))
			b, _ = s.Tenant(ctx, "b")
			if i == 0 {
				want = append(want, b.ID)
			}
		}
		changes := follow(t, s, &v)
		assert.True(t, changes.Rewound)
		assert.ElementsMatch(t, want, changes.Tenants)
		assert.Equal(t, []int64{a.Version, b.Version, 0}, []int64{v.Version(a.ID), v.Version(b.ID), v.Version(c.ID)})
		assert.Zero(t, follow(t, s, &v))
	}
}

func TestALossIsSeenAfterTheSameTenantHasChangedAgain(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	var v View
	changed := []string{addTenant(t, s, "a").ID}
	edit := func(edits ...Edit) {
		a, err := s.Tenant(ctx, "a")
		require.NoError(t, err)
		require.NoError(t, s.EditTenant(ctx, a, edits...))
	}
	forget := func(action string) {
		require.NoError(t, s.write(ctx, func(tx *txn) error {
			_, err := tx.exec(`DELETE FROM audit WHERE action = $1`, action)
			return err
		}))
	}
	for range 2 { // first with an empty trail
		edit(Audit(AuditEntry{Action: "lost"}))
		require.NoError(t, s.AddAudit(ctx, changed[0], AuditEntry{Action: "pushed out", Refused: 403}))
		assert.Equal(t, Changes{Tenants: changed}, follow(t, s, &v))
		forget("pushed out")
		edit()
		assert.Equal(t, Changes{Tenants: changed}, follow(t, s, &v))

		forget("lost")
		time.Sleep(2 * time.Millisecond) // the next entry may get the lost one's id
		edit(Audit(AuditEntry{Action: "later"}))
		assert.Equal(t, Changes{Tenants: changed, Rewound: true}, follow(t, s, &v))
		assert.Zero(t, follow(t, s, &v))
	}
}

func TestAFileThatIsReplacedIsOpenedAgain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be replaced")
	}
	for name, removed := range map[string][]string{"with its log left": nil, "with its log removed": {"", "-wal", "-shm"}} {
		t.Run(name, func(t *testing.T) {
			path, backup := sqlitePath(t), filepath.Join(t.TempDir(), "copy.db")
			s, ctx := openAt(t, path), t.Context()
			addTenant(t, s, "kept")
			_, err := s.db.Load().ExecContext(ctx, `VACUUM INTO $1`, backup)
			require.NoError(t, err)
			lost := addTenant(t, s, "lost")
			var v View
			follow(t, s, &v)
			for _, suffix := range removed {
				require.NoError(t, os.Remove(path+suffix))
				_, err = s.Follow(ctx, &v)
				require.ErrorIs(t, err, errGone)
			}
			require.NoError(t, os.Rename(backup, path))
			assert.Equal(t, Changes{Tenants: []string{lost.ID}, Rewound: true, Moved: true}, follow(t, s, &v))

			added := addTenant(t, openAt(t, path), "added")
			assert.Equal(t, Changes{Tenants: []string{added.ID}}, follow(t, s, &v))
			var integrity, mode string
			require.NoError(t, s.get(ctx, `PRAGMA integrity_check`).Scan(&integrity))
			require.NoError(t, s.get(ctx, `PRAGMA journal_mode`).Scan(&mode))
			assert.Equal(t, []string{"ok", "wal"}, []string{integrity, mode})
		})
	}
}
