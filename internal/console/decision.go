package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/store"
)

func (v *visit) decision() (*page, error) {
	found, err := v.backend.Decision(v.ctx, v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	entry := &found[0]
	answering, err := v.answering(entry)
	if err != nil {
		return nil, err
	}
	related, err := v.entriesOf(entry.EventID)
	if err != nil {
		return nil, err
	}
	related = slices.DeleteFunc(related, func(other store.Entry) bool { return other.ID == entry.ID })
	path, outcome := decisionPath(entry), records.Shown(&entry.Outcome)
	tools := g.If(len(entry.Runs) > 0, g.Group{
		g.If(!v.viewer.ReadOnly, v.buttonLink(with("/try", "from", fmt.Sprint(entry.ID)), "Try again")),
		v.link(path+"/case.toml", h.Class("button"), g.Attr("download"), g.Text("Download as a test case")),
	})
	body := h.Div(h.Class("columns"),
		h.Div(h.Class("stack"),
			h.Section(h.Class("card stack"),
				h.Div(h.Class("row"), badge(records.OutcomeWord(&entry.Outcome)), h.H2(line(kindOf(entry)))),
				v.call(entry), verdictFacts(outcome.Verdict, fact("Error", prose(outcome.Error))), answering),
			v.verdicts(&entry.Record),
			g.If(len(related) > 0, g.Group{h.H2(g.Text("Other entries for this event")), v.feed(related)}),
			card("Event", v.block(entry, indented(entry.Event))),
		),
		h.Aside(card("Details", v.details(entry))),
	)
	return &page{section: "/decisions", title: fmt.Sprint("Decision ", entry.ID), tools: tools, body: body}, nil
}

// entriesOf returns an event's latest entries. An event's ID is its sender's choice, so it may look like another kind.
func (v *visit) entriesOf(eventID string) ([]store.Entry, error) {
	if eventID == "" {
		return nil, nil
	}
	found, err := v.backend.Search(v.ctx, store.Filter{EventID: eventID, Limit: pageLength})
	return found.Entries, err
}

func (v *visit) testCase() (*page, error) {
	found, err := v.backend.Decision(v.ctx, v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	file, err := author.RecordedCase(found)
	if err != nil {
		return nil, badRequest(err)
	}
	name := fmt.Sprintf("decision-%d.toml", found[0].ID)
	v.w.Header().Set("Content-Type", "application/toml")
	v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	_, _ = fmt.Fprintf(v.w, "# Run it with: agent test --config agent.toml %s\n\n%s", name, file) // the browser has gone
	return nil, nil
}

// indented leaves deep JSON as it is, since indenting it takes space by the square.
func indented(raw []byte) string {
	const mostBrackets = 500
	if text := string(raw); strings.Count(text, "{")+strings.Count(text, "[") > mostBrackets {
		return text
	}
	return strings.TrimSpace(gjson.GetBytes(raw, "@pretty").Raw)
}

// limit is most, unless the viewer has asked for the whole of a decision.
func (v *visit) limit(most int) int {
	if v.Form.Has("whole") {
		return math.MaxInt
	}
	return most
}

func (v *visit) wholeLink(entry *store.Entry, missing string) g.Node {
	return alert("ask", g.Text(missing+" not shown. "), v.link(decisionPath(entry)+"?whole=1", g.Text("Show everything")))
}

// block shows masked text from an entry. It never scrolls, so the end of a command cannot hide.
func (v *visit) block(entry *store.Entry, s string) g.Node {
	limit := v.limit(maxTextBytes)
	if len(s) <= limit {
		return h.Pre(h.Code(text(s)))
	}
	return g.Group{v.wholeLink(entry, size(int64(len(s)-limit))+" in the middle is"), h.Pre(h.Code(text(clip.Ends(s, limit))))}
}

// call shows what a person who answers has to read: every argument of a tool, or else what the event is about.
func (v *visit) call(entry *store.Entry) g.Node {
	var parts g.Group
	if entry.Clipped {
		parts = append(parts, alert("ask", g.Text("This event was too large to keep whole, so part of it is missing.")))
	}
	inputs := records.Inputs(entry)
	if about := records.About(entry.Event); len(inputs) == 0 && about != "" {
		parts = append(parts, v.block(entry, about))
	}
	for i, input := range inputs {
		parts = append(parts, g.If(i > 0, h.H3(g.Text(capital(input.Title)))), v.arguments(entry, input.Value))
	}
	path, resolved := gjson.GetBytes(entry.Event, "tool_input.file_path").Str, gjson.GetBytes(entry.Event, "real_path").Str
	return append(parts, facts(
		fact("Real path", g.If(resolved != path, code(resolved))),
		fact("Operation", code(gjson.GetBytes(entry.Event, "patch_operation").Str)),
	))
}

func (v *visit) arguments(entry *store.Entry, input gjson.Result) g.Node {
	if !input.IsObject() {
		return v.block(entry, input.String())
	}
	const mostArguments = 12
	var parts g.Group
	count, most := 0, v.limit(mostArguments)
	for name, value := range input.ForEach {
		count++
		if count <= most {
			parts = append(parts, h.Div(small(line(name.Str)), v.block(entry, cmp.Or(value.Str, value.Raw))))
		}
	}
	if count > most {
		parts = append(parts, v.wholeLink(entry, english.Plural(count-most, "more argument is", "more arguments are")))
	}
	return parts
}

func verdictFacts(verdict abi.Verdict, more ...g.Node) g.Node {
	var output g.Node
	if verdict.UpdatedOutput != nil {
		output = prose(cmp.Or(*verdict.UpdatedOutput, "(empty)"))
	}
	return facts(
		fact("Reason", prose(verdict.Reason)), fact("Rule", code(verdict.Rule)), fact("Context", prose(verdict.Context)),
		fact("New input", prose(string(verdict.UpdatedInput))), fact("New output", output), g.Group(more),
	)
}

// verdicts says what each hook did with an event, and why. Those that objected come first.
func (v *visit) verdicts(record *engine.Record) g.Node {
	var objecting, quiet g.Group
	project := gjson.GetBytes(record.Event, "project_dir").Str
	for i, result := range record.Outcome.Hooks {
		var run engine.Run
		if i < len(record.Runs) {
			run = record.Runs[i]
		}
		run.Verdict.Reason, run.Verdict.Rule = records.Cause(result), result.Rule
		item := h.Li(h.Class("stack"),
			h.Div(h.Class("row"), badge(hookWord(result)), v.link(hookPath(result.Name, project), line(result.Name)),
				small(h.Class("end"), g.Text(micros(result.Micros)))),
			verdictFacts(run.Verdict,
				fact("Failure", g.If(result.Failure != "", line(records.HookWord(result)))),
				fact("Behind it", list(result.Behind, func(other abi.HookResult) g.Node {
					return line(other.Name + ": " + records.HookWord(other))
				})),
				fact("From", g.If(result.Objects(), code(run.Hook.Source))),
			),
			runDetail(&run),
		)
		if result.Decision.Stricter(abi.Pass) || result.Failure != "" {
			objecting = append(objecting, item)
		} else {
			quiet = append(quiet, item)
		}
	}
	return g.If(len(record.Outcome.Hooks) > 0, card("Each hook's verdict", h.Ol(h.Class("ruled"), objecting, quiet)))
}

func hookWord(result abi.HookResult) string {
	switch {
	case result.Failure != "":
		return "failed"
	case result.Observed && result.Decision.Stricter(abi.Pass):
		return "would " + string(result.Decision)
	}
	return string(cmp.Or(result.Decision, abi.Pass))
}

func runDetail(run *engine.Run) g.Node {
	lines := slices.Clone(run.Logs)
	for _, exchange := range run.Calls {
		encoded, _ := plainjson.Marshal(exchange) // it was read from JSON
		lines = append(lines, string(encoded))
	}
	return g.If(len(lines) > 0, h.Details(h.Summary(g.Text("Logs and host calls")),
		h.Pre(h.Code(text(clip.Ends(strings.Join(lines, "\n"), maxTextBytes))))))
}

func (v *visit) details(entry *store.Entry) g.Node {
	filter := func(label, key, value string) g.Node {
		return fact(label, g.If(value != "", v.link(with("/decisions", key, clip.Head(value, 1000)), line(value))))
	}
	field := func(label, key string) g.Node {
		return fact(label, plain(excerpt(gjson.GetBytes(entry.Event, key).Str, 300)))
	}
	return facts(
		fact("Time", moment(entry.Time)), filter("Person", "person", entry.User), filter("Machine", "machine", entry.Machine),
		filter("Repository", "repository", entry.Repository), field("Folder", "cwd"), field("Branch", "git_branch"),
		field("Host", "host"), filter("Policy", "policy", entry.PolicyVersion),
		filter("Session", "session", entry.SessionID), filter("Event ID", "event_id", entry.EventID),
		fact("Reported by", g.If(entry.ReportedBy != "", g.Group{
			line(entry.ReportedBy), small(g.Text("All else on this page is that sender's word.")),
		})),
		fact("Secrets", g.If(entry.Masked, g.Text("Masked, so the hooks saw other text."))),
	)
}
