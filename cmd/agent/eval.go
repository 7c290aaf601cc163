package main

import (
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app"
)

func newEvalCommand() *cobra.Command {
	var flags appFlags
	cmd := &cobra.Command{
		Use:   "eval",
		Short: "Judge events from stdin, and print an outcome for each",
		Long: `Reads one JSON event a line and prints one JSON outcome a line, as they come.
Every matching hook runs, observers too. State is kept in memory, and nothing is recorded.
The exit status is 0 whatever the verdicts.`,
		Example: `  echo '{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git reset --hard"}}' | agent eval
  agent eval --config new.toml < events.jsonl`,
		Args: noArgs("events come on stdin, and a policy with --config"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opened, err := flags.open(cmd, func(options *app.Options) { options.Ephemeral = true })
			if err != nil {
				return err
			}
			defer closeApp(cmd, opened)
			return opened.Eval(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	flags.register(cmd)
	return cmd
}
