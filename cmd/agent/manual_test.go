package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/guide"
)

// sources returns the text of the checkout's files that match a glob, by their paths.
func sources(t *testing.T, glob string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	require.NoError(t, filepath.WalkDir(testkit.Root(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && path != testkit.Root() && (name[0] == '.' || name == "node_modules" || name == "dist" || name == "scaffold") {
			return filepath.SkipDir
		}
		if matches, _ := filepath.Match(glob, name); matches {
			text, err := os.ReadFile(path)
			texts[path] = string(text)
			return err
		}
		return nil
	}))
	require.NotEmpty(t, texts)
	return texts
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func blocks(language, page string) []string {
	return captures("(?ms)^```"+language+"\n(.*?)^```$", page)
}

func TestTheGuidesRunAsWritten(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(testkit.Root()), "docs/guides/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range append(pages, "docs/troubleshooting.md") {
		if !slices.Contains(guide.NeedPeers, page) {
			t.Run(filepath.Base(page), func(t *testing.T) {
				t.Parallel()
				guide.NewReader(t).Follow(page)
			})
		}
	}
}

// An sh block has commands that cannot run without a real model or another machine.
func TestTheManualsCommandsParse(t *testing.T) {
	for path, page := range sources(t, "*.md") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			for _, script := range blocks("sh", page) {
				for _, args := range agentCalls(t, script) {
					parsedCommand(t, args)
				}
			}
		})
	}
}

func TestTheManualsConfigurationSamplesLoad(t *testing.T) {
	standIn, err := os.ReadFile(filepath.Join(testkit.Root(), "engine", "testdata", "no-writes.wasm"))
	require.NoError(t, err)
	for path, page := range sources(t, "*.md") {
		for _, sample := range blocks("toml", page) {
			if !strings.Contains(sample, "[[hook]]") {
				continue
			}
			t.Run(filepath.Base(path), func(t *testing.T) {
				w := testkit.NewWorkspace(t)
				for _, module := range captures(`(?m)^module = "([^:"]+)"`, sample) {
					require.NoError(t, os.MkdirAll(filepath.Join(w.Dir, filepath.Dir(module)), 0o700))
					w.Write(module, string(standIn))
				}
				w.Write("hook.py", "pass\n")
				w.Write("sample.toml", sample)
				w.Run(0, "check", "--config", "sample.toml")
			})
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := sources(t, "*.md")
	for path, page := range pages {
		for _, link := range captures(`\]\(([^):]+)\)`, page) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, path) && anchor != "" {
				var anchors []string
				for _, heading := range captures(`(?m)^#+ (.*)`, pages[target]) {
					plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), "")
					anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
				}
				assert.Contains(t, anchors, anchor, "%s links to %s", path, link)
			}
		}
	}
}

func TestTheTestsThatTheManualNamesExist(t *testing.T) {
	exists := map[string]bool{}
	for _, source := range sources(t, "*_test.go") {
		for _, name := range captures(`(?m)^func (Test\w+)`, source) {
			exists[name] = true
		}
	}
	for path, page := range sources(t, "*.md") {
		for _, name := range captures("`(Test[A-Z]\\w+)`", page) {
			assert.True(t, exists[name], "%s names %s", path, name)
		}
	}
}
