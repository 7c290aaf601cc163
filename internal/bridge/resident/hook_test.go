//go:build linux || darwin

package resident_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func (u *user) crashingModule() string {
	return u.read(filepath.Join(testkit.Root(), "internal", "bridge", "testdata", "crash.wasm"))
}

func TestOneHookDeniesOnEveryHostWithOrWithoutTheResident(t *testing.T) {
	u := newUser(t)
	u.configure(blocking("PreToolUse", "no") + "matcher = 'Bash'\noverridable = false\n")
	deny := `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"no"}}` + "\n"
	for _, caller := range []*user{u.with("AGENT_RESIDENT=off"), u} {
		assert.Zero(t, u.resident())
		assert.Equal(t, result{stdout: deny}, caller.hook("claude-code", "PreToolUse"))
		assert.Equal(t, result{stdout: deny}, caller.hook("codex", "PreToolUse"))
		assert.Equal(t, result{stdout: `{"decision":"deny","reason":"no"}` + "\n"}, caller.hook("gemini", "BeforeTool"))
		assert.Equal(t, result{stderr: "no\n", exit: 2}, caller.hook("letta", "PreToolUse"))
		assert.Equal(t, passed, caller.hook("gemini", "BeforeTool-read"))
	}
	assert.NotZero(t, u.resident())
}

func TestFaultsCloseTheGateAndEndTheTurn(t *testing.T) {
	u := newUser(t)
	u.write(filepath.Join(u.dir, "broken.toml"), "[[hook")
	u.write(filepath.Join(u.dir, "crash.toml"), "[[hook]]\nmodule = 'crash.wasm'\nevents = ['PreToolUse', 'Stop']\n")
	u.write(filepath.Join(u.dir, "crash.wasm"), u.crashingModule())
	for cause, flags := range map[string][]string{
		"unknown flag":   {"--nonsense"},
		"--config is":    {"--config", ""},
		"broken.toml":    {"--config", "broken.toml"},
		"does not exist": {"--config", "missing.toml"},
		"unreachable":    {"--config", "crash.toml"},
		"within 1ns":     {"--timeout", "1ns"},
	} {
		assert.Contains(t, u.hook("codex", "PreToolUse", flags...).denial(), cause)
		stop := u.hook("codex", "Stop", flags...)
		assert.Contains(t, stop.get("systemMessage"), cause)
		assert.Empty(t, stop.get("decision"), cause)
		assert.Zero(t, stop.exit, cause)
	}
	assert.Equal(t, 2, u.run(u.payload("codex", "PreToolUse"), "hook", "--host", "nobody").exit)
	assert.Equal(t, 1, u.run(u.payload("codex", "Stop"), "hook").exit)
	assert.Equal(t, 2, u.run("{oops", "hook", "--host", "gemini").exit)
	assert.Contains(t, u.hook("codex", "SessionStart", "--config", "broken.toml").get("systemMessage"), "broken.toml")
}

func TestInputThatNeverEndsIsRefused(t *testing.T) {
	u := newUser(t)
	require.Equal(t, passed, u.hook("codex", "PreToolUse"))
	stdin, host, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _, _ = stdin.Close(), host.Close() }()
	_, err = host.WriteString(u.payload("codex", "PreToolUse"))
	require.NoError(t, err)
	assert.Contains(t, u.start(stdin, "hook", "--host", "codex", "--timeout", "100ms")().denial(), "did not end")
}

func TestALargePayloadIsJudgedWhole(t *testing.T) {
	u := newUser(t)
	u.configure("[[hook]]\nmodule = 'crash.wasm'\nevents = ['PreToolUse']\nwhen = { real_path = '**/hello.txt' }\n")
	u.write(filepath.Join(u.home, "crash.wasm"), u.crashingModule())
	require.Equal(t, passed, u.hook("claude-code", "PreToolUse"))
	payload := u.payload("claude-code", "PreToolUse-write", "tool_input.content", strings.Repeat("x", 5<<20))
	assert.Contains(t, u.run(payload, "hook", "--host", "claude-code").denial(), "unreachable")
}

func TestChangesApplyToTheVeryNextEvent(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, passed, u.hook("codex", "PreToolUse"))
	for _, reason := range []string{"one", "two"} {
		u.configure(blocking("PreToolUse", reason))
		assert.Equal(t, reason, u.hook("codex", "PreToolUse").denial())
	}
	u.configure("[[hook]]\nmodule = 'it.wasm'\nevents = ['PreToolUse']\nmatcher = 'Bash'\n")
	assert.Contains(t, u.hook("codex", "PreToolUse").denial(), "it.wasm")
	assert.Equal(t, passed, u.hook("codex", "PreToolUse-mcp"), "only what the missing module would judge is refused")
	u.write(filepath.Join(u.home, "it.wasm"), u.crashingModule())
	assert.Contains(t, u.hook("codex", "PreToolUse").denial(), "unreachable")
}

func TestAChangedIncludeAppliesToTheVeryNextEvent(t *testing.T) {
	u := newUser(t)
	u.configure("include = ['team.toml']\n")
	u.write(filepath.Join(u.home, "team.toml"), "include = ['base.toml']\n")
	assert.Contains(t, u.hook("codex", "PreToolUse").denial(), "base.toml does not exist")
	first := u.resident()
	for _, reason := range []string{"one", "two"} {
		u.write(filepath.Join(u.home, "base.toml"), blocking("PreToolUse", reason))
		assert.Regexp(t, "^"+reason, u.hook("codex", "PreToolUse").denial())
	}
	u.write(filepath.Join(u.home, "base.toml"), "include = ['team.toml']\n")
	assert.Contains(t, u.hook("codex", "PreToolUse").denial(), "form a cycle")
	assert.Equal(t, first, u.resident())
}

