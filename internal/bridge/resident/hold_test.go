//go:build linux || darwin

package resident_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// forbidding is a project's file that needs trust, and blocks commands that hold word.
func forbidding(word string) string {
	return "[[hook]]\nname = 'rule'\nmodule = 'builtin:rules'\nevents = ['PreToolUse']\ngrant.state = true\n" +
		"config.rule = [{ match = { 'tool_input.command' = '" + word + "' }, decision = 'block', reason = 'no' }]\n"
}

// session is one of Claude Code's.
type session struct {
	*user
	id string
}

func (s session) send(event, command string) result {
	payload := s.payload("claude-code", event, "session_id", s.id, "tool_name", "Bash",
		"tool_use_id", command, "tool_input.command", command)
	return s.run(payload, "hook", "--host", "claude-code")
}

func (s session) blocks(command string) bool { return s.send("PreToolUse", command).denial() != "" }

// call is a tool call that does work.
func (s session) call(command string, work func()) result {
	require.False(s.t, s.blocks(command))
	work()
	return s.send("PostToolUse", command)
}

// bothWays runs test with and without the resident process, in a project that forbids "reset".
func bothWays(t *testing.T, test func(t *testing.T, s session, file string)) {
	withAndWithoutResident(t, func(t *testing.T, u *user) {
		file := filepath.Join(u.dir, "agent.toml")
		u.write(file, forbidding("reset"))
		require.Zero(t, u.run("", "trust", "--yes").exit)
		test(t, session{u, "first"}, file)
	})
}

func TestASessionKeepsTheHooksThatItsAgentTakesAway(t *testing.T) {
	bothWays(t, func(t *testing.T, s session, file string) {
		for how, damage := range map[string]func(){
			"removed":  func() { require.NoError(t, os.Remove(file)) },
			"emptied":  func() { s.write(file, "") },
			"no hooks": func() { s.write(file, "hook = []") },
			"weakened": func() { s.write(file, forbidding("other")) },
			"excused":  func() { s.write(file, forbidding("reset")+"mode = 'observe'") },
			"never":    func() { s.run("", "trust", "--never") },
			"forgot":   func() { s.run("", "trust", "--forget") },
		} {
			assert.Contains(t, s.call("work", damage).get("systemMessage"), `keeps hook "rule"`, how)
			refused := s.send("PreToolUse", "reset")
			assert.Equal(t, "no", refused.denial(), how)
			assert.Contains(t, refused.get("systemMessage"), `keeps hook "rule"`, how)
			assert.Equal(t, passed, s.call("ls", func() {}), how)
			s.send("Stop", "")
			assert.Contains(t, s.send("UserPromptSubmit", "").get("systemMessage"), "keeps hook", how)
			assert.True(t, s.blocks("reset"), how)

			s.write(file, forbidding("reset"))
			require.Zero(t, s.run("", "trust", "--yes").exit)
			assert.Equal(t, passed, s.send("UserPromptSubmit", ""), how)
		}
	})
}

func TestAPersonsEditAppliesAtOnceButNeverAnEmptyFile(t *testing.T) {
	bothWays(t, func(t *testing.T, s session, file string) {
		s.call("ls", func() {})
		s.write(file, " \n")
		assert.Equal(t, "no", s.send("PreToolUse", "reset").denial())
		assert.Contains(t, session{s.user, "new"}.send("PreToolUse", "ls").denial(), "the file is empty")
		s.write(file, "hook = []")
		answer := s.send("PreToolUse", "reset")
		assert.Empty(t, answer.denial())
		assert.Contains(t, answer.get("systemMessage"), "is no longer configured")
	})
}

