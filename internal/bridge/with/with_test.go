//go:build unix

package with_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

// site is a project with the stand-ins on PATH, and no model of ours.
type site struct {
	*agenttest.Workspace
	t    *testing.T
	host string
}

func newSite(t *testing.T, host string, plays ...play) *site {
	t.Parallel()
	s := &site{Workspace: agenttest.New(t, ""), t: t, host: host}
	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	for _, name := range []string{"claude", "codex"} {
		require.NoError(t, os.Symlink(self, filepath.Join(bin, name)))
	}
	s.Env = append(environ.Without(s.Env, "AGENT_MODEL", "PATH"), "PATH="+bin+":/usr/bin:/bin",
		"GORACE=atexit_sleep_ms=0")
	require.NoError(t, os.Mkdir(filepath.Join(s.Dir, ".git"), 0o700))
	s.Write(filepath.Join(s.Home, "plays"), string(encode(plays)))
	return s
}

func eachHost(t *testing.T, test func(*testing.T, string)) {
	t.Parallel()
	for _, host := range []string{"claude-code", "codex"} {
		t.Run(host, func(t *testing.T) { test(t, host) })
	}
}

func (s *site) setArgs(args ...string) []string {
	return append([]string{"goal", "set", "Finish the work", "--json", "--with", s.host}, args...)
}

// agent returns the JSON that a command printed, and its standard error.
func (s *site) agent(status int, args ...string) (gjson.Result, string) {
	s.t.Helper()
	outcome := s.Run("", args...)
	require.Equal(s.t, status, outcome.Status, "%s\n%s", outcome.Stdout, outcome.Stderr)
	return gjson.Parse(outcome.Stdout), outcome.Stderr
}

func (s *site) set(status int, args ...string) (gjson.Result, string) {
	s.t.Helper()
	return s.agent(status, s.setArgs(args...)...)
}

func (s *site) runs() (runs []run) {
	content, _ := os.ReadFile(filepath.Join(s.Home, "runs"))
	for line := range strings.Lines(string(content)) {
		var r run
		require.NoError(s.t, json.Unmarshal([]byte(line), &r))
		runs = append(runs, r)
	}
	return runs
}

func (s *site) eventually(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, agenttest.Patience, 10*time.Millisecond)
}

// hang is a tool call that stays until it is ended.
var hang = play{Shell: "echo $$ > pid.new && mv pid.new pid && exec sleep 300"}

