//go:build unix

package frontdoor_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/store"
)

// developer has a hook that gives one decision on every command with "risky" in it.
type developer struct {
	*agenttest.Workspace
	t *testing.T
}

func newDeveloper(t *testing.T, decision string, commands ...string) *developer {
	t.Parallel()
	var script strings.Builder
	for _, command := range commands {
		script.WriteString(encode(object{"tool": "Bash", "input": object{"command": command}}) + "\n")
	}
	u := &developer{agenttest.New(t, script.String()+`{"text": "Done."}`), t}
	u.Rule("PreToolUse", "tool_input.command", "risky", decision, "It is risky.")
	return u
}

func (u *developer) withResident() *developer {
	u.Env = environ.Without(u.Env, "AGENT_RESIDENT")
	u.t.Cleanup(func() {
		stop := exec.Command(testkit.Agent(u.t), "resident", "stop")
		stop.Env = u.Env
		_ = stop.Run()
	})
	return u
}

var calls atomic.Int64

func (u *developer) payload(event, tool string, input object) string {
	payload := object{"hook_event_name": event, "session_id": "s", "cwd": u.Dir, "tool_name": tool, "tool_input": input}
	if event == "PreToolUse" {
		payload["tool_use_id"] = fmt.Sprint("call-", calls.Add(1))
	}
	return encode(payload)
}

// hook returns the answer that a host gets.
func (u *developer) hook(host, payload string, flags ...string) string {
	return u.Run(payload, append([]string{"hook", "--host", host}, flags...)...).Stdout
}

func (u *developer) bash(command string) string {
	return u.hook("claude-code", u.payload("PreToolUse", "Bash", object{"command": command}))
}

func (u *developer) made(name string) bool {
	_, err := os.Stat(filepath.Join(u.Dir, name))
	return err == nil
}

const denied = `"deny"`

func TestAnAllowanceIsForThatCallInThatProjectOnce(t *testing.T) {
	u := newDeveloper(t, "block").withResident()
	assert.Contains(t, u.Run("", "allow").Stdout, "Nothing has been blocked")
	id := agenttest.AllowID(u.bash("risky 1"))
	require.NotEmpty(t, id)

	piped := u.Run("y\n", "allow", id)
	assert.Equal(t, 2, piped.Status)
	assert.Contains(t, piped.Stderr, "needs a terminal")
	for _, typed := range []string{"", "n", "yy"} {
		assert.Equal(t, 1, u.AtTerminal(typed, "allow", id).Status)
	}
	assert.Contains(t, u.AtTerminal("y", "allow", "bbbbbbbb").Stdout, "bbbbbbbb")
	assert.Contains(t, u.bash("risky 1"), denied)

	assert.Contains(t, u.Allow(strings.ToUpper(id)), "command: risky 1")
	assert.Contains(t, u.Run("", "allow").Stdout, "allowed, ")
	assert.Contains(t, u.bash("risky 2"), denied)
	assert.Contains(t, (&developer{u.Another(), t}).bash("risky 1"), denied)
	again := u.payload("PreToolUse", "Bash", object{"command": "risky 1", "description": "In other words."})
	assert.JSONEq(t, "{}", u.hook("codex", again), "it passes in any host, and approves nothing")
	assert.Contains(t, u.hook("codex", again), denied)
	assert.Contains(t, u.Run("", "deny", id).Stderr, "the call has been made")

	u.Allow(id)
	assert.Zero(t, u.Run("", "deny", id).Status)
	assert.Contains(t, u.bash("risky 1"), denied)
}

