package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

const defaultCallbackTimeout = 10 * time.Minute

// callback is a hook that the SDK runs in its own process.
type callback struct {
	peer    *Peer
	id      string
	event   abi.EventName
	matcher fieldMatcher
}

// registerHooks makes the SDK's callbacks hooks of the engine, so that they follow its rules and
// appear in its records. Those on observed events stay out of it: the outbox would keep their
// events for a process that has gone.
func (p *Peer) registerHooks(events gjson.Result) error {
	var hooks []engine.Hook
	for name, groups := range events.ForEach {
		spec, known := firedEvent(name.Str)
		if !known {
			p.Warn("callbacks on " + name.Str + " are never called: the runner has no such event")
			continue
		}
		for _, group := range groups.Array() {
			matcher, err := newFieldMatcher(spec.Name, group.Get("matcher").Str)
			if err != nil {
				return fmt.Errorf("the matcher of a %s callback: %w", spec.Name, err)
			}
			for _, id := range texts(group.Get("hookCallbackIds")) {
				c := callback{peer: p, id: id, event: spec.Name, matcher: matcher}
				if spec.Power == abi.Observed {
					p.watchers = append(p.watchers, c)
				} else {
					hooks = append(hooks, c.hook(spec, group))
				}
			}
		}
	}
	if len(hooks) == 0 {
		return nil
	}
	return p.AddHooks(hooks...)
}

func (c callback) hook(spec abi.EventSpec, group gjson.Result) engine.Hook {
	hook := newHook(spec, group.Get("matcher").Str, group, defaultCallbackTimeout)
	hook.Name, hook.Source, hook.Func = "sdk-"+c.id, "claude-agent-sdk", c.judge
	return hook
}

// newHook reads the options that a callback and a command have in common.
func newHook(spec abi.EventSpec, matcher string, options gjson.Result, timeout time.Duration) engine.Hook {
	const longest = 24 * 60 * 60
	seconds := min(max(options.Get("timeout").Float(), 0), longest)
	hook := engine.Hook{
		Events: []abi.EventName{spec.Name}, Timeout: cmp.Or(time.Duration(seconds*float64(time.Second)), timeout),
		Grant: engine.Grant{Approve: true, Rewrite: true},
	}
	if options.Get("onFailure").Str == "continue" {
		hook.OnFailure = abi.Pass
	}
	if spec.Tool {
		hook.Matcher = matcherPattern(matcher)
	}
	return hook
}

func (c callback) request(event []byte) (wire.Object, error) {
	input, err := c.peer.hookInput(event)
	request := wire.Object{"subtype": "hook_callback", "callback_id": c.id, "input": json.RawMessage(input)}
	if id := gjson.GetBytes(event, "tool_use_id"); id.Exists() {
		request["tool_use_id"] = id.Str
	}
	return request, err
}

func (c callback) judge(ctx context.Context, event []byte) (abi.Verdict, error) {
	if !c.matcher.matches(event) {
		return abi.Verdict{}, nil
	}
	request, err := c.request(event)
	if err != nil {
		return abi.Verdict{}, err
	}
	response, err := c.peer.Conn.Ask(ctx, request)
	if err != nil {
		return abi.Verdict{}, err
	}
	output := response.Get("response")
	if !output.IsObject() {
		return abi.Verdict{}, nil
	}
	answer, err := claudehook.Parse(c.event, []byte(output.Raw))
	if err == nil {
		err = c.peer.updatePermissions(output.Get("hookSpecificOutput.decision.updatedPermissions"))
	}
	if err != nil {
		return abi.Verdict{}, err
	}
	return c.peer.follow(answer), nil
}

// follow does what an answer asks of the turn, and returns its verdict.
func (p *Peer) follow(answer claudehook.Answer) abi.Verdict {
	if answer.Defer {
		p.Agent.Defer()
	}
	if answer.Halt != "" {
		stopped := errors.New("a hook stopped the turn: " + answer.Halt)
		p.Agent.Halt(&headless.Failure{Reason: headless.HookStopped, Err: stopped})
	}
	return answer.Verdict
}

// Watch returns hooks, with the SDK's callbacks on observed events told of them too.
func (p *Peer) Watch(hooks engine.Dispatcher) engine.Dispatcher { return watched{hooks, p} }

type watched struct {
	engine.Dispatcher
	peer *Peer
}

func (w watched) Observe(ctx context.Context, event []byte) error {
	err := w.Dispatcher.Observe(ctx, event)
	w.peer.mu.Lock()
	watchers := slices.Clone(w.peer.watchers)
	w.peer.mu.Unlock()
	for _, c := range watchers {
		if string(c.event) != gjson.GetBytes(event, "hook_event_name").Str || !c.matcher.matches(event) {
			continue
		}
		if request, err := c.request(event); err == nil {
			w.peer.Conn.Tell(request)
		}
	}
	return err
}