func TestACallLastsUntilItsEndIsKnown(t *testing.T) {
	bothWays(t, func(t *testing.T, s session, file string) {
		require.False(t, s.blocks("never reported"))
		s.call("another at the same time", func() {})
		require.NoError(t, os.Remove(file))
		assert.True(t, s.blocks("reset"))
		assert.Contains(t, s.run("", "trust", "--yes").stderr, "a tool call is in progress")
		assert.True(t, s.blocks("reset"), "the agent cannot accept its own change")
		s.send("Stop", "")
		assert.Contains(t, s.run("", "trust", "--yes").stdout, "agent.toml vanished")
		assert.Equal(t, passed, s.call("reset", func() {}))

		s.write(file, strings.Replace(forbidding("reset"), "grant.state = true", "", 1))
		s.call("sleep 1 && later &", func() {})
		require.NoError(t, os.Remove(file))
		assert.True(t, s.blocks("reset"))
	})
}

func TestOneSessionsAgentTakesNothingFromAnother(t *testing.T) {
	bothWays(t, func(t *testing.T, s session, file string) {
		early, late := session{s.user, "asks during the call"}, session{s.user, "asks after it"}
		require.True(t, early.blocks("reset") && late.blocks("reset"))
		s.call("stash", func() {
			require.NoError(t, os.Remove(file))
			assert.True(t, early.blocks("reset"))
		})
		s.send("SessionEnd", "")
		s.run("", "resident", "stop")
		assert.True(t, late.blocks("reset"))
		assert.True(t, s.blocks("reset"), "as when it is resumed")

		assert.Contains(t, s.run("", "check").stderr, `keeps hook "rule"`)
		fresh := session{s.user, "new"}.send("PreToolUse", "reset")
		assert.Empty(t, fresh.denial())
		assert.Contains(t, fresh.get("systemMessage"), "agent.toml was changed during another session")
	})
}

func TestARuleThatAnAgentAddsAppliesBesideTheKeptOne(t *testing.T) {
	bothWays(t, func(t *testing.T, s session, _ string) {
		s.configure(forbidding("push"))
		s.call("edit", func() { s.configure(forbidding("pull")) })
		assert.True(t, s.blocks("push"))
		assert.True(t, s.blocks("pull"))
	})
}

func TestAnEditAfterACallThatNeverRanIsThePersons(t *testing.T) {
	deciding := func(event, decision string) string {
		return "[[hook]]\nname = 'person'\nmodule = 'builtin:rules'\nevents = ['" + event + "']\n" +
			"config.rule = [{ match = { 'tool_input.command' = 'work' }, decision = '" + decision + "', reason = 'no' }]\n"
	}
	raw := func(s session, host, event, more string) {
		s.run(`{"session_id":"`+s.id+`","hook_event_name":"`+event+`"`+more+`}`, "hook", "--host", host)
	}
	const work = `,"tool_name":"Bash","tool_input":{"command":"work"}`
	for name, c := range map[string]struct {
		host, hooks, tool string
		then              []string
	}{
		"denied":            {"claude-code", "", work, []string{"PostToolBatch", `,"tool_calls":[{"tool_use_id":"1"}]`}},
		"interrupted":       {"claude-code", "", work, []string{"Interrupt", ""}},
		"a question":        {"claude-code", "", `,"tool_name":"AskUserQuestion","tool_input":{}`, nil},
		"blocked":           {"claude-code", deciding("PreToolUse", "block"), work, nil},
		"nobody to ask":     {"codex", deciding("PreToolUse", "ask"), work, nil},
		"approval, blocked": {"codex", deciding("PermissionRequest", "block"), work, []string{"PermissionRequest", work}},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, s session, file string) {
				s.configure(c.hooks + "[[hook]]\nmodule = 'builtin:secrets'\n")
				raw(s, c.host, "Stop", "")
				raw(s, c.host, "PreToolUse", c.tool+`,"tool_use_id":"1"`)
				if c.then != nil {
					raw(s, c.host, c.then[0], c.then[1])
				}
				require.NoError(t, os.Remove(file))
				payload := s.payload(c.host, "PreToolUse", "session_id", s.id, "tool_input.command", "reset")
				answer := s.run(payload, "hook", "--host", c.host)
				assert.Empty(t, answer.denial())
				assert.Contains(t, answer.get("systemMessage"), "is no longer configured")
			})
		})
	}
}
