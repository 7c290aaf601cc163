package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// copilot is Copilot CLI and VS Code, which read the same files. An answer has the keys of both.
var copilot = sync.OnceValue(func() *Host {
	return &Host{
		name: "copilot", title: "Copilot", programs: []string{"copilot", "code"},
		eventKey: "hook_event_name", cwdKey: "cwd",
		events: same(abi.SessionStart, abi.UserPromptSubmit, abi.PreToolUse, abi.PermissionRequest, abi.PostToolUse,
			abi.PostToolUseFailure, abi.Stop, abi.Notification, abi.PreCompact, abi.SessionEnd,
			abi.SubagentStart, abi.SubagentStop),
		sent: sentByCopilot, normalise: normaliseCopilot, startVariable: "COPILOT_PROJECT_DIR",
		tools: copilotTools(), mcpName: copilotMCPName, windowsShell: abi.ShellPowerShell, addDirFlag: "--add-dir",
		asks: copilotAsks, read: readCopilot, rule: ruleCopilot, reply: replyCopilot,
		echoesFeedback: true, failuresAsResults: true, defaultTimeout: 30 * time.Second,
		settings: settingsFormat{
			files: hostsettings.Copilot, unit: time.Second, failClosed: failClosedCopilot, finish: finishCopilot,
			projectStep: "Copilot runs a project's hooks in a folder that you trust; for copilot -p elsewhere, set " +
				"GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS=true. Its cloud agent runs them too, " +
				"and needs agent on its PATH.",
		},
		gaps: []string{
			"a hook that outlasts the timeout lets the call through",
			"the error of a tool other than the shell cannot be replaced, and in VS Code no result can",
			"Copilot CLI has no tool_use_id, and its shell may have moved on from the event's cwd",
			"files named with @ or # in a prompt, and instruction files, reach the model without a tool event",
			"disableAllHooks in a trusted project's settings turns off your hooks too",
		},
	}
})

// sentByCopilot goes by the time of day, which both send and Claude Code does not, or by VS Code's tools.
func sentByCopilot(field func(string) gjson.Result) bool {
	if _, is := vsCodeTools()[field("tool_name").Str]; is {
		return true
	}
	if field("timestamp").Exists() {
		return !field("permission_mode").Exists() && !field("prompt_id").Exists()
	}
	return field("sessionId").Exists()
}

// normaliseCopilot reads the camelCase payloads, most of which name no event. Copilot CLI sends them
// for two events always, and for the others if their entry has a camelCase name.
func normaliseCopilot(fields object) object {
	fields = fields.renamed(
		rename{"hookEventName", "hook_event_name"}, rename{"hookName", "hook_event_name"},
		rename{"sessionId", "session_id"}, rename{"transcriptPath", "transcript_path"},
		rename{"toolName", "tool_name"}, rename{"toolArgs", "tool_input"}, rename{"toolInput", "tool_input"},
		rename{"toolResult", "tool_result"}, rename{"response", "last_assistant_message"},
		rename{"agentId", "agent_id"}, rename{"agentType", "agent_type"}, rename{"parentAgentId", "parent_agent_id"},
	).decoded("tool_input")
	if fields.get("sessionId").Exists() && !fields.get("hook_event_name").Exists() {
		fields = fields.withText("hook_event_name", string(copilotEvent(fields)))
	}
	// A request to change a file has its diff in place of the tool's input.
	input := fields.get("toolInput")
	if fields.get("hookName").Str == "permissionRequest" && input.Get("diff").Exists() {
		edit := object{}.with("path", input.Get("file_path")).withText("new_str", addedLines(input.Get("diff").Str))
		fields = fields.withObject("tool_input", edit)
	}
	return fields
}

