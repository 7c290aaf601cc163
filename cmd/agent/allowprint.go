package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	// recentBlocks is how many agent allow lists.
	recentBlocks = 15
	// shownBytes and shownLines bound one value, so that its start does not scroll away unnoticed.
	shownBytes, shownLines = 16 << 10, 200
)

func listAnswerable(cmd *cobra.Command, s *store.Store) error {
	ctx := cmd.Context()
	open, err := s.LoggedApprovals(ctx, "")
	if err != nil {
		return err
	}
	filters := []store.Filter{{Decision: abi.Block, Limit: 4 * recentBlocks}, {Decision: abi.Ask, Limit: recentBlocks}}
	states := map[string]string{}
	for _, each := range open {
		filters = append(filters, store.Filter{After: each.Decision - 1, Before: each.Decision + 1})
		states[each.EventID] = fmt.Sprintf("%s, %s left", each.State, time.Until(each.Expires).Round(time.Second))
	}
	var entries []store.Entry
	for _, filter := range filters {
		page, err := s.Decisions(ctx, filter)
		if err != nil {
			return err
		}
		entries = append(entries, slices.DeleteFunc(page, func(e store.Entry) bool {
			return !approval.Retried(e.EventName) || !e.Outcome.Decision.Stricter(abi.Allow)
		})...)
	}
	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.ID, b.ID) })
	entries = slices.CompactFunc(entries, func(a, b store.Entry) bool { return a.ID == b.ID })

	var out strings.Builder
	for i := range entries {
		entry := &entries[i]
		state, isOpen := states[entry.EventID]
		if !isOpen && i < len(entries)-recentBlocks {
			continue
		}
		fmt.Fprintf(&out, "%s %s\n", approval.ShortID(entry.EventID), headline(entry, string(entry.Outcome.Decision)))
		if err := entry.Liftable(); err != nil {
			state = "cannot be allowed, since " + err.Error()
		}
		folder := gjson.GetBytes(entry.Event, "cwd").Str
		for _, line := range []string{"in " + folder + ": " + entry.Outcome.Reason, state} {
			if line != "" {
				fmt.Fprintf(&out, "    %s\n", excerpt(line, 200))
			}
		}
	}
	if out.Len() == 0 {
		out.WriteString("Nothing has been blocked, and nothing waits.\n")
	} else {
		out.WriteString("\nagent allow ID shows a call in full, and lets it through once.\n")
	}
	_, err = io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}

// describeCall shows what an answer would let through, and what it would lift.
func describeCall(entry *store.Entry) string {
	var out strings.Builder
	event := gjson.ParseBytes(entry.Event)
	what := cmp.Or(entry.ToolName, "a prompt")
	showValue(&out, "call", what+", "+humanize.Time(entry.Time))
	for _, key := range []string{"host", "cwd", "git_branch", "real_path", "patch_operation", "prompt"} {
		if value := event.Get(key).String(); value != "" {
			showValue(&out, key, value)
		}
	}
	for _, input := range records.Inputs(entry) {
		showInput(&out, input.Title, input.Value)
	}
	out.WriteString("\n")
	for _, hook := range entry.Outcome.Hooks {
		if hook.Objects() {
			name := strings.TrimSuffix(fmt.Sprintf("%s by hook %s, rule %s", hook.Decision, hook.Name, hook.Rule), ", rule ")
			showValue(&out, name, hook.Reason)
		}
	}
	if entry.Masked {
		out.WriteString("Secrets are masked here. The call passes with them.\n")
	}
	if entry.Clipped {
		out.WriteString("The log has cut long parts of this record. The whole call passes.\n")
	}
	return out.String()
}

func showInput(out *strings.Builder, title string, input gjson.Result) {
	if !input.IsObject() {
		showValue(out, title, input.String())
		return
	}
	out.WriteString(title + ":\n")
	for key, value := range input.ForEach {
		showValue(out, "  "+clip.Brief(key.Str, 100), value.String())
	}
}

// showValue puts a bar before each line of a long value, so that none can pass for a line of ours.
func showValue(out *strings.Builder, name, value string) {
	out.WriteString(termtext.Line(name) + ":")
	if !strings.Contains(value, "\n") && len(value) <= shownBytes {
		out.WriteString(" " + termtext.Line(value) + "\n")
		return
	}
	lines := strings.SplitAfterN(clip.Head(value, shownBytes), "\n", shownLines+1)
	shown := strings.Join(lines[:min(len(lines), shownLines)], "")
	for line := range strings.Lines(shown) {
		out.WriteString("\n    | " + termtext.Text(strings.TrimSuffix(line, "\n")))
	}
	if cut := len(value) - len(shown); cut > 0 {
		out.WriteString("\n    " + clip.Note(cut) + " agent log ID --json has the record.")
	}
	out.WriteString("\n")
}
