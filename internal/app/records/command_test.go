package records_test

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func rules(word string) string {
	return fmt.Sprintf(`
[[hook]]
module = "builtin:rules"
events = ["PreToolUse", "PostToolUseFailure"]
matcher = "Bash"
[[hook.config.rule]]
match = { "tool_input.command" = %q }
decision = "block"
reason = "not %[1]s"
`, word)
}

func webhook(name string, receiver *testkit.Receiver) string {
	return fmt.Sprintf(`
[[hook]]
name = %q
module = "builtin:webhook"
events = ["UserPromptSubmit"]
mode = "observe"
[hook.grant]
http = [%q]
`, name, receiver.URL)
}

// workspace has a policy, and a model that runs commands and then stops.
func workspace(t *testing.T, policy string, commands ...string) *testkit.Workspace {
	t.Parallel()
	w := testkit.NewWorkspace(t)
	var script strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&script, `{"tool": "Bash", "input": {"command": %s}}`+"\n", gjson.AppendJSONString(nil, command))
	}
	w.Write("script.jsonl", script.String()+`{"tool": "Glob", "input": {"pattern": "*.md"}} "Done."`)
	w.Write("policy.toml", policy)
	w.Env = append(w.Env, "AGENT_MODEL=script:script.jsonl", "AGENT_CONFIG=policy.toml")
	return w
}

func column(lines, path string) (values []string) {
	for line := range strings.Lines(lines) {
		values = append(values, gjson.Get(line, path).String())
	}
	return values
}

func prompts(r *testkit.Receiver) []string { return column(strings.Join(r.Bodies(), "\n"), "prompt") }

func TestABlockCarriesItsRuleAndOneReason(t *testing.T) {
	const policy = `
[[hook]]
module = "builtin:guard"
timeout = "1m"
[[hook]]
name = "second"
module = "builtin:guard"
timeout = "1m"
config.disable = ["crontab"]
`
	w := workspace(t, policy, "git stash clear", "echo hi", "git branch -D topic")
	w.Run(0, "-p", "go", "--yolo")

	record, _ := w.Run(0, "log", "--json", "--rule", "git-stash-drop")
	assert.Equal(t, []string{"git-stash-drop"}, column(record, "outcome.rule"))
	assert.Equal(t, `["git-stash-drop","git-stash-drop"]`, gjson.Get(record, "outcome.hooks.#.rule").Raw)
	assert.Equal(t, gjson.Get(record, "outcome.hooks.0.reason").Str, gjson.Get(record, "outcome.reason").Str)
	full, _ := w.Run(0, "log", "1")
	assert.Regexp(t, `\nrule +git-stash-drop\n`, full)
	for flags, want := range map[string][]string{
		"--rule git-branch-delete --hook second": {"3"}, "--rule guard": nil, "--rule git-stash-drop --hook absent": nil,
	} {
		lines, _ := w.Run(0, append([]string{"log", "--json"}, strings.Fields(flags)...)...)
		assert.Equal(t, want, column(lines, "id"), flags)
	}
}

