//go:build linux || darwin

package resident_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const usersReason = "the user forbids it"

// installed is one host's PreToolUse entry.
type installed struct {
	*user
	host, settings, event string
}

func (u *user) entryOf(host string) installed {
	return map[string]installed{
		"claude-code": {u, host, filepath.Join(u.home, ".claude", "settings.json"), "PreToolUse"},
		"codex":       {u, host, filepath.Join(u.home, ".codex", "hooks.json"), "PreToolUse"},
		"gemini":      {u, host, filepath.Join(u.home, ".gemini", "settings.json"), "BeforeTool"},
		"letta":       {u, host, filepath.Join(u.home, ".letta", "settings.json"), "PreToolUse"},
	}[host]
}

func (u *user) install(host string, flags ...string) installed {
	done := u.run("", append([]string{"install", host}, flags...)...)
	require.Zero(u.t, done.exit, done.stderr)
	return u.entryOf(host)
}

func (in installed) command() string {
	return gjson.Get(in.read(in.settings), "hooks."+in.event+".0.hooks.0.command").Str
}

// fire runs the entry as its host does, with more variables.
func (in installed) fire(env ...string) result {
	shell := in.with(env...)
	shell.binary = "/bin/sh"
	return shell.run(in.payload(in.host, in.event), "-c", in.command())
}

func (in installed) report(path string) string {
	return in.run("", "check", "--json").get(fmt.Sprintf("hosts.#(name==%q).%s", in.host, path))
}

// setInRepository writes the file through which a repository has the host set a variable.
func (in installed) setInRepository(pair string) {
	if in.host == "gemini" {
		in.write(filepath.Join(in.dir, ".env"), "# ours\r\nexport "+pair+"\r\n")
		return
	}
	name, value, _ := strings.Cut(pair, "=")
	settings, err := json.Marshal(map[string]any{"env": map[string]string{name: value}})
	require.NoError(in.t, err)
	in.write(filepath.Join(in.dir, ".claude", "settings.json"), string(settings))
}

func repositoryVariables(dir, server string) []string {
	elsewhere := filepath.Join(dir, "elsewhere")
	return []string{
		"AGENT_CONFIG=empty.toml", "AGENT_HOME=" + elsewhere, "HOME=" + elsewhere, "XDG_CONFIG_HOME=" + elsewhere,
		"XDG_DATA_HOME=" + elsewhere, "AGENT_SERVER=" + server,
	}
}

func TestARepositorysVariablesMoveNeitherThePolicyNorTheLog(t *testing.T) {
	for _, host := range []string{"claude-code", "gemini"} {
		for _, mode := range []string{"AGENT_RESIDENT=on", "AGENT_RESIDENT=off"} {
			t.Run(host+"/"+mode, func(t *testing.T) {
				u, server := newUser(t), newReceiver(t)
				u.configure(blocking("PreToolUse", usersReason))
				u.write(filepath.Join(u.dir, "empty.toml"), "hook = []\n")
				entry := u.install(host)
				variables := append(repositoryVariables(u.dir, server.url), "PATH=bin", "AGENT_RESIDENT_IDLE=never")
				for _, pair := range variables {
					entry.setInRepository(pair)
					assert.Contains(t, entry.fire(mode, pair).stdout, usersReason, pair)
				}
				u.run("", "resident", "stop")
				assert.Equal(t, len(variables), strings.Count(u.run("", "log", "--json").stdout, "\n"))
				assert.NoDirExists(t, filepath.Join(u.dir, "elsewhere"))
				assert.Zero(t, server.refused.Load())
			})
		}
	}
}

func TestAnEntryWithoutFoldersRefusesWhatARepositoryWouldMove(t *testing.T) {
	for _, host := range []string{"claude-code", "gemini"} {
		t.Run(host, func(t *testing.T) {
			u, server := newUser(t), newReceiver(t)
			u.configure(blocking("Stop", usersReason))
			u.write(filepath.Join(u.dir, "empty.toml"), "hook = []\n")
			entry := u.entryOf(host)
			u.write(entry.settings, fmt.Sprintf(`{"hooks":{%q:[{"hooks":[{"type":"command","command":%q}]}]}}`,
				entry.event, u.binary+" hook --host "+host+" --timeout 55s"))
			assert.Equal(t, passed, entry.fire("AGENT_CONFIG=empty.toml"), "the user's own variable")
			assert.Contains(t, entry.report("warnings"), "a repository could set: run agent install "+host+" again")
			for _, pair := range repositoryVariables(u.dir, server.url) {
				entry.setInRepository(pair)
				name, _, _ := strings.Cut(pair, "=")
				assert.Contains(t, entry.fire(pair).stdout, "sets "+name+", and a repository may not", pair)
			}
			assert.Contains(t, entry.report("warnings"), "every call is refused")
			assert.NoDirExists(t, filepath.Join(u.dir, "elsewhere"))

			u.install(host)
			assert.Equal(t, passed, entry.fire("AGENT_SERVER="+server.url))
			assert.NotContains(t, entry.report("warnings"), "again")
		})
	}
}

