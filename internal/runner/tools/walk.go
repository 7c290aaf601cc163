package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/internal/base/gitignore"
	globs "github.com/wasmhooks/wasmhooks/internal/base/glob"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// glob is a pattern for paths below a search's folder.
type glob struct {
	pattern string
	// base is the folder that the pattern spells out, with a slash after it, or "".
	base string
	// depth is the most folders that a match can lie in, or -1.
	depth int
}

// newGlob refuses a pattern that leads out of root, since hooks and approvals judged only root.
func newGlob(root target, pattern string) (glob, error) {
	pattern = strings.TrimPrefix(pattern, filepath.ToSlash(root.path)+"/")
	pattern = strings.TrimPrefix(pattern, "./")
	switch err := globs.Check(pattern); {
	case err != nil:
		return glob{}, err
	case pattern == "":
		return glob{}, fmt.Errorf("%q is not a valid glob", pattern)
	case filepath.IsAbs(pattern) || pattern[0] == '/' || slices.Contains(strings.Split(pattern, "/"), ".."):
		return glob{}, fmt.Errorf(`%q leads out of %s: put the folder to search in "path"`, pattern, root.path)
	}
	g := glob{pattern: pattern, depth: strings.Count(pattern, "/")}
	if base, _ := doublestar.SplitPattern(pattern); base != "." {
		g.base = base + "/"
	}
	if strings.Contains(pattern, "**") {
		g.depth = -1
	}
	return g, nil
}

// walker visits what lies below a folder and matches a glob, in order of name. It never follows a
// link, and keeps out of .git and of the folders that .gitignore files name.
type walker struct {
	glob glob
	// hidden is [target.hides].
	hidden func(path string) bool
	// visit returns false to end the walk.
	visit func(path string, entry fs.DirEntry, ignored bool) bool
	// unreadable counts the folders and files that had to be left out, and secret the files that
	// were left out for what their names say.
	unreadable, secret int
}

func (w *walker) walk(ctx context.Context, root target) error {
	info, err := os.Lstat(root.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist", root.path)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder", root.path)
	}
	w.hidden = root.hides
	w.folder(ctx, root.path, "", rulesAbove(ctx, root))
	return ctx.Err()
}

// folder walks dir, whose path below the root is prefix.
func (w *walker) folder(ctx context.Context, dir, prefix string, rules gitignore.Rules) bool {
	entries, err := os.ReadDir(dir)
	if err != nil {
		w.unreadable++
	}
	rules = withRulesOf(ctx, dir, rules)
	for _, entry := range entries {
		path, relative := filepath.Join(dir, entry.Name()), prefix+entry.Name()
		spelledOut := strings.HasPrefix(w.glob.base, relative+"/")
		if !spelledOut && !strings.HasPrefix(relative, w.glob.base) || w.hidden(path) {
			continue
		}
		ignored := !spelledOut && (entry.Name() == ".git" || rules.Ignore(path, entry.IsDir()))
		if ctx.Err() != nil || doublestar.MatchUnvalidated(w.glob.pattern, relative) && !w.visit(path, entry, ignored) {
			return false
		}
		deeper := w.glob.depth < 0 || strings.Count(relative, "/") < w.glob.depth
		if entry.IsDir() && deeper && !ignored && !w.folder(ctx, path, relative+"/", rules) {
			return false
		}
	}
	return true
}

// report ends a search's output with what the model must know about it.
func (w *walker) report(out *page, nothing string) Result {
	text := out.String()
	if out.full {
		text += "[there is more: narrow the search]\n"
	} else if text == "" {
		text = nothing + "\n"
	}
	if w.unreadable > 0 {
		text += fmt.Sprintf("[files or folders that could not be read: %d]\n", w.unreadable)
	}
	if w.secret > 0 {
		text += fmt.Sprintf("[secrets files, which are searched only when \"path\" names one: %d]\n", w.secret)
	}
	return Result{Text: text}
}

// display names path as the model can pass it back.
func (s *Set) display(path string) string {
	if relative, ok := project.Within(project.Resolve("", s.Dir()), path); ok {
		return relative
	}
	return path
}
