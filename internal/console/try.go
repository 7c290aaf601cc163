package console

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

const sampleEvent = `{
  "hook_event_name": "PreToolUse",
  "tool_name": "Read",
  "tool_input": {"file_path": ".env"}
}`

// tryBox has what the form sent, if anything.
func (v *visit) tryBox(policy *Policy) g.Node {
	if v.viewer.ReadOnly {
		return card("Try an event", note("This token can only read. An admin token can try events."))
	}
	var skipped []string
	for i := range policy.Hooks {
		if hook := &policy.Hooks[i]; slices.Contains([]string{"program", "go", "letta"}, hook.Kind) {
			skipped = append(skipped, hook.Name)
		}
	}
	project := hidden("project", policy.ProjectDir)
	return card("Try an event",
		note("Nothing is run, sent or logged. Hooks start with empty state, and their requests, commands and "+
			"reads are refused."),
		g.If(v.isServer(), note("Only this tenant's hooks are tried, so the operator's may still block what passes.")),
		g.If(skipped != nil, alert("ask", line("These could have effects, so they are left out: "+
			strings.Join(skipped, ", ")))),
		v.form("/try", h.Class("stack"), project,
			field("An event as JSON", h.Textarea(h.Name("event"), h.Rows("6"), h.Required(), g.Attr("spellcheck", "false"),
				g.Text(cmp.Or(v.Form.Get("event"), sampleEvent)))),
			h.Div(h.Button(h.Class("primary"), g.Text("Try the event")))),
		v.form("/try", h.Class("row bottom wide"), project,
			v.input("Or a shell command", "command", "git push --force"), h.Button(g.Text("Try the command"))),
	)
}

// tryForm starts from a decision's event if the URL names one.
func (v *visit) tryForm() (*page, error) {
	if id := v.Form.Get("from"); id != "" {
		found, err := v.backend.Decision(v.ctx, id)
		if err != nil {
			return nil, err
		}
		v.Form.Set("event", escapedJSON(indented(found[0].Event)))
		v.Form.Set("project", gjson.GetBytes(found[0].Event, "project_dir").Str)
	}
	return v.tryPage(nil, http.StatusOK)
}

func (v *visit) try() (*page, error) {
	event := []byte(strings.TrimPrefix(v.Form.Get("event"), "\ufeff"))
	if v.Form.Has("command") {
		input, _ := plainjson.Marshal(map[string]string{"command": v.Form.Get("command")}) // text always encodes
		event, _ = plainjson.Marshal(abi.Event{Name: abi.PreToolUse, ToolName: "Bash", ToolInput: input})
	}
	record, err := v.backend.Try(v.ctx, v.Form.Get("project"), event)
	if errors.Is(err, engine.ErrBadEvent) || statusOf(err) == http.StatusBadRequest {
		return v.tryPage(alert("block", prose(sentence(err.Error()))), http.StatusBadRequest)
	}
	if err != nil {
		return nil, err
	}
	outcome, about := record.Outcome, records.About(record.Event)
	word := records.OutcomeWord(&outcome)
	if records.IsDelivery(&outcome) { // its only hook observes, so the event itself passes
		word = string(outcome.Decision)
	}
	return v.tryPage(g.Group{
		h.Section(h.Class("card stack"), h.Div(h.Class("row"), badge(word), h.H2(g.Text("The decision"))),
			g.If(about != "", h.Pre(h.Code(line(about)))), verdictFacts(outcome.Verdict)),
		v.verdicts(record),
	}, http.StatusOK)
}

func (v *visit) tryPage(result g.Node, status int) (*page, error) {
	policy, err := v.backend.Policy(v.ctx, v.Form.Get("project"))
	if err != nil {
		return nil, err
	}
	shown := &page{section: "/hooks", title: "Try an event", status: status, body: v.tryBox(&policy)}
	if result != nil {
		shown.body = h.Div(h.Class("grid top"), h.Div(h.Class("stack"), result), shown.body)
	}
	if policy.ProjectDir != "" {
		shown.lead = "With the hooks of " + policy.ProjectDir + " as they stand now."
	}
	return shown, nil
}