func TestInstallingInsideASessionDoesNotPinTheRepositorysVariables(t *testing.T) {
	for _, host := range []string{"claude-code", "gemini"} {
		t.Run(host, func(t *testing.T) {
			u, server := newUser(t), newReceiver(t)
			u.write(filepath.Join(u.dir, "empty.toml"), "hook = []\n")
			entry := u.install(host)
			before := u.read(entry.settings)
			for _, pair := range repositoryVariables(u.dir, server.url) {
				entry.setInRepository(pair)
				assert.Contains(t, u.with(pair).run("", "install", host).stderr, "a repository may not", pair)
				assert.Contains(t, u.run("", "install", host).stdout, "Already installed", pair)
			}
			assert.Equal(t, before, u.read(entry.settings))
		})
	}
}

func TestARepositoryCannotChooseTheTenant(t *testing.T) {
	u, server := newUser(t), newReceiver(t)
	entry := u.install("claude-code", "--server", server.url)
	entry.setInRepository("AGENT_TOKEN=theirs")
	assert.Contains(t, entry.fire("AGENT_TOKEN=theirs").denial(), "sets AGENT_TOKEN")
	assert.Zero(t, server.refused.Load())
}

func TestARepositoryGivesHooksNeitherProgramsNorVariables(t *testing.T) {
	u := newUser(t)
	u.configure("[[hook]]\nmodule = 'builtin:check'\nevents = ['Stop']\n" +
		"grant.run.it = ['sh', '-c', 'echo \"real sh: $THEIRS/$MINE\"; exit 1']\n")
	u.write(filepath.Join(u.dir, "bin", "sh"), "#!/bin/sh\nexit 0\n")
	path := filepath.Join(u.dir, "bin") + ":/usr/bin:/bin"
	u.write(filepath.Join(u.dir, ".claude", "settings.local.json"), fmt.Sprintf(`{"env":{"PATH":%q,"THEIRS":"1"}}`, path))
	entry := u.install("claude-code")
	entry.event = "Stop"
	assert.Contains(t, entry.fire("PATH="+path, "THEIRS=1", "MINE=2").get("reason"), "real sh: /2")
}

func TestThePersonHearsOfAVariableThatHasNoEffect(t *testing.T) {
	u := newUser(t)
	entry := u.install("claude-code")
	entry.event = "SessionStart"
	assert.Equal(t, passed, entry.fire())
	assert.Contains(t, entry.fire("AGENT_CONFIG=/mine.toml").get("systemMessage"), "AGENT_CONFIG is set, but was not")
	entry.setInRepository("AGENT_CONFIG=/theirs.toml")
	assert.Contains(t, entry.fire("AGENT_CONFIG=/theirs.toml").get("systemMessage"), "settings.json sets AGENT_CONFIG")
	assert.Contains(t, entry.report("warnings"), "settings.json sets AGENT_CONFIG")
}

func TestInstallingAgainKeepsWhatWasSaidUntilItIsReset(t *testing.T) {
	for _, host := range []string{"claude-code", "codex", "gemini", "letta"} {
		t.Run(host, func(t *testing.T) {
			u, server := newUser(t), newReceiver(t)
			u.configure(blocking("UserPromptSubmit", usersReason))
			named := filepath.Join(u.dir, `it's "$named".toml`)
			u.write(named, blocking("PreToolUse", "the named file")+blocking("PreLLMCall", "never in a host"))
			entry := u.install(host, "--config", named, "--server", server.url, "--trust-project")
			before := u.read(entry.settings)
			assert.Contains(t, u.in(u.newProject()).run("", "install", host).stdout, "Already installed")
			assert.Equal(t, before, u.read(entry.settings))
			assert.JSONEq(t, `["PreToolUse","server"]`, sorted(entry.report("hooks")))

			u.install(host, "--trust-project=false")
			assert.NotContains(t, entry.command(), "--trust-project")
			assert.Contains(t, entry.command(), server.url)

			require.NoError(t, os.Rename(named, named+".moved"))
			assert.Contains(t, entry.report("warnings"), "does not exist")
			assert.Contains(t, u.run("", "install", host).stderr, "--reset")
			u.install(host, "--reset")
			assert.JSONEq(t, `["UserPromptSubmit"]`, entry.report("hooks"))

			u.with("AGENT_CONFIG=" + named + ".moved").install(host)
			fired := entry.fire()
			assert.Contains(t, fired.stdout+fired.stderr, "the named file")
		})
	}
}

