package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

func (f *logFlags) showSummary(cmd *cobra.Command, filter store.Filter) error {
	counted := showWait(cmd, "counting")
	summary, err := f.count(cmd, filter)
	counted()
	switch {
	case err != nil:
		return err
	case f.json:
		return printJSONLine(cmd.OutOrStdout(), summary)
	}
	if err := printSummary(cmd.OutOrStdout(), summary); err != nil {
		return err
	}
	if summary.Truncated {
		warn(cmd, "a list lacks the names that blocked least: -n 0 shows up to 10,000")
	}
	if since := summary.KeptSince; !since.IsZero() {
		warn(cmd, "the log has been trimmed, so the counts are whole only from "+since.Local().Format(time.DateTime))
	}
	return nil
}

func (f *logFlags) count(cmd *cobra.Command, filter store.Filter) (summary *store.Summary, err error) {
	if !cmd.Flags().Changed("server") {
		err = f.withRecords(cmd, func(s *store.Store) (err error) {
			if err := f.scope(cmd, s, &filter); err != nil {
				return err
			}
			summary, err = s.Summary(cmd.Context(), filter, store.Periods{})
			return err
		})
		return summary, err
	}
	if cmd.Flags().Changed("database") || cmd.Flags().Changed("tenant") {
		return nil, usageError(errors.New("--server counts the log of the token's tenant: leave out --database and --tenant"))
	}
	client, err := serverClient(f.address)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	summary = new(store.Summary)
	path := records.SummaryPath(filter, store.Periods{Hourly: true, Zone: records.PresentOffset()})
	err = client.Get(cmd.Context(), path, summary)
	summary.Days, summary.Hours = store.Days(summary.Hours, time.Local), nil
	return summary, err
}

// tallyRow is a line of a summary's table.
type tallyRow struct {
	name string
	store.Tally
}

func printSummary(out io.Writer, s *store.Summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "%s %s: %s blocked, %s asked, %s with a failed hook\n",
		humanize.Comma(s.Total), english.PluralWord(int(s.Total), "decision", ""),
		humanize.Comma(s.Block), humanize.Comma(s.Ask), humanize.Comma(s.Failed))
	if a := s.Answers; a != (store.Answers{}) {
		_, _ = fmt.Fprintf(table, "Answers: %d allowed, %d denied, %d not given in time\n", a.Allowed, a.Denied, a.Unanswered)
	}
	var hooks, rules, days []tallyRow
	for _, hook := range s.Hooks {
		hooks = append(hooks, tallyRow{hook.Name + observingNote(hook.Observed), hook.Tally})
	}
	for _, rule := range s.Rules {
		rules = append(rules, tallyRow{rule.Hook + ": " + rule.Name + observingNote(rule.Observed), rule.Tally})
	}
	for _, day := range s.Days {
		days = append(days, tallyRow{day.Start.Format(time.DateOnly), day.Tally})
	}
	printTallies(table, "hook", hooks)
	printTallies(table, "rule", rules)
	printTallies(table, "person", groupRows(s.People))
	if len(s.Machines) > 1 {
		printTallies(table, "machine", groupRows(s.Machines))
	}
	if len(s.Repositories) > 1 {
		printTallies(table, "repository", groupRows(s.Repositories))
	}
	if len(s.Policies) > 1 {
		printTallies(table, "policy", groupRows(s.Policies))
	}
	if s.Total > 0 {
		printTallies(table, "day", days)
	}
	return table.Flush()
}

func observingNote(observed bool) string {
	if observed {
		return " (observing)"
	}
	return ""
}

func groupRows(groups []store.Group) (rows []tallyRow) {
	for _, group := range groups {
		rows = append(rows, tallyRow{cmp.Or(group.Name, "(none)"), group.Tally})
	}
	return rows
}

func printTallies(table io.Writer, heading string, rows []tallyRow) {
	if len(rows) > 0 {
		_, _ = fmt.Fprintf(table, "\n%s\tTOTAL\tPASS\tALLOW\tASK\tBLOCK\tFAILED\n", strings.ToUpper(heading))
	}
	for _, row := range rows {
		cells := []string{excerpt(row.name, 100)}
		for _, n := range []int64{row.Total, row.Pass, row.Allow, row.Ask, row.Block, row.Failed} {
			cells = append(cells, humanize.Comma(n))
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
}
