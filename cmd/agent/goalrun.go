package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/bridge/with"
	"github.com/wasmhooks/wasmhooks/internal/runner"
)

// goalRunFlags are those of the commands that work on a goal until it stops.
type goalRunFlags struct {
	runnerFlags
	json bool
	with with.Options
}

func (f *goalRunFlags) register(cmd *cobra.Command) {
	f.runnerFlags.register(cmd)
	cmd.Flags().StringVar(&f.JudgeModel, "judge-model", "",
		"judge with this `MODEL`, and not the agent's (or set "+runner.JudgeModelVariable+")")
	cmd.Flags().StringVar(&f.with.Program, "with", "",
		"have the program `HOST`, claude-code or codex, take the turns; its own flags go after --")
	cmd.Flags().BoolVar(&f.json, "json", false, "print only the goal as it ends, as JSON")
}

const goalSetHelp = `Set a goal, and work until it is met (exit status 0) or pauses (4). It replaces the
conversation's goal.

A gate protects its own files from the agent:
  ./ci.sh, python3 check.py   that file, and the scripts that it runs if they are named like checks
  make test                   the makefile, and those that it includes
  npm test (pnpm, yarn, bun)  that script with its pre and post scripts, .npmrc and the test runner
  just, task, rake, tox, nox  the task file
  go test, pytest             nothing: name the tests with --protect

Globs keep out of .git, node_modules, .venv and caches unless they name them. A protected file's
content, permissions and link target all count. They are checked before and after the gates.

With --with, flags after -- go to the program on every turn, apart from those for its output, session
or folder, which are refused. A text that starts with a dash goes between two: -- "-x works" -- FLAGS.
If the program reaches a usage limit, the goal waits for the reset. If it crashes, is not logged in or
prints nothing for 2 minutes, the goal pauses.`

func newGoalSetCommand() *cobra.Command {
	var f goalRunFlags
	var spec goal.Spec
	cmd := &cobra.Command{
		Use:   "set TEXT [--with HOST [-- FLAGS...]]",
		Short: "Set a goal, and work until it is met or pauses",
		Long:  goalSetHelp,
		Example: "  agent goal set \"The tests pass\" --gate \"go test ./...\" " +
			"--allowedTools 'Edit,Write,Bash(go:*)'\n" +
			"  agent goal set \"docs/api.md covers every endpoint\" --conversation docs --turns 10 --time 1h\n" +
			"  agent goal set \"The tests pass\" --gate \"go test ./...\" --with codex -- --sandbox workspace-write",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("with") {
				args, f.with.Args = with.SplitText(args, cmd.ArgsLenAtDash())
			}
			spec.Text = strings.Join(args, " ")
			if err := cmp.Or(checkAmounts(cmd), checkQuoted(spec.Protect, args), goalError(spec.Check())); err != nil {
				return err
			}
			return f.drive(cmd, func(ctx context.Context, d *goal.Driver) (goal.Goal, error) {
				return d.Set(ctx, spec)
			})
		},
	}
	f.register(cmd)
	registerBudget(cmd, &spec.Budget)
	registerConditions(cmd, &spec.Criteria, &spec.Gates, &spec.Protect)
	cmd.Flags().DurationVar(&spec.GateTimeout, "gate-timeout", goal.DefaultGateTimeout, "fail a gate after this `TIME`")
	cmd.Flags().DurationVar(&spec.JudgeTimeout, "judge-timeout", goal.DefaultJudgeTimeout,
		"give the model judge this `TIME`")
	return cmd
}

func newGoalResumeCommand() *cobra.Command {
	var f goalRunFlags
	var resume goal.Resume
	cmd := &cobra.Command{
		Use:   "resume [-- FLAGS...]",
		Short: "Go on with a goal that is paused or was cut short",
		Long: "Go on with a goal. A bare resume resets a paused goal's budgets; --turns, --tokens, --time and\n" +
			"--cost raise them instead. A goal whose process died goes on from its last stored turn.\n\n" +
			"The goal keeps its hooks, server, trust, models and restrictions, and a flag replaces the one that it\n" +
			"names. It does not keep approvals: give --yolo or --allowedTools again. A goal that was set --with\n" +
			"another program goes on in that program's session, and takes its approvals after --.",
		Example: "  agent goal resume --yolo\n  agent goal resume --conversation docs --turns 40\n" +
			"  agent goal resume -- --sandbox workspace-write",
		Args: usageArgs(func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkAmounts(cmd); err != nil {
				return err
			}
			report, err := findGoal(cmd, f.Agent, f.Conversation)
			if err != nil {
				return err
			}
			if err := f.resumeWith(cmd, report, args); err != nil {
				return usageError(err)
			}
			if f.with.Reset {
				report.Settings = nil
			}
			if err := cmp.Or(f.ResumeGoal(report), f.useGoalPolicy(cmd, report)); err != nil {
				return usageError(err)
			}
			return f.drive(cmd, func(ctx context.Context, d *goal.Driver) (goal.Goal, error) {
				return d.Resume(ctx, resume)
			})
		},
	}
	f.register(cmd)
	registerBudget(cmd, &resume.Raise)
	cmd.Flags().BoolVar(&resume.Keep, "keep-budget", false, "go on counting from what was used")
	cmd.Flags().BoolVar(&f.with.Reset, "reset-flags", false,
		"forget the flags that the goal has kept, such as --server")
	return cmd
}

// drive works on the goal that start takes up, and prints it as it ends.
func (f *goalRunFlags) drive(cmd *cobra.Command, start runner.StartGoal) error {
	if f.json && f.OutputFormat != "" {
		return usageError(errors.New("--json prints the goal and --output-format the run: use one of them"))
	}
	if cmd.Flags().Changed("with") || f.with.Stored != nil {
		return f.driveWith(cmd, start)
	}
	f.Silent = f.json
	return f.run(cmd, func(ctx context.Context, r *runner.Runner) error {
		result, report, err := r.RunGoal(ctx, start)
		return f.finish(cmd, result, report, resultError(r, result), err)
	})
}

// finish prints the goal as it ends. ended is the error of the result, and err that of the report.
func (f *goalRunFlags) finish(cmd *cobra.Command, result headless.Result, report *goal.Report, ended, err error) error {
	if report == nil || err != nil || f.OutputFormat != "" && f.OutputFormat != runner.Text {
		return cmp.Or(ended, err)
	}
	err = printGoal(cmd, *report, f.json)
	if result.Stop == headless.GoalPaused && err == nil && !f.json && term.IsTerminal(int(os.Stdout.Fd())) {
		return &exitError{status: exitPaused} // the report just above says why
	}
	return cmp.Or(ended, err)
}
