package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/hold"
)

// maxSessions bounds the sessions in memory. Others are read from the disk again.
const maxSessions = 1024

// session is the [engine.Dispatcher] of one session. It keeps the session's hooks when an agent
// takes them out of the files: see package hold.
type session struct {
	app *App
	id  string
	// own marks a session that this process runs, whose notices go to Warn.
	own bool
}

// sessionOf returns the session of one of this process's own events. A conversation stays one
// session when it is resumed.
func (a *App) sessionOf(event []byte) session {
	id := gjson.GetBytes(event, "conversation_id").Str
	if id == "" {
		id = gjson.GetBytes(event, "session_id").Str
	}
	return session{app: a, id: id, own: true}
}

// AgentWorks says that code which the model wrote, such as a goal's gate, runs outside a tool call
// until done is called. A change to the configuration meanwhile is the agent's.
func (a *App) AgentWorks(ctx context.Context, conversationID string) (done func()) {
	return session{app: a, id: conversationID, own: true}.work(ctx)
}

// ToolRuns says that the call of a tool event, which is one of this process's own, starts now. So a
// call that is denied, or waits for approval, is no work of the agent's.
func (a *App) ToolRuns(ctx context.Context, event *abi.Event) {
	if call, changes := callOf(event.ToolUseID, event.ToolName, string(event.ToolInput)); changes {
		session{app: a, id: cmp.Or(event.ConversationID, event.SessionID), own: true}.begin(ctx, call)
	}
}

func (s session) work(ctx context.Context) (done func()) {
	call := hold.Call{Tool: "a command"}
	s.begin(ctx, call)
	return func() {
		s.look(ctx)
		s.update(func(state *hold.Session) { state.End(call) })
		s.afterWork()
	}
}

func (s session) begin(ctx context.Context, call hold.Call) {
	s.look(ctx)
	s.update(func(state *hold.Session) { state.Begin(call) })
	if s.own {
		s.app.worked.Store(true)
		s.app.watchWork()
	}
}

// look applies or holds what has changed since the last event.
func (s session) look(ctx context.Context) {
	if current, err := s.acquire(ctx); err == nil {
		current.Release()
	}
}

func (s session) acquire(ctx context.Context) (*generation, error) {
	current, err := s.app.acquireFor(ctx, s)
	if s.own {
		s.app.ownWatch()
		s.update(func(state *hold.Session) {
			notices := state.Notices(true, true)
			for _, text := range notices {
				if !slices.Contains(s.app.warned, text) {
					s.app.options.Warn(text)
				}
			}
			s.app.warned = notices
		})
	}
	return current, err
}

// update calls change under the App's lock, if the session has any state.
func (s session) update(change func(*hold.Session)) {
	s.app.mu.Lock()
	defer s.app.mu.Unlock()
	if state := s.app.state(s.id); state != nil {
		change(state)
	}
}

// state needs a.mu. It returns nil where nothing is held: outside a session, and in an ephemeral App.
func (a *App) state(id string) *hold.Session {
	if id == "" || a.options.Ephemeral {
		return nil
	}
	if a.sessions[id] == nil {
		if len(a.sessions) >= maxSessions {
			clear(a.sessions)
		}
		policy := a.options.Policy
		a.sessions[id] = hold.NewSession(a.dataDir, id, policy.Dir, policy.ConfigFile, fmt.Sprint(policy.TrustProject))
		if a.lastSession.own {
			a.sessions[id].Confines()
		}
	}
	return a.sessions[id]
}

// Dispatch implements [engine.Dispatcher].
func (s session) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	current, err := s.acquire(ctx)
	if err != nil {
		return engine.Refusal(err), err
	}
	defer current.Release()
	outcome, err := current.engine.Dispatch(ctx, event)
	s.follow(event, outcome.Decision == abi.Block)
	return outcome, err
}

// Judge implements [engine.Dispatcher].
func (s session) Judge(ctx context.Context, event []byte) (abi.Outcome, error) {
	current, err := s.acquire(ctx)
	if err != nil {
		return engine.Refusal(err), err
	}
	defer current.Release()
	if nameOf(event) == abi.Stop && slices.ContainsFunc(current.engine.Hooks(), runsCommandsAtStop) {
		defer s.work(ctx)()
	}
	return current.engine.Judge(ctx, event)
}

// runsCommandsAtStop picks out a hook such as check, whose tests are code that the model wrote.
func runsCommandsAtStop(hook engine.HookInfo) bool {
	return slices.Contains(hook.Events, abi.Stop) && startsCommands(&hook.Hook)
}

// Observe implements [engine.Dispatcher].
func (s session) Observe(ctx context.Context, event []byte) error {
	current, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer current.Release()
	defer s.follow(event, false)
	return current.engine.Observe(ctx, event)
}

func nameOf(event []byte) abi.EventName {
	return abi.EventName(gjson.GetBytes(event, "hook_event_name").Str)
}

// follow notes which calls are over once event has been judged, and tells of dropped events.
func (s session) follow(event []byte, blocked bool) {
	name := nameOf(event)
	if s.own && s.app.options.Store == nil {
		s.app.warnOfDrops(context.Background(), name)
	}
	switch name {
	case abi.PostToolUse, abi.PostToolUseFailure:
		if call, changes := callIn(event); changes && call != backgroundCall {
			s.update(func(state *hold.Session) { state.End(call) })
		}
		s.afterWork()
	case abi.SessionStart, abi.UserPromptSubmit, abi.Stop:
		if gjson.GetBytes(event, "source").Str == "compact" { // in the middle of a turn
			return
		}
		s.update(func(state *hold.Session) {
			state.EndAll()
			if name == abi.UserPromptSubmit && !blocked && s.app.options.NoToolEvents {
				state.Begin(hold.Call{Tool: "a turn"})
			}
		})
		s.afterWork()
	case abi.SessionEnd:
		s.update(func(state *hold.Session) {
			state.Close()
			if !state.Holding() {
				delete(s.app.sessions, s.id)
				s.app.lastSession = session{}
			}
		})
	default:
	}
}

// backgroundCall stands for the calls that leave a process running. They last until the turn ends.
var backgroundCall = hold.Call{Tool: "a background command"}

func callIn(event []byte) (call hold.Call, changes bool) {
	field := func(name string) gjson.Result { return gjson.GetBytes(event, name) }
	return callOf(field("tool_use_id").Str, field("tool_name").Str, field("tool_input").Raw)
}

// callOf names a tool call, and reports whether it may change files.
func callOf(id, name, input string) (call hold.Call, changes bool) {
	switch tool, _ := abi.LookupTool(name); tool.Effect {
	case abi.ReadsFile, abi.SearchesFolder:
		return call, false
	case abi.RunsCommand:
		detached := gjson.Get(input, "run_in_background").Bool() || gjson.Get(input, "is_background").Bool()
		if detached || forks(gjson.Get(input, "command").Str) {
			return backgroundCall, true
		}
	default:
	}
	return hold.Call{ID: id, Tool: name}, true
}

// forks reports whether a word of a command ends in an & that is no part of another operator. One
// in quotes counts too, since it may be the script of sh -c.
func forks(command string) bool {
	command = strings.ReplaceAll(strings.ReplaceAll(command, "&&", " "), "|&", " ")
	for _, after := range strings.Split(command+" ", "&")[1:] {
		if strings.IndexAny(after, " \t\n)'\"") == 0 {
			return true
		}
	}
	return false
}
