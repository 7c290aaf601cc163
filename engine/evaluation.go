package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
)

// evaluation is one event on its way through the hooks.
type evaluation struct {
	ctx     context.Context
	engine  *Engine
	started time.Time
	// event changes with each rewrite.
	event   event
	outcome abi.Outcome
	// failures has the reasons of the failures that count against the event.
	failures string
	// bound says that a Binding hook has blocked.
	bound bool
	// decided holds the verdicts that did more than pass.
	decided []abi.Verdict
	// updatedInput is the rewrite that a block has taken out of the outcome.
	updatedInput []byte

	standIn StandIn
	replay  *replay

	recording bool
	runs      []Run
	clipped   bool
	// outage says that a hook's last failure is a receiver's, or will pass, and not its own.
	outage bool

	shell shellState

	// call is reused by one hook after another.
	call call
	// buffer holds the stamped event, and is reused by one evaluation after another.
	buffer []byte
}

// Without reuse, a large event's copy and its collection cost more than a small guest's call.
var idleEvaluations = sync.Pool{New: func() any { return new(evaluation) }}

// newEvaluation starts an evaluation, which the caller ends. Nothing may keep its event beyond that.
func (e *Engine) newEvaluation(ctx context.Context, v event, recording bool) *evaluation {
	ev := idleEvaluations.Get().(*evaluation)
	ev.ctx, ev.engine, ev.started, ev.event, ev.recording = ctx, e, time.Now(), v, recording
	ev.buffer = ev.event.stamp(ev.started, ev.buffer)
	ev.event.original = ev.event.raw
	ev.outcome.Decision, ev.outcome.Hooks = abi.Pass, []abi.HookResult{}
	return ev
}

func (ev *evaluation) end() {
	const keptBuffer = 1 << 20
	if cap(ev.buffer) <= keptBuffer {
		*ev = evaluation{buffer: ev.buffer}
		idleEvaluations.Put(ev)
	}
}

// answer is a hook's verdict after the grants and the event table have had their say.
type answer struct {
	abi.Verdict
	// failed says that the hook's failure counts against the event.
	failed bool
	// rewritten is the event after the verdict's change, if it made one.
	rewritten []byte
}

func (ev *evaluation) judge() {
	r := ev.event.route
	ev.event.dropOutcome()
	ev.runRewriters(r.rewriters)
	for _, h := range r.judges {
		if ev.matches(h) {
			ev.combine(ev.ask(h, false))
		}
	}
	ev.outcome.Decision, ev.outcome.Reason, ev.outcome.Rule = abi.Strictest(ev.decided)
	ev.updatedInput = ev.outcome.UpdatedInput
	if ev.outcome.Decision == abi.Block {
		ev.outcome.UpdatedInput, ev.outcome.UpdatedOutput = nil, nil
		if ev.bound && r.spec.OnFailure == abi.FailureEndsTurn {
			ev.outcome.Failed = false
		}
	} else if ev.outcome.Failed {
		ev.outcome.Decision, ev.outcome.Reason, ev.outcome.Rule = abi.Pass, ev.failures, ""
	}
}

// runRewriters settles the input. A rewriter that ran before the last change runs once more,
// so that every hook has judged what will really run.
func (ev *evaluation) runRewriters(rewriters []*hook) {
	answers := make([]answer, len(rewriters))
	lastChange := 0
	for i, h := range rewriters {
		if !ev.matches(h) {
			continue
		}
		answers[i] = ev.ask(h, false)
		if answers[i].rewritten != nil {
			ev.event.raw, lastChange = answers[i].rewritten, i
			ev.outcome.UpdatedInput, ev.outcome.UpdatedOutput = answers[i].UpdatedInput, answers[i].UpdatedOutput
		}
	}
	for i, h := range rewriters {
		// An objection stands, but consent to an earlier input does not.
		if i < lastChange && answers[i].Decision != abi.Block {
			earlier := answers[i]
			answers[i] = answer{}
			if ev.matches(h) {
				answers[i] = ev.askAgain(h, rewriters[lastChange])
			}
			if earlier.Decision == abi.Ask && earlier.Decision.Stricter(answers[i].Decision) {
				answers[i].Decision, answers[i].Reason, answers[i].Rule = earlier.Decision, earlier.Reason, earlier.Rule
			}
			answers[i].Context = cmp.Or(answers[i].Context, earlier.Context)
		}
		ev.combine(answers[i])
	}
}

func (ev *evaluation) askAgain(h, lastRewriter *hook) answer {
	again := ev.ask(h, false)
	if again.rewritten != nil && again.Decision != abi.Block {
		again.Decision, again.Rule = abi.Block, ""
		again.Reason = fmt.Sprintf("hooks %q and %q keep rewriting each other's result: "+
			"make one of them accept the other's", h.Name, lastRewriter.Name)
		result := &ev.outcome.Hooks[len(ev.outcome.Hooks)-1]
		result.Decision, result.Reason, result.Rule, result.Overridable = again.Decision, again.Reason, "", false
	}
	return again
}

func (ev *evaluation) matches(h *hook) bool {
	return h.filter.matches(&ev.event, ev.engine.options.Dir)
}

