package bridge

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// skillCommand stands in for PreToolUse before a shell command that a skill's text holds.
const skillCommand = "PreSkillShellCommand"

var claudeCode = sync.OnceValue(func() *Host {
	return &Host{
		name: "claude-code", title: "Claude Code", programs: []string{"claude"},
		eventKey: "hook_event_name", cwdKey: "cwd",
		events: append(
			same(abi.SessionStart, abi.UserPromptSubmit, abi.PreToolUse, abi.PermissionRequest, abi.PostToolUse,
				abi.PostToolUseFailure, abi.Stop, abi.Notification, abi.PreCompact, abi.SessionEnd,
				abi.SubagentStart, abi.SubagentStop),
			hostEvent{name: skillCommand, event: abi.PreToolUse}, hostEvent{name: toolBatch},
			hostEvent{name: directoryAdded},
			hostEvent{"StopFailure", abi.Stop, stop.Failed}, hostEvent{"Interrupt", abi.Stop, stop.Interrupted}),
		uninstalled:   []hostEvent{{name: "PermissionDenied"}},
		borrowers:     []*Host{cursor(), copilot()},
		startVariable: "CLAUDE_PROJECT_DIR", addDirFlag: "--add-dir", asks: claudeCodeAsks, rule: ruleClaudeCode,
		tools: map[string]tool{
			"NotebookEdit": {name: "Edit", keys: []rename{{"notebook_path", "file_path"}, {"new_source", "new_string"}}},
			"MultiEdit":    edits(),
			"Monitor":      monitor(),
			"PowerShell":   {name: "Bash", shell: abi.ShellPowerShell},
		},
		read: readClaudeCode, reply: replyClaudeCode, lend: lendClaudeCode, ownVariables: "CLAUDE_",
		defaultTimeout: 10 * time.Minute, promptTimeout: 30 * time.Second,
		settings: settingsFormat{
			files: hostsettings.ClaudeCode, unit: time.Second, failClosed: blockOnFailure, finish: finishClaudeCode,
			managedSteps: []string{
				"Claude Code ignores this file if it gets managed settings from a server or a device profile: " +
					"copy the entries there. /status shows which it uses.",
				"A user's own Claude Code hook can change a call after these entries have judged it, " +
					"unless you add \"allowManagedHooksOnly\": true.",
			},
			projectStep: "Claude Code runs a project's hooks once you have accepted its question about trusting the folder.",
		},
		gaps: []string{
			"the output of a tool that fails (a command that exits non-zero) cannot be replaced: if a hook masks or blocks it, the turn ends before the model sees it, but it stays in the conversation: the next prompt is refused once, and a second sends it",
			"files named with @ in a prompt, CLAUDE.md and commands that you type after ! reach the model without a tool event",
		},
	}
})

// finishClaudeCode does without a shell where Git Bash and PowerShell, of which Claude Code may use
// either, would read the program's path differently, and in a managed entry, which a user's
// CLAUDE_CODE_SHELL_PREFIX could swallow. It does so only then, since the hosts that borrow its other
// entries drop args.
func finishClaudeCode(entry *handler, _ hostEvent, c command) (err error) {
	switch {
	case c.managed, c.windows && !isBare(c.slashed()[0]):
		entry.Command, entry.Args = c.words[0], c.words[1:]
	case c.windows:
		entry.Command, err = c.portable()
	default:
		entry.Command, err = c.posix()
	}
	return err
}

func readClaudeCode(r *Request) {
	r.event.TurnID = r.text("prompt_id")
	r.event.Error = r.text("error")
	r.event.ToolResponse = r.resultText()
}

// claudeCodeAsks takes claude -p for a run with nobody to ask. An SDK may have somebody.
func claudeCodeAsks(x *exchange) bool {
	return x.kind.name != skillCommand && x.text("permission_mode") != "dontAsk" &&
		x.getenv("CLAUDE_CODE_ENTRYPOINT") != "sdk-cli"
}

func ruleClaudeCode(ctx context.Context, x *exchange) (ruling, error) {
	switch x.kind.name {
	case toolBatch:
		return x.batch(ctx), nil
	case directoryAdded:
		return ruling{}, x.noteAddedDir(ctx, x.text("directory"))
	}
	return x.judge(ctx)
}

