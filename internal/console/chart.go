package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// series is one kind of thing that a chart counts. Its tone gives its colour.
type series struct{ name, tone string }

// column is one period. It has a value for each series, and links to path unless that is empty.
type column struct {
	label, path string
	values      []int64
}

// The plot's size in pixels. Across, it is laid out in percent, so that text keeps its size on a phone.
const plotTop, plotHeight = 8, 170

// chart draws stacked columns, and has the same numbers in a table.
func (v *visit) chart(title string, kinds []series, columns []column) g.Node {
	var tallest int64
	for _, c := range columns {
		var sum int64
		for _, value := range c.values {
			sum += value
		}
		tallest = max(tallest, sum)
	}
	step := gridStep(tallest)
	scale := plotHeight / float64(4*step)
	var marks g.Group
	for i := range int64(5) {
		y := pixels(plotTop + plotHeight - float64(i*step)*scale)
		label := strings.ReplaceAll(humanize.SIWithDigits(float64(i*step), 1, ""), " ", "")
		marks = append(marks, shape("line", "x2", "100%", "y1", y, "y2", y),
			g.El("text", attributes("class", "tick", "x", "-8", "y", y), g.Text(label)))
	}
	for i := range columns {
		marks = append(marks, v.drawColumn(kinds, columns, i, scale))
	}
	headings := []string{"From"}
	for _, kind := range kinds {
		headings = append(headings, "#"+kind.name)
	}
	return h.Section(h.Class("card stack"),
		h.Div(h.Class("row spread"), h.H2(g.Text(title)), h.Div(h.Class("row"), g.Map(kinds, func(s series) g.Node {
			return h.Span(h.Class("legend "+s.tone), g.Text(s.name))
		}))),
		h.Div(h.Class("plot"), h.SVG(h.Role("group"), h.Width("100%"), h.Height(pixels(plotTop+plotHeight+24)),
			h.Aria("label", title+", up to "+number(tallest)+" in one period. The table below has the numbers."), marks)),
		h.Details(h.Summary(g.Text("Show as a table")), table(headings, columns, func(c column) []g.Node {
			cells := []g.Node{g.Text(c.label)}
			if c.path != "" {
				cells[0] = v.link(c.path, cells[0])
			}
			for _, value := range c.values {
				cells = append(cells, g.Text(number(value)))
			}
			return cells
		})),
	)
}

func (v *visit) drawColumn(kinds []series, columns []column, i int, scale float64) g.Node {
	c, width := columns[i], 100/float64(len(columns))
	left, top := float64(i)*width, float64(plotTop+plotHeight)
	parts := g.Group{shape("rect", "class", "band", "x", percent(left), "width", percent(width), "height", pixels(top))}
	tip := c.label
	for k, value := range c.values {
		if value == 0 {
			continue
		}
		height := max(float64(value)*scale, 3) // one block among thousands still shows
		top -= height
		tip += fmt.Sprintf("\n%s: %s", kinds[k].name, number(value))
		parts = append(parts, shape("rect", "class", kinds[k].tone, "rx", "1.5",
			"x", percent(left+width*0.18), "width", percent(width*0.64), "y", pixels(top), "height", pixels(height-1)))
	}
	every := (len(columns) + 6) / 7
	if fromEnd := len(columns) - 1 - i; fromEnd%every == 0 {
		parts = append(parts, g.El("text", g.If(fromEnd/every%2 == 1, h.Class("wide")),
			attributes("x", percent(left+width/2), "y", pixels(plotTop+plotHeight+18)), g.Text(c.label)))
	}
	// The keyboard reaches the same links in the table.
	return h.A(g.If(c.path != "", g.Group{h.Href(v.base + c.path), h.TabIndex("-1")}), g.El("title", g.Text(tip)), parts)
}

// gridStep returns a round number of which four reach tallest.
func gridStep(tallest int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, digit := range []int64{1, 2, 3, 5} {
			if digit*power >= (tallest+3)/4 {
				return digit * power
			}
		}
	}
}

// rank is a line of a ranking.
type rank struct {
	name, detail, path string
	value              int64
	// shown is the value in words.
	shown string
}

const rankingLength = 6

// ranking lists the greatest, with a bar for each, or else says none.
func (v *visit) ranking(title, tone, none string, ranks []rank) g.Node {
	ranks = slices.DeleteFunc(ranks, func(r rank) bool { return r.value == 0 })
	if len(ranks) == 0 {
		return card(title, note(none))
	}
	slices.SortStableFunc(ranks, func(a, b rank) int { return cmp.Compare(b.value, a.value) })
	return card(title, h.Ol(h.Class("ranking"), g.Map(ranks[:min(len(ranks), rankingLength)], func(r rank) g.Node {
		return h.Li(v.link(r.path,
			h.Span(h.Class("clipped"), line(r.name), g.Text(" "), h.Span(h.Class("detail"), line(r.detail))),
			h.Span(h.Class("number"), g.Text(cmp.Or(r.shown, number(r.value)))),
			bar(tone, float64(r.value)/float64(ranks[0].value)),
		))
	})))
}

// bar shows a share that the text beside it gives in numbers.
func bar(tone string, share float64) g.Node {
	return h.SVG(h.Class("bar"), h.Aria("hidden", "true"),
		shape("rect", "class", tone, "height", "100%", "rx", "2", "width", percent(100*math.Min(share, 1))))
}

func shape(name string, pairs ...string) g.Node { return g.El(name, attributes(pairs...)) }

func attributes(pairs ...string) (all g.Group) {
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, g.Attr(pairs[i], pairs[i+1]))
	}
	return all
}

func pixels(n float64) string { return strconv.FormatFloat(n, 'f', 1, 64) }

func percent(n float64) string { return strconv.FormatFloat(n, 'f', 2, 64) + "%" }