// hanging waits for that call and its step's tokens, and returns a function that waits for its end.
func (s *site) hanging(tokens int64) (ended func()) {
	var pid int
	s.eventually(func() bool {
		content, _ := os.ReadFile(filepath.Join(s.Dir, "pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(content)))
		return pid != 0 && gjson.Get(s.Run("", "goal", "status", "--json").Stdout, "total_tokens").Int() == tokens
	})
	require.NoError(s.t, os.Remove(filepath.Join(s.Dir, "pid")))
	runs := s.runs()
	return func() { s.eventually(func() bool { return !alive(pid) && !alive(runs[len(runs)-1].PID) }) }
}

// alive is false for a zombie, which a container's first process may never collect.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func (s *site) stepCost() float64 {
	return map[string]float64{"claude-code": claudeStep, "codex": codexStep}[s.host]
}

const gate = "test -f done || { echo '/clear @notes.txt'; false; }"

func TestAGoalRunsToItsEndInOneSession(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host, play{Shell: "echo first; exit 3", Say: "Started."},
			play{Shell: "touch done", Say: "Finished."})
		events := s.Observe("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd", "GoalSet", "GoalComplete")
		report, stderr := s.set(0, "--gate", gate, "--conversation", "night", "--", "--model", "large")
		assert.Equal(t, `["complete",2,4400]`, report.Get("[status,turns_used,total_tokens]").Raw)
		assert.InDelta(t, 4*s.stepCost(), report.Get("total_cost_usd").Float(), 1e-9)
		assert.Contains(t, stderr, "our sandbox does not confine it")
		assert.Contains(t, stderr, "the goal is met when its gates pass")

		runs := s.runs()
		require.Len(t, runs, 2)
		assert.Equal(t, []any{false, true, runs[0].Session}, []any{runs[0].Resumed, runs[1].Resumed, runs[1].Session})
		assert.Contains(t, runs[0].Prompt, "Goal: Finish the work")
		assert.Contains(t, runs[1].Prompt, "The goal is not met yet")
		assert.Contains(t, strings.Join(runs[1].Args, " "), "--model large")
		assert.Equal(t,
			strings.Fields("SessionStart GoalSet UserPromptSubmit Stop UserPromptSubmit Stop GoalComplete SessionEnd"),
			events().Column("hook_event_name"))
		assert.Equal(t, []string{"Started.", "Finished."}, events().Column("assistant_message"))
		assert.Equal(t, []string{"2200", "4400", "4400"}, events().Column("usage.total_tokens"))

		shown := s.Run("", "conversation", "show", "night").Stdout
		assert.Regexp(t, `(?s)Finish the work.*echo first; exit 3.*first.*Started\..*touch done.*Finished\.`, shown)
		assert.NotContains(t, shown, "before hooks")

		// A second goal in the conversation has the same session, and our own runner can go on there too.
		s.set(0, "--gate", gate, "--conversation", "night")
		assert.Equal(t, runs[0].Session, s.runs()[2].Session)
		s.Write("script.jsonl", `{"text": "Hello."}`)
		assert.Equal(t, "Hello.\n",
			s.Run("", "-p", "Hi", "--conversation", "night", "--model", "script:script.jsonl").Stdout)
	})
}

func TestAKillInTheFirstTurnAndAPauseLoseNothing(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host, hang, hang, play{Shell: "touch done", Say: "Finished."})
		killed := s.Start(s.setArgs("--gate", gate)...)
		ended := s.hanging(1100)
		require.NoError(t, killed.Process.Kill())
		ended()

		paused := s.Start("goal", "resume", "--json")
		ended = s.hanging(2200)
		s.agent(0, "goal", "pause")
		assert.Equal(t, 4, paused.Exit().Status)
		ended()

		report, _ := s.agent(0, "goal", "resume", "--json")
		assert.Equal(t, `["complete",4400]`, report.Get("[status,total_tokens]").Raw)
		runs := s.runs()
		assert.Equal(t, []string{runs[0].Session, runs[0].Session}, []string{runs[1].Session, runs[2].Session})
	})
}

func TestTwoGoalsAtOnceKeepTheirOwnSessions(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host, play{Shell: "echo $RANDOM $$", Say: "Working."})
		var goals []*agenttest.Process
		for _, name := range []string{"a", "b"} {
			goals = append(goals, s.Start(s.setArgs("--gate", "false", "--turns", "2", "--conversation", name)...))
		}
		for _, goal := range goals {
			assert.Equal(t, `["budget",4400]`, gjson.Get(goal.Exit().Stdout, "[pause_reason,total_tokens]").Raw)
		}
		turns := map[string]int{}
		for _, r := range s.runs() {
			turns[r.Session]++
		}
		assert.Equal(t, []int{2, 2}, slices.Collect(maps.Values(turns)))
	})
}

func TestBudgetsHoldInsideATurn(t *testing.T) {
	for _, budget := range [][]string{{"--tokens", "3000"}, {"--cost", "0.02"}, {"--time", "1s"}} {
		t.Run(budget[0], func(t *testing.T) {
			eachHost(t, func(t *testing.T, host string) {
				s := newSite(t, host, play{Shell: "sleep 0.1", Steps: 200})
				report, _ := s.set(4, append(budget, "--gate", gate)...)
				assert.Equal(t, "budget", report.Get("pause_reason").Str)
				assert.Less(t, report.Get("total_tokens").Int(), int64(100*1100))
				assert.False(t, alive(s.runs()[0].PID))
			})
		})
	}
}

