package headless

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// Identity names a session on every event.
type Identity struct {
	// SessionID is made up if it is empty.
	SessionID                          string
	AgentID, AgentName, ConversationID string
	Cwd, Home                          string
	// Resumed says that the conversation had begun before this session.
	Resumed bool
}

// Options describes a session. It needs Hooks and Agent.
type Options struct {
	Identity
	Hooks  engine.Dispatcher
	Agent  Agent
	Output Output
	// MaxStopBlocks is how often Stop hooks may send one turn back. Zero is never.
	MaxStopBlocks int
	// BeforeTurn, if set, is called before each prompt is judged, and may change MaxStopBlocks. An
	// error ends the turn before the agent works.
	BeforeTurn func() error
	// Await, if set, gets each ask about a prompt or a tool call. It waits for a person's answer, and
	// returns the outcome that follows from it.
	Await func(context.Context, *abi.Event, abi.Outcome) abi.Outcome
	// Commands maps a name, without its slash, to a command.
	Commands  map[string]Command
	Continuer Continuer
}

// Session is one run of an agent. It runs one turn at a time. Its options may be changed until
// its first use.
type Session struct {
	Options
	started      time.Time
	start, close sync.Once
	ledger       ledger
	// context is what hooks have added since the model last had a prompt.
	context string
}

// NewSession makes a session. Nothing fires until it starts.
func NewSession(options Options) *Session {
	options.SessionID = cmp.Or(options.SessionID, uuid.NewString())
	if options.Output == nil {
		options.Output = Outputs{}
	}
	return &Session{Options: options, started: time.Now(), ledger: ledger{byModel: map[string]abi.Usage{}}}
}

// Start fires SessionStart, once. The other methods call it.
func (s *Session) Start(ctx context.Context) {
	s.start.Do(func() {
		event := s.Event(abi.SessionStart)
		event.Source = "startup"
		if s.Resumed {
			event.Source = "resume"
		}
		s.context = s.Dispatch(ctx, event).Context
	})
}

// End fires SessionEnd, once, even if ctx has ended. No turn may be running.
func (s *Session) End(ctx context.Context, reason string) {
	s.Start(ctx)
	s.close.Do(func() {
		event := s.Event(abi.SessionEnd)
		usage, _ := s.Usage()
		event.Reason, event.Usage, event.DurationMS = reason, &usage, time.Since(s.started).Milliseconds()
		s.Observe(ctx, event)
	})
}

// Turn runs one turn: UserPromptSubmit, the agent's work, and Stop. It knows nothing of commands
// and continuations, and returns the result without emitting it. standing becomes
// [Turn.Standing]. Ending ctx interrupts the turn.
func (s *Session) Turn(ctx context.Context, prompt Prompt, standing string) Result {
	return s.watchedTurn(ctx, prompt, Watch{Standing: standing})
}

func (s *Session) watchedTurn(ctx context.Context, prompt Prompt, watch Watch) Result {
	s.Start(ctx)
	began := time.Now()
	turn := &Turn{
		Session: s, ID: "turn-" + uuid.NewString(), UserMessage: cmp.Or(prompt.UserMessage, prompt.Text),
		Standing: watch.Standing, check: watch.Check,
	}
	s.Output.Emit(TurnStarted{ID: turn.ID})

	err := s.run(ctx, turn, prompt)
	if err != nil && ctx.Err() != nil {
		err = &Failure{Reason: Interrupted, Err: context.Cause(ctx)}
	}

	s.Spend(Spend{Purpose: ForStep, Usage: turn.Usage})
	turn.Usage = abi.Usage{}

	result := Result{Report: turn.Report, TurnID: turn.ID}
	result.end(err)
	if result.Stop != PromptBlocked && !prompt.NoReply {
		event := turn.stopEvent(result.Stop)
		event.Outcome = turn.stopOutcome
		if err != nil {
			event.Error = err.Error()
		}
		s.Observe(ctx, event)
	}
	s.ledger.report(&result)
	result.Duration = time.Since(began)
	return result
}

// run asks the hooks about prompt, and gives it to the agent with their context.
func (s *Session) run(ctx context.Context, turn *Turn, prompt Prompt) error {
	var unready error
	if s.BeforeTurn != nil {
		unready = s.BeforeTurn()
	}
	event := turn.Event(abi.UserPromptSubmit)
	event.Prompt = prompt.words()
	outcome := s.Dispatch(ctx, event)
	if outcome.Decision == abi.Ask && s.Await != nil {
		outcome = s.Await(ctx, event, outcome)
	}
	if Refuses(outcome) {
		if outcome.AllowID != "" {
			s.Output.Emit(Warning{Text: "a hook blocked the prompt. " + approval.ForPerson(outcome.AllowID)})
		}
		// If an interrupt cut the hooks short, observers still get a Stop. It must not hold this text.
		turn.UserMessage = ""
		return &Failure{Reason: PromptBlocked, Err: errors.New(Blocked("the prompt", outcome))}
	}
	if unready != nil {
		return unready
	}
	waiting := s.context
	prompt.Context, s.context = JoinText(waiting, outcome.Context), ""
	err := s.work(ctx, turn, prompt)
	if err != nil && turn.Steps == 0 && turn.stopBlocks == 0 {
		s.context = waiting // the model never got it
	}
	return err
}

// work lets the agent work until the Stop hooks let it stop.
func (s *Session) work(ctx context.Context, turn *Turn, input Prompt) error {
	for ctx.Err() == nil {
		if err := s.Agent.Work(ctx, turn, input); err != nil || input.NoReply {
			return err
		}
		outcome := s.Judge(ctx, turn.stopEvent(EndTurn))
		turn.stopOutcome = outcome.ForObservers()
		feedback, err := decideStop(outcome, turn.stopBlocks, s.MaxStopBlocks)
		if feedback == "" {
			if err == nil {
				s.context = outcome.Context
			}
			return err
		}
		turn.stopBlocks++
		input = Prompt{Text: feedback, Context: outcome.Context}
	}
	return ctx.Err()
}

func (t *Turn) stopEvent(reason StopReason) *abi.Event {
	event := t.Event(abi.Stop)
	event.UserMessage, event.AssistantMessage, event.PrecedingReasoning = t.UserMessage, t.Text, t.Reasoning
	event.Usage = new(t.SessionUsage())
	stop.Describe(event, string(reason), t.stopBlocks)
	return event
}
