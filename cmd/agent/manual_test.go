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

// manualPages returns the text of each page in docs, by its path from the checkout.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for path, page := range sources(t, "*.md") {
		name, err := filepath.Rel(testkit.Root(), path)
		require.NoError(t, err)
		if name := filepath.ToSlash(name); strings.HasPrefix(name, "docs/") {
			pages[name] = page
		}
	}
	require.NotEmpty(t, pages)
	return pages
}

func TestTheManualStaysShort(t *testing.T) {
	var all, guides int
	for name, page := range manualPages(t) {
		words := len(strings.Fields(page))
		all += words
		if strings.HasPrefix(name, "docs/guides/") {
			guides += words
		}
	}
	assert.LessOrEqual(t, all, 29_700, "words in docs: shorten a page, or move detail to --help")
	assert.LessOrEqual(t, guides, 4_500, "words in the guides: half an hour at 150 a minute")
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(testkit.Root(), "README.md"))
	require.NoError(t, err)
	links := captures(`\]\(([^)#]+)`, string(readme))
	for name := range manualPages(t) {
		assert.True(t, slices.Contains(links, name), "README.md has no link to %s", name)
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
