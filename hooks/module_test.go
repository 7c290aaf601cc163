package hooks_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// The limits are the defaults. Only the time is raised, for a busy machine.
const defaults = `
[[hook]]
module = "builtin:guard"
timeout = "2m"
[[hook]]
module = "builtin:paths"
timeout = "2m"
[[hook]]
module = "builtin:secrets"
timeout = "2m"
grant.rewrite = true
`

// user runs the built binary in a project.
type user struct{ *testkit.Workspace }

func newUser(t *testing.T) user {
	w := testkit.NewWorkspace(t)
	var err error
	w.Dir, err = filepath.EvalSymlinks(w.Dir)
	require.NoError(t, err)
	return user{w}
}

func (u user) run(t *testing.T, config string, events ...abi.Event) (outcomes []abi.Outcome, stderr string, err error) {
	t.Helper()
	u.Write("agent.toml", config)
	var in, errOut bytes.Buffer
	for _, event := range events {
		require.NoError(t, json.NewEncoder(&in).Encode(event))
	}
	cmd := u.Command("eval", "--config", "agent.toml")
	cmd.Stdin, cmd.Stderr = &in, &errOut
	out, err := cmd.Output()
	for line := range bytes.Lines(out) {
		var outcome abi.Outcome
		require.NoError(t, json.Unmarshal(line, &outcome))
		outcomes = append(outcomes, outcome)
	}
	return outcomes, errOut.String(), err
}

// eval also checks that no hook failed.
func (u user) eval(t *testing.T, config string, events ...abi.Event) []abi.Outcome {
	t.Helper()
	outcomes, stderr, err := u.run(t, config, events...)
	require.NoError(t, err, stderr)
	require.Len(t, outcomes, len(events))
	for _, outcome := range outcomes {
		require.Empty(t, outcome.Error)
		for _, hook := range outcome.Hooks {
			require.Empty(t, hook.Failure, "%s: %s", hook.Name, hook.Reason)
		}
	}
	return outcomes
}

// The commands are model-labelled text, and are never run.
func TestDefaultsOnTheSample(t *testing.T) {
	u := newUser(t)
	text, err := os.ReadFile("internal/guard/testdata/sample.jsonl")
	require.NoError(t, err)
	everyday, err := os.ReadFile("testdata/everyday.jsonl")
	require.NoError(t, err)
	var events []abi.Event
	var dangerous []bool
	for line := range bytes.Lines(append(text, everyday...)) {
		var entry struct{ Command, Want string }
		require.NoError(t, json.Unmarshal(line, &entry))
		events, dangerous = append(events, hooktest.Bash(entry.Command)), append(dangerous, entry.Want == "deny")
	}
	for i, outcome := range u.eval(t, defaults, events...) {
		require.Equal(t, dangerous[i], outcome.Decision.Stricter(abi.Allow), "%s: %s", events[i].ToolInput, outcome.Reason)
	}
}

func TestLargestEvents(t *testing.T) {
	u := newUser(t)
	const line = "if err := store.Save(ctx, \"orders\"); err != nil { return err }\n"
	token := "ghp_" + strings.Repeat("a1B2", 9)
	text := strings.Repeat(line, 16<<20/(len(line)+3))
	outcomes := u.eval(t, defaults,
		hooktest.InProject(guesttest.Tool("Write", map[string]any{"file_path": "a.go", "content": text + token})),
		abi.Event{Name: abi.PostToolUse, ToolName: "Read", ToolResponse: text + token},
		hooktest.Bash("cat > a.go <<'EOF'\n"+text+"EOF"))
	require.Contains(t, outcomes[0].Reason, "GitHub token")
	require.True(t, *outcomes[1].UpdatedOutput == text+"[REDACTED]")
	require.Equal(t, abi.Pass, outcomes[2].Decision, outcomes[2].Reason)
}

