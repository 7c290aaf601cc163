package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/wrap"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
)

type wrapFlags struct {
	appFlags
	wrap.Flags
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
	cmd.Flags().StringVar(&flags.Model, "model", "",
		"the `MODEL` for goals' judges and hooks, not for the wrapped agent (or set AGENT_MODEL)")
	cmd.Flags().StringVar(&flags.AgentName, "agent-name", "", "the agent's `NAME` in events (or set AGENT_NAME)")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (f *wrapFlags) run(cmd *cobra.Command, command []string) error {
	ctx, console := terminal.Attach(cmd.Context())
	cmd.SetErr(withStatusLine(console.Stderr))
	loaded := console.Loading()
	opened, err := f.open(cmd, func(options *app.Options) {
		if f.Model != "" {
			options.Model = app.NewModel(os.Getenv, f.Model, "")
		}
		options.Source, options.NoToolEvents = lettahooks.Source(wrap.Events()), true
	})
	loaded()
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)

	f.Command = command
	err = wrap.Run(ctx, opened, console, f.Flags)
	switch exit, ended := errors.AsType[*wrap.ExitError](err); {
	case err == nil, ended && ctx.Err() != nil: // it was told to leave
		return nil
	case ended:
		return &exitError{status: exit.Status, err: err}
	}
	return usageError(err)
}
