package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

type logFlags struct {
	recordFlags
	filter         filterFlags
	last           int
	follow, outbox bool
}

func newLogCommand() *cobra.Command {
	var f logFlags
	cmd := &cobra.Command{
		Use:   "log [ID]",
		Short: "Show what hooks decided, and what waits in the outbox",
		Example: "  agent log\n  agent log --decision block --since 1d\n  agent log --follow --json\n" +
			"  agent log 42      # one decision in full, by its number or its event_id\n  agent log --outbox",
		Args: usageArgs(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, err := f.filter.filter(f.tenant)
			if err != nil {
				return err
			}
			if filter.Limit = f.last; f.last < 0 {
				return usageError(errors.New("--limit is negative: 0 shows everything"))
			}
			// A script that asks for JSON must not get a part and take it for the whole.
			if f.json && !f.follow && !cmd.Flags().Changed("limit") {
				filter.Limit = 0
			}
			return withStore(cmd, f.database, func(s *store.Store) error {
				switch {
				case len(args) == 1:
					return f.showOne(cmd, s, args[0])
				case f.outbox:
					return f.showOutbox(cmd, s)
				}
				return f.showTimeline(cmd, s, filter)
			})
		},
	}
	f.register(cmd)
	f.filter.register(cmd)
	flags := cmd.Flags()
	flags.IntVarP(&f.last, "limit", "n", 50, "show the last `N` decisions; 0, the default with --json, shows all")
	flags.BoolVarP(&f.follow, "follow", "f", false, "keep showing new decisions")
	flags.BoolVar(&f.outbox, "outbox", false, "show only the outbox")
	// The log is one for all of a user's configurations, but a script may pass this to every command.
	flags.String("config", "", "")
	_ = flags.MarkHidden("config")
	cmd.AddCommand(newLogLimitsCommand())
	return cmd
}

func (f *logFlags) showOne(cmd *cobra.Command, s *store.Store, id string) error {
	entry, err := records.Find(cmd.Context(), s, f.tenant, id)
	if err != nil {
		return err
	}
	if f.json {
		return printJSONLine(cmd.OutOrStdout(), entry)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), describeEntry(entry))
	return err
}

func (f *logFlags) showOutbox(cmd *cobra.Command, s *store.Store) error {
	queues, err := s.Queues(cmd.Context(), f.tenant)
	if err == nil && !f.json {
		_, err = io.WriteString(cmd.OutOrStdout(), cmp.Or(describeQueues(queues), "The outbox is empty.\n"))
	}
	for i := 0; f.json && err == nil && i < len(queues); i++ {
		err = printJSONLine(cmd.OutOrStdout(), queues[i])
	}
	return err
}

func (f *logFlags) showTimeline(cmd *cobra.Command, s *store.Store, filter store.Filter) error {
	out, shown := cmd.OutOrStdout(), 0
	found := func() {}
	if !f.follow {
		found = showWait(cmd, "searching the log")
	}
	defer found()
	for entry, err := range records.Read(cmd.Context(), s, filter, f.follow) {
		found()
		if shown++; err == nil && f.json {
			err = printJSONLine(out, entry)
		} else if err == nil {
			_, err = io.WriteString(out, timelineEntry(entry))
		}
		if err != nil {
			return err
		}
	}
	if found(); f.follow {
		return nil
	}
	usage, err := s.Usage(cmd.Context(), f.tenant)
	if err != nil {
		return err
	}
	switch {
	case shown == 0 && usage.LogBytes == 0:
		warn(cmd, "no decision has been recorded yet (agent eval records none)")
	case shown == 0:
		warn(cmd, "no decision matches")
	case shown == filter.Limit && !cmd.Flags().Changed("limit"):
		warn(cmd, fmt.Sprintf("these are the last %d decisions: -n 0 shows all", shown))
	}
	if usage.LogLost > 0 {
		warn(cmd, english.Plural(int(usage.LogLost), "decision was", "decisions were")+" not recorded, because the database fell behind")
	}
	queues, err := s.Queues(cmd.Context(), f.tenant)
	if err == nil && len(queues) > 0 {
		if f.json {
			out = cmd.ErrOrStderr()
		}
		_, err = fmt.Fprint(out, "\nOutbox\n", describeQueues(queues))
	}
	return err
}

func newLogLimitsCommand() *cobra.Command {
	var f recordFlags
	var logSize, logAge, outboxSize, outboxAge string
	cmd := &cobra.Command{
		Use:     "limits",
		Short:   "Show or change how much the log and the outbox keep",
		Example: "  agent log limits\n  agent log limits --size 1GiB --age 90d",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withStore(cmd, f.database, func(s *store.Store) error {
				ctx := cmd.Context()
				before, err := s.Limits(ctx, f.tenant)
				if err != nil {
					return err
				}
				limits := before
				err = cmp.Or(setSize(&limits.LogBytes, "--size", logSize), setAge(&limits.LogAge, "--age", logAge),
					setSize(&limits.OutboxBytes, "--outbox-size", outboxSize), setAge(&limits.OutboxAge, "--outbox-age", outboxAge))
				if err == nil && limits != before {
					if err = s.SetLimits(ctx, f.tenant, limits); err == nil {
						err = s.Sweep(ctx)
					}
				}
				if err != nil {
					return err
				}
				usage, err := s.Usage(ctx, f.tenant)
				if err != nil {
					return err
				}
				return printLimits(cmd.OutOrStdout(), limits, usage, f.json)
			})
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&logSize, "size", "", "keep this `SIZE` of decisions, such as 1GiB")
	flags.StringVar(&logAge, "age", "", "keep decisions for this `TIME`, such as 90d")
	flags.StringVar(&outboxSize, "outbox-size", "", "keep this `SIZE` of waiting events")
	flags.StringVar(&outboxAge, "outbox-age", "", "retry an event for this `TIME` before setting it aside")
	return cmd
}

func setSize(into *int64, flag, text string) error {
	if text == "" {
		return nil
	}
	var size config.Size
	if err := size.UnmarshalText([]byte(text)); err != nil {
		return usageError(fmt.Errorf("%s: %w", flag, err))
	}
	*into = int64(size)
	return nil
}

func setAge(into *time.Duration, flag, text string) error {
	if age, ok := parseLength(text); ok {
		*into = age
	} else if text != "" {
		return usageError(fmt.Errorf("%s: %q is not a length of time: write 12h or 90d", flag, text))
	}
	return nil
}

func printLimits(out io.Writer, limits store.Limits, usage store.Usage, asJSON bool) error {
	if asJSON {
		return printJSONLine(out, struct {
			store.Usage
			MaxLog        int64 `json:"max_log_bytes"`
			LogSeconds    int64 `json:"max_log_seconds"`
			MaxOutbox     int64 `json:"max_outbox_bytes"`
			OutboxSeconds int64 `json:"max_outbox_seconds"`
		}{usage, limits.LogBytes, int64(limits.LogAge.Seconds()), limits.OutboxBytes, int64(limits.OutboxAge.Seconds())})
	}
	age := func(d time.Duration) string {
		if day := 24 * time.Hour; d%day == 0 {
			return english.Plural(int(d/day), "day", "")
		}
		return d.String()
	}
	_, err := fmt.Fprintf(out, "log     %s of %s, kept for %s; %d trimmed, %d never recorded\noutbox  %s of %s, retried for %s\n",
		byteSize(usage.LogBytes), byteSize(limits.LogBytes), age(limits.LogAge), usage.LogTrimmed, usage.LogLost,
		byteSize(usage.OutboxBytes), byteSize(limits.OutboxBytes), age(limits.OutboxAge))
	return err
}

func byteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
