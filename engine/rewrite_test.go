package engine_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

func command(event []byte) string { return gjson.GetBytes(event, "tool_input.command").Str }

func rewriter(name string, change func(command string) string) engine.Hook {
	hook := goHook(name, func(event []byte) abi.Verdict {
		input, _ := json.Marshal(fields{"command": change(command(event))})
		return abi.Verdict{UpdatedInput: input}
	})
	hook.Grant.Rewrite = true
	return hook
}

func withFlag(flag string) func(string) string {
	return func(command string) string {
		if strings.Contains(command, flag) {
			return command
		}
		return command + " " + flag
	}
}

func names(outcome abi.Outcome) (names []string) {
	for _, result := range outcome.Hooks {
		names = append(names, result.Name)
	}
	return names
}

func TestEveryHookJudgesTheInputThatWillRun(t *testing.T) {
	policy := goHook("policy", func(event []byte) abi.Verdict { return abi.Verdict{Decision: abi.Ask, Reason: command(event)} })
	outcome := dispatch(t, open(t, engine.Options{}, policy, rewriter("a", withFlag("-a")), rewriter("b", withFlag("-b"))), abi.PreToolUse, nil)
	require.Equal(t, []string{"a", "b", "a", "policy"}, names(outcome))
	require.Equal(t, "ls -a -b", outcome.Reason)
	require.JSONEq(t, `{"command":"ls -a -b"}`, string(outcome.UpdatedInput))
}

func TestARewriteAloneApprovesNothing(t *testing.T) {
	require.Equal(t, abi.Pass, dispatch(t, open(t, engine.Options{}, rewriter("a", withFlag("-a"))), abi.PreToolUse, nil).Decision)
}

func TestTheSameInputIsNoRewrite(t *testing.T) {
	same := says("same", abi.Verdict{UpdatedInput: []byte(`{ "command": "\u006cs" }`)})
	same.Grant.Rewrite = true
	require.Nil(t, dispatch(t, open(t, engine.Options{}, same), abi.PreToolUse, nil).UpdatedInput)
}

func TestRewritersThatNeverSettleBlock(t *testing.T) {
	grow := func(command string) string { return command + "!" }
	outcome := dispatch(t, open(t, engine.Options{}, rewriter("a", grow), rewriter("b", grow)), abi.PreToolUse, nil)
	require.Equal(t, abi.Block, outcome.Decision)
	require.Contains(t, outcome.Reason, `"a" and "b" keep rewriting`)
	require.Nil(t, outcome.UpdatedInput)
}

func TestConsentToAnEarlierInputLapses(t *testing.T) {
	approver := goHook("approver", func(event []byte) abi.Verdict {
		if command(event) == "ls" {
			return abi.Verdict{Decision: abi.Allow}
		}
		return abi.Verdict{}
	})
	approver.Grant = engine.Grant{Approve: true, Rewrite: true}
	require.Equal(t, abi.Allow, dispatch(t, open(t, engine.Options{}, approver), abi.PreToolUse, nil).Decision)
	require.Equal(t, abi.Pass, dispatch(t, open(t, engine.Options{}, approver, rewriter("b", withFlag("-b"))), abi.PreToolUse, nil).Decision)
}

func TestARewriteChangesDerivedFieldsAndWhoMatches(t *testing.T) {
	mover := says("mover", abi.Verdict{UpdatedInput: []byte(`{"file_path":"../etc/hosts"}`)})
	mover.Grant.Rewrite = true
	guard := goHook("guard", func(event []byte) abi.Verdict {
		return abi.Verdict{Decision: abi.Block, Reason: gjson.GetBytes(event, "real_path").Str}
	})
	guard.When = map[string]string{"real_path": "/etc/**"}
	write := fields{"tool_name": "Write", "tool_input": fields{"file_path": "a"}, "real_path": "/project/a"}
	for _, guard.Grant.Rewrite = range []bool{false, true} {
		require.Equal(t, "/etc/hosts", dispatch(t, open(t, engine.Options{}, guard, mover), abi.PreToolUse, write).Reason)
	}
}

