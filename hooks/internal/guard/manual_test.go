package guard

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/internal/testkit/manual"
)

func TestTheManualListsExactlyTheStandardRules(t *testing.T) {
	_, table, _ := strings.Cut(manual.Page(t, "standard-hooks.md"), "rule | stops\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var listed, ids []string
	for row := range strings.Lines(table) {
		names, _, _ := strings.Cut(row, " | ")
		listed = append(listed, regexp.MustCompile(`[a-z][a-z-]+`).FindAllString(names, -1)...)
	}
	for _, r := range standardRules() {
		ids = append(ids, r.ID)
	}
	slices.Sort(ids)
	assert.ElementsMatch(t, slices.Compact(ids), listed)
}
