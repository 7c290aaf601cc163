//go:build unix

package instructions

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

type files = map[string]string

// tree is a folder with a home and a repository, up/repo, in it.
type tree struct {
	Options
	root     string
	warnings []string
}

// plant makes the files. A text such as "-> target" makes a link.
func plant(t *testing.T, contents files) *tree {
	tr := &tree{root: project.Resolve("", t.TempDir())}
	contents["up/repo/.git/HEAD"] = "ref: refs/heads/main\n"
	for name, text := range contents {
		path := filepath.Join(tr.root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		text = strings.ReplaceAll(text, "ROOT", tr.root)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	tr.Options = Options{
		Dir: tr.root + "/up/repo", Getenv: environ.Getenv([]string{"HOME=" + tr.root + "/home"}),
		Sources: []hostsettings.Scope{hostsettings.User, hostsettings.Project, hostsettings.Local},
		Limit:   func() int { return 1 << 20 }, Refusal: func(string, Origin) string { return "" },
		Mask: mask.New("held-by-the-runner").Text, LeaveOut: func(text string) { tr.warnings = append(tr.warnings, text) },
	}
	return tr
}

// marks lists the words of text that start with +, without it.
func marks(text string) string {
	found := regexp.MustCompile(`\+\w+`).FindAllString(text, -1)
	return strings.ReplaceAll(strings.Join(found, " "), "+", "")
}

func TestSourcesAndOrder(t *testing.T) {
	tr := plant(t, files{
		"home/.claude/CLAUDE.md": "+user @~/mine.md", "home/mine.md": "+mine", "home/.claude/rules/a.md": "+userRule",
		"up/CLAUDE.md": "+parent", "up/CLAUDE.local.md": "+parentLocal", "up/other/CLAUDE.md": "+sibling",
		"up/repo/CLAUDE.md": "+claude", "up/repo/AGENTS.md": "+agents", "up/repo/CLAUDE.local.md": "+local",
		"up/repo/.claude/CLAUDE.md": "+dot", "up/repo/.claude/rules/x/y.md": "+rule", "up/repo/.claude/rules/z.txt": "+text",
		"up/repo/sub/AGENTS.md": "+below",
	})
	const all = "user mine userRule parent parentLocal claude agents dot rule local"
	assert.Equal(t, all, marks(Load(tr.Options).Text()))
	for source, want := range map[hostsettings.Scope]string{
		"user": "user mine userRule", "project": "parent claude agents dot rule", "local": "parentLocal local", "": "",
	} {
		options := tr.Options
		options.Sources = []hostsettings.Scope{source}
		assert.Equal(t, want, marks(Load(options).Text()), source)
	}
	tr.Dir += "/sub"
	assert.Equal(t, all+" below", marks(Load(tr.Options).Text()))
	assert.Empty(t, tr.warnings)
}

func TestProjectFiles(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("+a @b.md\r\n")
	require.NoError(t, err)
	const outside = "may not lead out"
	for name, test := range map[string]struct {
		files      files
		want, says string
	}{
		"a link to the other": {files{"CLAUDE.md": "-> AGENTS.md", "AGENTS.md": "+a"}, "a", ""},
		"an import of it":     {files{"CLAUDE.md": "@AGENTS.md +c", "AGENTS.md": "+a @CLAUDE.md"}, "c a", ""},
		"a copy of it":        {files{"CLAUDE.md": "+a\r\n", "AGENTS.md": "+a"}, "a", ""},
		"lower case":          {files{"agents.md": "+a", "Claude.md": "+c"}, "c a", ""},
		"a BOM and CRLF":      {files{"CLAUDE.md": "\uFEFF---\r\nname: +no\r\n---\r\n@b.md\r\n", "b.md": "+b"}, "b", ""},
		"CR alone":            {files{"CLAUDE.md": "```\r@no.md\r```\r@b.md", "b.md": "+b"}, "b", ""},
		"UTF-16":              {files{"CLAUDE.md": utf16, "b.md": "+b"}, "a b", ""},
		"Latin-1":             {files{"CLAUDE.md": "+a\ncaf\xe9"}, "", "line 2 is not UTF-8"},
		"ruled lines":         {files{"CLAUDE.md": "---\n+a b\n---\n+c"}, "a c", ""},
		"comments":            {files{"CLAUDE.md": "<!--\n+no @b.md\n--> +a\n```\n<!-- +code -->\n```\n<!-- +open", "b.md": "+b"}, "a code open", ""},
		"imports in prose": {files{
			"CLAUDE.md": "See @a.md. Or **@d/b.md**, @c\\ c.md#top\n\n    - @Makefile\n@types/node me@no.md @d",
			"a.md":      "+a", "d/b.md": "+b @e.md", "d/e.md": "+e", "c c.md": "+c", "Makefile": "+make", "no.md": "+no",
		}, "a b e c make", ""},
		"imports in code": {files{"CLAUDE.md": "`x @b.md `\n````\n```\n@b.md\n````\n\n    @b.md\n@a.md", "a.md": "+a", "b.md": "+b"}, "a", ""},
		"a missing one":   {files{"CLAUDE.md": "@gone.md"}, "", "gone.md, which cannot be found"},
		"five imports deep": {
			files{"CLAUDE.md": "@1", "1": "+1 @2", "2": "+2 @3", "3": "+3 @4", "4": "+4 @5", "5": "+5"}, "1 2 3 4", "4 files deep",
		},
		"excluded": {files{
			"CLAUDE.md": "+c", "AGENTS.md": "+a", ".claude/settings.local.json": `{"claudeMdExcludes":["**/repo/CLAUDE.md"]}`,
		}, "a", ""},
		"a link out":            {files{"AGENTS.md": "-> ../../home/diary.md"}, "", outside},
		"a local link out":      {files{"CLAUDE.local.md": "-> ROOT/home/diary.md"}, "", outside},
		"a linked rule":         {files{".claude/rules/a.md": "-> ROOT/home/diary.md"}, "", outside},
		"a linked folder":       {files{".claude/rules": "-> ROOT/home"}, "", outside},
		"a linked .claude":      {files{".claude": "-> ../elsewhere", "../elsewhere/CLAUDE.md": "+no"}, "", outside},
		"a loop of folders":     {files{".claude/rules/again": "-> .", ".claude/rules/a.md": "+a"}, "a", ""},
		"an import from above":  {files{"CLAUDE.md": "@../../home/diary.md"}, "", outside},
		"an import from home":   {files{"CLAUDE.md": "@~/diary.md"}, "", outside},
		"an absolute import":    {files{"CLAUDE.md": "@a.md", "a.md": "@ROOT/home/diary.md"}, "", outside},
		"an import over a link": {files{"CLAUDE.md": "@docs/diary.md", "docs": "-> ROOT/home"}, "", outside},
		"a secrets file":        {files{"CLAUDE.md": "@.env", ".env": "+no"}, "", "holds secrets"},
		"git's own files":       {files{"CLAUDE.md": "-> .git/config", ".git/config": "+no"}, "", "holds secrets"},
	} {
		t.Run(name, func(t *testing.T) {
			contents := files{"home/diary.md": "+diary"}
			for name, text := range test.files {
				contents["up/repo/"+name] = text
			}
			tr := plant(t, contents)
			assert.Equal(t, test.want, marks(Load(tr.Options).Text()))
			assert.Contains(t, strings.Join(tr.warnings, "\n"), test.says)
			assert.Equal(t, test.says == "", len(tr.warnings) == 0, tr.warnings)
		})
	}
}

func TestAHomeInGitIsNotOneProject(t *testing.T) {
	tr := plant(t, files{
		"home/.git/HEAD": "ref: refs/heads/main\n", "home/diary.md": "+diary", "home/.claude/CLAUDE.md": "+user",
		"home/unpacked/CLAUDE.md": "+a @../diary.md",
	})
	tr.Dir, tr.Sources = tr.root+"/home/unpacked", []hostsettings.Scope{hostsettings.Project}
	assert.Equal(t, "a", marks(Load(tr.Options).Text()))
}

func TestAPipeIsNotWaitedFor(t *testing.T) {
	tr := plant(t, files{})
	require.NoError(t, syscall.Mkfifo(tr.Dir+"/AGENTS.md", 0o600))
	assert.Empty(t, Load(tr.Options).Text())
	assert.Contains(t, tr.warnings[0], "not a regular file")
}

func TestTouchAddsWhatAppliesToAFile(t *testing.T) {
	for _, paths := range []string{"\n  - \"src/**/*.go\" # code\n  - docs\nother: x", " **/*.{c,go}, docs/", ` ['*.go', "/docs"]`} {
		tr := plant(t, files{
			"up/repo/CLAUDE.md": "+top", "up/repo/lib/CLAUDE.md": "+lib", "up/repo/lib/a/AGENTS.md": "+a", "up/repo/lib/agents.md": "+page",
			"up/repo/.claude/rules/go.md": "---\npaths:" + paths + "\n---\n+go", "up/other/CLAUDE.md": "+outside",
		})
		set := Load(tr.Options)
		for _, step := range [][2]string{
			{"x", "top"}, {"../other/x.go", "top"}, {"", "top"}, {"lib/a/b/x", "top lib a"}, {"lib/y", "top lib a"}, {"src/p/x.go", "top lib a go"},
		} {
			before := set.Text()
			grew := set.Touch(filepath.Join(tr.Dir, step[0]))
			assert.Equal(t, step[1], marks(set.Text()), paths)
			assert.Equal(t, before != set.Text(), grew)
			assert.True(t, strings.HasPrefix(set.Text(), before))
		}
		set = Load(tr.Options)
		assert.True(t, set.Touch(tr.Dir+"/docs/a/b.txt"), paths)
	}
}

func TestAHugeFileIsCutAndPushesNoOtherOut(t *testing.T) {
	tr := plant(t, files{
		"home/.claude/CLAUDE.md": "+start " + strings.Repeat("é\n", 5*MaxBytes) + "+end", "up/repo/AGENTS.md": "+small held-by-the-runner",
	})
	for _, limit := range []int{2 * MaxBytes, 1000} {
		tr.Limit, tr.warnings = func() int { return limit }, nil
		text := Load(tr.Options).Text()
		assert.Equal(t, "start small", marks(text))
		assert.InDelta(t, min(limit, MaxBytes), len(text), 500)
		assert.NotContains(t, text, "held-by")
		require.Len(t, tr.warnings, 1)
		assert.Contains(t, tr.warnings[0], "CLAUDE.md reach the model")
	}
}

func TestEndlessImportsAreBounded(t *testing.T) {
	var text strings.Builder
	for i := range 2 * maxLookups {
		fmt.Fprintf(&text, "@%d.md\n", i)
	}
	tr := plant(t, files{"up/repo/CLAUDE.md": text.String()})
	Load(tr.Options)
	assert.Contains(t, tr.warnings[len(tr.warnings)-1], "are tried")
	assert.Less(t, len(tr.warnings), 30)
}

func FuzzMarkdown(f *testing.F) {
	f.Add("---\npaths: [a, '**/*.{b,c}']\n---\n<!-- a -->\n```\n@b\n```\n`@c` @d\\ e.md#f")
	f.Fuzz(func(t *testing.T, text string) {
		patterns, body := splitFrontMatter(text)
		matchesAny(patterns, "a/b.c")
		assert.True(t, strings.HasSuffix(text, body))
		if !strings.Contains(body, "<!--") {
			assert.Equal(t, body, withoutComments(body))
		}
		assert.NotContains(t, imports(body), "")
	})
}

func TestOthersCannotAddOrTakeAwayTheUsersInstructions(t *testing.T) {
	tr := plant(t, files{
		"home/.claude/CLAUDE.md": "+user", "up/CLAUDE.md": "+planted", "up/repo/AGENTS.md": "+agents",
		"up/repo/.claude/CLAUDE.md": "+dot", "up/repo/.claude/settings.json": `{"claudeMdExcludes":["**/.claude/*"]}`,
	})
	for _, folder := range []string{"/up", "/up/repo"} {
		require.NoError(t, os.Chmod(tr.root+folder, os.ModeSticky|0o777))
	}
	assert.Equal(t, "user agents", marks(Load(tr.Options).Text()))
	require.Len(t, tr.warnings, 1)
	assert.Contains(t, tr.warnings[0], "any user")
}

func TestARepositorysGlobCannotHoldUpARun(t *testing.T) {
	endless := strings.Repeat("{,}", 60) + "x"
	tr := plant(t, files{
		"up/repo/.claude/rules/slow.md": "---\npaths: \"" + endless + "\"\n---\n+slow",
		"up/repo/.claude/settings.json": `{"claudeMdExcludes": ["` + endless + `"]}`,
		"up/repo/AGENTS.md":             "+usual",
	})
	set := Load(tr.Options)
	set.Touch(tr.Dir + "/main.go")
	assert.Equal(t, "usual", marks(set.Text()))
	require.Len(t, tr.warnings, 2)
	assert.Contains(t, tr.warnings[0], "groups in braces")
}
