package wrap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonl"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

const (
	// interruptGrace is how long an interrupted turn waits for the CLI's result. Older versions
	// of the CLI finish the turn first.
	interruptGrace = 3 * time.Second
	ownInterrupt   = "wasmhooks-interrupt"
)

// turns follows which turn the CLI's lines belong to.
type turns struct {
	mu sync.Mutex
	// current is the prompt whose result the CLI owes, or nil.
	current *transcript
	// The CLI starts turns of its own, such as when a background task ends. Its queue's messages
	// tell them from ours.
	queuedOurs, queuedOwn, own bool
	// ownTurn gathers such a turn.
	ownTurn *transcript
	// answers says that the CLI has sent a message after a prompt. From then on, silence may be a long tool call.
	answers bool
}

// Work sends input to the CLI and waits for its result, which Emit passes on later.
func (r *relay) Work(ctx context.Context, turn *headless.Turn, input headless.Prompt) error {
	turn.Raw = nil
	if err := turn.Check(); err != nil {
		return err
	}
	heard, err := r.send(ctx, userLine(input, turn.Standing))
	if err != nil {
		return err
	}
	cause := r.await(ctx, turn, heard)
	if silence, ok := errors.AsType[*ExitError](cause); ok {
		r.child.abandon()
		return silence
	}
	if cause != nil {
		// The SDK's own interrupt is on its way already.
		if !errors.Is(cause, headless.ErrInterrupted) {
			request := wire.Object{"subtype": "interrupt"}
			r.child.JSON(wire.Object{"type": "control_request", "request_id": ownInterrupt, "request": request})
		}
		select {
		case <-heard.done:
		case <-r.drained:
		case <-time.After(interruptGrace):
		}
	}
	r.turns.mu.Lock()
	heard.abandoned = true
	err = heard.report(&turn.Report)
	r.turns.mu.Unlock()
	if turn.Raw != nil {
		r.results.add(turn.Raw)
	}
	switch {
	case cause != nil && ctx.Err() == nil:
		return cause
	case turn.Raw != nil || ctx.Err() != nil:
		return cmp.Or(err, ctx.Err())
	}
	r.child.stop()
	return r.child.exitError("in the middle of a turn")
}

// await returns nil at the turn's result or the CLI's end, and otherwise why the turn must end now.
func (r *relay) await(ctx context.Context, turn *headless.Turn, heard *transcript) error {
	silence := time.After(r.timeout)
	for {
		select {
		case <-heard.done:
			return nil
		case <-r.drained:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-heard.goesOn:
			if err := turn.Check(); err != nil && !isClosed(heard.done) {
				return err
			}
		case <-silence:
			r.turns.mu.Lock()
			answers := r.turns.answers
			r.turns.mu.Unlock()
			if !answers {
				return &ExitError{Status: 2, message: r.silent("answer to its first prompt")}
			}
		}
	}
}

// send waits for the end of a turn that was given up, since the CLI would merge the two.
func (r *relay) send(ctx context.Context, line []byte) (*transcript, error) {
	r.turns.mu.Lock()
	earlier := r.turns.current
	r.turns.mu.Unlock()
	if earlier != nil {
		select {
		case <-earlier.done:
		case <-r.drained:
		case <-ctx.Done():
		}
	}
	r.sending.Lock()
	defer r.sending.Unlock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	heard := newTranscript()
	r.turns.mu.Lock()
	r.turns.current = heard
	r.turns.mu.Unlock()
	r.child.Line(oneLine(line))
	return heard, nil
}

