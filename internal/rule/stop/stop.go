// Package stop holds the rule for the end of a turn. The enforcing hooks judge every attempt to
// stop. A block sends the turn back, up to a cap, and a hook that fails never does. Observers get
// one Stop a turn, the last, and get it masked if a hook has objected to the turn.
package stop

import (
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

// The values of stop_reason that do not depend on the agent.
const (
	EndTurn     = "end_turn"
	Failed      = "error"
	Interrupted = "interrupted"

	PromptBlocked = "prompt_blocked"
	CallBlocked   = "llm_call_blocked"
	HookStopped   = "hook_stopped"
	CapReached    = "stop_cap_reached"
	HookFailed    = "stop_hook_failed"
)

// Decide returns the reason for which the turn ends, or "" if it is sent back. outcome is the
// enforcing hooks' on an attempt to stop, and blocks counts the turn's earlier blocks.
func Decide(outcome abi.Outcome, blocks, maxBlocks int) (reason string) {
	switch {
	case outcome.Failed || outcome.Error != "":
		return HookFailed
	case !outcome.Decision.Stricter(abi.Ask):
		return EndTurn
	case blocks >= maxBlocks:
		return CapReached
	}
	return ""
}

// Describe fills in a Stop event's own fields.
func Describe(event *abi.Event, reason string, blocks int) {
	event.Name, event.StopReason, event.StopBlocks = abi.Stop, reason, blocks
	event.StopHookActive = event.StopHookActive || blocks > 0
}

// ByHook reports whether reason says that a hook ended the turn.
func ByHook(reason string) bool {
	switch reason {
	case PromptBlocked, CallBlocked, HookStopped, CapReached, HookFailed:
		return true
	}
	return false
}

// WasBlocked reports whether observers must get a Stop event masked. An earlier block counts too,
// since the last attempt may still hold the text that was blocked.
func WasBlocked(event []byte) bool {
	return ByHook(gjson.GetBytes(event, "stop_reason").Str) || gjson.GetBytes(event, "stop_blocks").Int() > 0
}