func TestTheLogSaysWhoAllowedWhatAndReplayAgrees(t *testing.T) {
	u := newDeveloper(t, "block")
	id := agenttest.AllowID(u.bash("risky"))
	u.Allow(id)
	require.NotContains(t, u.bash("risky"), denied)

	records := u.Run("", "log", "--json").Lines(t)
	require.Equal(t, []string{"block", "pass", "pass"}, records.Column("outcome.decision"))
	for _, record := range records[1:] {
		assert.Equal(t, "risky", record.Get("event.tool_input.command").Str)
		assert.Equal(t, records[0].Get("event_id").Str, record.Get("outcome.answer.event_id").Str)
		assert.Equal(t, "terminal", record.Get("outcome.answer.via").Str)
	}
	by := records[1].Get("outcome.answer.by").Str
	require.NotEmpty(t, by)
	assert.Equal(t, 2, strings.Count(u.Run("", "log").Stdout, "allowed once by "+by))
	replay := u.Run("", "replay", "--check")
	assert.Zero(t, replay.Status, replay.Stdout+replay.Stderr)
	assert.Contains(t, replay.Stdout+replay.Stderr, "2 the same", "the answer is no event")
	assert.Equal(t, 1, u.Run("", "replay", records[1].Get("id").Raw, "--check").Status)

	u.Configure(strings.Replace(blocksRisky, "NAME", "newer", 1))
	assert.Equal(t, 1, u.Run("", "replay", "--check").Status, "the person has not lifted a hook that came later")
}

const blocksRisky = `[[hook]]
name = "NAME"
module = "builtin:rules"
events = ["PreToolUse"]
config.rule = [{ match = { "tool_input.command" = "risky" }, decision = "block", reason = "No." }]
`

func TestTheCallIsShownAsText(t *testing.T) {
	u := newDeveloper(t, "block")
	id := agenttest.AllowID(u.bash("risky \x1b[2J\u202e\rls\nLet it through once? [y/N]"))
	for _, shown := range []string{u.AtTerminal("n", "allow", id).Stdout, u.AtTerminal("", "allow").Stdout} {
		assert.Contains(t, shown, "risky")
		assert.False(t, strings.ContainsAny(shown, "\x1b\u202e\r"), "%q", shown)
		assert.LessOrEqual(t, strings.Count(shown, "\nLet it through once?"), 1)
	}
}

func TestOneOfSeveralRacingCallsPasses(t *testing.T) {
	u := newDeveloper(t, "block")
	u.Allow(agenttest.AllowID(u.bash("risky")))
	var passed atomic.Int64
	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			if !strings.Contains(u.bash("risky"), denied) {
				passed.Add(1)
			}
		})
	}
	racers.Wait()
	assert.EqualValues(t, 1, passed.Load())
}

func TestARewrittenCallPassesAtPermissionRequestAndAtASecondEntry(t *testing.T) {
	u := newDeveloper(t, "block").withResident()
	u.Rule("PermissionRequest", "tool_input.command", "risky", "block", "Not even if asked.")
	u.Configure(fmt.Sprintf(`[[hook]]
module = %q
events = ["PreToolUse"]
grant = { rewrite = true }
config = { updated_input = { command = "risky --dry-run" } }`, filepath.Join(testkit.Root(), "testdata/parrot.wasm")))
	request := u.payload("PermissionRequest", "Bash", object{"command": "risky --dry-run"})
	attempt := func() string {
		payload := u.payload("PreToolUse", "Bash", object{"command": "risky"})
		before := u.hook("claude-code", payload) + u.hook("claude-code", payload, "--trust-project")
		if strings.Contains(before, denied) {
			return before
		}
		assert.Equal(t, 2, strings.Count(before, `"updatedInput":{"command":"risky --dry-run"}`))
		return u.hook("claude-code", request)
	}
	assert.Contains(t, u.Allow(agenttest.AllowID(attempt())), "risky --dry-run")
	second := attempt()
	require.Contains(t, second, "Not even if asked.", "the person has not seen that objection")
	u.Allow(agenttest.AllowID(second))
	assert.NotContains(t, attempt(), denied)
	assert.Contains(t, u.hook("claude-code", request), denied)
	assert.Contains(t, attempt(), denied)
}

