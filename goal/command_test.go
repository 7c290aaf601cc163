//go:build unix

package goal_test

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/provider/providertest"
)

const (
	twoTurns = `"One." "Two." {"judge": {"verdict": "continue", "reason": "more"}} {"judge": {"verdict": "done", "reason": "all there"}}`
	// stalls gets through one turn, and never through the second.
	stalls = `"One." {"judge": {"verdict": "continue", "reason": "more"}} {"text": "Two.", "delay": "1h"}`
)

type project struct {
	*testkit.Workspace
	t        *testing.T
	receiver *testkit.Receiver
}

// newProject has a policy that only --config finds, with a webhook on every goal event.
func newProject(t *testing.T) project {
	t.Parallel()
	p := project{testkit.NewWorkspace(t), t, testkit.NewReceiver(t)}
	p.Write("policy.toml", fmt.Sprintf(`
[[hook]]
module = "builtin:webhook"
events = ["on_goal_set", "on_goal_pause", "on_goal_resume", "on_goal_complete", "GoalProgress", "GoalClear"]
[hook.grant]
http = [%q]
`, p.receiver.URL))
	p.Write("two.jsonl", twoTurns)
	p.Write("stalls.jsonl", stalls)
	return p
}

func (p project) status() gjson.Result {
	stdout, _ := p.Run(0, "goal", "status", "--json")
	return gjson.Parse(stdout)
}

func (p project) heard() string {
	p.Run(0, "flush", "--config", "policy.toml")
	var names []string
	for _, body := range p.receiver.Bodies() {
		name := strings.TrimPrefix(gjson.Get(body, "hook_event_name").Str, "Goal")
		switch name {
		case "Pause":
			name += ":" + gjson.Get(body, "reason").Str
		case "Progress":
			name = gjson.Get(body, "verdict").Str
		}
		names = append(names, name)
		for _, key := range []string{"goal_id", "goal_text", "state_snapshot.status", "session_id", "conversation_id", "cwd", "project_dir"} {
			assert.NotEmpty(p.t, gjson.Get(body, key).Str, "%s in %s", key, body)
		}
	}
	return strings.Join(names, " ")
}

// stalled starts a goal, and returns once its first turn is stored.
func (p project) stalled() *testkit.Started {
	run := p.Start("goal", "set", "ship it", "--config", "policy.toml", "--model", "script:stalls.jsonl")
	p.await("turns_used", 1)
	return run
}

func TestAGoalFailsItsGatePausesResumesAndCompletes(t *testing.T) {
	p := newProject(t)
	assert.Equal(t, "none", p.status().Get("status").Str)
	p.Env = append(p.Env, "ANTHROPIC_API_KEY=dummy")
	stdout, stderr := p.Run(4, "goal", "set", "ship it", "--conversation", "release", "--turns", "2", "--gate", `echo "key=$ANTHROPIC_API_KEY."; test -f out`,
		"--config", "policy.toml", "--model", "script:two.jsonl", "--json")
	assert.Equal(t, `["paused","budget",2,"gate_failed"]`, gjson.Get(stdout, "[status,pause_reason,turns_used,last_verdict]").Raw)
	assert.Contains(t, gjson.Get(stdout, "last_reason").Str, "key=.")
	assert.Contains(t, stderr, "the budget of 2 turns is spent")

	p.Run(0, "goal", "add", "it has docs")
	p.Write("fix.jsonl", `{"tool": "Write", "input": {"file_path": "out", "content": ""}, "when": "it has docs"} "Written."
		{"judge": {"verdict": "done", "reason": "all there"}}`)
	stdout, _ = p.Run(0, "goal", "resume", "--conversation", "release", "--model", "script:fix.jsonl", "--yolo")
	assert.Regexp(t, `(?s)^Written.\n.*Status: +complete\n.*Summary: +all there\n`, stdout)
	assert.Equal(t, "Set gate_failed gate_failed Pause:budget amended Resume done Complete", p.heard())

	for _, command := range []string{"pause", "wake"} {
		_, stderr = p.Run(1, "goal", command)
		assert.Contains(t, stderr, "the goal is complete")
	}
	stdout, _ = p.Run(0, "goal", "list")
	assert.Regexp(t, `\nrelease +complete +1/2 .* ship it\n$`, stdout)
}

