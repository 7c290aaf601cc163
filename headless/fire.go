package headless

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
)

// Event starts an event of this session.
func (s *Session) Event(name abi.EventName) *abi.Event {
	return &abi.Event{
		Name: name, SessionID: s.SessionID, Cwd: s.Cwd,
		AgentID: s.AgentID, AgentName: s.AgentName, ConversationID: s.ConversationID,
	}
}

// Dispatch asks the enforcing hooks about event and queues it for observers. If the hooks cannot
// be asked, the outcome is a failed block.
func (s *Session) Dispatch(ctx context.Context, event *abi.Event) abi.Outcome {
	return s.ask(ctx, event, s.Hooks.Dispatch)
}

// Judge is [Session.Dispatch] without the observers.
func (s *Session) Judge(ctx context.Context, event *abi.Event) abi.Outcome {
	return s.ask(ctx, event, s.Hooks.Judge)
}

// Observe queues event for observers, even if ctx has ended.
func (s *Session) Observe(ctx context.Context, event *abi.Event) {
	derive.Fields(event, s.Home)
	if err := observe(ctx, event, s.Hooks); err != nil {
		s.Output.Emit(Warning{Text: err.Error()})
	}
}

func (s *Session) ask(ctx context.Context, event *abi.Event, hooks judgeFunc) abi.Outcome {
	derive.Fields(event, s.Home)
	outcome, err := ask(ctx, event, hooks)
	if ctx.Err() == nil && (err != nil || len(outcome.Hooks) > 0) {
		s.Output.Emit(Decided{Event: event.Name, Tool: event.ToolName, Outcome: outcome})
	}
	return outcome
}

type judgeFunc func(ctx context.Context, event []byte) (abi.Outcome, error)

// ask returns a failed block along with an error.
func ask(ctx context.Context, event *abi.Event, hooks judgeFunc) (outcome abi.Outcome, err error) {
	encoded, err := event.MarshalJSON()
	if err == nil {
		outcome, err = hooks(ctx, encoded)
	}
	if err != nil {
		refusal := abi.Verdict{Decision: abi.Block, Reason: err.Error()}
		outcome = abi.Outcome{Verdict: refusal, Failed: true, Hooks: outcome.Hooks}
	}
	return outcome, err
}

func observe(ctx context.Context, event *abi.Event, hooks engine.Dispatcher) error {
	encoded, err := event.MarshalJSON()
	if err == nil {
		err = hooks.Observe(context.WithoutCancel(ctx), encoded)
	}
	if err != nil {
		return fmt.Errorf("observers did not get %s: %w", event.Name, err)
	}
	return nil
}

// Refuses reports whether outcome blocks an event about which nobody can be asked.
func Refuses(outcome abi.Outcome) bool { return outcome.Decision.Stricter(abi.Allow) }

// Blocked says which hooks refused what, and why. The reason of a hook that failed names it already.
func Blocked(what string, outcome abi.Outcome) string {
	// An ask that nobody has answered becomes a block.
	decisive := outcome.Decision
	blocks := func(hook abi.HookResult) bool { return hook.Objects() && hook.Decision == abi.Block }
	if !slices.ContainsFunc(outcome.Hooks, blocks) {
		decisive = abi.Ask
	}
	var names []string
	for _, hook := range outcome.Hooks {
		if !hook.Observed && hook.Failure == "" && hook.Decision == decisive {
			names = append(names, hook.Name)
		}
	}
	who := " by a hook"
	if len(names) > 0 {
		who = " by hook " + strings.Join(names, ", ")
	} else if outcome.Failed {
		who = ""
	}
	if outcome.Decision == abi.Ask {
		who += " (it asks for approval, and there is nobody to ask)"
	}
	return fmt.Sprintf("%s was blocked%s: %s", what, who, cmp.Or(outcome.Reason, "no reason given"))
}
