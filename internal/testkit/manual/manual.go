// Package manual keeps the generated tables of docs/reference equal to the code. To rewrite them:
//
//	go test ./cmd/agent ./internal/bridge ./provider -run TestTheManualsTables -update-manual
package manual

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

var update = flag.Bool("update-manual", false, "rewrite the generated tables in docs/reference")

func path(page string) string { return filepath.Join(testkit.Root(), "docs", "reference", page) }

// Page returns the text of a page in docs/reference.
func Page(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(path(page))
	require.NoError(t, err)
	return string(text)
}

// Code writes names as a list of code spans.
func Code(names ...string) string { return "`" + strings.Join(names, "`, `") + "`" }

// Table checks that a page has these rows between <!-- name --> and <!-- /name -->. The first row is the header.
func Table(t *testing.T, page, name string, rows [][]string) {
	t.Helper()
	require.Greater(t, len(rows), 1, "the table %s has no rows", name)
	start, end := "<!-- "+name+" -->\n", "\n<!-- /"+name+" -->"
	before, rest, _ := strings.Cut(Page(t, page), start)
	table, after, found := strings.Cut(rest, end)
	require.True(t, found, "%s has no place for the table %s", page, name)
	if *update {
		require.NoError(t, os.WriteFile(path(page), []byte(before+start+markdown(rows)+end+after), 0o644))
		return
	}
	assert.Equal(t, markdown(rows), table, "%s is stale: run this test with -update-manual", page)
}

func markdown(rows [][]string) string {
	var text strings.Builder
	for i, row := range rows {
		separator := "\n"
		for _, cell := range row {
			text.WriteString(separator + strings.ReplaceAll(cell, "|", `\|`))
			separator = " | "
		}
		if i == 0 {
			text.WriteString("\n---" + strings.Repeat("|---", len(row)-1))
		}
	}
	return text.String() + "\n"
}
