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
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
	"github.com/wasmhooks/wasmhooks/store"
)

type replayFlags struct {
	recordFlags
	app    appFlags
	filter filterFlags
	check  bool
	counts map[records.Result]int
}

func newReplayCommand() *cobra.Command {
	f := replayFlags{counts: map[records.Result]int{}}
	cmd := &cobra.Command{
		Use:   "replay [ID]",
		Short: "Run recorded decisions again, with no outside effects",
		Long: "Run one decision again from its record, or run the whole log through a policy and list the\n" +
			"verdicts that would change. Hooks get the recorded replies, time and randomness.",
		Example: "  agent replay 42\n  agent replay --config stricter.toml --since 7d",
		Args:    usageArgs(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, err := f.filter.filter(f.tenant)
			if err != nil {
				return err
			}
			err = withStore(cmd, f.database, func(s *store.Store) error {
				if len(args) == 1 {
					return f.replayOne(cmd, s, args[0])
				}
				return f.replayAll(cmd, s, filter)
			})
			if err == nil && f.check && f.counts[records.Changed] > 0 {
				return errors.New(english.Plural(f.counts[records.Changed], "verdict", "") + " would change")
			}
			return err
		},
	}
	f.register(cmd)
	f.app.register(cmd)
	f.filter.register(cmd)
	cmd.Flags().BoolVar(&f.check, "check", false, "exit 1 if a verdict would change")
	return cmd
}

func (f *replayFlags) replayOne(cmd *cobra.Command, s *store.Store, id string) error {
	entry, err := records.Find(cmd.Context(), s, f.tenant, id)
	if err != nil {
		return err
	}
	origin := config.Options{File: f.app.policy.ConfigFile, Getenv: os.Getenv, TrustProject: f.app.policy.TrustProject, Source: lettahooks.Source(lettahooks.Events())(f.app.options(cmd))}
	if !cmd.Flags().Changed("config") {
		if origin, err = records.Origin(entry, origin); err != nil {
			return usageError(err)
		}
	}
	opened, err := f.app.open(cmd, func(o *app.Options) { o.Ephemeral, o.ConfigFile, o.Dir = true, origin.File, origin.Dir })
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)
	return f.replay(cmd, opened.Engine(), entry, true)
}

func (f *replayFlags) replayAll(cmd *cobra.Command, s *store.Store, filter store.Filter) error {
	opened, err := f.app.open(cmd, func(o *app.Options) { o.Ephemeral = true })
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)
	policy, loaded, named := opened.Engine(), opened.Config(), cmd.Flags().Changed("config")
	total, foreign := 0, 0
	for entry, err := range records.Read(cmd.Context(), s, filter, false) {
		if err == nil && !named && !records.MadeUnder(entry, loaded) {
			foreign++
			continue
		} else if err == nil {
			err = f.replay(cmd, policy, entry, false)
		}
		if err != nil {
			return err
		}
		if total++; total%50_000 == 0 {
			warn(cmd, fmt.Sprintf("replayed %d decisions so far", total))
		}
	}
	if foreign > 0 {
		warn(cmd, "left out "+english.Plural(foreign, "decision", "")+" of other configurations: --config FILE replays them all")
	}
	out := cmd.OutOrStdout()
	if f.json {
		out = cmd.ErrOrStderr()
	}
	_, err = fmt.Fprintf(out, "%s: %d changed, %d reworded, %d the same, %d not comparable\n", english.Plural(total, "decision", ""),
		f.counts[records.Changed], f.counts[records.Reworded], f.counts[records.Same], f.counts[records.NotComparable])
	return err
}

// replay prints an entry that was asked for by its ID, or whose verdict may have changed.
func (f *replayFlags) replay(cmd *cobra.Command, policy *engine.Engine, entry *store.Entry, asked bool) error {
	c, err := records.Replay(cmd.Context(), policy, entry)
	if err != nil {
		return err
	}
	f.counts[c.Result]++
	switch {
	case !asked && (c.Result == records.Same || c.Result == records.Reworded):
		return nil
	case f.json:
		return printJSONLine(cmd.OutOrStdout(), c)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), describeComparison(entry, &c))
	return err
}

func describeComparison(entry *store.Entry, c *records.Comparison) string {
	was := outcomeWord(&c.Recorded)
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
	if len(c.Rebuilt) > 0 {
		text += "        another module than the recorded one: " + termtext.Line(strings.Join(c.Rebuilt, ", ")) + "\n"
	}
	return text
}
