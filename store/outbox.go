package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// Outbox returns the queues of observed events.
func (s *Store) Outbox() engine.Outbox { return outbox{s} }

type outbox struct{ *Store }

// isQueue is the condition for a queue's rows, with its name after the arguments from hookArgs.
const isQueue = isHook + ` AND queue = $4`

const insertEvent = `INSERT INTO outbox (tenant, source, hook, queue, dir, origin, environ, queued, size, event)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`

func (o outbox) Add(ctx context.Context, deliveries []engine.Delivery) error {
	if len(deliveries) == 0 {
		return nil
	}
	o.keep(ctx, addToCounter)
	o.keep(ctx, insertEvent)
	if err := o.write(ctx, func(tx *txn) error { return tx.enqueue(deliveries) }); err != nil {
		return err
	}
	for _, d := range deliveries {
		if hasHistory(&d) {
			o.notedQueues.Store(hookQueue{d.Hook, d.Sender.Queue}, true)
		}
	}
	return nil
}

// enqueue adds events to the outbox, together with whatever else tx writes.
func (tx *txn) enqueue(deliveries []engine.Delivery) error {
	for _, d := range deliveries {
		tenant, size := d.Hook.Tenant, int64(len(d.Event))
		// Counting comes first, so that a tenant's ids are in the order of their commits.
		total, err := tx.count(whole(tenant), outboxBytes, size)
		if err != nil {
			return err
		}
		limits, err := tx.limits(tenant)
		if err != nil {
			return err
		}
		if size > limits.OutboxBytes {
			return fmt.Errorf("an event of %d bytes is larger than the outbox, which holds %d",
				size, limits.OutboxBytes)
		}
		if total > limits.OutboxBytes {
			// A little extra, so that the next event does not pay for this again.
			if err := tx.makeRoom(tenant, total-limits.OutboxBytes+limits.OutboxBytes/32); err != nil {
				return err
			}
		}
		from := d.Sender
		_, err = tx.exec(insertEvent,
			hookArgs(d.Hook, from.Queue, from.Dir, from.Origin, from.Environ, millis(tx.store.now()), size, d.Event)...)
		if err != nil {
			return err
		}
		if err := tx.noteFirst(&d); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom drops the oldest events of the longest queue, so that one receiver's outage costs
// the others nothing.
func (tx *txn) makeRoom(tenant string, needed int64) error {
	for needed > 0 {
		hook, queue := whole(tenant), ""
		err := tx.get(`SELECT source, hook, queue FROM outbox WHERE tenant = $1 GROUP BY source, hook, queue
			ORDER BY sum(size) DESC LIMIT 1`, tenant).Scan(&hook.Source, &hook.Name, &queue)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		_, freed, err := tx.dropEvents(hook, outboxFull, `id IN (SELECT id FROM
			(SELECT id, sum(size) OVER (ORDER BY id) - size AS ahead FROM outbox WHERE `+isQueue+`) AS waiting
			WHERE ahead < $5)`, queue, needed)
		if err != nil {
			return err
		}
		needed -= freed
	}
	return nil
}

// dropEvents deletes those of a hook's events that meet a condition, and counts them under why.
func (tx *txn) dropEvents(hook engine.HookID, why, condition string, args ...any) (dropped, freed int64, err error) {
	if _, err := tx.count(whole(hook.Tenant), outboxBytes, 0); err != nil {
		return 0, 0, err
	}
	dropped, freed, err = tx.deleteSized(`DELETE FROM outbox WHERE `+isHook+` AND `+condition+` RETURNING size`,
		hookArgs(hook, args...)...)
	if err == nil && dropped > 0 {
		_, err = tx.count(whole(hook.Tenant), outboxBytes, -freed)
		if err == nil && why != "" {
			_, err = tx.count(hook, why, dropped)
		}
	}
	return dropped, freed, err
}

func (o outbox) Lease(ctx context.Context, hook engine.HookID, queue, owner string, d time.Duration) (bool, error) {
	return o.lease(ctx, hook.Tenant, fmt.Sprintf("outbox %q %q %q", hook.Source, hook.Name, queue), owner, d)
}

func (o outbox) Next(ctx context.Context, hook engine.HookID, queue string) (*engine.Delivery, error) {
	d := engine.Delivery{Hook: hook, Sender: engine.Sender{Queue: queue}}
	var queued, due int64
	query := o.keep(ctx, `SELECT id, dir, origin, environ, queued, tries, own_faults, due, last_error, event
		FROM outbox WHERE `+isQueue+` AND set_aside = 0 ORDER BY id LIMIT 1`)
	from := &d.Sender
	err := o.get(ctx, query, hookArgs(hook, queue)...).Scan(&d.ID, &from.Dir, &from.Origin, &from.Environ,
		&queued, &d.Tries, &d.Faults, &due, &d.LastError, &d.Event)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	d.Queued, d.Due = fromMillis(queued), fromMillis(due)
	return &d, nil
}

func (o outbox) Delivered(ctx context.Context, d *engine.Delivery) error {
	return o.write(ctx, func(tx *txn) error {
		if late := d.Tries > 0 || o.now().Sub(d.Queued) > engine.ExitWait; late && hasHistory(d) {
			if err := tx.noteBacklog(d.Hook, d.Sender.Queue); err != nil {
				return err
			}
		}
		_, _, err := tx.dropEvents(d.Hook, "", `id = $4`, d.ID)
		return err
	})
}

// maxErrorBytes bounds the error that is kept with an event.
const maxErrorBytes = 2 << 10

// Failed also sets aside an event that has reached the age bound.
func (o outbox) Failed(ctx context.Context, d *engine.Delivery) error {
	limits, err := o.Limits(ctx, d.Hook.Tenant)
	if err != nil {
		return err
	}
	now := o.now()
	queuedBefore := millis(now.Add(-limits.OutboxAge))
	if d.SetAside {
		queuedBefore = 1<<63 - 1
	}
	lastError := clip.Start(mask.Masker{}.Text(d.LastError), maxErrorBytes)
	_, err = o.exec(ctx, `UPDATE outbox SET tries = $2, own_faults = $3, due = $4, last_error = $5,
		set_aside = CASE WHEN queued < $6 THEN $7 ELSE set_aside END WHERE id = $1`,
		d.ID, d.Tries, d.Faults, millis(d.Due), lastError, queuedBefore, millis(now))
	return err
}

func (o outbox) Waiting(ctx context.Context, hook engine.HookID, queue string) (waiting int, err error) {
	query := o.keep(ctx, `SELECT count(*) FROM outbox WHERE `+isQueue+` AND set_aside = 0`)
	err = o.get(ctx, query, hookArgs(hook, queue)...).Scan(&waiting)
	return waiting, err
}

func (o outbox) Elsewhere(ctx context.Context, hook engine.HookID, queue string) (map[engine.Sender]int, error) {
	counts := map[engine.Sender]int{}
	// Two ranges of the index, so that a long queue of one's own is not read.
	const others = `SELECT queue, dir FROM outbox WHERE ` + isHook + ` AND set_aside = 0 AND queue `
	// Nearly always there is none, which is quicker to find out.
	var found bool
	query := o.keep(ctx, `SELECT EXISTS (`+others+`< $4) OR EXISTS (`+others+`> $4)`)
	if err := o.get(ctx, query, hookArgs(hook, queue)...).Scan(&found); err != nil || !found {
		return counts, err
	}
	err := o.each(ctx, func(rows *sql.Rows) error {
		var sender engine.Sender
		var count int
		err := rows.Scan(&sender.Queue, &sender.Dir, &count)
		counts[sender] = count
		return err
	}, `SELECT queue, dir, count(*) FROM (`+others+`< $4 UNION ALL `+others+`> $4) AS others GROUP BY queue, dir`,
		hookArgs(hook, queue)...)
	return counts, err
}

func (o outbox) Move(ctx context.Context, hook engine.HookID, from engine.Sender, queue string) error {
	_, err := o.exec(ctx, `UPDATE outbox SET queue = $6 WHERE `+isQueue+` AND dir = $5`,
		hookArgs(hook, from.Queue, from.Dir, queue)...)
	return err
}

// Origins returns each [engine.Options] Origin under which the project at dir has left events.
func (s *Store) Origins(ctx context.Context, dir string) ([]string, error) {
	return s.texts(ctx, `SELECT origin FROM outbox WHERE tenant = '' AND dir = $1 AND origin <> ''
		GROUP BY origin ORDER BY min(id)`, dir)
}

// Requeue puts the events that were set aside for hook back in their places, with their tries
// and their age starting again. It returns how many there were.
func (s *Store) Requeue(ctx context.Context, hook engine.HookID) (int64, error) {
	return s.exec(ctx, `UPDATE outbox SET set_aside = 0, tries = 0, own_faults = 0, due = 0, queued = $4
		WHERE `+isHook+` AND set_aside > 0`,
		hookArgs(hook, millis(s.now()))...)
}

// Discard drops every event that waits for hook, counts them, and returns how many there were.
func (s *Store) Discard(ctx context.Context, hook engine.HookID) (dropped int64, err error) {
	err = s.write(ctx, func(tx *txn) error {
		dropped, _, err = tx.dropEvents(hook, outboxGiven, `true`)
		return err
	})
	return dropped, err
}

// Queue is what the outbox holds for one hook, and what it has dropped.
type Queue struct {
	Hook     engine.HookID `json:"hook"`
	Waiting  int64         `json:"waiting"`
	SetAside int64         `json:"set_aside"`
	Bytes    int64         `json:"bytes"`
	Oldest   time.Time     `json:"oldest,omitzero"`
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
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
