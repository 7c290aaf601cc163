package instructions

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/hooks"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/glob"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

const (
	// maxHops is how many imports may lead to a file, as in Claude Code.
	maxHops = 4
	// maxLookups bounds the imports and rules that are tried, and maxRead the bytes that are read.
	maxLookups = 5000
	maxRead    = 32 << 20

	claudeFile, agentsFile, localFile = "CLAUDE.md", "AGENTS.md", "CLAUDE.local.md"
)

func (s *Set) addOperators(scope hostsettings.Scope, folder string) {
	from := source{scope: scope, folder: s.Dir}
	s.addFile(filepath.Join(folder, claudeFile), from, 0)
	s.addRules(filepath.Join(folder, "rules"), from)
}

// addFolder adds the files of a folder of the project, or of one above it.
func (s *Set) addFolder(folder string) {
	key := folder + string(filepath.Separator)
	if s.seen[key] {
		return
	}
	s.seen[key] = true
	from := source{hostsettings.Project, folder, s.boundOf(folder)}
	own := filepath.Join(folder, hostsettings.ClaudeCode.Folder)
	if s.uses(hostsettings.Project) {
		s.addNamed(folder, from, claudeFile, agentsFile)
	}
	// The home folder's .claude is the user's, and no project's.
	if s.uses(hostsettings.Project) && folder != s.home {
		s.addNamed(own, from, claudeFile, agentsFile)
		s.addRules(filepath.Join(own, "rules"), from)
	}
	if s.uses(hostsettings.Local) {
		s.addNamed(folder, from, localFile)
	}
}

// boundOf returns the project that a folder's files belong to. A home folder that is kept in git
// does not make one project of everything in it.
func (s *Set) boundOf(folder string) string {
	if _, below := project.Within(s.Dir, folder); below {
		folder = s.Dir
	}
	root := project.Dir(folder)
	if _, holdsHome := project.Within(root, s.home); holdsHome && s.home != "" {
		return folder
	}
	return root
}

func (s *Set) addNamed(folder string, from source, names ...string) {
	for _, name := range names {
		s.addFile(filepath.Join(folder, name), from, 0)
		// Further down, a file such as docs/agents.md is more likely to be a page of a manual.
		if _, above := project.Within(from.folder, s.Dir); above {
			lower := strings.ToLower(name)
			for _, spelling := range []string{lower, name[:1] + lower[1:], strings.ToUpper(name)} {
				s.addFile(filepath.Join(folder, spelling), from, 0)
			}
		}
	}
}

// addRules adds the Markdown files in and below folder.
func (s *Set) addRules(folder string, from source) {
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return
	}
	target := project.Resolve("", folder)
	if !from.holds(target) {
		s.leaveOut("the instructions in %s are left out: %v", folder, errOutside)
		return
	}
	if s.seen[target] {
		return
	}
	s.seen[target] = true
	entries, err := os.ReadDir(folder)
	if err != nil {
		s.leaveOut("the instructions in %s are left out: %v", folder, err)
	}
	for _, entry := range entries {
		if !s.mayLookUp() {
			return
		}
		path := filepath.Join(folder, entry.Name())
		s.addRules(path, from)
		if !isMarkdown(path) {
			continue
		}
		rule, ok := s.open(path, from, false)
		if ok && len(rule.patterns) > 0 {
			s.waiting = append(s.waiting, rule)
		} else if ok {
			s.keep(rule, 0)
		}
	}
}

func (s *Set) addFile(path string, from source, hops int) {
	if f, ok := s.open(path, from, hops > 0); ok {
		s.keep(f, hops)
	}
}

// keep adds f, and then what it imports.
func (s *Set) keep(f file, hops int) {
	if f.text != "" && !s.seen["\x00"+f.text] {
		s.seen["\x00"+f.text] = true
		s.fresh = append(s.fresh, f)
	}
	for _, name := range imports(f.text) {
		if !s.mayLookUp() {
			return
		}
		path := dirs.ExpandHome(name, s.home)
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(project.Resolve("", f.path)), name)
		}
		// Most words after an @ are not files at all.
		switch _, err := os.Stat(path); {
		case err != nil && isMarkdown(path):
			s.leaveOut("%s imports %.200s, which cannot be found", f.path, name)
		case err != nil || s.seen[project.Resolve("", path)]:
		case hops == maxHops:
			s.leaveOut("the instructions in %s are left out: imports go %d files deep", path, maxHops)
		default:
			s.addFile(path, f.from, hops+1)
		}
	}
}

