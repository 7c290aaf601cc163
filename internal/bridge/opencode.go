package bridge

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// openCode has no command hooks. Its payloads and answers are those of our plugin, opencode.mjs.
var openCode = sync.OnceValue(func() *Host {
	return &Host{
		name: "opencode", title: "OpenCode", programs: []string{"opencode", "opencode2"},
		eventKey: "hook_event_name", cwdKey: "cwd",
		events: append(
			same(abi.SessionStart, abi.UserPromptSubmit, abi.PreToolUse, abi.PermissionRequest, abi.PostToolUse,
				abi.PostToolUseFailure, abi.Stop, abi.PreCompact, abi.SessionEnd, abi.SubagentStart, abi.SubagentStop),
			hostEvent{"StopFailure", abi.Stop, stop.Failed}, hostEvent{"Interrupt", abi.Stop, stop.Interrupted}),
		tools: openCodeTools(), mcpName: openCodeMCPName,
		asks: func(x *exchange) bool { return x.get("can_ask").Bool() },
		read: readOpenCode, rule: ruleOpenCode, reply: replyOpenCode,
		silent: true, echoesFeedback: true, defaultTimeout: time.Minute,
		settings: settingsFormat{
			files: hostsettings.OpenCode, unit: time.Second, failClosed: blockOnFailure,
			finish: func(entry *handler, _ hostEvent, c command) error {
				entry.Type, entry.Command, entry.Args = "", c.words[0], c.words[1:]
				return nil
			},
			step:         "OpenCode loads the plugin when it next starts.",
			managedSteps: []string{"OpenCode loads the plugin when it next starts, unless a user passes --pure."},
		},
		gaps: []string{
			"a plugin that does not load is skipped without a word, and --pure loads none",
			"version 1 has no PermissionRequest, and cannot ask",
			"version 1's opencode run does not print what follows a Stop hook's block",
			"files named with @ in a prompt, AGENTS.md and commands that you type after ! fire no tool event",
		},
	}
})

func openCodeTools() map[string]tool {
	file := func(t tool) tool { return eitherKey(t, "file_path", "filePath", "path") }
	shell := tool{name: "Bash", dir: "workdir", keys: []rename{{"background", "run_in_background"}}}
	edit := []rename{{"oldString", "old_string"}, {"newString", "new_string"}, {"replaceAll", "replace_all"}}
	return map[string]tool{
		"bash": shell, "shell": shell,
		"read": file(tool{name: "Read"}), "write": file(tool{name: "Write"}),
		"edit":        file(tool{name: "Edit", keys: edit}),
		"apply_patch": patch("patchText"), "patch": patch("patchText"),
		"glob": {name: "Glob"}, "grep": {name: "Grep", keys: []rename{{"include", "glob"}}}, "list": listing("path"),
	}
}

// openCodeMCPName reads SERVER_TOOL. A plugin's tool looks the same, so only a known server's is
// taken for one, unless the plugin could not learn the servers.
func openCodeMCPName(x *exchange, name string) string {
	var servers []string
	for _, server := range x.get("mcp_servers").Array() {
		servers = append(servers, server.Str)
	}
	fits := func(server string) bool { return strings.HasPrefix(plainName(name), plainName(server)+"_") }
	if x.get("mcp_servers").IsArray() && !slices.ContainsFunc(servers, fits) {
		return ""
	}
	return mcpTool(name, "_", servers)
}

func readOpenCode(r *Request) {
	r.event.ToolResponse, r.event.Error, r.event.Shell = r.text("tool_response"), r.text("error"), r.text("shell")
	r.roots = []string{r.event.Cwd}
}

func ruleOpenCode(ctx context.Context, x *exchange) (ruling, error) {
	if x.get("again").Bool() {
		x.hooks = unobserved{x.hooks}
	}
	return x.judge(ctx)
}

func replyOpenCode(r *Request, v ruling) Reply {
	if !r.get("can_ask").Bool() {
		v = v.withoutAsk()
	}
	if v.input != nil && r.kind.event != abi.PreToolUse {
		v = r.cannotRewrite(v.input)
	}
	out := map[string]any{"decision": cmp.Or(v.decision, abi.Pass), "reason": v.reason, "notice": v.message()}
	if v.decision == abi.Block {
		out["reason"] = v.refusal()
	} else {
		out["context"], out["input"] = v.context, v.input
	}
	if text, replaced := v.replacement(); replaced {
		out["output"] = text
	}
	return jsonReply(out)
}

//go:embed opencode.mjs
var pluginSource []byte

// openCodePlugin returns the plugin with hooks as its entries, or nil if there are none.
func openCodePlugin(old []byte, hooks []hostsettings.Hook) ([]byte, error) {
	if len(bytes.TrimSpace(old)) > 0 && !bytes.Contains(old, []byte("agent install opencode")) {
		return nil, errors.New("agent install did not write this file: move it away first")
	}
	if len(hooks) == 0 {
		return nil, nil
	}
	events := map[string][]any{}
	for _, hook := range hooks {
		events[hook.Event] = []any{hook.Handler}
	}
	// Of two plugins with one id, version 2 loads only one: a project's could displace the user's.
	id := "wasmhooks-" + digest(string(encode(events)))[:8]
	settings, err := json.Marshal(map[string]any{"id": id, "hooks": events})
	before, after := aroundSettings(pluginSource)
	return slices.Concat(before, []byte(hostsettings.PluginSettings), settings, []byte(";\n"), after), err
}

// aroundSettings returns a plugin without the line of its entries.
func aroundSettings(plugin []byte) (before, after []byte) {
	plugin = bytes.ReplaceAll(plugin, []byte("\r\n"), []byte("\n"))
	before, after, _ = bytes.Cut(plugin, []byte(hostsettings.PluginSettings))
	_, after, _ = bytes.Cut(after, []byte("\n"))
	return before, after
}

func isCurrentPlugin(path string) bool {
	installed, _ := os.ReadFile(path)
	return bytes.Equal(slices.Concat(aroundSettings(installed)), slices.Concat(aroundSettings(pluginSource)))
}
