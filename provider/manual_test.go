package provider

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/wasmhooks/wasmhooks/internal/testkit/manual"
)

func TestTheManualsTables(t *testing.T) {
	aliasOf := map[string]string{}
	for alias, model := range aliases {
		aliasOf[model] = alias
	}
	rows := [][]string{{"model", "window", "[price](#prices)"}}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		model := table[name]
		if model.price == nil || model.retired {
			continue
		}
		label := manual.Code(name)
		if alias := aliasOf[name]; alias != "" {
			label = manual.Code(name, alias)
		}
		p := model.price
		cost := fmt.Sprintf("%g,%g,%g,%g", p.input, p.output, p.cacheRead, p.cacheWrite)
		rows = append(rows, []string{label, humanize.Comma(model.window), manual.Code(cost)})
	}
	manual.Table(t, "models.md", "models", rows)
}
