package store

import (
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// newDSN names an empty database. The interop build points it at PostgreSQL, so that every test
// which uses it runs on both.
var newDSN = func(t testing.TB) string { return sqlitePath(t) }

func sqlitePath(t testing.TB) string { return filepath.Join(t.TempDir(), "a b?#%", "agent.db") }

func openAt(t testing.TB, dsn string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dsn)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func openTest(t testing.TB) *Store { return openAt(t, newDSN(t)) }

// movableClock must be called before s is used.
func movableClock(s *Store) (advance func(time.Duration)) {
	var offset atomic.Int64
	s.now = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	return func(d time.Duration) { offset.Add(int64(d)) }
}

func TestSeveralOpenAnEmptyDatabaseAtOnce(t *testing.T) {
	dsn := newDSN(t)
	var group errgroup.Group
	for range 3 {
		group.Go(func() error {
			s, err := Open(t.Context(), dsn)
			if err != nil {
				return err
			}
			return s.Close()
		})
	}
	require.NoError(t, group.Wait())
	current, err := upToDate(t.Context(), openAt(t, dsn).db.Load())
	require.NoError(t, err)
	assert.True(t, current)
}

func TestNewerDatabaseIsRefused(t *testing.T) {
	dsn := newDSN(t)
	_, err := openAt(t, dsn).exec(t.Context(), `INSERT INTO `+versionTable+` (version_id, is_applied) VALUES (999, true)`)
	require.NoError(t, err)
	_, err = Open(t.Context(), dsn)
	assert.ErrorContains(t, err, "a newer version of this program wrote it (schema 999): upgrade")
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	path := sqlitePath(t)
	check := func() {
		for _, name := range []string{filepath.Dir(path), path, path + "-wal", path + "-shm", path + "-locks"} {
			info, err := os.Stat(name)
			require.NoError(t, err)
			assert.Zero(t, info.Mode().Perm()&0o077, name)
		}
	}
	var mode string
	require.NoError(t, openAt(t, path).get(t.Context(), `PRAGMA journal_mode`).Scan(&mode))
	assert.Equal(t, "wal", mode)
	check()
	require.NoError(t, os.Chmod(path, 0o644))
	openAt(t, path)
	check()
}

func TestDamagedDatabaseIsNamedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agent.db")
	junk := []byte("this was never a database, and is long enough to be read as a header")
	require.NoError(t, os.WriteFile(path, junk, 0o600))
	s := Lazy(path)
	err := s.get(t.Context(), `SELECT 1`).Scan(new(int))
	require.ErrorContains(t, err, path)
	require.ErrorContains(t, err, "it is damaged")
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, junk, kept)

	require.NoError(t, os.Remove(path))
	require.NoError(t, s.get(t.Context(), `SELECT 1`).Scan(new(int)), "the remedy works without a restart")
	require.NoError(t, s.Close())
	assert.ErrorIs(t, s.get(t.Context(), `SELECT 1`).Scan(new(int)), errClosed)
}

func TestBadURLsDoNotShowTheirPassword(t *testing.T) {
	for _, dsn := range []string{"mysql://me:opensesame@db/app", "postgres://me:opensesame@db:port/app"} {
		_, err := Open(t.Context(), dsn)
		require.ErrorContains(t, err, "postgres://")
		assert.NotContains(t, err.Error(), "opensesame")
	}
}
