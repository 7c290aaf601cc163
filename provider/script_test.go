package provider_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/provider"
)

func scriptSpec(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "script.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(script), 0o600))
	return "script:" + path
}

func say(t *testing.T, model provider.Model, prompt string) *provider.Response {
	t.Helper()
	response, err := model.Generate(t.Context(), provider.Request{Messages: []provider.Message{provider.UserText(prompt)}})
	require.NoError(t, err)
	return response
}

func TestAScriptCanBeWrittenInManyWays(t *testing.T) {
	for _, script := range []string{
		`{"tool":"Bash","input":{"command":"ls"}}` + "\n" + `{"text":"done"}`,
		"\xef\xbb\xbf# a comment\r\n\r\n" + `{"Tool":"Bash","Input":{"command":"ls"}},` + "\r\n// another\r\n" + `"done"`,
		`[{"tool_calls":[{"name":"Bash","input":{"command":"ls"}}]}, "done"]`,
		`{"replies":[{"role":"assistant","content":null,"tool_calls":[{"id":"1","function":{"name":"Bash","arguments":"{\"command\":\"ls\"}"}}]},{"content":"done"}]}`,
	} {
		model := open(t, scriptSpec(t, script))
		calls := say(t, model, "go").Message.ToolCalls()
		require.Len(t, calls, 1, script)
		assert.Equal(t, `Bash{"command":"ls"}`, calls[0].Name+string(calls[0].Input))
		assert.NotEmpty(t, calls[0].ID)
		assert.Equal(t, "done", say(t, model, "go").Message.Text())
		_, err := model.Generate(t.Context(), hello)
		assert.ErrorContains(t, err, "run out of replies")
	}
}

func TestABadScriptNamesItsLine(t *testing.T) {
	for script, want := range map[string]string{
		" \n":                             ":1: the script is empty",
		"\"a\"\n\nplain words":            ":3: invalid character",
		"\"a\"\n{\"text\":":               ":2: this value never ends",
		"\n[\"a\",\n\n{\"txet\":\"b\"}]":  `:4: "txet" is not a key`,
		"{\"replies\":\n[\"a\",\n3]}":     ":3: a reply is an object or a string",
		`{"input":{}}`:                    `:1: "input" needs a "tool"`,
		`{"tool_calls":[{}]}`:             "without a name",
		`{"repeat":0}`:                    "true or a count",
		`{"delay":"soon"}`:                "milliseconds",
		`{"usage":{"tokens":1}}`:          "must look like",
		`{"error":{"kind":"apocalypse"}}`: "unknown kind",
	} {
		_, err := provider.Open(scriptSpec(t, script), environ.Getenv(nil))
		assert.ErrorContains(t, err, want, script)
	}
}

func TestRepliesAreChosenByPurposeAndWords(t *testing.T) {
	model := open(t, scriptSpec(t, `
		{"judge":{"verdict":"done"}}
		{"when":"weather","text":"sunny","repeat":true}
		{"text":"twice","repeat":2,"usage":{"input_tokens":7,"output_tokens":1}}
		{"text":"you said {{prompt}}","repeat":true}`))
	assert.Equal(t, abi.Usage{InputTokens: 7, OutputTokens: 1, TotalTokens: 8}, say(t, model, "a").Usage)
	for _, exchange := range [][2]string{{"the weather?", "sunny"}, {"b", "twice"}, {"c", "you said c"}, {"d", "you said d"}} {
		assert.Equal(t, exchange[1], say(t, model, exchange[0]).Message.Text())
	}
	var judge engine.Model = provider.Completer{Model: model}
	verdict, err := judge.Complete(t.Context(), "the weather?")
	require.NoError(t, err)
	assert.JSONEq(t, `{"verdict":"done"}`, verdict)
	_, err = judge.Complete(t.Context(), "again")
	assert.ErrorContains(t, err, "no reply is left for a judge")
}

func TestAReplyThatIsNoAnswerFailsACompletion(t *testing.T) {
	for reason, want := range map[string]string{"refusal": "declined to answer", "max_tokens": "cut off"} {
		model := open(t, scriptSpec(t, `{"judge":"It is","stop_reason":"`+reason+`"}`))
		reply, err := provider.Completer{Model: model}.Complete(t.Context(), "Is this command dangerous?")
		assert.ErrorContains(t, err, want)
		assert.Empty(t, reply)
	}
}

func TestAScriptPlaysErrorsAndDelays(t *testing.T) {
	model := open(t, scriptSpec(t, `{"error":429} {"text":"ha","error":"cut"} "whole" {"error":{"status":401,"message":"who?"}} {"delay":"1h"}`))
	request, attempts, _ := watched(t)
	response, err := model.Generate(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, "whole", response.Message.Text())
	assert.Len(t, *attempts, 3)

	_, err = model.Generate(t.Context(), hello)
	assert.ErrorIs(t, err, provider.ErrAuth)
	assert.ErrorContains(t, err, "who?")

	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(10*time.Millisecond, cancel).Stop()
	_, err = model.Generate(ctx, hello)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAScriptSeesAChangeInWhatItHasCheckedBefore(t *testing.T) {
	for name, change := range map[string]func(*provider.Request){
		"":            func(*provider.Request) {},
		"the prompt":  func(r *provider.Request) { r.Messages[0].Parts[0].Text = "other" },
		"an input":    func(r *provider.Request) { r.Messages[1].Parts[1].Input = []byte(`{"a":2}`) },
		"a result":    func(r *provider.Request) { r.Messages[2].Parts[0].Text = "other" },
		"the system":  func(r *provider.Request) { r.System = "other" },
		"a tool":      func(r *provider.Request) { r.Tools = []provider.Tool{{Name: "other"}} },
		"a lost step": func(r *provider.Request) { r.Messages = slices.Delete(r.Messages, 3, 5) },
	} {
		model := open(t, scriptSpec(t, `{"reasoning":"hm","tool":"Read","input":{"a":1},"repeat":true}`))
		request := provider.Request{Messages: []provider.Message{provider.UserText("go")}}
		for range 4 {
			response, err := model.Generate(t.Context(), request)
			require.NoError(t, err)
			result := provider.Part{Kind: provider.ToolResult, ID: response.Message.ToolCalls()[0].ID, Text: "ok"}
			request.Messages = append(request.Messages,
				response.Message, provider.Message{Role: provider.User, Parts: []provider.Part{result}})
		}
		change(&request)
		_, err := model.Generate(t.Context(), request)
		assert.Equal(t, name != "", errors.Is(err, provider.ErrBound), "%s: %v", name, err)
	}
}
