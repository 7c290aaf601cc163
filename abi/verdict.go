package abi

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Decision is a hook's opinion of an event. The empty decision is [Pass].
type Decision string

// The decisions, from the least strict to the strictest.
const (
	Pass  Decision = "pass"  // no opinion
	Allow Decision = "allow" // skip the approval
	Ask   Decision = "ask"   // let a person decide
	Block Decision = "block" // refuse; a guest may also write "deny"
)

// Known reports whether d is one of the four decisions.
func (d Decision) Known() bool { return d == Pass || d == Allow || d == Ask || d == Block }

// Stricter reports whether d outranks other.
func (d Decision) Stricter(other Decision) bool { return d.rank() > other.rank() }

func (d Decision) rank() int {
	switch d {
	case "", Pass:
		return 0
	case Allow:
		return 1
	case Ask:
		return 2
	}
	return 3
}

// Verdict is one hook's answer. The zero value passes.
type Verdict struct {
	Decision      Decision        `json:"decision,omitempty" jsonschema:"pass, allow, ask or block (deny is the same)."`
	Reason        string          `json:"reason,omitempty" jsonschema:"Why, for the model and for people."`
	Rule          string          `json:"rule,omitempty" jsonschema:"The id of the rule that decided, in at most 128 bytes."`
	Context       string          `json:"context,omitempty" jsonschema:"Text to add to what the model sees."`
	UpdatedInput  json.RawMessage `json:"updated_input,omitempty" jsonschema:"Replaces the whole of tool_input. Needs the rewrite grant."`
	UpdatedOutput *string         `json:"updated_output,omitempty" jsonschema:"Replaces the tool's result. Needs the rewrite grant."`
	// Behind is for a hook written in Go that stands for others, such as a server's: their results.
	Behind []HookResult `json:"-"`
}

// RuleSelfApproval is the rule of a block that keeps an agent from answering in a person's place.
// Nobody can lift it.
const RuleSelfApproval = "self-approval"

// WithRule returns the verdict with the id of the rule that decided it.
func (v Verdict) WithRule(id string) Verdict {
	v.Rule = id
	return v
}

// Strictest returns the strictest decision among verdicts, the first rule that gave it, and its
// reasons, one a line. A verdict that repeats an earlier one's reason or rule adds no line.
func Strictest(verdicts []Verdict) (decision Decision, reason, rule string) {
	if len(verdicts) == 1 && verdicts[0].Decision.Stricter(Pass) { // the usual case needs no allocation
		return verdicts[0].Decision, verdicts[0].Reason, verdicts[0].Rule
	}
	decision = Pass
	var reasons, rules []string
	for _, v := range verdicts {
		if v.Decision.Stricter(decision) {
			decision, reasons, rules, rule = v.Decision, nil, nil, ""
		}
		if v.Decision != decision || decision == Pass {
			continue
		}
		rule = cmp.Or(rule, v.Rule)
		repeats := slices.Contains(reasons, v.Reason) || v.Rule != "" && slices.Contains(rules, v.Rule)
		if v.Reason != "" && !repeats {
			reasons = append(reasons, v.Reason)
			rules = append(rules, v.Rule)
		}
	}
	return decision, strings.Join(reasons, "\n"), rule
}

// Outcome is the combined verdict of every hook that ran on an event.
type Outcome struct {
	Verdict
	// Failed says that a hook's failure counts against the event, and Reason then names it. On
	// Stop it does so without a block: the turn ends, and is not a success.
	Failed bool `json:"failed,omitempty"`
	// Error says why the input was not an event. The decision is then [Block].
	Error string       `json:"error,omitempty"`
	Hooks []HookResult `json:"hooks"`
	// AllowID is set on a block or an ask that a person can lift. It stands for the event's id.
	AllowID string `json:"allow_id,omitempty"`
	// Answer is set on a call that a person has let through, whose Hooks still show their
	// objections, and on the log's record of the answer itself.
	Answer *Answer `json:"answer,omitempty"`
}

// Answer is what a person said about a call that hooks blocked or asked about.
type Answer struct {
	// Decision is [Allow] or [Block].
	Decision Decision `json:"decision"`
	// EventID is that of the event which was blocked or asked about.
	EventID string `json:"event_id"`
	// By is the user's or the token's name, and empty if nobody answered.
	By string `json:"by,omitempty"`
	// Via is the way: terminal, browser or server. With nobody, it is timeout or interrupt.
	Via  string    `json:"via"`
	Time time.Time `json:"time"`
}

// HookResult is what one hook did with an event.
type HookResult struct {
	Name     string   `json:"name"`
	Decision Decision `json:"decision"`
	Reason   string   `json:"reason,omitempty"`
	Rule     string   `json:"rule,omitempty"`
	// Failure is set only when the hook failed. Reason then has the detail.
	Failure Failure `json:"failure,omitempty"`
	// Observed marks an observer, whose decision was not applied.
	Observed bool `json:"observed,omitempty"`
	// Overridable marks an objection that a person may lift.
	Overridable bool `json:"overridable,omitempty"`
	// Behind has the objections of the hooks that this one stands for.
	Behind []HookResult `json:"behind,omitempty"`
	Fuel   int64        `json:"fuel"`
	Micros int64        `json:"micros"`
}

// Objects reports whether an enforcing hook blocked or asked.
func (h HookResult) Objects() bool { return !h.Observed && h.Decision.Stricter(Allow) }

// Failure is the way in which a hook failed.
type Failure string

// The kinds of failure.
const (
	FailTimeout  Failure = "timeout"  // out of wall time
	FailFuel     Failure = "fuel"     // out of fuel
	FailMemory   Failure = "memory"   // out of memory or table space
	FailStack    Failure = "stack"    // calls nested too deeply
	FailTrap     Failure = "trap"     // a trap, a panic or a bad pointer
	FailExit     Failure = "exit"     // an exit status that is no verdict
	FailOutput   Failure = "output"   // wrote more than its limit
	FailVerdict  Failure = "verdict"  // an answer that is malformed or not granted
	FailLoad     Failure = "load"     // the module or its entry is unusable
	FailCanceled Failure = "canceled" // the caller gave up
	FailError    Failure = "error"    // a hook written in Go returned an error
)
