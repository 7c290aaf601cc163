package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

// Liftable returns why no person can let the record's call through, or nil if one can.
func (r *Record) Liftable() error { return liftable(r.EventName, &r.Outcome) }

func liftable(event abi.EventName, outcome *abi.Outcome) error {
	switch {
	case !outcome.Decision.Stricter(abi.Allow):
		return errors.New("it was not blocked")
	case !approval.Retried(event):
		return fmt.Errorf("it is a %s event, and only a tool call or a prompt can be let through", event)
	case outcome.Failed || !slices.ContainsFunc(outcome.Hooks, abi.HookResult.Objects):
		return errors.New("a hook failed, so the call was never judged: mend the hook")
	}
	for _, hook := range outcome.Hooks {
		switch {
		case !hook.Objects() || hook.Overridable:
		case hook.Rule == abi.RuleSelfApproval:
			return errors.New("it would let the agent answer in your place")
		default:
			return fmt.Errorf("the hook %q is not overridable: ask whoever keeps that policy", hook.Name)
		}
	}
	return nil
}

// markOverridable completes the result of a hook that has objected, and has not failed.
func markOverridable(result *abi.HookResult, h *hook, behind []abi.HookResult) {
	result.Overridable = h.Overridable && result.Rule != abi.RuleSelfApproval
	for _, inner := range behind {
		if inner.Objects() {
			result.Behind = append(result.Behind, inner)
			result.Overridable = result.Overridable && inner.Overridable
		}
	}
}

// lift lets the call through if a person has allowed it, and otherwise gives it an id by which one can.
func (ev *evaluation) lift(record *Record) {
	lift := ev.engine.options.Lift
	if lift == nil || !ev.outcome.Decision.Stricter(abi.Allow) || record.Liftable() != nil {
		return
	}
	if answer := lift(ev.ctx, record); answer != nil {
		ev.letThrough(answer)
	} else if record.Call != "" {
		ev.outcome.AllowID = approval.ShortID(record.EventID)
	}
	hooks := record.Outcome.Hooks
	record.Outcome = ev.outcome
	record.Outcome.Hooks = hooks
}

// letThrough gives the outcome that the hooks would have given without their objections.
func (ev *evaluation) letThrough(answer *abi.Answer) {
	o := &ev.outcome
	o.Decision, o.Reason, o.Rule, o.Answer, o.UpdatedInput = abi.Pass, "", "", answer, ev.updatedInput
}

// liftAsRecorded repeats a person's answer in a replay, for the hooks and rules that it lifted.
func (ev *evaluation) liftAsRecorded(past *Record) {
	if past.Outcome.Answer == nil {
		return
	}
	unseen := func(now abi.HookResult) bool {
		return now.Objects() && !slices.ContainsFunc(past.Outcome.Hooks, func(then abi.HookResult) bool {
			return then.Objects() && then.Name == now.Name && then.Rule == now.Rule
		})
	}
	if liftable(past.EventName, &ev.outcome) == nil && !slices.ContainsFunc(ev.outcome.Hooks, unseen) {
		ev.letThrough(past.Outcome.Answer)
	}
}

// Rewritten returns the tool's input as hooks left it, or nil if none changed it. A blocked call's
// outcome lacks it.
func (r *Record) Rewritten() (input []byte) {
	for i, run := range r.Runs {
		if len(run.Verdict.UpdatedInput) > 0 && i < len(r.Outcome.Hooks) && r.Outcome.Hooks[i].Failure == "" {
			input = run.Verdict.UpdatedInput
		}
	}
	return input
}
