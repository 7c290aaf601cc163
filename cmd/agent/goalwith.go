package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/bridge/with"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
)

// refuseRunnerFlags refuses the flags that only our own runner could honour.
func refuseRunnerFlags(cmd *cobra.Command, outputFormat string) (err error) {
	runners, everyones := new(cobra.Command), new(cobra.Command)
	new(runnerFlags).register(runners)
	new(appFlags).register(everyones)
	applies := []string{"model", "conversation", "agent", "agent-name", "ask-timeout"}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		name := flag.Name
		if runners.Flag(name) == nil || everyones.Flag(name) != nil || slices.Contains(applies, name) ||
			name == "output-format" && outputFormat == runner.Text {
			return
		}
		remedy := cmp.Or(withRemedies[name], "give the program its own flag for that, after --")
		err = cmp.Or(err, fmt.Errorf("--%s is for our own runner, and cannot apply under --with: %s", name, remedy))
	})
	return err
}

var withRemedies = map[string]string{
	"yolo": "write -- --dangerously-skip-permissions for Claude Code, " +
		"or -- --sandbox workspace-write for Codex",
	"allowedTools":             "write it after -- for Claude Code, or -- --sandbox workspace-write for Codex",
	"disallowedTools":          "write it after -- for Claude Code, or use a hook such as builtin:rules",
	"continue":                 "name the conversation with --conversation",
	"no-session-persistence":   "the goal resumes the program's session, so leave it out",
	"output-format":            "--json prints the goal, and agent conversation show --json its turns",
	"include-partial-messages": "leave it out",
	"protocol":                 "leave it out",
}

// resumeWith takes up what a goal has kept of the program that takes its turns, if there is one.
func (f *goalRunFlags) resumeWith(cmd *cobra.Command, report goal.Report, args []string) (err error) {
	f.with.Args = args
	f.with.Stored, err = runner.GoalWith(report)
	if f.with.Stored == nil && f.with.Reset {
		err = nil // damaged settings are what --reset-flags is for
	}
	if err == nil && f.with.Stored == nil && (len(args) > 0 || cmd.Flags().Changed("with")) {
		return errors.New("the goal runs with our own runner, which takes no --with and no flags after --: " +
			"to change that, set it again")
	}
	return err
}

// driveWith is drive for a goal whose turns another program takes.
func (f *goalRunFlags) driveWith(cmd *cobra.Command, start runner.StartGoal) error {
	err := cmp.Or(refuseEmpty(cmd, "with", "conversation", "agent"), refuseRunnerFlags(cmd, f.OutputFormat))
	if err != nil {
		return usageError(err)
	}
	f.with.Options = f.Options
	run, err := with.New(f.with)
	if err != nil {
		return usageError(err)
	}
	ctx, console := terminal.Attach(cmd.Context())
	explainer, err := runner.New(f.Options, console)
	if err != nil {
		return usageError(err)
	}
	cmd.SetErr(withStatusLine(console.Stderr))
	loaded := console.Loading()
	opened, err := f.open(cmd, run.AdjustApp)
	loaded()
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)
	if err := run.Use(opened); err != nil {
		return usageError(err)
	}
	result, report, err := run.Work(ctx, console, start)
	return f.finish(cmd, result, report, resultError(explainer, result), goalError(err))
}