func replyClaudeCode(r *Request, v ruling) Reply {
	if v.halt != "" {
		return output{Continue: new(false), StopReason: v.halt, SystemMessage: v.notice}.reply()
	}
	switch r.kind.event {
	case abi.PreToolUse:
		if r.kind.name != skillCommand {
			return r.preToolOutput(v).reply()
		}
		if v.input != nil {
			v = r.cannotRewrite(v.input)
		}
		if !v.decision.Stricter(abi.Allow) {
			v.context = ""
		}
		return r.plainOutput(v).reply()
	case abi.PermissionRequest:
		rewritten := v.input
		if v.decision == abi.Allow {
			v.input = nil
		}
		out := r.permissionOutput(v)
		if v.decision == abi.Allow {
			out.Specific.Decision = permission{Behavior: "allow", UpdatedInput: rewritten}
		}
		return out.reply()
	case abi.PostToolUse:
		// A block alone shows the model the reason beside the output.
		out := r.plainOutput(v)
		if text, replaced := v.withoutAsk().replacement(); replaced {
			if !v.decision.Stricter(abi.Allow) {
				out = r.plainOutput(ruling{context: v.context, notice: v.notice})
			}
			out.Specific.UpdatedToolOutput = claudeResult(r.payload, text)
		}
		return out.reply()
	case abi.PostToolUseFailure:
		out := r.plainOutput(v)
		if out.Decision != "" {
			out.SystemMessage = lines(prefix+"a hook withheld or masked the output of a tool that failed, which Claude Code cannot do.", v.notice)
		}
		return out.reply()
	default:
		return r.plainOutput(v).reply()
	}
}

// claudeResult returns a result that holds text and nothing of the old one's. Claude Code goes
// back to the old one unless the new one has the tool's own shape.
func claudeResult(payload []byte, text string) json.RawMessage {
	tool, old := gjson.GetBytes(payload, "tool_name").Str, gjson.GetBytes(payload, "tool_response")
	if raw := []byte(old.Raw); !json.Valid(raw) || jsonscan.Depth(raw) > maxDepth {
		old = gjson.Result{}
	}
	blocks := []map[string]string{{"type": "text", "text": text}}
	switch {
	case tool == "Bash" || tool == "PowerShell":
		result := map[string]any{"stdout": text, "stderr": "", "interrupted": old.Get("interrupted").Bool(), "isImage": false}
		for _, key := range []string{"noOutputExpected", "backgroundTaskId"} {
			if value := old.Get(key); value.Exists() {
				result[key] = value.Value()
			}
		}
		return encode(result)
	case tool == "Read":
		count := strings.Count(text, "\n") + 1
		return encode(map[string]any{"type": "text", "file": map[string]any{
			"filePath": old.Get("file.filePath").Str, "content": text, "numLines": count,
			"startLine": max(old.Get("file.startLine").Int(), 1), "totalLines": max(old.Get("file.totalLines").Int(), int64(count)),
		}})
	case old.Type == gjson.String:
		return encode(text)
	case strings.HasPrefix(tool, "mcp__") || !old.Exists():
		return encode(blocks)
	}
	longest := ""
	eachText(old, func(candidate string) {
		if len(candidate) > len(longest) {
			longest = candidate
		}
	})
	return blanked(nil, old, func(was string) (now string) {
		if was == longest {
			now, text = text, ""
		}
		return now
	})
}

// blanked appends value with each of its texts passed through replace.
func blanked(out []byte, value gjson.Result, replace func(string) string) []byte {
	switch value.Type {
	case gjson.String:
		return append(out, encode(replace(value.Str))...)
	case gjson.JSON:
		brackets := "[]"
		if value.IsObject() {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		empty := len(out)
		for key, item := range value.ForEach {
			if len(out) > empty {
				out = append(out, ',')
			}
			if value.IsObject() {
				out = append(append(out, key.Raw...), ':')
			}
			if describes(key.Str, item) {
				out = append(out, item.Raw...)
			} else {
				out = blanked(out, item, replace)
			}
		}
		return append(out, brackets[1])
	default:
		return append(out, value.Raw...)
	}
}