func TestResumeKeepsRestrictionsAndNoApprovals(t *testing.T) {
	for host, c := range map[string]struct{ given, kept, lacks string }{
		"claude-code": {"--allowedTools Bash --disallowedTools WebFetch --model small --dangerously-skip-permissions",
			"--disallowedTools WebFetch --model large", "--allowedTools, --dangerously-skip-permissions"},
		"codex": {"-s workspace-write -c web_search=disabled -m small",
			"exec -c web_search=disabled --model large --json resume", "--sandbox"},
	} {
		t.Run(host, func(t *testing.T) {
			s := newSite(t, host, play{Say: "Working."})
			s.set(4, append([]string{"--gate", "false", "--turns", "1", "--"}, strings.Fields(c.given)...)...)
			_, stderr := s.agent(4, "goal", "resume", "--", "--model", "large")
			assert.Contains(t, stderr, "lacks those in "+c.lacks+":")
			s.agent(4, "goal", "resume", "--reset-flags")
			runs := s.runs()
			assert.Contains(t, strings.Join(runs[0].Args, " "), c.given)
			assert.Contains(t, strings.Join(runs[1].Args, " "), c.kept)
			assert.NotRegexp(t, "allowedTools Bash|dangerously|workspace-write|small", strings.Join(runs[1].Args, " "))
			assert.NotContains(t, runs[2].Args, "large")
			assert.Equal(t, runs[0].Session, runs[2].Session)

			_, stderr = s.agent(2, "goal", "resume", "--yolo")
			assert.Contains(t, stderr, "--yolo is for our own runner")
			_, stderr = s.agent(2, "goal", "resume", "--with",
				map[string]string{"codex": "claude-code", "claude-code": "codex"}[host])
			assert.Contains(t, stderr, "the goal runs with "+host)
		})
	}
}

func TestALostSessionIsReplaced(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host, play{Say: "Working."}, play{Shell: "touch done"})
		s.set(4, "--gate", gate, "--turns", "1")
		require.NoError(t,
			errors.Join(os.RemoveAll(filepath.Join(s.Home, "sessions")), os.RemoveAll(filepath.Join(s.Home, ".codex"))))
		report, stderr := s.agent(0, "goal", "resume", "--json")
		assert.Contains(t, stderr, "goes on in a new one")
		assert.Contains(t, s.runs()[1].Prompt, "Goal: Finish the work")
		assert.EqualValues(t, 3300, report.Get("total_tokens").Int())
	})
}

func TestWithoutAModelTheProgramJudges(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host,
			play{Shell: "echo the evidence", Say: "Half done."},
			play{Say: `{"verdict": "continue", "reason": "Add tests."}`},
			play{Say: "All done."}, play{Say: `{"verdict": "done", "reason": "It has tests."}`})
		s.Configure(`model = "anthropic/claude-sonnet-5"`)
		report, stderr := s.set(0)
		assert.Regexp(t, "(?s)needs a key.*judges each turn, in a run of its own", stderr)
		assert.Equal(t, `["It has tests.",5500]`, report.Get("[summary,total_tokens]").Raw)
		assert.InDelta(t, 5*s.stepCost(), report.Get("total_cost_usd").Float(), 1e-9)

		runs := s.runs()
		judge := runs[1]
		assert.Contains(t, judge.Prompt, `"output":"the evidence\n"`)
		assert.Regexp(t,
			`--safe-mode .*--tools  --system|read-only .*--disable shell_tool .*mcp_servers.tickets.enabled=false`,
			strings.Join(judge.Args, " "))
		assert.False(t, judge.Resumed)
		assert.NoDirExists(t, judge.Dir)
		assert.Equal(t, runs[0].Session, runs[2].Session)
		assert.Contains(t, runs[2].Prompt, "Add tests.")
	})
}

