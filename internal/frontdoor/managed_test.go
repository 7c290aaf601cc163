//go:build unix

package frontdoor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// contents returns the files in and below a folder, by name.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[strings.TrimPrefix(path, dir+"/")] = string(content)
		return err
	}))
	return files
}

func TestManagedEntriesJudgeAndLeaveTheAdministratorsSettingsAsTheyWere(t *testing.T) {
	theirs := map[string]map[string]string{
		"claude-code": {"managed-settings.json": "{\n  \"permissions\": {\"deny\": [\"WebFetch\"]}\n}\n"},
		"codex":       {"requirements.toml": "# Ours\r\nallowed_approval_policies = [\"on-request\"]\r\n"},
		"gemini":      {"settings.json": "{\n  // Ours\n  \"tools\": {\"sandbox\": true}\n}\n"},
		"copilot":     {"policy.d/other.json": `{"version":1,"hooks":{}}`},
		"opencode":    {"opencode.json": "{\n  \"plugin\": [\"other\"]\n}\n"},
		"cursor":      {"hooks.json": "{\n  \"version\": 1,\n  \"hooks\": {\n    \"afterTabFileEdit\": [{\"command\": \"true\"}]\n  }\n}\n"},
		"hermes":      {"config.yaml": "# Ours\nmodel: large\n"},
	}
	for _, h := range hosts {
		t.Run(h.name, func(t *testing.T) {
			m := newMachine(t, companyRule("forbidden", "block"))
			known, err := bridge.Lookup(h.name)
			require.NoError(t, err)
			if theirs[h.name] == nil {
				outcome := m.Run("", "install", h.name, "--managed")
				assert.NotZero(t, outcome.Status)
				assert.Contains(t, outcome.Stderr, "has no managed settings")
				return
			}
			folder := known.Files().Managed.Folder()
			for name, content := range theirs[h.name] {
				m.WriteSystem(filepath.Join(folder, name), content)
			}
			folder = m.System(folder)

			assert.Contains(t, m.succeed("install", h.name, "--managed"), "Installed for")
			installed := contents(t, folder)
			assert.Contains(t, m.succeed("install", "--managed", h.name), "Already installed")
			assert.Equal(t, installed, contents(t, folder))
			for name, content := range installed {
				assert.NotContains(t, content, m.Home, "%s names root's own folder", name)
				info, err := os.Stat(filepath.Join(folder, name))
				require.NoError(t, err)
				assert.EqualValues(t, 0o644, info.Mode().Perm(), name)
			}
			assert.Contains(t, m.succeed("check"), "configured for every user")

			settings, err := hostsettings.Read(m.System(known.Files().ManagedFile()))
			require.NoError(t, err)
			s := &hostSession{host: h, project: &project{Workspace: m.Workspace, t: t}}
			s.installed, s.Commands = append(s.installed, settings), []string{"touch forbidden", "touch allowed"}
			checkSession(t, s.project, want{Files: []string{"allowed"}, ModelSees: []string{companySaysNo}}, s.play())

			assert.Contains(t, m.succeed("uninstall", h.name, "--managed"), "Removed from")
			assert.Equal(t, theirs[h.name], contents(t, folder))
			assert.Contains(t, m.succeed("uninstall", h.name, "--managed"), "Not installed")
		})
	}
}

func TestAManagedInstallChangesNothingThatWouldNotHold(t *testing.T) {
	for says, prepare := range map[string]func(m *machine, folder string) (flags []string){
		"is writable by others than root": func(m *machine, folder string) []string {
			require.NoError(m.t, os.Chmod(m.System(folder), 0o777))
			return nil
		},
		"hooks.json": func(m *machine, folder string) []string {
			m.WriteSystem(filepath.Join(folder, "hooks.json"), "{")
			return nil
		},
		"turns all hooks off": func(m *machine, folder string) []string {
			m.WriteSystem(filepath.Join(folder, "requirements.toml"), "[features]\nhooks = false\n")
			return nil
		},
		"every user's hooks would come from": func(m *machine, _ string) []string {
			return []string{"--config", m.Write("own.toml", "hook = []")}
		},
		"keep one": func(*machine, string) []string { return []string{"--project"} },
	} {
		t.Run(says, func(t *testing.T) {
			m, folder := newMachine(t, "hook = []"), hostsettings.Codex.Managed.Folder()
			m.WriteSystem(filepath.Join(folder, "config.toml"), "")
			flags := prepare(m, folder)
			before := contents(t, m.System(folder))
			outcome := m.Run("", append([]string{"install", "codex", "--managed"}, flags...)...)
			assert.NotZero(t, outcome.Status)
			assert.Contains(t, outcome.Stderr, says)
			assert.Equal(t, before, contents(t, m.System(folder)))
		})
	}
}
