package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// Cursor's events that need more than a name of ours.
const (
	cursorTool  = "preToolUse"
	cursorShell = "beforeShellExecution"
	// cursorMCP follows cursorTool, and only it names the server.
	cursorMCP = "beforeMCPExecution"
	// cursorRead has the file's text, and is the only event that can keep a result from the model.
	cursorRead  = "beforeReadFile"
	cursorReply = "afterAgentResponse"
)

var cursor = sync.OnceValue(func() *Host {
	return &Host{
		name: "cursor", title: "Cursor", programs: []string{"cursor", "cursor-agent"},
		eventKey: "hook_event_name", cwdKey: "cwd",
		events: []hostEvent{
			{name: "sessionStart", event: abi.SessionStart}, {name: "beforeSubmitPrompt", event: abi.UserPromptSubmit},
			{name: cursorTool, event: abi.PreToolUse}, {name: cursorMCP, event: abi.PreToolUse},
			{name: cursorRead, event: abi.PreToolUse}, {name: "postToolUse", event: abi.PostToolUse},
			{name: "postToolUseFailure", event: abi.PostToolUseFailure}, {name: cursorReply},
			{name: "stop", event: abi.Stop}, {name: "preCompact", event: abi.PreCompact},
			{name: "sessionEnd", event: abi.SessionEnd}, {name: "subagentStart", event: abi.SubagentStart},
			{name: "subagentStop", event: abi.SubagentStop},
		},
		uninstalled: []hostEvent{
			{name: cursorShell, event: abi.PreToolUse}, {name: "afterShellExecution"}, {name: "afterMCPExecution"},
		},
		sent: sentByCursor, normalise: normaliseCursor, startVariable: "CURSOR_PROJECT_DIR",
		tools: cursorTools(), windowsShell: abi.ShellPowerShell,
		asks: func(x *exchange) bool { return x.cursorAsks() },
		read: readCursor, rule: ruleCursor, reply: replyCursor,
		silent: true, echoesFeedback: true, defaultTimeout: time.Minute,
		settings: settingsFormat{
			files: hostsettings.Cursor, unit: time.Second, finish: finishCursor,
			projectStep: "Cursor runs a project's hooks once you trust the workspace.",
		},
		gaps: []string{
			"this host was written from its documents and source, and has not been run",
			"a command's output cannot be replaced, and a read that hooks would mask is refused",
			"MCP calls and reads are judged twice, since only Cursor's second event has the server or the text",
			"its command line, with -p, fires no UserPromptSubmit or Stop",
			"text typed into a running command is not shown to hooks",
		},
	}
})

func sentByCursor(field func(string) gjson.Result) bool {
	return field("cursor_version").Exists() || field("workspace_roots").Exists() || field("generation_id").Exists()
}

// normaliseCursor makes a tool call of the events that are about one kind of call.
func normaliseCursor(fields object) object {
	fields = fields.renamed(rename{"duration", "duration_ms"}, rename{"summary", "last_assistant_message"}).
		decoded("tool_input")
	asCall := func(tool, key string) object {
		return fields.withText("tool_name", tool).withObject("tool_input", object{}.with(key, fields.get(key)))
	}
	switch fields.get("hook_event_name").Str {
	case cursorShell:
		return asCall("Shell", "command")
	case cursorRead:
		return asCall("Read", "file_path")
	case cursorMCP:
		return fields.withText("tool_name", "MCP:"+strings.TrimPrefix(fields.get("tool_name").Str, "MCP:"))
	}
	return fields
}

func cursorTools() map[string]tool {
	file := func(name string) tool { return eitherKey(tool{name: name}, "file_path", "file_path", "path") }
	return map[string]tool{
		"Shell": {split: func(input object) ([]call, error) {
			if input.get("working_directory").Exists() && input.get("cwd").Str == "" {
				return tool{name: "Bash", dir: "working_directory"}.translate(input)
			}
			return tool{name: "Bash", dir: "cwd"}.translate(input)
		}},
		"Read": file("Read"),
		"Write": {split: func(input object) ([]call, error) {
			if input.get("new_string").Exists() && !input.get("content").Exists() {
				return file("Edit").translate(input)
			}
			return file("Write").translate(input.renamed(rename{"contents", "content"}))
		}},
		"Delete": {split: func(input object) ([]call, error) {
			path := input.renamed(rename{"path", "file_path"}).get("file_path")
			emptied := object{}.with("file_path", path).withText("content", "")
			return []call{{name: "Write", input: emptied, operation: "delete"}}, nil
		}},
		"Grep": eitherKey(tool{name: "Grep"}, "path", "file_path", "path"),
		"List": listing("file_path"),
	}
}