func TestControlFromAnotherProcess(t *testing.T) {
	for command, status := range map[string]int{"pause": 4, "clear": 1} {
		t.Run(command, func(t *testing.T) {
			p := newProject(t)
			run := p.stalled()
			_, stderr := p.Run(1, "goal", "resume", "--model", "script:two.jsonl")
			assert.Contains(t, stderr, "running already")
			p.Run(0, "goal", "wait", "--for", "1h")
			p.Run(0, "goal", "wake")
			p.Run(0, "goal", command)
			run.Wait(status)
			assert.Equal(t, "Set continue wait wake "+map[string]string{"pause": "Pause:paused_by_user", "clear": "Clear"}[command], p.heard())
		})
	}
}

func TestABrokenConfigurationStopsNoPause(t *testing.T) {
	p := newProject(t)
	run := p.stalled()
	policy, err := os.ReadFile(filepath.Join(p.Dir, "policy.toml"))
	require.NoError(t, err)
	p.Write("policy.toml", "[[hook")
	p.Run(0, "goal", "pause")
	run.Wait(4)
	p.Write("policy.toml", string(policy))
	assert.Equal(t, "Set continue Pause:paused_by_user", p.heard())
}

func TestSignals(t *testing.T) {
	for signal, heard := range map[os.Signal]string{
		os.Kill: "Set continue continue done Complete", os.Interrupt: "Set continue Pause:interrupted Resume continue done Complete",
	} {
		t.Run(signal.String(), func(t *testing.T) {
			p := newProject(t)
			run := p.stalled()
			assert.True(t, p.status().Get("running").Bool())
			require.NoError(t, run.Process.Signal(signal))
			run.Wait(map[os.Signal]int{os.Kill: -1, os.Interrupt: 4}[signal])
			stdout, _ := p.Run(0, "goal")
			assert.Contains(t, stdout, "(interrupted)")

			stdout, _ = p.Run(0, "goal", "resume", "--model", "script:two.jsonl", "--json")
			assert.EqualValues(t, 3, gjson.Get(stdout, "total_turns").Int())
			assert.Equal(t, heard, p.heard())
		})
	}
}

func TestGoalAsAPrompt(t *testing.T) {
	p := newProject(t)
	p.Env = append(p.Env, "AGENT_MODEL=script:two.jsonl", "AGENT_CONFIG=policy.toml")
	p.Run(4, "-p", "/goal --turns 1 ship it", "--conversation", "default")
	stdout, _ := p.Run(0, "-p", "/goal", "--conversation", "default", "--agent", "another")
	assert.Contains(t, stdout, "There is no goal")
	stdout, _ = p.Run(0, "goal", "resume", "--conversation", "default", "--turns", "5", "--output-format", "json")
	assert.Equal(t, "Two.", gjson.Get(stdout, "result").Str)
	assert.Equal(t, "Set continue Pause:budget Resume continue done Complete", p.heard())
}

// wrappedAgent speaks enough of Letta Code's stream-json to answer each prompt with a new reply.
const wrappedAgent = `echo '{"type":"system","subtype":"init","agent_id":"agent-1","conversation_id":"default"}'
for reply in One Two; do
	read -r line && printf '%s\n' "$line" >> prompts
	echo '{"type":"result","subtype":"success","result":"'$reply'."}'
done
cat`

func TestTheSameLoopRunsUnderAnSDK(t *testing.T) {
	for name, args := range map[string][]string{
		"letta":  {"--allow-commands", "--input-format", "stream-json", "--output-format", "stream-json"},
		"claude": {"--allow-commands", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"},
		"wrap":   {"wrap", "--allow-commands", "--", "sh", "-c", wrappedAgent},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := agenttest.New(t, twoTurns)
			heard := w.Observe("on_goal_set", "GoalProgress", "on_goal_complete")
			sdk := w.Start(args...)
			result, _ := sdk.Say("/goal ship it")
			assert.Equal(t, `["success","Two."]`, result.Get("[subtype,result]").Raw)
			result, _ = sdk.Say("/goal")
			assert.Contains(t, result.Get("result").Str, "all there")
			assert.Zero(t, sdk.Close().Status)
			assert.Equal(t, []string{"GoalSet", "GoalProgress", "GoalProgress", "GoalComplete"}, heard().Column("hook_event_name"))
			if name == "wrap" {
				prompts, err := os.ReadFile(filepath.Join(w.Dir, "prompts"))
				require.NoError(t, err)
				assert.Equal(t, 2, strings.Count(string(prompts), "Goal: ship it"))
				assert.Contains(t, string(prompts), "The goal is not met yet. more")
			}
		})
	}
}

