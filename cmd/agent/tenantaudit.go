package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

type auditFlags struct {
	filter        store.AuditFilter
	since, until  string
	refused, json bool
}

func (c *tenantCommand) audit() *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit [NAME]",
		Short: "Show who changed what, and what was refused, the oldest first",
		Long: `Shows who changed what, and what was refused, the oldest first. An action starts with hook, module,
secret, token, tenant, outbox or key. Edits of the operator's file are only in the server's log.

For each tenant, the trail keeps the newest 32 MiB of its own changes, 32 MiB of the operator's, and
1 MiB of the refusals of each. After 100 refusals in 10 s, one entry with the action "more" counts the rest.`,
		Example: "  agent tenant audit acme --since 7d\n  agent tenant audit --refused --json",
		Args:    usageArgs(cobra.MaximumNArgs(1)),
		RunE:    c.withDirectory(f.print),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.filter.Action, "action", "", "only this `ACTION`, such as hook.put or hook")
	flags.BoolVar(&f.refused, "refused", false, "only refusals; with =false, only changes")
	flags.StringVar(&f.since, "since", "", "only from this `TIME`: "+records.MomentExamples)
	flags.StringVar(&f.until, "until", "", "only up to this `TIME`")
	flags.BoolVar(&f.json, "json", false, "print one JSON object a line, with all of before and after")
	return cmd
}

func (f *auditFlags) print(cmd *cobra.Command, d server.Directory, name string) (err error) {
	filter, ctx := f.filter, cmd.Context()
	filter.Tenant, filter.Oldest = name, true
	if cmd.Flags().Changed("refused") {
		filter.Refused = &f.refused
	}
	filter.Since, err = parseMoment("--since", f.since, -1)
	if err != nil {
		return err
	}
	filter.Until, err = parseMoment("--until", f.until, -1)
	if err != nil {
		return err
	}
	// A removed tenant has a trail, and one that has not changed since an upgrade has none.
	if first, err := d.Store.AuditTrail(ctx, store.AuditFilter{Tenant: name, Limit: 1}); err != nil {
		return err
	} else if len(first) == 0 && name != "" {
		_, err := d.Find(ctx, name)
		return err
	}
	for {
		page, err := d.Store.AuditTrail(ctx, filter)
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			if f.json {
				err = printJSONLine(cmd.OutOrStdout(), &page[i])
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), describeAuditEntry(&page[i]))
			}
			if err != nil {
				return err
			}
			filter.After = page[i].ID
		}
	}
}

func describeAuditEntry(e *store.AuditEntry) string {
	by := e.By
	who := slices.DeleteFunc([]string{by.Via, by.Kind, by.Token, by.Label, by.User, by.Address},
		func(part string) bool { return part == "" })
	what := strings.TrimSpace(e.Action + " " + e.Target)
	if e.Count > 0 {
		what = fmt.Sprint(e.Count, " ", what)
	}
	if e.Refused != 0 {
		what = "refused " + what
	}
	text := termtext.Line(fmt.Sprintf("%s  %s  %s  by %s (%s)", e.Time.Local().Format(time.DateTime),
		cmp.Or(e.Tenant, "-"), what, by.Role, strings.Join(who, ", "))) + "\n"
	for _, line := range [][2]string{{"was", string(e.Before)}, {"now", string(e.After)}, {"why", e.Reason}} {
		if line[1] != "" {
			text += "    " + line[0] + "  " + excerpt(line[1], 500) + "\n"
		}
	}
	return text
}
