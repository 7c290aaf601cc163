package store

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Rewriting a large database on a slow disk takes longer than SQLite's writers wait. The process that
// does it holds the lock of migrations, and writers wait for that instead of failing.

const rewritePoll = 50 * time.Millisecond

func (f *sqliteFile) newMigrationLock() *flock.Flock {
	return flock.New(filepath.Join(f.lockDir(), migrationLock))
}

func (f *sqliteFile) announceRewrite(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(f.lockDir(), 0o700); err != nil {
		return nil, err
	}
	lock := f.newMigrationLock()
	_, err = lock.TryLockContext(ctx, rewritePoll)
	return func() { _ = lock.Close() }, err
}

// awaitRewrite waits for a rewrite to end, and reports whether it did wait.
func (f *sqliteFile) awaitRewrite(ctx context.Context) bool {
	lock := f.newMigrationLock()
	defer func() { _ = lock.Close() }()
	free, err := lock.TryRLock()
	if free || err != nil {
		return false
	}
	ended, _ := lock.TryRLockContext(ctx, rewritePoll)
	return ended
}