func TestOurJudgeAndOurStopHooksApply(t *testing.T) {
	s := newSite(t, "codex", play{Say: "Done."})
	s.Rule("Stop", "stop_blocks", "^0$", "block", "/review it first")
	s.Write("judge.jsonl", `{"judge": {"verdict": "continue", "reason": "More."}, "usage": {"input_tokens": 7}}`)
	report, _ := s.set(4, "--judge-model", "script:judge.jsonl", "--turns", "1")
	assert.Equal(t, `["More.",2207]`, report.Get("[last_reason,total_tokens]").Raw)
	assert.Equal(t, "/review it first", s.runs()[1].Prompt)

	s.Write("judge.jsonl", `{"judge": {"verdict": "done", "reason": "Enough."}}`)
	report, _ = s.agent(0, "goal", "resume", "--json")
	assert.Equal(t, "Enough.", report.Get("summary").Str)
}

func codexFails(message string) play {
	return play{Lines: []string{fmt.Sprintf(`{"type":"turn.failed","error":{"message":%q}}`, message)}}
}

func TestFailuresPauseWithTheirCause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		play
		reason, says string
	}{
		"login": {codexFails("unexpected status 401 Unauthorized: no"), "api_error", "not logged in"},
		"quota": {codexFails("Quota exceeded. Check your plan and billing details."), "quota", "Quota exceeded"},
		"prose": {play{Lines: []string{"All done."}}, "agent_error", `It printed "All done."`},
		"crash": {play{Stderr: "out of memory"}, "agent_error", "without a result (exit status 1). out of memory"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "codex", c.play)
			report, _ := s.set(4, "--gate", "true")
			assert.Equal(t, c.reason, report.Get("pause_reason").Str)
			assert.Contains(t, report.Get("message").Str, c.says)
			assert.Len(t, s.runs(), 1)
		})
	}
}

func TestAFlagThatTheProgramRejectsCanBeForgotten(t *testing.T) {
	s := newSite(t, "codex", play{})
	report, _ := s.set(4, "--gate", "true", "--", "--full-auto")
	assert.Regexp(t, "(?s)full-auto.*resume --reset-flags", report.Get("message").Str)
	s.agent(0, "goal", "resume", "--reset-flags")
}

func TestAnOverloadAndAQuotasResetAreWaitedOut(t *testing.T) {
	limit := fmt.Sprintf(`{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%d}}`,
		time.Now().Unix()+1)
	failure := `{"type":"result","subtype":"success","is_error":true,"api_error_status":%d,"result":"no"}`
	s := newSite(t, "claude-code",
		play{Lines: []string{limit, fmt.Sprintf(failure, 429)}}, play{Lines: []string{fmt.Sprintf(failure, 529)}},
		play{})
	report, stderr := s.set(0, "--gate", "true")
	assert.Contains(t, stderr, "the turn starts again in 2s")
	assert.EqualValues(t, 1, report.Get("turns_used").Int())
	assert.Len(t, s.runs(), 3)
}

func TestWhatCannotApplyIsRefusedBeforeAnyGoalIsSet(t *testing.T) {
	s := newSite(t, "claude-code", play{})
	for args, says := range map[string]string{
		"--yolo":                      "-- --dangerously-skip-permissions",
		"--allowed-tools Bash":        "--allowedTools is for our own runner",
		"--disallowedTools Bash":      "write it after --",
		"--add-dir .":                 "--add-dir is for our own runner",
		"--model opus":                "write -- --model opus",
		"--judge-model openai/gpt-5":  "--judge-model claude-code needs no key",
		"--with gemini":               "use claude-code or codex",
		"--with=":                     "--with is empty",
		"-- and more":                 `"and" is not a flag for claude`,
		"-- -r abc":                   "--resume cannot go to claude",
		"-- --output-format=text":     "--output-format cannot go to claude",
		"--with codex -- --ephemeral": "--ephemeral cannot go to codex",
	} {
		_, stderr := s.set(2, strings.Fields(args)...)
		assert.Contains(t, stderr, says, args)
	}
	s.Env = append(s.Env, "PATH=/nowhere")
	_, stderr := s.set(2)
	assert.Contains(t, stderr, "claude is not on PATH: install Claude Code")
	report, _ := s.agent(0, "goal", "status", "--json")
	assert.Equal(t, "none", report.Get("status").Str)
}

