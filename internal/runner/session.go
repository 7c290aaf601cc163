package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
)

// JudgeModelVariable names a model that judges goals in place of the session's.
const JudgeModelVariable = "AGENT_JUDGE_MODEL"

// SessionOptions is what differs between the agents that run in a session.
type SessionOptions struct {
	headless.Identity
	Agent headless.Agent
	// Output shows the session on standard output.
	Output headless.Output
	// Judge returns the model that judges goals in the next turn, or nil. An error ends that turn.
	Judge func() (goal.Model, error)
	// AllowCommands says that prompts are the operator's, or may act for them. Without it a prompt
	// is only text: it is never a command, and it neither takes up a goal nor steers one.
	AllowCommands bool
	// With, if set, returns what a goal keeps of the other program that takes its turns.
	With func() json.RawMessage
	// Resuming says that the session was made from the goal's own settings.
	Resuming bool
	// AskTimeout, if it is above zero, is how long a hook's ask waits for a person.
	AskTimeout *time.Duration

	// kept, if set, returns what a goal keeps of the run.
	kept func() (KeptOptions, permit.Restrictions)
}

// NewSession puts an agent under the hooks of a, with goals. Each turn follows the configuration as
// it then stands.
func NewSession(a *app.App, console *terminal.Console, o SessionOptions) (*headless.Session, *goal.Driver) {
	console.UseMasker(a.Masker)
	o.Home = dirs.Home(os.Getenv)
	session := headless.NewSession(headless.Options{
		Identity: o.Identity, Hooks: a, Agent: o.Agent, Output: headless.Outputs{console, denialLog{a}, o.Output},
	})
	if o.AskTimeout != nil && *o.AskTimeout > 0 {
		session.Await = func(ctx context.Context, event *abi.Event, outcome abi.Outcome) abi.Outcome {
			return a.Ask(ctx, app.Question{
				Event: *event, Outcome: outcome, Hooks: session.Hooks, Timeout: *o.AskTimeout, Tell: console.Warn,
			})
		}
	}

	settings := newGoalSettings(a)
	options := goalOptions(a, settings)
	options.BeforeGates = func(ctx context.Context) (done func()) {
		return a.AgentWorks(context.WithoutCancel(ctx), cmp.Or(session.ConversationID, session.SessionID))
	}
	options.TurnEnded = func(turn goal.TurnRecord) { console.Print("goal: " + turn.String()) }
	driver := goal.Attach(session, options)
	driver.Environ = func() []string { return append(options.Environ(), GoalMark(driver)) }
	driver.Adopt = func(origin goal.Origin) (json.RawMessage, error) {
		now := settings
		if o.kept != nil {
			now.Flags, now.Restrictions = o.kept()
		}
		if o.With != nil {
			now.With = o.With()
		}
		// What the goal's own session or agent goal resume drops, it drops on purpose.
		if !o.Resuming && origin.SessionID != driver.SessionID {
			if err := now.cover(origin); err != nil {
				return nil, err
			}
		}
		return json.Marshal(now)
	}

	if !o.AllowCommands {
		session.Commands, session.Continuer = nil, nil
	}
	session.BeforeTurn = func() (err error) {
		session.MaxStopBlocks = a.Config().MaxStopBlocks
		driver.Judge, err = o.Judge()
		return err
	}
	return session, driver
}
