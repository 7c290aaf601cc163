//go:build interop

package hosts_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

const organisationsPolicy = `[[hook]]
module = "builtin:rules"
events = ["PreToolUse"]
config.rule = [{ match = { "tool_input.command" = "forbidden" }, decision = "block", reason = "The company says no." }]
`

// managedWorkspace runs the binary as it is released, in a mount namespace with an /etc of its own.
// That has the organisation's policy and the host's managed entries.
func managedWorkspace(t *testing.T, host string) *workspace {
	w, etc := withoutEntries(t, host), t.TempDir()
	w.output(w.Env, "", "sh", "-c",
		`cd /etc; for name in passwd group hosts nsswitch.conf ld.so.cache alternatives; do cp -R $name "$0"; done; chmod 755 "$0"`, etc)
	require.NoError(t, os.Mkdir(filepath.Join(etc, "wasmhooks"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(etc, "wasmhooks/agent.toml"), []byte(organisationsPolicy), 0o644))
	w.wrapper = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /etc && exec "$@"`, etc}
	w.program = testkit.Program(t, "cmd/agent")
	w.Env = append(w.Env, "AGENT_RESIDENT=off", testkit.SystemVariable+"="+t.TempDir()) // which this binary ignores
	w.write(".config/wasmhooks/agent.toml", "hook = []\n")
	w.agent("install", strings.TrimRight(host, "12"), "--managed")
	return w
}

func TestInteropManagedEntriesOutlastTheUsersSettings(t *testing.T) {
	for host, turnOff := range map[string]func(*workspace){
		"claude-code": func(w *workspace) { w.write(".claude/settings.json", `{"disableAllHooks":true}`) },
		"codex":       func(w *workspace) { w.codexSettings, w.unreviewed = "features.hooks = false\n", true },
		"gemini": func(w *workspace) {
			w.write(".gemini/settings.json", `{"hooksConfig":{"enabled":false},`+w.read(w.Home + "/.gemini/settings.json")[1:])
		},
		"copilot":   func(w *workspace) { w.write(".copilot/settings.json", `{"disableAllHooks":true}`) },
		"opencode1": func(*workspace) {},
		"opencode2": func(*workspace) {},
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			w := managedWorkspace(t, host)
			turnOff(w)
			assert.Contains(t, w.run("touch forbidden.txt"), "The company says no.")
			assert.NoFileExists(t, filepath.Join(w.Dir, "forbidden.txt"))
			assert.Len(t, w.logged("PreToolUse"), 1)
			report := w.agent("check")
			assert.Contains(t, report, "organisation /etc/wasmhooks/agent.toml")
			assert.Contains(t, report, "configured for every user")
			assert.NotContains(t, report, "warning")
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
