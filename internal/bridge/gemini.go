package bridge

import (
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

var gemini = sync.OnceValue(func() *Host {
	return &Host{
		name: "gemini", title: "Gemini CLI", programs: []string{"gemini"}, eventKey: "hook_event_name", cwdKey: "cwd",
		events: append(same(abi.SessionStart, abi.Notification, abi.SessionEnd),
			hostEvent{name: "BeforeAgent", event: abi.UserPromptSubmit},
			hostEvent{name: "BeforeTool", event: abi.PreToolUse},
			hostEvent{name: "AfterTool", event: abi.PostToolUse},
			hostEvent{name: "AfterAgent", event: abi.Stop},
			hostEvent{name: "PreCompress", event: abi.PreCompact}),
		startVariable: "GEMINI_PROJECT_DIR", windowsShell: abi.ShellPowerShell, addDirFlag: "--include-directories",
		tools: geminiTools(), read: readGemini, readings: geminiReadings, reply: replyGemini,
		echoesFeedback: true, accumulates: true, failuresAsResults: true, defaultTimeout: time.Minute,
		settings: settingsFormat{
			files: hostsettings.Gemini, unit: time.Millisecond, failClosed: exitTwoOnFailure,
			managedSteps: []string{
				"Gemini CLI runs no hook in a folder that a user has not trusted. A user can also list an entry in " +
					"hooksConfig.disabled, or move the file with GEMINI_CLI_SYSTEM_SETTINGS_PATH.",
			},
			step: "Gemini CLI runs hooks only in a folder that you trust: answer its question, or set GEMINI_CLI_TRUST_WORKSPACE=true for a headless run (--skip-trust leaves a project's hooks off).",
		},
		gaps: []string{
			"there is no PermissionRequest, and no tool_use_id",
			"context is dropped before a tool",
			"PreCompact fires only for /compress, and a subagent's events do not say whose they are",
			"files named with @ in a prompt, and GEMINI.md, reach the model without a tool event",
			"replace may edit a file of the same name elsewhere in the workspace, when a relative path names none",
		},
	}
})

func geminiTools() map[string]tool {
	grep := tool{name: "Grep", keys: []rename{{"dir_path", "path"}, {"include_pattern", "glob"}}}
	return map[string]tool{
		"run_shell_command":   {name: "Bash", dir: "dir_path", keys: []rename{{"is_background", "run_in_background"}}},
		"read_file":           {name: "Read"},
		"write_file":          {name: "Write"},
		"replace":             {name: "Edit", kept: "instruction", keys: []rename{{"allow_multiple", "replace_all"}}},
		"glob":                {name: "Glob", keys: []rename{{"dir_path", "path"}}},
		"grep_search":         grep,
		"search_file_content": grep,
		"list_directory":      listing("dir_path"),
		"read_many_files":     {split: readMany},
	}
}

func readMany(input object) ([]call, error) {
	var reads []call
	for _, pattern := range input.get("include").Array() {
		reads = append(reads, call{name: "Read", input: object{}.with("file_path", pattern)})
	}
	return reads, nil
}

// geminiReadings follows Gemini CLI's repairs of a path.
func geminiReadings(path string, _ func(string) string) []string {
	path = strings.ReplaceAll(path, "\x00", "")
	readings := []string{path}
	if mentioned, ok := strings.CutPrefix(path, "@"); ok {
		readings = append(readings, strings.TrimLeft(mentioned, `/\`))
	}
	for _, reading := range readings {
		if decoded, err := url.PathUnescape(strings.TrimPrefix(reading, "file://")); err == nil {
			readings = append(readings, decoded)
		}
	}
	return readings
}

// Gemini CLI marks what a tool returns, so that the model does not take it for orders.
const (
	untrustedOpen  = "<untrusted_context>\n"
	untrustedClose = "\n</untrusted_context>"
)

func readGemini(r *Request) {
	if server := r.get("mcp_context"); server.Get("tool_name").Str != "" {
		r.event.ToolName = "mcp__" + server.Get("server_name").Str + "__" + server.Get("tool_name").Str
	}
	switch r.kind.event {
	case abi.Stop:
		r.event.UserMessage, r.event.Prompt = r.event.Prompt, ""
		r.event.AssistantMessage = r.text("prompt_response")
	case abi.PreCompact:
		// Gemini CLI fires this before every model call, and decides only afterwards whether to compact.
		r.skip = r.event.Trigger == "auto"
	case abi.PostToolUse:
		text, failed := geminiResult(r.text("tool_name"), r.get("tool_response"))
		if failed {
			r.event.Name, r.event.Error = abi.PostToolUseFailure, text
		} else {
			r.event.ToolResponse = text
		}
	default:
	}
}

func geminiResult(tool string, response gjson.Result) (text string, failed bool) {
	content := response.Get("llmContent")
	if !response.IsObject() {
		content = response
	}
	var parts []string
	eachText(content, func(part string) {
		parts = append(parts, strings.TrimSuffix(strings.TrimPrefix(part, untrustedOpen), untrustedClose))
	})
	text = lines(parts...)
	if tool == "run_shell_command" {
		text, failed = shellResult(text)
	}
	problem := response.Get("error")
	if message := problem.Get("message").Str; !strings.Contains(text, message) {
		text = lines(text, message)
	}
	return text, failed || problem.Type != gjson.Null
}

// shellResult takes the labels off a command's output, and finds how it ended in its last lines.
func shellResult(labelled string) (text string, failed bool) {
	text = strings.TrimPrefix(labelled, "Output: ")
	for rest := text; ; {
		end := strings.LastIndexByte(rest, '\n')
		switch label, value, _ := strings.Cut(rest[end+1:], ": "); {
		case end < 0:
			return text, failed
		case label == "Process Group PGID" && rest == text && strings.Trim(value, "0123456789") == "":
			text = rest[:end]
		case label == "Exit Code" || label == "Signal":
			failed = failed || value != "0" && value != "(none)"
		case label != "Background PIDs":
			return text, failed
		}
		rest = rest[:end]
	}
}

func replyGemini(r *Request, v ruling) Reply {
	// Ask would hang a headless run, and outranks the user's own deny rules in any other.
	v = v.withoutAsk()
	if v.output != nil && strings.HasPrefix(contentText(r.get("tool_response").Get("llmContent")), untrustedOpen) {
		v.output = new(untrustedOpen + *v.output + untrustedClose)
	}
	out := r.plainOutput(v)
	if r.kind.event == abi.PreToolUse {
		out.Specific = specific{Event: r.kind.name, ToolInput: v.input}
		if out.Decision != "" {
			out.Decision = "deny"
		}
	}
	return out.reply()
}
