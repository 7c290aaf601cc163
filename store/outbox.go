package store

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// Outbox returns the queues of observed events. When they are full, a hook without a Tenant loses
// its oldest events, and a tenant's new ones are refused with an [*OutboxFullError].
func (s *Store) Outbox() engine.Outbox { return outbox{s, &rooms{tenants: map[string]*room{}}} }

type outbox struct {
	*Store
	rooms *rooms
}

// isQueue is the condition for a queue's rows, with its name after the arguments from hookArgs.
const isQueue = isHook + ` AND queue = $4`

const (
	insertEvent = `INSERT INTO outbox
		(tenant, source, hook, queue, dir, origin, environ, session, queued, size, body, event)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`
	insertBody = `INSERT INTO outbox_bodies (tenant, size, event) VALUES ($1, $2, $3) RETURNING id`
	// withBodies is the outbox, in which eventColumn has each row's event.
	withBodies  = `outbox LEFT JOIN outbox_bodies ON outbox_bodies.id = outbox.body`
	eventColumn = `coalesce(outbox_bodies.event, outbox.event)`
)

// maxInlineEvent is the largest event that its one row holds, which saves a statement. A larger
// one would be read and written again with each try.
const maxInlineEvent = 64 << 10

func (o outbox) Add(ctx context.Context, deliveries []engine.Delivery) error {
	if len(deliveries) == 0 {
		return nil
	}
	o.keep(ctx, addToCounter)
	o.keep(ctx, insertEvent)
	o.keep(ctx, insertBody)
	if err := o.write(ctx, func(tx *txn) error { return tx.enqueue(deliveries, o.rooms) }); err != nil {
		return err
	}
	for _, d := range deliveries {
		if hasHistory(&d) {
			o.notedQueues.Store(hookQueue{d.Hook, d.Sender.Queue}, true)
		}
	}
	return nil
}

// enqueue adds events to the outbox, together with whatever else tx writes. known may be nil.
func (tx *txn) enqueue(deliveries []engine.Delivery, known *rooms) error {
	for len(deliveries) > 0 {
		first := &deliveries[0]
		n := 1
		for n < len(deliveries) && deliveries[n].Hook.Tenant == first.Hook.Tenant &&
			bytes.Equal(deliveries[n].Event, first.Event) {
			n++
		}
		// Counting comes first, so that a tenant's ids are in the order of their commits.
		if err := tx.takeRoom(first.Hook.Tenant, int64(len(first.Event)), known); err != nil {
			return err
		}
		if err := tx.insertOnce(deliveries[:n]); err != nil {
			return err
		}
		deliveries = deliveries[n:]
	}
	return nil
}

// insertOnce stores the deliveries of one event.
func (tx *txn) insertOnce(deliveries []engine.Delivery) error {
	event := deliveries[0].Event
	size, body := int64(len(event)), int64(0)
	if len(deliveries) > 1 || size > maxInlineEvent {
		if err := tx.get(insertBody, deliveries[0].Hook.Tenant, size, event).Scan(&body); err != nil {
			return err
		}
		event = []byte{}
	}
	now := millis(tx.store.now())
	for _, d := range deliveries {
		from := d.Sender
		_, err := tx.exec(insertEvent,
			hookArgs(d.Hook, from.Queue, from.Dir, from.Origin, from.Environ, d.Session, now, size, body, event)...)
		if err != nil {
			return err
		}
		if err := tx.noteFirst(&d); err != nil {
			return err
		}
	}
	return nil
}

// removeEvents deletes those of a hook's events that meet a condition, and the bytes that no other
// hook waits for.
func (tx *txn) removeEvents(hook engine.HookID, condition string, args ...any) (removed, freed int64, err error) {
	if _, err := tx.count(whole(hook.Tenant), outboxBytes, 0); err != nil {
		return 0, 0, err
	}
	var bodies []int64
	err = tx.each(func(rows *sql.Rows) error {
		var size, body int64
		err := rows.Scan(&size, &body)
		removed++
		if body == 0 {
			freed += size
		} else {
			bodies = append(bodies, body)
		}
		return err
	}, `DELETE FROM outbox WHERE `+isHook+` AND `+condition+` RETURNING size, body`, hookArgs(hook, args...)...)
	if err != nil {
		return 0, 0, err
	}
	for chunk := range slices.Chunk(bodies, maxTrim) {
		_, size, err := tx.deleteSized(`DELETE FROM outbox_bodies WHERE id IN ` + numberList(chunk) + `
			AND NOT EXISTS (SELECT 1 FROM outbox WHERE body > 0 AND body = outbox_bodies.id) RETURNING size`)
		if err != nil {
			return 0, 0, err
		}
		freed += size
	}
	if freed > 0 {
		_, err = tx.count(whole(hook.Tenant), outboxBytes, -freed)
	}
	return removed, freed, err
}

