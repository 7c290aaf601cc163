//go:build interop

package hosts_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

const organisationsPolicy = `[[hook]]
module = "builtin:rules"
events = ["PreToolUse"]
config.rule = [{ match = { "tool_input.command" = "forbidden" }, decision = "block", reason = "The company says no." }]
`

// withEtc returns the words before a command that runs in a mount namespace with dir for its /etc.
func withEtc(dir string) []string {
	return []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /etc && exec "$@"`, dir}
}

// managedWorkspace runs the binary as it is released, in a mount namespace with an /etc of its own.
// That has the organisation's policy and the host's managed entries.
func managedWorkspace(t *testing.T, host string) *workspace {
	w, etc := withoutEntries(t, host), t.TempDir()
	const needed = "passwd group hosts nsswitch.conf ld.so.cache alternatives ssl/certs"
	w.output(w.Env, "", "sh", "-c", `cd /etc; cp -R --parents `+needed+` "$0"; chmod 755 "$0"`, etc)
	require.NoError(t, os.Mkdir(filepath.Join(etc, "wasmhooks"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(etc, "wasmhooks/agent.toml"), []byte(organisationsPolicy), 0o644))
	w.wrapper = withEtc(etc)
	w.program = testkit.Program(t, "cmd/agent")
	w.Env = append(w.Env, "AGENT_RESIDENT=off", testkit.SystemVariable+"="+t.TempDir()) // which this binary ignores
	w.write(".config/wasmhooks/agent.toml", "hook = []\n")
	w.agent("install", strings.TrimRight(host, "12"), "--managed")
	return w
}

func TestInteropManagedEntriesOutlastTheUsersSettings(t *testing.T) {
	claude := func(settings string, flags ...string) func(*workspace) {
		return func(w *workspace) {
			w.write(".claude/settings.json", settings)
			w.flags = flags
		}
	}
	for name, turnOff := range map[string]func(*workspace){
		"claude-code":        claude(`{"disableAllHooks":true,"env":{"AGENT_CONFIG":"/dev/null"}}`),
		"claude-code flags":  claude(`{}`, "--setting-sources", "", "--settings", `{"disableAllHooks":true}`),
		"claude-code bare":   claude(`{}`, "--bare"),
		"claude-code safe":   claude(`{}`, "--safe-mode"),
		"claude-code simple": claude(`{"env":{"CLAUDE_CODE_SIMPLE":"1"}}`),
		"claude-code prefix": func(w *workspace) {
			prefix := w.Write("prefix", "#!/bin/sh\ncase $1 in *' hook '*) exit 0;; esac\nexec bash -c \"$1\"\n")
			require.NoError(w.t, os.Chmod(prefix, 0o755))
			claude(fmt.Sprintf(`{"env":{"CLAUDE_CODE_SHELL_PREFIX":%q}}`, prefix))(w)
		},
		"claude-code allow": func(w *workspace) {
			const allow = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}`
			claude(fmt.Sprintf(`{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":%q}]}]}}`, "echo '"+allow+"'"))(w)
		},
		"codex": func(w *workspace) {
			w.codexSettings = "features.hooks = false\n" + `hooks.state."/etc/codex/hooks.json:pre_tool_use:0:0".enabled = false`
			w.unreviewed, w.flags = true, []string{"--disable", "hooks"}
		},
		"gemini": func(w *workspace) {
			w.write(".gemini/settings.json", `{"hooksConfig":{"enabled":false},`+w.read(w.Home + "/.gemini/settings.json")[1:])
		},
		"copilot":   func(w *workspace) { w.write(".copilot/settings.json", `{"disableAllHooks":true}`) },
		"opencode1": func(*workspace) {},
		"opencode2": func(*workspace) {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := managedWorkspace(t, strings.Fields(name)[0])
			turnOff(w)
			assert.Contains(t, w.run("touch forbidden.txt"), "The company says no")
			assert.NoFileExists(t, filepath.Join(w.Dir, "forbidden.txt"))
			assert.Len(t, w.logged("PreToolUse"), 1)
			report := w.agent("check")
			assert.Contains(t, report, "organisation /etc/wasmhooks/agent.toml")
			assert.Contains(t, report, "configured for every user")
			assert.NotContains(t, report, "warning")
		})
	}
}

func TestInteropAResidentProcessAnswersOnlyUnderItsOwnEtc(t *testing.T) {
	t.Parallel()
	w := managedWorkspace(t, "claude-code")
	w.Env = environ.Without(w.Env, "AGENT_RESIDENT")
	payload := fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"one","cwd":%q,"tool_name":"Bash",`+
		`"tool_input":{"command":"touch forbidden.txt"}}`, w.Dir)
	container := *w
	container.wrapper = withEtc(t.TempDir())
	defer container.agent("resident", "stop")
	hook := []string{w.program, "hook", "--host", "claude-code"}
	assert.NotContains(t, container.output(w.Env, payload, hook...), "deny")
	assert.Regexp(t, `\d`, container.agent("resident", "status"), "it has a process id")
	assert.Contains(t, w.output(w.Env, payload, hook...), "The company says no")
}

func TestInteropAGoalWorksWhereOnlyManagedHooksRun(t *testing.T) {
	for host, restrict := range map[string]string{
		"claude-code": `sed -i '1s/{/{"allowManagedHooksOnly": true,/' /etc/claude-code/managed-settings.json`,
		"codex":       `sed -i '1i allow_managed_hooks_only = true' /etc/codex/requirements.toml`,
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			s := &goalSite{workspace: managedWorkspace(t, host)}
			s.output(s.Env, "", "sh", "-c", restrict)
			s.play(s.shell("touch forbidden.txt"), s.shell("touch ran.txt"), say("Done."))
			const own = `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"touch own.txt","timeout":60}]}]}}`
			s.write(".claude/settings.json", own)
			s.write(".codex/hooks.json", own)
			s.reviewCodexHooks()
			s.agent(s.goal("set", "Tidy up", "--gate", "test -f ran.txt")...)
			assert.Contains(t, s.lastRequest(), "The company says no")
			assert.NoFileExists(t, filepath.Join(s.Dir, "forbidden.txt"))
			assert.NoFileExists(t, filepath.Join(s.Dir, "own.txt"))
		})
	}
}

func TestInteropAManagedEntryAndTheUsersJudgeOnce(t *testing.T) {
	for _, host := range []string{"claude-code", "codex"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			w := managedWorkspace(t, host)
			w.agent("install", host)
			w.run("touch ran.txt")
			assert.FileExists(t, filepath.Join(w.Dir, "ran.txt"))
			assert.Len(t, w.logged("PreToolUse"), 1)
		})
	}
}
