package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
	"github.com/wasmhooks/wasmhooks/provider"
)

// goalRunFlags are those of the commands that work on a goal until it stops.
type goalRunFlags struct {
	runnerFlags
	judgeModel string
	json       bool
}

func (f *goalRunFlags) register(cmd *cobra.Command) {
	f.runnerFlags.register(cmd)
	cmd.Flags().StringVar(&f.judgeModel, "judge-model", "", "judge with this `MODEL`, and not the agent's (or set "+app.JudgeModelVariable+")")
	cmd.Flags().BoolVar(&f.json, "json", false, "print only the goal as it ends, as JSON")
}

func registerBudget(cmd *cobra.Command, budget *goal.Budget) {
	flags := cmd.Flags()
	flags.IntVar(&budget.Turns, "turns", 0, "pause after `N` turns (20 for a new goal)")
	flags.Int64Var(&budget.Tokens, "tokens", 0, "pause after `N` tokens, the judge's included")
	flags.DurationVar(&budget.Time, "time", 0, "pause after this much working `TIME`, such as 2h")
}

func registerConditions(cmd *cobra.Command, criteria, gates *[]string) {
	cmd.Flags().StringArrayVar(criteria, "criterion", nil, "also require this `TEXT`; may be repeated")
	cmd.Flags().StringArrayVar(gates, "gate", nil, "require this shell `COMMAND` to succeed after each turn; may be repeated")
}

// checkAmounts refuses a zero, which a goal would take for its default.
func checkAmounts(cmd *cobra.Command) error {
	for _, name := range []string{"turns", "tokens", "time", "gate-timeout", "judge-timeout"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed {
			if text := flag.Value.String(); text == "0" || text == "0s" || strings.HasPrefix(text, "-") {
				return usageError(fmt.Errorf("--%s must be above zero", name))
			}
		}
	}
	return nil
}

func newGoalSetCommand() *cobra.Command {
	var f goalRunFlags
	var spec goal.Spec
	cmd := &cobra.Command{
		Use:   "set TEXT",
		Short: "Set a goal, and work until it is met or pauses",
		Long:  "Set a goal, and work until it is met (exit status 0) or pauses (4). It replaces the conversation's goal.",
		Example: "  agent goal set \"The tests pass\" --gate \"go test ./...\" --allowedTools 'Edit,Bash(go:*)'\n" +
			"  agent goal set \"docs/api.md covers every endpoint\" --conversation docs --turns 10 --time 1h",
		RunE: func(cmd *cobra.Command, args []string) error {
			spec.Text = strings.Join(args, " ")
			if err := cmp.Or(checkAmounts(cmd), goalError(spec.Check())); err != nil {
				return err
			}
			return f.drive(cmd, func(ctx context.Context, d *goal.Driver) (goal.Goal, error) { return d.Set(ctx, spec) })
		},
	}
	f.register(cmd)
	registerBudget(cmd, &spec.Budget)
	registerConditions(cmd, &spec.Criteria, &spec.Gates)
	cmd.Flags().DurationVar(&spec.GateTimeout, "gate-timeout", goal.DefaultGateTimeout, "fail a gate after this `TIME`")
	cmd.Flags().DurationVar(&spec.JudgeTimeout, "judge-timeout", goal.DefaultJudgeTimeout, "give the model judge this `TIME`")
	return cmd
}

func newGoalResumeCommand() *cobra.Command {
	var f goalRunFlags
	var resume goal.Resume
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Go on with a goal that is paused or was cut short",
		Long: "Go on with a goal. A bare resume resets a paused goal's budgets; --turns, --tokens and --time raise\n" +
			"them instead. A goal whose process died goes on from its last stored turn.",
		Example: "  agent goal resume --yolo\n  agent goal resume --conversation docs --turns 40",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkAmounts(cmd); err != nil {
				return err
			}
			report, err := findGoal(cmd, f.Agent, f.Conversation)
			if err != nil {
				return err
			}
			if !report.BelongsTo(".") {
				return usageError(fmt.Errorf("the goal was set in %q: resume it from there", report.Dir))
			}
			// Leaving out --config must not quietly drop the goal's policy.
			if !cmd.Flags().Changed("config") {
				f.policy.ConfigFile = report.ConfigFile
			}
			f.Continue, f.Conversation = false, report.Conversation()
			f.Agent = cmp.Or(f.Agent, report.AgentID)
			return f.drive(cmd, func(ctx context.Context, d *goal.Driver) (goal.Goal, error) { return d.Resume(ctx, resume) })
		},
	}
	f.register(cmd)
	registerBudget(cmd, &resume.Raise)
	cmd.Flags().BoolVar(&resume.Keep, "keep-budget", false, "go on counting from what was used")
	return cmd
}

// drive runs a session whose one prompt is start, and prints the goal as it ends.
func (f *goalRunFlags) drive(cmd *cobra.Command, start func(context.Context, *goal.Driver) (goal.Goal, error)) error {
	if f.json && f.OutputFormat != "" {
		return usageError(errors.New("--json prints the goal and --output-format the run: use one of them"))
	}
	var driver *goal.Driver
	started := false
	prepare := func(session *headless.Session, _ *app.App) (err error) {
		driver = goal.Attached(session)
		if spec := cmp.Or(f.judgeModel, os.Getenv(app.JudgeModelVariable)); spec != "" {
			if driver.Judge, err = provider.Open(spec, os.Getenv); err != nil {
				return usageError(fmt.Errorf("the judge's model: %w", err))
			}
		}
		if outputs, ok := session.Output.(headless.Outputs); ok && f.json {
			session.Output = slices.DeleteFunc(outputs, func(output headless.Output) bool {
				_, isStderr := output.(*terminal.Console)
				return !isStderr
			})
		}
		session.Commands["goal"] = func(ctx context.Context, _ string) (headless.Answer, error) {
			_, err := start(ctx, driver)
			started = err == nil
			return headless.Answer{Continues: started}, goalError(err)
		}
		return nil
	}
	return f.run(cmd, prepare, func(ctx context.Context, r *runner.Runner) error {
		ended := resultError(r.Once(ctx, headless.Prompt{Text: "/goal"}))
		if !started || f.OutputFormat != "" && f.OutputFormat != "text" {
			return ended
		}
		report, err := goal.Describe(context.WithoutCancel(ctx), driver.Store, driver.Conversation)
		if err == nil {
			err = printGoal(cmd, report, f.json)
		}
		if exit, ok := errors.AsType[*exitError](ended); ok && exit.status == exitPaused && err == nil && !f.json && term.IsTerminal(int(os.Stdout.Fd())) {
			exit.err = nil // the report just above says why
		}
		return cmp.Or(ended, err)
	})
}
