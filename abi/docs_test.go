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

var update = flag.Bool("update", false, "rewrite the table in docs/events.md")

func TestTheManualHasTheEventTable(t *testing.T) {
	const page = "../docs/events.md"
	var table strings.Builder
	table.WriteString("<!-- table -->\n| event | own fields | `block` means | a failed hook means |\n|---|---|---|---|\n")
	for _, spec := range Events() {
		fmt.Fprintf(&table, "| %s | `%s` | %s | %s |\n", spec.Name, strings.Join(spec.Fields, "`, `"), spec.BlockMeans, spec.FailureMeans)
	}
	table.WriteString("<!-- /table -->")
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	if *update {
		text = regexp.MustCompile(`(?s)<!-- table -->.*<!-- /table -->`).ReplaceAllLiteral(text, []byte(table.String()))
		require.NoError(t, os.WriteFile(page, text, 0o644))
	}
	require.Contains(t, string(text), table.String(), "run: go test ./abi -update")
}
