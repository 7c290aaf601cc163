package bridge_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
)

// playTurn behaves as the host does, until the turn ends. It returns the last reply.
func playTurn(t *testing.T, r *rig, stop abi.Verdict) (blocks int, last bridge.Reply) {
	host := r.host.Name()
	r.say(abi.Verdict{})
	r.send(payloadFor(t, host, abi.UserPromptSubmit))
	r.say(stop)
	for changes := []string{}; blocks < 20; blocks++ {
		last = r.send(payloadFor(t, host, abi.Stop, changes...))
		if refusal(host, last) == "" {
			break
		}
		switch host {
		case "gemini": // which has forgotten stop_hook_active after a tool call
			assert.Empty(t, refusal(host, r.send(payloadFor(t, host, abi.UserPromptSubmit, "prompt", `"more"`))))
			changes = []string{"prompt", `"more"`, "prompt_response", `"done` + strings.Repeat(`\ndone`, blocks+1) + `"`}
		case "letta":
			changes = []string{"user_message", `"more"`}
		default:
			changes = []string{"stop_hook_active", "true"}
		}
	}
	return blocks, last
}

func TestTheStopCapHoldsInEveryTurn(t *testing.T) {
	for _, host := range hostNames {
		r := newRig(t, host, abi.Verdict{})
		for turn := 1; turn <= 2; turn++ {
			r.judged = nil
			blocks, last := playTurn(t, r, block("more"))
			assert.Equal(t, 3, blocks, host)
			assert.Contains(t, last.Stdout+last.Stderr, "max_stop_blocks")
			require.Len(t, r.judged, 1+4, "one prompt, and every attempt to stop")
			for i, stop := range r.judged[1:] {
				assert.Equal(t, "Run the command.", stop.Get("user_message").Str, host)
				assert.Equal(t, "done", stop.Get("assistant_message").Str)
				assert.EqualValues(t, i, stop.Get("stop_blocks").Int())
				assert.Equal(t, i > 0, stop.Get("stop_hook_active").Bool())
			}
			require.Len(t, r.stopsObserved(), turn, host)
			assert.Equal(t, "stop_cap_reached", r.stopsObserved()[turn-1].Get("stop_reason").Str)
		}
	}
}

func TestOnlyABlockContinuesATurn(t *testing.T) {
	for _, host := range hostNames {
		for _, verdict := range []abi.Verdict{{Context: "note"}, {Decision: abi.Ask, Reason: "look"}} {
			blocks, last := playTurn(t, newRig(t, host, abi.Verdict{}), verdict)
			assert.Zero(t, blocks)
			assert.NotContains(t, last.Stdout, "additionalContext")
		}
		r := newRig(t, host, abi.Verdict{})
		r.answer = func(gjson.Result) (abi.Outcome, error) {
			return abi.Outcome{Verdict: abi.Verdict{Reason: "hook x failed"}, Failed: true}, nil
		}
		reply := r.send(payloadFor(t, host, abi.Stop))
		assert.Empty(t, refusal(host, reply))
		assert.Contains(t, reply.Stdout+reply.Stderr, "hook x failed")
		assert.Len(t, r.stopsObserved(), 1)
	}
}

func TestObserversSeeOneStopWhenAnotherHookContinuesTheTurn(t *testing.T) {
	r := newRig(t, "codex", abi.Verdict{})
	playTurn(t, r, abi.Verdict{})
	r.send(fixture(t, "codex", "Stop", "stop_hook_active", "true"))
	r.send(fixture(t, "codex", "SessionEnd"))
	assert.Len(t, r.stopsObserved(), 1)
}

func TestObserversSeeTurnsThatEndBadly(t *testing.T) {
	for _, c := range []struct {
		host, reason string
		end          []byte
	}{
		{"claude-code", "error", fixture(t, "claude-code", "Stop", "hook_event_name", `"StopFailure"`)},
		{"codex", "interrupted", fixture(t, "codex", "Stop", "hook_event_name", `"Interrupt"`)},
		{"gemini", "interrupted", fixture(t, "gemini", "BeforeAgent", "prompt", `"never mind"`)},
		{"letta", "interrupted", fixture(t, "letta", "SessionEnd")},
	} {
		r := newRig(t, c.host, abi.Verdict{})
		r.send(payloadFor(t, c.host, abi.UserPromptSubmit))
		r.send(c.end)
		require.Len(t, r.stopsObserved(), 1, c.host)
		assert.Equal(t, `["`+c.reason+`","Run the command."]`, r.stopsObserved()[0].Get("[stop_reason,user_message]").Raw)
		assert.NotEqual(t, "Stop", r.last().Get("hook_event_name").Str, "there is nothing left to enforce")
	}
}

