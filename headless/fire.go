package headless

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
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
	encoded, err := s.encode(event)
	if err == nil {
		err = s.Hooks.Observe(context.WithoutCancel(ctx), encoded)
	}
	if err != nil {
		s.Output.Emit(Warning{Text: fmt.Sprintf("observers did not get %s: %v", event.Name, err)})
	}
}

func (s *Session) encode(event *abi.Event) ([]byte, error) {
	derive.Fields(event, s.Home)
	return event.MarshalJSON()
}

func (s *Session) ask(ctx context.Context, event *abi.Event, hooks func(context.Context, []byte) (abi.Outcome, error)) abi.Outcome {
	var outcome abi.Outcome
	encoded, err := s.encode(event)
	if err == nil {
		outcome, err = hooks(ctx, encoded)
	}
	if err != nil {
		outcome = abi.Outcome{Verdict: abi.Verdict{Decision: abi.Block, Reason: err.Error()}, Failed: true, Hooks: outcome.Hooks}
	}
	if ctx.Err() == nil && (err != nil || len(outcome.Hooks) > 0) {
		s.Output.Emit(Decided{Event: event.Name, Tool: event.ToolName, Outcome: outcome})
	}
	return outcome
}

// Refuses reports whether outcome blocks an event about which nobody can be asked.
func Refuses(outcome abi.Outcome) bool { return outcome.Decision.Stricter(abi.Allow) }

// Blocked says which hooks refused what, and why. The reason of a hook that failed names it already.
func Blocked(what string, outcome abi.Outcome) string {
	var names []string
	for _, hook := range outcome.Hooks {
		if !hook.Observed && hook.Failure == "" && hook.Decision == outcome.Decision {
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
