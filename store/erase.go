package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
)

// erasures owns one counter for each conversation that was deleted lately, named by the hash of its
// key, with the time. A record that another process was about to write is then left out.
var erasures = engine.HookID{Source: "erased conversations"}

const erasureMemory = time.Hour

// ErrInUse refuses to delete a conversation that a running process has open.
var ErrInUse = errors.New("a running process has it open")

// Erased counts what went with a conversation.
type Erased struct {
	Messages  int64 `json:"messages"`
	Decisions int64 `json:"decisions"`
	Goals     int64 `json:"goals"`
	Events    int64 `json:"waiting_events"`
}

// DeleteConversations removes conversations with their messages, records, goals and waiting events,
// all or nothing. keys are as in [Listing.Name]. Their bytes stay in the database's free
// space until [Store.Scrub].
func (s *Store) DeleteConversations(ctx context.Context, keys ...string) (erased Erased, err error) {
	if err := s.FlushLog(ctx); err != nil {
		return erased, err
	}
	err = s.write(ctx, func(tx *txn) error {
		erased = Erased{}
		doomed := map[string]bool{}
		for _, key := range keys {
			doomed[key] = true
			if err := tx.deleteConversation(key, &erased); err != nil {
				return err
			}
		}
		if err := tx.deleteHostTurns(doomed, &erased); err != nil {
			return err
		}
		erased.Decisions, err = tx.deleteDecisions(doomed)
		if err != nil {
			return err
		}
		erased.Events, err = tx.deleteEvents(doomed)
		if err != nil || erased == (Erased{}) {
			return err
		}
		return tx.noteErasures(keys)
	})
	return erased, err
}

func (tx *txn) deleteConversation(key string, erased *Erased) error {
	goals, err := tx.exec(`DELETE FROM goals WHERE conversation = $1`, key)
	if err != nil {
		return err
	}
	erased.Goals += goals
	for _, table := range []string{"goal_turns", "goal_files"} {
		if _, err := tx.exec(`DELETE FROM `+table+` WHERE conversation = $1`, key); err != nil {
			return err
		}
	}
	var row int64
	err = tx.get(`SELECT key FROM conversations WHERE id IN ($1, $2) AND `+conversationKey+` = $1`,
		key, convkey.Default).Scan(&row)
	if err != nil {
		return unlessNone(err)
	}
	users, err := tx.forgetDeadUsers(row)
	if err != nil {
		return err
	}
	if users > 0 {
		return fmt.Errorf("cannot delete the conversation %s: %w", key, ErrInUse)
	}
	messages, err := tx.exec(`DELETE FROM messages WHERE conversation = $1`, row)
	if err != nil {
		return err
	}
	erased.Messages += messages
	_, err = tx.exec(`DELETE FROM conversations WHERE key = $1`, row)
	if err != nil {
		return err
	}
	_, err = tx.count(whole(""), unscrubbed, 1)
	return err
}

func (tx *txn) deleteDecisions(doomed map[string]bool) (int64, error) {
	hashes := []int64{unknownConversation}
	for key := range doomed {
		hashes = append(hashes, conversationHash(key))
	}
	var ids []int64
	var freed int64
	err := tx.each(func(rows *sql.Rows) error {
		var id int64
		var record sql.RawBytes
		err := rows.Scan(&id, &record)
		if doomed[conversationOfRecord(record)] {
			ids = append(ids, id)
			freed += int64(len(record))
		}
		return err
	}, `SELECT id, record FROM decisions WHERE tenant = '' AND conversation IN `+numberList(hashes))
	if err != nil {
		return 0, err
	}
	for chunk := range slices.Chunk(ids, maxTrim) {
		if _, err := tx.exec(`DELETE FROM decisions WHERE id IN ` + numberList(chunk)); err != nil {
			return 0, err
		}
	}
	_, err = tx.count(whole(""), logBytes, -freed)
	if err != nil {
		return 0, err
	}
	return int64(len(ids)), tx.reindex("", ids)
}

func (tx *txn) deleteEvents(doomed map[string]bool) (int64, error) {
	var found []engine.Delivery
	err := tx.each(func(rows *sql.Rows) error {
		var d engine.Delivery
		var event sql.RawBytes
		err := rows.Scan(&d.ID, &d.Hook.Source, &d.Hook.Name, &event)
		// A report that waits is a whole record.
		if doomed[convkey.OfEvent(event)] || doomed[conversationOfRecord(event)] {
			found = append(found, d)
		}
		return err
	}, `SELECT outbox.id, source, hook, `+eventColumn+` FROM `+withBodies+` WHERE outbox.tenant = ''`)
	for i := 0; err == nil && i < len(found); i++ {
		_, _, err = tx.removeEvents(found[i].Hook, `id = $4`, found[i].ID)
	}
	return int64(len(found)), err
}

func (tx *txn) noteErasures(keys []string) error {
	now := tx.store.now()
	_, err := tx.exec(`DELETE FROM counters WHERE `+isHook+` AND value < $4`,
		hookArgs(erasures, millis(now.Add(-erasureMemory)))...)
	for i := 0; err == nil && i < len(keys); i++ {
		err = tx.setCounter(erasures, strconv.FormatInt(conversationHash(keys[i]), 10), millis(now))
	}
	if err == nil {
		_, err = tx.count(whole(""), unscrubbed, 1)
	}
	return err
}

// withoutErased leaves out the records that were made before their conversation was deleted.
func (tx *txn) withoutErased(rows []logRow) ([]logRow, error) {
	local := func(row logRow) bool { return row.tenant == "" && row.conversation != conversationHash("") }
	if !slices.ContainsFunc(rows, local) {
		return rows, nil
	}
	erased, err := tx.counters(erasures)
	if len(erased) == 0 {
		return rows, err
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row logRow) bool {
		return local(row) && row.at <= erased[strconv.FormatInt(row.conversation, 10)]
	}), err
}

// Scrub rewrites an SQLite database without its free space, if a conversation, a tenant or a plain
// secret has been deleted since it last did. Other writers wait meanwhile. PostgreSQL's files are
// left to its operator.
func (s *Store) Scrub(ctx context.Context) error {
	tx, err := s.reader(ctx)
	if err != nil {
		return err
	}
	counts, err := tx.counters(whole(""))
	if err != nil || counts[unscrubbed] == counts[scrubbed] {
		return err
	}
	if err := s.backend.scrub(ctx, s.db.Load()); err != nil {
		return s.explain(err)
	}
	return s.write(ctx, func(tx *txn) error { return tx.setCounter(whole(""), scrubbed, counts[unscrubbed]) })
}

// unknownConversation is the conversation column of a row that is older than that column.
const unknownConversation = 0

func conversationOfRecord(record []byte) string {
	return convkey.OfEvent([]byte(gjson.GetBytes(record, "event").Raw))
}

// conversationHash is the conversation column of a record.
func conversationHash(text string) int64 {
	h := fnv.New32a()
	_, _ = h.Write([]byte(text))
	return int64(h.Sum32() >> 1)
}
