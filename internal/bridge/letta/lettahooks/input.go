package lettahooks

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
)

type object = map[string]any

// input is what Letta Code would send a hook of the given kind for event.
func input(kind abi.EventName, event *abi.Event) []byte {
	in := object{"event_type": kind, "working_directory": event.Cwd}
	optional := func(fields object) {
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" || value == int64(0) })
		maps.Copy(in, fields)
	}
	if spec, _ := abi.LookupEvent(string(kind)); spec.Tool {
		in["tool_name"], in["tool_input"] = event.ToolName, json.RawMessage(cmp.Or(string(event.ToolInput), "{}"))
		optional(object{"tool_call_id": event.ToolUseID, "agent_id": event.AgentID})
	} else if kind != abi.Notification {
		optional(object{"agent_id": event.AgentID, "conversation_id": event.ConversationID})
	}
	switch kind {
	case abi.PostToolUse:
		in["tool_result"] = object{"status": "success", "output": event.ToolResponse}
		if event.Name == abi.PostToolUseFailure {
			in["tool_result"] = object{"status": "error", "output": event.Error}
		}
	case abi.PostToolUseFailure:
		in["error_message"], in["error_type"] = event.Error, "tool_error"
	case abi.PermissionRequest:
		in["permission"] = object{"type": "ask"}
		in["session_permissions"] = object{"allow": []string{}, "deny": []string{}, "ask": []string{}}
	case abi.UserPromptSubmit:
		in["prompt"], in["is_command"] = event.Prompt, false
	case abi.Stop:
		in["stop_reason"], in["stop_hook_active"] = cmp.Or(event.StopReason, "end_turn"), event.StopHookActive
		optional(object{
			"user_message": event.UserMessage, "assistant_message": event.AssistantMessage,
			"preceding_reasoning": event.PrecedingReasoning,
		})
	case abi.SessionStart:
		in["is_new_session"] = event.Source != "resume"
		optional(object{"agent_name": event.AgentName})
	case abi.SessionEnd:
		in["duration_ms"] = event.DurationMS
	case abi.PreCompact:
		optional(object{"context_length": event.ContextTokens})
	case abi.Notification:
		in["message"], in["level"] = event.Message, "info"
	default:
	}
	encoded, _ := plainjson.Marshal(in)
	return claudehook.Unescaped(encoded)
}
