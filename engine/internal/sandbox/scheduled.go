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

func (in *instance) Footprint() int64 { return in.footprint() + in.frames.footprint() }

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