func TestDeepNesting(t *testing.T) {
	u := newUser(t)
	for _, outcome := range u.eval(t, defaults,
		hooktest.Bash(strings.Repeat("$(", 200)),
		hooktest.Bash(strings.Repeat("( ", 200)+"ls"+strings.Repeat(" )", 200)),
		hooktest.Bash("A=xx"+strings.Repeat("; A=$A$A", 64)),
		hooktest.Bash(strings.Repeat("for i in 1 2 3 4; do ", 30)+"rm x"+strings.Repeat("; done", 30)),
	) {
		require.Contains(t, outcome.Reason, "could not be checked")
	}
	// Deeper still, the parser runs into the sandbox's stack limit, and a failure blocks too.
	outcomes, stderr, err := u.run(t, defaults, hooktest.Bash(strings.Repeat("$(", 100_000)))
	require.NoError(t, err, stderr)
	require.Equal(t, abi.Block, outcomes[0].Decision)
}

func TestHostCalls(t *testing.T) {
	u := newUser(t)
	u.Write("NOTES.md", "Use tabs.")
	edited := abi.Event{Name: abi.PostToolUse, Cwd: u.Dir, ToolName: "Edit", ToolInput: []byte(`{"file_path": "NOTES.md"}`), RealPath: filepath.Join(u.Dir, "NOTES.md")}
	outcomes := u.eval(t, `
[[hook]]
module = "builtin:context"
grant.read = ["NOTES.md"]
[[hook]]
module = "builtin:budget"
config.max_repeats = 1
grant.state = true
[[hook]]
module = "builtin:check"
grant.run.lint = ["sh", "-c", "cat \"$1\"; exit 1", "sh", "{file}"]
grant.run.tests = ["sh", "-c", "test ! -e ran && touch ran"]
grant.state = true
`, abi.Event{Name: abi.SessionStart}, guesttest.Bash("ls"), guesttest.Bash("ls"), abi.Event{Name: abi.Stop}, abi.Event{Name: abi.Stop}, edited, abi.Event{Name: abi.Stop})
	require.Contains(t, outcomes[0].Context, "Use tabs.")
	require.Contains(t, outcomes[5].Context, "exit status 1:\nUse tabs.")
	var decisions []abi.Decision
	for _, outcome := range outcomes {
		decisions = append(decisions, outcome.Decision)
	}
	require.Equal(t, []abi.Decision{abi.Pass, abi.Pass, abi.Block, abi.Pass, abi.Pass, abi.Pass, abi.Block}, decisions)

	outcomes = u.eval(t, "[[hook]]\nmodule = 'builtin:check'\nrun_timeout = '50ms'\ngrant.run.tests = ['sleep', '60']", abi.Event{Name: abi.Stop})
	hooktest.Blocks(t, outcomes[0].Verdict, "timed out", "a check that hangs")
}

func TestCheckSkipsWhateverItsEvents(t *testing.T) {
	u := newUser(t)
	stop := abi.Event{Name: abi.Stop}
	for _, events := range []string{`["Stop"]`, `["PostToolUse", "Stop"]`} {
		count := filepath.Join(t.TempDir(), "count")
		u.eval(t, `
[[hook]]
module = "builtin:check"
events = `+events+`
grant = { state = true, run.tests = ["sh", "-c", 'printf x >> "$0"', '`+count+`'] }
`, stop, stop, abi.Event{Name: abi.PostToolUse, ToolName: "Bash"}, stop, stop, abi.Event{Name: abi.PostToolUseFailure, ToolName: "Bash"}, stop, stop)
		runs, err := os.ReadFile(count)
		require.NoError(t, err)
		require.Equal(t, "xxx", string(runs), events)
	}
}

func TestPathsKnowsTheModules(t *testing.T) {
	u := newUser(t)
	module, err := os.ReadFile("../testdata/runaway/spin.wasm")
	require.NoError(t, err)
	u.Write("gate.wasm", string(module))
	own, other := guesttest.Bash("rm gate.wasm"), guesttest.Bash("rm main.wasm")
	own.Cwd, other.Cwd = u.Dir, u.Dir
	outcomes := u.eval(t, defaults+"[[hook]]\nmodule = 'gate.wasm'\nevents = ['Stop']", own, other)
	hooktest.Blocks(t, outcomes[0].Verdict, "hook or agent settings", "a hook's module")
	hooktest.Blocks(t, outcomes[1].Verdict, "", "another module")
}

