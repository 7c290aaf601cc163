//go:build interop

package hosts_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

func TestInteropAPersonLetsABlockedCommandThroughOnce(t *testing.T) {
	eachHost(t, func(t *testing.T, w *workspace) {
		const command = "echo ran >> ran.txt && git reset --hard"
		ran := filepath.Join(w.Dir, "ran.txt")
		id := agenttest.AllowID(w.run(command))
		assert.NoFileExists(t, ran)
		w.Allow(id)
		w.run(command)
		assert.NotEmpty(t, agenttest.AllowID(w.run(command)))
		assert.Equal(t, "ran\n", w.read(ran))
	})
}

func TestInteropOneAnswerLetsACodexPatchThrough(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "codex")
	const patch = `"*** Begin Patch\n*** Add File: frozen.txt\n+a\n*** Add File: b/frozen.txt\n+b\n*** End Patch\n"`
	w.Allow(agenttest.AllowID(w.run("--tool", "apply_patch", "--input", patch)))
	assert.NoFileExists(t, filepath.Join(w.Dir, "frozen.txt"))
	w.run("--tool", "apply_patch", "--input", patch)
	assert.FileExists(t, filepath.Join(w.Dir, "b/frozen.txt"))
}

// installedTimeout is what agent install writes for one quick hook.
const installedTimeout = 30 * time.Second

func TestInteropAnAskInAGoalWaitsLongerThanAnInstalledEntryMay(t *testing.T) {
	eachProgram(t, func(s *goalSite) {
		s.write(".config/wasmhooks/agent.toml", `[[hook]]
module = "builtin:rules"
events = ["PreToolUse"]
config.rule = [{ match = { "tool_input.command" = "touch" }, decision = "ask", reason = "A person must agree." }]`)
		s.agent("install", s.host)
		s.play(s.shell("touch allowed.txt"), s.shell("touch denied.txt"), say("Done."))
		if s.host == "codex" {
			s.reviewCodexHooks()
		}
		run := s.Start(s.goal("set", "Do it.", "--gate", "true", "--ask-timeout", "10m")...)
		require.NoError(s.t, run.In.Close())
		first := s.AwaitAsk()
		time.Sleep(installedTimeout)
		assert.NoFileExists(s.t, filepath.Join(s.Dir, "allowed.txt"))
		s.Allow(first)
		s.agent("deny", s.AwaitAsk())
		outcome := run.Exit()
		assert.Zero(s.t, outcome.Status, outcome.Stderr)
		assert.Contains(s.t, outcome.Stderr, "agent deny "+first)
		assert.FileExists(s.t, filepath.Join(s.Dir, "allowed.txt"))
		assert.NoFileExists(s.t, filepath.Join(s.Dir, "denied.txt"))
	})
}