func TestAWasmJudge(t *testing.T) {
	p := newProject(t)
	p.Write("policy.toml", fmt.Sprintf(`
[[hook]]
module = %q
events = ["GoalEvaluate"]
grant = { read = ["TASKS.md"], approve = true }
`, testkit.GoGuest(t, "guest-examples/go/goal-judge")))
	p.Write("TASKS.md", "- [ ] docs\n")
	p.Write("work.jsonl", `"Done!" {"tool": "Write", "input": {"file_path": "TASKS.md", "content": "- [x] docs"}, "when": "open items: docs"} "Now it is."`)
	stdout, _ := p.Run(0, "goal", "set", "ship it", "--config", "policy.toml", "--model", "script:work.jsonl", "--yolo", "--json")
	assert.Equal(t, `[2,"Every item in TASKS.md is ticked (1 in all)."]`, gjson.Get(stdout, "[turns_used,summary]").Raw)
}

func TestMistakesStartNoGoal(t *testing.T) {
	p := newProject(t)
	p.Env = append(p.Env, "AGENT_MODEL=script:two.jsonl")
	for _, args := range []string{
		"set", "set x --turns 0", "set x --time -1s", "set x --gate=", "set x --judge-model nobody", "set x --model script:absent",
		"set x --json --output-format json", "wait", "wait --for soon", "wait --for 1h --until 2099-01-01",
		"set x --cost 0", "set x --cost NaN", "set x --cost 1,50", "set x --protect [", "set x --protect two.jsonl stalls.jsonl",
		"accept", "frobnicate",
	} {
		_, stderr := p.Run(2, append([]string{"goal"}, strings.Fields(args)...)...)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
	}
	_, stderr := p.Run(1, "goal", "resume")
	assert.Contains(t, stderr, "there is no goal in this project")
}

func TestAGoalOutlivesCompaction(t *testing.T) {
	p := newProject(t)
	var replies []providertest.Reply
	for i := range 12 {
		replies = append(replies, providertest.Reply{Text: strings.Repeat(fmt.Sprint("step ", i, " "), 1000)})
	}
	model := providertest.New(t, replies...)
	p.Env = append(append(p.Env, "AGENT_CONTEXT_WINDOW=6000"), model.Environ()...)
	stdout, _ := p.Run(4, "goal", "set", "ship it", "--turns", "6", "--gate", "false", "--config", "policy.toml", "--model", "openai/m", "--json")
	assert.Equal(t, `["budget",6]`, gjson.Get(stdout, "[pause_reason,turns_used]").Raw)
	requests := model.Requests()
	messages := gjson.Get(string(requests[len(requests)-1].Body), "messages")
	assert.Contains(t, messages.Get("1.content").String(), "was compacted")
	assert.Contains(t, messages.Raw, "Goal: ship it")
	assert.Equal(t, "Set "+strings.Repeat("gate_failed ", 6)+"Pause:budget", p.heard())
}

var kills = flag.Int("kills", 20, "how often TestTheBinarySurvivesKills kills the agent")

func TestTheBinarySurvivesKills(t *testing.T) {
	p := newProject(t)
	const goesOn = `{"judge": {"verdict": "continue", "reason": "more"}, "repeat": true}`
	require.NoError(t, p.stalled().Process.Kill())
	require.Eventually(t, func() bool { return !p.status().Get("running").Bool() }, agenttest.Patience, 20*time.Millisecond)
	p.Run(0, "goal", "add", "it has docs", "--turns", "100000")
	random := rand.New(rand.NewPCG(5, 47))
	for kill := range *kills {
		var script strings.Builder
		for turn := range 50 {
			fmt.Fprintf(&script, "\"Run %d, turn %d.\"\n", kill, turn)
		}
		p.Write("work.jsonl", script.String()+`{"text": "Never.", "delay": "1h"}`+goesOn)
		// Its first line says that it has loaded, however busy the machine is.
		run := p.Command("goal", "resume", "--model", "script:work.jsonl", "--output-format", "stream-json")
		stdout, err := run.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, run.Start())
		lines := bufio.NewScanner(stdout)
		for range 1 + random.IntN(4) {
			require.True(t, lines.Scan())
		}
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		require.NoError(t, run.Process.Kill())
		require.EqualError(t, run.Wait(), "signal: killed")
	}
	stored := int(p.status().Get("turns_used").Int())
	p.Run(0, "goal", "resume", "--model", "script:two.jsonl")
	assert.Equal(t, "Set continue amended "+strings.Repeat("continue ", stored)+"done Complete", p.heard())
}
