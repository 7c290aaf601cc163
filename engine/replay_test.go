package engine_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// stored is a record as another process would read it.
func stored(t *testing.T, record *engine.Record) (read *engine.Record) {
	raw, err := json.Marshal(record)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(raw, &read))
	return read
}

func TestReplayRepeatsRepliesTimeAndRandomnessWithoutEffects(t *testing.T) {
	url, got := receiver(t)
	hook := puppet(t, engine.Grant{HTTP: []string{url}, State: true})
	act := fields{"chance": true, "calls": []abi.Call{{Op: abi.OpHTTP, URL: url + "/a"}, {Op: abi.OpAdd, Key: "n"}}}
	var log recorder
	e := open(t, engine.Options{Recorder: &log}, hook)
	first, second := dispatch(t, e, abi.PreToolUse, fields{"act": act}), dispatch(t, e, abi.PreToolUse, fields{"act": act})
	require.NotEqual(t, replies(t, first)[2], replies(t, second)[2])
	require.False(t, log.all()[1].Masked)

	hook.Tenant = "initialised apart"
	replayed, err := open(t, engine.Options{}, hook).Replay(t.Context(), stored(t, log.all()[1]))
	require.NoError(t, err)
	require.Empty(t, replayed.Diverged)
	require.Equal(t, second.Verdict, replayed.Outcome.Verdict)
	require.Len(t, got.all(), 2)
}

func TestReplaySaysWhenTheRecordHasNoAnswer(t *testing.T) {
	var log recorder
	hook := puppet(t, engine.Grant{State: true})
	dispatch(t, open(t, engine.Options{Recorder: &log}, hook), abi.PreToolUse, nil)
	hook.Config = fields{"calls": []abi.Call{{Op: abi.OpGet, Key: "new"}}}
	replayed, err := open(t, engine.Options{}, hook).Replay(t.Context(), stored(t, log.all()[0]))
	require.NoError(t, err)
	require.Equal(t, `hook "puppet" made a get call that is not in the record`, replayed.Diverged)
}

func TestAStandInAnswersOnlyGrantedCalls(t *testing.T) {
	e := open(t, engine.Options{}, puppet(t, engine.Grant{Model: true}))
	calls := []abi.Call{{Op: abi.OpModel, Prompt: "p"}, {Op: abi.OpGet, Key: "k"}}
	record, err := e.Evaluate(t.Context(), event(t, abi.PreToolUse, fields{"act": fields{"calls": calls}}),
		func(engine.HookID, abi.Call) abi.Reply { return abi.Reply{OK: []byte(`"canned"`)} })
	require.NoError(t, err)
	require.Equal(t, "canned", value[string](t, replies(t, record.Outcome)[0]))
	require.Contains(t, replies(t, record.Outcome)[1].Error, "not granted")
}

func TestTheRecordTellsPassBlockFailureAndNoMatchApart(t *testing.T) {
	var log recorder
	hook := puppet(t, engine.Grant{})
	hook.Matcher = "Bash"
	e := open(t, engine.Options{Recorder: &log}, hook)
	for _, extra := range []fields{nil, {"act": fields{"answer": `{"decision":"block"}`}}, {"act": fields{"panic": "boom"}}, {"tool_name": "Read"}} {
		dispatch(t, e, abi.PreToolUse, extra)
	}
	records := log.all()
	require.Len(t, records, 4)
	require.Equal(t, abi.Pass, records[0].Outcome.Hooks[0].Decision)
	require.Len(t, records[0].Runs[0].Digest, 64)
	require.Positive(t, records[0].Outcome.Hooks[0].Fuel)
	require.Equal(t, []any{abi.Block, false}, []any{records[1].Outcome.Decision, records[1].Outcome.Failed})
	require.Equal(t, []any{abi.Block, true}, []any{records[2].Outcome.Decision, records[2].Outcome.Failed})
	require.Contains(t, records[2].Runs[0].Logs[0], "main.handle", "a panic leaves its stack")
	require.Empty(t, records[3].Outcome.Hooks)
}

func TestMaskCoversTheWholeRecordAndNotTheOutcome(t *testing.T) {
	key := "ghp_" + strings.Repeat("aB3xY7", 6)
	var log recorder
	calls := []abi.Call{{Op: abi.OpLog, Message: key}, {Op: abi.OpSet, Key: "k", Value: []byte(`"` + key + `"`)}}
	e := open(t, engine.Options{Recorder: &log}, puppet(t, engine.Grant{State: true}))
	outcome := dispatch(t, e, abi.PreToolUse, fields{"act": fields{"calls": calls, "print": key, "answer": `{"decision":"block","reason":"` + key + `"}`}})
	require.Equal(t, key, outcome.Hooks[0].Reason)
	raw, err := json.Marshal(log.all()[0])
	require.NoError(t, err)
	require.NotContains(t, string(raw), key)
	require.True(t, log.all()[0].Masked)
}
