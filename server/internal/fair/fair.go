// Package fair shares processors and memory between tenants.
package fair

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A turn that lasts this long, or uses this much fuel, was ended by the meter and not by the guest.
const (
	longTurn     = 80 * time.Microsecond
	longTurnFuel = 300_000
)

// CPU hands out turns. The tenant that has had the least time goes next. Time counts and not
// fuel, since a guest could pick the instructions that are slowest for their price.
//
// Tenants whose guests run long are kept off one processor. Guest code cannot be preempted, and
// Go looks at the network only from an idle processor, so without that a short call would wait
// for milliseconds before it could even ask for a turn.
type CPU struct {
	mu sync.Mutex
	// free counts idle processors, and freeLong those of them that a long turn may take.
	free, freeLong int
	waiting        []*Share
	// floor is the most time that a tenant had used when it got a turn. One that was idle starts
	// again from here, and so cannot save up.
	floor time.Duration
	epoch time.Time
}

// NewCPU shares that many processors.
func NewCPU(processors int) *CPU {
	return &CPU{free: processors, freeLong: max(processors-1, 1), epoch: time.Now()}
}

// Share is one tenant's claim on a [CPU]. It is an engine.Scheduler.
type Share struct {
	cpu *CPU

	// All of these are guarded by cpu.mu.
	used  time.Duration
	turns []turn // that it holds
	long  bool   // its last turn was
	queue []chan struct{}
	spent int64
	// rate is fuel a second, or zero. paidUntil is when the fuel used so far will have been earned.
	rate      int64
	paidUntil time.Time
}

type turn struct {
	began time.Duration // since the epoch
	long  bool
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
	if len(s.queue) == 0 {
		s.used = max(s.used, c.floor)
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
		c.give(s, 0)
	}
	return ctx.Err()
}

// Release ends a turn in which so much fuel was used.
func (s *Share) Release(fuel int64) {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	s.spent += fuel
	if s.rate > 0 {
		if full := time.Now().Add(-time.Second); s.paidUntil.Before(full) {
			s.paidUntil = full
		}
		s.paidUntil = s.paidUntil.Add(time.Duration(min(float64(fuel)/float64(s.rate), 3600) * float64(time.Second)))
	}
	s.cpu.give(s, fuel)
}

func (c *CPU) fits(s *Share) bool { return c.free > 0 && (!s.long || c.freeLong > 0) }

func (c *CPU) take(s *Share) {
	c.free--
	s.turns = append(s.turns, turn{time.Since(c.epoch), s.long})
	if s.long {
		c.freeLong--
	}
	c.floor = max(c.floor, s.used)
}

// give takes a processor back from s, and hands out all that can be.
func (c *CPU) give(s *Share, fuel int64) {
	// Which of its turns ends is not known, but the sums come out right.
	oldest := s.turns[0]
	s.turns = slices.Delete(s.turns, 0, 1)
	lasted := time.Since(c.epoch) - oldest.began
	s.used, s.long = s.used+lasted, lasted >= longTurn || fuel >= longTurnFuel
	if c.free++; oldest.long {
		c.freeLong++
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
