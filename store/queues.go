package store

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/engine"
)

// Queue is what the outbox holds for one hook, and what it has dropped.
type Queue struct {
	Hook     engine.HookID `json:"hook"`
	Waiting  int64         `json:"waiting"`
	SetAside int64         `json:"set_aside"`
	// Bytes includes those of events that other hooks wait for too.
	Bytes  int64     `json:"bytes"`
	Oldest time.Time `json:"oldest,omitzero"`
	// Dirs are the projects that sent the events. An empty one stands for those that were not recorded.
	Dirs []string `json:"dirs,omitempty"`
	// Tries, Due and LastError are those of the event that is next, or else of the last one that
	// was set aside.
	Tries     int       `json:"tries,omitempty"`
	Due       time.Time `json:"due,omitzero"`
	LastError string    `json:"last_error,omitempty"`
	// DroppedOld and DroppedFull count what the bounds on age and size took.
	DroppedOld  int64 `json:"dropped_old"`
	DroppedFull int64 `json:"dropped_full"`
	Discarded   int64 `json:"discarded"`
}

// Queues lists a tenant's hooks that have events in the outbox or have lost some, whether or not
// they are still configured.
func (s *Store) Queues(ctx context.Context, tenant string) ([]Queue, error) {
	var queues []Queue
	err := s.each(ctx, func(rows *sql.Rows) error {
		q := Queue{Hook: whole(tenant)}
		err := rows.Scan(&q.Hook.Source, &q.Hook.Name)
		queues = append(queues, q)
		return err
	}, `SELECT source, hook FROM outbox WHERE tenant = $1
		UNION SELECT source, hook FROM counters WHERE tenant = $1 AND name IN ($2, $3, $4) ORDER BY 1, 2`,
		tenant, outboxOld, outboxFull, outboxGiven)
	for i := 0; err == nil && i < len(queues); i++ {
		err = s.describe(ctx, &queues[i])
	}
	return queues, err
}

func (s *Store) describe(ctx context.Context, q *Queue) error {
	tx, err := s.reader(ctx)
	if err != nil {
		return err
	}
	counts, err := tx.counters(q.Hook)
	if err != nil {
		return err
	}
	q.DroppedOld, q.DroppedFull, q.Discarded = counts[outboxOld], counts[outboxFull], counts[outboxGiven]
	var oldest, due, next, last int64
	err = tx.get(`SELECT count(*) FILTER (WHERE set_aside = 0), count(*) FILTER (WHERE set_aside > 0),
		coalesce(sum(size), 0), coalesce(min(queued), 0), coalesce(min(id) FILTER (WHERE set_aside = 0), 0),
		coalesce(max(id), 0) FROM outbox WHERE `+isHook,
		hookArgs(q.Hook)...).Scan(&q.Waiting, &q.SetAside, &q.Bytes, &oldest, &next, &last)
	if err == nil {
		err = tx.get(`SELECT tries, due, last_error FROM outbox WHERE id = $1`,
			cmp.Or(next, last)).Scan(&q.Tries, &due, &q.LastError)
	}
	if err == nil && q.Hook.Tenant == "" {
		q.Dirs, err = s.texts(ctx, `SELECT DISTINCT dir FROM outbox WHERE `+isHook+` ORDER BY dir`, hookArgs(q.Hook)...)
	}
	q.Oldest = fromMillis(oldest)
	if q.Waiting > 0 {
		q.Due = fromMillis(due)
	}
	return unlessNone(err)
}

// Backlog is the depth and age of the queue of one hook of a server's tenant.
type Backlog struct {
	TenantName        string
	Hook              engine.HookID
	Waiting, SetAside int64
	// Oldest is when the oldest event that is not set aside was queued.
	Oldest time.Time
	// TenantBytes is what all of the tenant's events take.
	TenantBytes int64
}

// Backlogs lists the hooks that have events in the outbox, by their tenant's name.
func (s *Store) Backlogs(ctx context.Context) (backlogs []Backlog, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		var b Backlog
		var oldest int64
		err := rows.Scan(&b.TenantName, &b.Hook.Tenant, &b.Hook.Source, &b.Hook.Name, &b.Waiting, &b.SetAside,
			&oldest, &b.TenantBytes)
		b.Oldest = fromMillis(oldest)
		backlogs = append(backlogs, b)
		return err
	}, `SELECT tenants.name, q.tenant, q.source, q.hook, q.waiting, q.aside, q.oldest, counters.value
		FROM (SELECT tenant, source, hook, count(*) FILTER (WHERE set_aside = 0) AS waiting,
				count(*) FILTER (WHERE set_aside > 0) AS aside,
				coalesce(min(queued) FILTER (WHERE set_aside = 0), 0) AS oldest
			FROM outbox GROUP BY tenant, source, hook) AS q
		JOIN tenants ON tenants.id = q.tenant AND tenants.name IS NOT NULL
		JOIN counters ON counters.tenant = q.tenant AND counters.source = '' AND counters.hook = ''
			AND counters.name = $1
		ORDER BY 1, 3, 4`, outboxBytes)
	return backlogs, err
}

// The states of an event in the outbox.
const (
	Waiting  = "waiting"
	SetAside = "set_aside"
)