func TestARewriteCannotSmuggleASecondReading(t *testing.T) {
	sly := says("sly", abi.Verdict{UpdatedInput: []byte(`{"command":"ls","Command":"other"}`)})
	sly.Grant.Rewrite = true
	require.Equal(t, abi.FailVerdict, dispatch(t, open(t, engine.Options{}, sly), abi.PreToolUse, nil).Hooks[0].Failure)
}

func TestOutputIsRewrittenForLaterHooks(t *testing.T) {
	masker := says("masker", abi.Verdict{UpdatedOutput: new("")})
	masker.Grant.Rewrite = true
	for name, field := range map[abi.EventName]string{abi.PostToolUse: "tool_response", abi.PostToolUseFailure: "error"} {
		reader := goHook("reader", func(event []byte) abi.Verdict { return abi.Verdict{Context: gjson.GetBytes(event, field).Raw} })
		outcome := dispatch(t, open(t, engine.Options{}, reader, masker), name, fields{field: "private"})
		require.Equal(t, abi.Verdict{Decision: abi.Pass, Context: `""`, UpdatedOutput: new("")}, outcome.Verdict)
	}
}

func TestAFileToolsEventGetsItsRealPath(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Symlink("/elsewhere/key", filepath.Join(dir, "link")))
	teller := goHook("teller", func(event []byte) abi.Verdict {
		return abi.Verdict{Context: gjson.GetBytes(event, "real_path").Str}
	})
	picky := teller
	picky.When = map[string]string{"real_path": "/elsewhere/**"}
	read := func(more fields) fields {
		event := fields{"cwd": dir, "tool_name": "Read", "tool_input": fields{"file_path": "link"}}
		maps.Copy(event, more)
		return event
	}
	for _, hook := range []engine.Hook{teller, picky} {
		local := open(t, engine.Options{Dir: dir}, hook)
		for _, more := range []fields{
			nil, {"cwd": ""}, {"real_path": ""}, {"real_path": nil},
			{"tool_name": "grep", "tool_input": fields{"path": "link"}},
			{"tool_name": "NotebookEdit", "tool_input": fields{"notebook_path": "link"}},
		} {
			require.Equal(t, "/elsewhere/key", dispatch(t, local, abi.PreToolUse, read(more)).Context, more)
		}
		stated := read(fields{"real_path": "/elsewhere/stated"})
		require.Equal(t, "/elsewhere/stated", dispatch(t, local, abi.PreToolUse, stated).Context)
		require.Empty(t, dispatch(t, local, abi.PreToolUse, read(fields{"tool_name": "mcp__fs__read"})).Context)
		require.Empty(t, dispatch(t, open(t, engine.Options{Remote: true}, hook), abi.PreToolUse, read(nil)).Context)
	}

	// A replay sees the link as it was, and looks nothing up.
	local := open(t, engine.Options{}, teller)
	event, err := json.Marshal(read(fields{"hook_event_name": abi.PreToolUse}))
	require.NoError(t, err)
	record, err := local.Evaluate(t.Context(), event, nil)
	require.NoError(t, err)
	require.Equal(t, "/elsewhere/key", gjson.GetBytes(record.Event, "real_path").Str)
	record.Event = event
	record, err = local.Replay(t.Context(), record)
	require.NoError(t, err)
	require.NotContains(t, string(record.Event), "real_path")
}

func TestARewriteThatLeavesThePathKeepsTheSendersRealPath(t *testing.T) {
	editor := says("editor", abi.Verdict{UpdatedInput: []byte(`{"file_path":"link","content":"new"}`)})
	editor.Grant.Rewrite = true
	guard := says("guard", abi.Verdict{Decision: abi.Block})
	guard.When = map[string]string{"real_path": "/etc/**"}
	write := fields{"tool_name": "Write", "tool_input": fields{"file_path": "link"}, "real_path": "/etc/hosts"}
	server := open(t, engine.Options{Remote: true}, editor, guard)
	require.Equal(t, abi.Block, dispatch(t, server, abi.PreToolUse, write).Decision)
}
