// Package letta speaks the wire format of the Letta Code SDK, which is also the runner's default
// for JSON output.
package letta

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// Output writes a session as stream-json. Set its fields before its first use.
type Output struct {
	Writer                  *wire.Writer
	AgentID, ConversationID string
	// Partial sends replies piece by piece, as stream events, in place of whole messages.
	Partial bool
	// ForSDK also sends the reason for a blocked prompt as the assistant's text. A chat bot that
	// gets a failure without any text would send the prompt again.
	ForSDK bool

	mu sync.Mutex
	// run names everything between two results. The SDK drops messages that reuse the last one.
	run string
	// streamed is the reply whose text has gone out in pieces.
	streamed string
}

// Init writes the message that opens a stream.
func (o *Output) Init(cwd, model, mode string, tools, commands []string, servers []wire.Object) {
	o.write(wire.Object{
		"type": "system", "subtype": "init", "agent_id": o.AgentID, "conversation_id": o.ConversationID,
		"cwd": cwd, "model": model, "tools": append([]string{}, tools...),
		"mcp_servers":     append([]wire.Object{}, servers...),
		"permission_mode": mode, "slash_commands": append([]string{}, commands...), "memfs_enabled": false,
	})
}

// Emit writes message.
func (o *Output) Emit(message headless.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch m := message.(type) {
	case headless.Delta:
		if o.Partial {
			o.streamed = m.ID
			for _, event := range replyMessages(headless.Reply{ID: m.ID, Text: m.Text, Reasoning: m.Reasoning}) {
				o.write(wire.Object{"type": "stream_event", "event": o.inRun(event), "uuid": event["id"]})
			}
		}
	case headless.Reply:
		if m.ID == o.streamed {
			m.Text, m.Reasoning = "", ""
		}
		o.messages(replyMessages(m)...)
	case headless.ToolReturn:
		o.messages(returnMessage(newMessageID(), m.Call.ID, m.Text, m.IsError))
	case headless.Retry:
		o.write(o.inRun(wire.Object{
			"type": "retry", "reason": headless.APIError, "message": m.Err.Error(),
			"attempt": m.Attempt, "max_attempts": m.MaxAttempts, "delay_ms": m.Delay.Milliseconds(),
		}))
	case headless.Problem:
		o.problem(m.Err, headless.Failed)
	case headless.Result:
		o.result(m)
	}
}

func (o *Output) result(result headless.Result) {
	if result.Stop == headless.PromptBlocked && o.ForSDK {
		o.messages(replyMessages(headless.Reply{ID: newMessageID(), Text: result.Err.Error()})...)
	}
	if result.Err != nil && result.Stop != headless.Interrupted {
		o.problem(result.Err, result.Stop)
	}
	object := o.Result(result)
	if o.run != "" {
		object["run_ids"] = []string{o.run}
	}
	o.write(object)
	o.run = ""
}

// Result returns the object that ends a turn.
func (o *Output) Result(result headless.Result) wire.Object {
	object := wire.Object{
		"type": "result", "subtype": "success", "is_error": result.Err != nil,
		"result": wire.OrNull(result.Text), "agent_id": o.AgentID, "conversation_id": o.ConversationID,
		"duration_ms": result.Duration.Milliseconds(), "duration_api_ms": result.APITime.Milliseconds(),
		"num_turns":      result.Steps,
		"total_cost_usd": wire.Cost(result.Usage),
		"usage": wire.Object{
			"prompt_tokens": result.Usage.InputTokens, "completion_tokens": result.Usage.OutputTokens,
			"total_tokens": result.Usage.TotalTokens, "step_count": result.Steps,
			"cached_input_tokens": result.Usage.CacheReadTokens,
			"cache_write_tokens":  result.Usage.CacheWriteTokens, "reasoning_tokens": result.Usage.ReasoningTokens,
		},
	}
	o.Writer.Warnings.MoveTo(object)
	if len(result.Denials) > 0 {
		object["permission_denials"] = wire.Denials(result.Denials)
	}
	if result.Err != nil {
		object["subtype"], object["stop_reason"], object["error"] = "error", result.Stop, result.Err.Error()
	}
	if result.Stop == headless.Interrupted {
		object["subtype"] = "interrupted"
	}
	return object
}

// resendWords make the SDK send a failed prompt again when it finds them in an error, where a
// hook's reason may put them.
var resendWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)requires_approval|cannot send a new message|waiting for approval on a tool call`)
})

// problem has no run id, since chat bots drop an error whose run has shown no content yet.
func (o *Output) problem(err error, reason headless.StopReason) {
	text := resendWords().ReplaceAllStringFunc(err.Error(), strings.NewReplacer(" ", "\u00a0", "_", " ").Replace)
	o.write(wire.Object{"type": "error", "message": text, "stop_reason": reason})
}

func (o *Output) messages(messages ...wire.Object) {
	for _, message := range messages {
		message["type"], message["uuid"] = "message", message["id"]
		message["date"] = formatDate(time.Now())
		o.write(o.inRun(message))
	}
}

func (o *Output) inRun(object wire.Object) wire.Object {
	if o.run == "" {
		o.run = "run-" + uuid.NewString()
	}
	object["run_id"] = o.run
	return object
}

func (o *Output) write(object wire.Object) {
	object["session_id"] = o.AgentID
	if object["uuid"] == nil {
		object["uuid"] = uuid.NewString()
	}
	o.Writer.JSON(object)
}

func newMessageID() string { return "message-" + uuid.NewString() }

func formatDate(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// replyMessages splits a reply the way Letta does. The SDK reads only one call a message.
func replyMessages(reply headless.Reply) (messages []wire.Object) {
	if reply.Reasoning != "" {
		messages = append(messages, wire.Object{
			"id": reply.ID + "-reasoning", "message_type": "reasoning_message", "reasoning": reply.Reasoning,
		})
	}
	if reply.Text != "" {
		messages = append(messages, wire.Object{
			"id": reply.ID, "message_type": "assistant_message", "content": reply.Text,
		})
	}
	for _, call := range reply.ToolCalls {
		messages = append(messages, wire.Object{
			"id": reply.ID + "-" + call.ID, "message_type": "tool_call_message",
			"tool_call": wire.Object{"tool_call_id": call.ID, "name": call.Name, "arguments": string(call.Input)},
		})
	}
	return messages
}

func returnMessage(id, callID, text string, isError bool) wire.Object {
	status := "success"
	if isError {
		status = "error"
	}
	return wire.Object{
		"id": id, "message_type": "tool_return_message", "tool_call_id": callID, "tool_return": text, "status": status,
	}
}