func TestTheLogSaysWhyEachCallRanOrFailed(t *testing.T) {
	starved := fmt.Sprintf(`
[[hook]]
name = "starved"
module = %q
events = ["PreToolUse"]
fuel = 50_000_000
timeout = "1m"
when = { "tool_input.command" = "*starve*" }
`, testkit.GoGuest(t, "guest-examples/go/runaway"))
	w := workspace(t, rules("publish")+starved, "echo \x1b[2Jhi", "echo publish", "echo starve", "exit 7")
	w.Run(0, "-p", "go", "--yolo")

	timeline, _ := w.Run(0, "log")
	for _, line := range []string{
		`pass +PreToolUse Bash  echo \\x1b\[2Jhi  \[rules\]\n`, `block +PreToolUse Bash  echo publish\n +rules: block: not publish\n`,
		`hook failed +PreToolUse Bash  echo starve\n +starved: failed \(fuel\), counted as block: used up its fuel`, `pass +PostToolUseFailure Bash  exit 7`, `no match +PreToolUse Glob`,
	} {
		assert.Regexp(t, line, timeline)
	}
	for flags, want := range map[string][]string{
		"--decision deny": {"2", "3"}, "--failed": {"3"}, "--hook rules --decision block": {"2"}, "--tool glob": {"6"}, "-n 2": {"5", "6"},
		"--event post_tool_use_failure": {"5"}, "--grep publish --since 1d": {"2"}, "--until 1h": nil, "--session other": nil,
	} {
		lines, _ := w.Run(0, append([]string{"log", "--json"}, strings.Fields(flags)...)...)
		assert.Equal(t, want, column(lines, "id"), flags)
	}
	record, _ := w.Run(0, "log", "2", "--json")
	full, _ := w.Run(0, "log", gjson.Get(record, "event_id").Str)
	assert.Regexp(t, `(?s)outcome +block.*"command": "echo publish".*hook +rules: block.*policy.toml\n +digest +\S{64,}\n +cost .* fuel`, full)

	for _, args := range []string{"log --since soon", "log --event Nope", "log --decision maybe", "log -n -1", "log --database nowhere.db", "log limits --age 3"} {
		_, stderr := w.Run(2, strings.Fields(args)...)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
	}
	_, stderr := w.Run(1, "log", "99")
	assert.Contains(t, stderr, `no decision "99"`)

	limits, _ := w.Run(0, "log", "limits", "--age", "1ns", "--size", "1GiB")
	assert.Contains(t, limits, "0 B of 1.0 GiB, kept for 1ns; 6 trimmed")
}

func TestFollow(t *testing.T) {
	w := workspace(t, rules("publish"), "echo publish")
	follower := w.Command("log", "--follow", "--json", "--decision", "block")
	pipe, err := follower.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, follower.Start())
	t.Cleanup(func() { _ = follower.Wait() })
	lines := bufio.NewScanner(pipe)
	for _, id := range []string{"1", "3"} {
		w.Run(0, "-p", "go", "--yolo")
		require.True(t, lines.Scan())
		assert.Equal(t, id, gjson.Get(lines.Text(), "id").String())
	}
}

func TestReplay(t *testing.T) {
	receiver := testkit.NewReceiver(t)
	secret := "hunter2" + "hunter2"
	w := workspace(t, rules("publish")+webhook("hook", receiver),
		"echo deploy", "echo publish", "PASSWORD="+secret+" true", "echo publish "+strings.Repeat("long ", 250_000))
	w.Run(0, "-p", "go", "--yolo")
	w.Env = w.Env[:len(w.Env)-1] // a record finds its own policy

	all, _ := w.Run(0, "log", "--json")
	assert.NotContains(t, all, secret)
	var results []string
	for _, id := range column(all, "id") {
		one, _ := w.Run(0, "replay", id, "--json")
		if gjson.Get(one, "result").Str == "same" {
			w.Run(0, "replay", id, "--check")
		} else {
			w.Run(1, "replay", id, "--check")
		}
		results = append(results, gjson.Get(one, "result").Str+gjson.Get(one, "why").Str)
	}
	assert.ElementsMatch(t, []string{
		"same", "same", "same", "same", "not_comparablesecrets in the record were masked", "not_comparablethe record was clipped",
	}, results)

	_, stderr := w.Run(0, "replay", "--check")
	assert.Contains(t, stderr, "left out 5 decisions of other configurations")

	w.Write("new.toml", rules("deploy")+webhook("hook", receiver))
	changes, _ := w.Run(0, "replay", "--config", "new.toml")
	assert.Regexp(t, `changed: pass -> block +PreToolUse Bash  echo deploy\n +now  rules: block: not deploy`, changes)
	assert.Regexp(t, `changed: block -> pass +PreToolUse Bash  echo publish\n +was  rules: block: not publish`, changes)
	assert.Contains(t, changes, "6 decisions: 2 changed, 0 reworded, 2 the same, 2 not comparable")
	w.Run(1, "replay", "--config", "new.toml", "--check")

	assert.EqualValues(t, 1, receiver.Requests.Load(), "a replay sends nothing")
	after, _ := w.Run(0, "log", "--json")
	assert.Equal(t, all, after, "and records nothing")
}