func TestSessionsDoNotShareATurn(t *testing.T) {
	r := newRig(t, "codex", abi.Verdict{})
	r.send(fixture(t, "codex", "UserPromptSubmit"))
	r.send(fixture(t, "codex", "UserPromptSubmit", "session_id", `"other"`, "prompt", `"theirs"`))
	r.send(fixture(t, "codex", "Stop"))
	assert.Equal(t, "Run the command.", r.last().Get("user_message").Str)
}

func TestWithoutMemoryPromptsGoOnAndTurnsEnd(t *testing.T) {
	r := newRig(t, "codex", abi.Verdict{})
	r.options.Sessions = &sessions{err: errors.New("disk full")}
	assert.Empty(t, refusal("codex", r.send(fixture(t, "codex", "UserPromptSubmit"))))
	blocks, last := playTurn(t, r, block("more"))
	assert.Zero(t, blocks, "a block that cannot be counted has no cap")
	assert.Contains(t, last.Stdout, "disk full")
}

func TestStartDir(t *testing.T) {
	env := map[string]string{}
	caller := bridge.Caller{Getenv: func(name string) string { return env[name] }, Configured: func(dir string) bool { return dir != "/bare" }}
	memory := &sessions{}
	from := func(host, event, cwd string, changes ...string) string {
		payload := fixture(t, host, event, append(changes, "cwd", `"`+cwd+`"`)...)
		return newRig(t, host, abi.Verdict{}).host.Read(payload).StartDir(t.Context(), memory, caller)
	}
	assert.Equal(t, "/a", from("codex", "PreToolUse", "/a"))
	assert.Equal(t, "/a", from("codex", "PreToolUse", "/bare"), "a missed start keeps its configuration")
	assert.Equal(t, "/b", from("codex", "PreToolUse", "/b"))
	assert.Equal(t, "/c", from("codex", "SessionStart", "/c"))
	assert.Equal(t, "/c", from("codex", "PreToolUse", "/b"))
	assert.Equal(t, "/c", from("codex", "SessionStart", "/b", "source", `"compact"`))
	env["CLAUDE_PROJECT_DIR"] = "/d"
	assert.Equal(t, "/d", from("claude-code", "PreToolUse", "/b"))
	assert.Equal(t, "/c", from("codex", "PreToolUse", "/b"), "the variable is Claude Code's alone")
}

func TestOnlyAStopHooksOwnWordsSkipThePromptHooks(t *testing.T) {
	for prompt, want := range map[string]struct {
		judged bool
		blocks int64
	}{
		`"Run the tests"`:                       {false, 1},
		`"Run the tests\nand the linter"`:       {true, 1},
		`"Run the tests with password hunter2"`: {true, 0},
	} {
		r := newRig(t, "gemini", abi.Verdict{})
		r.send(payloadFor(t, "gemini", abi.UserPromptSubmit))
		r.say(block("Run the tests"))
		r.send(payloadFor(t, "gemini", abi.Stop))
		r.say(abi.Verdict{})
		r.send(payloadFor(t, "gemini", abi.UserPromptSubmit, "prompt", prompt))
		assert.Equal(t, want.judged, r.last().Get("prompt").Raw == prompt, prompt)
		r.send(payloadFor(t, "gemini", abi.Stop))
		assert.Equal(t, want.blocks, r.last().Get("stop_blocks").Int(), prompt)

		r.say(block("not that"))
		again := r.send(payloadFor(t, "gemini", abi.UserPromptSubmit, "prompt", `"Run the tests"`))
		assert.Equal(t, "not that", refusal("gemini", again), "the words are let through once")
	}
}
