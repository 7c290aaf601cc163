//go:build interop

package hosts_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// addHook appends an entry of builtin:rules to the user's policy.
func (w *workspace) addHook(events, rule string) {
	const path = ".config/wasmhooks/agent.toml"
	w.write(path, w.read(filepath.Join(w.Home, path))+"\n[[hook]]\nname = 'added'\nmodule = 'builtin:rules'\nevents = "+
		events+"\nconfig.rule = ["+rule+"]\n")
}

// logged returns the events of one name that hooks have judged.
func (w *workspace) logged(name string) (events []gjson.Result) {
	w.agent("resident", "stop") // it writes records in the background
	for line := range strings.Lines(w.agent("log", "--json")) {
		if gjson.Get(line, "event_name").Str == name {
			events = append(events, gjson.Get(line, "event"))
		}
	}
	return events
}

func TestInteropASubagentIsNamedAndSentBack(t *testing.T) {
	for host, call := range map[string][2]string{
		"claude-code": {"Agent", `{"description":"d","prompt":"SUBTASK","subagent_type":"general-purpose","run_in_background":false}`},
		"copilot":     {"task", `{"name":"n","description":"d","prompt":"SUBTASK","agent_type":"general-purpose","mode":"sync"}`},
		"opencode1":   {"task", `{"description":"d","prompt":"SUBTASK","subagent_type":"general"}`},
		"opencode2":   {"subagent", `{"description":"d","prompt":"SUBTASK","agent":"general"}`},
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, host)
			w.addHook(`["SubagentStart", "SubagentStop"]`, `{ match = { stop_blocks = "^0$" }, decision = "block", reason = "Again." }`)
			w.run("--tool", call[0], "--input", call[1], "touch ran.txt")
			assert.FileExists(t, filepath.Join(w.Dir, "ran.txt"))

			starts := w.logged("SubagentStart")
			require.NotEmpty(t, starts)
			const identity = "[session_id,subagent_id,subagent_type]"
			assert.Contains(t, starts[0].Get("subagent_type").Str, "general")
			for _, event := range w.logged("PreToolUse") {
				if event.Get("tool_name").Str == "Bash" {
					assert.Equal(t, starts[0].Get(identity).Raw, event.Get(identity).Raw)
				} else {
					assert.Equal(t, `["`+starts[0].Get("session_id").Str+`"]`, event.Get(identity).Raw)
				}
			}
			stops := w.logged("SubagentStop")
			require.Greater(t, len(stops), 1)
			assert.Equal(t, starts[0].Get(identity).Raw, stops[1].Get(identity).Raw)
			assert.EqualValues(t, 1, stops[1].Get("stop_blocks").Int())
		})
	}
}

func TestInteropAMissingProgramBlocks(t *testing.T) {
	for host, file := range map[string]string{
		"copilot":   ".copilot/hooks/wasmhooks.json",
		"opencode1": ".config/opencode/plugins/wasmhooks.js",
		"opencode2": ".config/opencode/plugins/wasmhooks.js",
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, host)
			// Only the tool's entry, since a refused prompt would hide what happens to the tool.
			before, after, _ := strings.Cut(w.read(filepath.Join(w.Home, file)), `"PreToolUse":`)
			w.write(file, before+`"PreToolUse":`+strings.Replace(after, testkit.Agent(t), "/no/such/agent", 1))
			assert.Contains(t, w.run("touch ran.txt"), "hook")
			assert.NoFileExists(t, filepath.Join(w.Dir, "ran.txt"))
			assert.Contains(t, w.agent("check"), "/no/such/agent cannot be run")
			assert.Contains(t, w.agent("uninstall", strings.TrimRight(host, "12")), "Removed")
			assert.NoFileExists(t, filepath.Join(w.Home, file))
		})
	}
}

func TestInteropCopilotRunsAProjectsEntriesWithoutPowerShell(t *testing.T) {
	t.Parallel()
	w := withoutEntries(t, "copilot")
	w.agent("install", "copilot", "--project")
	w.run("touch ran.txt")
	assert.FileExists(t, filepath.Join(w.Dir, "ran.txt"))
	assert.Len(t, w.logged("PreToolUse"), 1)
}

