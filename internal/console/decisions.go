package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

const pageLength = 50

// moreFilters are folded away until one is set. Each has a label, a key and an example.
var moreFilters = [][3]string{
	{"Tool", "tool", "Bash"}, {"Rule", "rule", ""}, {"Until", "until", "2027-01-31 14:00"}, {"Person", "person", ""},
	{"Machine", "machine", ""}, {"Repository", "repository", ""}, {"Policy version", "policy", ""},
	{"Session", "session", ""}, {"Conversation", "conversation", ""}, {"Event ID", "event_id", ""},
}

// tickedFilters are on or off. Each has a label and a key.
var tickedFilters = [][2]string{
	{"A hook failed", "failed"}, {"A person answered", "answered"}, {"Observers only", "observed"},
	{"Without observers", "applied"},
}

func (v *visit) decisions() (*page, error) {
	shown := &page{section: "/decisions", title: "Decisions", lead: "Each event that hooks judged, the newest first."}
	query := maps.Clone(v.Form)
	maps.DeleteFunc(query, func(key string, _ []string) bool { return v.Form.Get(key) == "" })
	filter, err := records.ParseFilter(query)
	if err != nil {
		shown.status = statusOf(badRequest(err))
		shown.body = g.Group{v.filters(query), alert("block", prose(sentence(err.Error())))}
		return shown, nil
	}
	filter.Limit, filter.Oldest = pageLength, false
	found, err := v.backend.Search(v.ctx, filter)
	if err != nil {
		return nil, err
	}
	results, next := v.feed(withoutEchoes(found.Entries)), ""
	switch {
	case len(found.Entries) > 0:
	case found.Next != 0:
		results = empty("Nothing so far", "The search has stopped to keep this page quick. Older goes on with it.")
	case len(query) > 0:
		results = empty("No decisions match", "Take a filter away, or look further back.")
	default:
		results = empty("No decisions yet", v.howToSend())
	}
	if found.Next != 0 {
		next = strconv.FormatInt(found.Next, 10)
	}
	shown.live = filter.Before == 0
	shown.body = g.Group{v.filters(query), live("decisions", results, v.pager(next))}
	return shown, nil
}

func (v *visit) filters(query url.Values) g.Node {
	tick := func(filter [2]string) g.Node {
		label, name := filter[0], filter[1]
		on, _ := strconv.ParseBool(query.Get(name))
		return h.Label(h.Class("tick"), h.Input(h.Type("checkbox"), h.Name(name), h.Value("true"), g.If(on, h.Checked())),
			g.Text(label))
	}
	unfolded := slices.ContainsFunc(tickedFilters, func(f [2]string) bool { return query.Has(f[1]) }) ||
		slices.ContainsFunc(moreFilters, func(f [3]string) bool { return query.Has(f[1]) })
	events := slices.Concat([]string{""}, config.EventNames(), []string{string(records.PermissionDenied)})
	return v.search("/decisions", h.Role("search"),
		h.Div(h.Class("fields main"),
			v.input("Search", "grep", "A command, a path, a reason"),
			choice("Verdict", "decision", query.Get("decision"), []string{"", "block", "ask", "allow", "pass"}),
			choice("Event", "event", query.Get("event"), events),
			v.input("Hook", "hook", ""), v.input("Since", "since", "90m, 7d, a date"),
			h.Div(h.Class("row"), h.Button(h.Class("primary"), g.Text("Filter")),
				g.If(len(query) > 0, v.buttonLink("/decisions", "Clear"))),
		),
		h.Details(g.If(unfolded, g.Attr("open")), h.Summary(g.Text("More filters")), h.Div(h.Class("fields"),
			g.Map(moreFilters, func(f [3]string) g.Node { return v.input(f[0], f[1], f[2]) }),
		), h.Div(h.Class("row ticks"), g.Map(tickedFilters, tick))),
	)
}

// withoutEchoes leaves out an observer's entry that says nothing, where the event has its own.
func withoutEchoes(entries []store.Entry) []store.Entry {
	judged := map[string]bool{}
	for i := range entries {
		if !records.IsDelivery(&entries[i].Outcome) {
			judged[entries[i].EventID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(entries), func(entry store.Entry) bool {
		shown := records.Shown(&entry.Outcome)
		return records.IsDelivery(&entry.Outcome) && judged[entry.EventID] && shown.Decision == abi.Pass && !shown.Failed
	})
}

func decisionPath(entry *store.Entry) string { return "/decisions/" + strconv.FormatInt(entry.ID, 10) }

func (v *visit) feed(entries []store.Entry) g.Node {
	return sheet(h.Ol(h.Class("feed"), g.Map(entries, func(entry store.Entry) g.Node {
		about := cmp.Or(excerpt(records.About(entry.Event), 200), excerpt(string(entry.EventName), 60))
		return h.Li(v.link(decisionPath(&entry), h.Data("row", ""),
			h.Span(badge(records.OutcomeWord(&entry.Outcome))),
			h.Span(h.Class("what"), h.Code(h.Class("clipped"), text(about)),
				small(h.Class("clipped"), line(joined(kindOf(&entry), objection(&entry.Outcome))))),
			h.Span(h.Class("when"), moment(entry.Time), small(h.Class("clipped"), line(placeOf(&entry)))),
		))
	})))
}

func kindOf(entry *store.Entry) string { return joined(string(entry.EventName), entry.ToolName) }

// placeOf has only the last part of a repository's name, since a row has little room.
func placeOf(entry *store.Entry) string {
	repository := entry.Repository[strings.LastIndexByte(entry.Repository, '/')+1:]
	if entry.ReportedBy == "" {
		return repository
	}
	return joined(entry.User, repository)
}

func joined(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

// objection has the words of the strictest hook that did more than pass.
func objection(o *abi.Outcome) string {
	var strictest abi.HookResult
	for _, hook := range o.Hooks {
		if hook.Decision.Stricter(strictest.Decision) || strictest.Name == "" && hook.Failure != "" {
			strictest = hook
		}
	}
	if strictest.Name == "" && records.IsDelivery(o) {
		return o.Hooks[0].Name
	}
	if strictest.Name == "" {
		return cmp.Or(o.Error, o.Reason)
	}
	return strings.TrimSuffix(strictest.Name+": "+records.Cause(strictest), ": ")
}