// userLine is the SDK's own line, unless there is something to add to it.
func userLine(input headless.Prompt, standing string) []byte {
	line := []byte(input.Raw)
	if line == nil {
		line, _ = json.Marshal(wire.Object{"type": "user",
			"message": wire.Object{"role": "user", "content": input.Text}})
	}
	if strings.Contains(input.Text, standing) {
		standing = "" // a continuation says it already
	}
	added := headless.JoinText(input.Context, standing)
	switch content := gjson.GetBytes(line, "message.content"); {
	case added == "":
	case content.IsArray():
		line, _ = sjson.SetBytes(line, "message.content.-1",
			wire.Object{"type": "text", "text": headless.Reminder(added)})
	default:
		line, _ = sjson.SetBytes(line, "message.content", headless.JoinText(content.Str, headless.Reminder(added)))
	}
	return line
}

// readChild passes on every line but the results that Stop hooks have yet to judge.
func (r *relay) readChild() {
	defer close(r.drained)
	_ = jsonl.ReadLines(r.child, func(line []byte, whole bool) {
		if !whole {
			r.Emit(headless.Problem{Err: fmt.Errorf(
				"a message from the wrapped agent was dropped: it is over the limit of %d MiB", jsonl.MaxLine>>20)})
			if gjson.GetBytes(line, "type").Str != "result" {
				return
			}
			line = []byte(`{"type":"result","subtype":"error","stop_reason":"error","result":null}`)
		}
		var message gjson.Result
		// Letta Code prints its hooks' output here too.
		if line[0] == '{' && gjson.ValidBytes(line) {
			message = gjson.ParseBytes(line)
		}
		if !isClosed(r.ready) && !isClosed(r.foreign) && isForeign(message) {
			close(r.foreign)
		}
		if isClosed(r.foreign) {
			return
		}
		kind := message.Get("type").Str
		switch kind {
		case "control_request":
			r.requests.asked(message, r.child.Writer)
			r.follow(kind, message)
		case "control_response":
			if message.Get("response.request_id").Str == ownInterrupt {
				return
			}
		default:
			r.count(kind, message)
			if !r.follow(kind, message) {
				return
			}
		}
		r.sdk.Line(line)
		if kind == "system" && message.Get("subtype").Str == "init" && !isClosed(r.ready) {
			r.identify(message)
		}
	})
}

// follow notes a message in its turn, and says whether the SDK should get it now.
func (r *relay) follow(kind string, message gjson.Result) (pass bool) {
	t := &r.turns
	t.mu.Lock()
	defer t.mu.Unlock()
	switch kind {
	case "queue_item_enqueued":
		ours := message.Get("kind").Str == "message"
		t.queuedOurs = t.queuedOurs || ours
		t.queuedOwn = t.queuedOwn || !ours
	case "queue_batch_dequeued":
		t.own = t.queuedOwn && !t.queuedOurs
		t.queuedOurs = false
		t.queuedOwn = false
	}
	heard := t.current
	t.answers = t.answers || heard != nil && kind != ""
	if heard == nil || t.own {
		if t.ownTurn == nil {
			t.ownTurn = newTranscript()
		}
		t.ownTurn.note(kind, message)
		if kind == "result" {
			t.ownTurn.result = message
			r.observeOwnTurn(t.ownTurn)
			t.own, t.ownTurn = false, nil
		}
		return true
	}
	if kind == "result" {
		t.current, heard.result = nil, message
		close(heard.done)
		return false
	}
	heard.note(kind, message)
	// The SDK has had this turn's result, and would take the rest for the next turn's.
	return !heard.abandoned
}

// observeOwnTurn tells observers of a turn that no prompt started. No hook can send such a turn back.
func (r *relay) observeOwnTurn(heard *transcript) {
	r.warn("the wrapped agent ran a turn of its own, which only observers of Stop see")
	session := r.session.Load()
	if session == nil {
		return
	}
	var report headless.Report
	reason := headless.EndTurn
	if failure, failed := errors.AsType[*headless.Failure](heard.report(&report)); failed {
		reason = failure.Reason
	}
	event := session.Event(abi.Stop)
	event.TurnID = "turn-" + uuid.NewString()
	event.AssistantMessage, event.PrecedingReasoning = report.Text, report.Reasoning
	stop.Describe(event, string(reason), 0)
	session.Observe(context.Background(), event)
}
