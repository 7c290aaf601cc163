package confine

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
)

// access is what a command may do at a path.
type access int

const (
	hidden access = iota
	readable
	writable
)

// origin says why a rule exists. Of two rules for one path, the later origin wins.
type origin int

const (
	fromSystem origin = iota // the root, /dev and the devices in it
	fromTemp
	fromCache
	fromSocket
	fromCredential
	fromOwn // wasmhooks' own folders
	fromProject
	fromSetting
)

// rule gives the access to a path and to all below it, but for what a longer rule names.
type rule struct {
	Path   string
	Access access
	Origin origin
	// Links are those that lead to Path.
	Links []string `json:",omitempty"`
}

// Plan is [Bounds] as they apply to the file system at one moment. Make one for each command.
type Plan struct {
	bounds Bounds
	getenv func(string) string
	// rules have real paths, and a folder's comes before those of what it holds.
	rules []rule
	// refusedNetwork, refusedSocket and refusedSignal say what the command has tried in vain.
	refusedNetwork, refusedSocket, refusedSignal atomic.Bool
}

// Plan finds the default places in env, which is the user's and never one that a project has set.
func (b Bounds) Plan(env []string) *Plan {
	p := &Plan{bounds: b, getenv: environ.Getenv(env)}
	if b.Off {
		return p
	}
	found := places{getenv: p.getenv, traced: map[string]traced{}}
	found.addDefaults(b.Project)
	found.add(readable, fromSetting, b.Read...)
	found.add(writable, fromSetting, b.Write...)
	found.add(hidden, fromSetting, b.Hide...)
	p.settle(found.rules)
	return p
}

// settle keeps the rules that have an effect.
func (p *Plan) settle(rules []rule) {
	all := slices.Clone(rules)
	rules = slices.DeleteFunc(rules, func(r rule) bool {
		return r.Access != hidden && (r.Links != nil || len(p.bounds.Hide) > 0) &&
			slices.ContainsFunc(all, r.overruledBy)
	})
	slices.SortStableFunc(rules, func(a, b rule) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(b.Origin, a.Origin), cmp.Compare(b.Access, a.Access))
	})
	for _, r := range slices.CompactFunc(rules, func(a, b rule) bool { return a.Path == b.Path }) {
		above, found := nearest(p.rules, r.Path)
		if r.Access == readable && r.Origin == fromSetting && above.Access == writable {
			continue // read takes nothing away
		}
		// Sockets can be reached in the project, and not in a temporary folder around it.
		if !found || r.Access != above.Access || r.Access == writable && r.Origin >= fromProject {
			p.rules = append(p.rules, r)
		}
	}
}

// overruledBy reports whether other voids r, which opens a path.
func (r rule) overruledBy(other rule) bool {
	if other.Access == hidden && other.Origin == fromSetting {
		return r.Path == other.Path || r.Origin < fromProject && within(other.Path, r.Path)
	}
	// A command could have made such a link, and pointed it anywhere.
	return other.Access == writable &&
		slices.ContainsFunc(r.Links, func(link string) bool { return within(other.Path, link) })
}

// nearest returns the rule for path. Without one, as on another drive, it may be read.
func nearest(rules []rule, path string) (_ rule, found bool) {
	for _, r := range slices.Backward(rules) {
		if within(r.Path, path) {
			return r, true
		}
	}
	return rule{Access: readable}, false
}

// above returns the rule for the folder that holds r.
func above(rules []rule, r rule) rule {
	found, _ := nearest(rules, filepath.Dir(r.Path))
	return found
}

// enclosing returns the rule of the nearest writable folder that holds path, however far above.
func enclosing(rules []rule, path string) (_ rule, found bool) {
	for _, r := range slices.Backward(rules) {
		if r.Access == writable && r.Path != path && within(r.Path, path) {
			return r, true
		}
	}
	return rule{}, false
}

// within is for clean paths. It is called for every pair of rules, so it does not allocate.
func within(dir, path string) bool {
	if len(path) < len(dir) || !samePath(path[:len(dir)], dir) {
		return false
	}
	return len(path) == len(dir) || os.IsPathSeparator(path[len(dir)]) || os.IsPathSeparator(dir[len(dir)-1])
}

// Reads reports whether a command could read path, in which links are resolved.
func (p *Plan) Reads(path string) bool {
	r, _ := nearest(p.rules, path)
	return p.bounds.Off || r.Access != hidden && !describesProcess(path)
}

// Writes reports whether a command could change path, in which links are resolved.
func (p *Plan) Writes(path string) bool {
	r, _ := nearest(p.rules, path)
	return p.bounds.Off || r.Access == writable && !describesProcess(path)
}

// describesProcess picks out what the kernel would show this process and refuse to a command.
func describesProcess(path string) bool {
	rest, inProc := strings.CutPrefix(path, "/proc/")
	name, _, _ := strings.Cut(rest, "/")
	return inProc && (name == "self" || name == "thread-self" || strings.Trim(name, "0123456789") == "")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
