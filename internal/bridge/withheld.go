package bridge

import (
	"cmp"
	"context"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// toolBatch is Claude Code's last event before it sends tools' results to the model. Hooks never
// see it. The output of a tool that failed cannot be replaced, so ending the turn here is the only
// way to keep it from the model: the same answer to PostToolUseFailure is ignored.
const toolBatch = "PostToolBatch"

const withheldAdvice = "A hook withheld or masked the output of a tool that failed, which Claude Code cannot do. " +
	"The model has not seen it, but going on in this conversation sends it: use /rewind or /clear, unless it is harmless."

func (h *Host) canHalt() bool {
	_, has := h.event(toolBatch)
	return has
}

func withheldTopic(toolUseID string) string { return "withheld-" + digest(toolUseID) }

// failedCall judges a tool's failure, and notes for [exchange.batch] if its output must not be sent.
func (x *exchange) failedCall(ctx context.Context) (ruling, error) {
	v, err := x.toolCall(ctx)
	_, replaced := v.withoutAsk().replacement()
	withheld := replaced || err != nil || ctx.Err() != nil
	if !withheld || !x.host.canHalt() {
		return v, err
	}
	return v.noting(x.save(context.WithoutCancel(ctx), x.Sessions, withheldTopic(x.event.ToolUseID), true)), err
}

// batch ends the turn if hooks withheld the output of one of its calls.
func (x *exchange) batch(ctx context.Context) ruling {
	var halt bool
	for _, id := range x.EndedCalls() {
		if takeNote[bool](ctx, x, withheldTopic(id)) {
			halt = true
		}
	}
	if !halt {
		return ruling{}
	}
	v := ruling{halt: prefix + "the turn ends. " + withheldAdvice}
	// No Stop follows. A subagent's end is not that of the person's turn.
	if x.event.SubagentID != "" {
		return v
	}
	var t turn
	forgot := x.load(ctx, x.Sessions, "turn", &t)
	unsaved := x.save(ctx, x.Sessions, "halted", true)
	return v.noting(cmp.Or(forgot, unsaved, x.observeStop(ctx, &t, x.bareStop(), stop.Failed)))
}

// afterHalt refuses the first prompt after [exchange.batch] ended a turn, since a headless run
// does not show why it did. The note outlives the session's end, which each such run has.
func (x *exchange) afterHalt(ctx context.Context) (v ruling, refused bool) {
	if !x.host.canHalt() || !takeNote[bool](ctx, x, "halted") {
		return v, false
	}
	return ruling{decision: abi.Block, reason: prefix + withheldAdvice + " To go on here, send the prompt again."}, true
}

// takeNote returns a note, or nothing, and removes it. A database that fails has had its warning
// when the note was to be stored.
func takeNote[T comparable](ctx context.Context, x *exchange, topic string) T {
	var note, none T
	_ = x.load(ctx, x.Sessions, topic, &note)
	if note != none {
		_ = x.Sessions.Save(ctx, x.key(topic), nil)
	}
	return note
}
