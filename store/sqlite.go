package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/wasmhooks/wasmhooks/internal/base/lock"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

// With a write-ahead log, NORMAL waits for the disk only at checkpoints. A commit survives the
// end of any process, and a power cut can undo the last few but damages nothing.
const sqliteSettings = "_busy_timeout=30000&_synchronous=NORMAL&_foreign_keys=1&_txlock=immediate&_error_rc=1" +
	"&_pragma=journal_size_limit(16777216)"

const (
	checkpointWait  = 30 * time.Second
	checkpointPause = 200 * time.Millisecond
)

type sqliteFile struct {
	path string
	// writers queues this process's writers, which would otherwise poll SQLite's lock.
	writers lock.Lock

	// opened has the files of the open pool, under the store's opening lock. reopened counts those left.
	opened   openFiles
	reopened atomic.Int64
	// sharing is sharingMachine, and claim is nil on a local disk.
	sharing func(dir string) *machine
	claim   atomic.Pointer[claim]

	mu       sync.Mutex
	presence *flock.Flock
}

func newSQLite(path string) *sqliteFile {
	if abs, err := filepath.Abs(path); err == nil && !strings.Contains(path, "://") {
		path = abs
	}
	return &sqliteFile{path: path, writers: lock.New(), sharing: sharingMachine}
}

func (f *sqliteFile) name() string {
	if scheme, _, isURL := strings.Cut(f.path, "://"); isURL {
		return scheme + "://..."
	}
	return f.path
}

