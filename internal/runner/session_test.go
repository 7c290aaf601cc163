//go:build unix

package runner_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

func TestATurnFollowsTheConfiguredModel(t *testing.T) {
	w := agenttest.New(t, "")
	w.Env = environ.Without(w.Env, "AGENT_MODEL")
	script := func(name string) string {
		return "script:" + w.Write(name, fmt.Sprintf(`{"text":%q,"repeat":true}`, name))
	}
	configure := func(spec string) { w.Write(filepath.Join(w.Home, "agent.toml"), fmt.Sprintf("model = %q\n", spec)) }
	reply := func(p *agenttest.Process) string {
		result, _ := p.Say("go")
		return result.Get("result").Str + result.Get("errors.0").Str
	}
	configure(script("one"))
	plain, flagged := startClaude(t, w, `"hooks":{}`), startClaude(t, w, `"hooks":{}`, "--model", script("flag"))
	assert.Equal(t, []string{"one", "flag"}, []string{reply(plain), reply(flagged)})
	configure(script("second"))
	assert.Equal(t, []string{"second", "flag"}, []string{reply(plain), reply(flagged)})
	configure("nobody/knows")
	assert.Contains(t, reply(plain), `the model in agent.toml: unknown model "nobody/knows"`)

	plain.Ask(fmt.Sprintf(`{"subtype":"set_model","model":%q}`, script("sdk")))
	configure(script("the third"))
	assert.Equal(t, "sdk", reply(plain))
	plain.Ask(`{"subtype":"set_model"}`)
	assert.Equal(t, "the third", reply(plain))
}

func TestATurnFollowsMaxStopBlocks(t *testing.T) {
	w := agenttest.New(t, echo)
	p := w.Start("--input-format", "stream-json")
	for _, limit := range []int{1, 10} {
		w.Write(filepath.Join(w.Home, "agent.toml"), fmt.Sprintln("max_stop_blocks =", limit))
		w.Rule("Stop", "assistant_message", ".", "block", "more")
		result, _ := p.Say("go")
		assert.EqualValues(t, limit+1, result.Get("num_turns").Int())
	}
}

func TestADeniedCallIsInTheLogTheResultAndStandardError(t *testing.T) {
	for reason, flags := range map[string][]string{
		"nobody to ask":  {"--allowedTools", "Read"},
		"the rule Write": {"--yolo", "--disallowedTools", "Write(a)"},
	} {
		w := agenttest.New(t, `{"tool":"Write","input":{"file_path":"a","content":""}} "Done."`)
		w.Rule("PreToolUse", "tool_name", "Bash", "block", "no")
		run := w.Run("", append([]string{"-p", "go", "--output-format", "json"}, flags...)...)
		assert.Zero(t, run.Status)
		assert.Regexp(t, "^agent: a call of Write was denied: .*"+reason, run.Stderr)
		assert.Equal(t, `["Write"]`, gjson.Get(run.Stdout, "permission_denials.#.tool_name").Raw)
		assert.Regexp(t, "denied +PreToolUse Write.*\n.*"+reason, w.Run("", "log").Stdout)
	}
}

func TestADeniedCallIsOneRowOfTheLog(t *testing.T) {
	w := agenttest.New(t, `{"tool":"Write","id":"same","input":{"file_path":"a","content":""}} "Done."`)
	w.Rule("PreToolUse", "tool_name", "Bash", "block", "no")
	w.Rule("PermissionRequest", "tool_name", "Bash", "block", "no")
	for _, allowed := range []string{"Read", "Write", "Read"} {
		w.Run("", "-p", "go", "--allowedTools", allowed)
	}
	words := func(flags ...string) (found []string) {
		log := w.Run("", append([]string{"log"}, flags...)...).Stdout
		for _, row := range regexp.MustCompile(`(\w+) +\w+ Write  a`).FindAllStringSubmatch(log, -1) {
			found = append(found, row[1])
		}
		return found
	}
	assert.Equal(t, []string{"denied", "pass", "denied"}, words())
	assert.Equal(t, []string{"denied", "pass", "denied"}, words("--event", "PreToolUse"))
	assert.Equal(t, []string{"denied", "denied"}, words("--decision", "block"))
	assert.Equal(t, []string{"denied"}, words("-n", "1"))
	assert.Len(t, w.Run("", "log", "--json").Lines(t), 7, "scripts get every record")
}
