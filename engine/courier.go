package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/lock"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

const (
	// maxFaults is how often a hook may fail an event by its own fault before that is set aside.
	maxFaults  = 5
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
	// hurriedRetry is the back-off once a new event has come: somebody is at work again.
	hurriedRetry = time.Second
	leaseTime    = 6 * time.Second
	leasePoll    = 100 * time.Millisecond
	// closeGrace lets a delivery in flight finish, which spares its receiver a duplicate.
	closeGrace = 200 * time.Millisecond
)

// courier delivers the outbox to observers. It has a goroutine for a hook only while that hook
// has events waiting, so idle engines cost nothing.
type courier struct {
	engine *Engine
	outbox Outbox
	owner  string
	queues map[*hook]*queue

	// waiting ends when the engine closes, and working a little later.
	waiting, working         context.Context
	stopWaiting, stopWorking context.CancelFunc
	lock                     sync.Mutex
	workers                  sync.WaitGroup
}

type queue struct {
	hook *hook
	// delivering is held by whoever in this process delivers.
	delivering lock.Lock
	// running and woken are guarded by the courier's lock.
	running, woken bool
	// news cuts a back-off short.
	news  chan struct{}
	tried atomic.Bool
	// failures counts this engine's failed tries in a row, and is guarded by delivering. The back-off
	// goes by it and not by the event's own count, so that a restart begins with short waits.
	failures int
}

func newCourier(e *Engine) *courier {
	c := &courier{engine: e, outbox: e.options.Outbox, owner: newID(), queues: make(map[*hook]*queue)}
	c.working, c.stopWorking = context.WithCancel(context.Background())
	c.waiting, c.stopWaiting = context.WithCancel(c.working)
	for _, h := range e.hooks {
		if h.observes {
			c.queues[h] = &queue{hook: h, delivering: lock.New(), news: make(chan struct{}, 1)}
		}
	}
	return c
}

// Wake starts on events that somebody else has put in the outbox.
func (e *Engine) Wake() {
	for h := range e.courier.queues {
		e.courier.wake(h)
	}
}

func (c *courier) wake(h *hook) {
	c.lock.Lock()
	defer c.lock.Unlock()
	q := c.queues[h]
	select {
	case q.news <- struct{}{}:
	default:
	}
	if q.woken = true; q.running || c.waiting.Err() != nil || c.engine.options.HoldDeliveries {
		return
	}
	q.running = true
	c.workers.Go(func() { c.work(q) })
}

func (c *courier) work(q *queue) {
	troubles := 0
	for c.stillNeeded(q) {
		// A starting process tries at once, whatever back-off an earlier one left.
		for hurried := false; ; {
			progress, err := c.drain(c.working, q, hurried || !q.tried.Load())
			switch {
			case errors.Is(err, ErrLeased):
				progress.delay = leasePoll
			case err != nil:
				if troubles++; troubles == 1 && c.waiting.Err() == nil {
					c.engine.options.Warn(fmt.Sprintf("events for hook %q are waiting: %v", q.hook.Name, err))
				}
				progress.delay = backoff(troubles)
			default:
				troubles = 0
			}
			if hurried = c.rest(q, progress.delay); progress.delay == 0 || c.waiting.Err() != nil {
				break
			}
		}
	}
}

// rest waits until the next try, and reports whether a new event has brought that forward.
func (c *courier) rest(q *queue, delay time.Duration) (hurried bool) {
	if !wait.Sleep(c.waiting, min(delay, hurriedRetry)) || delay <= hurriedRetry {
		return false
	}
	select {
	case <-q.news:
		return true
	case <-time.After(delay - hurriedRetry):
	case <-c.waiting.Done():
	}
	return false
}

func (c *courier) stillNeeded(q *queue) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	q.running, q.woken = q.woken && c.waiting.Err() == nil, false
	return q.running
}

func backoff(tries int) time.Duration { return min(firstRetry<<min(tries-1, 16), lastRetry) }

// progress is what a drain did. delay is the time to the next try, or zero if nothing is left.
type progress struct {
	settled int
	delay   time.Duration
}

