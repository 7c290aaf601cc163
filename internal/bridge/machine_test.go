//go:build unix

package bridge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

func newMachine(t *testing.T) *agenttest.Workspace {
	w := agenttest.New(t, "")
	w.Write(".git/HEAD", "ref: refs/heads/main\n")
	w.Rule("PreToolUse", "tool_input.command", "forbidden", "block", "Not that.")
	return w
}

func TestTwoEntriesJudgeAPayloadOnceUnlessTheirPoliciesDiffer(t *testing.T) {
	t.Parallel()
	w := newMachine(t)
	calls := 0
	newCall := func() string {
		calls++
		return fmt.Sprintf(`{"hook_event_name":"preToolUse","cursor_version":"3","conversation_id":"c","tool_use_id":"%d",`+
			`"workspace_roots":[%q],"tool_name":"Shell","tool_input":{"command":"forbidden"}}`, calls, w.Dir)
	}
	answer := func(payload string, flags ...string) string {
		return gjson.Get(w.Run(payload, append([]string{"hook", "--host"}, flags...)...).Stdout, "user_message").Str
	}
	judged := func() int { return len(w.Run("", "log", "--json").Lines(t)) }
	const blocked = `^Not that\.\n.*agent allow`

	unread := w.Write(filepath.Join(w.Home, "answers", "unread"), "{}")
	require.NoError(t, os.Chtimes(unread, time.Time{}, time.Now().Add(-time.Hour)))
	answer(newCall(), "cursor") // so that neither entry has to compile
	assert.NoFileExists(t, unread)
	var both sync.WaitGroup
	payload := newCall()
	for _, entry := range []string{"cursor", "claude-code"} {
		both.Go(func() { assert.Regexp(t, blocked, answer(payload, entry)) })
	}
	both.Wait()
	assert.Equal(t, 2, judged())
	answer(payload, "claude-code")
	assert.Equal(t, 3, judged(), "an answer is repeated only once")

	payload = newCall()
	answer(payload, "cursor")
	answer(payload, "cursor")
	assert.Equal(t, 5, judged(), "one entry that is called twice has two calls to judge")

	payload = newCall()
	assert.Empty(t, answer(payload, "cursor", "--config", w.Write("empty.toml", "hook = []\n")))
	assert.Regexp(t, blocked, answer(payload, "claude-code"))

	payload = strings.Replace(newCall(), `"command":`, `"script":`, 1)
	answer(payload, "copilot")
	assert.Contains(t, answer(payload, "cursor"), "no text for command", "each host reads a payload in its own way")
}

func TestAnAnswerIsNotRepeatedInAnotherProjectOrForAnotherModule(t *testing.T) {
	t.Parallel()
	w := agenttest.New(t, "")
	other := w.Another()
	w.Configure("[[hook]]\nmodule = 'builtin:rules'\nevents = ['PreToolUse']\n" +
		"config.rule = [{ glob = { real_path = 'notes.txt' }, decision = 'block', reason = 'Not the notes.' }]")
	payload := fmt.Sprintf(`{"hook_event_name":"PreToolUse","timestamp":"now","session_id":"s","cwd":%q,`+
		`"tool_name":"Write","tool_input":{"path":"notes.txt","file_text":"x"}}`, w.Dir)
	answer := func(entry, projectDir string, flags ...string) string {
		cmd := w.Command(testkit.Agent(t), append([]string{"hook", "--host", entry}, flags...)...)
		cmd.Env, cmd.Stdin = append(slices.Clip(cmd.Env), "COPILOT_PROJECT_DIR="+projectDir), strings.NewReader(payload)
		return w.Finish(cmd).Stdout
	}
	assert.NotContains(t, answer("copilot", other.Dir), "deny")
	assert.Contains(t, answer("claude-code", w.Dir), "Not the notes.")

	policy := w.Write("own.toml", "[[hook]]\nmodule = 'hook.wasm'\nevents = ['PreToolUse']\n")
	w.Write("hook.wasm", read(t, filepath.Join(testkit.Root(), "testdata/parrot.wasm")))
	assert.NotContains(t, answer("copilot", w.Dir, "--config", policy), "deny")
	w.Write("hook.wasm", read(t, "testdata/crash.wasm"))
	assert.Contains(t, answer("claude-code", w.Dir, "--config", policy), "deny")
}

