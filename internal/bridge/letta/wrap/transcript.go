package wrap

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// transcript gathers what the CLI says between one prompt and its result.
type transcript struct {
	// done is closed once result is set.
	done      chan struct{}
	result    gjson.Result
	abandoned bool
	// goesOn holds a token after a tool call or its result, which another model call will follow.
	goesOn chan struct{}

	// Replies arrive in pieces. last is the type and id of the piece before.
	last            [2]string
	text, reasoning []byte
	calls           map[string]*abi.ToolResult
	tools           headless.Report
	problem         string
}

func newTranscript() *transcript {
	return &transcript{done: make(chan struct{}), goesOn: make(chan struct{}, 1), calls: map[string]*abi.ToolResult{}}
}

func (t *transcript) note(kind string, message gjson.Result) {
	switch kind {
	case "error":
		t.problem = message.Get("message").String()
	case "stream_event":
		t.piece(message.Get("event"))
	case "message":
		t.piece(message)
	}
}

func (t *transcript) piece(message gjson.Result) {
	this := [2]string{message.Get("message_type").Str, cmp.Or(message.Get("otid").Str, message.Get("id").Str)}
	extend := func(text *[]byte, piece string) {
		if piece == "" {
			return
		}
		if this != t.last {
			*text = (*text)[:0]
		}
		*text = append(*text, piece...)
		t.last = this
	}
	switch this[0] {
	case "assistant_message":
		extend(&t.text, textOf(message.Get("content")))
	case "reasoning_message":
		extend(&t.reasoning, message.Get("reasoning").Str)
	case "tool_call_message", "approval_request_message":
		t.step(this)
		calls := message.Get("tool_calls").Array()
		if len(calls) == 0 {
			calls = message.Get("tool_call").Array()
		}
		for _, piece := range calls {
			t.call(piece)
		}
	case "tool_return_message":
		t.step(this)
		id := message.Get("tool_call_id").Str
		result := cmp.Or(t.calls[id], &abi.ToolResult{})
		delete(t.calls, id)
		if !json.Valid(result.ToolInput) {
			result.ToolInput = nil
		}
		result.Output, result.IsError = textOf(message.Get("tool_return")), message.Get("status").Str == "error"
		t.tools.AddToolResult(*result)
	}
}

func (t *transcript) step(piece [2]string) {
	t.last = piece
	select {
	case t.goesOn <- struct{}{}:
	default:
	}
}

// call takes a piece of a tool call. The CLI sends the whole of one again before it runs it.
func (t *transcript) call(piece gjson.Result) {
	id, arguments := piece.Get("tool_call_id").Str, piece.Get("arguments").String()
	call := cmp.Or(t.calls[id], &abi.ToolResult{})
	t.calls[id], call.ToolName = call, cmp.Or(piece.Get("name").Str, call.ToolName)
	if piece.Get("name").Str != "" && gjson.Valid(arguments) && gjson.Parse(arguments).IsObject() {
		call.ToolInput = nil
	}
	call.ToolInput = append(call.ToolInput, arguments...)
}

func textOf(content gjson.Result) string {
	text, _, _ := wire.ParseContent(content)
	return text
}

// agentError is a failure that the CLI has told the SDK about itself.
type agentError struct{ error }

// report adds the transcript to a turn's, and returns the way in which the CLI says it failed.
func (t *transcript) report(into *headless.Report) error {
	into.Text, into.Reasoning = string(t.text), cmp.Or(string(t.reasoning), into.Reasoning)
	// For want of a reply, the CLI's result holds reasoning or a tool's output.
	if len(t.text) > 0 || len(t.reasoning) == 0 && len(t.tools.ToolResults) == 0 {
		into.Text = cmp.Or(t.result.Get("result").Str, into.Text)
	}
	for _, result := range t.tools.ToolResults {
		into.AddToolResult(result)
	}
	into.Steps += int(t.result.Get("num_turns").Int())
	into.APITime += time.Duration(t.result.Get("duration_api_ms").Int()) * time.Millisecond
	if !t.result.Exists() {
		return nil
	}
	into.Raw = json.RawMessage(t.result.Raw)

	reason := headless.StopReason(t.result.Get("stop_reason").Str)
	switch subtype := t.result.Get("subtype").Str; {
	case subtype == "success":
		return nil
	case subtype == "interrupted":
		reason = headless.Interrupted
	case reason == "" || reason == headless.EndTurn || reason.ByHook():
		reason = headless.Failed
	}
	return &headless.Failure{
		Reason: reason, Err: agentError{errors.New(cmp.Or(t.problem, "the wrapped agent stopped: "+string(reason)))},
	}
}
