package sandbox

import (
	"context"
	"time"
)

// Scheduled is a [Host] whose guest shares processors with others. It holds no time slice while a
// module is read or compiled, which may take seconds.
type Scheduled interface {
	// Begin waits for the time slice in which the guest starts, unless the host holds one.
	Begin(ctx context.Context, instance Sized) (waited time.Duration, err error)
	// End gives up the time slice, and the instance.
	End(fuel int64)
}

// Sized is an instance, as far as a scheduler cares.
type Sized interface {
	// Footprint is the memory that it holds now.
	Footprint() int64
}

func (in *instance) Footprint() int64 {
	return max(in.footprint(), in.overhead+in.growingTo) + in.frames.footprint()
}

// awaitMemory ends the time slice of a guest that is about to grow to total bytes, so that it waits for
// them before it has them. It reports whether the guest may go on.
func (in *instance) awaitMemory(total int64) bool {
	c := &in.invocation
	if _, ok := c.host.(Scheduled); !ok {
		return true
	}
	in.growingTo = total
	paused, err := c.host.Yield(c.caller, c.usedBefore)
	in.growingTo = 0
	c.deadline += paused
	c.sliceBegan += paused
	return err == nil
}

func beginSlice(ctx context.Context, host Host, in *instance) error {
	scheduled, ok := host.(Scheduled)
	if !ok {
		return nil
	}
	waited, err := scheduled.Begin(ctx, in)
	if err != nil {
		return interrupted(err)
	}
	in.lastUsed += waited
	return nil
}

func endSlice(host Host, fuel int64) {
	if scheduled, ok := host.(Scheduled); ok {
		scheduled.End(fuel)
	}
}

// initialiseScheduled is initialise for a host that may have to wait for the processor.
func (in *instance) initialiseScheduled(ctx context.Context, how convention, host Host, limits Limits) error {
	var fuel int64
	defer func() { endSlice(host, fuel) }()
	if err := beginSlice(ctx, host, in); err != nil {
		return err
	}
	err := in.initialise(ctx, how, host, limits)
	fuel = in.invocation.fuelUsed()
	return err
}
