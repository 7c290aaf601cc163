package lettahooks_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
)

const sample = ` {"lastAgent": "a", "hooks": {
	"Stop": [{"hooks": [{"type": "command", "command": "replaced"}]}],
	"PreToolUse": [{"matcher": "Edit", "hooks": [
		{"type": "command", "command": "a", "timeout": 1500, "quiet": true},
		{"type": "prompt", "prompt": "b"}]}],
	"Stop": [{"matcher": "ignored", "hooks": [{"type": "command", "command": "c"}]}],
	"SessionEnd": null, "disabled": false}}`

func TestParse(t *testing.T) {
	settings, err := lettahooks.Parse(sample)
	require.NoError(t, err)
	assert.Equal(t, lettahooks.Settings{Disabled: new(false), Hooks: []lettahooks.Hook{
		{Event: "PreToolUse", Matcher: "Edit", Command: "a", Timeout: 1500 * time.Millisecond, Name: "letta-PreToolUse-1", Line: 4},
		{Event: "PreToolUse", Matcher: "Edit", Prompt: "b", Timeout: 30 * time.Second, Name: "letta-PreToolUse-2", Line: 5},
		{Event: "Stop", Command: "c", Timeout: time.Minute, Name: "letta-Stop-1", Line: 6},
	}}, settings)
}

func TestAFaultNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		`[{"Hooks":[]}]`:                     `write "hooks"`,
		`[,]`:                                "correct the JSON",
		`{}`:                                 `"Stop" must be a list`,
		`["./a.sh"]`:                         "must be a JSON object",
		`[{"type":"command","command":"a"}]`: `has no "hooks"`,
		`[{"hooks":[{"command":"a"}]}]`:      `"type" is ""`,
		`[{"hooks":[{"type":"command"}]}]`:   `has no "command"`,
		`[{"hooks":[{"type":"command","command":"a","timeout":"5s"}]}]`: "milliseconds",
	} {
		_, err := lettahooks.Parse("\n{\"hooks\":{\"Stop\":\n" + text + "\n}}")
		fault, ok := errors.AsType[*lettahooks.Error](err)
		require.True(t, ok, text)
		assert.Equal(t, 3, fault.Line, text)
		assert.Contains(t, fault.Message, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		settings, _ := lettahooks.Parse(text)
		for _, hook := range settings.Hooks {
			require.NotEmpty(t, hook.Command+hook.Prompt)
			require.Positive(t, hook.Timeout)
		}
	})
}