func TestASessionKeepsTheHooksOfItsStartingFolder(t *testing.T) {
	u := newUser(t)
	other := u.newProject()
	u.write(filepath.Join(u.dir, "agent.toml"), blocking("PreToolUse", "ours"))
	u.write(filepath.Join(other, "agent.toml"), blocking("PreToolUse", "theirs"))
	u.write(filepath.Join(u.dir, "sub", "file"), "")

	require.Equal(t, passed, u.in(filepath.Join(u.dir, "sub")).hook("codex", "SessionStart"))
	assert.Contains(t, u.in(other).hook("codex", "PreToolUse").denial(), "ours")
	assert.Contains(t, u.in(other).with("CLAUDE_PROJECT_DIR="+u.dir).hook("claude-code", "PreToolUse").denial(), "ours")
	second := u.in(other).payload("codex", "PreToolUse", "session_id", "second")
	assert.Contains(t, u.run(second, "hook", "--host", "codex").denial(), "theirs")
}

func TestAPayloadFromElsewhereGetsTheCallersHooks(t *testing.T) {
	u := newUser(t)
	u.write(filepath.Join(u.dir, "agent.toml"), blocking("PreToolUse", "ours")+"when.project_dir = '/not/on/this/machine'\n")
	payload := u.payload("codex", "PreToolUse", "cwd", "/not/on/this/machine")
	assert.Contains(t, u.run(payload, "hook", "--host", "codex").denial(), "ours")
}

func TestAnUntrustedProjectRefusesWhatItsHookWouldJudge(t *testing.T) {
	u := newUser(t)
	u.write(filepath.Join(u.dir, "agent.toml"), blocking("UserPromptSubmit", "its own words"))
	assert.Contains(t, u.hook("codex", "UserPromptSubmit").get("reason"), "agent trust")
	assert.Contains(t, u.hook("codex", "UserPromptSubmit", "--trust-project").get("reason"), "its own words")
	assert.Equal(t, passed, u.hook("codex", "PreToolUse"))
}

func TestTheStopCapOutlivesEveryProcess(t *testing.T) {
	u := newUser(t).with("AGENT_RESIDENT=off")
	u.configure("max_stop_blocks = 2\n" + blocking("Stop", "more"))
	assert.Equal(t, []int{2, 2, 1}, []int{u.hook("letta", "Stop").exit, u.hook("letta", "Stop").exit, u.hook("letta", "Stop").exit})
}

func TestADamagedDatabaseBlocksNothing(t *testing.T) {
	u := newUser(t)
	u.configure(blocking("PreToolUse", "no") + "matcher = 'Bash'\n")
	u.write(filepath.Join(u.home, "agent.db"), strings.Repeat("not a database", 100))
	assert.Equal(t, "no", u.hook("codex", "PreToolUse").denial())
	assert.Equal(t, passed, u.hook("codex", "PreToolUse-mcp"))
	assert.Empty(t, u.hook("codex", "UserPromptSubmit").get("decision"))

	u.configure("")
	u.write(filepath.Join(u.dir, "agent.toml"), blocking("PreToolUse", "ours"))
	assert.Contains(t, u.in(u.newProject()).hook("codex", "PreToolUse").denial(), "ours", "nor does it lose a session's folder")
}

func TestLettaCodesOwnHooksAreLeftToIt(t *testing.T) {
	u := newUser(t)
	u.write(filepath.Join(u.home, ".letta", "settings.json"), `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"exit 2"}]}]}}`)
	require.Zero(t, u.run("", "install", "letta", "--project").exit)
	assert.Equal(t, result{}, u.hook("letta", "PreToolUse"))
	report := u.run("", "check", "--json")
	assert.Zero(t, report.exit, report.stderr)
	assert.Equal(t, "[true]", report.get(`hosts.#(name=="letta").[configured,warnings]`))
}

func TestCheckTellsConfiguredFromSeenFiring(t *testing.T) {
	u := newUser(t)
	codex := func(caller *user, path string) string {
		return caller.run("", "check", "--json").get(`hosts.#(name=="codex").` + path)
	}
	assert.Equal(t, "false", codex(u, "configured"))
	installed := u.run("", "install", "codex")
	require.Zero(t, installed.exit, installed.stderr)
	assert.Contains(t, installed.stdout, "/hooks")
	assert.NoFileExists(t, filepath.Join(u.home, ".codex", "config.toml"), "trust is the person's to give")
	assert.Equal(t, "[true,{}]", codex(u, "[configured,seen,warnings]"))
	report := u.run("", "check").stdout
	assert.Contains(t, report, "never fired")
	assert.Contains(t, report, "write_stdin")

	require.Equal(t, passed, u.hook("codex", "PreToolUse"))
	assert.Contains(t, u.run("", "check").stdout, "last seen firing")
	assert.Equal(t, "{}", codex(u.in(u.newProject()), "seen"))

	u.configure(checking("true"))
	assert.Contains(t, codex(u, "warnings"), "Stop has 1m0s")
	require.Zero(t, u.run("", "install", "codex").exit)
	assert.Empty(t, codex(u, "warnings"))
	require.Zero(t, u.run("", "install", "--project", "codex").exit)
	assert.Contains(t, codex(u, "warnings"), "twice")

	require.Zero(t, u.run("", "uninstall", "codex").exit)
	require.Zero(t, u.run("", "uninstall", "codex", "--project").exit)
	assert.Equal(t, "false", codex(u, "configured"))
	assert.Equal(t, 2, u.run("", "install", "nobody").exit)
}
