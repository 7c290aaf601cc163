package sandbox

import (
	"context"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
)

const (
	// Fuel is handed out in slices sized to last about this long. The instance's alarm ends one that
	// takes far longer. Whether a call runs out of fuel depends on neither.
	yieldEvery             = 100 * time.Microsecond
	leastSlice, firstSlice = 1_000, 100_000
	mostSlice              = 250_000

	// piece is the most that the host moves between two looks at the meter.
	piece = 256 << 10
	// requestCost is the fuel for a host call, beside its length.
	requestCost = 2_000
)

// epoch makes times plain numbers, which take one clock reading and not two.
var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// Invocation is one call into a guest, as its imports see it. It is also the context that the
// guest is called with, which is how they find it.
type Invocation struct {
	context.Context
	instance *instance

	caller context.Context
	host   Host
	limits Limits
	// deadline and sliceBegan are times since epoch.
	deadline, sliceBegan time.Duration
	// granted is the fuel handed to the guest so far, of which its global holds the rest.
	granted, slice int64
	// owed is spent by host functions, and not yet taken from that global.
	owed int
	// usedBefore is the fuel that had been used when this slice began.
	usedBefore int64
	// interrupted says that the alarm has rung during the call.
	interrupted bool

	// pending is what the read import copies.
	pending, stdin []byte
	// largestGiven is the size of the event, or of a larger reply.
	largestGiven int
	// stdoutAnswers says that standard output is the verdict.
	stdoutAnswers, answered bool
	verdict, stdout         []byte
	output                  output

	failure *Error
	// crowded says that memory was refused for the sake of the budget.
	crowded bool
	exited  bool
	status  uint32
}

// begin starts the meter at the given time.
func (in *instance) begin(ctx context.Context, host Host, limits Limits, start time.Duration) *Invocation {
	c := &in.invocation
	*c = Invocation{
		Context: c.Context, instance: in, caller: ctx, host: host, limits: limits,
		deadline: start + min(limits.Timeout, 1<<62), sliceBegan: start,
		granted: min(firstSlice, limits.Fuel), slice: firstSlice,
	}
	in.fuel.Set(uint64(c.granted))
	in.stack.Set(maxStack)
	in.alarm.Silence()
	in.flags.Set(0)
	in.quota.Refused = false
	return c
}

func (c *Invocation) fuelLeft() int64 { return int64(int32(c.instance.fuel.Get())) - int64(c.owed) }

func (c *Invocation) fuelUsed() int64 { return c.granted - c.fuelLeft() }

func (c *Invocation) spend(fuel int) {
	c.owed += fuel
	if c.owed >= leastSlice {
		c.settle()
	}
}

func (c *Invocation) settle() {
	if left := c.fuelLeft(); left < 0 || c.instance.alarm.Rung() {
		c.refuel()
	} else {
		c.owed = 0
		c.instance.fuel.Set(uint64(left))
	}
}

// Charge pays for moving n bytes, and ends the call if it is past a limit.
func (c *Invocation) Charge(n int) { c.spend(n / meter.BytesPerFuel) }

// refill is what the guest calls when its fuel or its stack has run out, or its alarm has rung.
func (c *Invocation) refill() {
	if int32(c.instance.stack.Get()) < 0 || c.instance.frames.overflowed() {
		c.abort(tooDeep())
	}
	c.refuel()
}

// refuel ends a time slice, and starts the next.
func (c *Invocation) refuel() {
	c.interrupted = c.interrupted || c.instance.alarm.Rung()
	used := c.fuelUsed()
	if used > c.limits.Fuel {
		c.abort(outOfFuel(c.limits))
	}
	at := c.checkTime()
	// It grows slowly: bulk work is paid for ahead, so a slice can seem much quicker than it was.
	atThisPace := (used - c.usedBefore) * int64(yieldEvery) / int64(max(at-c.sliceBegan, 1))
	c.slice = min(max(atThisPace, leastSlice), c.slice*3/2, mostSlice)
	paused, err := c.host.Yield(c.caller, used)
	if err != nil {
		c.abort(interrupted(err))
	}
	c.deadline += paused
	c.sliceBegan = at + paused
	next := min(c.slice, c.limits.Fuel-used)
	c.granted, c.usedBefore, c.owed = used+next, used, 0
	c.instance.fuel.Set(uint64(next))
	c.instance.alarm.Silence()
}