func (ev *evaluation) combine(a answer) {
	o := &ev.outcome
	o.Context = joinLines(o.Context, a.Context)
	if a.Decision.Stricter(abi.Pass) {
		ev.decided = append(ev.decided, a.Verdict)
	}
	if a.failed {
		o.Failed, ev.failures = true, joinLines(ev.failures, a.Reason)
	}
}

func joinLines(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n" + b
}

// runAll runs the enforcing hooks, and then the observers.
func (ev *evaluation) runAll() {
	ev.judge()
	ev.observe(ev.observers())
}

// observe runs observers on the spot.
func (ev *evaluation) observe(observers []*hook) {
	if len(observers) > 0 {
		ev.event.raw = ev.observedEvent()
	}
	for _, h := range observers {
		ev.ask(h, true)
	}
}

// observedEvent masks an event that a hook has objected to, since its secret may be the very reason. A
// person who lets it through to the tool has not let it go to the observers.
func (ev *evaluation) observedEvent() []byte {
	if !ev.outcome.Decision.Stricter(abi.Allow) && ev.outcome.Answer == nil {
		return ev.event.raw
	}
	return ev.engine.masker(ev.ctx).JSON(ev.event.raw)
}

// ask runs one hook, and lists its result.
func (ev *evaluation) ask(h *hook, observing bool) answer {
	c := ev.newCall(h)
	var verdict abi.Verdict
	err := ev.event.unmatched
	if err == nil || observing {
		verdict, err = c.run()
	}
	micros := time.Since(c.started).Microseconds()
	result := abi.HookResult{Name: h.Name, Observed: observing, Fuel: c.fuel, Micros: micros}
	var a answer
	if err == nil {
		a, err = ev.admit(h, verdict)
	}
	if err != nil {
		result.Failure = failureKind(err)
		a = ev.failure(h, result.Failure, err)
		ev.outage = c.outage || errors.Is(err, ErrOutage) ||
			result.Failure == abi.FailLoad || result.Failure == abi.FailCanceled
	}
	result.Decision, result.Reason, result.Rule = a.Decision, a.Reason, a.Rule
	if err == nil && result.Objects() {
		markOverridable(&result, h, verdict.Behind)
		ev.bound = ev.bound || h.Binding && !observing && a.Decision == abi.Block
	}
	ev.outcome.Hooks = append(ev.outcome.Hooks, result)
	if ev.recording {
		c.tape.Verdict = verdict
		ev.runs = append(ev.runs, c.tape)
		ev.clipped = ev.clipped || c.clipped
	}
	return a
}

// admit applies the hook's grants and the event's powers to a verdict.
func (ev *evaluation) admit(h *hook, verdict abi.Verdict) (answer, error) {
	spec := &ev.event.route.spec
	a := answer{Verdict: verdict}
	var err error
	a.rewritten, err = ev.rewrite(h, verdict)
	if err != nil {
		return a, err
	}
	a.Decision = cmp.Or(a.Decision, abi.Pass)
	if spec.Power == abi.Advised || a.Decision == abi.Allow && spec.Approves && !h.Grant.Approve {
		a.Decision = abi.Pass
	}
	if h.Labelled {
		a.Reason, a.Context = label(h, a.Reason), label(h, a.Context)
	}
	switch {
	case a.Reason != "":
	case a.Decision == abi.Block:
		a.Reason = fmt.Sprintf("blocked by hook %q", h.Name)
	case a.Decision == abi.Ask:
		a.Reason = fmt.Sprintf("hook %q asks for a person's approval", h.Name)
	}
	return a, nil
}

func label(h *hook, words string) string {
	if words == "" {
		return ""
	}
	return fmt.Sprintf("The project's hook %q says: %q", h.Name, words)
}

func (ev *evaluation) failure(h *hook, kind abi.Failure, err error) answer {
	detail := err.Error()
	if h.Labelled && kind != abi.FailLoad {
		detail = fmt.Sprintf("%q", detail) // a panic's message is the hook's own words too
	}
	reason := fmt.Sprintf("hook %q failed (%s): %s", h.Name, kind, detail)
	a := answer{Verdict: abi.Verdict{Decision: abi.Pass, Reason: reason}}
	effect := ev.event.route.spec.OnFailure
	// A call that was cut short was not judged, whatever the hook's own failures may mean.
	if h.OnFailure == abi.Pass && kind != abi.FailCanceled && kind != abi.FailLoad {
		return a
	}
	a.failed = effect == abi.FailureBlocks || effect == abi.FailureEndsTurn
	if effect == abi.FailureBlocks {
		a.Decision = abi.Block
	}
	return a
}

func (ev *evaluation) record() *Record {
	v := &ev.event
	record := &Record{
		Time: ev.started, Tenant: ev.engine.options.Tenant,
		EventID: string(v.id), EventName: v.route.spec.Name, SessionID: string(v.session), ToolName: string(v.tool),
		Event: bytes.Clone(v.original), Outcome: ev.outcome, Runs: ev.runs, Clipped: ev.clipped,
		secrets: ev.engine.Secrets(ev.ctx),
	}
	record.Outcome.Hooks = slices.Clone(ev.outcome.Hooks)
	if ev.replay != nil {
		record.Diverged = ev.replay.diverged
	}
	return record
}
