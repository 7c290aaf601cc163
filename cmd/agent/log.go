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
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

type logFlags struct {
	recordFlags
	filter         filterFlags
	last           int
	follow, outbox bool
	summary        bool
	address        string
}

func newLogCommand() *cobra.Command {
	var f logFlags
	cmd := &cobra.Command{
		Use:   "log [ID]",
		Short: "Show what hooks decided, and what waits in the outbox",
		Example: "  agent log\n  agent log --decision block --since 1d\n  agent log --follow --json\n" +
			"  agent log 42      # one decision in full, by its number or its event_id\n  agent log --outbox\n" +
			"  agent log --summary --since 7d --server https://hooks.example.com",
		Args: usageArgs(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, err := f.filter.filter()
			if err != nil {
				return err
			}
			filter.Limit = f.last
			if f.last < 0 {
				return usageError(errors.New("--limit is negative: 0 shows everything"))
			}
			// A script that asks for JSON must not get a part and take it for the whole.
			if f.json && !f.follow && !cmd.Flags().Changed("limit") {
				filter.Limit = 0
			}
			switch {
			case f.summary && (len(args) > 0 || f.follow || f.outbox):
				return usageError(errors.New("--summary takes filters, but no ID, --follow or --outbox"))
			case f.summary:
				return f.showSummary(cmd, filter)
			case cmd.Flags().Changed("server"):
				return usageError(errors.New("--server needs --summary: read single decisions at the server's /console"))
			}
			return f.withRecords(cmd, func(s *store.Store) error {
				if err := f.scope(cmd, s, &filter); err != nil {
					return err
				}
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
	flags.BoolVar(&f.summary, "summary", false, "count by hook, rule, person and day; -n bounds each list of names")
	flags.StringVar(&f.address, "server", "", "with --summary, ask the agent serve at this `URL`, with AGENT_TOKEN")
	// The log is one for all of a user's configurations, but a script may pass this to every command.
	flags.String("config", "", "")
	_ = flags.MarkHidden("config")
	cmd.AddCommand(newLogLimitsCommand())
	return cmd
}

func (f *logFlags) showOne(cmd *cobra.Command, s *store.Store, id string) error {
	found, err := records.Find(cmd.Context(), s, f.tenantID, id)
	if err != nil {
		return err
	}
	return f.printEntry(cmd, &found[0], describeEntry)
}

func (f *logFlags) printEntry(cmd *cobra.Command, entry *store.Entry, describe func(*store.Entry) string) error {
	if f.json {
		return printJSONLine(cmd.OutOrStdout(), entry)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), describe(entry))
	return err
}

func (f *logFlags) showOutbox(cmd *cobra.Command, s *store.Store) error {
	queues, err := s.Queues(cmd.Context(), f.tenantID)
	if err != nil {
		return err
	}
	if !f.json {
		_, err = io.WriteString(cmd.OutOrStdout(), cmp.Or(describeQueues(queues), "The outbox is empty.\n"))
		return err
	}
	for _, queue := range queues {
		if err := printJSONLine(cmd.OutOrStdout(), queue); err != nil {
			return err
		}
	}
	return nil
}

func (f *logFlags) showTimeline(cmd *cobra.Command, s *store.Store, filter store.Filter) error {
	out, shown := cmd.OutOrStdout(), 0
	found := func() {}
	if !f.follow {
		found = showWait(cmd, "searching the log")
	}
	defer found()
	folder := records.NewFolder(s, f.tenantID)
	for entry, err := range records.Read(cmd.Context(), s, filter, f.follow) {
		found()
		if err == nil && !f.json {
			entry, err = folder.Fold(cmd.Context(), entry)
		}
		if err == nil && entry != nil {
			err = f.printEntry(cmd, entry, timelineEntry)
		}
		if err != nil {
			return err
		}
		shown++
	}
	found()
	if f.follow {
		return nil
	}
	usage, err := s.Usage(cmd.Context(), f.tenantID)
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
		lost := english.Plural(int(usage.LogLost), "decision was", "decisions were")
		warn(cmd, lost+" not recorded, because the database fell behind")
	}
	queues, err := s.Queues(cmd.Context(), f.tenantID)
	if err == nil && len(queues) > 0 {
		if f.json {
			out = cmd.ErrOrStderr()
		}
		_, err = fmt.Fprint(out, "\nOutbox\n", describeQueues(queues))
	}
	return err
}

type limitsFlags struct {
	recordFlags
	logSize, logAge, outboxSize, outboxAge string
}

func newLogLimitsCommand() *cobra.Command {
	var f limitsFlags
	cmd := &cobra.Command{
		Use:     "limits",
		Short:   "Show or change how much the log and the outbox keep",
		Example: "  agent log limits\n  agent log limits --size 1GiB --age 90d",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.withRecords(cmd, func(s *store.Store) error { return f.apply(cmd, s) })
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.logSize, "size", "", "keep this `SIZE` of decisions, such as 1GiB")
	flags.StringVar(&f.logAge, "age", "", "keep decisions for this `TIME`, such as 90d")
	flags.StringVar(&f.outboxSize, "outbox-size", "", "keep this `SIZE` of waiting events")
	flags.StringVar(&f.outboxAge, "outbox-age", "", "retry an event for this `TIME` before setting it aside")
	return cmd
}

func (f *limitsFlags) apply(cmd *cobra.Command, s *store.Store) error {
	ctx := cmd.Context()
	before, err := s.Limits(ctx, f.tenantID)
	if err != nil {
		return err
	}
	limits := before
	err = cmp.Or(
		setSize(&limits.LogBytes, "--size", f.logSize),
		setAge(&limits.LogAge, "--age", f.logAge),
		setSize(&limits.OutboxBytes, "--outbox-size", f.outboxSize),
		setAge(&limits.OutboxAge, "--outbox-age", f.outboxAge),
	)
	if err != nil {
		return err
	}
	if limits != before {
		if f.tenant == "" {
			err = s.SetLimits(ctx, "", limits)
		} else {
			err = server.Directory{Store: s}.SetLimits(ctx, f.tenant, limits)
		}
		if err != nil {
			return err
		}
		if err := s.Sweep(ctx); err != nil {
			return err
		}
	}
	usage, err := s.Usage(ctx, f.tenantID)
	if err != nil {
		return err
	}
	return printLimits(cmd.OutOrStdout(), limits, usage, f.json)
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
	if age, ok := records.ParseLength(text); ok {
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
		}{
			usage, limits.LogBytes, int64(limits.LogAge.Seconds()),
			limits.OutboxBytes, int64(limits.OutboxAge.Seconds()),
		})
	}
	_, err := fmt.Fprintf(out, "log     %s of %s, kept for %s; %d trimmed, %d never recorded\n"+
		"outbox  %s of %s, retried for %s\n",
		byteSize(usage.LogBytes), byteSize(limits.LogBytes), describeAge(limits.LogAge),
		usage.LogTrimmed, usage.LogLost,
		byteSize(usage.OutboxBytes), byteSize(limits.OutboxBytes), describeAge(limits.OutboxAge))
	return err
}

func byteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func describeAge(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return english.Plural(int(d/day), "day", "")
	}
	return d.String()
}
