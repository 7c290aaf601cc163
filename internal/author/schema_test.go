package author_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
)

// validator checks values, as JSON, against the schema that agent prints.
func (u *user) validator(name string) func(value any) error {
	var schema jsonschema.Schema
	require.NoError(u, json.Unmarshal([]byte(u.agent(0, "schema", name)), &schema))
	resolved, err := schema.Resolve(nil)
	require.NoError(u, err)
	return func(value any) error {
		text, err := json.Marshal(value)
		require.NoError(u, err)
		var plain any
		require.NoError(u, json.Unmarshal(text, &plain))
		return resolved.Validate(plain)
	}
}

func TestSchemasOfEventsAndVerdicts(t *testing.T) {
	u := startUser(t)
	event, stop := u.validator("event"), u.validator("on_stop")
	for _, spec := range abi.Events() {
		sent := abi.Event{Name: spec.Name, Extra: map[string]json.RawMessage{"mine": []byte("1")}}
		assert.NoError(t, event(sent), spec.Name)
		assert.Equal(t, spec.Name == abi.Stop, stop(sent) == nil, spec.Name)
	}
	assert.Error(t, event(json.RawMessage(`{"hook_event_name":"UserPromptSubmit","session_id":"","cwd":""}`)))
	assert.Error(t, event(json.RawMessage(`{"hook_event_name":"UserPromptSubmit","session_id":"","cwd":"","prompt":1}`)))

	verdict := u.validator("verdict")
	for text, valid := range map[string]bool{
		`{}`: true, `{"decision":"deny","reason":"r","context":"c","updated_input":{"a":1},"updated_output":""}`: true,
		`{"decision":"approve"}`: false, `{"decison":"block"}`: false, `{"updated_input":"ls"}`: false,
	} {
		assert.Equal(t, valid, verdict(json.RawMessage(text)) == nil, text)
	}
	assert.NoError(t, u.validator("outcome")(abi.Outcome{Verdict: abi.Verdict{Decision: abi.Block}, Hooks: []abi.HookResult{{Decision: abi.Pass}}}))
	assert.Contains(t, u.agent(2, "schema", "verdit"), `did you mean "verdict"`)
}

func TestSchemasOfFiles(t *testing.T) {
	u := startUser(t)
	configuration := u.validator("config")
	for keys, valid := range map[string]bool{
		`events = ["Stop", "on_goal_set"]` + "\ntimeout = '1m30s'\nmemory = '64MiB'\nfuel = 5\nwhen.tool_input.command = 'git *'": true,
		"config.a = [1]\ngrant = { state = true, run.t = ['make'], secrets.T.env = 'T' }\nmode = 'observe'\non_failure = 'pass'":  true,
		`events = ["Stopp"]`: false, "timeout = 5": false, "mode = 'off'": false, "on_failure = 'ask'": false,
		"grant.stat = true": false, "macher = 'Bash'": false, "fuel = 0": false,
	} {
		var document map[string]any
		require.NoError(t, toml.Unmarshal([]byte("[[hook]]\nmodule = 'a.wasm'\n"+keys), &document))
		assert.Equal(t, valid, configuration(document) == nil, keys)
	}
	for name, file := range map[string]string{"manifest": "hook.toml", "cases": "tests/cases.toml"} {
		examples, err := filepath.Glob("../../guest-examples/*/*/" + file)
		require.NoError(t, err)
		validate := u.validator(name)
		for _, path := range append(examples, "scaffold/common/"+file, "../../interop/author/testdata/common/"+file) {
			var document map[string]any
			_, err := toml.DecodeFile(path, &document)
			require.NoError(t, err)
			assert.NoError(t, validate(document), path)
			document["stray"] = true
			assert.Error(t, validate(document), path)
		}
	}
}
