package engine

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

// outcomeKey is the field in which observers get the enforcing hooks' verdict.
const outcomeKey = "outcome"

// maxObservedReason bounds the reason in that field.
const maxObservedReason = 8 << 10

// dropOutcome takes out the outcome that the sender has stated, which no enforcing hook may see.
func (v *event) dropOutcome() {
	if v.stated != nil {
		v.raw = withoutOutcome(v.raw)
		v.original = v.raw
	}
}

// withoutOutcome goes by the scanner's reading of the keys, which may be written with escapes.
func withoutOutcome(raw []byte) []byte {
	members, _ := jsonscan.Members(raw) // it has been scanned before
	rest := append(make([]byte, 0, len(raw)), '{')
	for _, member := range members {
		if string(member.Key) != outcomeKey {
			key, _ := plainjson.Marshal(string(member.Key)) // a string always encodes
			rest = append(append(append(append(rest, key...), ':'), member.Value...), ',')
		}
	}
	rest[len(rest)-1] = '}'
	return rest
}

// addOutcome is for an event that has none. One that is near the limit stays as it is.
func (v *event) addOutcome(outcome []byte) {
	const start = `,"` + outcomeKey + `":`
	if len(v.raw)+len(start)+len(outcome) <= MaxEventBytes {
		v.raw = slices.Concat(v.raw[:bytes.LastIndexByte(v.raw, '}')], []byte(start), outcome, []byte("}"))
	}
}

// mayObserve is [filter.matches] for an observer of an event whose outcome is not known yet.
func (e *Engine) mayObserve(v *event, h *hook) bool {
	isOnOutcome := func(c condition) bool { return c.query == outcomeKey || strings.HasPrefix(c.query, outcomeKey+".") }
	known := h.filter
	if slices.ContainsFunc(known.conditions, isOnOutcome) {
		known.conditions = slices.DeleteFunc(slices.Clone(known.conditions), isOnOutcome)
	}
	return known.matches(v, e.options.Dir)
}

// possibleObservers lists the hooks that may turn out to observe an event which has yet to be judged.
func (e *Engine) possibleObservers(v *event) (possible []*hook) {
	for _, h := range v.route.observers {
		if e.mayObserve(v, h) {
			possible = append(possible, h)
		}
	}
	return possible
}

// observers adds the outcome to the event that has been judged, and returns the hooks that observe it.
func (ev *evaluation) observers() []*hook {
	e, v := ev.engine, &ev.event
	possible := e.possibleObservers(v)
	switch {
	case len(possible) == 0 || v.route.spec.Power == abi.Observed:
		return possible
	case ev.standIn != nil && v.stated != nil && len(ev.outcome.Hooks) == 0:
		v.addOutcome(v.stated) // a test of an observer alone
	default:
		v.addOutcome(e.encodeOutcome(ev.ctx, ev.outcome.ForObservers()))
	}
	return e.matching(v, possible)
}

func (e *Engine) encodeOutcome(ctx context.Context, j *abi.Judgement) []byte {
	if j.Reason != "" || j.Rule != "" {
		m := e.masker(ctx)
		j.Reason, j.Rule = clip.Start(m.Text(j.Reason), maxObservedReason), m.Text(j.Rule)
	}
	encoded, _ := plainjson.Marshal(j) // it always encodes
	return encoded
}

// maskStated is for an event that its sender has had judged. An objection masks all of it, as in
// [evaluation.observedEvent].
func (e *Engine) maskStated(ctx context.Context, v *event) {
	if v.stated == nil {
		return
	}
	m := e.masker(ctx)
	if abi.Decision(gjson.GetBytes(v.stated, "decision").Str).Stricter(abi.Allow) {
		v.raw = m.JSON(v.raw)
	} else if masked := m.JSON(v.stated); !bytes.Equal(masked, v.stated) {
		v.raw = withoutOutcome(v.raw)
		v.addOutcome(masked)
	}
}