// copilotEvent tells an event by its fields. It is "" for one that is not understood.
func copilotEvent(fields object) abi.EventName {
	has := func(key string) bool { return fields.get(key).Exists() }
	switch {
	case has("tool_result"):
		return abi.PostToolUse
	case has("tool_name") && has("error"):
		return abi.PostToolUseFailure
	case has("tool_name"):
		return abi.PreToolUse
	case has("transformedPrompt"), has("errorContext"):
		return "an event that we do not have"
	case has("prompt"):
		return abi.UserPromptSubmit
	case has("agentName") && has("stopReason"):
		return abi.SubagentStop
	case has("agentName"):
		return abi.SubagentStart
	case has("stopReason"):
		return abi.Stop
	case has("source"):
		return abi.SessionStart
	case has("reason"):
		return abi.SessionEnd
	case has("trigger"):
		return abi.PreCompact
	}
	return ""
}

func addedLines(diff string) string {
	var added strings.Builder
	_, hunks, _ := strings.Cut(diff, "\n@@")
	for line := range strings.Lines(hunks) {
		if text, is := strings.CutPrefix(line, "+"); is {
			added.WriteString(text)
		}
	}
	return added.String()
}

func copilotTools() map[string]tool {
	file := func(name string, keys ...rename) tool {
		return tool{name: name, split: func(input object) ([]call, error) {
			switch {
			case input.get("path").Exists():
				return tool{name: name, keys: append([]rename{{"path", "file_path"}}, keys...)}.translate(input)
			case name == "Edit" && input.get("input").Exists():
				return patch("input").translate(input)
			}
			return tool{name: name}.translate(input)
		}}
	}
	read, write := file("Read"), file("Write", rename{"file_text", "content"})
	edit := file("Edit", rename{"old_str", "old_string"}, rename{"new_str", "new_string"})
	tools := map[string]tool{
		"bash": {name: "Bash"}, "powershell": {name: "Bash", shell: abi.ShellPowerShell},
		"Read": read, "view": read, "Write": write, "create": write, "Edit": edit, "edit": edit,
		"Grep": inPaths("Grep"), "grep": inPaths("Grep"), "rg": inPaths("Grep"),
		"Glob": inPaths("Glob"), "glob": inPaths("Glob"),
	}
	maps.Copy(tools, vsCodeTools())
	return tools
}

// inPaths maps a search whose argument paths is one folder or a list of them.
func inPaths(name string) tool {
	return tool{split: func(input object) (calls []call, _ error) {
		switch paths := input.get("paths"); {
		case paths.Type == gjson.String:
			return tool{name: name, keys: []rename{{"paths", "path"}}}.translate(input)
		case len(paths.Array()) == 0:
			return tool{name: name}.translate(input)
		}
		for _, path := range input.get("paths").Array() {
			calls = append(calls, call{name: name, input: input.without("paths").with("path", path)})
		}
		return calls, nil
	}}
}

// copilotMCPName reads SERVER-TOOL, a permission's SERVER/TOOL, and VS Code's mcp_SERVER_TOOL.
func copilotMCPName(x *exchange, name string) string {
	if rest, is := strings.CutPrefix(name, "mcp_"); is {
		return mcpTool(rest, "_", nil)
	}
	if !strings.Contains(name, "-") || strings.Contains(name, "/") {
		return mcpTool(name, "/", nil)
	}
	return mcpTool(name, "-", x.mcpServers())
}

func (x *exchange) mcpServers() []string {
	if x.Machine == nil {
		return nil
	}
	return x.host.Files().MCPServers(x.Machine.ProjectDir, x.getenv)
}

func copilotAsks(x *exchange) bool {
	return !slices.ContainsFunc(x.hostArgs(), func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return flag == "-p" || flag == "--prompt" || flag == "--autopilot"
	})
}

