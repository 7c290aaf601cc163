// Package fair shares processors and memory between tenants.
package fair

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A tenant is busy once it has wanted a processor for busyFor longer than it has rested. It is no
// longer so after a rest of at most busyMemory.
const (
	busyFor    = 2 * time.Millisecond
	busyMemory = 20 * time.Millisecond
)

// company is how long a processor stays reserved after a second tenant has asked for a turn.
const company = 3 * time.Second

// CPU hands out turns. The tenant that has had the least time goes next. Time counts and not
// fuel, since a guest could pick the instructions that are slowest for their price.
//
// Unless they are alone, busy tenants are kept off one processor. Without that, a short call would
// wait for the end of one of the kernel's time slices before it could even ask for a turn.
type CPU struct {
	mu sync.Mutex
	// free counts idle processors, and freeBusy those of them that a busy tenant may take.
	free, freeBusy int
	// forBusy is freeBusy at its most.
	forBusy int
	waiting []*Share
	// floor is the most time that a tenant had used when it got a turn. One that was idle starts
	// again from here, and so cannot save up.
	floor time.Duration
	epoch time.Time
	// last is the tenant that asked last, and reserved is when the company of another wears off.
	last     *Share
	reserved time.Duration
	// now is read once for each change.
	now time.Duration
}

// NewCPU shares that many processors.
func NewCPU(processors int) *CPU {
	forBusy := max(processors-1, 1)
	return &CPU{free: processors, freeBusy: forBusy, forBusy: forBusy, epoch: time.Now()}
}

// Share is one tenant's claim on a [CPU]. It is an engine.Scheduler.
type Share struct {
	cpu *CPU

	// All of these are guarded by cpu.mu.
	used  time.Duration
	turns []turn // that it holds
	// load is the time in its turns less that of its rests, the last of which began at rested.
	load, rested time.Duration
	// paced is when the work outside its turns will have been made up for.
	paced time.Duration
	queue []chan struct{}
	spent int64
	// rate is fuel a second, or zero. paidUntil is when the fuel used so far will have been earned.
	rate      int64
	paidUntil time.Time
}

type turn struct {
	began time.Duration // since the epoch
	busy  bool
}

// NewShare adds a tenant. A share that is idle holds nothing, and needs no closing.
func (c *CPU) NewShare() *Share { return &Share{cpu: c} }

// SetRate limits the share to so much fuel a second, with a burst of one second's. Zero lifts the limit.
func (s *Share) SetRate(fuel int64) {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	if s.rate != fuel {
		s.rate, s.paidUntil = fuel, time.Time{}
	}
}

// Debt returns how long the share must rest before it is within its rate again.
func (s *Share) Debt() time.Duration {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	return s.debt()
}

func (s *Share) debt() time.Duration {
	if s.rate == 0 {
		return 0
	}
	return max(time.Until(s.paidUntil), 0)
}

// TakeSpent returns the fuel used since it was last called.
func (s *Share) TakeSpent() int64 {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	spent := s.spent
	s.spent = 0
	return spent
}

// Acquire waits for a turn.
func (s *Share) Acquire(ctx context.Context) error {
	c := s.cpu
	c.mu.Lock()
	for debt := s.debt(); debt > 0; debt = s.debt() {
		c.mu.Unlock()
		select {
		case <-time.After(min(debt, time.Second)): // the rate may be raised meanwhile
		case <-ctx.Done():
			return ctx.Err()
		}
		c.mu.Lock()
	}
	return s.await(ctx)
}

// Do runs work in a turn, whatever the share's debt.
func (s *Share) Do(work func()) {
	s.cpu.mu.Lock()
	_ = s.await(context.Background()) // only a context makes it fail
	defer s.Release(0)
	work()
}

// arrive notes the time, and that s is about.
func (c *CPU) arrive(s *Share) {
	if c.now = time.Since(c.epoch); c.last != s && c.last != nil {
		c.reserved = c.now + company
	}
	c.last = s
}

// await needs cpu.mu, and unlocks it.
func (s *Share) await(ctx context.Context) error {
	c := s.cpu
	c.arrive(s)
	if len(s.queue) == 0 {
		if s.used = max(s.used, c.floor); len(s.turns) == 0 {
			s.load = max(s.load-(c.now-s.rested), 0)
		}
		if c.fits(s) {
			c.take(s)
			c.mu.Unlock()
			return nil
		}
		c.waiting = append(c.waiting, s)
	}
	granted := make(chan struct{})
	s.queue = append(s.queue, granted)
	c.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(s.queue, granted); i >= 0 {
		c.dequeue(s, i)
	} else {
		c.give(s)
	}
	return ctx.Err()
}

// Release ends a turn in which so much fuel was used.
func (s *Share) Release(fuel int64) {
	s.cpu.mu.Lock()
	s.spent += fuel
	if s.rate > 0 {
		if full := time.Now().Add(-time.Second); s.paidUntil.Before(full) {
			s.paidUntil = full
		}
		s.paidUntil = s.paidUntil.Add(time.Duration(min(float64(fuel)/float64(s.rate), 3600) * float64(time.Second)))
	}
	s.cpu.give(s)
	busy := s.busy()
	s.cpu.mu.Unlock()
	if busy {
		yieldThread()
	}
}

func (s *Share) busy() bool { return s.load >= busyFor && s.cpu.shared() }

func (c *CPU) shared() bool { return c.now < c.reserved }

// fits keeps one tenant from holding every processor, even before its turns have shown it to be busy.
func (c *CPU) fits(s *Share) bool {
	return c.free > 0 && (!s.busy() || c.freeBusy > 0) && (len(s.turns) < c.forBusy || !c.shared())
}

func (c *CPU) take(s *Share) {
	c.free--
	s.turns = append(s.turns, turn{c.now, s.busy()})
	if s.busy() {
		c.freeBusy--
	}
	c.floor = max(c.floor, s.used)
}

// give takes a processor back from s, and hands out all that can be.
func (c *CPU) give(s *Share) {
	// Which of its turns ends is not known, but the sums come out right.
	oldest := s.turns[0]
	s.turns = slices.Delete(s.turns, 0, 1)
	c.now = time.Since(c.epoch)
	s.rested = c.now
	lasted := s.rested - oldest.began
	s.used, s.load = s.used+lasted, min(s.load+lasted, busyMemory)
	if c.free++; oldest.busy {
		c.freeBusy++
	}
	for c.free > 0 {
		var next *Share
		for _, candidate := range c.waiting {
			if c.fits(candidate) && (next == nil || candidate.used < next.used) {
				next = candidate
			}
		}
		if next == nil {
			return
		}
		c.take(next)
		close(next.queue[0])
		c.dequeue(next, 0)
	}
}

func (c *CPU) dequeue(s *Share, i int) {
	if s.queue = slices.Delete(s.queue, i, i+1); len(s.queue) == 0 {
		c.waiting = slices.DeleteFunc(c.waiting, func(other *Share) bool { return other == s })
	}
}