func TestInteropCopilotRunsClaudeCodesEntries(t *testing.T) {
	for name, alone := range map[string]bool{"alone": true, "beside its own": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, "copilot")
			w.agent("install", "claude-code", "--project")
			if alone {
				w.agent("uninstall", "copilot")
			}
			shown := w.run("--tool", "create", "--input", `{"path":"`+filepath.Join(w.Dir, "ran.txt")+`","file_text":"x"}`)
			assert.FileExists(t, filepath.Join(w.Dir, "ran.txt"))
			assert.Contains(t, shown, stopFeedback)
			if calls := w.logged("PreToolUse"); assert.NotEmpty(t, calls) {
				assert.Equal(t, `["copilot","Write","x"]`, calls[0].Get("[host,tool_name,tool_input.content]").Raw)
			}
		})
	}
}

func TestInteropAFolderOnTheCommandLineIsAdded(t *testing.T) {
	for host, flag := range map[string]string{
		"claude-code": "--add-dir", "codex": "--add-dir", "gemini": "--include-directories", "copilot": "--add-dir",
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, host)
			added, err := filepath.EvalSymlinks(t.TempDir())
			require.NoError(t, err)
			w.flags = []string{flag, added}
			w.run("touch ran.txt")
			calls := w.logged("PreToolUse")
			require.NotEmpty(t, calls)
			assert.Equal(t, `[["`+added+`"],true]`, calls[0].Get("[added_dirs,cannot_ask]").Raw)
		})
	}
}

// A headless run answers no to every question.
func TestInteropOpenCode2AsksAndPassApprovesNothing(t *testing.T) {
	for name, permission := range map[string]string{"a hook asks": "", "OpenCode asks": `{"bash":"ask"}`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, "opencode2")
			w.openCodePermission = permission
			if permission == "" {
				w.addHook(`["PreToolUse"]`, `{ tool = "Bash", decision = "ask", reason = "A person must agree." }`)
			}
			assert.Contains(t, w.run("touch ran.txt"), "cannot ask the user")
			assert.NoFileExists(t, filepath.Join(w.Dir, "ran.txt"))
			assert.Equal(t, permission != "", gjson.Get(w.agent("check", "--json"), `hosts.#(name=="opencode").seen.PermissionRequest`).Exists())
		})
	}
}

func TestInteropPowerShellRunsWhatIsInstalledOnWindows(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "Jane O'Neil (home)")
	program := filepath.Join(dir, "agent")
	require.NoError(t, os.Mkdir(dir, 0o755))
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\nprintf '%s|' \"$@\"\n"), 0o755))
	run := func(hostName, program, key, lead string) (string, int) {
		host, err := bridge.Lookup(hostName)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "settings.json")
		_, err = host.Install(path, bridge.Installation{
			Program: program, OS: "windows", Entry: bridge.Entry{Env: []string{`USERPROFILE=C:\Users\a $b;c`}},
			Needs: func(abi.EventName) time.Duration { return 0 },
		})
		require.NoError(t, err)
		settings, err := os.ReadFile(path)
		require.NoError(t, err)
		root := peer(t, "HOSTS_POWERSHELL")
		cmd := exec.Command(root+"/bin/pwsh", "-NoProfile", "-NonInteractive", "-Command", lead+gjson.GetBytes(settings, key).Str)
		cmd.Env = []string{
			"HOME=" + t.TempDir(), "PATH=" + root + "/bin:/usr/bin:/bin", "DOTNET_ROOT=" + root + "/lib/dotnet",
			"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off",
		}
		out, _ := cmd.Output()
		return string(out), cmd.ProcessState.ExitCode()
	}
	const gemini = "hooks.BeforeTool.0.hooks.0.command"
	for _, c := range [][3]string{
		{"gemini", gemini}, {"copilot", "hooks.PreToolUse.0.powershell"}, {"cursor", "hooks.preToolUse.0.command", "& "},
	} {
		out, status := run(c[0], program, c[1], c[2])
		assert.Equal(t, "hook|--host|"+c[0]+"|--timeout|55s|--env|USERPROFILE=C:/Users/a $b;c|", out)
		assert.Zero(t, status)
	}
	_, status := run("gemini", program+"-missing", gemini, "")
	assert.Equal(t, 2, status)
	out, status := run("copilot", program+"-missing", "hooks.PostToolUse.0.powershell", "")
	assert.Equal(t, "block", gjson.Get(out, "decision").Str)
	assert.Zero(t, status)
}
