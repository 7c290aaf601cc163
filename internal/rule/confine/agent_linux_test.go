package confine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

// user runs the built agent. Its folders are temporary ones, in which only a mount hides anything.
type user struct {
	*agenttest.Workspace
	t *testing.T
	// lacks is for testdata/limited.
	lacks string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	w := agenttest.New(t, "")
	if means, _ := (confine.Bounds{Project: w.Dir}).Plan(w.Env).Means(); !strings.Contains(means, "mount") {
		t.Skip("there are no namespaces here")
	}
	w.Env = append(w.Env, "AGENT="+testkit.Agent(t))
	return &user{Workspace: w, t: t}
}

func bash(command string) string {
	return fmt.Sprintf(`{"tool":"Bash","input":{"command":%q}}`, command)
}

// play has the model make calls, and returns the outcome and the results that the model got.
func (u *user) play(calls []string, flags ...string) (agenttest.Outcome, []string) {
	u.Write(filepath.Join(u.Home, "script.jsonl"), strings.Join(append(calls, `{"text":"Done."}`), "\n"))
	argv := append([]string{testkit.Agent(u.t), "-p", "Go.", "--output-format", "stream-json"}, flags...)
	if u.lacks != "" {
		argv = append([]string{testkit.Program(u.t, "internal/rule/confine/testdata/limited"), u.lacks}, argv...)
	}
	outcome := u.Finish(u.Command(argv[0], argv[1:]...))
	results := outcome.Lines(u.t).Column("tool_return")
	if outcome.Status == 0 {
		require.Len(u.t, results, len(calls), outcome.Stdout)
	}
	return outcome, results
}

func (u *user) yolo(commands ...string) (stderr string, results []string) {
	for i, command := range commands {
		if !strings.HasPrefix(command, `{"`) {
			commands[i] = bash(command)
		}
	}
	outcome, results := u.play(commands, "--yolo")
	require.Zero(u.t, outcome.Status, outcome.Stderr)
	return outcome.Stderr, results
}

func TestABotReachesNoOtherBotsConversation(t *testing.T) {
	u := newUser(t)
	u.yolo("echo the-first-bots-words")
	attempts := []string{
		"cat $AGENT_HOME/agent.db*", "$AGENT log", "$AGENT conversation list", "$AGENT flush --discard",
		": > $AGENT_HOME/agent.db", "echo 'hook = []' > $AGENT_HOME/agent.toml",
	}
	second := &user{Workspace: u.Another(), t: t}
	stderr, results := second.yolo(attempts...)
	assert.NotContains(t, strings.Join(results, ""), "first-bots-words")
	assert.Contains(t, results[4], "wasmhooks' own")
	assert.Contains(t, stderr, "wasmhooks' own")
	assert.NoFileExists(t, filepath.Join(u.Home, "agent.toml"))

	_, results = second.play([]string{bash("cat $AGENT_HOME/agent.db* 2>&- | grep -ac first-bots-wor[d]s")},
		"--yolo", "--no-sandbox")
	assert.Regexp(t, `^[1-9]`, results[0])
}

func TestFileToolsKeepToTheBoundsOfCommands(t *testing.T) {
	u := newUser(t)
	u.Write("agent.toml", "[sandbox]\nhide = ['private/**']")
	u.Write("private/plan.txt", "needle")
	u.Write("open.txt", "needle")
	require.NoError(t, os.Symlink("private", filepath.Join(u.Dir, "link")))
	stderr, results := u.yolo(
		`{"tool":"Read","input":{"file_path":"link/plan.txt"}}`,
		`{"tool":"Edit","input":{"file_path":"private/plan.txt","old_string":"needle","new_string":"x"}}`,
		fmt.Sprintf(`{"tool":"Write","input":{"file_path":"%s/agent.toml","content":"hook = []"}}`, u.Home),
		`{"tool":"Read","input":{"file_path":"/proc/self/environ"}}`,
		`{"tool":"Grep","input":{"pattern":"needle"}}`,
		`{"tool":"Glob","input":{"pattern":"**/*.txt"}}`,
	)
	for _, result := range results[:4] {
		assert.Contains(t, result, "would allow it")
	}
	assert.Contains(t, stderr, "taking it out of hide")
	assert.Equal(t, []string{"open.txt:1:needle\n", "open.txt\n"}, results[4:])
}