func (f *sqliteFile) open(ctx context.Context) (*sql.DB, error) {
	if !filepath.IsAbs(f.path) {
		return nil, errors.New("it must be a file's path or a postgres:// URL")
	}
	if err := f.keepOtherMachinesOut(); err != nil {
		return nil, err
	}
	path := "/" + strings.TrimPrefix(filepath.ToSlash(f.path), "/")
	uri := url.URL{Scheme: "file", Path: path, RawQuery: sqliteSettings}
	connector, err := sqlite.NewConnector(uri.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	err = f.prepare(ctx, db)
	if err == nil {
		f.opened, err = f.stat()
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

func (f *sqliteFile) realPath() string {
	if path, err := filepath.EvalSymlinks(f.path); err == nil {
		return path
	}
	return f.path
}

// keepOtherMachinesOut comes before SQLite sees the file, since even a reader writes beside it.
func (f *sqliteFile) keepOtherMachinesOut() error {
	path := f.realPath()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	self := f.sharing(filepath.Dir(path))
	if self == nil || f.claim.Load() != nil {
		return f.checkClaim()
	}
	if err := os.MkdirAll(path+lockSuffix, 0o700); err != nil {
		return err
	}
	taken, err := takeClaim(path+lockSuffix, self)
	f.claim.Store(taken)
	return err
}

// checkClaim touches the disk only if the process has been stopped, or its machine asleep.
func (f *sqliteFile) checkClaim() error { return f.claim.Load().renew(claimLife / 2) }

func (f *sqliteFile) prepare(ctx context.Context, db *sql.DB) error {
	if info, err := os.Stat(f.path); err == nil && info.Size() > 0 {
		if !info.Mode().IsRegular() {
			return errors.New("it is not a file")
		}
		if err := f.keepPrivate(info); err != nil {
			return err
		}
		// A copy that VACUUM INTO made has no write-ahead log.
		var mode string
		_ = db.QueryRowContext(ctx, `PRAGMA journal_mode`).Scan(&mode) // setting it finds the cause
		if ok, err := upToDate(ctx, db); ok && mode == "wal" || err != nil {
			return err
		}
	}
	if err := os.MkdirAll(f.lockDir(), 0o700); err != nil {
		return err
	}
	lock := f.newMigrationLock()
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	// SQLite gives its side files the mode of this one.
	file, err := os.OpenFile(f.path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		_ = file.Close()
	} else if err := os.Chmod(f.path, 0o600); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	if ok, err := upToDate(ctx, db); ok || err != nil {
		return err
	}
	// AUTOINCREMENT, so that an id is never given out twice.
	dialect := strings.NewReplacer(identityColumn, "INTEGER PRIMARY KEY AUTOINCREMENT")
	return migrate(ctx, db, goose.DialectSQLite3, dialect.Replace)
}

// keepPrivate takes back the access that a copy or a restore gave to others.
func (f *sqliteFile) keepPrivate(info fs.FileInfo) error {
	if info.Mode().Perm()&0o077 == 0 || runtime.GOOS == "windows" {
		return nil
	}
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Chmod(f.path+suffix, info.Mode().Perm()&0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (f *sqliteFile) writing(ctx context.Context) (func(), error) {
	if err := f.writers.Acquire(ctx); err != nil {
		return nil, err
	}
	if err := f.checkClaim(); err != nil {
		f.writers.Release()
		return nil, fmt.Errorf("%w %s: %w", ErrDatabase, f.path, err)
	}
	return f.writers.Release, nil
}

// scrub rewrites the whole file, since secure_delete misses the copies that earlier writes left.
func (f *sqliteFile) scrub(ctx context.Context, db *sql.DB) error {
	done, err := f.writing(ctx)
	if err != nil {
		return err
	}
	defer done()
	unlock, err := f.announceRewrite(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := db.ExecContext(ctx, `VACUUM`); err != nil {
		return err
	}
	// A checkpoint waits for readers and writers, but not for another checkpoint.
	return awaitCheckpoint(ctx, func() (bool, error) {
		var busy, pages, moved int
		err := db.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
		return busy == 0, err
	})
}

// awaitCheckpoint repeats try until it has emptied the write-ahead log.
func awaitCheckpoint(ctx context.Context, try func() (emptied bool, err error)) error {
	for deadline := time.Now().Add(checkpointWait); time.Now().Before(deadline); {
		emptied, err := try()
		if emptied || err != nil {
			return err
		}
		wait.Sleep(ctx, checkpointPause)
	}
	return errors.New("another process is still reading its write-ahead log")
}

func (*sqliteFile) contains(whole, part string) string {
	return "instr(" + whole + ", " + part + ") > 0"
}

func (*sqliteFile) among(number, list string) string {
	return number + " IN (SELECT value FROM json_each(" + list + "))"
}

func (*sqliteFile) isStandby() string      { return "false" }
func (*sqliteFile) locate(context.Context) {}
func (f *sqliteFile) moves() int64         { return f.reopened.Load() }

func (*sqliteFile) refusesWrites(err error) bool {
	cause, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	code := cause.Code() & 0xff
	return code == codes.SQLITE_FULL || code == codes.SQLITE_IOERR || code == codes.SQLITE_READONLY
}

func (f *sqliteFile) remedy(err error) string {
	const unwritable = "make its folder writable, or set AGENT_HOME to one that is"
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return unwritable
	}
	cause, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return ""
	}
	switch cause.Code() & 0xff {
	case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
		return "it is damaged: restore a backup, or move it and its -wal file away to start an empty one"
	case codes.SQLITE_FULL, codes.SQLITE_IOERR:
		return "check that its disk has room"
	case codes.SQLITE_READONLY, codes.SQLITE_CANTOPEN, codes.SQLITE_PERM:
		return unwritable
	case codes.SQLITE_BUSY:
		return "another process has kept it locked for 30 s: end that process"
	}
	return ""
}

const (
	lockSuffix    = "-locks"
	migrationLock = "migration"
)

func (f *sqliteFile) lockDir() string { return f.path + lockSuffix }

// process locks a file for as long as the store is open. The kernel lets go of it however the
// process ends, and unlike a process id it means the same in every container.
func (f *sqliteFile) process() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.presence == nil {
		if err := os.MkdirAll(f.lockDir(), 0o700); err != nil {
			return "", err
		}
		lock := flock.New(filepath.Join(f.lockDir(), rand.Text()))
		if err := lock.Lock(); err != nil {
			return "", err
		}
		f.presence = lock
	}
	return filepath.Base(f.presence.Path()), nil
}

func (f *sqliteFile) dead(process string) bool {
	return removeIfUnlocked(filepath.Join(f.lockDir(), filepath.Base(process)))
}

// removeIfUnlocked reports whether the file was unlocked, or gone already.
func removeIfUnlocked(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if free {
		_ = lock.Unlock()
		_ = os.Remove(lock.Path())
	}
	return free || errors.Is(err, fs.ErrNotExist)
}

func (f *sqliteFile) tidy() {
	entries, _ := os.ReadDir(f.lockDir())
	for _, entry := range entries {
		// A new file may not have been locked yet.
		info, err := entry.Info()
		if err == nil && entry.Name() != migrationLock && time.Since(info.ModTime()) > time.Hour {
			removeIfUnlocked(filepath.Join(f.lockDir(), entry.Name()))
		}
	}
}

// closePool leaves a pool open whose claim is lost, since closing would write to the file.
func (f *sqliteFile) closePool(db *sql.DB) error {
	if err := f.checkClaim(); errors.Is(err, errClaimLost) {
		return err
	}
	return db.Close()
}

func (f *sqliteFile) close() {
	f.claim.Swap(nil).release()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.presence != nil {
		_ = f.presence.Unlock()
		_ = os.Remove(f.presence.Path())
		f.presence = nil
	}
}
