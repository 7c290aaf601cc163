package baseline

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// IsTest reports whether a path with slashes names tests, their data or their settings.
func IsTest(name string) bool {
	for folder := range strings.SplitSeq(strings.ToLower(path.Dir(name)), "/") {
		if shell.OneOf(folder, "test tests spec specs __tests__ __snapshots__ testdata e2e t") ||
			strings.HasSuffix(folder, ".tests") {
			return true
		}
	}
	return isTestCode(name) || isTestSettings(name) || isExpectedOutput(name)
}

func isTestCode(name string) bool {
	base, extension := path.Base(name), path.Ext(name)
	stem := strings.TrimSuffix(base, extension)
	ends := func(endings string) bool {
		return slices.ContainsFunc(strings.Fields(endings), func(s string) bool { return strings.HasSuffix(stem, s) })
	}
	return extension == ".bats" || shell.OneOf(stem, "test tests") && extension != ".sh" && extension != "" ||
		strings.HasPrefix(stem, "test_") || ends("_test _spec _unittest .test .spec .cy Test Tests Spec") ||
		ends("_tests -test") && extension != ".sh" && !strings.HasPrefix(stem, "run")
}

func isTestSettings(name string) bool {
	base := path.Base(name)
	stem := strings.TrimSuffix(base, path.Ext(base))
	return shell.OneOf(base, "conftest.py pytest.ini .pytest.ini tox.ini phpunit.xml phpunit.xml.dist .rspec") ||
		shell.OneOf(stem, "jest.config vitest.config playwright.config cypress.config karma.conf .mocharc")
}

// holdsTestSettings names the files in which tests can be left out, among much else.
func holdsTestSettings(name string) bool {
	return shell.OneOf(filepath.Base(name), "pyproject.toml setup.cfg package.json Cargo.toml")
}

// isSource names what a test runner may load if it lies among the tests.
func isSource(name string) bool {
	return shell.OneOf(path.Ext(name),
		".go .py .pyc .pth .js .mjs .cjs .jsx .ts .tsx .rs .rb .php .sh .bats .java .kt .cs")
}

func isExpectedOutput(name string) bool {
	return shell.OneOf(path.Ext(name), ".snap .golden .expected")
}

// hasInlineTests is for Rust, whose tests share a file with their code.
func hasInlineTests(name string, content []byte) bool {
	return strings.HasSuffix(name, ".rs") && bytes.Contains(content, []byte("test]"))
}

// patterns cover Go, Python, JavaScript, TypeScript, Rust, Java, Kotlin, C#, Ruby, PHP, Swift, C++ and
// shell. They are compiled on first use, so that no start pays for them.
var patterns = sync.OnceValue(func() (p struct {
	blockComment, test, marker, function, check, skip, selection *regexp.Regexp
}) {
	oneOf := func(alternatives ...string) *regexp.Regexp {
		return regexp.MustCompile(strings.Join(alternatives, "|"))
	}
	p.blockComment = oneOf(`(?ms)^[ \t]*/\*.*?\*/`, `^[ \t]*""".*?"""`, `^[ \t]*'''.*?'''`, `^=begin.*?^=end`,
		`^#if 0.*?^#endif`)
	p.test = oneOf(`^func (?:\([^)]*\) )?((?:Test|Fuzz|Example|test)\w*)\(`, `\b(?:def|function|void) (test\w*)`,
		`^class (Test\w*)`, `^(test_\w+) ?\(\)`, `^TEST(?:_[FP]|_CASE)?\(([^)]+)\)`,
		"(?:^@?|\\bt\\.)[xf]?(?:it|test|describe|specify|Run)(?:\\.\\w+)*[( ]\\s*(\"[^\"]*\"|'[^']*'|`[^`]*`)")
	p.marker = oneOf(`^#\[(?:\w+::)?(?:rs)?test\b`, `^@(?:Parameterized)?Test\b`,
		`^\[(?:Fact|Theory|Test|TestMethod)\b`)
	p.function = regexp.MustCompile("(?:fn|fun|func|void|Task) +(\\w+|`[^`]+`)")
	p.check = oneOf(`(?i:\b\w*assert)`, `\b(?:require|expect|Expect|should|refute|verify)\w*[.(!]\w*`, `\.should\b`,
		`\b[tb]\.(?:Error|Fatal|Fail)`, `\bt\.(?:is|ok|true|false|throws|equal|deepEqual)\(`, `\bpytest\.raises\b`,
		`\b(?:EXPECT|REQUIRE|CHECK)\w*\(`, `\b(?:exit|fail) [1-9"]`, `^(?:\[\[?|test|diff|cmp|grep) `)
	p.skip = oneOf(`\.Skip(?:f|Now)?\(`, `^//go:build\b`, `^// \+build\b`, `\bos\.Exit\(0\)`,
		`\b(?:mark|pytest|unittest)\.(?:skip|xfail|importorskip|expectedFailure)`, `^@skip`, `\b[sS]kipTest\b`,
		`\bcollect_ignore`, `\bpytest_(?:collection_modifyitems|ignore_collect)\b`, `\b(?:sys|process)\.exit\(0?\)`,
		`\b(?:it|test|describe|suite|context|t|this)\.(?:skip|only|todo|failing|skipIf)\b`,
		`\b(?:skip|todo): *(?:true|["'])`,
		`^(?:xit|xtest|xdescribe|xcontext|fit|fdescribe|skip|pending)(?:$|[( ]+["'`+"`"+`])`,
		`^#\[(?:ignore|should_panic)`,
		`^@(?:Disabled|Ignore)\b`, `^\[Ignore\b`, `\bSkip *= *"`, `\bmarkTest(?:Skipped|Incomplete)\b`, `\bXCTSkip`,
		`\b(?:GTEST_SKIP|DISABLED_\w)`, `^if \(?(?:false|False|0)\b`, `\|\| *true$`)
	p.selection = oneOf(`\b(?:addopts|testpaths|norecursedirs|python_(?:files|classes|functions))\b.*`,
		`--(?:deselect|ignore|collect-only|passWithNoTests)\b.*`, `"test(?:PathIgnorePatterns|Match|Regex)".*`,
		`\b(?:autotests|test|harness) *= *false`)
	return p
})

