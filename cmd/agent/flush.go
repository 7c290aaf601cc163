package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

func newFlushCommand() *cobra.Command {
	var flags appFlags
	var timeout time.Duration
	var discard string
	var asJSON, adopt bool
	cmd := &cobra.Command{
		Use:   "flush",
		Short: "Deliver the observed events that wait in the outbox",
		Long: "Deliver the events that this project has left for observers, those that were set aside included.\n" +
			"Without --config, --server or --trust-project, it uses the hooks of the runs that left them.\n" +
			"The exit status is 1 while any event remains in the outbox.",
		Example: "  agent flush\n  agent flush --discard old-webhook",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := app.DatabasePath(os.Getenv)
			if err != nil {
				return err
			}
			database := store.Lazy(path)
			defer func() { _ = database.Close() }() // it has no records to write
			if cmd.Flags().Changed("discard") {
				dropped, err := records.Discard(cmd.Context(), database, discard)
				if err == nil {
					warn(cmd, "discarded "+english.Plural(int(dropped), "event", ""))
				}
				return err
			}
			apps, err := openForFlush(cmd, &flags, database)
			for _, opened := range apps {
				defer closeApp(cmd, opened)
			}
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			slow := time.AfterFunc(5*time.Second, func() {
				warn(cmd, "still delivering, for at most "+timeout.String()+" in all")
			})
			flushed, err := records.Flush(ctx, database, enginesOf(apps), adopt)
			slow.Stop()
			if err == nil && asJSON {
				err = printJSONLine(cmd.OutOrStdout(), flushed)
			} else if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), describeFlush(flushed))
			}
			if err == nil && flushed.Remaining > 0 {
				warnOfProblems(apps)
				remain := english.Plural(int(flushed.Remaining), "event remains", "events remain")
				err = fmt.Errorf("%s in the outbox", remain)
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "give up after this `TIME`")
	cmd.Flags().StringVar(&discard, "discard", "",
		"deliver nothing, and drop the events of the hook with this `NAME` (or FILE:NAME)")
	cmd.Flags().BoolVar(&adopt, "adopt", false,
		"send all of this project's events with the secrets that are set now, even those of a second sender")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

// openForFlush opens the policy that the flags name. Without flags it opens those that left the
// events, and the usual one if other events wait. A policy that does not load is an error only if
// it was named and no event waits: otherwise the flush goes on, and lists what it could not deliver.
func openForFlush(cmd *cobra.Command, flags *appFlags, database *store.Store) (apps []*app.App, err error) {
	named := slices.ContainsFunc([]string{"config", "server", "trust-project"}, cmd.Flags().Changed)
	say := warnOnce(cmd)
	// A fault in one file must not hold up the hooks of another.
	adjust := func(o *app.Options) { o.HoldDeliveries, o.KeepBroken, o.Warn = true, !named, say }
	if !named {
		options := flags.options(cmd)
		adjust(&options)
		apps, err = app.OpenSenders(cmd.Context(), database, options)
		if err != nil {
			return nil, err
		}
	}
	covered, err := records.Covers(cmd.Context(), database, enginesOf(apps))
	if err != nil || covered && !named {
		return apps, err
	}
	usual, err := flags.open(cmd, adjust)
	if err == nil {
		return append(apps, usual), nil
	}
	if covered {
		return nil, err
	}
	say(err.Error())
	return apps, nil
}

// warnOnce is for several Apps, which may load the same files.
func warnOnce(cmd *cobra.Command) func(string) {
	var said sync.Map
	return func(message string) {
		if _, again := said.LoadOrStore(message, true); !again {
			warn(cmd, message)
		}
	}
}

func warnOfProblems(apps []*app.App) {
	for _, opened := range apps {
		for _, problem := range opened.Problems() {
			opened.Options().Warn(problem.Error())
		}
	}
}

func enginesOf(apps []*app.App) (engines []*engine.Engine) {
	for _, opened := range apps {
		engines = append(engines, opened.Engine())
	}
	return engines
}

func describeFlush(f records.Flushed) string {
	text := "Delivered " + english.Plural(int(f.Delivered), "event", "") + ".\n"
	if len(f.Stuck) > 0 {
		text += "Not delivered:\n" + describeQueues(f.Stuck)
	}
	if f.Withheld {
		text += "Some were sent with other secrets than are set now, and may be another sender's. Flush with theirs;\n" +
			"or, if those were replaced, set the new ones and run agent flush --adopt.\n"
	}
	if len(f.Orphaned) > 0 {
		text += "For hooks that are not configured here (flush in their own project, or with their --config):\n" +
			describeQueues(f.Orphaned)
	}
	return text
}
