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
	// slowLeasePoll is for a queue that another engine has been delivering for a while.
	slowLeasePoll = time.Second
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
		if q.hook.Receive != nil {
			wait.Sleep(c.waiting, gatherTime)
		}
		// A starting process tries at once, whatever back-off an earlier one left.
		for hurried, taken := false, 0; ; {
			progress, err := c.drain(c.working, q, hurried || !q.tried.Load())
			taken++
			switch {
			case errors.Is(err, errTaken) && needsEnviron(q.hook): // see senderGrace
				progress = drained{delay: leasePoll}
			case errors.Is(err, errTaken):
				progress = drained{delay: min(time.Duration(taken)*leasePoll, slowLeasePoll)}
			case err != nil:
				troubles++
				if troubles == 1 && c.waiting.Err() == nil {
					c.engine.options.Warn(fmt.Sprintf("events for hook %q are waiting: %v", q.hook.Name, err))
				}
				progress = drained{delay: backoff(troubles)}
			default:
				troubles, taken = 0, 0
			}
			if progress.delay > hurriedRetry && !c.engine.options.Remote {
				q.hook.web.Close() // a process may hold hundreds of queues through an outage
			}
			hurried = c.rest(q, progress)
			if progress.delay == 0 || c.waiting.Err() != nil {
				break
			}
		}
	}
}

// rest waits until the next try, and reports whether a new event has brought that forward.
func (c *courier) rest(q *queue, after drained) (hurried bool) {
	least := min(after.delay, hurriedRetry)
	if after.open {
		least = 0
	}
	if !wait.Sleep(c.waiting, least) || after.delay == least {
		return false
	}
	select {
	case <-q.news:
		return true
	case <-time.After(after.delay - least):
	case <-c.waiting.Done():
	}
	return false
}

func (c *courier) stillNeeded(q *queue) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	q.running = q.woken && c.waiting.Err() == nil
	q.woken = false
	return q.running
}

func backoff(tries int) time.Duration { return min(firstRetry<<min(tries-1, 16), lastRetry) }

// drained is what a drain did. delay is the time to the next try, or zero if nothing is left.
type drained struct {
	settled int
	delay   time.Duration
	// open says that a new event need not wait for those that have failed.
	open bool
}

// drain delivers a queue's events, in order and under its lease, until none is left or one has
// to wait. With now, the first is tried even before it is due.
func (c *courier) drain(ctx context.Context, q *queue, now bool) (done drained, err error) {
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
		first, err := c.outbox.List(ctx, id, queue, 0, 1)
		if err != nil {
			return done, err
		}
		if len(first) == 0 {
			q.lanes = lanes{}
			q.dropEnvirons()
			return done, nil
		}
		d := &first[0]
		q.failures(d)
		// A wait longer than any back-off means that the clock was set back.
		if delay := time.Until(d.Due); delay > 0 && delay <= lastRetry && !now && !q.hook.BySession {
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
		q.tried.Store(true)
		if q.hook.Receive != nil {
			return c.drainBatches(ctx, q, queue)
		}
		if q.hook.BySession {
			sessions, err := c.drainSessions(ctx, q, queue, now)
			sessions.settled += done.settled
			done = sessions
			if err != nil || done.delay > 0 {
				return done, err
			}
			continue
		}
		now = false
		select {
		case <-q.news: // this try answers it
		default:
		}
		tried := c.try(ctx, q, d)
		if err := c.settle(ctx, q.failures, tried); err != nil {
			return done, err
		}
		if tried.failure != "" && !d.SetAside {
			done.delay = backoff(q.failures(d))
			return done, nil
		}
		done.settled++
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
	var observing sync.WaitGroup
	queues := c.allQueues()
	for _, q := range queues {
		if q.hook.Receive == nil {
			observing.Add(1)
			flushing.Go(func() error {
				defer observing.Done()
				_, err := c.flush(ctx, q, maxFaults)
				return err
			})
		}
	}
	for _, q := range queues {
		if q.hook.Receive != nil {
			flushing.Go(func() error { return c.flushSent(ctx, q, &observing) })
		}
	}
	flushErr := flushing.Wait()
	left, err = e.Waiting(lasting)
	return left, cmp.Or(flushErr, err)
}

// Waiting counts the events in the outbox that this engine can deliver, but for those set aside.
func (e *Engine) Waiting(ctx context.Context) (total int, err error) {
	backlog, err := e.Backlog(ctx)
	for _, count := range backlog {
		total += count
	}
	return total, err
}

// Backlog is [Engine.Waiting] for each queue that has events. Engines that share an outbox, and can
// deliver the same queue, give it the same key.
func (e *Engine) Backlog(ctx context.Context) (map[string]int, error) {
	c, backlog := e.courier, map[string]int{}
	for _, q := range c.allQueues() {
		name, err := c.name(ctx, q)
		if err != nil {
			return backlog, err
		}
		count, err := c.outbox.Waiting(ctx, q.hook.ID(), name.String())
		if err != nil {
			return backlog, err
		}
		if count > 0 {
			backlog[fmt.Sprintf("%q %q", q.hook.ID(), name)] = count
		}
	}
	return backlog, nil
}

// flush gives up after maxFailures in a row, and reports whether it has emptied the queue.
func (c *courier) flush(ctx context.Context, q *queue, maxFailures int) (emptied bool, _ error) {
	for failures := 0; ; {
		done, err := c.drain(ctx, q, true)
		delay := leasePoll
		switch {
		case ctx.Err() != nil:
			return false, nil
		case errors.Is(err, errTaken):
		case err != nil || done.delay == 0:
			return err == nil, err
		default:
			if done.settled > 0 {
				failures = 0
			}
			failures++
			if failures >= maxFailures && done.settled == 0 {
				return false, nil
			}
			delay = backoff(failures)
		}
		wait.Sleep(ctx, delay)
	}
}

// flushSent flushes a queue of [Engine.Send], and again for what the observers' last verdicts add to it.
// It does not wait out a failure, or each exit would be late on a machine that is offline.
func (c *courier) flushSent(ctx context.Context, q *queue, observing *sync.WaitGroup) error {
	if emptied, err := c.flush(ctx, q, 1); !emptied {
		return err
	}
	observing.Wait()
	_, err := c.flush(ctx, q, 1)
	return err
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