// drain delivers a hook's events, in order and under its lease, until none is left or one has
// to wait. With now, the first is tried even before it is due.
func (c *courier) drain(ctx context.Context, q *queue, now bool) (done progress, err error) {
	if err := q.delivering.Acquire(ctx); err != nil {
		return done, err
	}
	defer q.delivering.Release()
	id, leased := q.hook.ID(), false
	for c.waiting.Err() == nil {
		d, err := c.outbox.Next(ctx, id)
		if d == nil || err != nil {
			return done, err
		}
		// A wait longer than any back-off means that the clock was set back.
		if delay := time.Until(d.Due); delay > 0 && delay <= lastRetry && !now {
			done.delay = delay
			return done, nil
		}
		if !leased {
			var release func()
			if ctx, release, err = c.lease(ctx, id); err != nil {
				return done, err
			}
			defer release()
			leased = true
			continue // the last holder may have delivered d since it was read
		}
		now = false
		q.tried.Store(true)
		select {
		case <-q.news: // this try answers it
		default:
		}
		settled, err := c.deliver(ctx, q, d)
		if err != nil {
			return done, err
		}
		if !settled {
			done.delay = backoff(q.failures)
			return done, nil
		}
		c.engine.options.Runtime.callers.forget(d)
		done.settled, q.failures = done.settled+1, 0
	}
	return done, nil
}

// lease takes a hook's lease and renews it until release. The context ends if it is lost.
func (c *courier) lease(ctx context.Context, id HookID) (_ context.Context, release func(), _ error) {
	if err := c.outbox.Lease(ctx, id, c.owner, leaseTime); err != nil {
		return ctx, nil, err
	}
	held, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer cancel()
		for wait.Sleep(held, leaseTime/4) && c.outbox.Lease(held, id, c.owner, leaseTime) == nil {
		}
	})
	return held, func() {
		cancel()
		renewing.Wait()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = c.outbox.Lease(brief, id, c.owner, 0) // at worst it runs out
	}, nil
}

// deliver runs the hook on one event, and reports whether that has left the queue.
func (c *courier) deliver(ctx context.Context, q *queue, d *Delivery) (settled bool, err error) {
	e, h := c.engine, q.hook
	ctx = e.options.Runtime.callers.recall(ctx, d)
	var failure string
	var outage bool
	if v, err := e.parse(d.Event); err != nil {
		failure = err.Error()
	} else {
		ev := e.newEvaluation(ctx, v, e.options.Recorder != nil)
		defer ev.end()
		ev.ask(h, true)
		if result := ev.outcome.Hooks[0]; result.Failure != "" {
			failure, outage = e.masker(ctx).Text(result.Reason), ev.outage
		}
		if ev.recording {
			e.options.Recorder.Record(ev.record())
		}
	}
	if failure == "" {
		return true, c.outbox.Delivered(context.WithoutCancel(ctx), d)
	}
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if d.Tries++; !outage {
		d.Faults++
	}
	q.failures++
	d.Due, d.LastError, d.SetAside = time.Now().Add(backoff(q.failures)), failure, d.Faults >= maxFaults
	switch {
	case d.SetAside:
		e.options.Warn(fmt.Sprintf("an event is set aside after %d tries, until agent flush: %s", d.Tries, failure))
	case d.Tries == 1:
		e.options.Warn("an event will be tried again: " + failure)
	}
	return d.SetAside, c.outbox.Failed(ctx, d)
}

// Flush tries every waiting event now, and returns how many are left. It gives up on a hook
// after five failures in a row, and on all when ctx ends, which is not an error.
func (e *Engine) Flush(ctx context.Context) (left int, err error) {
	c := e.courier
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.working, cancel)()
	var mu sync.Mutex
	var flushing sync.WaitGroup
	for _, q := range c.queues {
		flushing.Go(func() {
			flushErr := c.flush(ctx, q)
			count, countErr := c.outbox.Waiting(context.WithoutCancel(ctx), q.hook.ID())
			mu.Lock()
			defer mu.Unlock()
			left, err = left+count, cmp.Or(err, flushErr, countErr)
		})
	}
	flushing.Wait()
	return left, err
}

func (c *courier) flush(ctx context.Context, q *queue) error {
	for failures := 0; ; {
		done, err := c.drain(ctx, q, true)
		delay := leasePoll
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrLeased):
		case err != nil || done.delay == 0:
			return err
		default:
			if done.settled > 0 {
				failures = 0
			}
			if failures++; failures == maxFaults {
				return nil
			}
			delay = backoff(failures)
		}
		wait.Sleep(ctx, delay)
	}
}

func (c *courier) stop(ctx context.Context) {
	c.lock.Lock()
	c.stopWaiting()
	c.lock.Unlock()
	grace, cancel := context.WithTimeout(ctx, closeGrace)
	defer cancel()
	context.AfterFunc(grace, c.stopWorking)
	c.workers.Wait()
	for _, q := range c.queues {
		_ = q.delivering.Acquire(context.Background()) // a Flush may still be in a hook
		q.delivering.Release()
	}
}
