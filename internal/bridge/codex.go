package bridge

import (
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

var codex = sync.OnceValue(func() *Host {
	return &Host{
		name: "codex", title: "Codex", programs: []string{"codex"}, eventKey: "hook_event_name", cwdKey: "cwd",
		events: append(
			same(abi.SessionStart, abi.UserPromptSubmit, abi.PreToolUse, abi.PermissionRequest, abi.PostToolUse,
				abi.Stop, abi.PreCompact, abi.SessionEnd, abi.SubagentStart, abi.SubagentStop),
			hostEvent{"Interrupt", abi.Stop, stop.Interrupted}),
		tools: map[string]tool{
			"apply_patch": patch("command"),
			"view_image":  {name: "Read", keys: []rename{{"path", "file_path"}}},
		},
		read: readCodex, reply: replyCodex, lend: lendCodex, ownVariables: "CODEX_",
		windowsShell: abi.ShellPowerShell, addDirFlag: "--add-dir",
		// Where Codex is about to ask, ask leaves it to.
		asks:           func(x *exchange) bool { return x.event.Name == abi.PermissionRequest },
		defaultTimeout: 10 * time.Minute,
		settings: settingsFormat{
			files: hostsettings.Codex, unit: time.Second, failClosed: blockOnFailure, exitLimit: 3 * time.Second,
			managedSteps: []string{
				"A user's own Codex hook can change a call after these entries have judged it, " +
					"unless you add allow_managed_hooks_only = true to requirements.toml.",
			},
			step:        "Codex skips a hook, without a warning, until you trust it: start codex and review the entries under /hooks. It asks again whenever they change.",
			projectStep: "Codex also has to trust the project, which it asks about when you start it there.",
		},
		gaps: []string{
			"a command's workdir is not in its input, and the event's cwd may not show it",
			"text typed into a running command (write_stdin) fires no PreToolUse",
			"a script given to the exec tool fires no event, though the tool calls in it do",
			"exit statuses are hidden, so a command that fails is a PostToolUse",
		},
	}
})

func readCodex(r *Request) {
	r.event.TurnID = r.text("turn_id")
	r.event.ToolResponse = r.resultText()
}

func replyCodex(r *Request, v ruling) Reply {
	switch r.kind.event {
	case abi.PreToolUse:
		// Codex counts ask, and allow without a rewrite, as a broken hook. It wants allow beside a
		// rewrite, where that approves nothing.
		v = v.withoutAsk()
		switch {
		case v.input != nil:
			v.decision, v.reason = abi.Allow, ""
		case v.decision == abi.Allow:
			v.decision = abi.Pass
		}
		return r.preToolOutput(v).reply()
	case abi.PermissionRequest:
		return r.permissionOutput(v).reply()
	default:
		return r.plainOutput(v).reply()
	}
}
