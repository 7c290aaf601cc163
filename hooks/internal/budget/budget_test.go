package budget

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
)

// play makes one call for each letter, and returns them with a capital for each that is blocked.
func play(judge func(any) abi.Verdict, session, turn, calls string) string {
	result := []byte(calls)
	for i := range result {
		event := guesttest.Tool("Bash", map[string]any{"command": calls[i : i+1], "description": calls[:i]})
		event.SessionID, event.TurnID = session, turn
		if judge(event).Decision == abi.Block {
			result[i] -= 'a' - 'A'
		}
	}
	return string(result)
}

func load(t *testing.T, config string) func(any) abi.Verdict {
	return hooktest.Load(t, &guesttest.Host{Config: config, Self: abi.Self{Grant: abi.Grants{State: true}}}, Setup)
}

func TestToolCalls(t *testing.T) {
	judge := load(t, `{"max_tool_calls": 2}`)
	assert.Equal(t, "abCD", play(judge, "s", "1", "abcd"))
	assert.Equal(t, "A", play(judge, "s", "2", "a"))
	assert.Equal(t, "ab", play(judge, "other", "1", "ab"))
	judge = load(t, `{"max_tool_calls": 2, "per": "turn"}`)
	assert.Equal(t, "abC", play(judge, "s", "1", "abc"))
	assert.Equal(t, "abC", play(judge, "s", "2", "abc"))
}

func TestRepeats(t *testing.T) {
	for calls, want := range map[string]string{"aaaab": "aaAAb", "atbtctdt": "atbtctdt", "abababab": "ababaBAB"} {
		assert.Equal(t, want, play(load(t, `{"max_repeats": 2}`), "s", "1", calls))
	}
	judge := load(t, "{}")
	assert.Equal(t, "aaaaaA", play(judge, "s", "1", "aaaaaa"))
	assert.Equal(t, "a", play(judge, "s", "2", "a"))
}

func TestTokensNeedNoState(t *testing.T) {
	judge := hooktest.Load(t, &guesttest.Host{Config: `{"max_tokens": 100}`}, Setup)
	for usage, want := range map[abi.Usage]string{{TotalTokens: 99}: "", {TotalTokens: 100}: "100 tokens", {InputTokens: 90, OutputTokens: 20}: "110 tokens"} {
		hooktest.Blocks(t, judge(abi.Event{Name: abi.PreLLMCall, Usage: &usage}), want, "")
	}
}

func TestBadConfig(t *testing.T) {
	hooktest.Refuses(t, Setup, abi.Self{Events: []abi.EventName{abi.PreToolUse}}, map[string]string{
		"{}": "add state = true under [hook.grant]", `{"max_tokens": -1}`: "negative", `{"per": "day"}`: "config.per", `{"max_tokens": 1}`: `add "PreLLMCall"`,
	})
}
