package engine

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"
)

// maxMemoryOutbox bounds the bytes that wait for one hook in memory.
const maxMemoryOutbox = 2 * MaxEventBytes

// NewMemoryOutbox returns an [Outbox] that lasts as long as the process. Past 64 MiB for one
// hook it drops the oldest events, and it drops those that are set aside. It tells warn, which
// may be nil, how many.
func NewMemoryOutbox(warn func(message string)) Outbox {
	return &memoryOutbox{warn: warn, queues: make(map[HookID]*memoryQueue)}
}

type memoryOutbox struct {
	warn   func(string)
	lock   sync.Mutex
	lastID int64
	queues map[HookID]*memoryQueue
}

type memoryQueue struct {
	events         []Delivery
	bytes, dropped int
	owner          string
	leasedUntil    time.Time
}

func (q *memoryQueue) pop() {
	q.bytes -= len(q.events[0].Event)
	q.events[0] = Delivery{}
	q.events = q.events[1:]
}

func (q *memoryQueue) startsWith(d *Delivery) bool {
	return len(q.events) > 0 && q.events[0].ID == d.ID
}

// queue returns a hook's queue with the outbox locked.
func (o *memoryOutbox) queue(hook HookID) *memoryQueue {
	o.lock.Lock()
	if o.queues[hook] == nil {
		o.queues[hook] = new(memoryQueue)
	}
	return o.queues[hook]
}

func (o *memoryOutbox) Add(_ context.Context, event []byte, hooks []HookID) error {
	event = bytes.Clone(event)
	for _, hook := range hooks {
		q := o.queue(hook)
		o.lastID++
		q.events, q.bytes = append(q.events, Delivery{ID: o.lastID, Hook: hook, Event: event}), q.bytes+len(event)
		before := q.dropped
		for ; q.bytes > maxMemoryOutbox; q.dropped++ {
			q.pop()
		}
		dropped := q.dropped
		o.lock.Unlock()
		// A warning each time the count doubles.
		if dropped^before > before && o.warn != nil {
			o.warn(fmt.Sprintf("the outbox of hook %q is full: %d events dropped so far", hook.Name, dropped))
		}
	}
	return nil
}

func (o *memoryOutbox) Lease(_ context.Context, hook HookID, owner string, d time.Duration) error {
	q := o.queue(hook)
	defer o.lock.Unlock()
	if q.owner != owner && time.Now().Before(q.leasedUntil) {
		return ErrLeased
	}
	q.owner, q.leasedUntil = owner, time.Now().Add(d)
	return nil
}

func (o *memoryOutbox) Next(_ context.Context, hook HookID) (*Delivery, error) {
	q := o.queue(hook)
	defer o.lock.Unlock()
	if len(q.events) == 0 {
		return nil, nil
	}
	return new(q.events[0]), nil
}

func (o *memoryOutbox) Delivered(_ context.Context, d *Delivery) error {
	q := o.queue(d.Hook)
	defer o.lock.Unlock()
	if q.startsWith(d) {
		q.pop()
	}
	return nil
}

func (o *memoryOutbox) Failed(ctx context.Context, d *Delivery) error {
	if d.SetAside {
		if o.warn != nil {
			o.warn(fmt.Sprintf("an event for hook %q is dropped, since an outbox in memory keeps nothing aside", d.Hook.Name))
		}
		return o.Delivered(ctx, d)
	}
	q := o.queue(d.Hook)
	defer o.lock.Unlock()
	if q.startsWith(d) {
		q.events[0] = *d
	}
	return nil
}

func (o *memoryOutbox) Waiting(_ context.Context, hook HookID) (int, error) {
	q := o.queue(hook)
	defer o.lock.Unlock()
	return len(q.events), nil
}