// checkTime ends the call if its caller has given up or its time is over, and returns the time.
func (c *Invocation) checkTime() time.Duration {
	if err := c.caller.Err(); err != nil {
		c.abort(canceled(err))
	}
	at := now()
	if at >= c.deadline {
		c.abort(outOfTime(c.limits))
	}
	return at
}

// Move copies from to to, and charges for it as it goes.
func (c *Invocation) Move(to, from []byte) {
	for len(from) > 0 {
		n := copy(to, from[:min(len(from), piece)])
		c.Charge(n)
		to, from = to[n:], from[n:]
	}
}

// guestBytes returns part of the guest's memory, given two i32 arguments. The host may write to it.
func (c *Invocation) guestBytes(what string, pointer, length uint64) []byte {
	memory, start, n := c.instance.memory.Bytes(), uint64(uint32(pointer)), uint64(uint32(length))
	if start+n > uint64(len(memory)) {
		c.Fail(abi.FailTrap, "%s (%d bytes at %d) lies outside the guest's memory of %d bytes",
			what, n, start, len(memory))
	}
	part := memory[start : start+n : start+n]
	c.instance.memory.Mark(part)
	return part
}

// CheckSize ends the call if a verdict or a request of n bytes is too large.
func (c *Invocation) CheckSize(what string, n int) {
	if n > baseMessage+2*c.largestGiven {
		c.Fail(abi.FailOutput, "%s is larger than the limit of %s plus twice the event or the largest reply",
			what, size(baseMessage))
	}
}

// Answer sets the verdict to a copy of p.
func (c *Invocation) Answer(p []byte) {
	c.CheckSize("the verdict", len(p))
	c.verdict, c.answered = slices.Grow(c.verdict[:0], len(p))[:len(p)], true
	c.Move(c.verdict, p)
}

// Request makes one host call and returns the reply.
func (c *Invocation) Request(request []byte) []byte {
	c.CheckSize("a host call", len(request))
	c.spend(requestCost + len(request))
	c.instance.alarm.Unset() // the clock may rest while a command runs for minutes
	reply, paused := c.host.Call(c.caller, time.Now().Add(c.deadline-now()), request)
	c.instance.alarm.Set()
	c.deadline += paused
	c.largestGiven = max(c.largestGiven, len(reply))
	if host, ok := c.host.(Spender); ok {
		c.spend(host.Spent())
	}
	c.checkTime()
	return reply
}

// Kernel returns the Extism side of a plug-in's instance.
func (c *Invocation) Kernel() Kernel { return c.instance.kernel }

// system is an invocation as WASI sees it.
type system struct{ *Invocation }

func (s system) Memory() []byte             { return s.instance.memory.Bytes() }
func (s system) Mark(p []byte)              { s.instance.memory.Mark(p) }
func (s system) Clock(monotonic bool) int64 { return s.host.Clock(monotonic) }
func (s system) Random(p []byte)            { s.host.Random(p) }

func (s system) Sleep(d time.Duration) {
	left := s.deadline - s.checkTime()
	s.instance.alarm.Unset()
	s.host.Sleep(s.caller, min(d, left))
	s.instance.alarm.Set()
	s.checkTime()
	if d >= left {
		// A replay does not really sleep, and must fail all the same.
		s.abort(outOfTime(s.limits))
	}
}

func (s system) Read(p []byte) int {
	n := copy(p, s.stdin)
	s.stdin = s.stdin[n:]
	return n
}

func (s system) Write(stderr bool, p []byte) {
	if !stderr && s.stdoutAnswers {
		s.CheckSize("the verdict", len(s.stdout)+len(p))
		s.stdout = append(s.stdout, p...)
		return
	}
	s.output.write(p)
	if s.output.total > MaxPrintedBytes {
		s.Fail(abi.FailOutput, "printed more than the limit of %s", size(MaxPrintedBytes))
	}
}

func (s system) Exit(status uint32) {
	s.exited, s.status = true, status
	panic(errUnwind)
}
