// Package places says what a path is to the agent: its project, scratch space, a secrets file or
// a hook's settings. Paths are clean and absolute, and may hold globs and package shell's markers.
package places

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// Map is where an event takes place.
type Map struct {
	shell.Start
	// alias is the working directory as the agent knows it, if that is through a link.
	alias string
}

// unnamedHome stands for a home folder that the event does not reveal.
const unnamedHome = "/home/~"

// Of reads the event. Without project_dir, the project is the working directory. Without
// home_dir, home is the /home/NAME or /Users/NAME that holds the working directory.
func Of(e *guest.Event) *Map {
	clean := func(dir string) string {
		dir = shell.Slashed(dir)
		if !strings.HasPrefix(dir, "/") {
			return ""
		}
		return path.Clean(dir)
	}
	m := &Map{}
	m.Dir, m.Project, m.Home = clean(e.Cwd()), clean(e.ProjectDir()), clean(e.HomeDir())
	if resolved := clean(e.RealCwd()); resolved != "" {
		m.Dir, m.alias = resolved, m.Dir
	}
	m.Home = cmp.Or(m.Home, homeOf(cmp.Or(m.alias, m.Dir)))
	m.Dir = cmp.Or(m.Dir, m.Project, m.Home+"/"+shell.Unknown)
	m.Project = cmp.Or(m.Project, m.Dir)
	m.Branch = cmp.Or(e.GitBranch(), shell.Unknown)
	return m
}

func homeOf(dir string) string {
	if shell.Within(dir, "/root") {
		return "/root"
	}
	for _, homes := range []string{"/home/", "/Users/", "/c/Users/"} {
		if rest, ok := strings.CutPrefix(dir, homes); ok {
			user, _, _ := strings.Cut(rest, "/")
			return homes + user
		}
	}
	return unnamedHome
}

// Real rewrites a path that reaches the working directory through a link.
func (m *Map) Real(p string) string {
	if m.alias != "" && shell.Within(p, m.alias) {
		return m.Dir + p[len(m.alias):]
	}
	return p
}

// Show writes a path for a reader.
func Show(p string) string { return kit.Brief(shell.Show(strings.Replace(p, unnamedHome, "~", 1))) }

// Covers reports whether pattern, or something that it matches, is target or a folder above it.
func Covers(pattern, target string) bool {
	for pattern != "" && pattern != "/" {
		var want, got string
		if target == "" || target == "/" {
			return false
		}
		want, pattern = step(pattern)
		got, target = step(target)
		if want == "**" {
			for shell.Within(pattern, "/**") {
				pattern = pattern[len("/**"):]
			}
			return pattern == "" || Covers(pattern, "/"+got+target) || Covers("/**"+pattern, target)
		}
		if !Matches(want, got) {
			return false
		}
	}
	return true
}

func step(p string) (name, rest string) {
	p = p[1:]
	if i := strings.IndexByte(p, '/'); i >= 0 {
		return p[:i], p[i:]
	}
	return p, ""
}

// Matches matches one name as the shell does, where * leaves out names that start with a dot.
func Matches(pattern, name string) bool {
	if pattern == name || !shell.HasGlob(pattern) {
		return pattern == name
	}
	matched, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), name) // a bad pattern matches nothing
	return matched && (name[0] != '.' || pattern[0] == '.')
}

// Whole returns the folder that a path such as dir/* or dir/** empties, or else the path.
func Whole(p string) string {
	for {
		cut := strings.LastIndexByte(p, '/')
		if cut < 0 {
			return p
		}
		switch p[cut+1:] {
		case "*", "**", "*.*", ".*", ".[!.]*", ".??*":
			p = p[:max(cut, 1)]
		default:
			return p
		}
	}
}

var temporaryFolders = []string{"/tmp/", "/var/tmp/", "/private/tmp/", "/var/folders/", "/private/var/folders/", "/dev/shm/"}

// Scratch reports whether a file is inside a folder for temporary files. When the project or the
// home folder is itself in one, their neighbours do not count.
func (m *Map) Scratch(file shell.Access) bool {
	for _, root := range temporaryFolders {
		if rest, ok := strings.CutPrefix(file.Path, root); ok {
			name, _, _ := strings.Cut(rest, "/")
			near := func(dir string) bool { return name != "**" && Covers(root+name, dir) }
			return rest != "*" && !near(m.Project) && !near(m.Home) &&
				(!strings.HasPrefix(m.Project, root) || !strings.HasPrefix(file.Written, ".."))
		}
	}
	return false
}

// SurelyScratch is [Map.Scratch] where the project is in no temporary folder. If it is in one,
// other projects may be too.
func (m *Map) SurelyScratch(p string) bool {
	return m.Scratch(shell.Access{Path: p}) &&
		!slices.ContainsFunc(temporaryFolders, func(root string) bool { return strings.HasPrefix(m.Project, root) })
}

// Cache reports whether a path is in a folder that tools fill again by themselves.
func (m *Map) Cache(p string) bool {
	rest, inHome := strings.CutPrefix(p, m.Home)
	return inHome && slices.ContainsFunc(caches, func(folder string) bool { return shell.Within(rest, folder) }) ||
		strings.HasPrefix(p, "/var/cache/") || shell.Within(p, "/var/lib/apt/lists")
}

var caches = []string{
	"/.cache", "/Library/Caches", "/Library/Developer/Xcode/DerivedData", "/.npm", "/.yarn/cache", "/.pnpm-store",
	"/.gradle/caches", "/.m2/repository", "/.cargo/registry", "/go/pkg", "/.nuget/packages",
}

// Globs are paths from configuration. One that starts with ~ is under the home folder, a bare
// name or a glob with no slash is at any depth, and any other relative one is under the project.
// A folder includes its content.
type Globs []string

// Check finds a malformed glob.
func (g Globs) Check(key string) error {
	for i, glob := range g {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("config.%s[%d]: %q is not a valid glob", key, i+1, glob)
		}
	}
	return nil
}

// Has reports whether any of the globs matches p or a folder above it.
func (g Globs) Has(m *Map, p string) bool {
	return slices.ContainsFunc(g, func(glob string) bool {
		base := m.Project
		glob = shell.Slashed(glob)
		switch {
		case glob == "~" || strings.HasPrefix(glob, "~/"):
			base, glob = m.Home, "."+glob[1:]
		case glob[0] == '/':
			base = "/"
		case glob != ".." && glob != "." && !strings.Contains(strings.TrimSuffix(glob, "/"), "/"):
			glob = "**/" + glob
		}
		// The base stays out of the glob, since a folder's name may hold brackets.
		for glob = path.Clean(glob); shell.Within(glob, ".."); glob = path.Clean("." + glob[2:]) {
			base = path.Dir(base)
		}
		glob = strings.TrimPrefix(path.Join(glob, "**"), "/")
		rest := strings.TrimPrefix(strings.TrimPrefix(p, base), "/")
		return shell.Within(p, base) && doublestar.MatchUnvalidated(glob, rest)
	})
}
