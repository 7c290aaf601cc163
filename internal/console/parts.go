package console

import (
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

func (v *visit) link(path string, children ...g.Node) g.Node {
	return h.A(h.Href(v.base+path), g.Group(children))
}

func (v *visit) buttonLink(path, label string) g.Node {
	return v.link(path, h.Class("button"), g.Text(label))
}

// form posts to path, and comes back to this page.
func (v *visit) form(path string, children ...g.Node) g.Node {
	return h.Form(h.Method("post"), h.Action(v.base+path), hidden("back", v.here()), g.Group(children))
}

// search is a form whose fields go in the URL.
func (v *visit) search(path string, children ...g.Node) g.Node {
	return h.Form(h.Method("get"), h.Action(v.base+path), h.Class("filters"), g.Group(children))
}

func hidden(name, value string) g.Node {
	return h.Input(h.Type("hidden"), h.Name(name), h.Value(value))
}

func field(label string, control g.Node) g.Node { return h.Label(h.Span(g.Text(label)), control) }

// input has the value that the URL gives it.
func (v *visit) input(label, name, example string) g.Node {
	return field(label, h.Input(h.Name(name), h.Value(v.Form.Get(name)), g.If(example != "", h.Placeholder(example)),
		g.Attr("autocapitalize", "off"), g.Attr("spellcheck", "false")))
}

// choice takes an empty option for "Any".
func choice(label, name, chosen string, options []string) g.Node {
	return field(label, h.Select(h.Name(name), g.Map(options, func(option string) g.Node {
		return h.Option(h.Value(option), g.If(strings.EqualFold(option, chosen), h.Selected()),
			g.If(option == "", g.Text("Any")), g.Text(excerpt(option, 200)))
	})))
}

// confirm hides a form behind a first press.
func confirm(label, consequence string, form g.Node) g.Node {
	return h.Details(h.Class("confirm"), h.Summary(h.Class("button"), g.Text(label+"…")),
		h.Div(h.Class("card stack"), h.P(g.Text(consequence)), form))
}

func card(title string, children ...g.Node) g.Node {
	return h.Section(h.Class("card stack"), h.H2(g.Text(title)), g.Group(children))
}

func alert(tone string, children ...g.Node) g.Node {
	return h.Div(h.Class("alert "+tone), g.Group(children))
}

// empty stands in for a list, and says what to do. Advice has commands between backquotes.
func empty(title, advice string) g.Node {
	return h.Div(h.Class("card empty"), h.H2(g.Text(title)), note(advice))
}

// note is a remark of our own, with commands between backquotes.
func note(words string) g.Node {
	var nodes g.Group
	for i, part := range strings.Split(words, "`") {
		nodes = append(nodes, g.If(i%2 == 0, g.Text(part)), g.If(i%2 == 1, code(part)))
	}
	return h.P(h.Class("muted"), nodes)
}

// tones has the colour and the shape of the words that have one.
var tones = map[string]string{
	"block": "block", "denied": "block", "blocked": "block", "refused": "block", "gate_failed": "block",
	"protected_changed": "block",
	"ask":               "ask", "paused": "ask", "waiting": "ask", "wait": "ask",
	"allow": "allow", "let": "allow", "allowed": "allow", "complete": "allow", "done": "allow", "current": "allow",
	"active": "busy", "running": "busy", "would": "busy", "observe": "busy",
	"hook": "fail", "failed": "fail", "error": "fail", "undelivered": "fail", "broken": "fail", "set": "fail",
}

// badge shows a verdict or a state, whose first word picks its look.
func badge(words string) g.Node {
	first, _, _ := strings.Cut(strings.ReplaceAll(words, "+", " "), " ")
	return h.Span(h.Class("badge "+tones[first]), text(excerpt(strings.ReplaceAll(words, "_", " "), 60)))
}

// fact is nothing if it has no value.
func fact(label string, value g.Node) g.Node {
	return g.If(value != nil, g.Group{h.Dt(text(label)), h.Dd(value)})
}

func facts(children ...g.Node) g.Node { return h.Dl(h.Class("facts"), g.Group(children)) }

// list is nil if it has no items.
func list[T any](items []T, show func(T) g.Node) g.Node {
	return g.If(len(items) > 0, h.Ul(g.Map(items, func(item T) g.Node { return h.Li(show(item)) })))
}

// table has a row for each item. A heading that starts with "#" is that of numbers. On a phone
// each row becomes a list, which takes its labels from the cells.
func table[T any](headings []string, items []T, cells func(T) []g.Node) g.Node {
	numeric := func(heading string) g.Node { return g.If(strings.HasPrefix(heading, "#"), h.Class("number")) }
	return h.Table(
		h.THead(h.Tr(g.Map(headings, func(heading string) g.Node {
			return h.Th(h.Scope("col"), numeric(heading), g.Text(strings.TrimPrefix(heading, "#")))
		}))),
		h.TBody(g.Map(items, func(item T) g.Node {
			var row g.Group
			for i, cell := range cells(item) {
				row = append(row, h.Td(numeric(headings[i]), h.Data("label", strings.TrimPrefix(headings[i], "#")),
					g.If(cell != nil, h.Div(cell))))
			}
			return h.Tr(row)
		})),
	)
}

// sheet is a card that a table or a list fills to its edges.
func sheet(children ...g.Node) g.Node { return h.Div(h.Class("card sheet"), g.Group(children)) }

// small is a second line.
func small(children ...g.Node) g.Node { return h.Small(g.Group(children)) }

// pager links to the first page, and to the one before next unless that is empty.
func (v *visit) pager(next string) g.Node {
	first := v.Form.Get("before") == ""
	return g.If(!first || next != "", h.Nav(h.Class("row"), h.Aria("label", "More"),
		g.If(!first, v.buttonLink(with(v.here(), "before", ""), "Newest")),
		g.If(next != "", v.link(with(v.here(), "before", next), h.Class("button"), h.Rel("next"), g.Text("Older"))),
	))
}
