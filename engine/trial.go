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

// trial is one event on its way through the hooks.
type trial struct {
	ctx     context.Context
	engine  *Engine
	started time.Time
	// event changes with each rewrite, and original is what the first hook saw.
	event    event
	original []byte
	outcome  abi.Outcome
	// failures has the reasons of the failures that count against the event.
	failures string

	standIn StandIn
	replay  *replay

	recording bool
	runs      []Run
	clipped   bool
	// outage says that a hook's last failure is a receiver's, or will pass, and not its own.
	outage bool

	// call is reused by one hook after another.
	call call
	// buffer holds the stamped event, and is reused by one trial after another.
	buffer []byte
}

// Without reuse, a large event's copy and its collection cost more than a small guest's call.
var idleTrials = sync.Pool{New: func() any { return new(trial) }}

// newTrial starts a trial, which the caller ends. Nothing may keep its event beyond that.
func (e *Engine) newTrial(ctx context.Context, v event, recording bool) *trial {
	t := idleTrials.Get().(*trial)
	t.ctx, t.engine, t.started, t.event, t.recording = ctx, e, time.Now(), v, recording
	t.buffer = t.event.stamp(t.started, t.buffer)
	t.original = t.event.raw
	t.outcome.Decision, t.outcome.Hooks = abi.Pass, []abi.HookResult{}
	return t
}

