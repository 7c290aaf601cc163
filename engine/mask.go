package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// masker knows the secrets of all hooks, so that none learns another's.
func (e *Engine) masker(ctx context.Context) mask.Masker { return mask.New(e.Secrets(ctx)...) }

func maskVerdict(m mask.Masker, v *abi.Verdict) {
	v.Reason, v.Context, v.UpdatedInput = m.Text(v.Reason), m.Text(v.Context), m.JSON(v.UpdatedInput)
	v.Rule = m.Text(v.Rule)
	if v.UpdatedOutput != nil {
		v.UpdatedOutput = new(m.Text(*v.UpdatedOutput))
	}
}

func maskResults(m mask.Masker, results []abi.HookResult) {
	for i := range results {
		result := &results[i]
		result.Reason, result.Rule = m.Text(result.Reason), m.Text(result.Rule)
		result.Behind = slices.Clone(result.Behind) // the caller's outcome has it too
		maskResults(m, result.Behind)
	}
}

func maskCall(m mask.Masker, call *abi.Call) {
	raw, _ := plainjson.Marshal(call)
	if masked := m.JSON(raw); !bytes.Equal(masked, raw) {
		*call = abi.Call{Op: call.Op}
		_ = json.Unmarshal(masked, call) // at worst, only the op is left
	}
}

// Mask takes secrets out of the record, and sets Masked if they were in what the hooks read.
// It is slow beside a call, so a [Recorder] does it off the verdict's path.
func (r *Record) Mask() {
	m := mask.New(r.secrets...)
	r.secrets = nil
	event := m.JSON(r.Event)
	r.Masked = r.Masked || !bytes.Equal(event, r.Event)
	r.Event, r.Repository = event, m.Text(r.Repository)
	maskVerdict(m, &r.Outcome.Verdict)
	maskResults(m, r.Outcome.Hooks)
	for i, reason := range r.AlsoLifts {
		r.AlsoLifts[i] = m.Text(reason)
	}
	for i := range r.Runs {
		run := &r.Runs[i]
		maskVerdict(m, &run.Verdict)
		for j := range run.Logs {
			run.Logs[j] = m.Text(run.Logs[j])
		}
		for j := range run.Calls {
			exchange := &run.Calls[j]
			reply := abi.Reply{OK: m.JSON(exchange.Reply.OK), Error: m.Text(exchange.Reply.Error)}
			r.Masked = r.Masked || !bytes.Equal(reply.OK, exchange.Reply.OK) || reply.Error != exchange.Reply.Error
			exchange.Reply = reply
			maskCall(m, &exchange.Call)
		}
	}
}
