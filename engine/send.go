package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// A batch for [Hook.Receive] ends at either bound. Proxies often refuse a body over 1 MiB.
	maxBatch      = 1000
	maxBatchBytes = 768 << 10
	// gatherTime lets messages share a batch, and keeps the courier's writes out of their senders' way.
	gatherTime = 100 * time.Millisecond
)

// Send queues messages, in order, for a hook that has [Hook.Receive], and says in which queue. It works on
// an engine that has been closed too, and the messages then wait for the next one.
func (e *Engine) Send(ctx context.Context, to HookID, messages ...[]byte) (Sender, error) {
	i := slices.IndexFunc(e.hooks, func(h *hook) bool { return h.Receive != nil && h.ID() == to })
	if i < 0 {
		return Sender{}, fmt.Errorf("no hook %q receives messages", to.Name)
	}
	q := e.courier.queueFor(ctx, e.hooks[i])
	sender, err := e.courier.sender(ctx, q)
	if err != nil || len(messages) == 0 {
		return sender, err
	}
	deliveries := make([]Delivery, len(messages))
	for i, message := range messages {
		deliveries[i] = Delivery{Hook: to, Sender: sender, Event: message}
	}
	if err := e.options.Outbox.Add(ctx, deliveries); err != nil {
		return sender, err
	}
	e.courier.wake(q)
	return sender, nil
}

// Delivers reports whether the engine has a working hook that takes what waits for id in the outbox.
func (e *Engine) Delivers(id HookID) bool {
	return slices.ContainsFunc(e.hooks, func(h *hook) bool { return h.observes && h.Broken == nil && h.ID() == id })
}

// drainBatches is the rest of drain for a hook with [Hook.Receive], under the lease.
func (c *courier) drainBatches(ctx context.Context, q *queue, name string) (done drained, err error) {
	for more := true; more && c.waiting.Err() == nil; {
		var tries []attempt
		tries, more, err = c.tryBatch(ctx, q, name)
		if err == nil {
			err = c.settle(ctx, q.failures, tries...)
		}
		if err != nil {
			return done, err
		}
		for _, tried := range tries {
			if tried.failure != "" && !tried.SetAside {
				done.delay = backoff(max(q.failures(tried.Delivery), 1))
				return done, nil
			}
			done.settled++
		}
	}
	return done, nil
}

// tryBatch gives the hook the front of its queue. If that fails as a whole, it counts against the first.
func (c *courier) tryBatch(ctx context.Context, q *queue, name string) (tries []attempt, more bool, err error) {
	listed, err := c.outbox.List(ctx, q.hook.ID(), name, 0, maxBatch)
	if err != nil {
		return nil, false, err
	}
	more = len(listed) == maxBatch
	var batch [][]byte
	for i, size := 0, 0; i < len(listed); i++ {
		size += listed[i].Size
		// One that has failed goes alone, so that an outage costs little and a fault is its own.
		if i > 0 && (size > maxBatchBytes || listed[0].Tries > 0) {
			more = true
			break
		}
		message, err := c.outbox.Read(ctx, &listed[i])
		if err != nil {
			return nil, false, err
		}
		if message != nil {
			batch = append(batch, message)
			tries = append(tries, attempt{Delivery: &listed[i]})
		}
	}
	if len(batch) == 0 {
		return nil, more, nil
	}
	refused, err := q.hook.Receive(ctx, batch)
	if err != nil {
		first := &tries[0]
		first.failure, first.outage = c.engine.masker(ctx).Text(err.Error()), errors.Is(err, ErrOutage)
		return tries[:1], more, ctx.Err()
	}
	for i := range tries {
		if why := refused[i]; why != "" {
			tries[i].failure, tries[i].Faults = c.engine.masker(ctx).Text(why), maxFaults
		}
	}
	return tries, more, nil
}
