// Package claude speaks the wire format of the Claude Agent SDK.
package claude

import (
	"cmp"
	"encoding/json"
	"errors"
	"sync"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
	"github.com/wasmhooks/wasmhooks/provider"
)

// Output writes a session as stream-json. Set its fields before its first use.
type Output struct {
	Writer *wire.Writer
	// SessionID is the conversation's id, which is what the SDK resumes.
	SessionID string
	// Model returns the model in use.
	Model func() provider.Model
	// Partial sends stream events as well as whole messages.
	Partial bool
	// Structured says that a successful reply has passed [Structured].
	Structured bool

	mu     sync.Mutex
	stream stream
	// offset is added to the session's usage, by model.
	offset map[string]abi.Usage
}

// Init writes the message that opens a stream.
func (o *Output) Init(cwd, mode string, tools, commands []string, servers []wire.Object) {
	o.system("init", wire.Object{
		"cwd": cwd, "model": modelID(o.Model().Name()), "tools": tools,
		"mcp_servers":    append([]wire.Object{}, servers...),
		"permissionMode": mode, "apiKeySource": "none", "claude_code_version": "wasmhooks", "output_style": "default",
		"slash_commands": append([]string{}, commands...), "skills": []string{}, "plugins": []string{},
	})
}

// Cleared says that the conversation has started again, in a session that has used byModel.
func (o *Output) Cleared(byModel map[string]abi.Usage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.offset = negated(byModel)
	o.write(wire.Object{"type": "conversation_reset", "new_conversation_id": o.SessionID, "trigger": "clear"})
}

// Emit writes message.
func (o *Output) Emit(message headless.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch m := message.(type) {
	case headless.Delta:
		if o.Partial {
			o.delta(m)
		}
	case headless.Reply:
		if o.stream.id == m.ID {
			o.endStream(m)
		} else if o.Partial {
			o.delta(headless.Delta{ID: m.ID, Reasoning: m.Reasoning})
			o.delta(headless.Delta{ID: m.ID, Text: m.Text})
			o.endStream(m)
		}
		o.write(wire.Object{
			"type": "assistant", "message": o.message(m, stopReason(m)), "parent_tool_use_id": nil, "uuid": m.UUID(),
		})
	case headless.ToolReturn:
		block := wire.Object{"type": "tool_result", "tool_use_id": m.Call.ID, "content": m.Text, "is_error": m.IsError}
		message := wire.Object{"role": "user", "content": []wire.Object{block}}
		o.write(wire.Object{"type": "user", "message": message, "parent_tool_use_id": nil, "uuid": m.Call.ResultUUID()})
	case headless.Retry:
		o.system("api_retry", wire.Object{
			"attempt": m.Attempt, "max_retries": m.MaxAttempts - 1, "retry_delay_ms": m.Delay.Milliseconds(),
			"error_status": wire.OrNull(m.Status), "error": retryKind(m.Status),
		})
	case headless.Compacted:
		o.system("compact_boundary", wire.Object{
			"compact_metadata": wire.Object{"trigger": m.Trigger, "pre_tokens": m.TokensBefore},
		})
	case headless.Problem:
		o.write(wire.Object{"type": "error", "message": m.Err.Error()})
	case headless.Result:
		if m.Stop == headless.PromptBlocked {
			o.write(wire.Object{"type": "error", "message": m.Err.Error()})
		}
		o.write(o.Result(m))
	}
}

func retryKind(status int) string {
	const tooManyRequests = 429
	if status == tooManyRequests {
		return "rate_limit"
	}
	return "server_error"
}

func stopReason(reply headless.Reply) string {
	if len(reply.ToolCalls) > 0 {
		return "tool_use"
	}
	return "end_turn"
}

func (o *Output) message(reply headless.Reply, stopReason string) wire.Object {
	content := []wire.Object{}
	if reply.Reasoning != "" {
		content = append(content, wire.Object{"type": "thinking", "thinking": reply.Reasoning, "signature": ""})
	}
	if reply.Text != "" {
		content = append(content, wire.Object{"type": "text", "text": reply.Text})
	}
	for _, call := range reply.ToolCalls {
		content = append(content, wire.Object{
			"type": "tool_use", "id": call.ID, "name": call.Name, "input": call.Input,
		})
	}
	return wire.Object{
		"id": reply.ID, "type": "message", "role": "assistant", "content": content,
		"model":       modelID(cmp.Or(reply.Model, o.Model().Name())),
		"stop_reason": wire.OrNull(stopReason), "stop_sequence": nil, "usage": usage(reply.Usage),
	}
}

// freshInput leaves out the cached tokens, which this format counts apart.
func freshInput(u abi.Usage) int64 { return u.InputTokens - u.CacheReadTokens - u.CacheWriteTokens }

func usage(u abi.Usage) wire.Object {
	return wire.Object{
		"input_tokens": freshInput(u), "output_tokens": u.OutputTokens,
		"cache_read_input_tokens": u.CacheReadTokens, "cache_creation_input_tokens": u.CacheWriteTokens,
	}
}

// Result returns the object that ends a turn.
func (o *Output) Result(result headless.Result) wire.Object {
	cost, byModel := o.totals(result.ByModel)
	object := wire.Object{
		"type": "result", "subtype": "success", "is_error": result.Err != nil, "num_turns": result.Steps,
		"duration_ms": result.Duration.Milliseconds(), "duration_api_ms": result.APITime.Milliseconds(),
		"stop_reason":    result.Stop,
		"total_cost_usd": cost, "usage": usage(result.Usage), "modelUsage": byModel,
		"permission_denials": wire.Denials(result.Denials), "session_id": o.SessionID, "uuid": uuid.NewString(),
	}
	o.Writer.Warnings.MoveTo(object)
	if call, isDeferred := errors.AsType[*loop.DeferredCall](result.Err); isDeferred {
		object["is_error"], object["result"], object["terminal_reason"] = false, "", loop.ToolDeferred
		object["deferred_tool_use"] = wire.Object{"id": call.ID, "name": call.Name, "input": call.Input}
		return object
	}
	if result.Err == nil {
		object["result"] = result.Text
		if value := unfence(result.Text); o.Structured && json.Valid(value) {
			object["structured_output"] = json.RawMessage(value)
		}
		return object
	}
	object["subtype"], object["errors"] = "error_during_execution", []string{result.Err.Error()}
	switch {
	case result.Stop == headless.MaxSteps:
		object["subtype"] = "error_max_turns"
	case result.Stop == headless.MaxCost:
		object["subtype"] = "error_max_budget_usd"
	case errors.Is(result.Err, errUnstructured):
		object["subtype"] = "error_max_structured_output_retries"
	}
	return object
}

func (o *Output) system(subtype string, object wire.Object) {
	object["type"], object["subtype"] = "system", subtype
	o.write(object)
}

func (o *Output) write(object wire.Object) {
	object["session_id"] = o.SessionID
	if object["uuid"] == nil {
		object["uuid"] = uuid.NewString()
	}
	o.Writer.JSON(object)
}
