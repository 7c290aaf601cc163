//go:build unix

package frontdoor_test

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"time"
)

// dialect is how a host differs from Claude Code.
type dialect struct {
	// reshape turns Claude Code's payload for one of our events into the host's.
	reshape func(s *hostSession, event string, payload object)
	// read takes from an answer what the host does.
	read func(get func(path string) string) answer
}

func asText(output string) any { return output }

var copilot = host{
	name: "copilot", title: "Copilot", settings: ".copilot/hooks/wasmhooks.json", events: lifecycle,
	eventKey: "hook_event_name", cwdKey: "cwd", tool: "Bash", projectVariable: "COPILOT_PROJECT_DIR",
	canAsk: true, echoesFeedback: true, resultKey: "tool_result",
	result: func(output string) any {
		return object{"result_type": "success", "text_result_for_llm": output + "<shellId: 0 completed with exit code 0>"}
	},
	dialect: &dialect{
		reshape: func(s *hostSession, event string, payload object) {
			payload["timestamp"] = time.Now().Format(time.RFC3339Nano)
			if event == "Stop" {
				reply := encode(object{"type": "assistant.message", "data": object{"content": s.Reply}})
				payload["transcript_path"] = s.Write(filepath.Join(s.t.TempDir(), "events.jsonl"), reply+"\n")
				delete(payload, "last_assistant_message")
			}
		},
		read: func(get func(string) string) answer {
			return answer{
				blocked: get("permissionDecision") == "deny" || get("decision") == "block",
				ask:     get("permissionDecision") == "ask", reason: cmp.Or(get("permissionDecisionReason"), get("reason")),
				rewritten: get("modifiedArgs.command"), replaced: get("modifiedResult.textResultForLlm"),
			}
		},
	},
}

// openCode stands for version 2 and our plugin, which only interop/ can run.
var openCode = host{
	name: "opencode", title: "OpenCode", settings: ".config/opencode/plugins/wasmhooks.js", events: lifecycle,
	eventKey: "hook_event_name", cwdKey: "cwd", tool: "shell",
	canAsk: true, echoesFeedback: true, resultKey: "tool_response", result: asText,
	dialect: &dialect{
		reshape: func(_ *hostSession, event string, payload object) { payload["can_ask"] = event == "PreToolUse" },
		read: func(get func(string) string) answer {
			return answer{
				blocked: get("decision") == "block", ask: get("decision") == "ask", reason: get("reason"),
				rewritten: get("input.command"), replaced: get("output"),
			}
		},
	},
}

var cursor = host{
	name: "cursor", title: "Cursor", settings: ".cursor/hooks.json",
	events: map[string]string{
		"SessionStart": "sessionStart", "UserPromptSubmit": "beforeSubmitPrompt", "PreToolUse": "preToolUse",
		"PostToolUse": "postToolUse", "Stop": "stop", "SessionEnd": "sessionEnd", "reply": "afterAgentResponse",
	},
	eventKey: "hook_event_name", cwdKey: "cwd", tool: "Shell", echoesFeedback: true, resultKey: "tool_output",
	result: func(output string) any { return encode(object{"output": output, "exitCode": 0}) },
	dialect: &dialect{
		reshape: func(s *hostSession, event string, payload object) {
			maps.Copy(payload, object{
				"cursor_version": "3.0.0", "conversation_id": payload["session_id"], "workspace_roots": []string{s.Dir},
				"generation_id": fmt.Sprint("generation-", s.replies), "cwd": "",
			})
			if event == "Stop" {
				s.fire("reply", object{"text": s.Reply})
				payload["status"], payload["loop_count"] = "completed", s.replies-1
				delete(payload, "last_assistant_message")
				delete(payload, "stop_hook_active")
			}
		},
		read: func(get func(string) string) answer {
			return answer{
				blocked: get("permission") == "deny" || get("continue") == "false" || get("followup_message") != "",
				reason:  cmp.Or(get("agent_message"), get("user_message"), get("followup_message")),
				context: get("additional_context"), rewritten: get("updated_input.command"),
			}
		},
	},
}

var hermes = host{
	name: "hermes", title: "Hermes Agent", settings: ".hermes/config.yaml",
	events: map[string]string{
		"SessionStart": "on_session_start", "UserPromptSubmit": "pre_llm_call", "PreToolUse": "pre_tool_call",
		"PostToolUse": "post_tool_call", "Stop": "pre_verify", "SessionEnd": "on_session_finalize",
	},
	eventKey: "hook_event_name", cwdKey: "cwd", tool: "terminal", resultKey: "result",
	result: func(output string) any { return encode(object{"output": output, "exit_code": 0, "error": nil}) },
	dialect: &dialect{
		reshape: func(s *hostSession, _ string, payload object) {
			extra := object{"attempt": max(s.replies-1, 0)}
			for ours, theirs := range map[string]string{
				"prompt": "user_message", "tool_use_id": "tool_call_id", "result": "result",
				"last_assistant_message": "final_response", "source": "platform", "stop_hook_active": "coding",
			} {
				if value, has := payload[ours]; has {
					extra[theirs] = value
					delete(payload, ours)
				}
			}
			payload["extra"] = extra
		},
		read: func(get func(string) string) answer {
			return answer{
				blocked: get("action") == "block" || get("action") == "continue", reason: get("message"),
				rewritten: get("args.command"),
			}
		},
	},
}