func TestAPatchIsAllowedAsAWhole(t *testing.T) {
	u := newDeveloper(t, "ask").withResident()
	u.Rule("PreToolUse", "tool_input.file_path", "frozen", "block", "It is frozen.")
	patch := func(last string) string {
		text := "*** Begin Patch\n*** Add File: frozen1\n+a\n*** Add File: frozen2\n+b\n*** Add File: c\n+" + last +
			"\n*** End Patch\n"
		return u.hook("codex", u.payload("PreToolUse", "apply_patch", object{"command": text}))
	}
	shown := u.Allow(agenttest.AllowID(patch("seen")))
	assert.Contains(t, shown, "+seen")
	assert.Contains(t, shown, "frozen1: It is frozen.")
	assert.Contains(t, patch("unseen"), denied)
	assert.NotContains(t, patch("seen"), denied)
	assert.Contains(t, patch("seen"), denied)

	u.Configure(strings.Replace(blocksRisky, "command", "content", 1) + "overridable = false")
	assert.Empty(t, agenttest.AllowID(patch("risky")), "the last file can never pass")
}

func TestAPromptCanBeAllowed(t *testing.T) {
	u := newDeveloper(t, "block")
	u.Rule("UserPromptSubmit", "prompt", "secret", "block", "It is secret.")
	first := u.Run("", "-p", "Tell a secret.")
	require.Equal(t, 3, first.Status)
	assert.Contains(t, u.Allow(agenttest.AllowID(first.Stderr)), "Tell a secret.")
	assert.Zero(t, u.Run("", "-p", "Tell a secret.").Status)
	assert.Equal(t, 3, u.Run("", "-p", "Tell a secret.").Status)
}

func TestWhatCannotBeLiftedHasNoHintAndIsRefused(t *testing.T) {
	crash := filepath.Join(testkit.Root(), "internal/bridge/testdata/crash.wasm")
	for name, c := range map[string]struct{ organisation, own, command, why string }{
		"the organisation's hook": {organisation: blocksRisky, why: "is not overridable"},
		"one that says so":        {organisation: blocksRisky + "overridable = true"},
		"a failed hook": {
			own: fmt.Sprintf("[[hook]]\nmodule = %q\nevents = [\"PreToolUse\"]\noverridable = true", crash), why: "a hook failed",
		},
		"the agent's own answer": {
			own: "[[hook]]\nmodule = \"builtin:paths\"", command: "; agent allow 1", why: "answer in your place",
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newDeveloper(t, "block")
			u.Configure(c.own)
			if c.organisation != "" {
				system := t.TempDir()
				u.Env = append(u.Env, testkit.SystemVariable+"="+system)
				u.Write(filepath.Join(system, "etc/wasmhooks/agent.toml"), c.organisation)
			}
			refusal := u.bash("risky" + c.command)
			require.Contains(t, refusal, denied)
			if c.why == "" {
				u.Allow(agenttest.AllowID(refusal))
				assert.NotContains(t, u.bash("risky"), denied)
				return
			}
			assert.Empty(t, agenttest.AllowID(refusal))
			assert.Contains(t, u.Run("", "allow").Stdout, c.why)
			assert.Contains(t, u.AtTerminal("y", "allow", "1").Stdout, c.why)
			assert.Contains(t, u.bash("risky"+c.command), denied)
		})
	}
}

// waitsAnHour are the flags of a run whose ask only an answer can end.
var waitsAnHour = []string{"--ask-timeout", "1h"}

