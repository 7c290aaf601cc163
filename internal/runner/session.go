package runner

import (
	"cmp"
	"context"
	"os"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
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

	// kept is what a goal keeps of the flags, and resuming says that they came from one.
	kept     KeptOptions
	resuming bool
}

// NewSession puts an agent under the hooks of a, with goals. Each turn follows the configuration as
// it then stands.
func NewSession(a *app.App, console *terminal.Console, o SessionOptions) (*headless.Session, *goal.Driver) {
	console.UseMasker(a.Masker)
	o.Home = dirs.Home(os.Getenv)
	session := headless.NewSession(headless.Options{
		Identity: o.Identity, Hooks: a, Agent: o.Agent, Output: headless.Outputs{console, denialLog{a}, o.Output},
	})

	settings := newGoalSettings(a, o.kept)
	goals := goal.Options{
		Store: a.Store(), Hooks: goalHooks{a, settings}, Origin: goal.Origin{Settings: settings.encode()},
		Environ: func() []string { return environ.Without(a.Options().Environ, a.HiddenEnv()...) },
		BeforeGates: func(ctx context.Context) (done func()) {
			return a.AgentWorks(context.WithoutCancel(ctx), cmp.Or(session.ConversationID, session.SessionID))
		},
	}
	if !o.resuming {
		goals.MayResume = settings.cover
	}
	driver := goal.Attach(session, goals)

	session.BeforeTurn = func() (err error) {
		session.MaxStopBlocks = a.Config().MaxStopBlocks
		driver.Judge, err = o.Judge()
		return err
	}
	return session, driver
}
