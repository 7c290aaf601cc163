package store

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
)

// Entry is a record in the decision log. IDs rise, and are never given out twice.
type Entry struct {
	ID int64 `json:"id"`
	engine.Record
}

// Filter picks entries of one tenant. A field that is zero picks all.
type Filter struct {
	Tenant string
	// After and Before are IDs, for paging. Neither is included.
	After, Before int64
	Since, Until  time.Time
	Event         abi.EventName
	EventID       string
	// ShortID is the short form of an event_id, which a block's message shows.
	ShortID string
	Session string
	// Conversation is a conversation's id, or AGENT/default for an agent's default one.
	Conversation string
	// Tool is a whole name, in any letter case.
	Tool string
	Hook string
	// Rule is the id of a rule that decided for some hook. With Hook, for that hook.
	Rule string
	// Decision is the outcome's or an observer's. With Hook, it is that hook's.
	Decision abi.Decision
	// Failed picks entries in which a hook failed. With Hook, that hook.
	Failed bool
	// Person, Machine, Repository and Policy say where an entry was made, and under which version.
	Person, Machine, Repository, Policy string
	// Observed picks only the entries of observers, and Applied only the others.
	Observed, Applied bool
	// Answered picks the entries that have a person's answer.
	Answered bool
	// Text must occur in one of the record's strings.
	Text string
	// Hide takes out of a record what the reader may not see, which Text then does not find either.
	Hide func(*engine.Record)

	// Oldest starts from the oldest entry, and not the newest.
	Oldest bool
	// Limit is the most entries in a page. The default is 100.
	Limit int
}

func (f *Filter) picksShape(s *shape) bool {
	named := func(name, wanted string) bool { return wanted == "" || name == indexedName(wanted) }
	decided := func(h hookShape) bool { return named(h.rule, f.Rule) }
	ran := func(h hookShape) bool {
		return named(h.name, f.Hook) && decided(h) && (!f.Failed || h.failed) &&
			(f.Decision == "" || h.decision == f.Decision)
	}
	observedSo := func(h hookShape) bool { return h.observed && h.decision == f.Decision }
	switch {
	case !named(string(s.event), string(f.Event)), f.Answered && s.answer == "",
		f.Observed && !s.delivery(), f.Applied && s.delivery(),
		f.Tool != "" && !strings.EqualFold(s.tool, indexedName(f.Tool)):
		return false
	case f.Hook != "":
		return slices.ContainsFunc(s.hooks, ran)
	}
	return (f.Rule == "" || slices.ContainsFunc(s.hooks, decided)) && (!f.Failed || s.failed()) &&
		(f.Decision == "" || s.decision == f.Decision && !s.delivery() || slices.ContainsFunc(s.hooks, observedSo))
}

func (f *Filter) picksOrigin(o *origin) bool {
	for i, wanted := range []string{f.Person, f.Machine, f.Repository, f.Policy} {
		if wanted != "" && o.names[i] != indexedName(wanted) {
			return false
		}
	}
	return true
}

// open decodes a record, and reports whether f picks it by what the index and SQL cannot tell exactly.
func (f *Filter) open(data []byte) (r engine.Record, picked bool) {
	r = decodeRecord(data)
	picked = (f.EventID == "" || r.EventID == f.EventID) &&
		(f.ShortID == "" || approval.ShortID(r.EventID) == f.ShortID) &&
		(f.Session == "" || r.SessionID == f.Session) &&
		(f.Conversation == "" || convkey.OfEvent(r.Event) == f.Conversation)
	if !picked || f.Hide == nil {
		return r, picked
	}
	f.Hide(&r)
	if f.Text == "" {
		return r, true
	}
	shown, err := encodeRecord(&r)
	return r, err == nil && bytes.Contains(shown, f.encodedText())
}

// encodedText is Text as a record has it.
func (f *Filter) encodedText() []byte {
	quoted, _ := plainjson.Marshal(f.Text) // a string always encodes
	return quoted[1 : len(quoted)-1]
}

const (
	// maxPageBytes ends a page of large records early.
	maxPageBytes = 16 << 20
	searchTime   = 100 * time.Millisecond
)

