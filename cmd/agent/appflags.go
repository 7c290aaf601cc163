package main

import (
	"context"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/remote"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// appFlags are the flags of every command that runs hooks.
type appFlags struct{ policy app.Policy }

func (f *appFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.policy.ConfigFile, "config", "", "read this `FILE` in place of the user's and the project's "+
		"agent.toml (or set AGENT_CONFIG); hooks in Letta's settings still load")
	flags.BoolVar(&f.policy.TrustProject, "trust-project", false, "trust the project's agent.toml for this run, as in CI")
	flags.BoolVar(&f.policy.NoSandbox, "no-sandbox", false, "run commands, gates and hooks' commands with all your rights")
	flags.StringVar(&f.policy.Server, "server", "",
		"also ask the agent serve at this `URL` (or set AGENT_SERVER), with the token in AGENT_TOKEN")
}

func (f *appFlags) options(cmd *cobra.Command) app.Options {
	return app.Options{
		Policy: f.policy, Environ: os.Environ(),
		Source: lettahooks.Source(lettahooks.Events()), Warn: func(message string) { warn(cmd, message) },
	}
}

// open opens the App for a command. adjust, if it is not nil, changes the options first.
func (f *appFlags) open(cmd *cobra.Command, adjust func(*app.Options)) (*app.App, error) {
	if err := refuseEmpty(cmd, "config", "server"); err != nil {
		return nil, err
	}
	options := f.options(cmd)
	if adjust != nil {
		adjust(&options)
	}
	defer showWait(cmd, "Loading hooks (a new module is compiled once)")()
	opened, err := app.Open(cmd.Context(), options)
	if err != nil {
		return nil, usageError(err)
	}
	return opened, nil
}

// refuseEmpty keeps --config "$UNSET" from quietly meaning no policy.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return usageError(fmt.Errorf("--%s is empty: give it a value, or leave it out", name))
		}
	}
	return nil
}

// closeApp gives observers their time, and hands what is left to the resident process.
func closeApp(cmd *cobra.Command, opened *app.App) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), engine.ExitWait)
	defer cancel()
	left, err := opened.Close(ctx)
	if err != nil {
		warn(cmd, err.Error())
	}
	if left > 0 {
		who := "the resident process goes on trying"
		if resident.HandOver(opened.Options().Policy) != nil {
			who = "the next run or agent flush delivers what waits"
		}
		warn(cmd, english.Plural(left, "observed event still waits", "observed events still wait")+" in the outbox: "+who)
	}
}

// serverClient returns a client of the server at address, with the token in the environment.
func serverClient(address string) (*remote.Client, error) {
	client, err := remote.New(address, os.Getenv(config.TokenVariable))
	if err != nil {
		return nil, usageError(err)
	}
	return client, nil
}

func warn(cmd *cobra.Command, message string) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "agent:", termtext.Text(mask.Masker{}.Text(message)))
}

// usageArgs makes a wrong number of arguments a usage error.
func usageArgs(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return cmd.FlagErrorFunc()(cmd, err)
		}
		return nil
	}
}

// noArgs is for a command that people try with a file's name.
func noArgs(hint string) cobra.PositionalArgs {
	return usageArgs(func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected argument %q: %s", args[0], hint)
		}
		return nil
	})
}