func (o outbox) Lease(ctx context.Context, hook engine.HookID, queue, owner string, d time.Duration) (bool, error) {
	return o.lease(ctx, hook.Tenant, fmt.Sprintf("outbox %q %q %q", hook.Source, hook.Name, queue), owner, d)
}

func (o outbox) List(
	ctx context.Context, hook engine.HookID, queue string, after int64, limit int,
) (list []engine.Delivery, err error) {
	query := o.keep(ctx, `SELECT id, dir, origin, environ, session, size, queued, tries, own_faults, due, last_error
		FROM outbox WHERE `+isQueue+` AND set_aside = 0 AND id > $5 ORDER BY id LIMIT $6`)
	scan := func(into func(...any) error) error {
		d := engine.Delivery{Hook: hook, Sender: engine.Sender{Queue: queue}}
		var queued, due int64
		err := into(&d.ID, &d.Sender.Dir, &d.Sender.Origin, &d.Sender.Environ, &d.Session, &d.Size,
			&queued, &d.Tries, &d.Faults, &due, &d.LastError)
		if err == nil {
			d.Queued, d.Due = fromMillis(queued), fromMillis(due)
			list = append(list, d)
		}
		return err
	}
	args := hookArgs(hook, queue, after, limit)
	if limit > 1 {
		err = o.each(ctx, func(rows *sql.Rows) error { return scan(rows.Scan) }, query, args...)
		return list, err
	}
	err = scan(o.get(ctx, query, args...).Scan) // only get uses the compiled query
	return list, unlessNone(err)
}

// isListed is the condition for the row of a delivery, with the arguments from listedArgs. The id is
// not enough, since a database gives the same ones out again after a failover or a restore.
const isListed = `outbox.tenant = $1 AND source = $2 AND hook = $3 AND outbox.id = $4 AND queued = $5`

func listedArgs(d *engine.Delivery, more ...any) []any {
	return append(hookArgs(d.Hook, d.ID, millis(d.Queued)), more...)
}

func (o outbox) Read(ctx context.Context, d *engine.Delivery) (event []byte, err error) {
	query := o.keep(ctx, `SELECT `+eventColumn+` FROM `+withBodies+` WHERE `+isListed)
	err = o.get(ctx, query, listedArgs(d)...).Scan(&event)
	return event, unlessNone(err)
}

func (o outbox) Delivered(ctx context.Context, deliveries ...*engine.Delivery) error {
	return o.write(ctx, func(tx *txn) error {
		first, late := deliveries[0], false
		var ids []int64
		var rows []string
		for _, d := range deliveries {
			ids = append(ids, d.ID)
			rows = append(rows, numberList([]int64{d.ID, millis(d.Queued)}))
			late = late || hasHistory(d) && (d.Tries > 0 || o.now().Sub(d.Queued) > engine.ExitWait)
		}
		if late {
			if err := tx.noteBacklog(first.Hook, first.Sender.Queue); err != nil {
				return err
			}
		}
		_, _, err := tx.removeEvents(first.Hook,
			`id IN `+numberList(ids)+` AND (id, queued) IN (VALUES `+strings.Join(rows, ",")+`)`)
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
	var setAside int64
	if d.SetAside || now.Sub(d.Queued) > limits.OutboxAge {
		d.SetAside, setAside = true, millis(now)
	}
	lastError := clip.Start(mask.Masker{}.Text(d.LastError), maxErrorBytes)
	_, err = o.exec(ctx, `UPDATE outbox SET tries = $6, own_faults = $7, due = $8, last_error = $9,
		set_aside = $10 WHERE `+isListed,
		listedArgs(d, d.Tries, d.Faults, millis(d.Due), lastError, setAside)...)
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
