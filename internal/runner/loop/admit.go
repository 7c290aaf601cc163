package loop

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

// consent is how much approval a call needs.
type consent int

const (
	noConsent consent = iota
	hookConsent
	personConsent
)

const theCall = "The tool call"

// admit returns why the call may not run, or "". By then u.call holds the input that will run,
// which every enforcing hook and the policy have seen.
func (u *toolUse) admit(ctx context.Context) (refusal string) {
	ctx = approval.WithAttempt(ctx, &approval.Attempt{Doubt: u.agent.Settings().DoubtAnswers})
	outcome := u.judge(ctx, abi.PreToolUse, u.turn.Session.Dispatch)
	u.apply(outcome)
	needs, refusal := u.needs(outcome)
	refusal = u.orDeferred(refusal)
	if refusal != "" || needs == noConsent {
		return refusal
	}

	request := u.judge(ctx, abi.PermissionRequest, u.turn.Session.Dispatch)
	changed := u.apply(request)
	if changed && request.Decision != abi.Block {
		outcome, needs, refusal = u.judgeAgain(ctx)
		if refusal != "" {
			return refusal
		}
	}
	switch {
	case request.Decision == abi.Block:
		return u.blocked(request)
	case request.Decision == abi.Ask:
		outcome = request
	case needs == noConsent, needs == hookConsent && (request.Decision == abi.Allow || u.allowed):
		return ""
	}
	return u.askPerson(ctx, outcome)
}

// needs puts the PreToolUse hooks' outcome and the policy together.
func (u *toolUse) needs(outcome abi.Outcome) (needs consent, refusal string) {
	if outcome.Decision == abi.Block {
		return 0, u.blocked(outcome)
	}
	ruling, reason, badInput := u.permission(u.call.Input)
	switch {
	case ruling == permit.Denied:
		return 0, u.deny(reason + ".")
	case outcome.Decision == abi.Ask || ruling == permit.NeedsPerson:
		return personConsent, ""
	case outcome.Decision == abi.Allow || ruling == permit.Approved:
		return noConsent, ""
	case badInput != nil:
		// The tool will refuse this input unseen, so there is nothing to approve.
		return noConsent, ""
	}
	return hookConsent, ""
}

// permission is the policy's ruling on the call with this input.
func (u *toolUse) permission(input json.RawMessage) (ruling permit.Ruling, reason string, badInput error) {
	call := permit.Call{Tool: u.call.Name, Input: input, External: u.external != nil, Dir: u.dir}
	if !call.External {
		call.Access, badInput = u.agent.tools.Access(call.Tool, call.Input)
	}
	ruling, reason = u.agent.Settings().Policy.Check(call)
	return ruling, reason, badInput
}

func (s Settings) canAsk() bool { return s.Approver != nil && s.Policy.Mode != permit.DontAsk }

// askPerson asks for approval. outcome holds a hook's question, if one asked.
func (u *toolUse) askPerson(ctx context.Context, outcome abi.Outcome) (refusal string) {
	settings := u.agent.Settings()
	var reason string
	if outcome.Decision == abi.Ask {
		reason = outcome.Reason
	}
	outside, target := u.outOfBounds(), u.realPath()
	if !settings.canAsk() {
		if outcome.Decision == abi.Ask {
			u.denial = "a hook asks for approval, and there is nobody to ask: " + reason
			return u.blocked(outcome)
		}
		if outside != "" {
			return u.deny(outside + ".")
		}
		return u.deny("it needs approval, and there is nobody to ask. " +
			"The operator can approve it with --allowedTools or --yolo.")
	}

	notification := u.event(abi.Notification)
	notification.NotificationType = "permission_prompt"
	notification.Message = "The agent is waiting for approval to use " + u.call.Name
	u.turn.Session.Observe(ctx, notification)
	answer, err := settings.Approver(ctx, u.call, cmp.Or(reason, outside))
	switch {
	case err != nil:
		return u.deny("it needs approval, and no answer came: " + err.Error())
	case !answer.Allowed:
		if answer.Interrupt {
			u.agent.Halt(&headless.Failure{Reason: headless.Interrupted, Err: headless.ErrInterrupted})
		}
		return u.deny(cmp.Or(answer.Message, "approval was refused."))
	case answer.Input != nil && !gjson.ParseBytes(answer.Input).IsObject():
		return u.deny("its approval came with an input that is not a JSON object.")
	case answer.Input == nil || handedBack(u.call.Input, answer.Input):
		// The mode or the rules may have changed while the question was open.
		_, refusal = u.needs(abi.Outcome{})
		// So may a link in the path, and the answer is only for the file that was asked about.
		if refusal == "" && u.realPath() == target {
			u.noteApproval()
		}
		return refusal
	}
	u.call.Input = answer.Input
	_, _, refusal = u.judgeAgain(ctx)
	if refusal == "" {
		refusal = u.settled(u.judge(ctx, abi.PermissionRequest, u.turn.Session.Judge))
	}
	if refusal == "" {
		u.noteApproval()
	}
	return refusal
}

// outOfBounds says why the sandbox keeps a file tool from its target, or returns "".
func (u *toolUse) outOfBounds() string {
	if u.external != nil {
		return ""
	}
	return u.agent.tools.Refusal(u.call.Name, u.call.Input)
}

func (u *toolUse) realPath() string { return derive.RealPath(u.dir, u.call.Name, u.call.Input) }

func (u *toolUse) noteApproval() {
	if u.external == nil {
		u.agent.tools.Approve(u.call.Name, u.call.Input)
	}
}

// judgeAgain shows changed input to the PreToolUse hooks and the policy.
func (u *toolUse) judgeAgain(ctx context.Context) (outcome abi.Outcome, needs consent, refusal string) {
	outcome = u.judge(ctx, abi.PreToolUse, u.turn.Session.Judge)
	refusal = u.settled(outcome)
	if refusal == "" {
		needs, refusal = u.needs(outcome)
	}
	return outcome, needs, u.orDeferred(refusal)
}

// settled refuses a call that is blocked, or rewritten once more, after its input was approved.
func (u *toolUse) settled(outcome abi.Outcome) (refusal string) {
	changed := u.apply(outcome)
	switch {
	case outcome.Decision == abi.Block:
		return u.blocked(outcome)
	case changed:
		return u.deny("its input was changed for approval, and then a hook changed it again.")
	}
	return ""
}

// apply takes over an outcome's context and input, and reports whether the input changed.
func (u *toolUse) apply(outcome abi.Outcome) bool {
	if !strings.Contains(u.context, outcome.Context) {
		u.context = headless.JoinText(u.context, outcome.Context)
	}
	if len(outcome.UpdatedInput) == 0 {
		return false
	}
	changed := !plainjson.Same(u.call.Input, outcome.UpdatedInput)
	u.call.Input = outcome.UpdatedInput
	return changed
}

// deny notes a refusal that is not a hook's, and returns what the model is told.
func (u *toolUse) deny(reason string) (refusal string) {
	u.denial = reason
	return theCall + " was denied: " + reason
}

// handedBack reports whether an SDK's answer is the input that it was asked about. JavaScript
// rounds large integers on the way, which must not change the call.
func handedBack(asked, answer []byte) bool {
	var rounded any
	if json.Unmarshal(asked, &rounded) != nil {
		return false
	}
	spelt, _ := json.Marshal(rounded)
	return plainjson.Same(answer, asked) || plainjson.Same(answer, spelt)
}
