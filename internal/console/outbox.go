package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/store"
)

// key names a queue in a URL or a form.
func (q *Queue) key() string {
	return with("", "tenant", q.Tenant, "source", q.Hook.Source, "hook", q.Hook.Name)
}

func (v *visit) outbox() (*page, error) {
	queues, err := v.backend.Queues(v.ctx)
	if err != nil {
		return nil, err
	}
	var cards g.Group
	for i, queue := range queues {
		// Listing events takes a query for each queue, so only one shows them.
		var events []store.Pending
		if chosen := v.Form.Get("queue"); chosen == queue.key() || chosen == "" && i == 0 {
			events, err = v.backend.Pending(v.ctx, queue, pageLength)
			if err != nil {
				return nil, err
			}
		}
		cards = append(cards, v.queueCard(&queue, events))
	}
	if len(queues) == 0 {
		cards = g.Group{empty("The outbox is empty", "Events for hooks with `mode = \"observe\"`, such as a webhook, "+
			"wait here while their receiver is away. There is nothing to do.")}
	}
	return &page{
		section: "/outbox", title: "Outbox", lead: "Events that observers have not received yet.",
		live: true, body: live("outbox", cards),
	}, nil
}

func (v *visit) queueCard(q *Queue, events []store.Pending) g.Node {
	count := func(label string, n int64) g.Node { return fact(label, g.If(n > 0, g.Text(number(n)))) }
	hasEvents := q.Waiting+q.SetAside > 0
	return h.Section(h.Class("card stack"),
		h.Div(h.Class("row"), h.H2(line(joined(q.Tenant, q.Hook.Name))), small(line(q.Hook.Source)),
			g.If(hasEvents && !v.viewer.ReadOnly, v.form("/outbox/retry", h.Class("end"), hidden("queue", q.key()),
				h.Button(h.Class("primary"), g.Text("Retry"))))),
		facts(
			count("Waiting", q.Waiting), count("Set aside", q.SetAside), fact("Oldest", moment(q.Oldest)),
			fact("Size", g.If(hasEvents, g.Text(size(q.Bytes)))), fact("Last error", prose(q.LastError)),
			fact("Sent in", list(slices.DeleteFunc(q.Dirs, func(dir string) bool { return dir == "" }), code)),
			count("Dropped for age", q.DroppedOld), count("Dropped for room", q.DroppedFull), count("Discarded", q.Discarded),
		),
		g.If(hasEvents && events == nil, h.P(v.link(with("/outbox", "queue", q.key()), g.Text("Show its events")))),
		g.If(len(events) > 0, table([]string{"Event", "State", "Queued", "#Tries"}, events, func(e store.Pending) []g.Node {
			name := line(cmp.Or(e.EventName, "An event"))
			if e.EventID != "" && !v.viewer.Operator {
				name = v.link(with("/decisions", "event_id", e.EventID), name)
			}
			return []g.Node{name, badge(strings.ReplaceAll(e.State, "_", " ")), moment(e.Queued), g.Text(number(e.Tries))}
		})),
		g.If(len(events) == pageLength, note("These are the oldest. `agent outbox events` lists all.")),
	)
}

func (v *visit) retry() (*page, error) {
	queues, err := v.backend.Queues(v.ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(queues, func(q Queue) bool { return q.key() == v.PostForm.Get("queue") })
	if i < 0 {
		return nil, &Error{http.StatusNotFound, "No events wait for that hook any more."}
	}
	result, err := v.backend.Retry(v.ctx, queues[i])
	if err != nil {
		return nil, err
	}
	return v.goBack(excerpt(result, 500))
}
