package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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

// errTaken says that another process delivers a queue's next event.
var errTaken = errors.New("another process delivers the queue")

// courier delivers the outbox to observers. It has a goroutine for a queue only while that has
// events waiting, so idle engines cost nothing.
type courier struct {
	engine *Engine
	outbox Outbox
	owner  string

	// waiting ends when the engine closes, and working a little later.
	waiting, working         context.Context
	stopWaiting, stopWorking context.CancelFunc
	workers                  sync.WaitGroup

	lock sync.Mutex
	// queues has those of the senders that this engine has served. It delivers no others.
	queues map[queueID]*queue
}

func newCourier(e *Engine) *courier {
	c := &courier{engine: e, outbox: e.options.Outbox, owner: newID(), queues: make(map[queueID]*queue)}
	c.working, c.stopWorking = context.WithCancel(context.Background())
	c.waiting, c.stopWaiting = context.WithCancel(c.working)
	return c
}

// ownQueues returns each observer's queue for the events that are sent under ctx.
func (c *courier) ownQueues(ctx context.Context) (queues []*queue) {
	for _, h := range c.engine.hooks {
		if h.observes {
			queues = append(queues, c.queueFor(ctx, h))
		}
	}
	return queues
}

// allQueues returns the engine's own queues, and those of the senders that it has served.
func (c *courier) allQueues() []*queue {
	c.ownQueues(context.Background())
	c.lock.Lock()
	defer c.lock.Unlock()
	return slices.Collect(maps.Values(c.queues))
}

// Wake starts on events that somebody else has put in the outbox.
func (e *Engine) Wake() {
	for _, q := range e.courier.allQueues() {
		q.checkOthers.Store(true)
		e.courier.wake(q)
	}
}

// WakeFor is [Engine.Wake] for the events of a sender who has gone, and whose environment is in ctx.
// See [WithEnviron].
func (e *Engine) WakeFor(ctx context.Context) {
	for _, q := range e.courier.ownQueues(ctx) {
		_, _ = e.courier.sender(ctx, q) // it keeps the environment. A delivery reports an outbox that fails
	}
	e.Wake()
}

func (c *courier) wake(q *queue) {
	c.lock.Lock()
	defer c.lock.Unlock()
	select {
	case q.news <- struct{}{}:
	default:
	}
	q.woken = true
	if q.running || c.waiting.Err() != nil || c.engine.options.HoldDeliveries {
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
			case errors.Is(err, errTaken):
				progress.delay = leasePoll
			case err != nil:
				troubles++
				if troubles == 1 && c.waiting.Err() == nil {
					c.engine.options.Warn(fmt.Sprintf("events for hook %q are waiting: %v", q.hook.Name, err))
				}
				progress.delay = backoff(troubles)
			default:
				troubles = 0
			}
			hurried = c.rest(q, progress.delay)
			if progress.delay == 0 || c.waiting.Err() != nil {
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

// drain delivers a queue's events, in order and under its lease, until none is left or one has
// to wait. With now, the first is tried even before it is due.
func (c *courier) drain(ctx context.Context, q *queue, now bool) (done progress, err error) {
	if err := q.delivering.Acquire(ctx); err != nil {
		return done, err
	}
	defer q.delivering.Release()
	name, err := c.name(ctx, q)
	if err != nil {
		return done, err
	}
	if q.checkOthers.Swap(false) {
		if _, err := c.takeOver(ctx, q); err != nil {
			q.checkOthers.Store(true)
			return done, err
		}
	}
	id, queue, leased := q.hook.ID(), name.String(), false
	for c.waiting.Err() == nil {
		d, err := c.outbox.Next(ctx, id, queue)
		if err != nil {
			return done, err
		}
		if d == nil {
			q.dropEnvirons()
			return done, nil
		}
		// A wait longer than any back-off means that the clock was set back.
		if delay := time.Until(d.Due); delay > 0 && delay <= lastRetry && !now {
			done.delay = delay
			return done, nil
		}
		if left, err := c.leftToSender(ctx, q, d); left || err != nil {
			return done, cmp.Or(err, errTaken)
		}
		if !leased {
			var release func()
			ctx, release, err = c.lease(ctx, id, queue)
			if err != nil {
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
		done.settled, q.failures = done.settled+1, 0
	}
	return done, nil
}

// lease takes a queue's lease and renews it until release. The context ends if it is lost.
func (c *courier) lease(ctx context.Context, id HookID, queue string) (_ context.Context, release func(), _ error) {
	if taken, err := c.outbox.Lease(ctx, id, queue, c.owner, leaseTime); !taken || err != nil {
		return ctx, nil, cmp.Or(err, errTaken)
	}
	held, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer cancel()
		for wait.Sleep(held, leaseTime/4) {
			if kept, err := c.outbox.Lease(held, id, queue, c.owner, leaseTime); !kept || err != nil {
				return
			}
		}
	})
	return held, func() {
		cancel()
		renewing.Wait()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = c.outbox.Lease(brief, id, queue, c.owner, 0) // at worst it runs out
	}, nil
}

// deliver runs the hook on one event, and reports whether that has left the queue.
func (c *courier) deliver(ctx context.Context, q *queue, d *Delivery) (settled bool, err error) {
	e, h := c.engine, q.hook
	ctx = c.actFor(ctx, q, d)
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
	d.Tries++
	if !outage {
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

// Flush tries every waiting event that this engine can deliver now, and returns how many of those
// are left. It gives up on a queue after five failures in a row, and on all when ctx ends, which is
// not an error. Unless deliveries are held, it warns of what is [Engine.Stranded].
func (e *Engine) Flush(ctx context.Context) (left int, err error) {
	c, lasting := e.courier, context.WithoutCancel(ctx)
	if !e.options.HoldDeliveries {
		if stranded := e.Stranded(ctx); stranded != nil {
			e.options.Warn(stranded.Error())
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.working, cancel)()
	var flushing errgroup.Group
	for _, q := range c.allQueues() {
		flushing.Go(func() error { return c.flush(ctx, q) })
	}
	flushErr := flushing.Wait()
	left, err = e.Waiting(lasting)
	return left, cmp.Or(flushErr, err)
}

// Waiting counts the events in the outbox that this engine can deliver, but for those set aside.
func (e *Engine) Waiting(ctx context.Context) (int, error) {
	c, total := e.courier, 0
	for _, q := range c.allQueues() {
		name, err := c.name(ctx, q)
		if err != nil {
			return total, err
		}
		count, err := c.outbox.Waiting(ctx, q.hook.ID(), name.String())
		if err != nil {
			return total, err
		}
		total += count
	}
	return total, nil
}

func (c *courier) flush(ctx context.Context, q *queue) error {
	for failures := 0; ; {
		done, err := c.drain(ctx, q, true)
		delay := leasePoll
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errTaken):
		case err != nil || done.delay == 0:
			return err
		default:
			if done.settled > 0 {
				failures = 0
			}
			failures++
			if failures == maxFaults {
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
	queues := slices.Collect(maps.Values(c.queues))
	c.lock.Unlock()
	grace, cancel := context.WithTimeout(ctx, closeGrace)
	defer cancel()
	context.AfterFunc(grace, c.stopWorking)
	c.workers.Wait()
	for _, q := range queues {
		_ = q.delivering.Acquire(context.Background()) // a Flush may still be in a hook
		q.delivering.Release()
	}
}
