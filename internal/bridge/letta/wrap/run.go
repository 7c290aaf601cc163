package wrap

import (
	"cmp"
	"context"
	"os"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
)

// Flags is the command line of agent wrap.
type Flags struct {
	Command          []string
	Model, AgentName string
}

// Run relays between the process's standard streams and the command, under the hooks of a, until
// one of them or ctx ends.
func Run(ctx context.Context, a *app.App, console *terminal.Console, flags Flags) error {
	relay, err := Start(ctx, Options{
		Command: flags.Command, Dir: a.Options().Dir, Environ: os.Environ(), SecretEnv: Prepare(a),
		Stdin: os.Stdin, Stdout: console.Stdout, Stderr: os.Stderr, Warn: console.Warn,
	})
	if err != nil {
		return err
	}
	identity := relay.Identity()
	identity.AgentName = cmp.Or(flags.AgentName, os.Getenv("AGENT_NAME"))
	judge := app.FollowModel(os.Getenv, func() string { return a.Config().Model })
	if spec := cmp.Or(os.Getenv(runner.JudgeModelVariable), flags.Model); spec != "" {
		judge = app.NewModel(os.Getenv, spec, "")
	}
	session, _ := runner.NewSession(a, console, runner.SessionOptions{
		Identity: identity, Agent: relay, Output: relay,
		Judge: func() (goal.Model, error) {
			if !judge.Named() {
				return nil, nil
			}
			return judge, nil
		},
	})
	// A signal does not cut the start short, so that SessionStart always precedes SessionEnd.
	session.Start(context.WithoutCancel(ctx))
	session.End(ctx, terminal.EndReason(ctx, relay.Serve(ctx, session)))
	return relay.Close()
}
