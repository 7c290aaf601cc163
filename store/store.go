// Package store keeps everything that outlives a process in SQL: hooks' state, the outbox, the
// decision log, conversations and goals. It runs the same queries on SQLite, which any number of
// processes on one machine may share, and on PostgreSQL.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Store is one database. It supplies an engine's State and Outbox and is its Recorder. It is
// safe for concurrent use.
type Store struct {
	// Keys says where the keys of tenants' secrets are. Set it before the first use.
	Keys SecretKeys

	backend backend
	now     func() time.Time

	opening sync.Mutex
	db      atomic.Pointer[sql.DB]
	closed  bool

	log     recorder
	ledger  *ledger
	health  writeHealth
	keys    atomic.Pointer[KeyHealth]
	liftKey atomic.Pointer[cachedKey]
	limits  sync.Map // tenant to cachedLimits
	// statements maps each keptQuery to its *sql.Stmt.
	statements sync.Map
	// notedQueues has each hookQueue whose first event is known to be on record.
	notedQueues sync.Map
}

// SecretKeys gives keys as text, or names a file that has them. With neither, SQLite has a file of its own.
type SecretKeys struct{ Text, File string }

// backend is all that differs between the two databases.
type backend interface {
	// name is the database's place, for messages. It holds no password.
	name() string
	// open returns a pool whose schema is up to date.
	open(ctx context.Context) (*sql.DB, error)
	// writing waits until this process may write.
	writing(ctx context.Context) (done func(), err error)
	// contains is the condition that the bytes of part occur in those of whole.
	contains(whole, part string) string
	// among is the condition that a number is in list, an array in JSON.
	among(number, list string) string
	// isStandby is the condition that the database is a copy, which may lag.
	isStandby() string
	// refusesWrites reports whether err is from a database that is full or read-only.
	refusesWrites(err error) bool
	// locate looks now whether another server has taken the database's place, and moves counts the
	// times that a server or a file has.
	locate(ctx context.Context)
	moves() int64
	// remedy says what a person can do about err, if anything is known.
	remedy(err error) string
	// process returns a token for this process, and dead reports whether the process behind a
	// token is known to have ended.
	process() (string, error)
	dead(process string) bool
	// fingerprint returns a digest of text from which the database tells as little as it can.
	fingerprint(ctx context.Context, s *Store, text string) ([]byte, error)
	// scrub removes what has been deleted from the database's files, if it can.
	scrub(ctx context.Context, db *sql.DB) error
	// tidy removes what dead processes left behind.
	tidy()
	closePool(db *sql.DB) error
	close()
}

// Open opens the database at dsn, a file's path or a postgres:// URL, and creates or upgrades it
// as needed.
func Open(ctx context.Context, dsn string) (*Store, error) {
	s := Lazy(dsn)
	if _, err := s.pool(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Lazy is [Open] put off until the first use, and tried again at each use until it works. A
// verdict that needs no storage then neither waits for the database nor fails with it.
func Lazy(dsn string) *Store {
	s := &Store{now: time.Now, ledger: newLedger()}
	if isPostgres(dsn) {
		s.backend = &postgres{dsn: dsn}
	} else {
		s.backend = newSQLite(dsn)
	}
	return s
}

// Connect opens the database ahead of its first use. That use tries again, and reports any failure.
func (s *Store) Connect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout) // Close waits for it
	defer cancel()
	_, _ = s.pool(ctx)
}

// Files names the file of keys, and what an SQLite database keeps on the disk.
func (s *Store) Files() (files []string) {
	if file, ok := s.backend.(*sqliteFile); ok {
		for _, suffix := range sqliteSuffixes {
			files = append(files, file.path+suffix)
		}
		files = append(files, file.keyPath(), file.lockDir(), file.secretsKeyPath())
	}
	if s.Keys.File != "" {
		files = append(files, s.Keys.File)
	}
	return files
}

var errClosed = errors.New("the store is closed")

func (s *Store) pool(ctx context.Context) (*sql.DB, error) {
	if db := s.db.Load(); db != nil {
		return db, nil
	}
	s.opening.Lock()
	defer s.opening.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if s.db.Load() == nil {
		db, err := s.backend.open(ctx)
		if err != nil {
			return nil, s.explain(err)
		}
		s.db.Store(db)
	}
	return s.db.Load(), nil
}

// Close writes the records and the usage that wait, and closes the database. Its error says what was
// lost, if anything.
func (s *Store) Close() error {
	err := errors.Join(s.closeLedger(), s.closeLog())
	s.opening.Lock()
	defer s.opening.Unlock()
	s.closed = true
	db := s.db.Swap(nil)
	if db != nil {
		err = errors.Join(err, s.explain(s.backend.closePool(db)))
	}
	s.backend.close()
	return err
}

// ErrDatabase is in every failure of the database itself, as opposed to a refusal of a request.
var ErrDatabase = errors.New("database")

// explain adds the place and the remedy to a driver's error.
func (s *Store) explain(err error) error {
	if err == nil || errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if s.backend.refusesWrites(err) {
		s.health.remember(s.describeError(err), refusalMemory)
	}
	return s.describeError(err)
}

func (s *Store) describeError(err error) error {
	if remedy := s.backend.remedy(err); remedy != "" {
		return fmt.Errorf("%w %s: %w; %s", ErrDatabase, s.backend.name(), err, remedy)
	}
	return fmt.Errorf("%w %s: %w", ErrDatabase, s.backend.name(), err)
}
