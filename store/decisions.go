package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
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
	Session       string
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
	// Observed picks only the entries of observers.
	Observed bool
	// Text must occur in one of the record's strings.
	Text string

	// Oldest starts from the oldest entry, and not the newest.
	Oldest bool
	// Limit is the most entries in a page. The default is 100.
	Limit int
}

// maxPageBytes ends a page of large records early.
const maxPageBytes = 16 << 20

// Decisions returns a page of the log. It may be shorter than the limit before the end: pass its
// last ID as Before (or with Oldest, as After) until a page is empty.
func (s *Store) Decisions(ctx context.Context, f Filter) ([]Entry, error) {
	limit := cmp.Or(max(f.Limit, 0), 100)
	var page []Entry
	size := 0
	for chunk := limit; ; chunk = max(limit, 2000) {
		query, args := f.query(s.backend, chunk)
		read := 0
		err := s.each(ctx, func(rows *sql.Rows) error {
			var entry Entry
			var data sql.RawBytes
			if err := rows.Scan(&entry.ID, &data); err != nil {
				return err
			}
			read++
			if f.Oldest {
				f.After = entry.ID
			} else {
				f.Before = entry.ID
			}
			if err := json.Unmarshal(data, &entry.Record); err != nil {
				// One damaged record must not hide the rest.
				damaged := abi.Outcome{Error: "this record is damaged: " + err.Error()}
				entry.Record = engine.Record{Clipped: true, Outcome: damaged}
			}
			if f.picks(&entry.Record) {
				page = append(page, entry)
				size += len(data)
			}
			if len(page) == limit || size > maxPageBytes {
				return errEnough
			}
			return nil
		}, query, args...)
		if err != nil || read < chunk {
			return page, unlessEnough(err)
		}
	}
}

func (f *Filter) query(on backend, limit int) (string, []any) {
	query, args := `SELECT id, record FROM decisions WHERE tenant = $1`, []any{f.Tenant}
	where := func(wanted bool, condition string, arg any) {
		if wanted {
			args = append(args, arg)
			query += " AND " + strings.ReplaceAll(condition, "?", fmt.Sprint("$", len(args)))
		}
	}
	traits := eventTrait(f.Event) | decisionTrait(f.Decision)
	if f.Hook != "" {
		traits = eventTrait(f.Event) // a hook's own decision may have been outranked
	}
	if f.Failed {
		traits |= failedTrait
	}
	where(f.After > 0, `id > ?`, f.After)
	where(f.Before > 0, `id < ?`, f.Before)
	where(!f.Since.IsZero(), `at >= ?`, millis(f.Since))
	where(!f.Until.IsZero(), `at <= ?`, millis(f.Until))
	where(traits != 0, `traits & ? = ?`, traits)
	where(f.Hook != "", `hooks & ? = ?`, hookBit(f.Hook))
	where(f.Rule != "", `hooks & ? = ?`, ruleBit(f.Rule))
	where(f.Hook != "" && f.Decision != "", `traits & ? <> 0`, hookDecisionTrait(f.Decision))
	where(f.Tool != "", `tool = ?`, hash(strings.ToLower(f.Tool)))
	where(f.Session != "", `session = ?`, hash(f.Session))
	where(f.Conversation != "", fmt.Sprintf(`conversation IN (%d, ?)`, unknownConversation), hash(f.Conversation))
	where(f.EventID != "", `event_id = ?`, hash(f.EventID))
	quoted, _ := plainjson.Marshal(f.Text) // a string always encodes
	where(f.Text != "", on.contains("record", "?"), quoted[1:len(quoted)-1])
	order := "DESC"
	if f.Oldest {
		order = "ASC"
	}
	return fmt.Sprintf("%s ORDER BY id %s LIMIT %d", query, order, limit), args
}

// picks checks a record exactly, since the query compares only hashes.
func (f *Filter) picks(r *engine.Record) bool {
	decided := func(h abi.HookResult) bool { return f.Rule == "" || h.Rule == f.Rule }
	ran := func(h abi.HookResult) bool {
		return h.Name == f.Hook && decided(h) && (!f.Failed || h.Failure != "") &&
			(f.Decision == "" || cmp.Or(h.Decision, abi.Pass) == f.Decision)
	}
	return (f.Event == "" || r.EventName == f.Event) &&
		(f.EventID == "" || r.EventID == f.EventID) &&
		(f.Session == "" || r.SessionID == f.Session) &&
		(f.Conversation == "" || convkey.OfEvent(r.Event) == f.Conversation) &&
		(f.Tool == "" || strings.EqualFold(r.ToolName, f.Tool)) &&
		(f.Rule == "" || slices.ContainsFunc(r.Outcome.Hooks, decided)) &&
		(f.Hook == "" || slices.ContainsFunc(r.Outcome.Hooks, ran))
}

