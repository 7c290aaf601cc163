package bridge

import (
	"cmp"
	"context"

	"github.com/wasmhooks/wasmhooks/abi"
)

// subagent is what the start of one has said, for a host whose later events do not repeat it.
type subagent struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Session string `json:"session"`
}

// identifySubagent fills in which subagent an event comes from. It reports whether hooks should see
// the event: a subagent has no session or turn of its own, and its end is a SubagentStop. A database
// that fails costs the identity, and no verdict.
func (x *exchange) identifySubagent(ctx context.Context) (relevant bool) {
	e := &x.event
	if x.child != "" {
		// The child's session is not its parent's, so the key cannot have either.
		key := "subagent/" + x.host.name + "/" + digest(x.child)
		var known subagent
		if e.Name == abi.SubagentStart {
			_ = x.Sessions.Save(ctx, key, encode(subagent{e.SubagentID, e.SubagentType, e.SessionID}))
		} else if loadKey(ctx, x.Sessions, key, &known) == nil && known.ID != "" {
			e.SubagentID, e.SubagentType, e.SessionID = known.ID, known.Type, known.Session
		}
	}
	ownLifecycle := e.Name == abi.SessionStart || e.Name == abi.Stop || e.Name == abi.SessionEnd
	return e.SubagentID == "" || !ownLifecycle
}

// subagentStop applies the Stop rule, with a count for each subagent. Observers see every attempt.
func (x *exchange) subagentStop(ctx context.Context) (ruling, error) {
	topic := "blocks-" + digest(x.event.SubagentID)
	event := x.event
	if err := x.load(ctx, x.Sessions, topic, &event.StopBlocks); err != nil {
		return ruling{}, err
	}
	event.StopHookActive = event.StopHookActive || event.StopBlocks > 0
	encoded, err := x.encode(&event, x.payload)
	if err != nil {
		return ruling{}, err
	}
	outcome, err := x.hooks.Dispatch(ctx, encoded)
	if err != nil {
		return ruling{}, err
	}
	v, ending := x.stopRuling("the subagent", outcome, event.StopBlocks)
	if ending == "" && x.kind.ending != "" {
		return ruling{notice: prefix + "the subagent cannot be sent back. A hook says: " + v.reason}, nil
	}
	if cmp.Or(ending, x.kind.ending) == "" {
		return v, x.save(ctx, x.Sessions, topic, event.StopBlocks+1)
	}
	if event.StopBlocks > 0 {
		err = x.Sessions.Save(ctx, x.key(topic), nil)
	}
	return v, err
}
