package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// Dispatch runs the enforcing hooks on event, a JSON object, and queues it for its observers. A
// hook's failure is part of the outcome. An error means that the input was no event
// ([ErrBadEvent]) or could not be queued, and comes with an outcome that blocks. The engine does
// not keep event.
func (e *Engine) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	return e.dispatch(ctx, event, true)
}

// Judge is [Engine.Dispatch] without the observers.
func (e *Engine) Judge(ctx context.Context, event []byte) (abi.Outcome, error) {
	return e.dispatch(ctx, event, false)
}

func (e *Engine) dispatch(ctx context.Context, raw []byte, observe bool) (abi.Outcome, error) {
	v, err := e.receive(ctx, raw)
	if err != nil {
		return Refusal(err), err
	}
	r, recording := v.route, e.options.Recorder != nil
	// The log answers "why did this call run?", so it also has the tool calls that nothing matched.
	explain := recording && r.spec.Name == abi.PreToolUse && len(e.hooks) > 0
	if !explain && !e.anyMatch(&v, r.rewriters) && !e.anyMatch(&v, r.judges) &&
		(!observe || len(e.possibleObservers(&v)) == 0) {
		return abi.Outcome{Verdict: abi.Verdict{Decision: abi.Pass}, Hooks: []abi.HookResult{}}, nil
	}
	e.inUse.RLock()
	defer e.inUse.RUnlock()
	if e.closed {
		return Refusal(ErrClosed), ErrClosed
	}
	ev := e.newEvaluation(ctx, v, recording)
	defer ev.end()
	var observers []*hook
	if observe || requestOf(ctx) != nil {
		observers = e.possibleObservers(&ev.event)
	}
	release, err := e.reserve(ctx, &ev.event, observers)
	if err != nil {
		return Refusal(err), err
	}
	defer release()
	ev.judge()
	if recording && (explain || len(ev.outcome.Hooks) > 0) {
		record := ev.record()
		ev.lift(record)
		e.options.Recorder.Record(record)
	}
	if observe {
		observers = ev.observers()
	}
	if observe && len(observers) > 0 {
		ev.event.raw = ev.observedEvent()
		if err := e.enqueue(ctx, &ev.event, observers); err != nil {
			refusal := Refusal(err)
			refusal.Hooks = ev.outcome.Hooks
			return refusal, err
		}
	}
	return ev.outcome, nil
}

// Refusal is the outcome that goes with an error: a block that gives the error as its reason.
func Refusal(err error) abi.Outcome {
	block := abi.Verdict{Decision: abi.Block, Reason: err.Error()}
	return abi.Outcome{Verdict: block, Error: err.Error(), Hooks: []abi.HookResult{}}
}

// Observe queues event for its observers, and runs no enforcing hook.
func (e *Engine) Observe(ctx context.Context, event []byte) error {
	v, observers, err := e.observers(ctx, event)
	if err != nil || len(observers) == 0 {
		return err
	}
	release, err := e.reserve(ctx, &v, observers)
	if err != nil {
		return err
	}
	defer release()
	return e.enqueue(ctx, &v, observers)
}

func notStored(err error) error {
	return fmt.Errorf("the event could not be stored for its observers: %w", err)
}

// Observers returns what [Engine.Observe] would queue: for a caller who adds it to the outbox in a
// transaction of their own, and then calls [Engine.Wake]. The hooks in absent get the event too. It
// waits for them until an engine in this project has them loaded.
func (e *Engine) Observers(event []byte, absent ...HookID) ([]Delivery, error) {
	ctx := context.Background()
	v, observers, err := e.observers(ctx, event)
	if err != nil {
		return nil, err
	}
	deliveries, _, err := e.courier.address(ctx, &v, observers)
	for _, id := range absent {
		if !slices.ContainsFunc(deliveries, func(d Delivery) bool { return d.Hook == id }) {
			name := queueName{tenant: e.queueTenant(id), dir: e.options.Dir}
			sender := Sender{Queue: name.String(), Dir: e.options.Dir, Origin: e.options.Origin}
			deliveries = append(deliveries, Delivery{Hook: id, Sender: sender, Event: v.raw, Session: v.sessionHash()})
		}
	}
	return deliveries, err
}

func (e *Engine) observers(ctx context.Context, raw []byte) (event, []*hook, error) {
	v, err := e.receive(ctx, raw)
	if err != nil {
		return v, nil, err
	}
	v.stamp(time.Now(), nil)
	observers := e.matching(&v, v.route.observers)
	if len(observers) > 0 && v.route.spec.Name == abi.Stop && stop.WasBlocked(v.raw) {
		v.raw = e.masker(ctx).JSON(v.raw)
	} else if len(observers) > 0 {
		e.maskStated(ctx, &v)
	}
	return v, observers, nil
}

func (e *Engine) enqueue(ctx context.Context, v *event, observers []*hook) error {
	ctx = context.WithoutCancel(ctx) // an interrupt must not lose the event that tells of it
	deliveries, queues, err := e.courier.address(ctx, v, observers)
	if err == nil {
		err = e.options.Outbox.Add(ctx, deliveries)
	}
	if err != nil {
		return notStored(err)
	}
	for _, q := range queues {
		e.courier.wake(q)
	}
	return nil
}

// StandIn answers a granted host call in place of the outside world. It is not asked about
// config, self or log.
type StandIn func(hook HookID, call abi.Call) abi.Reply

// Evaluate runs every matching hook now, observers too, and queues and records nothing. standIn
// may be nil. The record is never nil: after an error it has an outcome that blocks.
func (e *Engine) Evaluate(ctx context.Context, event []byte, standIn StandIn) (*Record, error) {
	return e.evaluateToRecord(ctx, event, func(ev *evaluation) {
		ev.standIn = standIn
		ev.runAll()
	})
}

// Outcome is the outcome of [Engine.Evaluate], without the cost of a record. An error is in it.
func (e *Engine) Outcome(ctx context.Context, event []byte) (outcome abi.Outcome) {
	err := e.evaluate(ctx, event, false, func(ev *evaluation) {
		ev.runAll()
		outcome = ev.outcome
	})
	if err != nil {
		return Refusal(err)
	}
	return outcome
}

// evaluate gives work an evaluation of raw, and keeps the engine open meanwhile.
func (e *Engine) evaluate(ctx context.Context, raw []byte, recording bool, work func(*evaluation)) error {
	v, err := e.parse(raw)
	if err != nil {
		return err
	}
	e.inUse.RLock()
	defer e.inUse.RUnlock()
	if e.closed {
		return ErrClosed
	}
	ev := e.newEvaluation(ctx, v, recording)
	defer ev.end()
	work(ev)
	return nil
}

// evaluateToRecord returns a record that blocks along with an error.
func (e *Engine) evaluateToRecord(ctx context.Context, raw []byte, work func(*evaluation)) (record *Record, err error) {
	err = e.evaluate(ctx, raw, true, func(ev *evaluation) {
		work(ev)
		record = ev.record()
	})
	if err != nil {
		return &Record{Outcome: Refusal(err)}, err
	}
	return record, nil
}

func (e *Engine) anyMatch(v *event, hooks []*hook) bool {
	return slices.ContainsFunc(hooks, func(h *hook) bool { return h.filter.matches(v, e.options.Dir) })
}

func (e *Engine) matching(v *event, hooks []*hook) (matched []*hook) {
	for _, h := range hooks {
		if h.filter.matches(v, e.options.Dir) {
			matched = append(matched, h)
		}
	}
	return matched
}