// LogPage is a part of the log. Next is zero at the end, and else the Before (or with Oldest, the
// After) from which to go on.
type LogPage struct {
	Entries []Entry
	Next    int64
}

// Decisions returns a page of the log. It may be shorter than the limit before the end: pass its
// last ID as Before (or with Oldest, as After) until a page is empty.
func (s *Store) Decisions(ctx context.Context, f Filter) ([]Entry, error) {
	page, err := s.search(ctx, &f, func() bool { return false })
	return page.Entries, err
}

// Search is [Store.Decisions] for someone who waits: a search for text stops after about a tenth
// of a second, so a page may be short or empty before the end.
func (s *Store) Search(ctx context.Context, f Filter) (LogPage, error) {
	began := s.now()
	return s.search(ctx, &f, func() bool { return f.Text != "" && s.now().Sub(began) > searchTime })
}

func (s *Store) search(ctx context.Context, f *Filter, outOfTime func() bool) (page LogPage, err error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return page, err
	}
	limit, size := cmp.Or(max(f.Limit, 0), defaultPage), 0
	add := func(rows *sql.Rows) error {
		var id int64
		var data sql.RawBytes
		if err := rows.Scan(&id, &data); err != nil {
			return err
		}
		record, picked := f.open(data)
		if !picked {
			return nil
		}
		page.Entries = append(page.Entries, Entry{ID: id, Record: record})
		size += len(data)
		if len(page.Entries) == limit || size > maxPageBytes || outOfTime() {
			page.Next = id
			return errEnough
		}
		return nil
	}
	err = newScan(tx, f).each(func(rows []indexRow) error {
		if err := tx.pickByText(f, rows); err != nil {
			return err
		}
		for ids := range slices.Chunk(pickedIDs(rows), limit) {
			if err := tx.eachListed(add, "id, record", ids, ` ORDER BY id `+direction(f.Oldest)); err != nil {
				return err
			}
		}
		if len(rows) > 0 && outOfTime() {
			page.Next = rows[len(rows)-1].id
			return errEnough
		}
		return nil
	})
	return page, err
}

func pickedIDs(rows []indexRow) (ids []int64) {
	for i := range rows {
		if rows[i].picked {
			ids = append(ids, rows[i].id)
		}
	}
	return ids
}

// eachListed reads the records with the given IDs. more continues the query, and its arguments start at $2.
func (tx *txn) eachListed(scan func(*sql.Rows) error, columns string, ids []int64, more string, args ...any) error {
	if len(ids) == 0 {
		return nil
	}
	list, _ := json.Marshal(ids) // numbers always encode
	query := `SELECT ` + columns + ` FROM decisions WHERE ` + tx.store.backend.among("id", "$1") + more
	return tx.each(scan, query, append([]any{string(list)}, args...)...)
}

// pickByText leaves only those rows picked whose records have the filter's text.
func (tx *txn) pickByText(f *Filter, rows []indexRow) error {
	if f.Text == "" {
		return nil
	}
	all := func([]byte) bool { return true }
	return tx.narrow(rows, "NULL", all, ` AND `+tx.store.backend.contains("record", "$2"), f.encodedText())
}

// narrow leaves only those rows picked that meet an SQL condition, and of which keep accepts a column.
func (tx *txn) narrow(rows []indexRow, column string, keep func([]byte) bool, condition string, args ...any) error {
	ids, kept := pickedIDs(rows), map[int64]bool{}
	err := tx.eachListed(func(rows *sql.Rows) error {
		var id int64
		var value sql.RawBytes
		err := rows.Scan(&id, &value)
		kept[id] = keep(value)
		return err
	}, "id, "+column, ids, condition, args...)
	for i := range rows {
		rows[i].picked = kept[rows[i].id]
	}
	return err
}

// decodeRecord describes a damaged record in its place, so that it does not hide the rest.
func decodeRecord(data []byte) (r engine.Record) {
	if err := json.Unmarshal(data, &r); err != nil {
		return engine.Record{Clipped: true, Outcome: abi.Outcome{Error: "this record is damaged: " + err.Error()}}
	}
	return r
}
