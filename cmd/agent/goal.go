package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/store"
)

func newGoalCommand() *cobra.Command {
	cmd := newGoalStatusCommand()
	cmd.Use, cmd.Short = "goal", "Keep the agent working until a judge finds a goal met"
	cmd.Example = "  agent goal set \"The tests pass\" --gate \"go test ./...\" --yolo\n" +
		"  agent goal status\n  agent goal pause"
	cmd.AddCommand(
		newGoalSetCommand(), newGoalResumeCommand(), newGoalStatusCommand(), newGoalListCommand(),
		newGoalAddCommand(), newGoalAcceptCommand(), newGoalWaitCommand(),
		newGoalChange("pause", "Stop work on a goal, at once, until it is resumed", goal.Pause{}),
		newGoalChange("clear", "End a goal for good", goal.Clear{}),
		newGoalChange("wake", "End a goal's wait", goal.Wake{}),
	)
	return cmd
}

// goalFlags are those of the commands that look at a goal, or change it from outside its run.
type goalFlags struct {
	appFlags
	conversation, agent string
	json                bool
}

func (f *goalFlags) register(cmd *cobra.Command) {
	f.appFlags.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.conversation, "conversation", "",
		"the goal of the conversation `ID`; the default is this project's current goal")
	flags.StringVar(&f.agent, "agent", "", "the agent `ID` whose conversation \"default\" is meant")
	flags.BoolVar(&f.json, "json", false, "print the goal as JSON")
}

// findGoal returns the goal that a command line names, or else the nearest.
func findGoal(cmd *cobra.Command, agent, conversation string) (report goal.Report, err error) {
	if err := refuseEmpty(cmd, "conversation"); err != nil {
		return report, err
	}
	err = withStore(cmd, "", func(s *store.Store) error {
		report, err = runner.FindGoal(cmd.Context(), s, agent, conversation)
		return err
	})
	if errors.Is(err, goal.ErrNoGoal) {
		err = fmt.Errorf("%w: agent goal list shows the others, and agent goal set starts one", err)
	}
	return report, goalError(err)
}

func goalError(err error) error {
	if _, ok := errors.AsType[runner.UsageError](err); ok || errors.Is(err, goal.ErrInvalid) {
		return usageError(err)
	}
	return err
}

func printGoal(cmd *cobra.Command, report goal.Report, asJSON bool) error {
	if asJSON {
		return printJSONLine(cmd.OutOrStdout(), report)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), termtext.Text(report.String()))
	return err
}

func newGoalStatusCommand() *cobra.Command {
	var f goalFlags
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show a goal: its state, what it has spent, its turns and the files that changed",
		Example: "  agent goal status\n  agent goal status --conversation release --json",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := findGoal(cmd, f.agent, f.conversation)
			switch {
			case errors.Is(err, goal.ErrNoGoal) && f.json:
				return printJSONLine(cmd.OutOrStdout(), map[string]string{"status": "none"})
			case errors.Is(err, goal.ErrNoGoal):
				_, err = fmt.Fprintln(cmd.OutOrStdout(), err)
			case err == nil:
				err = printGoal(cmd, report, f.json)
			}
			return err
		},
	}
	f.register(cmd)
	return cmd
}

func newGoalListCommand() *cobra.Command {
	var f goalFlags
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List every conversation's goal",
		Example: "  agent goal list\n  agent goal list --json",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withStore(cmd, "", func(s *store.Store) error {
				reports, err := runner.Goals(cmd.Context(), s)
				if err == nil && len(reports) == 0 && !f.json {
					warn(cmd, "there is no goal: agent goal set starts one")
				} else if err == nil {
					err = printGoals(cmd, reports, f.json)
				}
				return err
			})
		},
	}
	f.appFlags.register(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object a line")
	return cmd
}

func printGoals(cmd *cobra.Command, reports []goal.Report, asJSON bool) (err error) {
	if asJSON {
		for i := 0; err == nil && i < len(reports); i++ {
			err = printGoal(cmd, reports[i], true)
		}
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "CONVERSATION\tSTATUS\tTURNS\tCOST\tCHANGED\tGOAL")
	for _, r := range reports {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%d/%d\t%s\t%s\t%s\n", termtext.Line(r.ConversationID), r.State(),
			r.TurnsUsed, r.MaxTurns, strings.TrimPrefix(goal.DescribeCost(r.TotalCostUSD), "cost "),
			humanize.Time(r.Updated), excerpt(r.GoalText, 60))
	}
	return table.Flush()
}