func readCopilot(r *Request) {
	e := &r.event
	if e.Source == "new" {
		e.Source = "startup"
	}
	if e.SubagentID != "" && e.SubagentID == e.SessionID {
		e.SessionID = cmp.Or(r.text("parent_agent_id"), e.SessionID)
	}
	e.SubagentType = cmp.Or(e.SubagentType, r.text("agentName"))
	result := r.get("tool_result")
	text := cmp.Or(result.Get("text_result_for_llm").Str, result.Get("textResultForLlm").Str, r.resultText())
	_, status, _ := strings.Cut(text[strings.LastIndexByte(text, '<')+1:], " with exit code ")
	isShell := copilotShells[strings.ToLower(r.text("tool_name"))]
	if e.Name == abi.PostToolUse && isShell && strings.HasSuffix(status, ">") && status != "0>" {
		e.Name, e.Error = abi.PostToolUseFailure, text
	} else {
		e.ToolResponse, e.Error = text, contentText(r.get("error"))
	}
}

var copilotShells = map[string]bool{"bash": true, "powershell": true}

func ruleCopilot(ctx context.Context, x *exchange) (ruling, error) {
	if x.event.Name == abi.Stop && x.event.AssistantMessage == "" && x.Machine != nil {
		x.event.AssistantMessage = lastReply(ctx, x.text("transcript_path"))
	}
	return x.judge(ctx)
}

// copilotOutput has the keys that Copilot CLI reads at the top of an answer.
type copilotOutput struct {
	PermissionDecision string          `json:"permissionDecision,omitempty"`
	PermissionReason   string          `json:"permissionDecisionReason,omitempty"`
	ModifiedArgs       json.RawMessage `json:"modifiedArgs,omitempty"`
	ModifiedResult     json.RawMessage `json:"modifiedResult,omitempty"`
	Context            string          `json:"additionalContext,omitempty"`
	Behavior           string          `json:"behavior,omitempty"`
	Message            string          `json:"message,omitempty"`
}

func replyCopilot(r *Request, v ruling) Reply {
	var out output
	masks := v.output != nil && !v.decision.Stricter(abi.Allow)
	switch event := r.kind.event; {
	case event == abi.PreToolUse:
		out = r.preToolOutput(v)
		out.PermissionDecision, out.PermissionReason = out.Specific.PermissionDecision, out.Specific.PermissionReason
		out.ModifiedArgs = out.Specific.UpdatedInput
	case event == abi.PermissionRequest:
		out = r.permissionOutput(v)
		answer, _ := out.Specific.Decision.(permission)
		out.Behavior, out.Message, out.Specific = answer.Behavior, answer.Message, specific{}
	case event == abi.PostToolUseFailure:
		out = r.plainOutput(v.afterTheFact())
	case event == abi.PostToolUse && masks && r.get("tool_result").Exists(): // VS Code can only block
		text, _ := v.replacement()
		out = r.plainOutput(ruling{context: v.context, notice: v.notice})
		out.ModifiedResult = encode(map[string]string{"resultType": "success", "textResultForLlm": text})
	default:
		out = r.plainOutput(v)
	}
	if r.kind.stops() && out.Decision != "" {
		out.Specific.Decision, out.Specific.Reason = out.Decision, out.Reason
	}
	out.Context = out.Specific.Context
	reply := out.reply()
	reply.Stderr = v.noticeLine()
	return reply
}

// failClosedCopilot prints a block where Copilot CLI ignores the exit status.
func failClosedCopilot(event hostEvent) onFailure {
	beforeTool := event.event == abi.PreToolUse || event.event == abi.PermissionRequest
	return onFailure{exit: beforeTool, answer: !beforeTool}
}

func finishCopilot(entry *handler, _ hostEvent, c command) (err error) {
	entry.TimeoutSec = entry.Timeout
	entry.Command, err = c.posix()
	if c.managed { // in a policy file, Copilot CLI does not read command
		entry.Bash = entry.Command
	}
	if err == nil && (c.windows || c.shared) {
		entry.PowerShell, err = c.powerShell()
		entry.Windows = entry.PowerShell
	}
	return err
}
