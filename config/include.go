package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

const (
	maxIncludeDepth = 8
	// maxIncludes bounds one file's list, and all that a file brings in through others.
	maxIncludes = 64
)

// Inclusion says how a file came in through another, whose scope it has.
type Inclusion struct {
	By *File
	// Bundle is the reference, with its digest, of the bundle that the file is part of, or "".
	Bundle string

	// name and source are the file's [File.Name] and [File.Source], if it is in a bundle.
	name, source string
	in           *openBundle
	// inner is the file's path in the bundle.
	inner string
}

// Name returns the file's path, or for a file in a bundle the bundle's reference.
func (f *File) Name() string {
	if f.bundle() != nil {
		return f.Included.name
	}
	return f.Path
}

// Source returns the [engine.Hook] Source of the file's hooks. It is the file's path. For a bundle it is
// the including file's path, "#" and the repository, so that state and waiting events outlast a version.
func (f *File) Source() string {
	if f.bundle() != nil {
		return f.Included.source
	}
	return f.Path
}

// FileOf returns the file that brings in the hooks with a [File.Source].
func FileOf(source string) string {
	path, _, _ := strings.Cut(source, "#"+bundle.Scheme)
	return path
}

func (f *File) bundle() *openBundle {
	if f.Included == nil {
		return nil
	}
	return f.Included.in
}

// chain returns the files from the one that nothing includes down to f.
func (f *File) chain() []*File {
	if f.Included == nil {
		return []*File{f}
	}
	return append(f.Included.By.chain(), f)
}

// includes is what a loader knows of the includes so far.
type includes struct {
	// loaded has the real path of each file, which loads only once.
	loaded map[string]bool
	// counts has how many includes each file has led to.
	counts map[*File]int
	// fetchFailed stops further fetches, so that a call waits only once.
	fetchFailed bool
}

// note reports whether the file at path is new.
func (s *includes) note(path string) bool {
	real := project.Resolve("", path)
	isNew := !s.loaded[real]
	s.loaded[real] = true
	return isNew
}

func (s *includes) has(path string) bool {
	return s.loaded != nil && s.loaded[project.Resolve("", path)]
}

// count notes one more include under root. Until the first, no load pays for resolving its files' paths.
func (s *includes) count(root *File, files []*File) int {
	if s.loaded == nil {
		s.loaded, s.counts = map[string]bool{}, map[*File]int{}
	}
	if s.counts[root] == 0 {
		for _, file := range files {
			if file.Included == nil {
				s.note(file.Path)
			}
		}
	}
	s.counts[root]++
	return s.counts[root]
}

func checkIncludes(list []string) error {
	if len(list) > maxIncludes {
		return fmt.Errorf("include holds at most %d items: remove some", maxIncludes)
	}
	for i, written := range list {
		var err error
		switch {
		case bundle.IsReference(written):
			_, err = bundle.ParseReference(written)
		case strings.Contains(written, "://"):
			err = errors.New("only a file or an oci:// reference can be included: publish it with agent push")
		case strings.TrimSpace(written) == "" || strings.ContainsFunc(written, unprintable):
			err = fmt.Errorf("%.80q is no path: correct it, in single quotes if it has a backslash", written)
		}
		if err != nil {
			return under(fmt.Errorf("include: %w", err), strconv.Itoa(i))
		}
	}
	return nil
}

// loadIncludes adds what a file includes. One that fails refuses every call, since its hooks are unknown.
func (l *loader) loadIncludes(by *File, document *parsed) {
	for i, written := range document.Include {
		line := func() int { return document.includeLine(i) }
		if err := l.include(by, written, line); err != nil {
			err = fmt.Errorf("include %.400q: %w", written, err)
			l.refuseInclude(by, i, &Problem{File: by.Name(), Line: line(), Err: err})
		}
	}
}

func (l *loader) refuseInclude(by *File, i int, problem error) {
	written := by.Document.Include[i]
	file := &File{Path: written, Scope: by.Scope, Included: &Inclusion{By: by}, Err: problem}
	if !bundle.IsReference(written) {
		file.Path = resolve(filepath.Dir(by.Path), written, l.Getenv)
	}
	hook := (&Hook{Name: fmt.Sprint("include #", i+1)}).Refusing(abi.Manifest{}, problem)
	hook.Source = by.Source()
	l.config.Files = append(l.config.Files, file)
	l.config.Entries = append(l.config.Entries, &Entry{File: file, Hook: hook})
}