func (s *Set) mayLookUp() bool {
	s.lookups++
	if s.lookups == maxLookups+1 {
		s.LeaveOut(fmt.Sprintf("some instructions are left out: only %d rules and imports are tried", maxLookups))
	}
	return s.lookups <= maxLookups
}

// open reads the file at path, unless there is none, it has been read, or it must not be.
func (s *Set) open(path string, from source, imported bool) (_ file, ok bool) {
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return file{}, false
	}
	target := project.Resolve("", path)
	if s.seen[target] || s.excludes(from.scope, path, target) {
		return file{}, false
	}
	var text string
	err := s.check(target, from, imported || target != path)
	if err == nil {
		s.seen[target] = true
		text, err = s.readText(cmp.Or(from.bound, filepath.Dir(target)), target)
	}
	if err != nil {
		s.leaveOut("the instructions in %s are left out: %v", path, err)
		return file{}, false
	}
	patterns, body := splitFrontMatter(text)
	for _, pattern := range patterns {
		if err := glob.Check(pattern); err != nil {
			s.leaveOut("the instructions in %s are left out: %v", path, err)
			return file{}, false
		}
	}
	// Twice the limit is masked, so that the cut leaves no half of a secret.
	body = strings.TrimSpace(s.Mask(clip.Head(withoutComments(body), 2*MaxBytes)))
	return file{path: path, text: body, from: from, patterns: patterns}, true
}

func (s *Set) excludes(scope hostsettings.Scope, path, target string) bool {
	matches := func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, filepath.ToSlash(path)) ||
			doublestar.MatchUnvalidated(pattern, filepath.ToSlash(target))
	}
	return scope != hostsettings.Managed && slices.ContainsFunc(s.Excludes, matches) ||
		scope.InRepository() && slices.ContainsFunc(s.repositoryExcludes, matches)
}

// isShared reports whether folder is above the project, and open to all as /tmp is.
func (s *Set) isShared(folder string) bool {
	const openToAll = os.ModeSticky | 0o002
	info, err := os.Stat(folder)
	_, inProject := project.Within(project.Resolve("", s.root), folder)
	return !inProject && err == nil && info.Mode()&openToAll == openToAll
}

var errOutside = errors.New("a project's links and imports may not lead out of it")

// check says why the file at target may not be read. pointed says that a link or an import led to it.
func (s *Set) check(target string, from source, pointed bool) error {
	origin := Usual
	switch name := filepath.Base(target); {
	case from.bound == "":
		origin = Operator
	case !from.holds(target):
		return errOutside
	case s.isShared(from.folder):
		return errors.New("any user, and any other project's agent, can write in that folder")
	case !pointed:
	case hooks.IsSecretFile(target, s.home) || strings.Contains(strings.ToLower(filepath.ToSlash(target)), "/.git/"):
		return errors.New("the file is of a kind that holds secrets")
	case name != claudeFile && name != agentsFile || filepath.Dir(target) != from.folder:
		origin = Pointed
	}
	if reason := s.Refusal(target, origin); reason != "" {
		return errors.New(reason)
	}
	return nil
}

func (from source) holds(target string) bool {
	_, inside := project.Within(from.bound, target)
	return inside || from.bound == ""
}

// readText cannot leave bound, even if a command swaps a link in after the checks.
func (s *Set) readText(bound, target string) (string, error) {
	root, err := os.OpenRoot(bound)
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	relative, _ := project.Within(bound, target)
	// Opening a pipe would otherwise wait for a writer.
	opened, err := root.OpenFile(relative, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = opened.Close() }()
	info, err := opened.Stat()
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	case info.Size() > int64(maxRead-s.read):
		return "", fmt.Errorf("at most %d MiB of such files are read", maxRead>>20)
	}
	data, err := io.ReadAll(io.LimitReader(opened, info.Size()))
	s.read += len(data)
	if err == nil {
		data, err = textfile.Decode(data)
	}
	return strings.ReplaceAll(string(data), "\r", "\n"), err
}

func isMarkdown(path string) bool { return strings.EqualFold(filepath.Ext(path), ".md") }
