package engine

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
)

func TestACommandsDebugLinesAreNotItsVerdict(t *testing.T) {
	for stdout, want := range map[string][2]string{
		"start\n{\"a\":1}\r\nend\n":       {"{\"a\":1}\r\n", "start\nend"},
		"x\n{\n  \"a\": {\n  }\n}\n":      {"{\n  \"a\": {\n  }\n}\n", "x"},
		"{\"a\":1}":                       {"{\"a\":1}", ""},
		"block\n":                         {"block\n", ""},
		"{\"echo\":1}\n{\"verdict\":2}\n": {"{\"echo\":1}\n{\"verdict\":2}\n", ""},
	} {
		verdict, chatter := splitChatter([]byte(stdout))
		require.Equal(t, want, [2]string{string(verdict), string(chatter)})
	}
}

func FuzzVerdict(f *testing.F) {
	f.Add([]byte(`{"decision":"deny","reason":"a\n","context":null,"updated_input":{"a":[1]},"updated_output":""}`))
	f.Add([]byte("debug\n{\"decision\":\"allow\"}\n"))
	f.Fuzz(func(t *testing.T, stdout []byte) {
		raw, _ := splitChatter(stdout)
		verdict, err := parseVerdict(raw)
		var plain abi.Verdict
		if err != nil || json.Unmarshal(raw, &plain) != nil || plain.Decision == "deny" {
			require.True(t, verdict.Decision == "" || err == nil)
			return
		}
		require.Equal(t, plain.Decision, verdict.Decision)
		require.Equal(t, plain.Context, verdict.Context)
	})
}
