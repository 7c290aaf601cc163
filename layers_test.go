package wasmhooks_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportsPointDownTheArchitecturesTable(t *testing.T) {
	page, err := os.ReadFile("docs/architecture.md")
	require.NoError(t, err)
	var layers []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z/-]+)` \\|").FindAllSubmatch(page, -1) {
		layers = append(layers, "github.com/wasmhooks/wasmhooks/"+string(row[1])+"/")
	}
	require.Greater(t, len(layers), 10)
	layer := func(pkg string) int {
		return slices.IndexFunc(layers, func(folder string) bool { return strings.HasPrefix(pkg+"/", folder) })
	}

	// Deps are transitive, so a helper in internal/ cannot carry an import upward.
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(listing)) {
		pkg, deps, _ := strings.Cut(line, " ")
		for dep := range strings.FieldsSeq(deps) {
			if layer(dep) >= 0 {
				assert.GreaterOrEqual(t, layer(dep), layer(pkg), "%s depends on %s", pkg, dep)
			}
		}
	}
}
