package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/store"
)

// span is a stretch of time up to now. One of a single day is counted by the hour.
type span struct {
	key, name string
	days      int
}

var (
	spans       = []span{{"24h", "24 hours", 1}, {"7d", "7 days", 7}, {"30d", "30 days", 30}}
	defaultSpan = spans[1]
)

func (s span) hourly() bool { return s.days == 1 }

// start is that of the span's first whole period.
func (s span) start() time.Time {
	now := time.Now()
	if s.hourly() {
		return time.Date(now.Year(), now.Month(), now.Day(), now.Hour()-23, 0, 0, 0, time.Local)
	}
	return time.Date(now.Year(), now.Month(), now.Day()+1-s.days, 0, 0, 0, 0, time.Local)
}

// parameter writes the start of a period for a filter.
func (s span) parameter(t time.Time) string {
	if s.hourly() {
		return t.Local().Format(time.RFC3339)
	}
	return t.Local().Format(time.DateOnly)
}

// decisions is the path of the span's decisions, with more filters.
func (s span) decisions(pairs ...string) string {
	return with(with("/decisions", "since", s.parameter(s.start())), pairs...)
}

// maxCountedNames covers every hook of a policy.
const maxCountedNames = 512

func (v *visit) summary(over span) (*store.Summary, error) {
	filter := store.Filter{Since: over.start(), Limit: maxCountedNames}
	return v.backend.Summary(v.ctx, filter, store.Periods{Hourly: over.hourly()})
}

// howToSend says how decisions get into the log.
func (v *visit) howToSend() string {
	if v.isServer() {
		return "Give agents this server with `--server`, or with `[report]` in their agent.toml: " +
			"each verdict then appears here."
	}
	return "Run `agent install claude`, or another host, and work as usual: each verdict then appears here."
}

func (v *visit) overview() (*page, error) {
	if v.viewer.Operator {
		return onServer((*visit).tenants)(v)
	}
	over := defaultSpan
	if i := slices.IndexFunc(spans, func(s span) bool { return s.key == v.Form.Get("span") }); i >= 0 {
		over = spans[i]
	}
	counts, err := v.summary(over)
	if err != nil {
		return nil, err
	}
	waits, err := v.whatWaits()
	if err != nil {
		return nil, err
	}
	body := g.Group{empty("No decisions in the last "+over.name, v.howToSend()), waits}
	if counts.Total > 0 || len(counts.Hooks) > 0 {
		body = g.Group{
			v.totals(over, counts), v.verdictChart(over, counts),
			h.Div(h.Class("grid"),
				v.blockingRules(over, counts), h.Div(h.Class("stack"), waits, v.failingHooks(over, counts)),
				v.blocksBy(over, "person", counts.People), v.blocksBy(over, "repository", counts.Repositories),
				v.slowHooks(over, counts)),
			g.If(counts.KeptSince.After(over.start()), h.P(h.Class("muted"),
				g.Text("The log has been trimmed, so the counts are whole only from "), moment(counts.KeptSince), g.Text("."))),
		}
	}
	tools := h.Nav(h.Class("segments"), h.Aria("label", "Time span"), g.Map(spans, func(s span) g.Node {
		return v.link(with("/", "span", s.key), g.If(s == over, h.Aria("current", "true")), g.Text(s.name))
	}))
	return &page{
		section: "/", title: "Overview", lead: "What hooks decided in the last " + over.name + ".",
		tools: tools, live: true, body: live("overview", body),
	}, nil
}

func (v *visit) totals(over span, counts *store.Summary) g.Node {
	tile := func(label, tone string, n int64, filter ...string) g.Node {
		return v.link(with(over.decisions(filter...), "applied", "true"), h.Class("card tile"),
			h.Span(h.Class("legend "+tone), g.Text(label)), h.Strong(g.Text(number(n))),
			g.If(filter != nil && n > 0, small(g.Textf("%.1f%% of all", 100*float64(n)/float64(counts.Total)))))
	}
	return h.Div(h.Class("tiles"),
		tile("Decisions", "pass", counts.Total),
		tile("Blocked", "block", counts.Block, "decision", "block"),
		tile("Asked", "ask", counts.Ask, "decision", "ask"),
		tile("Hook failures", "fail", counts.Failed, "failed", "true"),
	)
}

