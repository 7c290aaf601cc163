package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/wasmhooks/wasmhooks/internal/bridge"
)

func hostRows(host *bridge.Report, row func(label string, parts ...string)) {
	status := "configured"
	if host.Managed {
		status = "configured for every user (managed)"
	}
	if !host.Configured {
		status = "not installed (agent install " + host.Name + ")"
	}
	if host.Configured && len(host.Seen) == 0 {
		status += ", but it has never fired in this project"
	}
	row("status", status)
	for _, path := range host.Settings {
		row("settings", path)
	}
	for _, flags := range host.Flags {
		row("flags", flags)
	}
	if host.Configured {
		row("hooks", cmp.Or(strings.Join(host.Hooks, ", "), "none"))
	}
	if len(host.Seen) > 0 {
		last := slices.MaxFunc(slices.Collect(maps.Values(host.Seen)), time.Time.Compare)
		events := strings.Join(slices.Sorted(maps.Keys(host.Seen)), " ")
		row("events", fmt.Sprintf("last seen firing %s; so far %s", humanize.Time(last), events))
	} else if !host.SeenElsewhere.IsZero() {
		row("events", "it fired in another project "+humanize.Time(host.SeenElsewhere))
	}
	for _, step := range host.TrustSteps {
		row("trust", step)
	}
	for _, warning := range host.Warnings {
		row("warning", warning)
	}
	if host.Configured || len(host.Seen) > 0 {
		for _, gap := range host.Gaps {
			row("gap", gap)
		}
	}
}
