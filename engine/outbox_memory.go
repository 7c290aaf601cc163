package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// maxMemoryOutbox bounds the bytes that wait in one queue in memory.
const maxMemoryOutbox = 2 * MaxEventBytes

// NewMemoryOutbox returns an [Outbox] that lasts as long as the process. Past 64 MiB in one
// queue it drops the oldest events, and it drops those that are set aside. It tells warn, which
// may be nil, how many.
func NewMemoryOutbox(warn func(message string)) Outbox {
	if warn == nil {
		warn = func(string) {}
	}
	return &memoryOutbox{warn: warn, queues: make(map[memoryKey]*memoryQueue)}
}

type memoryOutbox struct {
	warn   func(string)
	lock   sync.Mutex
	lastID int64
	queues map[memoryKey]*memoryQueue
}

type memoryKey struct {
	hook  HookID
	queue string
}

type memoryQueue struct {
	events      []Delivery
	bytes       int
	dropped     uint
	owner       string
	leasedUntil time.Time
}

func (q *memoryQueue) push(d Delivery) {
	q.events = append(q.events, d)
	q.bytes += len(d.Event)
}

func (q *memoryQueue) pop() {
	q.bytes -= len(q.events[0].Event)
	q.events[0] = Delivery{}
	q.events = q.events[1:]
}

func (q *memoryQueue) startsWith(d *Delivery) bool {
	return len(q.events) > 0 && q.events[0].ID == d.ID
}

// queue needs the lock.
func (o *memoryOutbox) queue(hook HookID, name string) *memoryQueue {
	q := o.queues[memoryKey{hook, name}]
	if q == nil {
		q = new(memoryQueue)
		o.queues[memoryKey{hook, name}] = q
	}
	return q
}

func (o *memoryOutbox) Add(_ context.Context, deliveries []Delivery) error {
	for _, d := range deliveries {
		d.Event = bytes.Clone(d.Event)
		before, dropped := o.add(d)
		if bits.Len(dropped) > bits.Len(before) { // each time the count doubles
			o.warn(fmt.Sprintf("the outbox of hook %q is full: %d events dropped so far", d.Hook.Name, dropped))
		}
	}
	return nil
}

func (o *memoryOutbox) add(d Delivery) (droppedBefore, dropped uint) {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.lastID++
	d.ID = o.lastID
	q := o.queue(d.Hook, d.Sender.Queue)
	q.push(d)
	droppedBefore = q.dropped
	for q.bytes > maxMemoryOutbox {
		q.pop()
		q.dropped++
	}
	return droppedBefore, q.dropped
}

func (o *memoryOutbox) Lease(_ context.Context, hook HookID, queue, owner string, d time.Duration) (bool, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	q := o.queue(hook, queue)
	if q.owner != owner && time.Now().Before(q.leasedUntil) {
		return false, nil
	}
	q.owner, q.leasedUntil = owner, time.Now().Add(d)
	return d > 0, nil
}

func (o *memoryOutbox) Next(_ context.Context, hook HookID, queue string) (*Delivery, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	if q := o.queue(hook, queue); len(q.events) > 0 {
		return new(q.events[0]), nil
	}
	return nil, nil
}

func (o *memoryOutbox) Delivered(_ context.Context, d *Delivery) error {
	o.lock.Lock()
	defer o.lock.Unlock()
	if q := o.queue(d.Hook, d.Sender.Queue); q.startsWith(d) {
		q.pop()
	}
	return nil
}

func (o *memoryOutbox) Failed(ctx context.Context, d *Delivery) error {
	if d.SetAside {
		o.warn(fmt.Sprintf("an event for hook %q is dropped, since an outbox in memory keeps nothing aside",
			d.Hook.Name))
		return o.Delivered(ctx, d)
	}
	o.lock.Lock()
	defer o.lock.Unlock()
	if q := o.queue(d.Hook, d.Sender.Queue); q.startsWith(d) {
		q.events[0] = *d
	}
	return nil
}

func (o *memoryOutbox) Waiting(_ context.Context, hook HookID, queue string) (int, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	return len(o.queue(hook, queue).events), nil
}

func (o *memoryOutbox) Elsewhere(_ context.Context, hook HookID, queue string) (map[Sender]int, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	counts := make(map[Sender]int)
	for key, q := range o.queues {
		if key.hook != hook || key.queue == queue {
			continue
		}
		for _, d := range q.events {
			counts[Sender{Queue: key.queue, Dir: d.Sender.Dir}]++
		}
	}
	return counts, nil
}

func (o *memoryOutbox) Move(_ context.Context, hook HookID, from Sender, queue string) error {
	o.lock.Lock()
	defer o.lock.Unlock()
	source, target := o.queue(hook, from.Queue), o.queue(hook, queue)
	events := source.events
	source.events, source.bytes = nil, 0
	for _, d := range events {
		if d.Sender.Dir == from.Dir {
			d.Sender.Queue = queue
			target.push(d)
		} else {
			source.push(d)
		}
	}
	slices.SortFunc(target.events, func(a, b Delivery) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func (*memoryOutbox) Fingerprint(_ context.Context, text string) (string, error) {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text))), nil
}
