package store

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
)

// OutboxFullError refuses an event for which the outbox has no room.
type OutboxFullError struct {
	// Bytes is the event's size. If it is over Limit, trying again cannot help.
	Bytes, Limit int64
	// Behind is an observer of the event that has a long queue, if there is one.
	Behind engine.HookID
}

func (e *OutboxFullError) Error() string {
	if e.Bytes > e.Limit {
		return fmt.Sprintf("an event of %d bytes is larger than the outbox, which holds %d", e.Bytes, e.Limit)
	}
	return fmt.Sprintf("the outbox is full: it holds %d bytes", e.Limit)
}

const (
	// The last 1/spareShare of a tenant's room is closed to a hook that is behind, so that its outage
	// does not refuse the events that only others observe. A hook is behind with 1/behindShare of the
	// room, or behindEvents events.
	spareShare   = 8
	behindShare  = 32
	behindEvents = 1000
	// roomLife is how soon what other replicas have stored is seen, unless this one stores too.
	roomLife = 100 * time.Millisecond
)

// rooms is what one engine knows of its tenants' room, so that a reservation seldom needs a query.
type rooms struct {
	mu      sync.Mutex
	tenants map[string]*room
}

type room struct {
	// used and limit were in the database at the time seen.
	used, limit int64
	seen        time.Time
	// reserved is for events whose enforcing hooks are running.
	reserved int64
}

func (r *rooms) note(tenant string, used, limit int64, seen time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tenants[tenant] == nil {
		r.tenants[tenant] = new(room)
	}
	if known := r.tenants[tenant]; !seen.Before(known.seen) {
		known.used, known.limit, known.seen = used, limit, seen
	}
}

// reserve returns nil if size does not fit, or if the room was last seen before since.
func (r *rooms) reserve(tenant string, size int64, since time.Time, useSpare bool) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.tenants[tenant]
	if known == nil || known.seen.Before(since) {
		return nil
	}
	free := known.limit - known.used - known.reserved
	if !useSpare {
		free -= known.limit / spareShare
	}
	if size > free {
		return nil
	}
	known.reserved += size
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		known.reserved -= size
	}
}

// Reserve does not see other replicas' reservations, so together they can pass the limit by the
// events that are in progress.
func (o outbox) Reserve(ctx context.Context, hooks []engine.HookID, bytes int) (release func(), err error) {
	tenant, size, now := hooks[0].Tenant, int64(bytes), time.Now()
	if tenant == "" {
		return func() {}, nil
	}
	release = o.rooms.reserve(tenant, size, now.Add(-roomLife), false)
	if release != nil {
		return release, nil
	}
	var used, limit int64
	const counter = `coalesce((SELECT value FROM counters WHERE ` + isHook + ` AND name = `
	query := o.keep(ctx, `SELECT `+counter+`$4), 0), `+counter+`$5), 0)`)
	err = o.get(ctx, query, hookArgs(whole(tenant), outboxBytes, maxOutboxBytes)...).Scan(&used, &limit)
	if err != nil {
		return nil, err
	}
	full := &OutboxFullError{Bytes: size, Limit: cmp.Or(limit, DefaultOutboxBytes)}
	o.rooms.note(tenant, used, full.Limit, now)
	if cached, ok := o.limits.Load(tenant); ok && cached.(cachedLimits).OutboxBytes != full.Limit {
		o.limits.Delete(tenant) // or Add would go by the old one
	}
	release = o.rooms.reserve(tenant, size, now, false)
	if release != nil {
		return release, nil
	}
	for _, hook := range hooks {
		var events, held int64
		query := o.keep(ctx, `SELECT count(*), coalesce(sum(size), 0)
			FROM (SELECT size FROM outbox WHERE `+isHook+` LIMIT $4) AS oldest`)
		if err := o.get(ctx, query, hookArgs(hook, behindEvents)...).Scan(&events, &held); err != nil {
			return nil, err
		}
		if events == behindEvents || held > full.Limit/behindShare {
			full.Behind = hook
			return nil, full
		}
	}
	release = o.rooms.reserve(tenant, size, now, true)
	if release != nil {
		return release, nil
	}
	return nil, full
}

// takeRoom counts an event that tx is about to store. known may be nil.
func (tx *txn) takeRoom(tenant string, size int64, known *rooms) error {
	total, err := tx.count(whole(tenant), outboxBytes, size)
	if err != nil {
		return err
	}
	limits, err := tx.limits(tenant)
	if err != nil {
		return err
	}
	limit := limits.OutboxBytes
	if tenant == "" {
		if size > limit {
			return &OutboxFullError{Bytes: size, Limit: limit}
		}
		return tx.makeRoom(total, limit)
	}
	// Reserve has let the event in, and its hooks have run. This is for callers that reserve nothing.
	if total/2 > limit {
		return &OutboxFullError{Bytes: size, Limit: limit}
	}
	if known != nil {
		known.note(tenant, total, limit, time.Now())
	}
	return nil
}

// makeRoom drops the oldest events of the user's longest queue, so that one receiver's outage costs
// the others nothing.
func (tx *txn) makeRoom(total, limit int64) error {
	for total > limit {
		hook, queue := whole(""), ""
		err := tx.get(`SELECT source, hook, queue FROM outbox WHERE tenant = '' GROUP BY source, hook, queue
			ORDER BY sum(size) DESC LIMIT 1`).Scan(&hook.Source, &hook.Name, &queue)
		if err != nil {
			return unlessNone(err)
		}
		// A little extra, so that the next event does not pay for this again.
		_, freed, err := tx.dropEvents(hook, NoRoom, `id IN (SELECT id FROM
			(SELECT id, sum(size) OVER (ORDER BY id) - size AS ahead FROM outbox WHERE `+isQueue+`) AS waiting
			WHERE ahead < $5)`, queue, total-limit+limit/32)
		if err != nil {
			return err
		}
		total -= freed
	}
	return nil
}
