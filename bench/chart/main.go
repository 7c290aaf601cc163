// Chart draws the JSON that bench/engine writes as an SVG, from stdin to stdout.
package main

import (
	"encoding/json"
	"fmt"
	"html"
	"log"
	"math"
	"os"
	"strings"
)

const (
	width, left, top, rowHeight = 760, 270, 44, 22
	decade, decades             = 100, 4
)

type bar struct{ contender, label string }

var groups = []struct {
	title string
	bars  []bar
}{
	{"Small C guest", []bar{
		{"C, bare wazero", "bare wazero: no limits, state leaks"},
		{"C, Go API", "wasmhooks"},
		{"C, Extism reused", "Extism, reused: state leaks"},
		{"C, Extism fresh", "Extism, fresh instance"},
	}},
	{"Go guest", []bar{
		{"Go, bare wazero", "bare wazero: no limits, state leaks"},
		{"Go SDK, Go API", "wasmhooks, on our SDK"},
		{"Go, Go API", "wasmhooks"},
		{"Go plug-in, Go API", "wasmhooks, the Extism plug-in"},
		{"Go, Extism reused", "Extism, reused: state leaks"},
		{"Go, Extism fresh", "Extism, fresh instance"},
	}},
}

func main() {
	var report struct {
		Settings []struct{ Events string }
		Times    []struct {
			Name   string
			Values []float64
		} `json:"micros_per_event"`
	}
	if err := json.NewDecoder(os.Stdin).Decode(&report); err != nil {
		log.Fatal(err)
	}
	micros := map[string]float64{}
	for _, row := range report.Times {
		micros[row.Name] = row.Values[0]
	}

	var bars strings.Builder
	y := top
	for _, group := range groups {
		y += rowHeight
		fmt.Fprintf(&bars, "<text x='10' y='%d' font-weight='bold'>%s</text>\n", y-7, group.title)
		for _, b := range group.bars {
			value, measured := micros[b.contender]
			if !measured {
				log.Fatalf("the report has no %q: run all of bench/engine", b.contender)
			}
			colour, length := "#9aa4af", max(2, decade*math.Log10(value))
			if strings.HasPrefix(b.label, "wasmhooks") {
				colour = "#1f6feb"
			}
			fmt.Fprintf(&bars, "<text x='%d' y='%d' text-anchor='end'>%s</text>",
				left-8, y+14, html.EscapeString(b.label))
			fmt.Fprintf(&bars, "<rect x='%d' y='%d' width='%.0f' height='16' fill='%s'/>", left, y+2, length, colour)
			fmt.Fprintf(&bars, "<text x='%.0f' y='%d'>%.1f</text>\n", left+length+6, y+14, value)
			y += rowHeight
		}
	}

	fmt.Printf("<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "+
		"font-size='13'>\n", width, y+30)
	fmt.Println("<rect width='100%' height='100%' fill='white'/>")
	fmt.Printf("<text x='10' y='24' font-size='15'>Microseconds for one event of %s (log scale; "+
		"less is better)</text>\n", report.Settings[0].Events)
	for i := range decades + 1 {
		x := left + i*decade
		fmt.Printf("<line x1='%d' x2='%[1]d' y1='%d' y2='%d' stroke='#ddd'/>", x, top, y+4)
		fmt.Printf("<text x='%d' y='%d' text-anchor='middle'>%.0f</text>\n", x, y+20, math.Pow10(i))
	}
	fmt.Println(bars.String() + "</svg>")
}