func TestAReceiverThatIsDownAndAKillLoseNothing(t *testing.T) {
	receiver := testkit.NewReceiver(t)
	receiver.Refusal.Store(503)
	w := workspace(t, webhook("hook", receiver))
	w.Write("slow.jsonl", `{"text": "Done.", "delay": "1h"}`)
	killed := w.Start("-p", "first", "--model", "script:slow.jsonl")
	require.Eventually(t, func() bool { return receiver.Requests.Load() > 0 }, time.Minute, 5*time.Millisecond)
	// A refusal is recorded once, and in the background.
	require.Eventually(t, func() bool {
		timeline, _ := w.Command("log").Output()
		return strings.Contains(string(timeline), "undelivered")
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, killed.Process.Kill())
	killed.Wait(-1)

	stdout, stderr := w.Run(0, "-p", "second")
	assert.Equal(t, "Done.\n", stdout)
	assert.Contains(t, stderr, "2 observed events still wait")
	timeline, _ := w.Run(0, "log")
	assert.Regexp(t, `undelivered(?s:.*)\nOutbox\n  hook \(.*policy.toml\): 2 waiting.*\n.*answered 503`, timeline)
	w.Run(1, "flush", "--timeout", "100ms")

	receiver.Refusal.Store(0)
	stdout, _ = w.Run(0, "flush")
	assert.Equal(t, "Delivered 2 events.\n", stdout)
	assert.Equal(t, []string{"first", "second"}, prompts(receiver))
}

func TestWhatIsSetAsideOrLeftBehindIsShownAndCanBeSent(t *testing.T) {
	receiver := testkit.NewReceiver(t)
	receiver.Refusal.Store(400)
	w := workspace(t, webhook("hook", receiver)+webhook("old", receiver))
	for range 5 { // one run is enough, unless the machine is very busy
		queues, _ := w.Run(0, "log", "--outbox", "--json")
		if queues == "" {
			w.Run(0, "-p", "refused")
		} else if strings.Join(column(queues, "waiting"), "") != "00" {
			w.Run(1, "flush")
		}
	}
	receiver.Refusal.Store(0)
	w.Write("policy.toml", webhook("hook", receiver))
	w.Run(0, "-p", "accepted")
	assert.Equal(t, []string{"accepted"}, prompts(receiver), "what was set aside dams nothing")

	stdout, _ := w.Run(1, "flush")
	assert.Regexp(t, `Delivered 1 event.\nFor hooks that are not configured here.*\n  old \(.*\): 1 set aside.*\n.*no longer configured`, stdout)
	assert.Equal(t, []string{"accepted", "refused"}, prompts(receiver))
	w.Run(0, "flush", "--discard", "old")
	w.Run(0, "flush")
	stdout, _ = w.Run(0, "log", "--outbox")
	assert.Regexp(t, `^  old \(.*\): 1 discarded\n$`, stdout)
}

func TestTenRunsAtOnceLoseNoRecord(t *testing.T) {
	receiver := testkit.NewReceiver(t)
	w := workspace(t, webhook("hook", receiver))
	w.Run(0, "check") // compiles the module once, and not ten times
	var runs []*testkit.Started
	var sent []string
	for i := range 10 {
		sent = append(sent, fmt.Sprint("prompt ", i))
		runs = append(runs, w.Start("-p", sent[i]))
	}
	for _, run := range runs {
		_, stderr := run.Wait(0)
		assert.NotContains(t, stderr, "database")
	}
	w.Run(0, "flush")
	assert.ElementsMatch(t, sent, prompts(receiver))
	calls, _ := w.Run(0, "log", "--json", "--tool", "Glob")
	assert.Len(t, column(calls, "id"), 10)
}

func TestADamagedLogBlocksNoCallAndLetsNoneThrough(t *testing.T) {
	w := workspace(t, rules("forbidden"), "touch allowed", "touch forbidden")
	require.NoError(t, os.WriteFile(filepath.Join(w.Home, "agent.db"), []byte(strings.Repeat("junk", 2000)), 0o600))
	_, stderr := w.Run(0, "-p", "go", "--yolo", "--no-session-persistence")
	assert.Contains(t, stderr, "3 decisions were not recorded")
	assert.FileExists(t, filepath.Join(w.Dir, "allowed"))
	assert.NoFileExists(t, filepath.Join(w.Dir, "forbidden"))
	_, stderr = w.Run(1, "log")
	assert.Contains(t, stderr, "it is damaged")
}

func TestReplayCountsAnEventOnceWhateverObservedIt(t *testing.T) {
	entry := func(name, mode, word string) string {
		return strings.NewReplacer("[[hook]]", fmt.Sprintf("[[hook]]\nname = %q\nmode = %q", name, mode),
			`"PostToolUseFailure"`, `"Stop"`, `matcher = "Bash"`, "").Replace(rules(word))
	}
	enforcing, observing := entry("gate", "enforce", "publish"), entry("watch", "observe", "deploy")
	w := workspace(t, enforcing+observing+entry("second", "observe", "deploy"), "echo deploy", "echo publish", "echo hi")
	w.Run(0, "-p", "go", "--yolo")
	w.Run(0, "flush")
	all, _ := w.Run(0, "log", "--json")
	require.Len(t, column(all, "id"), 15, "four calls and a Stop, with three records each")

	for policy, changed := range map[string]int{
		enforcing + observing: 0,
		enforcing:             0,
		enforcing + entry("watch", "enforce", "deploy"):                      1,
		enforcing + entry("watch", "observe", "hi"):                          2,
		entry("gate", "enforce", "echo") + entry("watch", "observe", "echo"): 3,
	} {
		w.Write("new.toml", policy)
		out, _ := w.Run(min(changed, 1), "replay", "--config", "new.toml", "--check")
		assert.Contains(t, out, fmt.Sprintf("5 decisions: %d changed, 0 reworded, %d the same, 0 not", changed, 5-changed))
		assert.Equal(t, changed, strings.Count(out, "changed: "), out)
	}

	w.Run(0, "replay", "--check", "--hook", "watch") // the enforcing entries that it leaves out are no change

	// A case is made of the enforcing hooks' record, wherever that stands among the observers'.
	blocked, _ := w.Run(0, "log", "--json", "--grep", "echo publish")
	lines := slices.Collect(strings.Lines(blocked))
	slices.Reverse(lines)
	test := w.Command("test", "--config", "policy.toml", "--from-log", "-")
	test.Stdin = strings.NewReader(strings.Join(lines, ""))
	out, err := test.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `\(block, .*\n1 passed, 0 failed`, string(out))
}

