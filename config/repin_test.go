package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const oldBundle, newBundle = "oci://example.com/a:1", "oci://example.com/b:2"

// layouts have OLD and NEW for the bundles. Each is before and after a bundle is added.
var layouts = [][2]string{
	{"", "include = [NEW]\n"},
	{"\ufeff# Top.\r\n\r\nhook = []", "\ufeff# Top.\r\n\r\ninclude = [NEW]\r\n\r\nhook = []"},
	{"# Of the table.\n[sandbox]\n", "include = [NEW]\n\n# Of the table.\n[sandbox]\n"},
	{"include = [] # ]\n", "include = [NEW] # ]\n"},
	{"\ufeffinclude = [OLD]", "\ufeffinclude = [OLD, NEW]"},
	{"# OLD\n'include' = [ 'a]#.toml', OLD, ]", "# OLD\n'include' = [ 'a]#.toml', OLD, NEW, ]"},
	{"include = [\n  # OLD,\n  OLD # it's ours\n]\n", "include = [\n  # OLD,\n  OLD, # it's ours\n  NEW,\n]\n"},
}

var withBundles = strings.NewReplacer("OLD", quote(oldBundle), "NEW", quote(newBundle))

func TestChangingAnIncludeKeepsTheLayout(t *testing.T) {
	for _, layout := range layouts {
		before := withBundles.Replace(layout[0])
		added, err := withInclude(FileName, before, "", newBundle)
		require.NoError(t, err)
		assert.Equal(t, withBundles.Replace(layout[1]), added)
		if i := strings.LastIndex(before, oldBundle); i >= 0 {
			moved, err := withInclude(FileName, before, oldBundle, newBundle)
			require.NoError(t, err)
			assert.Equal(t, before[:i]+newBundle+before[i+len(oldBundle):], moved)
		}
	}
}

// FuzzRepin holds an edit to changing nothing but what it is asked to.
func FuzzRepin(f *testing.F) {
	for _, layout := range layouts {
		f.Add(withBundles.Replace(layout[0]))
	}
	f.Add("[[hook]]\nname = 'a' # 'a.wasm'\nmodule = 'a.wasm'\nsha256 = '" + strings.Repeat("0", 64) + "'\nversion = ''\n[[hook]]")
	f.Fuzz(func(t *testing.T, text string) {
		before, err := parseSaved(FileName, text)
		if err != nil {
			return
		}
		for i := range before.Include {
			require.Positive(t, before.includeLine(i))
		}
		for _, old := range append([]string{""}, before.Include...) {
			if edited, err := withInclude(FileName, text, old, newBundle); err == nil {
				after, err := parseSaved(FileName, edited)
				require.NoError(t, err)
				after.Include = before.Include
				require.Equal(t, digestOf(before.Document), digestOf(after.Document))
			}
		}
		if entry := before.find("a"); entry != nil {
			moved := *entry
			moved.Module, moved.SHA256, moved.Source, moved.Version = "b.wasm", strings.Repeat("1", 64), newBundle, ""
			if edited, err := withPin(FileName, text, moved); err == nil {
				after, err := parseSaved(FileName, edited)
				require.NoError(t, err)
				*entry = moved
				require.Equal(t, digestOf(before.Document), digestOf(after.Document))
			}
		}
	})
}

// BenchmarkLoadIncludes has five hooks in each included file.
func BenchmarkLoadIncludes(b *testing.B) {
	for _, files := range []int{3, 30} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			dir, list := b.TempDir(), ""
			for i := range files {
				var text strings.Builder
				for j := range 5 {
					fmt.Fprintf(&text, "[[hook]]\nname = 'h%d'\nmodule = 'builtin:rules'\nevents = ['PreToolUse']\n"+
						"config.rule = [{ tool = 'Bash', match = { 'tool_input.command' = 'x' }, decision = 'block', reason = 'No.' }]\n", j)
				}
				require.NoError(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".toml")), []byte(text.String()), 0o600))
				list += fmt.Sprintf("'%d.toml',", i)
			}
			file := filepath.Join(dir, FileName)
			require.NoError(b, os.WriteFile(file, []byte("include = ["+list+"]"), 0o600))
			for b.Loop() {
				loaded, err := Load(Options{File: file, Dir: dir})
				require.NoError(b, err)
				require.Len(b, loaded.Entries, 5*files)
			}
		})
	}
}