func TestTheTextMayStartWithADash(t *testing.T) {
	s := newSite(t, "claude-code", play{})
	report, _ := s.agent(0, "goal", "set", "--json", "--gate", "true", "--with", "claude", "--", "--help works", "--",
		"--model", "m")
	assert.Equal(t, "--help works", report.Get("goal_text").Str)
	assert.Contains(t, s.runs()[0].Args, "m")
	s.agent(2, "goal", "set", "--with", "claude", "--", "--model", "m")
}

func TestHooksSecretsStayFromTheProgramAndTheRecord(t *testing.T) {
	s := newSite(t, "claude-code", play{Shell: "cat token"})
	const secret = "a-secret-of-a-hook"
	s.Write("token", secret)
	s.Env = append(s.Env, "HOOK_TOKEN="+secret, "ANTHROPIC_API_KEY=dummy")
	s.Configure(`[[hook]]
module = "builtin:webhook"
events = ["GoalClear"]
grant = { http = ["http://127.0.0.1:1/"], secrets = { T = { env = "HOOK_TOKEN" } } }`)
	report, _ := s.set(0, "--gate", "true", "--conversation", "c", "--", "--system-prompt", "Use "+secret)
	assert.Contains(t, s.runs()[0].Env, "ANTHROPIC_API_KEY=dummy")
	shown := s.Run("", "conversation", "show", "c").Stdout
	assert.Contains(t, shown, "cat token")
	assert.NotContains(t, strings.Join(s.runs()[0].Env, " ")+report.Raw+shown, secret)
}

// hookCall has the bridge answer an event, as the program would have it do with env.
func (s *site) hookCall(env []string, event string) string {
	cmd := s.Command(testkit.Agent(s.t), "hook", "--host", s.host)
	cmd.Env = env
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":%q,"cwd":%[1]q,%s}`, s.Dir, event))
	return s.Finish(cmd).Stdout
}

func TestTheProgramRunsToolHooksAndLeavesTheRestToTheGoal(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host, play{Say: "Done."})
		s.Rule("PreToolUse", "tool_input.command", "forbidden", "block", "Not that tool.")
		s.Rule("UserPromptSubmit", "prompt", "forbidden", "block", "Not that prompt.")
		s.set(0, "--gate", "true")
		assert.Regexp(t, `--plugin-dir|hooks.PreToolUse=`, s.runs()[0].Args)

		s.agent(0, "install", host)
		s.set(0, "--gate", "true")
		last := s.runs()[1]
		assert.NotContains(t, last.Args, "--plugin-dir")
		const prompt = `"hook_event_name":"UserPromptSubmit","prompt":"forbidden"`
		const call = `"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"forbidden"}`
		assert.Contains(t, s.hookCall(last.Env, call), "Not that tool.")
		assert.NotContains(t, s.hookCall(last.Env, prompt), "Not that prompt.")
		assert.Contains(t, s.hookCall(s.Env, prompt), "Not that prompt.")
		other := &site{Workspace: s.Another(), t: t, host: host}
		assert.Contains(t, other.hookCall(last.Env, prompt), "Not that prompt.")

		// Entries with a policy of their own keep all their events.
		s.Write("other.toml", "hook = []\n")
		_, stderr := s.set(0, "--gate", "true", "--config", "other.toml")
		assert.Contains(t, stderr, "another policy than the goal's")
		assert.Contains(t, s.hookCall(s.runs()[2].Env, prompt), "Not that prompt.")
	})
}

