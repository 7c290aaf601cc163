// Package instructions finds and reads the AGENTS.md and CLAUDE.md files that a model is to follow.
package instructions

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/glob"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// MaxBytes bounds the text of all the files together.
const MaxBytes = 128 << 10

// Options says which files count. Every field but Excludes must be set.
type Options struct {
	// Dir is the folder in which the session started.
	Dir    string
	Getenv func(string) string
	// Sources are the scopes to read. The administrator's files count in any case.
	Sources []hostsettings.Scope
	// Excludes are globs of absolute paths, beside those in the sources' own claudeMdExcludes.
	Excludes []string
	// Limit returns a bound that may be lower than [MaxBytes]. It is asked only if there are files.
	Limit func() int
	// Refusal says why the file at a real path must not be read, or returns "".
	Refusal func(path string, origin Origin) string
	Mask    func(string) string
	// LeaveOut is told of each file that is left out or cut.
	LeaveOut func(string)
}

// Origin says who chose a file.
type Origin int

// The origins.
const (
	Operator Origin = iota // the user or the administrator
	Usual                  // a project, under one of the usual names
	Pointed                // a project, with a link or an import
)

// Set is the files that apply so far.
type Set struct {
	Options
	root, home string
	// repositoryExcludes has the claudeMdExcludes that cannot take away the user's files.
	repositoryExcludes []string
	// seen holds the real paths that have been dealt with, and the texts that have been kept.
	seen map[string]bool
	// fresh holds the files that have yet to be added to sections, and waiting the rules that apply
	// only to some paths.
	fresh, waiting []file
	sections       []string
	// kept, read and lookups count toward the limits.
	kept, read, lookups, omissions int
}

// file is one that has been read.
type file struct {
	path, text string
	from       source
	// patterns are a rule's paths, which start at from.folder.
	patterns []string
}

// source is where a search for files began.
type source struct {
	scope  hostsettings.Scope
	folder string
	// bound is the folder that links and imports may not leave, if there is one.
	bound string
}

// Load reads the files that apply from the start, from the most general to the most specific.
func Load(options Options) *Set {
	s := &Set{Options: options, root: project.Dir(options.Dir), seen: map[string]bool{}}
	s.Dir, s.Excludes = project.Resolve("", s.Dir), slices.Clone(s.Excludes)
	if home := dirs.Home(s.Getenv); home != "" {
		s.home = project.Resolve("", home)
	}
	settings := hostsettings.ClaudeCode.Files(s.Getenv, s.root, s.Dir)
	settings = slices.DeleteFunc(settings, func(f hostsettings.File) bool { return !s.uses(f.Scope) })
	for _, f := range settings {
		// A run that depends on a broken settings file has refused to start.
		document, _ := hostsettings.Read(f.Path)
		for _, pattern := range document.Get("claudeMdExcludes").Array() {
			if err := glob.Check(pattern.Str); err != nil {
				s.leaveOut("an item of claudeMdExcludes in %s is left out: %v", f.Path, err)
			} else if f.Scope.InRepository() {
				s.repositoryExcludes = append(s.repositoryExcludes, pattern.Str)
			} else {
				s.Excludes = append(s.Excludes, pattern.Str)
			}
		}
	}
	s.addOperators(hostsettings.Managed, hostsettings.ClaudeCode.Managed.Folder())
	if user, err := hostsettings.ClaudeCode.UserFile(s.Getenv); err == nil && s.uses(hostsettings.User) {
		s.addOperators(hostsettings.User, filepath.Dir(user))
	}
	for _, folder := range foldersDownTo(s.Dir) {
		s.addFolder(folder)
	}
	s.keepFresh()
	return s
}

// Touch adds what applies to the file at a real path: the files of the folders on the way to it,
// and the rules that name it. It reports whether [Set.Text] has grown, which is only ever at its end.
func (s *Set) Touch(path string) bool {
	if _, inside := project.Within(s.Dir, path); inside {
		for _, folder := range foldersDownTo(filepath.Dir(path))[len(foldersDownTo(s.Dir))-1:] {
			s.addFolder(folder)
		}
	}
	waiting := s.waiting
	s.waiting = nil
	for _, rule := range waiting {
		if relative, inside := project.Within(rule.from.folder, path); inside && matchesAny(rule.patterns, relative) {
			s.keep(rule, 0)
		} else {
			s.waiting = append(s.waiting, rule)
		}
	}
	return s.keepFresh()
}

// Text returns the files for the model, each under its path.
func (s *Set) Text() string { return strings.Join(s.sections, "\n\n") }

// leaveOut keeps a repository from filling a result with warnings.
func (s *Set) leaveOut(format string, args ...any) {
	const maxNamed = 20
	s.omissions++
	if s.omissions <= maxNamed {
		s.LeaveOut(fmt.Sprintf(format, args...))
	} else if s.omissions == maxNamed+1 {
		s.LeaveOut("more instructions are left out than are named here")
	}
}

func (s *Set) uses(scope hostsettings.Scope) bool {
	return scope == hostsettings.Managed || slices.Contains(s.Sources, scope)
}

// foldersDownTo lists the folders from the file system's root to dir.
func foldersDownTo(dir string) []string {
	if parent := filepath.Dir(dir); parent != dir {
		return append(foldersDownTo(parent), dir)
	}
	return []string{dir}
}

// keepFresh shares the room that is left among the fresh files, so that a huge one cannot push out
// the others.
func (s *Set) keepFresh() bool {
	fresh := s.fresh
	s.fresh = nil
	if len(fresh) == 0 {
		return false
	}
	limit := min(s.Limit(), MaxBytes)
	sizes := make([]int, len(fresh))
	for i, f := range fresh {
		sizes[i] = len(f.text)
	}
	share := largestShare(sizes, limit-s.kept)
	for _, f := range fresh {
		text := clip.Head(f.text, share)
		s.kept += len(text)
		if len(text) < len(f.text) {
			s.leaveOut("only the first %d bytes of %s reach the model: instructions are limited to %s in all",
				len(text), f.path, humanize.IBytes(uint64(limit)))
			text += "\n[The rest of this file is left out.]"
		}
		s.sections = append(s.sections, "Contents of "+s.Mask(f.path)+":\n\n"+text)
	}
	return true
}

// largestShare returns the size to which the largest of sizes must be cut for all to fit in room.
func largestShare(sizes []int, room int) int {
	room = max(room, 0)
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return MaxBytes
}
