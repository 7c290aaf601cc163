package author

import (
	"context"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// Try runs an event through the modules among options.Hooks, observers too, with no outside effects, and
// returns the masked record. Their state starts empty, and their other host calls are refused. Programs
// and hooks written in Go are left out.
func Try(ctx context.Context, options engine.Options, event []byte) (*engine.Record, error) {
	hasEffects := func(hook engine.Hook) bool { return hook.Command != nil || hook.Func != nil }
	options.Hooks = slices.DeleteFunc(slices.Clone(options.Hooks), hasEffects)
	options.State, options.Outbox, options.Recorder = nil, nil, nil
	options.KeepBroken, options.HoldDeliveries = true, true
	running, err := engine.New(ctx, options)
	if err != nil {
		return nil, err
	}
	defer closeEngine(context.WithoutCancel(ctx), running)
	calls := cannedCalls{state: engine.NewMemoryState()}
	record, err := running.Evaluate(ctx, event, func(hook engine.HookID, call abi.Call) abi.Reply {
		if call.Op == abi.OpGet || call.Op == abi.OpSet || call.Op == abi.OpAdd {
			return calls.useState(hook, call)
		}
		return abi.Reply{Error: "an event that is only tried makes no " + string(call.Op) + " call"}
	})
	if err != nil {
		return nil, err
	}
	record.Mask()
	return record, nil
}
