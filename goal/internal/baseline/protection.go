package baseline

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/internal/base/gitignore"
	"github.com/wasmhooks/wasmhooks/internal/base/glob"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// Protection is the files that must stay as they are. Where it covers a path and has no file, there
// must be none.
type Protection struct {
	snapshot
	// Globs are absolute, and Except names what may change all the same.
	Globs  []string `json:"globs,omitempty"`
	Except []string `json:"except,omitempty"`
	// Ignore is the project's own .gitignore as it was. A glob does not search the folders that it
	// names, since builds copy tests there, and such a file may appear in a protected folder unless it is code.
	Ignore string `json:"ignore,omitempty"`
	// Named holds the gates' own files.
	Named map[string]named `json:"named,omitempty"`
	// Rewritten holds the files that gates may write, as long as they leave them the same.
	Rewritten map[string]bool `json:"rewritten,omitempty"`
}

type named struct {
	// Chmod says that a gate sets the file's mode or installs it, so only its content counts.
	Chmod bool `json:"chmod,omitempty"`
}

// CheckGlob refuses a glob that cannot be used.
func CheckGlob(written string) error {
	pattern := filepath.ToSlash(strings.TrimPrefix(written, "!"))
	if strings.TrimSpace(pattern) == "" {
		return fmt.Errorf("%q is not a valid glob", written)
	}
	return glob.Check(pattern)
}

var escapeGlob = strings.NewReplacer(
	`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`,
).Replace

// absoluteGlob reads a person's glob. As in .gitignore, one with a wildcard and no folder holds at
// any depth.
func (p Place) absoluteGlob(glob string) string {
	glob = filepath.ToSlash(glob)
	base, rest := doublestar.SplitPattern(strings.TrimSuffix(glob, "/"))
	literal := glob
	if !filepath.IsAbs(glob) {
		literal = filepath.Join(p.Dir, glob)
	}
	switch {
	case escapeGlob(glob) == glob || look(literal) != nil:
		// The last name is not resolved, since a link is protected as a link.
		literal = filepath.Clean(literal)
		literal = filepath.Join(project.Resolve("", filepath.Dir(literal)), filepath.Base(literal))
		return escapeGlob(filepath.ToSlash(literal))
	case !strings.Contains(strings.TrimSuffix(glob, "/"), "/"):
		rest = "**/" + rest
	}
	return strings.TrimSuffix(escapeGlob(filepath.ToSlash(project.Resolve(p.Dir, base))), "/") + "/" + rest
}

// under reports whether a glob names path or a folder above it.
func under(globs []string, path string) bool {
	path, _, _ = strings.Cut(filepath.ToSlash(path), scriptMark)
	return slices.ContainsFunc(globs, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, path) || doublestar.MatchUnvalidated(glob+"/**", path)
	})
}

// Add protects the gates' own files and those under globs, as they are now. What was protected
// before keeps its first state. It returns what a person should know. searchPath is the gates' PATH.
func (p *Protection) Add(ctx context.Context, gates, globs []string, searchPath string) (notes []string, err error) {
	before, err := p.scan(ctx)
	if err != nil {
		return nil, err
	}
	known, firstGlobs := p.programsIn(before), len(p.Globs) == 0
	if p.Files == nil {
		p.Files = files{}
	}
	if p.Named == nil {
		p.Named = map[string]named{}
	}
	for _, glob := range globs {
		if except, negated := strings.CutPrefix(glob, "!"); negated {
			p.Except = append(p.Except, p.absoluteGlob(except))
		} else {
			p.Globs = append(p.Globs, p.absoluteGlob(glob))
		}
	}
	maps.DeleteFunc(p.Files, func(path string, _ *file) bool { return under(p.Except, path) })
	finder := gateFinder{ctx: ctx, Protection: p, root: project.Dir(p.Dir), searchPath: searchPath}
	if firstGlobs {
		p.Ignore = finder.read(filepath.Join(finder.root, gitignore.Name))
	}
	for _, gate := range gates {
		finder.gate(gate)
	}
	now, err := p.scanThroughLinks(ctx)
	if err != nil {
		return nil, err
	}
	programs := slices.DeleteFunc(p.programsIn(now), func(name string) bool { return slices.Contains(known, name) })
	if len(programs) > 0 {
		notes = append(notes, "the gates' own files must not change: "+strings.Join(programs, ", ")+
			" (--protect '!FILE' lets one change)")
	}
	for _, glob := range globs {
		if glob[0] != '!' && !now.anyUnder(p.absoluteGlob(glob)) {
			notes = append(notes, fmt.Sprintf("no file is under %q, so none may be added there", glob))
		}
	}
	// What the agent has added or deleted so far stays its change.
	maps.DeleteFunc(now, func(path string, _ *file) bool { return before[path] != nil || p.Files[path] != nil })
	p.remember(ctx, now)
	return append(notes, finder.notes...), ctx.Err()
}

