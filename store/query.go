package store

import (
	"context"
	"database/sql"
	"strings"
	"time"
	"unicode/utf8"
)

// A query is written once, in SQL that both databases read: $1 for arguments, ON CONFLICT and
// RETURNING. Times are BIGINT milliseconds (see millis), and bytes that must come back exactly
// are BYTEA, passed as []byte. Anything that writes goes through exec or write.

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// txn runs queries inside one transaction.
type txn struct {
	store *Store
	ctx   context.Context
	db    *sql.DB
	on    querier
	// indexDue names the tenants whose log's index is extended after the commit.
	indexDue []string
}

// write runs f in a transaction, which is rolled back if f fails. f must write through tx alone.
// SQLite runs one such transaction at a time. PostgreSQL does not, so where f reads and then
// writes, it starts by updating a row that stands for the whole.
func (s *Store) write(ctx context.Context, f func(tx *txn) error) error {
	tx := &txn{store: s, ctx: ctx}
	if err := s.commit(tx, f); err != nil {
		return err
	}
	for _, tenant := range tx.indexDue {
		_, _ = s.extendIndex(ctx, tenant) // the records are safe, and the next ones try again
	}
	return nil
}

func (s *Store) commit(inside *txn, f func(tx *txn) error) error {
	ctx := inside.ctx
	db, err := s.pool(ctx)
	if err != nil {
		return err
	}
	done, err := s.backend.writing(ctx)
	if err != nil {
		return err
	}
	defer done()
	tx, err := db.BeginTx(ctx, nil)
	if file, isSQLite := s.backend.(*sqliteFile); err != nil && isSQLite {
		waited := file.awaitRewrite(ctx)
		if waited {
			tx, err = db.BeginTx(ctx, nil)
		}
	}
	if err != nil {
		return s.explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	inside.db, inside.on = db, tx
	if err := f(inside); err != nil {
		return err
	}
	return s.explain(tx.Commit())
}

// exec runs one statement that writes, and returns how many rows it changed.
func (s *Store) exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = s.write(ctx, func(tx *txn) error {
		changed, err = tx.exec(query, args...)
		return err
	})
	return changed, err
}

// get reads one row. Its Scan gives [sql.ErrNoRows] if there is none.
func (s *Store) get(ctx context.Context, query string, args ...any) row {
	tx, err := s.reader(ctx)
	if err != nil {
		return row{err: err}
	}
	return tx.get(query, args...)
}

// each calls scan for every row. scan must not query.
func (s *Store) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	tx, err := s.reader(ctx)
	if err != nil {
		return err
	}
	return tx.each(scan, query, args...)
}

// reader is for code that reads the same inside a transaction and outside. This is outside.
func (s *Store) reader(ctx context.Context) (*txn, error) {
	db, err := s.pool(ctx)
	return &txn{store: s, ctx: ctx, db: db, on: db}, err
}

type keptQuery struct {
	db    *sql.DB
	query string
}

// keep has SQLite compile a frequent query only once, and returns it. Call it outside a transaction.
func (s *Store) keep(ctx context.Context, query string) string {
	_, isSQLite := s.backend.(*sqliteFile)
	db := s.db.Load()
	_, kept := s.statements.Load(keptQuery{db, query})
	if isSQLite && !kept && db != nil {
		statement, err := db.PrepareContext(ctx, query)
		if err == nil { // running it reports a failure
			s.statements.Store(keptQuery{db, query}, statement)
		}
	}
	return query
}

// kept returns the compiled query, or nil.
func (tx *txn) kept(query string) *sql.Stmt {
	value, _ := tx.store.statements.Load(keptQuery{tx.db, query})
	statement, _ := value.(*sql.Stmt)
	if inside, ok := tx.on.(*sql.Tx); ok && statement != nil {
		return inside.StmtContext(tx.ctx, statement)
	}
	return statement
}

func (tx *txn) exec(query string, args ...any) (changed int64, err error) {
	var result sql.Result
	if statement := tx.kept(query); statement != nil {
		result, err = statement.ExecContext(tx.ctx, storable(args)...)
	} else {
		result, err = tx.on.ExecContext(tx.ctx, query, storable(args)...)
	}
	if err == nil {
		changed, err = result.RowsAffected()
	}
	return changed, tx.store.explain(err)
}

func (tx *txn) get(query string, args ...any) row {
	if statement := tx.kept(query); statement != nil {
		return row{store: tx.store, row: statement.QueryRowContext(tx.ctx, storable(args)...)}
	}
	return row{store: tx.store, row: tx.on.QueryRowContext(tx.ctx, query, storable(args)...)}
}

func (tx *txn) each(scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := tx.on.QueryContext(tx.ctx, query, storable(args)...)
	if err != nil {
		return tx.store.explain(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return tx.store.explain(rows.Err())
}

type row struct {
	store *Store
	row   *sql.Row
	err   error
}

func (r row) Scan(into ...any) error {
	if r.err != nil {
		return r.err
	}
	return r.store.explain(r.row.Scan(into...))
}

// storable replaces NUL and broken UTF-8 in strings, which PostgreSQL would refuse as TEXT.
func storable(args []any) []any {
	for i, arg := range args {
		if text, ok := arg.(string); ok && (!utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0) {
			args[i] = strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\x00", "\ufffd")
		}
	}
	return args
}

// millis is how a time is stored. The zero time is 0.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

type preparedQuery func(args ...any) error

// prepare is for a statement that a write transaction runs many times.
func (tx *txn) prepare(query string) (preparedQuery, error) {
	if _, isSQLite := tx.store.backend.(*sqliteFile); !isSQLite {
		// A named statement would stay behind in a pooler's session if the transaction failed.
		return func(args ...any) error {
			_, err := tx.exec(query, args...)
			return err
		}, nil
	}
	statement, err := tx.on.PrepareContext(tx.ctx, query)
	return func(args ...any) error {
		_, err := statement.ExecContext(tx.ctx, storable(args)...)
		return tx.store.explain(err)
	}, tx.store.explain(err)
}