func (v *visit) verdictChart(over span, counts *store.Summary) g.Node {
	var columns []column
	for _, p := range slices.Concat(counts.Days, counts.Hours) {
		start := p.Start.Local()
		label, end := start.Format("Jan 2"), start.AddDate(0, 0, 1)
		if over.hourly() {
			label, end = start.Format("15:04"), start.Add(time.Hour)
		}
		columns = append(columns, column{
			label: label, values: []int64{p.Block, p.Ask, p.Allow, p.Pass},
			path: with("/decisions", "since", over.parameter(start), "until", over.parameter(end), "applied", "true"),
		})
	}
	kinds := []series{{"Block", "block"}, {"Ask", "ask"}, {"Allow", "allow"}, {"Pass", "pass"}}
	return v.chart("Verdicts over time", kinds, columns)
}

// blockingRules ranks rules, and the hooks that name none.
func (v *visit) blockingRules(over span, counts *store.Summary) g.Node {
	var ranks []rank
	hasRules := map[string]bool{}
	for _, rule := range counts.Rules {
		if !rule.Observed && rule.Block > 0 {
			hasRules[rule.Hook] = true
			path := over.decisions("decision", "block", "hook", rule.Hook, "rule", rule.Name)
			ranks = append(ranks, rank{name: rule.Name, detail: rule.Hook, value: rule.Block, path: path})
		}
	}
	for _, hook := range counts.Hooks {
		if !hook.Observed && !hasRules[hook.Name] {
			path := over.decisions("decision", "block", "hook", hook.Name)
			ranks = append(ranks, rank{name: hook.Name, value: hook.Block, path: path})
		}
	}
	return v.ranking("Rules that block most", "block", "Nothing was blocked.", ranks)
}

func (v *visit) failingHooks(over span, counts *store.Summary) g.Node {
	var ranks []rank
	for _, hook := range counts.Hooks {
		ranks = append(ranks, rank{
			name: hook.Name, detail: "of " + english.Plural(int(hook.Total), "run", ""), value: hook.Failed,
			path: over.decisions("hook", hook.Name, "failed", "true"),
		})
	}
	return v.ranking("Failing hooks", "fail", "No hook failed.", ranks)
}

func (v *visit) slowHooks(over span, counts *store.Summary) g.Node {
	var ranks []rank
	for _, hook := range counts.Hooks {
		if !hook.Observed { // nobody waits for an observer
			ranks = append(ranks, rank{
				name: hook.Name, detail: "at most " + micros(hook.MaxMicros), value: max(hook.MeanMicros, 1),
				shown: micros(hook.MeanMicros), path: over.decisions("hook", hook.Name),
			})
		}
	}
	return v.ranking("Slowest hooks, on average", "busy", "No enforcing hook ran.", ranks)
}

// blocksBy is left out unless there are several to compare.
func (v *visit) blocksBy(over span, key string, groups []store.Group) g.Node {
	var ranks []rank
	for _, group := range groups {
		if group.Name != "" {
			ranks = append(ranks, rank{
				name: group.Name, detail: "of " + number(group.Total), value: group.Block,
				path: over.decisions("decision", "block", key, group.Name, "applied", "true"),
			})
		}
	}
	return g.If(len(ranks) > 1, v.ranking("Blocks by "+key, "block", "Nothing was blocked.", ranks))
}

func (v *visit) whatWaits() (g.Node, error) {
	approvals, approvalsErr := v.waiting()
	queues, queuesErr := v.backend.Queues(v.ctx)
	if err := cmp.Or(approvalsErr, queuesErr); err != nil {
		return nil, err
	}
	var waiting, setAside int64
	for _, queue := range queues {
		waiting += queue.Waiting
		setAside += queue.SetAside
	}
	row := func(path, label string, n int64) g.Node {
		return h.Li(v.link(path, h.Span(g.Text(label)), h.Span(g.If(n > 0, h.Class("count")), g.Text(number(n)))))
	}
	rows := g.Group{
		row("/approvals", "Calls that wait for an answer", int64(len(approvals))),
		row("/outbox", "Events that wait for an observer", waiting),
		row("/outbox", "Events that were set aside", setAside),
	}
	if backend, has := v.backend.(Goals); has {
		goals, err := backend.Goals(v.ctx)
		if err != nil {
			return nil, err
		}
		stopped := slices.DeleteFunc(goals, func(r goal.Report) bool { return r.Running || !goal.Status(r.Status).Open() })
		rows = append(rows, row("/goals", "Goals that wait to be resumed", int64(len(stopped))))
	}
	return card("What waits", h.Ul(h.Class("ranking ruled"), rows)), nil
}
