//go:build interop

package letta_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// lettaServer is as much of Letta's REST API as a turn needs. It returns what the agent was sent.
func lettaServer(t *testing.T) (url string, sent func() []string) {
	const agent = `{"id":"agent-1","name":"bot","system":"","tools":[],"tags":[],"blocks":[],"memory":{"blocks":[]},"message_ids":[],
		"llm_config":{"model":"mock","model_endpoint_type":"anthropic","context_window":200000}}`
	var mu sync.Mutex
	var bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		path, reply := strings.TrimSuffix(r.URL.Path, "/"), "[]"
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodPost && strings.HasSuffix(path, "/messages"):
			mu.Lock()
			defer mu.Unlock()
			bodies = append(bodies, gjson.GetBytes(body, "messages").Raw)
			w.Header().Set("Content-Type", "text/event-stream")
			reply = ""
			for i, fields := range []string{
				`"reasoning_message","id":"r%d","reasoning":"thought"`, `"assistant_message","id":"a%d","content":"rep"`,
				`"assistant_message","id":"a%d","content":"ly"`, `"stop_reason","id":"s%d","stop_reason":"end_turn"`,
			} {
				reply += fmt.Sprintf(`data: {"run_id":"run-%d","seq_id":%d,"message_type":`+fields+"}\n\n", len(bodies), i+1, len(bodies))
			}
		case path == "/v1/agents/agent-1", path == "/v1/agents" && r.Method == http.MethodPost:
			reply = agent
		case path == "/v1/conversations" && r.Method == http.MethodPost, path == "/v1/conversations/conv-1":
			reply = `{"id":"conv-1","agent_id":"agent-1","in_context_message_ids":[]}`
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return bodies
	}
}

// Without a command, the launcher wraps the version that the SDK pins, which has no offline backend.
func TestInteropWrapTheVersionThatTheSDKPins(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	url, sent := lettaServer(t)
	s.env = testkit.LettaEnviron(s.node, filepath.Dir(s.dir), url)
	s.write("session.mjs", sessionScript)
	s.write(".letta/settings.json", notingHooks)
	s.agent("trust", "--yes")
	s.install("--wrap")

	sdk := s.start("session.mjs")
	assert.Equal(t, "agent-1", gjson.Get(sdk.receive(), "agentId").Str)
	for _, turn := range [][2]string{{"hello", "[true]"}, {"something forbidden", "[false]"}, {"do it twice", "[true]"}} {
		sdk.send(turn[0])
		assert.Equal(t, turn[1], gjson.Get(sdk.receive(), `#(type=="result")#.success`).Raw)
	}
	sdk.finish()
	require.Len(t, sent(), 3)
	assert.Contains(t, sent()[2], "once more")
	assert.NotContains(t, strings.Join(sent(), ""), "forbidden")
	stop := gjson.Get(strings.Join(s.lines("notes"), "\n"), `..#(event_type=="Stop")`)
	assert.JSONEq(t, `["hello","reply","thought"]`, stop.Get("[user_message,assistant_message,preceding_reasoning]").Raw)
}
