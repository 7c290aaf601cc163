package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

type replayFlags struct {
	recordFlags
	app    appFlags
	filter filterFlags
	check  bool
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay [ID]",
		Short: "Run recorded decisions again, with no outside effects",
		Long: "Run one decision again from its record, or run the whole log through a policy and list the\n" +
			"verdicts that would change. Hooks get the recorded replies, time and randomness.",
		Example: "  agent replay 42\n  agent replay --config stricter.toml --since 7d",
		Args:    usageArgs(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, err := f.filter.filter()
			if err != nil {
				return err
			}
			return f.withRecords(cmd, func(s *store.Store) error {
				if len(args) == 1 {
					return f.replayOne(cmd, s, args[0])
				}
				if err := f.scope(cmd, s, &filter); err != nil {
					return err
				}
				return f.replayAll(cmd, s, filter)
			})
		},
	}
	f.register(cmd)
	f.app.register(cmd)
	f.filter.register(cmd)
	cmd.Flags().BoolVar(&f.check, "check", false, "exit 1 if a verdict would change, or if there is none to compare")
	return cmd
}

// open loads the policy that --config names, or else the tenant's, or else the one that loads here.
func (f *replayFlags) open(cmd *cobra.Command, s *store.Store, adjust func(*app.Options)) (*records.Policy, error) {
	named := cmd.Flags().Changed("config")
	if f.tenant != "" && !named {
		defer showWait(cmd, "Loading the tenant's hooks")()
		policy, err := server.ReplayPolicy(cmd.Context(), s, f.tenantID)
		return policy, refusalAsUsage(err)
	}
	opened, err := f.app.open(cmd, adjust)
	if err != nil {
		return nil, err
	}
	loaded := opened.Config()
	covers := func(entry *store.Entry) bool { return named || records.MadeUnder(entry, loaded) }
	return &records.Policy{Engine: opened.Engine(), Covers: covers, Close: func() { closeApp(cmd, opened) }}, nil
}

func (f *replayFlags) replayOne(cmd *cobra.Command, s *store.Store, id string) error {
	found, err := records.Find(cmd.Context(), s, f.tenantID, id)
	if err != nil {
		return err
	}
	entry := &found[0]
	origin := config.Options{
		File: f.app.policy.ConfigFile, Getenv: os.Getenv, TrustProject: f.app.policy.TrustProject,
		Source: lettahooks.Source(lettahooks.Events())(nil),
	}
	if !cmd.Flags().Changed("config") {
		origin, err = records.Origin(entry, origin)
		if err != nil {
			return usageError(err)
		}
	}
	policy, err := f.open(cmd, s, func(o *app.Options) {
		o.Ephemeral, o.ConfigFile, o.Dir = true, origin.File, origin.Dir
	})
	if err != nil {
		return err
	}
	defer policy.Close()
	if f.tenant != "" && !policy.Covers(entry) {
		return usageError(fmt.Errorf("decision %d was made with the operator's hooks: %s", entry.ID, operatorRemedy))
	}
	c, err := policy.Replay(cmd.Context(), entry)
	if err != nil {
		return err
	}
	if err := f.print(cmd, c); err != nil {
		return err
	}
	switch {
	case f.check && c.Result == records.Changed:
		return errors.New("1 verdict would change")
	case f.check && c.Result == records.NotComparable:
		return errors.New("--check had no verdict to compare")
	}
	return nil
}

const operatorRemedy = "set AGENT_CONFIG to the operator's file"

func (f *replayFlags) replayAll(cmd *cobra.Command, s *store.Store, filter store.Filter) error {
	policy, err := f.open(cmd, s, func(o *app.Options) { o.Ephemeral = true })
	if err != nil {
		return err
	}
	defer policy.Close()
	done := showWait(cmd, "Replaying the log")
	tally, err := policy.ReplayAll(cmd.Context(), s, filter, func(c *records.Comparison) error {
		done()
		return f.print(cmd, c)
	})
	done()
	if err != nil {
		return err
	}
	if n := tally[records.LeftOut]; n > 0 {
		remedy := "--config FILE replays them all"
		if f.tenant != "" {
			remedy = operatorRemedy
		}
		warn(cmd, "left out "+english.Plural(n, "decision", "")+" of other configurations: "+remedy)
	}
	out := cmd.OutOrStdout()
	if f.json {
		out = cmd.ErrOrStderr()
	}
	_, err = fmt.Fprintf(out, "%s: %d changed, %d reworded, %d the same, %d not comparable\n",
		english.Plural(tally.Compared()+tally[records.NotComparable], "decision", ""),
		tally[records.Changed], tally[records.Reworded], tally[records.Same], tally[records.NotComparable])
	switch {
	case err != nil || !f.check:
		return err
	case tally[records.Changed] > 0:
		return errors.New(english.Plural(tally[records.Changed], "verdict", "") + " would change")
	case tally.Compared() == 0:
		return errors.New("--check had no verdict to compare: agent log with the same flags shows what is recorded")
	}
	return nil
}

func (f *replayFlags) print(cmd *cobra.Command, c *records.Comparison) error {
	if f.json {
		return printJSONLine(cmd.OutOrStdout(), c)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), describeComparison(c))
	return err
}

func describeComparison(c *records.Comparison) string {
	entry, was := c.Entry, outcomeWord(&c.Recorded)
	var text string
	switch c.Result {
	case records.NotComparable:
		return headline(entry, "not comparable") + "\n        " + excerpt(c.Why, 300) + "\n"
	case records.Same:
		text = headline(entry, "same: "+was) + "\n" + objections(c.Replayed, "")
	default:
		text = headline(entry, fmt.Sprintf("%s: %s -> %s", c.Result, was, outcomeWord(c.Replayed))) + "\n" +
			objections(&c.Recorded, "was  ") + objections(c.Replayed, "now  ")
	}
	if len(c.Repeated) > 0 {
		text += "        not run again, so the recorded answer stands: " + termtext.Line(strings.Join(c.Repeated, ", ")) + "\n"
	}
	if len(c.Rebuilt) > 0 {
		text += "        another module than the recorded one: " + termtext.Line(strings.Join(c.Rebuilt, ", ")) + "\n"
	}
	return text
}
