package bridge

import (
	"context"
	"strings"
	"sync"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

// maxObjectedCalls bounds the parts of a host's call, such as a patch's files, that one answer adds.
const maxObjectedCalls = 32

// entryName tells this entry in the host's settings from another that gets the same payload.
func (x *exchange) entryName() string {
	if x.Machine == nil {
		return ""
	}
	return x.installedFor.name + " " + strings.Join(x.Machine.Entry.Flags(), " ")
}

// attempt makes calls, which stand for one of the host's, share a person's answer.
func (x *exchange) attempt(ctx context.Context, calls []call) context.Context {
	attempt := &approval.Attempt{Entry: x.entryName()}
	if len(calls) > 1 {
		attempt.Whole = sync.OnceValue(func() string {
			var parts []string
			for _, c := range calls {
				event := x.callEvent(c, nil)
				part, _ := x.encode(&event, nil) // judging it reports a fault
				parts = append(parts, approval.Call(part, nil))
			}
			return approval.Digest(parts)
		})
	}
	return approval.WithAttempt(ctx, attempt)
}

// ruleOn waits for a person if outcome asks for one and a goal wants that, and says how to lift a block.
func (x *exchange) ruleOn(ctx context.Context, event *abi.Event, outcome abi.Outcome) ruling {
	if outcome.Decision == abi.Ask && event.AskWaits {
		outcome = x.Ask(ctx, app.Question{Event: *event, Outcome: outcome, Hooks: x.hooks, Timeout: x.askTimeout(ctx)})
		if outcome.Answer != nil {
			outcome.Decision = abi.Allow // the person has approved it, and the host has nobody to ask
		}
	}
	v := rulingOf(outcome)
	v.lifted = outcome.Answer != nil
	switch id := outcome.AllowID; {
	case id == "":
	case x.Machine == nil:
		v.hints.Model = approval.OnServer(id)
	case event.Name == abi.UserPromptSubmit && x.host.name != "hermes": // only the person reads the reason
		v.hints.Model = approval.ForPerson(id)
	default:
		v.hints.Model = approval.ForModel(id)
		v.hints.Person = prefix + "a hook blocked this call. " + approval.ForPerson(id)
	}
	return v
}

// hints say how to lift a block: after its reason, and where the host has a message for the person.
type hints struct{ Model, Person string }

// message is all that the person should see beside the decision.
func (v ruling) message() string {
	if v.decision == abi.Block {
		return lines(v.hints.Person, v.notice)
	}
	return v.notice
}
