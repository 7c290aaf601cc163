package terminal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
)

func TestProgressIsForTerminalsAndTroubleForEveryone(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3", 12)
	call := headless.ToolCall{Name: "Bash", Input: []byte(`{"command":"echo \u001b[2J ` + token + `"}`)}
	show := func(terminal bool) []string {
		var stderr strings.Builder
		c := &Console{Stderr: &stderr, terminal: terminal}
		c.Emit(headless.Reply{ToolCalls: []headless.ToolCall{call}})
		c.Emit(headless.Decided{Event: abi.PreToolUse, Tool: "Bash", Outcome: abi.Outcome{Hooks: []abi.HookResult{
			{Name: "guard", Decision: abi.Block, Reason: "no", Micros: 12},
			{Name: "spin", Decision: abi.Block, Failure: abi.FailFuel, Reason: `hook "spin" failed (fuel): out of fuel`},
		}}})
		c.Emit(headless.ToolReturn{Call: call, Text: "blocked\n", IsError: true, Denied: true})
		c.WarnOnce("careful")
		c.WarnOnce("careful")
		assert.NotContains(t, stderr.String(), token)
		return strings.Split(strings.TrimSpace(stderr.String()), "\n")
	}
	const failed = `agent: on PreToolUse Bash, hook "spin" failed (fuel): out of fuel`
	assert.Equal(t, []string{failed, "agent: careful"}, show(false))
	lines := show(true)
	assert.Contains(t, lines[0], `> Bash echo \x1b[2J`)
	assert.Equal(t, []string{"  hook guard on PreToolUse Bash: block in 12µs: no", failed, "< Bash not run: blocked", "agent: careful"}, lines[1:])
}
