package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

// turn is one guest's dealings with the [Scheduler], in a call or while it initialises. It
// implements [sandbox.Scheduled].
type turn struct {
	scheduler Scheduler
	instance  sandbox.Sized
	// fuel is all that the guest has used, and reported the part that the scheduler knows of.
	fuel, reported int64
	scheduled      bool
	held           int64
	// refused is the scheduler's first error. The guest's answer then counts for nothing.
	refused error
}

func (t *turn) Begin(ctx context.Context, instance sandbox.Sized) (time.Duration, error) {
	if t.scheduler == nil {
		return 0, nil
	}
	if t.instance = instance; t.scheduled {
		return 0, nil
	}
	_ = t.pause()
	return t.resume(ctx)
}

func (t *turn) End(fuel int64) {
	t.fuel, t.instance = fuel, nil
	_ = t.pause()
}

func (t *turn) Yield(ctx context.Context, fuel int64) (time.Duration, error) {
	t.fuel = fuel
	_ = t.pause()
	return t.resume(ctx)
}

func (t *turn) Sleep(ctx context.Context, d time.Duration) {
	if t.pause() == nil {
		wait.Sleep(ctx, d)
	}
	_, _ = t.resume(ctx) // if this fails, so does the next Yield
}

// pause gives up the processor, and accounts for the memory that the guest keeps meanwhile.
func (t *turn) pause() error {
	if t.scheduled {
		t.scheduler.Release(t.fuel - t.reported)
		t.reported, t.scheduled = t.fuel, false
	}
	if memory, ok := t.scheduler.(MemoryScheduler); ok {
		var size int64
		if t.instance != nil {
			size = t.instance.Footprint()
		}
		if size != t.held {
			if err := memory.Hold(size - t.held); err != nil {
				t.refused = err
			} else {
				t.held = size
			}
		}
	}
	return t.refused
}

// resume waits for a turn also after a refusal, since cleaning up after the guest is work too.
func (t *turn) resume(ctx context.Context) (waited time.Duration, err error) {
	if t.scheduler == nil {
		return 0, nil
	}
	start := time.Now()
	err = t.scheduler.Acquire(ctx)
	t.scheduled, t.refused = err == nil, cmp.Or(t.refused, err)
	return time.Since(start), t.refused
}

// hostTurns runs the engine's own work on an event in the [Scheduler]'s turns, where the sender
// decides how much work that is. The zero value runs it at once.
type hostTurns struct {
	ctx       context.Context
	scheduler Scheduler
}

func (t hostTurns) take(work func()) error {
	if t.scheduler != nil {
		if err := t.scheduler.Acquire(t.ctx); err != nil {
			return canceled(err)
		}
		defer t.scheduler.Release(0)
	}
	work()
	return nil
}
