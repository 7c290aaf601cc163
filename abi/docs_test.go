package abi

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/reference/events.md")

func TestTheManualHasTheEventTable(t *testing.T) {
	var table strings.Builder
	table.WriteString("| event | own fields | `block` means | a failed hook means |\n|---|---|---|---|\n")
	for _, spec := range Events() {
		fmt.Fprintf(&table, "| %s | `%s` | %s | %s |\n", spec.Name, strings.Join(spec.Fields, "`, `"), spec.BlockMeans, spec.FailureMeans)
	}
	checkTable(t, "table", table.String())
}

func TestTheManualHasTheToolTable(t *testing.T) {
	var table strings.Builder
	table.WriteString("| tool | `tool_input` | stands for hosts' |\n|---|---|---|\n")
	for _, spec := range Tools() {
		fmt.Fprintf(&table, "| %s | `%s`, `%s` | `%s` |\n",
			spec.Name, spec.Subject, strings.Join(spec.Arguments, "`, `"), strings.Join(spec.Aliases, "`, `"))
	}
	checkTable(t, "tools", table.String())
}

func checkTable(t *testing.T, mark, rows string) {
	const page = "../docs/reference/events.md"
	start, end := "<!-- "+mark+" -->\n", "<!-- /"+mark+" -->"
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	if *update {
		text = regexp.MustCompile("(?s)"+start+".*"+end).ReplaceAllLiteral(text, []byte(start+rows+end))
		require.NoError(t, os.WriteFile(page, text, 0o644))
	}
	require.Contains(t, string(text), start+rows+end, "run: go test ./abi -update")
}