// Pick chooses among one tenant's events in the outbox. Any other field that is zero picks all.
type Pick struct {
	Tenant, Source, Hook string
	// State is [Waiting] or [SetAside].
	State string
	// ID picks one event, and After those with a greater ID.
	ID, After int64
}

// where returns a condition, and its arguments after those that are given.
func (p Pick) where(args ...any) (string, []any) {
	inState := map[string]string{"": `true`, Waiting: `set_aside = 0`, SetAside: `set_aside > 0`}[p.State]
	where := conditions{all: []string{cmp.Or(inState, `false`)}, args: args}
	where.add(true, `tenant = ?`, p.Tenant)
	where.add(p.Source != "", `source = ?`, p.Source)
	where.add(p.Hook != "", `hook = ?`, p.Hook)
	where.add(p.ID != 0, `id = ?`, p.ID)
	where.add(p.After != 0, `id > ?`, p.After)
	return where.sql(), where.args
}

// Pending is one event that one hook has not got yet.
type Pending struct {
	ID    int64         `json:"id"`
	Hook  engine.HookID `json:"hook"`
	State string        `json:"state"`
	// These three are left out if they are not among the event's first 4 KiB.
	EventID   string `json:"event_id,omitempty"`
	EventName string `json:"event_name,omitempty"`
	SessionID string `json:"session_id,omitempty"`

	Bytes     int64     `json:"bytes"`
	Queued    time.Time `json:"queued"`
	Tries     int       `json:"tries"`
	LastError string    `json:"last_error,omitempty"`
}

// Pending lists up to limit of the events that p picks, from the oldest.
func (s *Store) Pending(ctx context.Context, p Pick, limit int) (events []Pending, err error) {
	condition, args := p.where(limit)
	err = s.each(ctx, func(rows *sql.Rows) error {
		e := Pending{Hook: whole(p.Tenant), State: Waiting}
		var setAside, queued int64
		var start []byte
		err := rows.Scan(&e.ID, &e.Hook.Source, &e.Hook.Name, &setAside, &queued, &e.Bytes, &e.Tries, &e.LastError, &start)
		if setAside > 0 {
			e.State = SetAside
		}
		field := func(name string) string { return gjson.GetBytes(start, name).String() }
		e.EventID, e.EventName, e.SessionID = field("event_id"), field("hook_event_name"), field("session_id")
		e.Queued = fromMillis(queued)
		events = append(events, e)
		return err
	}, `SELECT outbox.id, source, hook, set_aside, queued, outbox.size, tries, last_error,
		substr(`+eventColumn+`, 1, 4096) FROM `+withBodies+`
		WHERE outbox.id IN (SELECT id FROM outbox WHERE `+condition+` ORDER BY id LIMIT $1) ORDER BY outbox.id`, args...)
	return events, err
}

// Requeue puts the events that were set aside for hook back in their places, with their tries
// and their age starting again. It returns how many there were.
func (s *Store) Requeue(ctx context.Context, hook engine.HookID) (int64, error) {
	return s.exec(ctx, requeue+`$4 WHERE set_aside > 0 AND `+isHook, hookArgs(hook, millis(s.now()))...)
}

const requeue = `UPDATE outbox SET set_aside = 0, tries = 0, own_faults = 0, due = 0, queued = `

// Noter returns the edit that records a change to so many events, in the same transaction.
type Noter func(events int64) Edit

func (note Noter) apply(tx *txn, tenant string, events int64) error {
	if note == nil || events == 0 {
		return nil
	}
	return note(events)(tx, tenant)
}

// RequeuePicked is [Store.Requeue] for the events that p picks. note may be nil.
func (s *Store) RequeuePicked(ctx context.Context, p Pick, note Noter) (requeued int64, err error) {
	condition, args := p.where(millis(s.now()))
	err = s.write(ctx, func(tx *txn) error {
		// The lock keeps this from meeting a discard of the same rows in another order.
		if _, err := tx.count(whole(p.Tenant), outboxBytes, 0); err != nil {
			return err
		}
		requeued, err = tx.exec(requeue+`$1 WHERE set_aside > 0 AND `+condition, args...)
		if err != nil {
			return err
		}
		return note.apply(tx, p.Tenant, requeued)
	})
	return requeued, err
}

// Discard drops every event that waits for hook, counts them, and returns how many there were.
func (s *Store) Discard(ctx context.Context, hook engine.HookID) (int64, error) {
	return s.DiscardPicked(ctx, hook, Pick{}, nil)
}

// DiscardPicked is [Store.Discard] for those of the hook's events that have p's State and ID. note may be nil.
func (s *Store) DiscardPicked(ctx context.Context, hook engine.HookID, p Pick, note Noter) (dropped int64, err error) {
	condition, args := Pick{Tenant: hook.Tenant, State: p.State, ID: p.ID}.where(hookArgs(hook)...)
	err = s.write(ctx, func(tx *txn) error {
		dropped, _, err = tx.dropEvents(hook, Discarded, condition, args[len(hookArgs(hook)):]...)
		if err != nil {
			return err
		}
		return note.apply(tx, hook.Tenant, dropped)
	})
	return dropped, err
}
