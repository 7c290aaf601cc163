package engine

import (
	"context"
	"errors"
	"time"
)

const (
	// A batch for [Hook.Receive] ends at either bound. Proxies often refuse a body over 1 MiB.
	maxBatch      = 1000
	maxBatchBytes = 768 << 10
	// gatherTime lets messages share a batch, and keeps the courier's writes out of their senders' way.
	gatherTime = 100 * time.Millisecond
)

// Send queues each message, in order, for every hook that has [Hook.Receive]. It works on an engine
// that has been closed too, and the messages then wait for the next one.
func (e *Engine) Send(ctx context.Context, messages ...[]byte) error {
	var receivers []*queue
	var senders []Sender
	for _, q := range e.courier.ownQueues(ctx) {
		if q.hook.Receive == nil {
			continue
		}
		sender, err := e.courier.sender(ctx, q)
		if err != nil {
			return err
		}
		receivers, senders = append(receivers, q), append(senders, sender)
	}
	var deliveries []Delivery
	for _, message := range messages {
		for i, q := range receivers {
			deliveries = append(deliveries, Delivery{Hook: q.hook.ID(), Sender: senders[i], Event: message})
		}
	}
	if err := e.options.Outbox.Add(ctx, deliveries); err != nil {
		return err
	}
	for _, q := range receivers {
		e.courier.wake(q)
	}
	return nil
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
			batch, tries = append(batch, message), append(tries, attempt{Delivery: &listed[i]})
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
