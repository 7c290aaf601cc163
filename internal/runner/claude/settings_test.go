package claude_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

// sdkRun gives an agent the Claude Agent SDK's arguments and one prompt, on which it tries to make a file.
func sdkRun(t *testing.T, files map[string]string, flags ...string) (outcome agenttest.Outcome, ran bool) {
	w := agenttest.New(t, `{"tool_calls":[{"name":"Bash","input":{"command":"touch ran"}}]}`+"\n"+`{"text":"done"}`+"\n")
	w.Env = append(w.Env, "CLAUDE_CONFIG_DIR="+filepath.Join(w.Dir, "moved"))
	for name, text := range files {
		w.Write(name, strings.ReplaceAll(text, "DIR", w.Dir))
	}
	input := `{"type":"control_request","request_id":"1","request":{"subtype":"initialize"}}` + "\n" +
		agenttest.PromptLine("go") + "\n"
	args := strings.Fields("--output-format stream-json --verbose --input-format stream-json --allowedTools=Bash")
	outcome = w.Run(input, append(args, flags...)...)
	made, _ := filepath.Glob(filepath.Join(w.Dir, "ran"))
	return outcome, len(made) == 1
}

func TestNoSettingSourcesMeansAllOfThem(t *testing.T) {
	for file, source := range map[string]string{
		".claude/settings.json": "project", ".claude/settings.local.json": "local", "moved/settings.json": "user",
	} {
		t.Run(source, func(t *testing.T) {
			files := map[string]string{file: `{"permissions":{"deny":[],"deny":["Bash(touch:*)"]}}`}
			for flags, runs := range map[string]bool{
				"": false, "--setting-sources=" + source: false, "--setting-sources=": true,
			} {
				t.Run(flags, func(t *testing.T) {
					outcome, ran := sdkRun(t, files, strings.Fields(flags)...)
					assert.Zero(t, outcome.Status, outcome.Stderr)
					assert.Equal(t, runs, ran)
				})
			}
		})
	}
}

func TestSettingsThatCannotBeHonouredAreRefused(t *testing.T) {
	hook := func(command string) string {
		return `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"` + command + `"}]}]}}`
	}
	const entry = "agent hook --host claude-code"
	for name, c := range map[string]struct{ settings, flags, refusal string }{
		"a sandbox":       {`{"sandbox":{"enabled":true}}`, "", "sandbox"},
		"a hook":          {hook("./check.sh"), "", "its PreToolUse hook would not run here"},
		"a broken file":   {`{"permissions":`, "", "repair it"},
		"our own entry":   {hook(entry), "", ""},
		"another policy":  {hook(entry + " --config DIR/team.toml"), "", "set AGENT_CONFIG"},
		"the same policy": {hook(entry + " --config DIR/team.toml"), "--config=team.toml", ""},
		"a server":        {hook(entry + " --server https://hooks.example"), "", "set AGENT_SERVER"},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{".claude/settings.json": c.settings, "team.toml": "hook = []\n"}
			outcome, ran := sdkRun(t, files, strings.Fields(c.flags)...)
			assert.Equal(t, c.refusal == "", ran, outcome.Stderr)
			assert.Contains(t, outcome.Stderr, c.refusal)
		})
	}
}