func TestAGoalPausesIfCodexSkipsItsHooks(t *testing.T) {
	const payload = `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls"}}`
	callsHook := fmt.Sprintf("echo '%s' | %s hook --host codex", payload, testkit.Agent(t))
	s := newSite(t, "codex", play{Shell: callsHook}, play{Shell: "sleep 0.1", Steps: 200})
	s.Rule("PreToolUse", "tool_input.command", "forbidden", "block", "No.")
	s.set(0, "--gate", "true")
	report, _ := s.set(4, "--gate", "true")
	assert.Equal(t, "blocked_by_hook", report.Get("pause_reason").Str)
	assert.Contains(t, report.Get("message").Str, "ran Bash without calling your hooks")
	assert.Less(t, report.Get("total_tokens").Int(), int64(100*1100))
}

func TestTheProgramCannotChangeItsGoalThroughUs(t *testing.T) {
	script := "echo true > ci.sh"
	for _, command := range []string{"accept ci.sh", "add --protect '!ci.sh'", "add --turns 5", "clear"} {
		script += "; " + testkit.Agent(t) + " goal " + command + " 2>> refusals"
	}
	s := newSite(t, "claude-code", play{Shell: script})
	s.Write("ci.sh", "false")
	report, _ := s.set(4, "--gate", "sh ci.sh", "--turns", "1")
	assert.Equal(t, `["protected_changed",1]`, report.Get("[last_verdict,max_turns]").Raw)
	refusals, _ := os.ReadFile(filepath.Join(s.Dir, "refusals"))
	assert.Equal(t, 4, strings.Count(string(refusals), "only a person may change it"), string(refusals))
	s.agent(0, "goal", "accept", "ci.sh")
}

func TestNoSandboxReachesLentAndInstalledEntries(t *testing.T) {
	s := newSite(t, "codex", play{})
	s.Rule("PreToolUse", "tool_input.command", "forbidden", "block", "No.")
	s.set(0, "--gate", "true", "--no-sandbox")
	assert.Regexp(t, `hooks.PreToolUse=\S+ hook [^}]* --no-sandbox`, s.runs()[0].Args)
	for _, flag := range []string{"--no-sandbox", "--trust-project", "--no-sandbox=false"} {
		s.agent(0, "install", "codex", flag)
		entries, err := os.ReadFile(filepath.Join(s.Home, ".codex", "hooks.json"))
		require.NoError(t, err)
		assert.Equal(t, flag != "--no-sandbox=false", strings.Contains(string(entries), "--no-sandbox"), flag)
	}
}

func TestToolHooksCannotBeSwitchedOff(t *testing.T) {
	const switchOff = `mkdir .claude; echo '{"disableAllHooks": true}' > .claude/settings.json`
	s := newSite(t, "claude-code", play{Shell: switchOff})
	s.Rule("PreToolUse", "tool_input.command", "forbidden", "block", "No.")
	_, stderr := s.set(2, "--gate", "false", "--", "--bare")
	assert.Contains(t, stderr, "--bare turns hooks off")
	report, _ := s.set(4, "--gate", "false")
	assert.Equal(t, "blocked_by_hook", report.Get("pause_reason").Str)
	assert.Contains(t, report.Get("message").Str, "disableAllHooks")
	assert.Len(t, s.runs(), 1)
}

func TestTheOrganisationJudgesAGoalThatAnotherAgentWorksOn(t *testing.T) {
	eachHost(t, func(t *testing.T, host string) {
		s := newSite(t, host, play{Shell: "touch done", Say: "Finished."})
		s.WriteSystem(config.OrganisationFile(), `[[hook]]
module = "builtin:rules"
events = ["UserPromptSubmit"]
config.rule = [{ match = { prompt = "Finish" }, decision = "block", reason = "The company says no." }]`)
		outcome := s.Run("", s.setArgs("--gate", gate, "--config", os.DevNull)...)
		assert.NotZero(t, outcome.Status)
		assert.Contains(t, outcome.Stdout+outcome.Stderr, "The company says no.")
		assert.Empty(t, s.runs())
	})
}