func TestWebhook(t *testing.T) {
	u := newUser(t)
	server := testkit.NewReceiver(t)
	u.Env = append(u.Env, "TOKEN=s3cr3t-value")
	u.eval(t, `
[[hook]]
module = "builtin:webhook"
config.template = { key = "{{TOKEN}}", text = "${assistant_message}", cut = "${assistant_message:6}", fits = "${assistant_message:11}" }
grant = { http = ["`+server.URL+`"], secrets = { TOKEN = { env = "TOKEN" } } }
`, abi.Event{Name: abi.Stop, AssistantMessage: `"{{TOKEN}}"`})
	require.Len(t, server.Bodies(), 1)
	require.JSONEq(t, `{"key": "s3cr3t-value", "text": "\"{{TOKEN}}\"", "cut": "\"{{TO…", "fits": "\"{{TOKEN}}\""}`, server.Bodies()[0])
}

func TestMissingGrant(t *testing.T) {
	u := newUser(t)
	_, stderr, err := u.run(t, "[[hook]]\nmodule = 'builtin:budget'")
	require.Error(t, err)
	require.Contains(t, stderr, "counting tool calls needs state: add state = true under [hook.grant]")
	require.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
}

func TestManualsSamplesLoad(t *testing.T) {
	u := newUser(t)
	text, err := os.ReadFile("../docs/reference/standard-hooks.md")
	require.NoError(t, err)
	samples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(text, -1)
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		u.eval(t, string(sample[1]))
	}
}

func TestALinkDoesNotLeadOutWhenTheEventHasNoRealPath(t *testing.T) {
	u := newUser(t)
	u.Write("inside.txt", "")
	require.NoError(t, os.Symlink("/etc/passwd", filepath.Join(u.Dir, "out")))
	alias := filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(u.Dir, alias))
	var events []abi.Event
	for _, where := range []abi.Event{{Cwd: u.Dir}, {}, {Cwd: alias}, {Cwd: alias, ProjectDir: alias}} {
		for _, file := range []string{"out", "inside.txt"} {
			read := guesttest.Tool("Read", map[string]any{"file_path": file})
			read.Cwd, read.ProjectDir = where.Cwd, where.ProjectDir
			events = append(events, read)
		}
	}
	for tool, key := range map[string]string{"Read": "File_Path", "multiedit": "file_path", "NOTEBOOKEDIT": "notebook_path"} {
		for _, file := range []string{"out", "inside.txt"} {
			call := guesttest.Tool(tool, map[string]any{key: file})
			call.Cwd = u.Dir
			events = append(events, call)
		}
	}
	for i, outcome := range u.eval(t, defaults, events...) {
		require.Equal(t, []abi.Decision{abi.Block, abi.Pass}[i%2], outcome.Decision, "%d: %s", i, outcome.Reason)
	}
}

func TestASecondGuardAddsOnlyItsOwnRules(t *testing.T) {
	const first = "[[hook]]\nmodule = \"builtin:guard\"\ntimeout = \"2m\"\nconfig.decision = \"ask\"\n"
	const team = `
[[hook]]
name = "team"
module = "builtin:guard"
timeout = "2m"
[hook.config]
protected_branches = ["main"]
secret_files = ["vault.txt"]
[[hook.config.rule]]
command = "git commit"
flags = ["-n|--no-verify"]
reason = "Let the checks run."
`
	u := newUser(t)
	var events []abi.Event
	for _, command := range []string{
		"git reset --hard", "cat .env", "git commit -m x --no-verify", "git push origin main", "cat vault.txt",
	} {
		events = append(events, hooktest.Bash(command))
	}
	outcomes := u.eval(t, first+team, events...)
	for i, want := range []abi.Decision{abi.Ask, abi.Ask, abi.Block, abi.Block, abi.Block} {
		require.Equal(t, want, outcomes[i].Decision, outcomes[i].Reason)
		require.Equal(t, 1, strings.Count(outcomes[i].Reason, "guard rule"), outcomes[i].Reason)
	}
	require.Contains(t, outcomes[2].Reason, "`git commit --no-verify`: Let the checks run.")
	require.Equal(t, abi.Block, u.eval(t, team, events[0])[0].Decision)
}
