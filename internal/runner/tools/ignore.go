package tools

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

const maxIgnoreRules = 5000

// ignoreRules are the lines of the .gitignore files that apply in a folder, outermost first.
type ignoreRules []ignoreRule

type ignoreRule struct {
	// dir is the file's folder, with a separator after it.
	dir, pattern string
	// anchored rules match the path below dir, and others the last name.
	anchored, onlyFolders, negated bool
}

// rulesAbove reads the files between the project's folder and root, without root's own.
func rulesAbove(ctx context.Context, root target) (rules ignoreRules) {
	dir := root.set.options.ProjectDir
	if relative, ok := project.Within(dir, root.path); ok && relative != "." {
		for name := range strings.SplitSeq(relative, "/") {
			rules, dir = rules.with(ctx, dir), filepath.Join(dir, name)
		}
	}
	return rules
}

// with adds the rules of dir's own file.
func (r ignoreRules) with(ctx context.Context, dir string) ignoreRules {
	const name = ".gitignore"
	path := filepath.Join(dir, name)
	file, done, err := openToRead(ctx, path)
	if err != nil {
		return r
	}
	defer done()
	r = slices.Clip(r)
	_ = eachLine(file, func(_ int, text []byte) bool {
		line := strings.TrimRight(string(text), " ")
		if line == "" || line[0] == '#' || len(line) > maxGlob {
			return true
		}
		rule := ignoreRule{dir: strings.TrimSuffix(path, name)}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.onlyFolders = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		// Git has no {a,b}, and its "dir/**" does not match dir itself.
		rule.pattern = strings.ReplaceAll(strings.TrimPrefix(line, "/"), "{", `\{`)
		if strings.HasSuffix(rule.pattern, "/**") {
			rule.pattern += "/*"
		}
		r = append(r, rule)
		return len(r) < maxIgnoreRules
	})
	return r
}

func (r ignoreRules) ignore(path string, isFolder bool) bool {
	base := filepath.Base(path)
	for _, rule := range slices.Backward(r) {
		name := base
		if rule.anchored {
			name = filepath.ToSlash(path[len(rule.dir):])
		}
		if (isFolder || !rule.onlyFolders) && doublestar.MatchUnvalidated(rule.pattern, name) {
			return !rule.negated
		}
	}
	return false
}