// useGoalPolicy takes the goal's policy, except where a flag says otherwise.
func (f *appFlags) useGoalPolicy(cmd *cobra.Command, report goal.Report) error {
	policy, err := runner.GoalPolicy(report, f.policy)
	if cmd.Flags().Changed("trust-project") {
		policy.TrustProject = f.policy.TrustProject
	}
	variable, _ := app.Policy{}.Resolve(os.Getenv)
	ignored := variable.ConfigFile != "" && variable.ConfigFile != policy.ConfigFile
	if ignored && policy.Resolved && f.policy.ConfigFile == "" {
		warn(cmd, "the goal keeps its own configuration, whatever AGENT_CONFIG says: pass --config to change it")
	}
	f.policy = policy
	return err
}

// change applies input under the hooks that the goal runs with, so that its observers hear of it.
func (f *goalFlags) change(cmd *cobra.Command, input goal.Input) error {
	report, err := findGoal(cmd, f.agent, f.conversation)
	if err != nil {
		return err
	}
	if err := f.useGoalPolicy(cmd, report); err != nil {
		return err
	}
	// A fault in the configuration must not stand between a person and a pause.
	opened, err := f.open(cmd, func(o *app.Options) { o.KeepBroken = true })
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)
	report, err = runner.ChangeGoal(cmd.Context(), opened, report, input)
	if err != nil {
		return goalError(err)
	}
	return printGoal(cmd, report, f.json)
}

func newGoalChange(name, short string, input goal.Input) *cobra.Command {
	var f goalFlags
	cmd := &cobra.Command{
		Use:     name,
		Short:   short,
		Example: fmt.Sprintf("  agent goal %s\n  agent goal %[1]s --conversation release", name),
		Args:    usageArgs(cobra.NoArgs),
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.change(cmd, input) },
	}
	f.register(cmd)
	return cmd
}

func newGoalAddCommand() *cobra.Command {
	var f goalFlags
	var amend goal.Amend
	cmd := &cobra.Command{
		Use:     "add [CRITERION]",
		Short:   "Add a criterion, a gate or protected files to a goal, or change its budgets",
		Example: "  agent goal add \"The changelog mentions it\"\n  agent goal add --gate \"go vet ./...\" --turns 40",
		Args:    usageArgs(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(checkAmounts(cmd), checkQuoted(amend.Protect, args)); err != nil {
				return err
			}
			amend.Criteria = append(args, amend.Criteria...)
			return f.change(cmd, amend)
		},
	}
	f.register(cmd)
	registerBudget(cmd, &amend.Raise)
	registerConditions(cmd, &amend.Criteria, &amend.Gates, &amend.Protect)
	return cmd
}

func newGoalAcceptCommand() *cobra.Command {
	var f goalFlags
	cmd := &cobra.Command{
		Use:   "accept FILE...",
		Short: "Keep a change to files that a goal protects",
		Long: "Keep a change to protected files, which must stay as they are now. Name files, folders or globs\n" +
			"from the goal's folder, as agent goal status lists them.",
		Example: "  agent goal accept ci.sh\n  agent goal accept 'tests/**' --conversation release",
		Args:    usageArgs(cobra.MinimumNArgs(1)),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.change(cmd, goal.Accept{Globs: args}) },
	}
	f.register(cmd)
	return cmd
}

func newGoalWaitCommand() *cobra.Command {
	var f goalFlags
	var pid int
	var until string
	cmd := &cobra.Command{
		Use:     "wait",
		Short:   "Make a goal wait for a process or a time, without spending turns",
		Example: "  agent goal wait --pid 4242\n  agent goal wait --for 2h\n  agent goal wait --until \"2027-01-31 09:00\"",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			moment, err := parseMoment("--for or --until", until, +1)
			if err != nil {
				return err
			}
			var length time.Duration
			if !moment.IsZero() {
				length = time.Until(moment)
			}
			barrier, err := goal.NewBarrier(pid, length)
			if err != nil {
				return goalError(err)
			}
			return f.change(cmd, goal.Park{Barrier: barrier})
		},
	}
	f.register(cmd)
	cmd.Flags().IntVar(&pid, "pid", 0, "wait until the process with this `ID` ends, for 30m unless --for says otherwise")
	cmd.Flags().StringVar(&until, "for", "", "wait this `LONG`, such as 90m")
	cmd.Flags().StringVar(&until, "until", "", "wait until this local `TIME`")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	return cmd
}