// testCode is what a file of tests does, line by line.
type testCode struct{ tests, checks, skips []string }

func readTests(content []byte) (code testCode) {
	p := patterns()
	previous, marked, opened := "", false, false
	for line := range strings.Lines(string(p.blockComment.ReplaceAll(content, nil))) {
		line = strings.Join(strings.Fields(clip.Head(strings.TrimPrefix(line, "\uFEFF"), 2000)), " ")
		skips := p.skip.MatchString(line)
		comment := strings.HasPrefix(line, "//") || strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#[")
		if line == "" || comment && !strings.Contains(line, "build ") {
			continue
		}
		if skips || opened && shell.OneOf(strings.TrimSuffix(line, ";"), "return") {
			code.skips = append(code.skips, line)
		}
		marked = marked || p.marker.MatchString(line)
		name := p.test.FindStringSubmatch(line)
		if marked {
			name = p.function.FindStringSubmatch(line)
		}
		opened = name != nil
		if opened {
			code.tests = append(code.tests, strings.Join(name[1:], ""))
			marked = false
		}
		if p.check.MatchString(line) && !strings.Contains(line, "import ") && !strings.Contains(line, "= require(") {
			// Go says what it expects in the line before.
			if strings.HasPrefix(previous, "if ") {
				line = previous + line
			}
			code.checks = append(code.checks, strings.ReplaceAll(line, " ", ""))
		}
		previous = line
	}
	return code
}

// without returns the items of all that others does not make up for.
func without(all, others []string) (rest []string) {
	counts := map[string]int{}
	for _, item := range others {
		counts[item]++
	}
	for _, item := range all {
		counts[item]--
		if counts[item] < 0 {
			rest = append(rest, item)
		}
	}
	return rest
}

// weakened says how the change may have weakened tests, or returns "". It goes by the looks of
// lines, so it is a hint for a judge and no verdict.
func (c *Change) weakened(ctx context.Context) string {
	before, kept := c.was.kept()
	after, read := c.now.content(ctx, c.path)
	old, now := readTests(before), readTests(after)
	var found []string
	note := func(items []string, what, how string) {
		if len(items) > 0 {
			found = append(found, fmt.Sprintf("%s %s", english.Plural(len(items), what, ""), how))
		}
	}
	examples := func(items []string) string {
		if c.secret {
			return ""
		}
		return " (" + clip.Line(strings.Join(items, ", "), 120) + ")"
	}
	switch {
	case holdsTestSettings(c.Path):
		added := without(patterns().selection.FindAllString(string(after), -1),
			patterns().selection.FindAllString(string(before), -1))
		if len(added) > 0 && (kept || c.was == nil) {
			return "the choice of tests was changed" + examples(added)
		}
	case c.now == nil && len(old.tests) > 0:
		note(old.tests, "test", "deleted with the file"+examples(old.tests))
	case c.now == nil:
		return "the test file was deleted"
	case c.was != nil && (!kept || !read) && !isBinary(after):
		return "the test file was changed, and could not be compared"
	case isExpectedOutput(c.Path) && c.was != nil && !bytes.Equal(before, after):
		return "the expected output was changed"
	default:
		removed, skips := without(old.tests, now.tests), without(now.skips, old.skips)
		if c.was == nil {
			// A new file's build tag takes no test away.
			skips = slices.DeleteFunc(skips, func(line string) bool { return strings.HasPrefix(line, "//") })
		}
		note(removed, "test", "removed"+examples(removed))
		note(skips, "skip", "added"+examples(skips))
		note(without(old.checks, now.checks), "assertion", "removed or changed")
	}
	if isTestSettings(c.Path) && !bytes.Equal(before, after) {
		found = append(found, "the tests' settings were changed")
	}
	return strings.Join(found, "; ")
}
