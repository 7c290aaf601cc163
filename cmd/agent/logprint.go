package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/store"
)

func excerpt(text string, most int) string { return records.Excerpt(text, most) }

func outcomeWord(o *abi.Outcome) string { return records.OutcomeWord(o) }

func subject(entry *store.Entry) string {
	return excerpt(string(entry.EventName)+" "+entry.ToolName, 60) + "  " + excerpt(records.About(entry.Event), 100)
}

func headline(entry *store.Entry, word string) string {
	return fmt.Sprintf("%6d  %s  %-11s  %s", entry.ID, entry.Time.Local().Format(time.DateTime), word, subject(entry))
}

func timelineEntry(entry *store.Entry) string {
	o := &entry.Outcome
	line := headline(entry, outcomeWord(o)) + passedBy(o)
	if entry.ReportedBy != "" {
		line += "  (" + excerpt(entry.User+" on "+entry.Machine, 80) + ")"
	}
	text := strings.TrimRight(line, " ") + "\n"
	if o.Answer == nil {
		return text + objections(o, "")
	}
	return text + objections(o, "") + "        " + excerpt(records.AnswerWords(o.Answer), 300) + "\n"
}

// passedBy names the hooks that ran, if all of them passed.
func passedBy(o *abi.Outcome) string {
	var names []string
	for _, hook := range o.Hooks {
		if !isQuiet(hook) {
			return ""
		}
		names = append(names, hook.Name)
	}
	if len(names) == 0 {
		return ""
	}
	return "  [" + excerpt(strings.Join(names, ", "), 60) + "]"
}

func isQuiet(hook abi.HookResult) bool { return hook.Decision == abi.Pass && hook.Failure == "" }

// objections has a line for each hook that did more than pass.
func objections(o *abi.Outcome, label string) string {
	var out strings.Builder
	for _, hook := range slices.DeleteFunc(slices.Clone(o.Hooks), isQuiet) {
		name, why := termtext.Line(hook.Name), excerpt(records.Cause(hook), 300)
		if !strings.Contains(why, " rule "+hook.Rule) && hook.Rule != "" {
			why += " (rule " + excerpt(hook.Rule, 128) + ")"
		}
		fmt.Fprintf(&out, "        %s%s: %s: %s\n", label, name, records.HookWord(hook), why)
	}
	note := o.Error
	if len(o.Hooks) == 0 {
		note = cmp.Or(note, o.Reason)
	}
	if note != "" {
		fmt.Fprintf(&out, "        %s%s\n", label, excerpt(note, 300))
	}
	return out.String()
}

func describeEntry(entry *store.Entry) string {
	var out strings.Builder
	field := func(label, text string) {
		if text != "" {
			text = termtext.Text(strings.TrimSpace(text))
			fmt.Fprintf(&out, "%-12s%s\n", label, strings.ReplaceAll(text, "\n", "\n            "))
		}
	}
	verdict := func(indent string, v abi.Verdict) {
		field(indent+"reason", v.Reason)
		field(indent+"rule", v.Rule)
		field(indent+"context", v.Context)
		field(indent+"new input", string(v.UpdatedInput))
		if v.UpdatedOutput != nil {
			field(indent+"new output", cmp.Or(*v.UpdatedOutput, "(empty)"))
		}
	}
	field("decision", fmt.Sprintf("%d, at %s", entry.ID, entry.Time.Local().Format("2006-01-02 15:04:05.000 MST")))
	field("outcome", outcomeWord(&entry.Outcome))
	verdict("", entry.Outcome.Verdict)
	field("allow id", entry.Outcome.AllowID)
	if answer := entry.Outcome.Answer; answer != nil {
		field("answer", fmt.Sprintf("%s, at %s, to decision %s", records.AnswerWords(answer),
			answer.Time.Local().Format(time.DateTime), approval.ShortID(answer.EventID)))
	}
	field("person", entry.User)
	field("machine", entry.Machine)
	field("repository", entry.Repository)
	field("policy", entry.PolicyVersion)
	field("reported by", entry.ReportedBy)
	field("error", mask.Masker{}.Text(entry.Outcome.Error))
	if entry.Masked {
		field("masked", "Secrets were taken out, so it cannot be replayed.")
	}
	if entry.Clipped {
		field("clipped", "It was too large to keep whole, so it cannot be replayed.")
	}
	field("event", gjson.GetBytes(entry.Event, "@pretty").Raw)
	for i, run := range entry.Runs[:min(len(entry.Runs), len(entry.Outcome.Hooks))] {
		result := entry.Outcome.Hooks[i]
		out.WriteString("\n")
		field("hook", result.Name+": "+records.HookWord(result))
		run.Verdict.Reason = records.Cause(result)
		verdict("  ", run.Verdict)
		field("  from", run.Hook.Source)
		field("  digest", run.Digest)
		field("  cost", fmt.Sprintf("%s µs, %s fuel", humanize.Comma(result.Micros), humanize.Comma(result.Fuel)))
		for _, exchange := range run.Calls {
			call, _ := plainjson.Marshal(exchange.Call)
			field("  call", string(call))
			field("  reply", string(exchange.Reply.OK))
			field("  refused", exchange.Reply.Error)
		}
		for _, line := range run.Logs {
			field("  log", line)
		}
	}
	return out.String()
}

func describeQueues(queues []store.Queue) string {
	var out strings.Builder
	for _, q := range queues {
		var counts []string
		count := func(n int64, what string) {
			if n > 0 {
				counts = append(counts, humanize.Comma(n)+" "+what)
			}
		}
		count(q.Waiting, "waiting")
		count(q.SetAside, "set aside")
		count(q.DroppedOld, "dropped for age")
		count(q.DroppedFull, "dropped for lack of room")
		count(q.Discarded, "discarded")
		if q.Bytes > 0 {
			counts = append(counts, byteSize(q.Bytes)+", the oldest from "+humanize.Time(q.Oldest))
		}
		name, source := termtext.Line(q.Hook.Name), termtext.Line(cmp.Or(q.Hook.Source, "no file"))
		fmt.Fprintf(&out, "  %s (%s): %s\n", name, source, strings.Join(counts, ", "))
		if q.Bytes > 0 && records.Gone(q.Hook) {
			fmt.Fprintf(&out, "        This hook is no longer configured: "+
				"restore it, or run agent flush --discard %s\n", name)
		}
		if q.LastError != "" {
			fmt.Fprintf(&out, "        try %d: %s\n", q.Tries, excerpt(q.LastError, 300))
		}
		for _, dir := range q.Dirs {
			if dir == "" {
				out.WriteString("        from an earlier version: those that need a secret or a folder wait for agent flush\n")
			} else {
				fmt.Fprintf(&out, "        sent in %s: a run or agent flush there delivers them\n", termtext.Line(dir))
			}
		}
	}
	return out.String()
}
