package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/launcher"
)

func newInstallLettaSDKCommand() *cobra.Command {
	var (
		wrap                  bool
		output, config, model string
	)
	cmd := &cobra.Command{
		Use:   "letta-sdk [--wrap [-- COMMAND...]]",
		Short: "Write the launcher through which the Letta Code SDK starts this agent",
		Example: `  eval "$(agent install letta-sdk --model anthropic/claude-sonnet-5)"
  eval "$(agent install letta-sdk --wrap)"
  agent install letta-sdk --wrap --output bot/agent.cjs -- letta --backend local`,
		RunE: func(cmd *cobra.Command, command []string) error {
			say := func(text string) { cmd.PrintErrln(termtext.Line(text)) }
			if len(command) > 0 && !wrap {
				return usageError(errors.New("a command is only for --wrap (see agent install letta-sdk --help)"))
			}
			program, err := bridge.Program(false)
			if err != nil {
				return err
			}
			l := launcher.Launcher{Program: program}
			if config != "" {
				l.Flags = append(l.Flags, "--config", project.Resolve("", config))
			}
			if script, ok := strings.CutPrefix(model, "script:"); ok {
				model = "script:" + project.Resolve("", script)
			}
			if model != "" {
				l.Flags = append(l.Flags, "--model", model)
			}
			if wrap {
				var found bool
				if l.Wrapped, found = launcher.Locate(project.Resolve("", "."), command); !found {
					say("Warning: " + l.Wrapped[0] + " was not found here, so it must be on the bot's PATH. Or run this in the bot's folder, or name the command after --.")
				}
			}
			if output == "" {
				folders, err := dirs.Find(os.Getenv)
				if err != nil {
					return usageError(err)
				}
				output = l.DefaultPath(folders.Data)
			}
			if output, err = filepath.Abs(output); err == nil {
				err = l.Write(output)
			}
			if err != nil {
				return usageError(err)
			}
			quoted, err := syntax.Quote(output, syntax.LangBash)
			if err != nil {
				return err
			}
			if wrap {
				say("The launcher wraps " + strings.Join(l.Wrapped, " "))
			}
			say("Set this in the bot's environment. If the file is missing, the SDK silently runs Letta Code without your hooks.")
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "export LETTA_CLI_PATH="+quoted)
			return err
		},
	}
	cmd.Flags().BoolVar(&wrap, "wrap", false, "keep Letta Code as the agent, and add the hooks that it lacks")
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write, ending in .cjs (default: in your data folder)")
	cmd.Flags().StringVar(&config, "config", "", "make the agent use this configuration `file` alone")
	cmd.Flags().StringVar(&model, "model", "", "the agent's `model`; with --wrap, the one for goals' judges and hooks")
	return cmd
}
