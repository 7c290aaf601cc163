package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

// waiting lists the asks that wait, from the one that ends first.
func (v *visit) waiting() ([]store.LoggedApproval, error) {
	open, err := v.backend.Approvals(v.ctx)
	return slices.DeleteFunc(open, func(a store.LoggedApproval) bool { return a.State != store.ApprovalWaiting }), err
}

func (v *visit) approvals() (*page, error) {
	const mostShown = 20
	waiting, err := v.waiting()
	if err != nil {
		return nil, err
	}
	var cards g.Group
	for _, approval := range waiting[:min(len(waiting), mostShown)] {
		only := store.Filter{After: approval.Decision - 1, Before: approval.Decision + 1}
		found, err := v.backend.Search(v.ctx, only)
		if err != nil {
			return nil, err
		}
		if len(found.Entries) > 0 {
			cards = append(cards, v.approvalCard(&found.Entries[0], approval.Approval))
		}
	}
	if len(cards) == 0 {
		cards = append(cards, empty("Nothing waits for an answer", "With `--ask-timeout 10m`, a headless run or a goal "+
			"waits here whenever a hook asks. To let a blocked call through once, open it in Decisions."))
	}
	return &page{
		section: "/approvals", title: "Approvals", lead: "Calls that wait for a person.", live: true,
		body: g.Group{
			// New cards go last and old ones stay, so that no button comes under a finger in place of another.
			h.Div(h.ID("approvals"), h.Class("stack narrow"), h.Data("live", "append"), cards),
			g.If(len(waiting) > mostShown, note(number(len(waiting)-mostShown)+" more wait behind these.")),
		},
	}, nil
}

func (v *visit) approvalCard(entry *store.Entry, approval store.Approval) g.Node {
	return h.Article(h.ID(fmt.Sprint("ask-", entry.ID)), h.Class("card stack"),
		h.Div(h.Class("row"), badge("waiting"),
			h.H2(v.link(decisionPath(entry), h.Data("row", ""), line(kindOf(entry))))),
		v.call(entry),
		facts(
			fact("Why", prose(objection(&entry.Outcome))),
			fact("Folder", code(excerpt(gjson.GetBytes(entry.Event, "cwd").Str, 300))),
			fact("From", plain(excerpt(joined(entry.User, entry.Machine, entry.Repository), 300))),
			fact("Waits until", h.Span(h.Data("deadline", ""), moment(approval.Expires))),
		),
		v.answerForm(entry, "Allow once", "Deny"),
	)
}

// answerForm leaves out a button that has no label.
func (v *visit) answerForm(entry *store.Entry, allow, deny string) g.Node {
	if v.viewer.ReadOnly {
		return note("This token can only read. An admin token can answer.")
	}
	return v.form("/answer", h.Class("row answer"), hidden("id", fmt.Sprint(entry.ID)),
		g.If(allow != "", h.Button(h.Class("primary"), h.Name("answer"), h.Value("allow"), g.Text(allow))),
		g.If(deny != "", h.Button(h.Name("answer"), h.Value("deny"), g.Text(deny))),
	)
}

// answering says what a person has done about an entry, or can do, or why they cannot.
func (v *visit) answering(entry *store.Entry) (g.Node, error) {
	outcome := &entry.Outcome
	if outcome.Answer != nil {
		return alert("busy", answered(outcome.Answer), v.link(with("/decisions", "event_id", outcome.Answer.EventID),
			g.Text("See what was answered"))), nil
	}
	if !outcome.Decision.Stricter(abi.Allow) {
		return nil, nil
	}
	if err := cmp.Or(entry.Liftable(), store.Answerable(&entry.Record)); err != nil {
		return alert("", h.Strong(g.Text("This cannot be allowed once: ")), prose(err.Error()+".")), nil
	}
	approval, err := v.backend.Approval(v.ctx, entry)
	switch approval.State {
	case store.ApprovalWaiting:
		return g.Group{
			alert("ask", g.Text("The agent waits for an answer until "), moment(approval.Expires), g.Text(".")),
			v.answerForm(entry, "Allow once", "Deny"),
		}, err
	case store.ApprovalAllowed:
		return g.Group{
			alert("allow", answered(approval.Answer), g.Text("It passes once if the agent makes it again before "),
				moment(approval.Expires), g.Text(".")),
			v.answerForm(entry, "", "Take it back"),
		}, err
	}
	return g.Group{
		g.Iff(approval.Answer != nil, func() g.Node {
			return alert("", answered(approval.Answer), g.If(approval.State == store.ApprovalUsed, g.Text("It has passed.")))
		}),
		v.answerForm(entry, "Allow once", ""),
		note(fmt.Sprintf("This very call then passes once, in this project, if the agent makes it within %.0f minutes.",
			store.AnswerLife.Minutes())),
	}, err
}

func answered(answer *abi.Answer) g.Node {
	return g.Group{line(capital(records.AnswerWords(answer))), g.Text(", "), moment(answer.Time), g.Text(". ")}
}

func (v *visit) answer() (*page, error) {
	decision, known := map[string]abi.Decision{"allow": abi.Allow, "deny": abi.Block}[v.PostForm.Get("answer")]
	if !known {
		return nil, badRequest(errors.New("the answer must be allow or deny"))
	}
	found, err := v.backend.Decision(v.ctx, v.PostForm.Get("id"))
	if err != nil {
		return nil, err
	}
	// If the entry has been trimmed, its number may find another by the event_id that a sender chose.
	if fmt.Sprint(found[0].ID) != v.PostForm.Get("id") {
		return nil, &Error{http.StatusNotFound, "The log no longer has that decision."}
	}
	err = v.backend.Answer(v.ctx, &found[0], decision)
	if errors.Is(err, store.ErrCannotAnswer) {
		return nil, &Error{http.StatusConflict, "The call " + err.Error()}
	}
	if err != nil {
		return nil, err
	}
	if decision == abi.Allow {
		return v.goBack(fmt.Sprintf("Allowed the call of decision %d, once.", found[0].ID))
	}
	return v.goBack(fmt.Sprintf("Denied the call of decision %d.", found[0].ID))
}