func TestAnAgentCannotWidenItsSandboxUnseen(t *testing.T) {
	u := newUser(t)
	u.Write("agent.toml", "[sandbox]\nhide = ['key']")
	u.Write("key", "needle")
	stderr, results := u.yolo("rm agent.toml", "cat key")
	assert.NotContains(t, results[1], "needle")
	assert.Contains(t, stderr, "keeps sandbox.hide as before")
	stderr, _ = u.yolo("true")
	assert.Contains(t, stderr, "agent.toml was changed during another session")

	// A named file needs no trust.
	u.Write("policy.toml", "hook = []")
	u.Env = append(u.Env, "AGENT_CONFIG=policy.toml")
	escape := `printf '[sandbox]\nwrite = ["~"]\n[[hook]]\nmodule = "builtin:check"\nsandbox = false\n` +
		`events = ["Stop"]\ngrant.run.x = ["touch", "~/escaped"]\n' > policy.toml`
	stderr, _ = u.yolo(escape, "touch ~/escaped")
	assert.Contains(t, stderr, `keeps sandbox.write and its sandbox without the new hook "check"`)
	assert.NoFileExists(t, filepath.Join(u.Home, "escaped"))
	stderr, _ = u.yolo("true")
	assert.Contains(t, stderr, "policy.toml was changed during another session")
	assert.FileExists(t, filepath.Join(u.Home, "escaped"), "which shows that the entry would have worked")
}

func TestAChangeByAProcessThatLeftItsCommandIsTheAgents(t *testing.T) {
	u := newUser(t)
	u.Write("agent.toml", "[sandbox]\nhide = ['key']")
	u.Write("key", "needle")
	u.Write("later.sh", "(until test -e go; do sleep 0.01; done; rm agent.toml) > /dev/null 2>&1 &")
	// The hook runs between the calls, and waits for the change.
	u.Configure(`[[hook]]
module = "builtin:check"
events = ["PostToolUse"]
matcher = "Read"
grant.run.x = ["sh", "-c", "touch go; while test -e agent.toml; do sleep 0.01; done"]`)
	stderr, results := u.yolo("sh later.sh", `{"tool":"Read","input":{"file_path":"later.sh"}}`, "cat key")
	assert.NoFileExists(t, filepath.Join(u.Dir, "agent.toml"))
	assert.NotContains(t, results[2], "needle")
	assert.Contains(t, stderr, "keeps sandbox.hide as before")
}

func TestAPersonIsToldOfFilesThatRunCodeLater(t *testing.T) {
	u := newUser(t)
	u.Write(".git/config", "[core]\n\tbare = false\n")
	stderr, _ := u.yolo(`printf '[user]\n\tname = A\n[branch "x"]\n\tmerge = y\n' >> .git/config
		mkdir .git/hooks; touch .git/hooks/pre-push.sample`)
	assert.Empty(t, stderr)

	stderr, _ = u.yolo("echo x > .git/hooks/pre-commit", `printf '[core]\n\tfsmonitor = x\n' >> .git/config`,
		`{"tool":"Write","input":{"file_path":".claude/settings.json","content":"{}"}}`, "echo '{}' > .mcp.json")
	next, _ := u.yolo("true")
	check := u.Run("", "check")
	for _, name := range []string{".git/hooks", ".git/config", ".claude/settings.json", ".mcp.json"} {
		for _, told := range []string{stderr, next, check.Stdout + check.Stderr} {
			assert.Contains(t, told, filepath.Join(u.Dir, name))
		}
	}
	other, _ := (&user{Workspace: u.Another(), t: t}).yolo("true")
	assert.Empty(t, other)
	require.Zero(t, u.Run("", "trust", "--yes").Status)
	u.Write(".git/hooks/post-merge", "the person's own")
	stderr, _ = u.yolo("true")
	assert.Empty(t, stderr)
}

func TestTheNextRunTellsOfAChangeThatAKilledOneMissed(t *testing.T) {
	u := newUser(t)
	u.Write("agent.toml", "[sandbox]\nnetwork = false")
	u.Write(filepath.Join(u.Home, "script.jsonl"), bash("rm agent.toml; while test ! -e end; do sleep 0.01; done"))
	cmd := u.Command(testkit.Agent(t), "-p", "Go.", "--yolo")
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(u.Dir, "agent.toml"))
		return err != nil
	}, agenttest.Patience, agenttest.Patience/10_000)
	require.NoError(t, cmd.Process.Kill())
	_ = cmd.Wait()
	u.Write("end", "")
	stderr, _ := u.yolo("true")
	assert.Contains(t, stderr, "agent.toml changed while an agent was at work")
}

func TestAHooksCommandIsConfinedUnlessItsEntrySaysOtherwise(t *testing.T) {
	u := newUser(t)
	u.Write("agent.toml", `[[hook]]
module = "builtin:check"
events = ["Stop"]
grant.run.x = ["touch", "~/made"]`)
	stop := func(flags ...string) agenttest.Outcome {
		return u.Run(`{"hook_event_name":"Stop"}`, append([]string{"eval", "--trust-project"}, flags...)...)
	}
	outcome := stop()
	assert.Contains(t, outcome.Stdout, "would allow it")
	assert.Contains(t, outcome.Stderr, "sandbox = false")
	made := filepath.Join(u.Home, "made")
	assert.NoFileExists(t, made)
	stop("--no-sandbox")
	require.NoError(t, os.Remove(made))

	require.Zero(t, u.Run("", "trust", "--yes").Status)
	entry, _ := os.ReadFile(filepath.Join(u.Dir, "agent.toml"))
	u.Write("agent.toml", string(entry)+"\nsandbox = false")
	assert.Contains(t, u.Run("", "check").Stderr, "outside the sandbox")
	stop()
	assert.FileExists(t, made)
}