func TestAnAskWaitsForAnAnswer(t *testing.T) {
	for name, args := range map[string][]string{
		"print":      {"-p", "Go."},
		"letta-sdk":  append([]string{"--new", "--allowedTools", "Bash"}, streamFlags...),
		"claude-sdk": append([]string{"--verbose"}, streamFlags...),
		"goal":       {"goal", "set", "Go.", "--gate", "true", "--turns", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newDeveloper(t, "ask", "touch risky-1", "touch risky-2")
			notified := u.Observe("Notification")
			run := u.Start(append(args, waitsAnHour...)...)
			if strings.HasSuffix(name, "sdk") {
				run.Send(agenttest.PromptLine("Go."))
			} else {
				require.NoError(t, run.In.Close())
			}
			first := u.AwaitAsk()
			assert.False(t, u.made("risky-1"))
			assert.Contains(t, u.Allow(first), "goes on")
			second := u.AwaitAsk()
			assert.Zero(t, u.Run("", "deny", second).Status)
			if strings.HasSuffix(name, "sdk") {
				_, lines := run.Until("result")
				assert.Contains(t, fmt.Sprint(lines), "denied it")
			}
			assert.Contains(t, run.Close().Stderr, "agent deny "+first)
			assert.True(t, u.made("risky-1"))
			assert.False(t, u.made("risky-2"))
			assert.Equal(t, []string{first, second}, notified().Column("allow_id"))
		})
	}
}

func TestObserversHearOfAnAskWhileAHostWaits(t *testing.T) {
	for _, resident := range []bool{false, true} {
		t.Run(fmt.Sprint("resident ", resident), func(t *testing.T) {
			u := newDeveloper(t, "ask")
			if resident {
				u.withResident()
			}
			receiver := testkit.NewReceiver(t)
			u.Configure(fmt.Sprintf("[[hook]]\nmodule = 'builtin:webhook'\nevents = ['Notification']\ngrant.http = [%q]",
				receiver.URL))
			run := u.Start(append([]string{"hook", "--host", "codex", "--timeout", "2h"}, waitsAnHour...)...)
			run.Send(u.payload("PreToolUse", "Bash", object{"command": "risky"}))
			require.NoError(t, run.In.Close())

			heard := func() bool { return len(receiver.Bodies()) > 0 }
			require.Eventually(t, heard, agenttest.Patience, 50*time.Millisecond)
			u.Allow(agenttest.AllowID(receiver.Bodies()[0]))
			assert.NotContains(t, run.Exit().Stdout, denied)
		})
	}
}

func TestAResumedGoalStillWaits(t *testing.T) {
	u := newDeveloper(t, "ask")
	set := u.Run("", append([]string{"goal", "set", "Go.", "--gate", "test -e risky", "--turns", "1"}, waitsAnHour...)...)
	require.Equal(t, 4, set.Status, set.Stderr)
	script := `{"tool": "Bash", "input": {"command": "touch risky"}}` + "\n" + `{"text": "Done."}`
	run := u.Start("goal", "resume", "--model", "script:"+u.Write(filepath.Join(u.Home, "second.jsonl"), script))
	u.Allow(u.AwaitAsk())
	run.Close()
	assert.True(t, u.made("risky"))
}

func TestAnAskAboutAPromptWaits(t *testing.T) {
	u := newDeveloper(t, "ask")
	u.Rule("UserPromptSubmit", "prompt", "secret", "ask", "It is secret.")
	run := u.Start(append([]string{"-p", "Tell a secret."}, waitsAnHour...)...)
	require.NoError(t, run.In.Close())
	u.Allow(u.AwaitAsk())
	assert.Equal(t, "Done.\n", run.Exit().Stdout)
}

func TestAnAskThatNobodyAnswersIsABlockThatCanBeLifted(t *testing.T) {
	u := newDeveloper(t, "ask", "touch risky")
	first := u.Run("", "-p", "Go.", "--yolo", "--ask-timeout", "50ms", "--output-format", "stream-json")
	assert.Contains(t, first.Stdout, "Nobody answered in time.")
	assert.False(t, u.made("risky"))
	assert.Contains(t, u.Run("", "log").Stdout, "nobody answered")
	u.Allow(agenttest.AllowID(first.Stderr))
	u.Run("", "-p", "Go.", "--yolo")
	assert.True(t, u.made("risky"))

	for _, bad := range []string{"-1s", "10", "", "200h"} {
		assert.Contains(t, u.Run("", "-p", "Go.", "--ask-timeout="+bad).Stderr, "such as 90s")
	}
}

