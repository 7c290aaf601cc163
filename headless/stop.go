package headless

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// StopRule ends turns as a [Session] does, for an agent loop that runs without one. It serves one
// turn at a time, and is not safe for concurrent use.
type StopRule struct {
	Hooks engine.Dispatcher
	// MaxBlocks is how often hooks may send one turn back. Zero is never.
	MaxBlocks int
	blocks    int
}

// Try asks the hooks whether the turn may end. event needs only what the loop knows, such as the
// session's id and the model's reply. If feedback is not empty, the model gets it and goes on.
// Otherwise the turn is over and observers have been told. The error is a [*Failure] if a hook
// failed or the hooks have reached MaxBlocks.
func (r *StopRule) Try(ctx context.Context, event abi.Event) (feedback string, err error) {
	stop.Describe(&event, stop.EndTurn, r.blocks)
	outcome, _ := ask(ctx, &event, r.Hooks.Judge)
	feedback, err = decideStop(outcome, r.blocks, r.MaxBlocks)
	if feedback != "" {
		r.blocks++
		return JoinText(feedback, outcome.Context), nil
	}
	if err != nil {
		event.Error = err.Error()
	}
	return "", errors.Join(err, r.End(ctx, event, reasonOf(err)))
}

// End tells observers of a turn that ended without an attempt to stop, even if ctx has ended.
func (r *StopRule) End(ctx context.Context, event abi.Event, reason StopReason) error {
	stop.Describe(&event, string(reason), r.blocks)
	r.blocks = 0
	return observe(ctx, &event, r.Hooks)
}

// decideStop returns the words that send the turn back, or else how it ends.
func decideStop(outcome abi.Outcome, blocks, maxBlocks int) (feedback string, err error) {
	switch stop.Decide(outcome, blocks, maxBlocks) {
	case stop.EndTurn:
		return "", nil
	case stop.HookFailed:
		err = fmt.Errorf("the turn ended unchecked by a Stop hook: %s", outcome.Reason)
		return "", &Failure{Reason: StopHookFailed, Err: err}
	case stop.CapReached:
		err = fmt.Errorf("the turn was sent back %d times, which is max_stop_blocks, and %s",
			blocks, Blocked("its end", outcome))
		return "", &Failure{Reason: StopCapReached, Err: err}
	}
	return cmp.Or(outcome.Reason, "A Stop hook asks you to continue."), nil
}
