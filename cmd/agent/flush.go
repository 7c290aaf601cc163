package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
)

func newFlushCommand() *cobra.Command {
	var flags appFlags
	var timeout time.Duration
	var discard string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "flush",
		Short: "Deliver the observed events that wait in the outbox",
		Long: "Deliver the events that wait for this configuration's observers, those that were set aside\n" +
			"included. The exit status is 1 while any event remains in the outbox.",
		Example: "  agent flush\n  agent flush --discard old-webhook",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opened, err := flags.open(cmd, func(o *app.Options) { o.HoldDeliveries = true })
			if err != nil {
				return err
			}
			defer closeApp(cmd, opened)
			if cmd.Flags().Changed("discard") {
				dropped, err := records.Discard(cmd.Context(), opened.Store(), discard)
				if err == nil {
					warn(cmd, "discarded "+english.Plural(int(dropped), "event", ""))
				}
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			slow := time.AfterFunc(5*time.Second, func() { warn(cmd, "still delivering, for at most "+timeout.String()+" in all") })
			flushed, err := records.Flush(ctx, opened.Store(), opened.Engine())
			if slow.Stop(); err == nil && asJSON {
				err = printJSONLine(cmd.OutOrStdout(), flushed)
			} else if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), describeFlush(flushed))
			}
			if err == nil && flushed.Remaining > 0 {
				err = fmt.Errorf("%s in the outbox", english.Plural(int(flushed.Remaining), "event remains", "events remain"))
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "give up after this `TIME`")
	cmd.Flags().StringVar(&discard, "discard", "", "deliver nothing, and drop the events of the hook with this `NAME` (or FILE:NAME)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func describeFlush(f records.Flushed) string {
	text := "Delivered " + english.Plural(int(f.Delivered), "event", "") + ".\n"
	if len(f.Stuck) > 0 {
		text += "Not delivered:\n" + describeQueues(f.Stuck)
	}
	if len(f.Orphaned) > 0 {
		text += "For hooks that are not configured here (flush in their own project, or with their --config):\n" + describeQueues(f.Orphaned)
	}
	return text
}
