package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/hold"
)

// maxSessions bounds the sessions in memory. Others are read from the disk again.
const maxSessions = 1024

// Session is the [engine.Dispatcher] of one session. It keeps the session's hooks when an agent
// takes them out of the files: see package hold.
type Session struct {
	app *App
	id  string
	// own marks a session that this process runs, whose notices go to Warn.
	own bool
}

// Session returns the dispatcher of another agent's session. The caller shows the notices of
// [Session.Current] to the person.
func (a *App) Session(id string) Session { return Session{app: a, id: id} }

// sessionOf returns the session of one of this process's own events. A conversation stays one
// session when it is resumed.
func (a *App) sessionOf(event []byte) Session {
	id := gjson.GetBytes(event, "conversation_id").Str
	if id == "" {
		id = gjson.GetBytes(event, "session_id").Str
	}
	return Session{app: a, id: id, own: true}
}

// AgentWorks says that code which the model wrote, such as a goal's gate, runs outside a tool call
// until done is called. A change to the configuration meanwhile is the agent's.
func (a *App) AgentWorks(ctx context.Context, conversationID string) (done func()) {
	return Session{app: a, id: conversationID, own: true}.work(ctx)
}

func (s Session) work(ctx context.Context) (done func()) {
	look := func() {
		if current, err := s.acquire(ctx); err == nil {
			current.Release()
		}
	}
	look()
	s.update(func(state *hold.Session) { state.Begin("command", true) })
	return func() {
		look()
		s.update(func(state *hold.Session) { state.End("command", true) })
	}
}

// Current returns the configuration in force, and what the person should be told at this event.
func (s Session) Current(ctx context.Context, name abi.EventName) (loaded *config.Config, notice error) {
	current, err := s.acquire(ctx)
	if err != nil {
		return s.app.Config(), nil // the event is refused with this error
	}
	defer current.Release()
	var notices []error
	if name == abi.SessionStart {
		// A broken observer or a warning refuses nothing, so this is the only place where it shows.
		notices = slices.Clone(current.problems)
		for _, warning := range current.config.Warnings {
			notices = append(notices, errors.New(warning))
		}
	}
	remind := name == abi.SessionStart || name == abi.UserPromptSubmit || name == abi.Stop
	s.update(func(state *hold.Session) {
		for _, text := range state.Notices(name == abi.PreToolUse, remind) {
			notices = append(notices, errors.New(text))
		}
	})
	return current.config, errors.Join(notices...)
}

func (s Session) acquire(ctx context.Context) (*generation, error) {
	current, err := s.app.acquireFor(ctx, s)
	if s.own {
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
func (s Session) update(change func(*hold.Session)) {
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
	}
	return a.sessions[id]
}

// Dispatch implements [engine.Dispatcher].
func (s Session) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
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
func (s Session) Judge(ctx context.Context, event []byte) (abi.Outcome, error) {
	current, err := s.acquire(ctx)
	if err != nil {
		return engine.Refusal(err), err
	}
	defer current.Release()
	if nameOf(event) != abi.Stop {
		outcome, err := current.engine.Judge(ctx, event)
		s.follow(event, outcome.Decision == abi.Block)
		return outcome, err
	}
	if slices.ContainsFunc(current.config.Entries, runsCommandsAtStop) {
		defer s.work(ctx)()
	}
	return current.engine.Judge(ctx, event)
}

// runsCommandsAtStop picks out a hook such as check, whose tests are code that the model wrote.
func runsCommandsAtStop(entry *config.Entry) bool {
	return slices.Contains(entry.Hook.Events, abi.Stop) && (len(entry.Hook.Grant.Run) > 0 || entry.Command != "")
}

// Observe implements [engine.Dispatcher].
func (s Session) Observe(ctx context.Context, event []byte) error {
	current, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer current.Release()
	if name := nameOf(event); name == abi.Stop || name == abi.SessionEnd {
		defer s.follow(event, false)
	}
	return current.engine.Observe(ctx, event)
}

func nameOf(event []byte) abi.EventName {
	return abi.EventName(gjson.GetBytes(event, "hook_event_name").Str)
}

// follow notes which calls are in progress once event has been judged.
func (s Session) follow(event []byte, blocked bool) {
	s.update(func(state *hold.Session) {
		switch name := nameOf(event); name {
		case abi.PreToolUse:
			if id, counted := callOf(event); id != "" && !blocked {
				state.Begin(id, counted)
			}
		case abi.PostToolUse, abi.PostToolUseFailure:
			if id, counted := callOf(event); id != "" && id != backgroundCall {
				state.End(id, counted)
			}
		case abi.SessionStart, abi.UserPromptSubmit, abi.Stop:
			if gjson.GetBytes(event, "source").Str == "compact" { // in the middle of a turn
				return
			}
			state.EndAll()
			if name == abi.UserPromptSubmit && !blocked && s.app.options.NoToolEvents {
				state.Begin("turn", false)
			}
		case abi.SessionEnd:
			state.Close()
			if !state.Holding() {
				delete(s.app.sessions, s.id)
				s.app.lastSession = Session{}
			}
		default:
		}
	})
}

// backgroundCall stands for the calls that leave a process running. They last until the turn ends.
const backgroundCall = "background"

// callOf names the call of a tool event, or returns "" for one that changes no file.
func callOf(event []byte) (id string, counted bool) {
	name := gjson.GetBytes(event, "tool_name").Str
	switch tool, _ := abi.LookupTool(name); tool.Effect {
	case abi.ReadsFile, abi.SearchesFolder:
		return "", false
	case abi.RunsCommand:
		input := gjson.GetBytes(event, "tool_input")
		if input.Get("run_in_background").Bool() || input.Get("is_background").Bool() || forks(input.Get("command").Str) {
			return backgroundCall, false
		}
	default:
	}
	id = gjson.GetBytes(event, "tool_use_id").Str
	return "tool " + cmp.Or(id, name), id == ""
}

// forks reports whether a command has an & that is no part of another operator. One in quotes
// counts too, which only makes the call last longer.
func forks(command string) bool {
	for _, operator := range []string{"&&", ">&", "<&", "|&", "&>"} {
		command = strings.ReplaceAll(command, operator, " ")
	}
	return strings.Contains(command, "&")
}
