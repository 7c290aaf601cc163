package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/wrap"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
)

type wrapFlags struct {
	appFlags
	model, agentName string
}

func newWrapCommand() *cobra.Command {
	var flags wrapFlags
	cmd := &cobra.Command{
		Use:   "wrap -- COMMAND...",
		Short: "Stand between an SDK and Letta Code, and fire the hooks that it lacks",
		Long: `Relays stream-json between standard input and output and COMMAND, and fires SessionStart,
UserPromptSubmit, Stop and SessionEnd. agent install letta-sdk --wrap makes the SDK start it.`,
		Example: "  agent wrap -- letta --input-format stream-json --output-format stream-json --new",
		RunE:    flags.run,
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&flags.model, "model", "", "the `MODEL` for goals' judges and hooks, not for the wrapped agent (or set AGENT_MODEL)")
	cmd.Flags().StringVar(&flags.agentName, "agent-name", "", "the agent's `NAME` in events (or set AGENT_NAME)")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (f *wrapFlags) run(cmd *cobra.Command, command []string) error {
	ctx, console := terminal.Attach(cmd.Context())
	cmd.SetErr(withStatusLine(console.Stderr))
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	var model engine.Model
	loaded := console.Loading()
	opened, err := f.open(cmd, func(options *app.Options) {
		if f.model != "" {
			model = app.NewModel(os.Getenv, f.model, "")
		}
		options.Model, options.Source = model, lettahooks.Source(wrap.Events())
	})
	loaded()
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)

	relay, err := wrap.Start(ctx, wrap.Options{
		Command: command, Dir: dir, Environ: os.Environ(), SecretEnv: wrap.Prepare(opened),
		Stdin: os.Stdin, Stdout: console.Stdout, Stderr: os.Stderr, Warn: console.Warn,
	})
	if err == nil {
		session := headless.NewSession(headless.Options{
			Identity: relay.Identity(), Hooks: opened, Agent: relay, Output: headless.Outputs{relay, console},
			MaxStopBlocks: opened.Config().MaxStopBlocks, Commands: map[string]headless.Command{},
		})
		session.Home, session.AgentName = dirs.Home(os.Getenv), cmp.Or(f.agentName, os.Getenv("AGENT_NAME"))
		extendSession(session, opened, cmp.Or(model, app.NewModel(os.Getenv, "", opened.Config().Model)))
		// A signal does not cut the start short, so that SessionStart always precedes SessionEnd.
		session.Start(cmd.Context())
		session.End(ctx, terminal.EndReason(ctx, relay.Serve(ctx, session)))
		err = relay.Close()
	}
	switch exit, ended := errors.AsType[*wrap.ExitError](err); {
	case err == nil, ended && ctx.Err() != nil: // it was told to leave
		return nil
	case ended:
		return &exitError{status: exit.Status, err: err}
	}
	return usageError(err)
}
