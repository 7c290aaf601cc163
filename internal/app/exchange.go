package app

import (
	"context"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/hold"
)

// Exchange is the dispatcher for one request of another agent's session. It is not safe for
// concurrent use.
type Exchange struct {
	session
	name abi.EventName
	// calls are those that the request asks about.
	calls []hold.Call
}

// Exchange starts on a request, whose event has this name. The caller shows the notices of
// [Exchange.Current] to the person, and calls [Exchange.Answered] before the host has its answer.
func (a *App) Exchange(sessionID string, name abi.EventName) *Exchange {
	return &Exchange{session: session{app: a, id: sessionID}, name: name}
}

// Current returns the configuration in force, and what the person should be told at this event.
func (x *Exchange) Current(ctx context.Context) (loaded *config.Config, notice error) {
	current, err := x.acquire(ctx)
	if err != nil {
		return x.app.Config(), nil // the event is refused with this error
	}
	defer current.Release()
	var notices []error
	if x.name == abi.SessionStart {
		// A broken observer or a warning refuses nothing, so this is the only place where it shows.
		notices = slices.Clone(current.problems)
		for _, warning := range current.config.Warnings {
			notices = append(notices, errors.New(warning))
		}
	}
	remind := x.name == abi.SessionStart || x.name == abi.UserPromptSubmit || x.name == abi.Stop
	x.update(func(state *hold.Session) {
		for _, text := range state.Notices(x.name == abi.PreToolUse, remind) {
			notices = append(notices, errors.New(text))
		}
	})
	return current.config, errors.Join(notices...)
}

// waitingTools are those of Claude Code that only wait: for the person, or for a subagent, whose own
// calls are reported.
var waitingTools = []string{"AskUserQuestion", "ExitPlanMode", "Agent", "Task"}

// Dispatch notes the calls that the request asks about.
func (x *Exchange) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	if x.name == abi.PreToolUse || x.name == abi.PermissionRequest {
		call, changes := callIn(event)
		waits := slices.Contains(waitingTools, call.Tool) && gjson.GetBytes(event, "host").Str == "claude-code"
		if changes && !waits {
			x.calls = append(x.calls, call)
		}
	}
	return x.session.Dispatch(ctx, event)
}

// Answered notes which calls are in progress from now on. refused says that the answer stops what
// the host was about to do, and ended has the ids of calls that the request says are over.
func (x *Exchange) Answered(refused bool, ended []string) {
	x.update(func(state *hold.Session) {
		for _, call := range x.calls {
			switch {
			case x.name == abi.PreToolUse && !refused:
				state.Begin(call)
			case x.name == abi.PermissionRequest && refused:
				state.Refused(call)
			}
		}
		for _, id := range ended {
			state.End(hold.Call{ID: id})
		}
		if x.name == abi.Stop && !refused {
			state.EndAll()
		}
	})
}
