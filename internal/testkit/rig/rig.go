// Package rig gives tests a real engine with hooks written in Go, and records what a session does.
package rig

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
)

// Hook returns a hook on one event that may approve and rewrite.
func Hook(name string, event abi.EventName, judge func(abi.Event) abi.Verdict) engine.Hook {
	return engine.Hook{
		Name: name, Events: []abi.EventName{event}, Grant: engine.Grant{Approve: true, Rewrite: true},
		Func: func(_ context.Context, raw []byte) (abi.Verdict, error) {
			var event abi.Event
			if err := json.Unmarshal(raw, &event); err != nil {
				return abi.Verdict{}, err
			}
			return judge(event), nil
		},
	}
}

// Always returns a hook with one verdict.
func Always(name string, event abi.EventName, verdict abi.Verdict) engine.Hook {
	return Hook(name, event, func(abi.Event) abi.Verdict { return verdict })
}

// Block returns a verdict that blocks.
func Block(reason string) abi.Verdict { return abi.Verdict{Decision: abi.Block, Reason: reason} }

// Rig is a session, and the record of its output and its observed events.
type Rig struct {
	*headless.Session
	t      *testing.T
	engine *engine.Engine

	mu       sync.Mutex
	events   []abi.Event
	messages []headless.Message
}

// New returns a session of agent in dir, under hooks.
func New(t *testing.T, dir string, agent headless.Agent, hooks ...engine.Hook) *Rig {
	r := &Rig{t: t}
	observer := Hook("observer", "", func(event abi.Event) abi.Verdict {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event)
		return abi.Verdict{}
	})
	observer.Mode, observer.Events = "observe", nil
	for _, spec := range abi.Events() {
		observer.Events = append(observer.Events, spec.Name)
	}
	var err error
	r.engine, err = engine.New(t.Context(), engine.Options{Hooks: append(slices.Clone(hooks), observer), Dir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.engine.Close(context.Background()) })
	r.Session = headless.NewSession(headless.Options{
		Identity: headless.Identity{
			AgentID: "agent-1", AgentName: "bot", ConversationID: "conv-1", Cwd: dir, Home: "/home/user",
		},
		Hooks: r.engine, Agent: agent, Output: r, MaxStopBlocks: 3,
	})
	return r
}

// Emit records message.
func (r *Rig) Emit(message headless.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = append(r.messages, message)
}

// Say runs one prompt.
func (r *Rig) Say(text string) headless.Result {
	return r.Once(r.t.Context(), headless.Prompt{Text: text})
}

// Observed returns what observers got of the named events, or of all.
func (r *Rig) Observed(names ...abi.EventName) []abi.Event {
	left, err := r.engine.Flush(r.t.Context())
	require.NoError(r.t, err)
	require.Zero(r.t, left)
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e abi.Event) bool {
		return len(names) > 0 && !slices.Contains(names, e.Name)
	})
}

// Emitted returns the messages of one type so far.
func Emitted[T headless.Message](r *Rig) (found []T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, message := range r.messages {
		if m, ok := message.(T); ok {
			found = append(found, m)
		}
	}
	return found
}

// Names returns the names of events.
func Names(events []abi.Event) (names []abi.EventName) {
	for _, event := range events {
		names = append(names, event.Name)
	}
	return names
}
