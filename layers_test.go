package wasmhooks_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/wasmhooks/wasmhooks/"

// layer is a row of the table in docs/architecture.md.
type layer struct {
	folder    string
	mayImport []string
}

// everyLayerMayImport is left out of the table's rows.
var everyLayerMayImport = []string{"internal/base", "abi"}

func readLayers(t *testing.T) (layers []layer) {
	page, err := os.ReadFile("docs/architecture.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Packages\n")
	section, _, _ = strings.Cut(section, "\n## ")
	quoted := regexp.MustCompile("`([a-z/-]+)`")
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z/-]+)` \\|[^|]+\\|([^|]*)\\|$").FindAllStringSubmatch(section, -1) {
		l := layer{folder: row[1]}
		for _, name := range quoted.FindAllStringSubmatch(row[2], -1) {
			l.mayImport = append(l.mayImport, name[1])
		}
		layers = append(layers, l)
	}
	require.Greater(t, len(layers), 10)
	return layers
}

// layerOf returns the index of the row with the longest folder that holds pkg, or -1.
func layerOf(layers []layer, pkg string) int {
	best := -1
	for i, l := range layers {
		if strings.HasPrefix(pkg+"/", l.folder+"/") && (best < 0 || len(l.folder) > len(layers[best].folder)) {
			best = i
		}
	}
	return best
}

// list maps each package that has more than tests to what format prints of it. Our own packages go
// by their folders.
func list(t *testing.T, format string) map[string][]string {
	// go test repeats an old result unless this process has looked at the folders that changed.
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		return err
	}))
	output, err := exec.Command("go", "list", "-f", "{{if .GoFiles}}{{.ImportPath}} "+format+"{{end}}", "./...").Output()
	require.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "./")) {
		if words := strings.Fields(line); len(words) > 0 && strings.HasPrefix(words[0], "./") {
			packages[words[0][2:]] = words[1:]
		}
	}
	return packages
}

func isTestHelper(pkg string) bool {
	return strings.HasPrefix(pkg, "internal/testkit") || pkg == "engine/internal/testhost"
}

func TestImportsKeepToTheArchitecturesTable(t *testing.T) {
	layers := readLayers(t)
	used := map[[2]string]bool{}
	for pkg, imports := range list(t, `{{join .Imports " "}}`) {
		from := layerOf(layers, pkg)
		if isTestHelper(pkg) || !assert.GreaterOrEqual(t, from, 0, "the table has no row for %s", pkg) {
			continue
		}
		for _, imported := range imports {
			imported, ours := strings.CutPrefix(imported, "./")
			to := layerOf(layers, imported)
			if !ours || to == from || !assert.True(t, to > from && !isTestHelper(imported), "%s imports %s", pkg, imported) {
				continue
			}
			used[[2]string{layers[from].folder, layers[to].folder}] = true
			allowed := slices.Concat(layers[from].mayImport, everyLayerMayImport)
			assert.Contains(t, allowed, layers[to].folder, "%s may not import %s", pkg, imported)
		}
	}
	for _, l := range layers {
		for _, other := range l.mayImport {
			assert.True(t, used[[2]string{l.folder, other}], "%s no longer imports %s: take it out of the table", l.folder, other)
		}
	}
}

func TestOnlyThePackagesOfTheManualArePublic(t *testing.T) {
	var public []string
	for pkg, name := range list(t, "{{.Name}}") {
		if name[0] != "main" && !strings.Contains("/"+pkg+"/", "/internal/") {
			public = append(public, pkg)
		}
	}
	assert.ElementsMatch(t, []string{
		"abi", "abi/guest", "abi/guest/guesttest", "engine", "engine/extism", "headless", "goal",
		"config", "store", "provider", "provider/providertest", "hooks",
	}, public)
}

func TestEmbeddersLinkOnlyWhatTheyAskFor(t *testing.T) {
	heavy := regexp.MustCompile(`^database/sql$|sqlite|pgx|anthropic|openai|cobra|extism`)
	outside := regexp.MustCompile(`^\w[^/]*\.|^\./[^a]`)
	deps := list(t, `{{join .Deps " "}}`)
	for pkg, unwanted := range map[string]*regexp.Regexp{"engine": heavy, "headless": heavy, "goal": heavy, "abi/guest": outside} {
		require.NotEmpty(t, deps[pkg])
		for _, dep := range deps[pkg] {
			assert.NotRegexp(t, unwanted, dep, "%s links it", pkg)
		}
	}
}