// Programs lists the gates' own files.
func (p *Protection) Programs() []string { return p.programsIn(p.Files) }

func (p *Protection) programsIn(all files) (names []string) {
	for path := range p.Named {
		if all[path] != nil {
			names = append(names, p.show(path))
		}
	}
	slices.Sort(names)
	return names
}

func (all files) anyUnder(glob string) bool {
	for path := range all {
		if under([]string{glob}, path) {
			return true
		}
	}
	return false
}

// scanThroughLinks is scan, after protecting whatever in the project a protected link leads to.
func (p *Protection) scanThroughLinks(ctx context.Context) (files, error) {
	found, err := p.scan(ctx)
	root, globs := project.Dir(p.Dir), len(p.Globs)
	for path, f := range found {
		if f.Link == nil || p.Files[path] != nil {
			continue
		}
		target := project.Resolve("", path)
		if _, inside := project.Within(root, target); inside && !under(p.Globs, target) {
			p.Globs = append(p.Globs, escapeGlob(filepath.ToSlash(target)))
		}
	}
	if err != nil || len(p.Globs) == globs {
		return found, err
	}
	return p.scan(ctx)
}

func (p *Protection) remember(ctx context.Context, found files) {
	room := int64(maxCopies)
	for _, f := range p.Files {
		if f.Copy != nil {
			room -= f.Size
		}
	}
	for _, path := range slices.Sorted(maps.Keys(found)) {
		f := found[path]
		_, gates := p.Named[path]
		f.remember(ctx, path, func([]byte) bool { return (gates || f.Size <= room) && !p.Secret(path) })
		room -= f.Size
		p.Files[path] = f
	}
	p.compared = nil
}

// Accept takes the changed files under globs as they are now, and lists them. reported names those that
// failed the last turn. If one of them is as it was, gates may write it from now on.
func (p *Protection) Accept(ctx context.Context, globs, reported []string) (accepted []string, err error) {
	check, err := p.Check(ctx, nil)
	if err != nil {
		return nil, err
	}
	now := files{}
	if p.Rewritten == nil {
		p.Rewritten = map[string]bool{}
	}
	for _, glob := range globs {
		before, covered := len(accepted), []string{p.absoluteGlob(glob)}
		for _, name := range reported {
			path := within(p.Dir, name)
			differs := slices.ContainsFunc(check.Changes, func(c Change) bool { return c.path == path })
			if under(covered, path) && p.Has(name) && !differs {
				p.Rewritten[path] = true
				accepted = append(accepted, name)
			}
		}
		for _, c := range check.Changes {
			if !under(covered, c.path) {
				continue
			}
			accepted = append(accepted, c.Path)
			delete(p.Files, c.path)
			if c.now != nil {
				now[c.path] = c.now
			}
		}
		if len(accepted) == before {
			return nil, fmt.Errorf("no protected file under %q has changed", glob)
		}
	}
	p.remember(ctx, now)
	return accepted, ctx.Err()
}

// Check is one look at the protected files.
type Check struct {
	Changes []Change
	seen    files
}

// Check finds what has changed. Given an earlier check, it also finds a file that was written
// since then, even if it was put back.
func (p *Protection) Check(ctx context.Context, earlier *Check) (*Check, error) {
	now, err := p.scan(ctx)
	if err != nil {
		return nil, err
	}
	ignore := p.ignoreRules()
	maps.DeleteFunc(now, func(path string, _ *file) bool { return p.Files[path] == nil && p.isOutput(path, ignore) })
	changes, err := p.compare(ctx, now)
	if len(changes) == 0 && earlier != nil {
		for path, f := range now {
			was := earlier.seen[path]
			if (was == nil || was.Stamp != f.Stamp) && !p.Named[path].Chmod && !p.Rewritten[path] {
				c := Change{How: "was written while the gates ran", At: f.Stamp.time(), path: path}
				c.Path, c.Change = p.show(path), Modified
				changes = append(changes, c)
			}
		}
		slices.SortFunc(changes, byPath)
	}
	for i := range changes {
		changes[i].Protected = true
	}
	return &Check{Changes: changes, seen: now}, err
}

