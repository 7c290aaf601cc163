// Package places says what a path is to the agent: its project, scratch space, a secrets file or
// a hook's settings. Paths are clean and absolute, and may hold globs and package shell's markers.
package places

import (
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
	// Added are the folders that the user added to the project.
	Added []string
	// alias is the working directory as the agent knows it, if that is through a link.
	alias string
}

// Of reads the event.
func Of(e *guest.Event) *Map {
	m := &Map{}
	m.Start, m.alias = shell.Locate(e)
	for _, dir := range e.AddedDirs() {
		dir = shell.Slashed(dir)
		if strings.HasPrefix(dir, "/") {
			m.Added = append(m.Added, path.Clean(dir))
		}
	}
	return m
}

// InAdded reports whether p is in a folder that the user added.
func (m *Map) InAdded(p string) bool {
	return slices.ContainsFunc(m.Added, func(dir string) bool { return shell.Within(p, dir) })
}

// Inside reports whether p is in the project or in a folder that the user added.
func (m *Map) Inside(p string) bool { return shell.Within(p, m.Project) || m.InAdded(p) }

// OnWindows tells by the drive in the home folder's path.
func (m *Map) OnWindows() bool { return len(m.Home) > 3 && m.Home[2] == '/' }

// ignoresCase reports whether the file system is one of Windows or macOS.
func (m *Map) ignoresCase() bool { return m.OnWindows() || strings.HasPrefix(m.Home, "/Users/") }

// Resolve makes a file tool's path absolute.
func (m *Map) Resolve(written string) string {
	if m.OnWindows() {
		written = strings.ReplaceAll(strings.TrimPrefix(written, `\\?\`), `\`, "/")
	}
	if shell.Within(written, "~") {
		written = m.Home + written[1:]
	}
	return m.Real(shell.Resolve(m.Dir, written))
}

// Real spells a path as the event spells its folders. It may have reached one through a link, or
// in another letter case.
func (m *Map) Real(p string) string {
	if m.alias != "" && shell.Within(p, m.alias) {
		return m.Dir + p[len(m.alias):]
	}
	if !m.ignoresCase() {
		return p
	}
	for _, dir := range slices.Concat([]string{m.Project}, m.Added, []string{m.Home}) {
		short, known := withoutPrivate(p), withoutPrivate(dir)
		if len(short) >= len(known) && strings.EqualFold(short[:len(known)], known) &&
			shell.Within(short, short[:len(known)]) {
			return path.Join(dir, short[len(known):])
		}
	}
	return p
}

// withoutPrivate undoes the links that macOS has at /tmp, /var and /etc.
func withoutPrivate(p string) string {
	rest, ok := strings.CutPrefix(p, "/private")
	if ok && (shell.Within(rest, "/tmp") || shell.Within(rest, "/var") || shell.Within(rest, "/etc")) {
		return rest
	}
	return p
}

// Show writes a path for a reader.
func Show(p string) string {
	return kit.Brief(shell.Show(strings.Replace(p, shell.UnnamedHome, "~", 1)))
}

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

var temporaryFolders = []string{
	"/tmp/", "/var/tmp/", "/private/tmp/", "/var/folders/", "/private/var/folders/", "/dev/shm/",
	"/private/var/tmp/", "/c/Windows/Temp/",
}

// Scratch reports whether a file is inside a folder for temporary files. When the project or the
// home folder is itself in one, their neighbours do not count.
func (m *Map) Scratch(file shell.Access) bool {
	if m.OnWindows() {
		temporary := strings.ToLower(m.Home) + "/appdata/local/temp/"
		rest, ok := strings.CutPrefix(strings.ToLower(file.Path), temporary)
		name, _, _ := strings.Cut(rest, "/")
		if ok {
			return rest != "*" && !Covers(temporary+name, strings.ToLower(m.Project))
		}
	}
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
	"/AppData/Local/npm-cache", "/AppData/Local/pip/Cache", "/AppData/Local/go-build",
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

// Has reports whether any of the globs matches p or a folder above it, as the file system compares names.
func (g Globs) Has(m *Map, p string) bool { return len(g) > 0 && g.match(m, p, m.ignoresCase()) }

// HasInAnyCase is [Globs.Has] for globs that forbid: a disk that ignores case may be mounted anywhere.
func (g Globs) HasInAnyCase(m *Map, p string) bool { return len(g) > 0 && g.match(m, p, true) }

func (g Globs) match(m *Map, p string, anyCase bool) bool {
	spell := func(name string) string {
		if anyCase {
			name = strings.ToLower(name)
		}
		return withoutPrivate(name)
	}
	p = spell(p)
	return slices.ContainsFunc(g, func(glob string) bool {
		bases := []string{m.Project}
		if m.OnWindows() {
			glob = strings.ReplaceAll(glob, `\`, "/")
		}
		glob = spell(shell.Slashed(glob))
		switch {
		case glob == "~" || strings.HasPrefix(glob, "~/"):
			bases[0], glob = m.Home, "."+glob[1:]
		case glob[0] == '/':
			bases[0] = "/"
		case glob != ".." && glob != "." && !strings.Contains(strings.TrimSuffix(glob, "/"), "/"):
			bases = append(bases, m.Added...)
			glob = "**/" + glob
		}
		// The base stays out of the glob, since a folder's name may hold brackets.
		for glob = path.Clean(glob); shell.Within(glob, ".."); glob = path.Clean("." + glob[2:]) {
			bases[0] = path.Dir(bases[0])
		}
		glob = strings.TrimPrefix(path.Join(glob, "**"), "/")
		return slices.ContainsFunc(bases, func(base string) bool {
			base = spell(base)
			rest := strings.TrimPrefix(strings.TrimPrefix(p, base), "/")
			return shell.Within(p, base) && doublestar.MatchUnvalidated(glob, rest)
		})
	})
}