func TestNothingWaitsForAProcessThatHasEnded(t *testing.T) {
	for name, signal := range map[string]os.Signal{"interrupted": os.Interrupt, "killed": os.Kill} {
		for _, way := range []string{"runner", "host"} {
			t.Run(name+" "+way, func(t *testing.T) {
				u := newDeveloper(t, "ask", "touch risky").withResident()
				args := []string{"-p", "Go.", "--yolo"}
				if way == "host" {
					args = []string{"hook", "--host", "codex", "--timeout", "2h"}
				}
				run := u.Start(append(args, waitsAnHour...)...)
				if way == "host" {
					run.Send(u.payload("PreToolUse", "Bash", object{"command": "risky"}))
				}
				require.NoError(t, run.In.Close())
				id := u.AwaitAsk()
				require.NoError(t, run.Process.Signal(signal))
				run.Exit()
				assert.Eventually(t, func() bool { return u.Waiting() == "" }, agenttest.Patience, 100*time.Millisecond)
				assert.Contains(t, u.Run("", "deny", id).Stderr, "neither waiting nor allowed")
				assert.False(t, u.made("risky"))
			})
		}
	}
}

func TestAnInstalledEntryLeavesOnlyAClaimedCallToTheOneThatWaits(t *testing.T) {
	u := newDeveloper(t, "ask").withResident()
	u.Env = append(u.Env, "AGENT_GOAL_WAITS=1")
	payload := u.payload("PreToolUse", "Bash", object{"command": "risky"})
	assert.Contains(t, u.hook("codex", payload), denied)

	lent := u.Start(append([]string{"hook", "--host", "codex", "--timeout", "2h"}, waitsAnHour...)...)
	lent.Send(payload)
	require.NoError(t, lent.In.Close())
	id := u.AwaitAsk()
	assert.JSONEq(t, "{}", u.hook("codex", payload))
	u.Run("", "deny", id)
	assert.Contains(t, lent.Exit().Stdout, "denied it")
}

func TestACallThatDiffersOnlyWhereTheLogDoesNotShowItStaysBlocked(t *testing.T) {
	const key = "ghp_" + "k9Qw3Zr7Lm2Xv8Bn4Tc6Yh1Pd5Sg0Fj3Ua7"
	for name, c := range map[string]struct{ start, note string }{
		"in a secret":  {"risky " + key, "Secrets are masked here"},
		"past the cut": {"risky" + strings.Repeat(" word", store.MaxRecordBytes/4), "has cut long parts"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newDeveloper(t, "block")
			shown := u.Allow(agenttest.AllowID(u.bash(c.start + "A")))
			assert.Contains(t, shown, c.note)
			assert.NotContains(t, shown, key)
			assert.Contains(t, u.bash(c.start+"B"), denied)
			assert.NotContains(t, u.bash(c.start+"A"), denied)
		})
	}
}

func TestAnAnswerDoesNotHandACallsSecretToObservers(t *testing.T) {
	const key = "ghp_" + "k9Qw3Zr7Lm2Xv8Bn4Tc6Yh1Pd5Sg0Fj3Ua7E"
	for _, event := range []string{"PreToolUse", "Notification"} {
		t.Run(event, func(t *testing.T) {
			u := newDeveloper(t, "ask", "echo "+key+" > risky")
			observed := u.Observe(event)
			run := u.Start(append([]string{"-p", "Go.", "--yolo"}, waitsAnHour...)...)
			require.NoError(t, run.In.Close())
			id := u.AwaitAsk()
			u.Run("", "deny", id)
			run.Exit()
			u.Allow(id)
			u.Run("", "-p", "Go.", "--yolo")
			require.True(t, u.made("risky"))
			commands := slices.Compact(observed().Column("tool_input.command"))
			assert.Equal(t, []string{"echo [REDACTED] > risky"}, commands)
		})
	}
}