func (t *trial) end() {
	const keptBuffer = 1 << 20
	if cap(t.buffer) <= keptBuffer {
		*t = trial{buffer: t.buffer}
		idleTrials.Put(t)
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

func (t *trial) judge() {
	r := t.event.route
	t.runRewriters(r.rewriters)
	for _, h := range r.judges {
		if t.matches(h) {
			t.combine(t.ask(h, false))
		}
	}
	if t.outcome.Decision == abi.Block {
		t.outcome.UpdatedInput, t.outcome.UpdatedOutput = nil, nil
	} else if t.outcome.Failed {
		t.outcome.Decision, t.outcome.Reason = abi.Pass, t.failures
	}
}

// runRewriters settles the input. A rewriter that ran before the last change runs once more,
// so that every hook has judged what will really run.
func (t *trial) runRewriters(rewriters []*hook) {
	answers := make([]answer, len(rewriters))
	lastChange := 0
	for i, h := range rewriters {
		if !t.matches(h) {
			continue
		}
		if answers[i] = t.ask(h, false); answers[i].rewritten != nil {
			t.event.raw, lastChange = answers[i].rewritten, i
			t.outcome.UpdatedInput, t.outcome.UpdatedOutput = answers[i].UpdatedInput, answers[i].UpdatedOutput
		}
	}
	for i, h := range rewriters {
		// An objection stands, but consent to an earlier input does not.
		if i < lastChange && answers[i].Decision != abi.Block {
			earlier := answers[i]
			answers[i] = answer{}
			if t.matches(h) {
				answers[i] = t.askAgain(h, rewriters[lastChange])
			}
			if earlier.Decision == abi.Ask && earlier.Decision.Stricter(answers[i].Decision) {
				answers[i].Decision, answers[i].Reason = earlier.Decision, earlier.Reason
			}
			answers[i].Context = cmp.Or(answers[i].Context, earlier.Context)
		}
		t.combine(answers[i])
	}
}

func (t *trial) askAgain(h, lastRewriter *hook) answer {
	again := t.ask(h, false)
	if again.rewritten != nil && again.Decision != abi.Block {
		again.Decision = abi.Block
		again.Reason = fmt.Sprintf("hooks %q and %q keep rewriting each other's result: make one of them accept the other's", h.Name, lastRewriter.Name)
		result := &t.outcome.Hooks[len(t.outcome.Hooks)-1]
		result.Decision, result.Reason = again.Decision, again.Reason
	}
	return again
}

func (t *trial) matches(h *hook) bool { return h.filter.matches(&t.event, t.engine.options.Dir) }

func (t *trial) combine(a answer) {
	o := &t.outcome
	o.Context = joinLines(o.Context, a.Context)
	switch {
	case a.Decision.Stricter(o.Decision):
		o.Decision, o.Reason = a.Decision, a.Reason
	case a.Decision == o.Decision && o.Decision != abi.Pass:
		o.Reason = joinLines(o.Reason, a.Reason)
	}
	if a.failed {
		o.Failed, t.failures = true, joinLines(t.failures, a.Reason)
	}
}

func joinLines(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n" + b
}

// runAll runs the enforcing hooks, and then the observers.
func (t *trial) runAll() {
	t.judge()
	t.observe(t.engine.matching(&t.event, t.event.route.observers))
}

// observe runs observers on the spot.
func (t *trial) observe(observers []*hook) {
	if len(observers) > 0 {
		t.event.raw = t.observedEvent()
	}
	for _, h := range observers {
		t.ask(h, true)
	}
}

// observedEvent masks a blocked event, whose secret may be the very reason for the block.
func (t *trial) observedEvent() []byte {
	if t.outcome.Decision != abi.Block {
		return t.event.raw
	}
	return t.engine.masker(t.ctx).JSON(t.event.raw)
}

// ask runs one hook, and lists its result.
func (t *trial) ask(h *hook, observing bool) answer {
	c := t.newCall(h)
	var verdict abi.Verdict
	err := t.event.unmatched
	if err == nil || observing {
		verdict, err = c.run()
	}
	result := abi.HookResult{Name: h.Name, Observed: observing, Fuel: c.fuel, Micros: time.Since(c.started).Microseconds()}
	var a answer
	if err == nil {
		a, err = t.admit(h, verdict)
	}
	if err != nil {
		result.Failure = failureKind(err)
		a = t.failure(h, result.Failure, err)
		t.outage = c.outage || errors.Is(err, ErrOutage) || result.Failure == abi.FailLoad || result.Failure == abi.FailCanceled
	}
	result.Decision, result.Reason = a.Decision, a.Reason
	t.outcome.Hooks = append(t.outcome.Hooks, result)
	if t.recording {
		c.tape.Verdict = verdict
		t.runs, t.clipped = append(t.runs, c.tape), t.clipped || c.clipped
	}
	return a
}

// admit applies the hook's grants and the event's powers to a verdict.
func (t *trial) admit(h *hook, verdict abi.Verdict) (answer, error) {
	spec := &t.event.route.spec
	a := answer{Verdict: verdict}
	var err error
	if a.rewritten, err = t.rewrite(h, verdict); err != nil {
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

func (t *trial) failure(h *hook, kind abi.Failure, err error) answer {
	detail := err.Error()
	if h.Labelled && kind != abi.FailLoad {
		detail = fmt.Sprintf("%q", detail) // a panic's message is the hook's own words too
	}
	a := answer{Verdict: abi.Verdict{Decision: abi.Pass, Reason: fmt.Sprintf("hook %q failed (%s): %s", h.Name, kind, detail)}}
	effect := t.event.route.spec.OnFailure
	// A call that was cut short was not judged, whatever the hook's own failures may mean.
	if h.OnFailure == abi.Pass && kind != abi.FailCanceled {
		return a
	}
	if a.failed = effect == abi.FailureBlocks || effect == abi.FailureEndsTurn; effect == abi.FailureBlocks {
		a.Decision = abi.Block
	}
	return a
}

func (t *trial) record() *Record {
	v := &t.event
	record := &Record{
		Time: t.started, Tenant: t.engine.options.Tenant,
		EventID: string(v.id), EventName: v.route.spec.Name, SessionID: string(v.session), ToolName: string(v.tool),
		Event: bytes.Clone(t.original), Outcome: t.outcome, Runs: t.runs, Clipped: t.clipped,
		secrets: t.engine.secretValues(t.ctx),
	}
	record.Outcome.Hooks = slices.Clone(t.outcome.Hooks)
	if t.replay != nil {
		record.Diverged = t.replay.diverged
	}
	return record
}