func TestOnlyTheUserAddsFolders(t *testing.T) {
	t.Parallel()
	w := newMachine(t)
	root := project.Resolve("", t.TempDir())
	for _, host := range []struct{ name, file, payload, key string }{
		{"claude-code", ".claude/settings.json", "PreToolUse", `{"permissions":{"additionalDirectories":[%q, "link"]}}`},
		{"codex", ".codex/config.toml", "PreToolUse", "[sandbox_workspace_write]\nwritable_roots = [%q]\n"},
		{"gemini", ".gemini/settings.json", "BeforeTool", `{"context":{"includeDirectories":[%q]}} // mine`},
	} {
		w.Write(filepath.Join(w.Home, host.file), fmt.Sprintf(host.key, root+"/users"))
		w.Write(host.file, fmt.Sprintf(host.key, root+"/projects"))
		_ = os.Symlink("/", filepath.Join(w.Dir, "link"))
		payload := string(fixture(t, host.name, host.payload, "cwd", fmt.Sprintf("%q", w.Dir)))
		added := func(flags string) string {
			// The script stands for the host, which starts its hook through a shell.
			script := w.Write("host.sh", `sh -c "$HOOK || exit 2"; true`)
			cmd := w.Command("sh", script, "--include-directories="+root+"/flag", "--add-dir", root+"/flag", "--", "--add-dir", "/")
			cmd.Env = append(cmd.Env, "HOOK="+testkit.Agent(t)+" hook --host "+host.name+flags)
			cmd.Stdin = strings.NewReader(payload)
			require.Zero(t, w.Finish(cmd).Status)
			events := w.Run("", "log", "--json").Lines(t)
			return strings.ReplaceAll(events[len(events)-1].Get("event.added_dirs").Raw, root, "")
		}
		assert.Equal(t, `["/users","/flag"]`, added(""), host.name)
		assert.Equal(t, `["/users","/projects","/flag"]`, added(" --trust-project"), host.name)
	}
}

func TestAFolderThatIsAddedInASessionEndsWithIt(t *testing.T) {
	r := newRig(t, "claude-code", block("no"))
	r.send(fixture(t, "claude-code", "SessionStart", "hook_event_name", `"DirectoryAdded"`, "directory", `"/more"`))
	r.send(fixture(t, "claude-code", "PreToolUse"))
	r.send(fixture(t, "claude-code", "PreToolUse", "session_id", `"another"`))
	r.send(fixture(t, "claude-code", "SessionEnd"))
	r.send(fixture(t, "claude-code", "PreToolUse"))
	assert.Equal(t, `[["/more"]][][][]`, r.shown("added_dirs"))
}

func TestInstallWithoutANameOffersEachAgentThatIsHere(t *testing.T) {
	t.Parallel()
	w := newMachine(t)
	bin := t.TempDir()
	w.Env = append(environ.Without(w.Env, "PATH"), "PATH="+bin)
	none := w.Run("", "install")
	assert.Equal(t, 2, none.Status)
	assert.Contains(t, none.Stderr, "no agent was found")

	require.NoError(t, os.WriteFile(filepath.Join(bin, "codex"), nil, 0o755))
	hermes := w.Write(filepath.Join(w.Home, ".hermes/config.yaml"), "model: m\n")
	codex := filepath.Join(w.Home, ".codex/hooks.json")
	unanswered := w.Run("", "install")
	assert.Equal(t, "Found Codex (agent install codex)\nFound Hermes Agent (agent install hermes)\n", unanswered.Stdout)
	assert.Equal(t, 2, unanswered.Status)
	assert.Contains(t, unanswered.Stderr, "--yes")
	assert.NoFileExists(t, codex)

	assert.Zero(t, w.Run("n\ny\n", "install").Status)
	assert.NoFileExists(t, codex)
	assert.Contains(t, read(t, hermes), "hook --host hermes")

	assert.Zero(t, w.Run("", "install", "--yes", "--trust-project").Status)
	assert.Contains(t, read(t, codex), "--trust-project")
	assert.Zero(t, w.Run("", "install", "codex", "--yes").Status)
}

func TestCheckKnowsWhatKeepsMoreHostsFromFiring(t *testing.T) {
	t.Parallel()
	w := newMachine(t)
	warnings := func(host string) string {
		return gjson.Get(w.Run("", "check", "--json").Stdout, `hosts.#(name=="`+host+`").[configured,warnings]`).Get("@ugly").Raw
	}
	edit := func(file, old, replacement string) {
		path := filepath.Join(w.Home, file)
		w.Write(path, strings.ReplaceAll(read(t, path), old, replacement))
	}
	for _, host := range []string{"claude-code", "copilot", "opencode", "cursor", "hermes"} {
		require.Zero(t, w.Run("", "install", host).Status)
	}
	assert.Contains(t, warnings("hermes"), "not approved")
	edit(".hermes/config.yaml", "hooks:\n", "hooks_auto_accept: true\nhooks:\n")
	// As an earlier version installed it.
	edit(".claude/settings.json", `"Subagent`, `"Other`)
	edit(".claude/settings.json", `"DirectoryAdded`, `"Other`)
	assert.Equal(t, `[[true],[true],[true],[true],[true]]`,
		gjson.Get(w.Run("", "check", "--json").Stdout, `hosts.#(configured==true)#.[configured,warnings]|@ugly`).Raw)

	w.Rule("SubagentStop", "cwd", ".", "block", "Again.")
	edit(".config/opencode/plugins/wasmhooks.js", "export default", "export")
	w.Write(".github/copilot/settings.json", `{"disableAllHooks":true}`)
	assert.Contains(t, warnings("claude-code"), "no entry for SubagentStop")
	assert.Contains(t, warnings("opencode"), "run agent install opencode again")
	assert.Contains(t, warnings("copilot"), "disableAllHooks")
	assert.Contains(t, w.Run("", "install", "hermes", "--project").Stderr, "leave out --project")
}