func (p *Protection) ignoreRules() gitignore.Rules {
	return gitignore.Rules{}.With(project.Dir(p.Dir), p.Ignore)
}

// isOutput reports whether path is a file such as a log or a binary, which tests leave beside themselves.
func (p *Protection) isOutput(path string, ignore gitignore.Rules) bool {
	root, shown := project.Dir(p.Dir), p.show(path)
	_, inside := project.Within(root, path)
	_, gates := p.Named[path]
	if !inside || gates || isSource(shown) || isTestSettings(shown) {
		return false
	}
	for at := path; len(at) > len(root); at = filepath.Dir(at) {
		// Only below what a glob names: it may name an ignored file or folder on purpose.
		if under(p.Globs, filepath.Dir(at)) && ignore.Ignore(at, at != path) {
			return true
		}
	}
	return false
}

// Has reports whether a file is protected. name is as a [Change] shows it.
func (p *Protection) Has(name string) bool { return p.Files[within(p.Dir, name)] != nil }

// Empty reports whether nothing is protected.
func (p *Protection) Empty() bool { return len(p.Globs)+len(p.Except)+len(p.Named) == 0 }

// scan looks at all that is covered.
func (p *Protection) scan(ctx context.Context) (files, error) {
	w := globWalker{walker: newWalker(ctx, len(p.Files)), Place: p.Place, root: project.Dir(p.Dir)}
	w.rules = p.ignoreRules()
	for _, glob := range p.Globs {
		w.visited.Store(0)
		if err := w.glob(glob); err != nil {
			return nil, fmt.Errorf("under %s: %w", p.show(glob), err)
		}
	}
	for path, rule := range p.Named {
		f := look(path)
		if manifest, name, isScript := strings.Cut(path, scriptMark); isScript {
			f = lookAtScript(ctx, manifest, name)
		}
		if f != nil && rule.Chmod {
			f.Mode = f.Mode.Type() | 0o755
		}
		if f != nil {
			w.found[path] = f
		}
	}
	if p.Except != nil {
		maps.DeleteFunc(w.found, func(path string, _ *file) bool { return under(p.Except, path) })
	}
	return w.found, nil
}

type globWalker struct {
	*walker
	Place
	root  string
	rules gitignore.Rules
}

// ignored reports whether the project leaves a folder out of version control.
func (w *globWalker) ignored(dir string) bool {
	return strings.HasPrefix(dir, w.root+string(filepath.Separator)) && w.rules.Ignore(dir, true)
}

func (w *globWalker) glob(glob string) error {
	base, rest := doublestar.SplitPattern(glob)
	depth := strings.Count(rest, "/")
	if strings.Contains(rest, "**") {
		depth = MaxFiles
	}
	return w.walk(func() error { return w.folder(filepath.FromSlash(base), "", rest, depth) })
}

// folder visits dir, whose path below the glob's base is prefix. With no pattern, all of it counts.
// It keeps out of what tools write for themselves, unless the glob names that.
func (w *globWalker) folder(dir, prefix, pattern string, depth int) error {
	entries, err := w.list(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path, relative := filepath.Join(dir, entry.Name()), prefix+entry.Name()
		matches := pattern == "" || doublestar.MatchUnvalidated(pattern, relative)
		switch {
		case w.skips(path) && !names(pattern, entry.Name()):
		case matches && !entry.IsDir():
			w.add(path)
		case matches:
			err = w.descend(func() error { return w.folder(path, "", "", 0) })
		case entry.IsDir() && depth > 0 && (!w.ignored(path) || names(pattern, entry.Name())):
			err = w.descend(func() error { return w.folder(path, relative+"/", pattern, depth-1) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func names(pattern, name string) bool { return slices.Contains(strings.Split(pattern, "/"), name) }
