package with

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/provider"
)

// recorder is the [listener] of a turn. It fills in the turn's report, counts what is spent, and
// stores the conversation as our own runner does.
type recorder struct {
	*agent
	turn   *headless.Turn
	masker mask.Masker
	stop   context.CancelCauseFunc
	// err is a failure to store something, or to run the hooks.
	err error
	// receipt is the run's [bridge.ReceiptVariable], until a call is known to have reached the hooks.
	receipt string

	// parts wait for the usage of their step.
	parts []provider.Part
	// open has the calls that have no result yet.
	open map[string]headless.ToolCall
}

// storedOutput bounds a tool's output in our record and for judges.
const storedOutput = 64 << 10

func newRecorder(a *agent, turn *headless.Turn, stop context.CancelCauseFunc) *recorder {
	a.turnID.Store(&turn.ID)
	return &recorder{agent: a, turn: turn, masker: a.app.Masker(), stop: stop, open: map[string]headless.ToolCall{}}
}

func (r *recorder) prompt(input headless.Prompt) {
	if input.Context != "" {
		r.store(loop.Entry{Message: provider.UserText(headless.Reminder(input.Context)), FromHook: true})
	}
	r.store(loop.Entry{Message: provider.UserText(input.Text)})
}

func (r *recorder) started(session string) {
	if session != r.kept.Session && isSessionID(session) {
		r.kept.Session = session
		r.keep()
	}
}

func (r *recorder) said(part provider.Part) {
	part.Text = r.masker.Held(part.Text)
	switch {
	case part.Kind == provider.ToolCall:
		part.Input = r.masker.HeldJSON(part.Input)
		r.open[part.ID] = headless.ToolCall{ID: part.ID, Name: part.Name, Input: part.Input}
		r.checkBudget()
	case part.Text == "":
		return
	case part.Kind == provider.Reasoning:
		r.turn.Reasoning = part.Text // which is not stored: no model would take it back unsigned
		return
	}
	r.parts = append(r.parts, part)
}

func (r *recorder) returned(callID, text string, isError, denied bool) {
	call, known := r.open[callID]
	if !known {
		return
	}
	delete(r.open, callID)
	r.flush(loop.Entry{})
	text = clip.Ends(r.masker.Held(text), storedOutput)
	result := provider.Part{Kind: provider.ToolResult, ID: callID, Text: text, IsError: isError}
	r.store(loop.Entry{Message: provider.Message{Role: provider.User, Parts: []provider.Part{result}}, Denied: denied})
	r.turn.AddToolResult(abi.ToolResult{ToolName: call.Name, ToolInput: call.Input, Output: text, IsError: isError})
	r.session.Output.Emit(headless.ToolReturn{Call: call, Text: text, IsError: isError, Denied: denied})
	if denied {
		r.turn.AddDenial(call)
		r.console.Warn(fmt.Sprintf("%s denied a call of %s: %s",
			r.program.host().Title(), call.Name, clip.Brief(r.masker.Text(text), 200)))
	}
	r.checkBudget()
}

// ran ends the turn if the hooks have heard of no call. Other tools than these may fire no event.
func (r *recorder) ran(callID string) {
	tool := r.open[callID].Name
	if r.receipt == "" || tool != "Bash" && tool != "apply_patch" {
		return
	}
	heard, err := bridge.HasReceipt(context.Background(), r.app.Store().Sessions(""), r.receipt)
	r.receipt = ""
	r.fail("the hooks' receipt", err)
	if !heard && r.err == nil {
		r.err = failed(headless.HookStopped, "%s ran %s without calling your hooks, as it does with entries that it "+
			"does not trust: run agent install %s, and review them under /hooks", r.program.host().Title(), tool,
			r.program.name)
		r.stop(r.err)
	}
}

func (r *recorder) spent(spend headless.Spend) {
	if spend.Purpose == headless.ForStep {
		r.turn.Steps++
		r.model = spend.Model
		r.flush(entryOf(spend))
		r.session.Spend(spend)
	} else {
		r.spendAside(spend)
	}
	// A step that calls no tool is the turn's last, and may still meet the goal.
	if len(r.open) > 0 {
		r.checkBudget()
	}
}

func (r *recorder) troubled(text string) {
	text = clip.Brief(r.masker.Text(text), 200)
	r.session.Output.Emit(headless.Progress{Text: r.program.host().Title() + ": " + text})
}

func (r *recorder) checkBudget() {
	if err := r.turn.Check(); err != nil {
		r.stop(err)
	}
}

// flush stores what was said, with the usage in entry.
func (r *recorder) flush(entry loop.Entry) {
	if len(r.parts) > 0 {
		entry.Message, entry.Purpose = provider.Message{Role: provider.Assistant, Parts: r.parts}, ""
		r.session.Output.Emit(loop.ReplyOf("", entry.Message))
	}
	r.parts = nil
	if entry.IsMessage() || entry.Usage != nil {
		r.store(entry)
	}
}

// finish ends one run of the program.
func (r *recorder) finish(reply string) {
	r.flush(loop.Entry{})
	r.turn.Text = r.masker.Held(reply)
	clear(r.open)
}

func (r *recorder) store(entry loop.Entry) {
	r.fail("the conversation", r.write(entry))
}

// keep stores the program's session with the goal.
func (r *recorder) keep() {
	if err := r.driver.Keep(context.Background()); !errors.Is(err, goal.ErrLate) {
		r.fail("the program's session", err)
	}
}

func entryOf(spend headless.Spend) loop.Entry {
	return loop.Entry{Model: spend.Model, Usage: &spend.Usage, Purpose: spend.Purpose}
}

// spendAside counts a model call that leaves no message. It may be called from any goroutine.
func (a *agent) spendAside(spend headless.Spend) {
	if spend.Usage == (abi.Usage{}) {
		return
	}
	a.session.Spend(spend)
	if err := a.write(entryOf(spend)); err != nil {
		a.console.Warn("cannot store a model call in the conversation: " + err.Error())
	}
}

// write stores entry even if the turn has been interrupted.
func (a *agent) write(entry loop.Entry) error {
	if id := a.turnID.Load(); id != nil {
		entry.Turn = *id
	}
	body, err := plainjson.Marshal(entry)
	if err == nil {
		_, err = a.app.Store().AddMessage(context.Background(), a.conversation, body)
	}
	return err
}

func (r *recorder) fail(what string, err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("cannot store %s: %w", what, err)
		r.stop(r.err)
	}
}
