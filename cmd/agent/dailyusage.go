package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

// dailyUsage is agent tenant usage with any of the flags that ask for days.
type dailyUsage struct {
	*tenantCommand
	query        server.UsageQuery
	month        string
	address      string
	daily, asCSV bool
}

func (c *tenantCommand) withDailyUsage(cmd *cobra.Command) *cobra.Command {
	u := &dailyUsage{tenantCommand: c}
	flags := cmd.Flags()
	flags.BoolVar(&u.daily, "daily", false, "show usage by day (UTC), for the last 31 days; the next five imply it")
	flags.StringVar(&u.query.From, "from", "", "the first `DAY`, such as 2027-01-01")
	flags.StringVar(&u.query.To, "to", "", "the last `DAY` (default: today)")
	flags.StringVar(&u.month, "month", "", "all days of a `MONTH`, such as 2027-01")
	flags.BoolVar(&u.asCSV, "csv", false, "print CSV")
	flags.StringVar(&u.address, "server", "", "ask the server at this `URL`, with the token in "+config.TokenVariable)
	cmd.MarkFlagsMutuallyExclusive("month", "from")
	cmd.MarkFlagsMutuallyExclusive("month", "to")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	cmd.Example += "\n  agent tenant usage --month 2027-01 --csv" +
		"\n  agent tenant usage --server https://hooks.example.com"
	lifetime := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !u.daily && !slices.ContainsFunc([]string{"from", "to", "month", "csv", "server"}, flags.Changed) {
			return lifetime(cmd, args)
		}
		return u.run(cmd, args)
	}
	return cmd
}

func (u *dailyUsage) run(cmd *cobra.Command, args []string) error {
	if err := refuseEmpty(cmd, "from", "to", "month", "server"); err != nil {
		return err
	}
	u.query.Tenant = strings.Join(args, "")
	if u.month != "" {
		u.query.From, u.query.To = u.month, u.month
	}
	if u.address != "" {
		return u.askServer(cmd)
	}
	return u.withDirectory(func(cmd *cobra.Command, d server.Directory, _ string) error {
		report, err := d.DailyUsage(cmd.Context(), u.query)
		if err != nil {
			return err
		}
		return u.printReport(cmd, report)
	})(cmd, args)
}

func (u *dailyUsage) askServer(cmd *cobra.Command) error {
	if cmd.Flags().Changed("database") {
		return usageError(errors.New("give --server or --database, not both"))
	}
	client, err := serverClient(u.address)
	if err != nil {
		return err
	}
	defer client.Close()
	query := url.Values{"from": {u.query.From}, "to": {u.query.To}, "tenant": {u.query.Tenant}}
	var report server.UsageReport
	if err := client.Get(cmd.Context(), "/v1/usage/daily?"+query.Encode(), &report); err != nil {
		return err
	}
	if report.Days == nil {
		return fmt.Errorf("the answer from %s is not usage: check that --server names agent serve", u.address)
	}
	return u.printReport(cmd, &report)
}

var usageHeadings = []string{
	"events", "blocks", "refusals", "fuel", "observed", "event_bytes", "deliveries", "failed_deliveries",
	"model_calls", "input_tokens", "output_tokens", "unpriced_tokens", "cost_usd",
}

func usageCells(c *store.Consumption, first ...string) []string {
	return append(first, strings.Fields(fmt.Sprintln(
		c.Events, c.Blocks, c.Refusals, c.Fuel, c.Observed, c.EventBytes, c.Deliveries, c.FailedDeliveries,
		c.ModelCalls, c.InputTokens, c.OutputTokens, c.UnpricedTokens, c.Cost))...)
}

func (u *dailyUsage) printReport(cmd *cobra.Command, report *server.UsageReport) error {
	if u.asCSV {
		rows := [][]string{append([]string{"day", "tenant", "tenant_id", "removed"}, usageHeadings...)}
		for _, d := range report.Days {
			rows = append(rows, usageCells(&d.Consumption, d.Day, d.Tenant, d.TenantID, strconv.FormatBool(d.Removed)))
		}
		return csv.NewWriter(cmd.OutOrStdout()).WriteAll(rows)
	}
	rows := []string{"DAY\tTENANT\t" + strings.ToUpper(strings.Join(usageHeadings, "\t"))}
	for _, d := range report.Days {
		name := termtext.Line(d.Tenant)
		if d.Removed {
			name += " (removed)"
		}
		rows = append(rows, strings.Join(usageCells(&d.Consumption, termtext.Line(d.Day), name), "\t"))
	}
	rows = append(rows, strings.Join(usageCells(&report.Total, "total", ""), "\t"))
	return u.print(cmd, report, rows...)
}