func TestCheckFailsWhenItComparesNothing(t *testing.T) {
	w := workspace(t, rules("publish"), "echo hi")
	_, stderr := w.Run(1, "replay", "--check")
	assert.Contains(t, stderr, "no verdict to compare")
	w.Run(0, "replay")
	w.Run(0, "-p", "go", "--yolo")
	w.Run(0, "replay", "--check")
	w.Run(1, "replay", "--check", "--hook", "rulez")
}

func TestReplayShowsWhatAnObserverWouldChangeIfItEnforced(t *testing.T) {
	const policy = `
[[hook]]
module = "builtin:rules"
events = ["UserPromptSubmit"]
mode = "observe"
config.rule = [{ match.prompt = "deploy", decision = "block", reason = "not today" }]
`
	w := workspace(t, policy)
	w.Run(0, "-p", "deploy it")
	w.Run(0, "-p", "test it")
	w.Run(0, "flush")
	w.Run(0, "replay", "--check")
	w.Write("new.toml", strings.Replace(policy, "observe", "enforce", 1))
	out, _ := w.Run(1, "replay", "--check", "--config", "new.toml", "--event", "UserPromptSubmit")
	assert.Regexp(t, `(?s)changed: would block -> block +UserPromptSubmit +deploy it.*2 decisions: 1 changed`, out)

	added := strings.NewReplacer("observe", "enforce", "deploy", "test", "[[hook]]", "[[hook]]\nname = 'new'").Replace(policy)
	w.Write("new.toml", policy+added)
	out, _ = w.Run(1, "replay", "--check", "--config", "new.toml", "--event", "UserPromptSubmit")
	assert.Regexp(t, `(?s)changed: observed -> block +UserPromptSubmit +test it.*2 decisions: 1 changed`, out)
}
