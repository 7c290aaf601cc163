package bridge_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
)

// fixture returns a captured payload, with pairs of a path and its new JSON laid over it.
func fixture(t testing.TB, host, name string, changes ...string) []byte {
	t.Helper()
	payload, err := os.ReadFile(filepath.Join("testdata", "payloads", host, name+".json"))
	require.NoError(t, err)
	for i := 0; i < len(changes); i += 2 {
		payload, err = sjson.SetRawBytes(payload, changes[i], []byte(changes[i+1]))
		require.NoError(t, err)
	}
	return payload
}

// eventFiles names each host's payload for one of our events.
var eventFiles = map[string]map[abi.EventName]string{
	"gemini": {abi.UserPromptSubmit: "BeforeAgent", abi.PreToolUse: "BeforeTool", abi.PostToolUse: "AfterTool", abi.Stop: "AfterAgent"},
}

func payloadFor(t testing.TB, host string, event abi.EventName, changes ...string) []byte {
	t.Helper()
	if name, differs := eventFiles[host][event]; differs {
		return fixture(t, host, name, changes...)
	}
	return fixture(t, host, string(event), changes...)
}

var hostNames = []string{"claude-code", "codex", "gemini", "letta"}

// rig stands where the engine would, and keeps the events that it is shown.
type rig struct {
	host             *bridge.Host
	options          bridge.Options
	answer           func(event gjson.Result) (abi.Outcome, error)
	judged, observed []gjson.Result
}

func newRig(t testing.TB, host string, verdict abi.Verdict) *rig {
	t.Helper()
	found, err := bridge.Lookup(host)
	require.NoError(t, err)
	r := &rig{host: found, options: bridge.Options{Sessions: &sessions{}, MaxStopBlocks: 3}}
	r.say(verdict)
	return r
}

func (r *rig) say(verdict abi.Verdict) {
	r.answer = func(gjson.Result) (abi.Outcome, error) { return abi.Outcome{Verdict: verdict}, nil }
}

func (r *rig) send(payload []byte) bridge.Reply {
	return r.host.Handle(context.Background(), payload, r, r.options)
}

func (r *rig) last() gjson.Result { return r.judged[len(r.judged)-1] }

func (r *rig) stopsObserved() (stops []gjson.Result) {
	for _, event := range r.observed {
		if event.Get("hook_event_name").Str == "Stop" {
			stops = append(stops, event)
		}
	}
	return stops
}

func (r *rig) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	_ = r.Observe(ctx, event)
	return r.Judge(ctx, event)
}

func (r *rig) Judge(_ context.Context, event []byte) (abi.Outcome, error) {
	r.judged = append(r.judged, gjson.ParseBytes(event))
	return r.answer(r.last())
}

func (r *rig) Observe(_ context.Context, event []byte) error {
	r.observed = append(r.observed, gjson.ParseBytes(event))
	return nil
}

type sessions struct {
	values sync.Map
	err    error
}

func (s *sessions) Load(_ context.Context, key string) ([]byte, error) {
	value, _ := s.values.Load(key)
	stored, _ := value.([]byte)
	return stored, s.err
}

func (s *sessions) Save(_ context.Context, key string, value []byte) error {
	s.values.Store(key, value)
	return s.err
}

// refusal returns the reason for which a host would block, or "".
func refusal(host string, reply bridge.Reply) string {
	if reply.Exit == 2 {
		return reply.Stderr
	}
	out := gjson.Parse(reply.Stdout)
	switch specific := out.Get("hookSpecificOutput"); {
	case host == "letta" || reply.Exit != 0:
	case out.Get("decision").Str == "block", host == "gemini" && out.Get("decision").Str == "deny":
		return out.Get("reason").Str
	case host != "gemini" && specific.Get("permissionDecision").Str == "deny":
		return specific.Get("permissionDecisionReason").Str
	case host != "gemini" && specific.Get("decision.behavior").Str == "deny":
		return specific.Get("decision.message").Str
	}
	return ""
}

func block(reason string) abi.Verdict { return abi.Verdict{Decision: abi.Block, Reason: reason} }