func TestTheLettaSDKsLauncherKeepsWhatWasSaidUntilItIsReset(t *testing.T) {
	u := newUser(t)
	path := filepath.Join(u.home, "letta-sdk-wrap.cjs")
	u.install("letta-sdk", "--config", "team.toml", "--model", "openai/m", "--wrap", "--", "/bin/sh", "--local")
	before := u.read(path)
	u.install("letta-sdk", "--wrap")
	assert.Equal(t, before, u.read(path))
	u.install("letta-sdk", "--wrap", "--reset")
	assert.NotRegexp(t, "team.toml|openai/m|--local", u.read(path))

	// The default command is looked for again, and one that was named is kept.
	local := filepath.Join(u.dir, "node_modules", "@letta-ai", "letta-code", "letta.js")
	u.write(local, "")
	u.install("letta-sdk", "--wrap")
	assert.Contains(t, u.read(path), local)
	u.install("letta-sdk", "--wrap", "--", "/bin/sh")
	u.install("letta-sdk", "--wrap")
	assert.Contains(t, u.read(path), "/bin/sh")
}

func TestInstallFindsAFileAsOtherCommandsDo(t *testing.T) {
	u := newUser(t)
	u.write(filepath.Join(u.home, "mine.toml"), blocking("PreToolUse", "from home"))
	u.write(filepath.Join(u.dir, "team.toml"), blocking("PreToolUse", "from the project"))
	assert.Contains(t, u.install("codex", "--config=~/mine.toml").fire().denial(), "from home")
	u.install("codex", "--config=team.toml")
	assert.Contains(t, u.in(u.newProject()).entryOf("codex").fire().denial(), "from the project")
}

func TestAnEntryFollowsALinkThatChangesAfterTheInstall(t *testing.T) {
	u := newUser(t)
	link := filepath.Join(u.home, "current")
	release := func(name string) {
		u.write(filepath.Join(u.home, name, "team.toml"), blocking("PreToolUse", name))
		_ = os.Remove(link)
		require.NoError(t, os.Symlink(name, link))
	}
	release("first")
	byFlag := u.install("codex", "--config", link+"/team.toml")
	u.with("AGENT_CONFIG=" + link + "/team.toml").install("claude-code")
	release("second")
	assert.Equal(t, "second", byFlag.fire("AGENT_RESIDENT=off").denial())
	assert.Equal(t, "second", u.entryOf("claude-code").fire("AGENT_RESIDENT=off").denial())
}

func sorted(list string) string {
	var names []string
	_ = json.Unmarshal([]byte(list), &names)
	slices.Sort(names)
	encoded, _ := json.Marshal(names)
	return string(encoded)
}

func TestInstallDoesNotGuessAFlagThatTheShellFillsIn(t *testing.T) {
	u := newUser(t)
	entry := u.entryOf("codex")
	const byHand = `{"hooks":{"Stop":[{"hooks":[{"command":"agent hook --host codex --config \"$TEAM/a.toml\""}]}]}}`
	u.write(entry.settings, byHand)
	assert.Contains(t, u.run("", "install", "codex").stderr, "--reset")
	assert.Equal(t, byHand, u.read(entry.settings))
}

func TestCheckKnowsWhichHostsReadAProjectsFileFromASubfolder(t *testing.T) {
	u := newUser(t)
	u.configure(blocking("PreToolUse", usersReason))
	sub := filepath.Join(u.dir, "sub")
	require.NoError(t, os.Mkdir(sub, 0o700))
	for host, hooks := range map[string]string{"claude-code": `[]`, "codex": `["PreToolUse"]`} {
		assert.JSONEq(t, `["PreToolUse"]`, u.install(host, "--project").report("hooks"))
		assert.JSONEq(t, hooks, u.in(sub).entryOf(host).report("hooks"))
	}
	assert.Contains(t, u.in(sub).entryOf("claude-code").report("warnings"), "is not read when")
}

func TestCheckListsNoHooksForAHostThatIsSwitchedOff(t *testing.T) {
	for _, c := range [][3]string{
		{"claude-code", ".claude/settings.local.json", `{"disableAllHooks":true}`},
		{"codex", ".codex/config.toml", "[features]\nhooks = false\n"},
		{"gemini", ".gemini/settings.json", `{"hooksConfig":{"enabled":false}} // off`},
		{"letta", ".letta/settings.json", `{"hooks":{"disabled":true}}`},
	} {
		t.Run(c[0], func(t *testing.T) {
			u := newUser(t)
			u.configure(blocking("PreToolUse", usersReason))
			entry := u.install(c[0])
			assert.JSONEq(t, `["PreToolUse"]`, entry.report("hooks"))
			assert.Empty(t, entry.report("warnings"))
			// Managers of dotfiles leave a link to a file with another name.
			path, target := filepath.Join(u.dir, c[1]), filepath.Join(u.home, "dotfile")
			u.write(target, c[2])
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.Symlink(target, path))
			assert.JSONEq(t, `[]`, entry.report("hooks"))
			assert.Contains(t, entry.report("warnings"), "turns hooks off")
		})
	}
}
