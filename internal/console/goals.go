package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
)

func (v *visit) goals(backend Goals) (*page, error) {
	reports, err := backend.Goals(v.ctx)
	if err != nil {
		return nil, err
	}
	body := empty("No goals", "`agent goal set \"The tests pass\" --gate \"go test ./...\"` keeps an agent working "+
		"until a judge finds the goal met. Its turns then appear here.")
	if len(reports) > 0 {
		headings := []string{"Goal", "Status", "#Turns", "#Cost", "Changed"}
		body = sheet(table(headings, reports, func(r goal.Report) []g.Node {
			path := with("/goal", "conversation", r.ConversationID)
			return []g.Node{
				g.Group{v.link(path, h.Data("row", ""), h.Strong(line(r.GoalText))), small(line(r.Dir))}, badge(r.State()),
				g.Textf("%s of %s", number(r.TurnsUsed), number(r.MaxTurns)), g.Text(cost(r.TotalCostUSD)), moment(r.Updated),
			}
		}))
	}
	return &page{
		section: "/goals", title: "Goals", lead: "Each conversation's goal, from the one that changed last.",
		live: true, body: live("goals", body),
	}, nil
}

func cost(dollars *float64) string { return strings.TrimPrefix(goal.DescribeCost(dollars), "cost ") }

func seconds[N int64 | float64](n N) string { return (time.Duration(n) * time.Second).String() }

func (v *visit) goal(backend Goals) (*page, error) {
	r, err := backend.Goal(v.ctx, v.Form.Get("conversation"))
	if err != nil {
		return nil, err
	}
	status := goal.Status(r.Status)
	change := func(name string, button g.Node) g.Node {
		return v.form("/goal", hidden("conversation", r.ConversationID), hidden("goal", r.GoalID), hidden("change", name), button)
	}
	var waitingFor g.Node
	if r.WaitingFor != nil {
		waitingFor = text(r.WaitingFor.String())
	}
	state := h.Section(h.Class("card stack"),
		h.Div(h.Class("row"), badge(r.State()), h.Div(h.Class("row end"),
			g.If(status.Live(), change("pause", h.Button(g.Text("Pause")))),
			g.If(status.Open(), confirm("Clear", "This ends the goal for good. Its agent stops at once.",
				change("clear", h.Button(h.Class("danger"), g.Text("Clear the goal"))))),
		)),
		h.P(h.Class("objective"), prose(r.GoalText)),
		facts(
			fact("Why", prose(r.Message)), fact("Waits", waitingFor), fact("Summary", prose(r.Summary)),
			fact("Criteria", list(r.Criteria, prose)), fact("Gates", list(r.Gates, maskedCode)),
			fact("Protected", list(slices.Concat(r.GateFiles, r.Protect), maskedCode)),
			fact("Folder", code(r.Dir)),
			fact("Conversation", v.link(with("/decisions", "conversation", r.ConversationID), line(r.ConversationID))),
		),
		g.If(status.Open() && !r.Running, note("To go on, run `agent goal resume` in its folder.")),
	)
	return &page{section: "/goals", title: "Goal", live: status.Open(), body: h.Div(h.Class("columns"),
		h.Div(h.Class("stack"), live("state", state), live("turns", v.turns(r.Turns))),
		h.Aside(live("budgets", budgets(&r.GoalState), changedFiles(r.Changes))),
	)}, nil
}

func budgets(s *abi.GoalState) g.Node {
	budget := func(name, used, limit string, spent, most float64) g.Node {
		if most == 0 {
			return h.Li(h.Div(h.Span(g.Text(name)), h.Span(g.Text(used), h.Span(h.Class("muted"), g.Text(", no limit")))))
		}
		return h.Li(h.Div(h.Span(g.Text(name)), h.Span(g.Text(used+" of "+limit)), bar("busy", spent/most)))
	}
	return card("Budgets", h.Ul(h.Class("ranking"),
		budget("Turns", number(s.TurnsUsed), number(s.MaxTurns), float64(s.TurnsUsed), float64(s.MaxTurns)),
		budget("Tokens", number(s.TokensUsed), number(s.MaxTokens), float64(s.TokensUsed), float64(s.MaxTokens)),
		budget("Time", seconds(s.SecondsUsed), seconds(s.MaxSeconds), float64(s.SecondsUsed), float64(s.MaxSeconds)),
		budget("Cost", cost(s.CostUSD), cost(&s.MaxCostUSD), *cmp.Or(s.CostUSD, new(0.0)), s.MaxCostUSD),
	))
}

func changedFiles(changes goal.Changes) g.Node {
	files := changes.Files[:min(len(changes.Files), pageLength)]
	return g.If(changes.Count > 0, card("Changed files", h.Div(h.Class("files"), list(files, func(f abi.FileChange) g.Node {
		return g.Group{h.Code(line(f.Path)), small(line(joined(f.Change, f.Weakened))), g.If(f.Protected, badge("protected_changed"))}
	})), g.If(changes.Count > len(files), note("And "+number(changes.Count-len(files))+" more."))))
}

// turns shows a page of them, the newest first.
func (v *visit) turns(all []goal.TurnRecord) g.Node {
	if before, err := strconv.ParseInt(v.Form.Get("before"), 10, 64); err == nil {
		all = slices.DeleteFunc(all, func(turn goal.TurnRecord) bool { return turn.Sequence >= before })
	}
	if len(all) == 0 {
		return card("Turns", note("No turn has begun yet."))
	}
	shown, next := all[max(len(all)-pageLength, 0):], ""
	if len(shown) < len(all) {
		next = fmt.Sprint(shown[0].Sequence)
	}
	slices.Reverse(shown)
	return g.Group{card("Turns", h.Ol(h.Class("ruled"), g.Map(shown, func(turn goal.TurnRecord) g.Node {
		spent := joined(number(turn.Tokens)+" tokens", goal.DescribeCost(turn.CostUSD), seconds(turn.Seconds))
		return h.Li(h.Class("stack"),
			h.Div(h.Class("row"), h.Strong(g.Textf("Turn %d", turn.Number)), badge(turn.Verdict),
				small(h.Class("end"), g.Text(spent+" · "), moment(turn.Began))),
			facts(fact("Agent", prose(turn.Reply)), fact("Judge", prose(turn.Reason)),
				fact("Changed", g.If(turn.Files != nil, maskedCode(strings.Join(turn.Files, ", "))))),
		)
	}))), v.pager(next)}
}

func (v *visit) changeGoal(backend Goals) (*page, error) {
	var input goal.Input
	var notice string
	switch v.PostForm.Get("change") {
	case "pause":
		input, notice = goal.Pause{}, "Paused the goal."
	case "clear":
		input, notice = goal.Clear{}, "Cleared the goal."
	default:
		return nil, &Error{http.StatusBadRequest, "The change must be pause or clear."}
	}
	report, err := backend.Goal(v.ctx, v.PostForm.Get("conversation"))
	if err != nil {
		return nil, err
	}
	if report.GoalID != v.PostForm.Get("goal") {
		return nil, &Error{http.StatusConflict, "The conversation has another goal by now, so nothing was changed."}
	}
	if err := backend.ChangeGoal(v.ctx, report, input); err != nil {
		return nil, err
	}
	return v.goBack(notice)
}
