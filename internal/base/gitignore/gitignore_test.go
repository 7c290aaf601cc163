package gitignore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRulesFollowGit(t *testing.T) {
	root := t.TempDir()
	rules := Rules{}.With(root, "\uFEFF# logs\r\n*.log\r\n!keep.log\r\n\r\n/top\r\nbuild/\r\nout/**\r\n{a,b}\r\n")
	for _, c := range []struct {
		path            string
		folder, ignored bool
	}{
		{"src/x.log", false, true}, {"src/keep.log", false, false},
		{"top", false, true}, {"src/top", false, false},
		{"src/build", true, true}, {"src/build", false, false},
		{"out", true, false}, {"out/x/y", false, true},
		{"a", false, false}, {"{a,b}", false, true},
	} {
		assert.Equal(t, c.ignored, rules.Ignore(filepath.Join(root, c.path), c.folder), "%+v", c)
	}
}

func FuzzTheLastRuleWins(f *testing.F) {
	f.Add("*.log\n!a/**/b\n/[x-z]?/\n", "a/x/b")
	f.Fuzz(func(t *testing.T, text, name string) {
		if len(text) > maxRules || !filepath.IsLocal(name) || filepath.Clean(name) == "." {
			t.Skip()
		}
		root := string(filepath.Separator) + "project"
		path, rules := filepath.Join(root, name), Rules{}.With(root, text)
		rules.Ignore(path, strings.HasSuffix(name, "/"))
		assert.True(t, rules.With(root, "*").Ignore(path, false))
		assert.False(t, rules.With(root, "!*").Ignore(path, false))
	})
}
