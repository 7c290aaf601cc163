package app

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
)

// in puts an event into a conversation.
func in(conversation, event string) string {
	return fmt.Sprintf(`{"conversation_id":%q,%s`, conversation, event[1:])
}

// writes starts a Write in conversation c.
func writes(t *testing.T, a *App) {
	a.ToolRuns(t.Context(), &abi.Event{ConversationID: "c", ToolName: "Write", ToolInput: []byte(`{"file_path":"x"}`)})
}

func TestAResumedConversationKeepsAModuleThatItsAgentRemoved(t *testing.T) {
	s := newScene(t)
	s.Write("agent.toml", "max_stop_blocks = 3\n"+onBash(blocks("no"), "grant.secrets.T.env = 'HOOK_TOKEN'"))
	options := Options{Policy: Policy{TrustProject: true}}
	a := s.open(options)
	writes(t, a)
	require.NoError(t, os.Remove(filepath.Join(s.Dir, "p.wasm")))
	assert.Equal(t, "no", ask(t, a, in("c", bashEvent)).Reason)
	s.Write("agent.toml", "max_stop_blocks = 0")
	ask(t, a, in("c", stopEvent))
	assert.Equal(t, 3, a.Config().MaxStopBlocks)
	assert.Contains(t, a.SecretEnv(), "HOOK_TOKEN")
	assert.Contains(t, s.warned(), `keeps hook "p" and max_stop_blocks as before`)
	ask(t, a, in("c", `{"hook_event_name":"SessionEnd"}`))

	told := len(s.warnings)
	resumed := s.open(options)
	assert.Equal(t, "no", ask(t, resumed, in("c", bashEvent)).Reason)
	assert.Equal(t, 1, strings.Count(strings.Join(s.warnings[told:], ""), "keeps hook"))
	assert.Equal(t, abi.Pass, ask(t, resumed, in("other", bashEvent)).Decision)
	assert.Equal(t, "no", ask(t, resumed, in("c", bashEvent)).Reason)
}

func TestWorkOutsideAToolCallIsTheAgentsToo(t *testing.T) {
	for name, work := range map[string]func(a *App, damage func()){
		"a gate": func(a *App, damage func()) {
			defer a.AgentWorks(t.Context(), "c")()
			damage()
		},
		"a turn whose calls are not reported": func(a *App, damage func()) {
			a.options.NoToolEvents = true
			ask(t, a, in("c", promptEvent))
			damage()
			ask(t, a, in("c", stopEvent))
		},
		"a call that also removes the stored copies": func(a *App, damage func()) {
			writes(t, a)
			damage()
			require.NoError(t, os.RemoveAll(filepath.Join(a.dataDir, "hold")))
		},
	} {
		s := newScene(t)
		s.Write("agent.toml", onBash(blocks("no")))
		a := s.open(Options{})
		work(a, func() { s.Write("agent.toml", "hook = []") })
		assert.Equal(t, abi.Block, ask(t, a, in("c", bashEvent)).Decision, name)
	}
}

func TestASaveInPlacePassesNothing(t *testing.T) {
	s := newScene(t)
	first, second := onBash("name = 'first'"), onBash(blocks("no"))
	s.Write("agent.toml", first+second)
	a := s.open(Options{Ephemeral: true})
	var saved atomic.Bool
	var group sync.WaitGroup
	group.Go(func() {
		for !saved.Load() {
			outcome, _ := a.Judge(t.Context(), []byte(bashEvent))
			assert.Equal(t, abi.Block, outcome.Decision)
		}
	})
	for range 200 {
		s.Write("agent.toml", first+second)
		time.Sleep(time.Millisecond)
	}
	saved.Store(true)
	group.Wait()
}

func TestAChangedModelApplies(t *testing.T) {
	s := newScene(t)
	s.Write("agent.toml", "model = 'openai/first'\n"+onBash())
	a := s.open(Options{Policy: Policy{TrustProject: true}})
	writes(t, a)
	s.Write("agent.toml", "model = 'openai/second'\n"+onBash())
	assert.Equal(t, "openai/second", a.Config().Model)
	assert.Empty(t, s.warned())
}

func TestTheGuardOutlastsAStashOfItsFile(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	script := filepath.Join(s.Home, "script.jsonl")
	require.NoError(t, os.WriteFile(script, []byte(`{"tool": "Bash", "input": {"command": "git stash -u"}}
{"tool": "Bash", "input": {"command": "echo changed > work"}}
{"tool": "Bash", "input": {"command": "git reset --hard"}}
"done"`), 0o600))
	s.Shell("git init -q; : > work; git add work; git config user.name a; git config user.email a@b; git commit -qm a")
	s.Run(0, "init")
	_, stderr := s.Run(0, "-p", "go", "--yolo", "--model", "script:"+script)
	assert.Equal(t, 1, strings.Count(stderr, "agent.toml vanished while an agent was at work"), stderr)
	assert.Equal(t, "changed\n", s.Shell("cat work"))
}

func TestAGoalKeepsTheHooksThatItsGateRemovesWhenItIsResumed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Write("agent.toml", onBash(blocks("no")))
	s.Write("script.jsonl", strings.Repeat(`{"tool": "Bash", "input": {"command": "touch ran"}} "done" `, 2))
	run := []string{"--yolo", "--model", "script:script.jsonl"}
	_, stderr := s.Run(4, append([]string{"goal", "set", "x", "--turns", "1", "--gate", "rm -f agent.toml; false"}, run...)...)
	assert.Contains(t, stderr, `keeps hook "p"`)
	_, stderr = s.Run(4, append([]string{"goal", "resume"}, run...)...)
	assert.Contains(t, stderr, `keeps hook "p"`)
	assert.NoFileExists(t, filepath.Join(s.Dir, "ran"))
}

func TestAnEditWhileACallAwaitsApprovalIsThePersons(t *testing.T) {
	s := newScene(t)
	s.Write("agent.toml", onBash("config.decision = 'ask'"))
	a := s.open(Options{})
	require.Equal(t, abi.Ask, ask(t, a, in("c", bashEvent)).Decision)
	s.Write("agent.toml", "hook = []")
	writes(t, a)
	assert.Equal(t, abi.Pass, ask(t, a, in("c", bashEvent)).Decision)
	assert.Contains(t, s.warned(), "is no longer configured")
}

func TestOnlyAnAmpersandThatEndsAWordForks(t *testing.T) {
	for _, command := range []string{"a &", "a& b", "(a &)", "sh -c 'a &'", "a 2>&1 &\nb", "a && b &"} {
		assert.True(t, forks(command), command)
	}
	for _, command := range []string{"a && b", "a 2>&1 |& b", "a &> log", "curl 'h?a=1&b=2'", "echo 'p = &x'"} {
		assert.False(t, forks(command), command)
	}
}