// searchKeys are a record's columns in the index: small, and the same size whatever it holds.
type searchKeys struct{ traits, hooks, tool, session, eventID, conversation int64 }

// unknownConversation is the conversation column of a row that is older than that column.
const unknownConversation = 0

func conversationOfRecord(record []byte) string {
	return convkey.OfEvent([]byte(gjson.GetBytes(record, "event").Raw))
}

func keysOf(r *engine.Record) searchKeys {
	keys := searchKeys{
		traits: eventTrait(r.EventName),
		tool:   hash(strings.ToLower(r.ToolName)), session: hash(r.SessionID), eventID: hash(r.EventID),
		conversation: hash(convkey.OfEvent(r.Event)),
	}
	enforced := len(r.Outcome.Hooks) == 0
	for _, h := range r.Outcome.Hooks {
		decision := cmp.Or(h.Decision, abi.Pass)
		keys.hooks |= hookBit(h.Name) | ruleBit(h.Rule)
		keys.traits |= hookDecisionTrait(decision)
		if h.Observed {
			keys.traits |= decisionTrait(decision)
		} else {
			enforced = true
		}
		if h.Failure != "" {
			keys.traits |= failedTrait
		}
	}
	if enforced {
		keys.traits |= decisionTrait(cmp.Or(r.Outcome.Decision, abi.Pass))
	}
	return keys
}

// The bits of traits: one for a failure, four for the decision, four for any hook's decision,
// and the rest for the hash of the event's name.
const failedTrait = 1

func decisionTrait(d abi.Decision) int64 {
	if i := slices.Index([]abi.Decision{abi.Pass, abi.Allow, abi.Ask, abi.Block}, d); i >= 0 {
		return 2 << i
	}
	return 0
}

func hookDecisionTrait(d abi.Decision) int64 { return decisionTrait(d) << 4 }

func eventTrait(name abi.EventName) int64 { return hashBits(string(name), 9) }
func hookBit(name string) int64           { return hashBits(name, 0) }

// ruleBit shares the hooks column, and starts a bit later so that a rule differs from a hook of its name.
func ruleBit(id string) int64 { return hashBits(id, 1) }

// hashBits sets up to three bits, none below the first, as in a Bloom filter.
func hashBits(text string, first int64) (bits int64) {
	if text == "" {
		return 0
	}
	for h, n := hash(text), 0; n < 3; h, n = h/64, n+1 {
		bits |= 1 << (first + h%(63-first))
	}
	return bits
}

func hash(text string) int64 {
	h := fnv.New32a()
	_, _ = h.Write([]byte(text))
	return int64(h.Sum32() >> 1)
}

// Usage is what one tenant keeps in the database.
type Usage struct {
	LogBytes int64 `json:"log_bytes"`
	// LogTrimmed counts records that the bounds on size and age removed, and LogLost those that
	// were never written because the database fell behind.
	LogTrimmed  int64 `json:"log_trimmed"`
	LogLost     int64 `json:"log_lost"`
	OutboxBytes int64 `json:"outbox_bytes"`
	StateBytes  int64 `json:"state_bytes"`
}

// Usage returns a tenant's sums, without reading what they count.
func (s *Store) Usage(ctx context.Context, tenant string) (usage Usage, err error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return usage, err
	}
	counts, err := tx.counters(whole(tenant))
	if err != nil {
		return usage, err
	}
	usage = Usage{
		LogBytes: counts[logBytes], LogTrimmed: counts[logTrimmed], LogLost: counts[logLost],
		OutboxBytes: counts[outboxBytes],
	}
	const sum = `SELECT coalesce(sum(value), 0) FROM counters WHERE tenant = $1 AND name = $2`
	err = tx.get(sum, tenant, stateBytes).Scan(&usage.StateBytes)
	return usage, err
}
