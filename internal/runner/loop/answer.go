package loop

import (
	"context"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

// judge has hooks judge the call, and waits for a person if they ask for one.
func (u *toolUse) judge(
	ctx context.Context, name abi.EventName, hooks func(context.Context, *abi.Event) abi.Outcome,
) abi.Outcome {
	event := u.event(name)
	outcome := hooks(ctx, event)
	if outcome.AllowID != "" && !u.answerCounts(outcome) {
		outcome.AllowID = ""
	}
	if await := u.turn.Session.Await; await != nil && outcome.Decision == abi.Ask {
		outcome = await(ctx, event, outcome)
	}
	// Where somebody else approves calls, an answer lifts the hooks' objections and no more.
	u.allowed = u.allowed || outcome.Answer != nil && !u.agent.Settings().canAsk()
	return outcome
}

// answerCounts reports whether permissions would let the call run once a person has allowed it.
func (u *toolUse) answerCounts(outcome abi.Outcome) bool {
	input := u.call.Input
	if outcome.UpdatedInput != nil {
		input = outcome.UpdatedInput
	}
	ruling, _, _ := u.permission(input)
	return ruling != permit.Denied && (ruling != permit.NeedsPerson || u.agent.Settings().canAsk())
}

// blocked returns what the model is told of a hook's refusal, and tells the person how to lift it.
func (u *toolUse) blocked(outcome abi.Outcome) (refusal string) {
	refusal = headless.Blocked(theCall, outcome)
	if outcome.AllowID == "" {
		return refusal
	}
	advice := approval.ForPerson(outcome.AllowID)
	if doubt := u.agent.Settings().DoubtAnswers; doubt != nil && doubt() != nil {
		advice = "It cannot be let through in this run, since " + doubt().Error()
	} else {
		refusal = headless.JoinText(refusal, approval.ForModel(outcome.AllowID))
	}
	u.turn.Session.Output.Emit(headless.Warning{Text: "a hook blocked a call of " + u.call.Name + ". " + advice})
	return refusal
}
