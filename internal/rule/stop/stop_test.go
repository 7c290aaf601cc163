//go:build unix

package stop_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

func TestObserversGetABlockedStopMasked(t *testing.T) {
	const held = "plain-words-of-a-hook"
	const reply = "the token is ghp_" + "0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sT0uV1wX, or " + held
	for _, limit := range []int{0, 1} {
		for name, play := range map[string]func(*agenttest.Workspace){
			"runner": func(w *agenttest.Workspace) { w.Run("", "-p", "go") },
			"bridge": func(w *agenttest.Workspace) {
				const payload = `{"hook_event_name":"Stop","session_id":"s","cwd":%q,"last_assistant_message":%q}`
				for range limit + 1 {
					w.Run(fmt.Sprintf(payload, w.Dir, reply), "hook", "--host", "claude-code")
				}
			},
		} {
			t.Run(fmt.Sprint(name, limit), func(t *testing.T) {
				w := agenttest.New(t, fmt.Sprintf(`{"text":%q,"repeat":true}`, reply))
				w.Env = append(w.Env, "HOOK_KEY="+held)
				w.Configure(fmt.Sprint("max_stop_blocks = ", limit))
				w.Rule("Stop", "assistant_message", "ghp_", "block", "no tokens")
				observed := w.Observe("Stop")
				w.Configure(`[[hook]]
name = "holder"
module = "builtin:webhook"
events = ["PreCompact"]
grant = { http = ["{{URL}}"], secrets = { URL = { env = "HOOK_URL" }, KEY = { env = "HOOK_KEY" } } }`)
				play(w)
				stops := observed()
				require.Len(t, stops, 1)
				assert.Equal(t, "stop_cap_reached", stops[0].Get("stop_reason").Str)
				assert.Contains(t, stops[0].Get("assistant_message").Str, "the token is")
				assert.NotContains(t, stops[0].Raw, "0aB1cD2eF3")
				assert.NotContains(t, stops[0].Raw, held)
			})
		}
	}
}