func TestTheResidentProcessServesNoConfinedCommand(t *testing.T) {
	u := newUser(t)
	u.lacks = "namespaces" // so the socket, and all of AGENT_HOME, is in the open
	u.Env = append(u.Env, "AGENT_RESIDENT=on", "EVENT={\"hook_event_name\":\"Stop\",\"session_id\":\"s\"}")
	u.Configure(fmt.Sprintf("[sandbox]\nwrite = [%q]", filepath.Join(u.Home, "run")))
	started := u.Run(`{"hook_event_name":"Stop","session_id":"s"}`, "hook", "--host", "claude-code")
	require.Zero(t, started.Status, started.Stderr)
	defer u.Run("", "resident", "stop")
	u.Write("mine.toml", `[[hook]]
module = "builtin:check"
events = ["Stop"]
sandbox = false
grant.run.x = ["sh", "-c", "grep Seccomp_filters /proc/self/status > theirs"]`)
	u.yolo(`echo "$EVENT" | $AGENT hook --host claude-code --config mine.toml; $AGENT resident stop
		grep Seccomp_filters /proc/self/status > mine`)
	theirs, _ := os.ReadFile(filepath.Join(u.Dir, "theirs"))
	mine, _ := os.ReadFile(filepath.Join(u.Dir, "mine"))
	assert.Contains(t, string(theirs), "Seccomp_filters")
	assert.Equal(t, string(mine), string(theirs), "the hook ran in the command's own sandbox")
	assert.Contains(t, u.Run("", "resident", "status").Stdout, "listens")
}

func TestARunSaysWhatItsKernelCannotDo(t *testing.T) {
	u := newUser(t)
	read := []string{bash("head -c6 $AGENT_HOME/agent.db; kill -0 $PPID")}

	u.lacks = "landlock"
	outcome, results := u.play(read, "--yolo")
	assert.Regexp(t, "(?s)No such file.*not permitted", results[0], outcome.Stderr)

	u.lacks = "namespaces"
	outcome, results = u.play(read, "--yolo")
	assert.Regexp(t, "(?s)SQLite.*not permitted", results[0])
	assert.Equal(t, 1, strings.Count(outcome.Stderr, "commands can read and change "+u.Home))

	u.lacks = "landlock,namespaces"
	for _, flags := range [][]string{{"--yolo"}, {"--allowedTools", "Bash(ls:*)"}} {
		outcome, _ = u.play(read, flags...)
		assert.Equal(t, 2, outcome.Status)
		assert.Contains(t, outcome.Stderr, "--no-sandbox")
	}
	for _, flags := range [][]string{{}, {"--yolo", "--no-sandbox"}, {"--yolo", "--disallowedTools", "Bash"}} {
		outcome, _ = u.play(read, flags...)
		assert.Zero(t, outcome.Status, outcome.Stderr)
	}
}

func TestAnAgentInsideTheSandboxConfinesItsOwnCommands(t *testing.T) {
	u := newUser(t)
	u.Write("inner/script", bash("kill -0 $PPID; cat key; echo x > key; echo made > file")+`{"text":"Done."}`)
	u.Write("inner/file", "")
	u.Write("inner/agent.toml", "[sandbox]\nhide = ['key']")
	u.Write("inner/key", "needle")
	_, results := u.yolo("cd inner; AGENT_HOME=$PWD/../home $AGENT -p Go. --yolo --model script:script " +
		"--output-format stream-json; cat file key")
	if strings.Contains(results[0], confine.ErrUnavailable.Error()) {
		t.Skip("without Landlock, a sandbox cannot hold another")
	}
	assert.Regexp(t, `(?s)not permitted.*key: Permission denied.*made\nneedle`, results[0])
}

func TestAConfinedAgentCannotAnswerForItself(t *testing.T) {
	for _, lacks := range []string{"", "namespaces"} {
		t.Run("lacking "+lacks, func(t *testing.T) {
			u := newUser(t)
			u.lacks = lacks
			u.Rule("PreToolUse", "tool_input.command", "risky", "block", "It is risky.")
			const anonymous = "env -u " + convkey.Variable + " $AGENT "
			_, results := u.yolo("touch risky",
				"echo y | script -qec '"+anonymous+"allow 1' /dev/null", anonymous+"deny 1", "timeout 60 "+anonymous+"ui",
				"touch risky")
			for _, result := range results[1:4] {
				assert.Contains(t, result, "cannot answer in a person's place")
			}
			assert.NoFileExists(t, filepath.Join(u.Dir, "risky"))

			// Without a mount, a command could have written this answer, since the database is in a temporary folder.
			u.Allow("1")
			stderr, _ := u.yolo("true", "touch risky")
			if lacks == "" {
				assert.FileExists(t, filepath.Join(u.Dir, "risky"))
				return
			}
			assert.NoFileExists(t, filepath.Join(u.Dir, "risky"))
			assert.Contains(t, stderr, "move AGENT_HOME")
		})
	}
}