func (l *loader) include(by *File, written string, line func() int) error {
	chain := by.chain()
	count := l.includes.count(chain[0], l.config.Files)
	switch {
	case len(chain) > maxIncludeDepth:
		return fmt.Errorf("includes are nested more than %d deep: include the files from one place", maxIncludeDepth)
	case count > maxIncludes:
		return fmt.Errorf("%s leads to more than %d includes: join some files", chain[0].Path, maxIncludes)
	case bundle.IsReference(written):
		return l.includeBundle(by, written, line)
	case by.bundle() != nil:
		inner, err := by.bundle().index.Resolve(by.Included.inner, written)
		if err != nil {
			return err
		}
		return l.includeBundled(by, by.bundle(), inner)
	}
	return l.includeFile(by, written)
}

func (l *loader) includeFile(by *File, written string) error {
	if strings.HasPrefix(expandHome(written, l.Getenv), "~/") {
		return errors.New("cannot expand ~: set HOME, or write the whole path")
	}
	path := resolve(filepath.Dir(by.Path), written, l.Getenv)
	if by.Scope == ProjectScope {
		if err := l.mayRead(by, written, path); err != nil {
			return err
		}
	}
	l.config.watch.add(path) // a link on the way may move
	path = inRealDir(path)
	if isNew, err := l.enter(by, path); !isNew {
		return err
	}
	if _, isKept := l.kept[path]; isKept && l.kept[path].Digest == "" || !isKept && isMissing(path) {
		l.config.inputs[path] = Input{}
		delete(l.includes.loaded, project.Resolve("", path))
		return goneError{fmt.Errorf("%s does not exist: restore it, correct the path (it is relative to this file), "+
			"or remove it from include", path)}
	}
	// Both files are the policy now, whichever has builtin:paths.
	l.config.modules = append(l.config.modules, by.Path, path)
	before := len(l.config.Files)
	file, text := l.open(path, by.Scope)
	if len(l.config.Files) == before {
		return fmt.Errorf("%s cannot be read: check the path", path)
	}
	l.config.Files[before].Included = &Inclusion{By: by}
	if file != nil {
		l.loadText(file, text)
	}
	return nil
}

// mayRead lets a project include its own TOML files freely. Any other could be quoted in a message.
func (l *loader) mayRead(by *File, written, path string) error {
	_, inside := project.Within(l.config.ProjectDir, path)
	if inside { // to resolve a path on another machine would contact it
		path = project.Resolve("", path)
		_, inside = project.Within(l.config.ProjectDir, path)
	}
	if inside && strings.EqualFold(filepath.Ext(path), ".toml") {
		return nil
	}
	const need = "is no .toml file of this project"
	claim := &Claim{What: fmt.Sprintf("include %q", written), Needs: []string{need + ": " + path}}
	l.claim(by, claim, []string{"include", path})
	return l.mayReach(by, claim.Recorded, "it "+need)
}

// mayReach says whether a file may have something outside its project read or fetched.
func (l *loader) mayReach(by *File, recorded bool, because string) error {
	if by.Scope != ProjectScope || recorded || l.TrustProject || l.reviewing {
		return nil
	}
	return l.untrusted(because)
}

// enter reports whether the file at path is yet to be loaded, and refuses a cycle.
func (l *loader) enter(by *File, path string) (isNew bool, err error) {
	if l.includes.note(path) {
		return true, nil
	}
	chain, real := by.chain(), project.Resolve("", path)
	start := slices.IndexFunc(chain, func(file *File) bool { return project.Resolve("", file.Path) == real })
	if start < 0 {
		return false, nil
	}
	var names []string
	for _, file := range append(chain[start:], chain[start]) {
		names = append(names, file.Name())
	}
	return false, fmt.Errorf("the includes form a cycle (%s): remove one of them", strings.Join(names, " -> "))
}

// LoadAlone loads one file or bundle with all that it includes, as a file that the user has named and
// without anybody else's. Its error is that of [Load].
func LoadAlone(options Options, include string) (*Config, error) {
	l := newLoader(options)
	if !bundle.IsReference(include) {
		l.loadTOML(l.locate(include), NamedScope)
		return l.config, errors.Join(l.config.Problems()...)
	}
	err := l.includeAs(&File{Path: filepath.Join(l.Dir, FileName), Scope: NamedScope}, include)
	return l.config, errors.Join(append(l.config.Problems(), err)...)
}

// includeAs loads an include for a file that is not itself read.
func (l *loader) includeAs(by *File, written string) error {
	if err := l.include(by, written, func() int { return 0 }); err != nil {
		return fmt.Errorf("%s: %w", written, err)
	}
	return nil
}