func readCursor(r *Request) {
	e := &r.event
	for _, root := range r.get("workspace_roots").Array() {
		// On Windows a root looks like /c:/project.
		if path := strings.TrimPrefix(root.Str, "/"); onWindows(path) {
			root.Str = path
		}
		r.roots = append(r.roots, root.Str)
	}
	if e.Cwd == "" && len(r.roots) > 0 {
		e.Cwd = r.roots[0]
	}
	e.SessionID, e.TurnID = cmp.Or(r.text("conversation_id"), e.SessionID), r.text("generation_id")
	e.Error, e.ContextTokens = r.text("error_message"), r.get("context_tokens").Int()
	e.ToolResponse = contentText(r.fields.decoded("tool_output").get("tool_output"))
	e.StopHookActive = r.get("loop_count").Int() > 0
	if name, isMCP := strings.CutPrefix(r.text("tool_name"), "MCP:"); isMCP {
		e.ToolName = "mcp__" + cmp.Or(r.text("mcp_server_name"), "unknown") + "__" + name
	}
	r.child = r.text("parent_tool_call_id")
	switch e.Name {
	case abi.SessionStart:
		e.Source = "startup"
	case abi.PostToolUseFailure:
		r.skip = r.text("failure_type") == "permission_denied" // the tool did not run
	case abi.SubagentStart, abi.SubagentStop:
		e.SubagentID, e.SubagentType, r.child = r.text("subagent_id"), r.text("subagent_type"), r.text("tool_call_id")
		e.SessionID = cmp.Or(r.text("parent_conversation_id"), e.SessionID)
	default:
	}
	if r.kind.stops() {
		r.kind.ending = map[string]string{"aborted": stop.Interrupted, "error": stop.Failed}[r.text("status")]
	}
}

func ruleCursor(ctx context.Context, x *exchange) (ruling, error) {
	switch x.kind.name {
	case cursorReply:
		var t turn
		if err := x.load(ctx, x.Sessions, "turn", &t); err != nil {
			return ruling{}, err
		}
		t.Said = x.text("text")
		return ruling{}, x.saveTurn(ctx, t)
	case cursorRead:
		x.hooks = unobserved{x.hooks}
		before, err := x.judge(ctx)
		if err != nil || before.decision.Stricter(abi.Allow) {
			return before, err
		}
		x.event.Name, x.event.ToolResponse = abi.PostToolUse, x.text("content")
		x.payload = x.fields.without("content").json()
		after, err := x.judge(ctx)
		if after.output != nil && after.decision != abi.Block {
			after.decision = abi.Block
			after.reason = "A hook masked a part of this file. Use this text in its place:\n" + *after.output
		}
		return after, err
	}
	return x.judge(ctx)
}

// cursorAsks reports whether Cursor enforces ask on this event. Elsewhere it lets the tool run.
func (r *Request) cursorAsks() bool { return r.kind.name == cursorShell || r.kind.name == cursorMCP }

// cursorApplies reports whether Cursor would run the very input that hooks judged. It lays a rewrite
// over an MCP tool's arguments, and takes only some of those of its own tools.
func (r *Request) cursorApplies(rewritten json.RawMessage) bool {
	taken := []string{"command", "cwd", "timeout", "file_path", "pattern", "url"}
	dropped, set := r.changedArguments(rewritten)
	ignored := slices.ContainsFunc(set, func(key string) bool { return !slices.Contains(taken, key) })
	return r.kind.name == cursorTool && len(dropped) == 0 && (!ignored || r.event.ToolName != "")
}

func replyCursor(r *Request, v ruling) Reply {
	if !r.cursorAsks() {
		v = v.withoutAsk()
	}
	if v.input != nil && !r.cursorApplies(v.input) {
		v = r.cannotRewrite(v.input)
	}
	// Under failClosed, no output at all is a block.
	out := map[string]any{}
	text, replaced := v.replacement()
	switch event, blocked := r.kind.event, v.decision == abi.Block; {
	case event == abi.PreToolUse && v.decision.Stricter(abi.Allow):
		out["permission"] = "deny"
		if !blocked {
			out["permission"] = "ask"
			v.hints = hints{} // Cursor asks the person itself
		}
		out["user_message"], out["agent_message"] = lines(v.reason, v.context, v.hints.Person), v.refusal()
		v.context = ""
	case event == abi.PreToolUse && v.input != nil:
		out["updated_input"] = v.input
	case event == abi.UserPromptSubmit && blocked:
		out["continue"], out["user_message"], v.context = false, v.refusal(), ""
	case event == abi.UserPromptSubmit:
		out["continue"] = true
	case r.kind.stops() && blocked:
		out["followup_message"], v.context = v.refusal(), ""
	case event == abi.PostToolUse && replaced && r.event.ToolName != "":
		out["updated_mcp_tool_output"] = map[string]any{"content": []map[string]string{{"type": "text", "text": text}}}
	case event == abi.PostToolUse, event == abi.PostToolUseFailure:
		v = v.afterTheFact()
	}
	if v.context != "" {
		out["additional_context"] = v.context
	}
	reply := jsonReply(out)
	reply.Stderr = v.noticeLine()
	return reply
}

// finishCursor writes nothing after the command, where Cursor may append the payload, and leaves it
// to Cursor to add PowerShell's call operator.
func finishCursor(entry *handler, event hostEvent, c command) (err error) {
	entry.Type, entry.CursorFailClosed = "", event.blocking()
	if event.stops() {
		entry.LoopLimit = json.RawMessage("null") // max_stop_blocks is the limit
	}
	if c.windows {
		entry.Command, err = c.portable()
	} else {
		entry.Command, err = c.posix()
	}
	return err
}
