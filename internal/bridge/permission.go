package bridge

import (
	"context"

	"github.com/wasmhooks/wasmhooks/abi"
)

// confirmApproval shows the PreToolUse hooks a call that v approves on PermissionRequest, since no
// host does. They must judge a rewritten input, and only a person may answer the organisation's ask.
func (x *exchange) confirmApproval(ctx context.Context, c call, v ruling) (ruling, error) {
	approves := x.event.Name == abi.PermissionRequest && v.decision == abi.Allow
	if !approves || v.input == nil && !x.Machine.organisationJudges(abi.PreToolUse) {
		return v, nil
	}
	event := x.callEvent(c, nil)
	event.Name = abi.PreToolUse
	if v.input != nil {
		event.ToolInput = v.input
	}
	encoded, err := x.encode(&event, x.payload)
	if err != nil {
		return ruling{}, err
	}
	outcome, err := x.hooks.Judge(ctx, encoded)
	again := x.ruleOn(ctx, &event, outcome)
	objects := again.decision.Stricter(abi.Allow)
	switch {
	case v.input == nil && objects:
		v.decision, v.reason = abi.Ask, again.reason
	case objects:
		v = ruling{decision: abi.Block, reason: again.reason, hints: again.hints}
	case v.input != nil && again.input != nil:
		v = ruling{decision: abi.Block, reason: "the input was changed for approval, and then a hook changed it again"}
	}
	return v, err
}
