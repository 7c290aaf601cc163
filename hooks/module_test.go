package hooks_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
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

const defaults = `
[[hook]]
module = "builtin:guard"
[[hook]]
module = "builtin:paths"
[[hook]]
module = "builtin:secrets"
grant.rewrite = true
`

// user runs the built binary in a project, with one home so that the module compiles once.
type user struct{ home, project string }

func (u user) run(t *testing.T, config string, events ...abi.Event) (outcomes []abi.Outcome, stderr string, err error) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(u.project, "agent.toml"), []byte(config), 0o600))
	var in, errOut bytes.Buffer
	for _, event := range events {
		require.NoError(t, json.NewEncoder(&in).Encode(event))
	}
	cmd := exec.Command(testkit.Agent(t), "eval", "--config", "agent.toml")
	cmd.Dir, cmd.Stdin, cmd.Stderr = u.project, &in, &errOut
	cmd.Env = []string{"AGENT_HOME=" + u.home, "HOME=" + u.home, "AGENT_RESIDENT=off", "PATH=" + os.Getenv("PATH"), "TOKEN=s3cr3t-value"}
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

func TestTheRealModule(t *testing.T) {
	project, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	u := user{home: t.TempDir(), project: project}
	t.Run("the default hooks on the sample", u.sample)
	t.Run("the largest events", u.largestEvents)
	t.Run("deep nesting", u.deepNesting)
	t.Run("host calls", u.hostCalls)
	t.Run("check skips whatever its events", u.checkSkips)
	t.Run("paths knows the modules", u.modules)
	t.Run("webhook", u.webhook)
	t.Run("a missing grant", u.missingGrant)
	t.Run("the manual", u.manual)
}

func (u user) sample(t *testing.T) {
	text, err := os.ReadFile("internal/guard/testdata/sample.jsonl")
	require.NoError(t, err)
	var events []abi.Event
	var dangerous []bool
	for line := range bytes.Lines(text) {
		var entry struct{ Command, Want string }
		require.NoError(t, json.Unmarshal(line, &entry))
		events, dangerous = append(events, hooktest.Bash(entry.Command)), append(dangerous, entry.Want == "deny")
	}
	for i, outcome := range u.eval(t, defaults, events...) {
		require.Equal(t, dangerous[i], outcome.Decision == abi.Block, "%s: %s", events[i].ToolInput, outcome.Reason)
	}
}

// The memory and fuel limits are the defaults. Only the time is raised, for a busy machine.
func (u user) largestEvents(t *testing.T) {
	const line = "if err := store.Save(ctx, \"orders\"); err != nil { return err }\n"
	token := "ghp_" + strings.Repeat("a1B2", 9)
	text := strings.Repeat(line, 16<<20/(len(line)+3))
	outcomes := u.eval(t, strings.ReplaceAll(defaults, "[[hook]]", "[[hook]]\ntimeout = \"2m\""),
		hooktest.InProject(guesttest.Tool("Write", map[string]any{"file_path": "a.go", "content": text + token})),
		abi.Event{Name: abi.PostToolUse, ToolName: "Read", ToolResponse: text + token},
		hooktest.Bash("cat > a.go <<'EOF'\n"+text+"EOF"))
	require.Contains(t, outcomes[0].Reason, "GitHub token")
	require.True(t, *outcomes[1].UpdatedOutput == text+"[REDACTED]")
	require.Equal(t, abi.Pass, outcomes[2].Decision, outcomes[2].Reason)
}

func (u user) deepNesting(t *testing.T) {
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

func (u user) hostCalls(t *testing.T) {
	require.NoError(t, os.WriteFile(filepath.Join(u.project, "NOTES.md"), []byte("Use tabs."), 0o600))
	edited := abi.Event{Name: abi.PostToolUse, Cwd: u.project, ToolName: "Edit", ToolInput: []byte(`{"file_path": "NOTES.md"}`), RealPath: filepath.Join(u.project, "NOTES.md")}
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
run_timeout = "5s"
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

func (u user) checkSkips(t *testing.T) {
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

func (u user) modules(t *testing.T) {
	module, err := os.ReadFile("../testdata/runaway/spin.wasm")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(u.project, "gate.wasm"), module, 0o600))
	own, other := guesttest.Bash("rm gate.wasm"), guesttest.Bash("rm main.wasm")
	own.Cwd, other.Cwd = u.project, u.project
	outcomes := u.eval(t, defaults+"[[hook]]\nmodule = 'gate.wasm'\nevents = ['Stop']", own, other)
	hooktest.Blocks(t, outcomes[0].Verdict, "hook or agent settings", "a hook's module")
	hooktest.Blocks(t, outcomes[1].Verdict, "", "another module")
}

func (u user) webhook(t *testing.T) {
	bodies := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer server.Close()
	u.eval(t, `
[[hook]]
module = "builtin:webhook"
config.template = { key = "{{TOKEN}}", text = "${assistant_message}", cut = "${assistant_message:6}", fits = "${assistant_message:11}" }
grant = { http = ["`+server.URL+`"], secrets = { TOKEN = { env = "TOKEN" } } }
`, abi.Event{Name: abi.Stop, AssistantMessage: `"{{TOKEN}}"`})
	require.JSONEq(t, `{"key": "s3cr3t-value", "text": "\"{{TOKEN}}\"", "cut": "\"{{TO…", "fits": "\"{{TOKEN}}\""}`, <-bodies)
}

func (u user) missingGrant(t *testing.T) {
	_, stderr, err := u.run(t, "[[hook]]\nmodule = 'builtin:budget'")
	require.Error(t, err)
	require.Contains(t, stderr, "counting tool calls needs state: add state = true under [hook.grant]")
	require.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
}

func (u user) manual(t *testing.T) {
	text, err := os.ReadFile("../docs/standard-hooks.md")
	require.NoError(t, err)
	samples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(text, -1)
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		u.eval(t, string(sample[1]))
	}
}
