package baseline

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/gitignore"
	"github.com/wasmhooks/wasmhooks/internal/base/glob"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const (
	// maxNesting bounds the scripts that call one another below a gate.
	maxNesting = 8
	builders   = "make gmake cmake ninja meson cargo go cc c++ gcc g++ clang clang++ rustc zig javac tsc npm pnpm " +
		"yarn bun mvn gradle gradlew dotnet swift configure uv pip pip3"
	testRunners = "pytest unittest tox nox jest vitest mocha ava tap bats ctest rspec phpunit"
	checkWords  = "test tests testing check checks ci lint verify validate gate spec specs e2e smoke runtests selftest"
)

// gateFinder finds the files that are a gate's own program.
type gateFinder struct {
	ctx context.Context
	*Protection
	root, searchPath string
	// built says that an earlier command may have made the programs that later ones run.
	built bool
	depth int
	// followed holds the scripts and targets that were read.
	followed map[string]bool
	notes    []string
}

// caller is a piece of shell text under a gate.
type caller struct {
	// dirs are where it may run, in case it changes to a folder that is known only then.
	dirs []string
	// indirect says that the gate's program runs it. It also runs the code under test, which the agent
	// must be free to change, so only what is named like a check or runs tests is protected.
	indirect bool
	uses     []shell.Access
}

func (f *gateFinder) gate(command string) {
	if err := f.script(command, caller{dirs: []string{f.Dir, f.root}}); err != nil {
		f.notes = append(f.notes, fmt.Sprintf("the gate %q was not understood (%v): name its files with --protect",
			command, err))
	}
}

func (f *gateFinder) script(text string, c caller) error {
	if f.depth == maxNesting {
		return nil
	}
	f.depth++
	defer func() { f.depth-- }()
	start := shell.Start{
		Dir: filepath.ToSlash(c.dirs[0]), Home: dirs.Home(os.Getenv), Project: f.root, Branch: shell.Unknown,
	}
	launches, uses, err := shell.Launches(text, start)
	c.uses = uses
	for _, launch := range launches {
		f.launch(launch, c)
		f.built = f.built || shell.OneOf(launch.Name, builders)
	}
	return err
}

// firstVisit keeps scripts that call each other from being read again and again.
func (f *gateFinder) firstVisit(key string) bool {
	if f.followed == nil {
		f.followed = map[string]bool{}
	}
	first := !f.followed[key]
	f.followed[key] = true
	return first
}

func (f *gateFinder) launch(l shell.Launch, c caller) {
	if strings.Contains(l.Words[0], "/") {
		f.program(l.Dir, l.Words[0], c)
	} else {
		f.onSearchPath(l, c)
	}
	// bun also takes the name of a package's script there.
	if l.Script != "" && !l.Piped && (l.Name != "bun" || strings.Contains(l.Script, ".")) {
		f.program(l.Dir, l.Script, c)
	}
	for _, use := range c.uses {
		if l.Piped && use.Use == shell.Shows {
			f.program(l.Dir, use.Path, c)
		}
	}
	dir := c.dirs[0]
	if shell.Known(l.Dir) {
		dir = filepath.FromSlash(l.Dir)
	}
	if shell.OneOf(l.Name, testRunners) {
		f.installedRunner(dir, l.Name)
	}
	switch args := l.Words[1:]; {
	case l.Module != "":
		f.module(dir, l.Module, c)
	case l.Name == "make" || l.Name == "gmake":
		f.make(dir, args, c)
	case shell.OneOf(l.Name, "npm pnpm yarn bun"):
		f.packageScript(dir, l.Name, args, c)
	case l.Name == "go" && len(args) > 1 && args[0] == "run":
		// go run is as often the code under test.
		c.indirect = true
		for _, operand := range shell.ParseOptions(args[1:], "-tags -ldflags").Operands {
			f.program(l.Dir, strings.TrimSuffix(operand, ".go")+".go", c)
			f.program(l.Dir, operand+"/*.go", c)
		}
	case !c.indirect || slices.ContainsFunc(args, namedLikeACheck):
		f.anyOf(dir, taskFiles[l.Name]...)
	}
}

// taskFiles are the files in which other task runners find their commands.
var taskFiles = map[string][]string{
	"just": {"justfile", "Justfile", ".justfile"},
	"task": {"Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml"},
	"rake": {"Rakefile", "rakefile"},
	"tox":  {"tox.ini", "tox.toml"},
	"nox":  {"noxfile.py"},
}

// anyOf protects a file that may have any of several names. If it has one, the others stay absent,
// since they might outrank it. It returns the first that exists.
func (f *gateFinder) anyOf(dir string, names ...string) (found string) {
	i := slices.IndexFunc(names, func(name string) bool { return look(filepath.Join(dir, name)) != nil })
	if i < 0 || f.madeByAGate(filepath.Join(dir, names[i]), caller{}) {
		return ""
	}
	for _, name := range names {
		f.name(filepath.Join(dir, name), named{})
	}
	return filepath.Join(dir, names[i])
}

// name protects path if it is in the project, whether or not anything is there.
func (f *gateFinder) name(path string, rule named) bool {
	_, inside := project.Within(f.root, path)
	if _, had := f.Named[path]; inside && !had {
		f.Named[path] = rule
	}
	return inside
}

// program protects the files that word may stand for, and follows those that are shell scripts.
func (f *gateFinder) program(dir, word string, c caller) {
	paths := f.candidates(dir, word, c)
	if len(paths) == 0 && !c.indirect && !f.built && shell.Known(dir+word) && !shell.HasGlob(word) {
		f.missing(within(filepath.FromSlash(dir), word), c)
	}
	for _, path := range paths {
		shown := f.show(path)
		isCheck := !c.indirect || !isTestCode(shown) && (namedLikeACheck(shown) || f.runsTests(path))
		if !isCheck || f.madeByAGate(path, c) {
			continue
		}
		inside := f.name(path, named{Chmod: c.does(shell.Alters, path)})
		if !inside && !c.indirect && !startsBinary(path) && !under(f.Globs, path) {
			f.notes = append(f.notes, "a gate runs "+path+", which is outside the project: --protect would protect it")
		}
		if !inside || !f.firstVisit(path) {
			continue
		}
		if content := f.shellText(path); content != "" {
			from := c.dirs[0]
			if shell.Known(dir) {
				from = filepath.FromSlash(dir)
			}
			// A script that cannot be parsed is protected all the same.
			_ = f.script(content, caller{dirs: []string{from, filepath.Dir(path), f.root}, indirect: true})
		}
	}
}

// shellText returns "" for a file that is no shell script.
func (f *gateFinder) shellText(path string) string {
	content := f.read(path)
	line, _, _ := strings.Cut(content, "\n")
	if strings.HasSuffix(path, "sh") || strings.HasPrefix(line, "#!") && strings.Contains(line, "sh") {
		return content
	}
	return ""
}

// runsTests reports whether a shell script starts a test runner.
func (f *gateFinder) runsTests(path string) bool {
	launches, _, _ := shell.Launches(f.shellText(path), shell.Start{Dir: filepath.ToSlash(f.root)})
	return slices.ContainsFunc(launches, func(l shell.Launch) bool {
		toTest := slices.Contains(l.Words, "test") || slices.Contains(l.Words, "--test")
		return shell.OneOf(cmp.Or(l.Module, l.Name), testRunners) ||
			toTest && shell.OneOf(l.Name, builders+" node deno")
	})
}

// missing is for a gate's program that does not exist. The goal may be to write it, unless it is
// named like a check: then the agent would write its own gate.
func (f *gateFinder) missing(path string, c caller) {
	shown := f.show(path)
	switch {
	case look(path) != nil || c.does(shell.Overwrites, path) || under(f.Except, path):
	case namedLikeACheck(shown) && !isTestCode(shown) && f.name(path, named{}):
		f.notes = append(f.notes, fmt.Sprintf("a gate runs %s, which does not exist, "+
			"and which the agent may not write: "+
			"write it and run agent goal accept, or pass --protect '!%[1]s'", shown))
	default:
		f.unprotected(shown)
	}
}

func (f *gateFinder) unprotected(name string) {
	f.notes = append(f.notes, "a gate needs "+name+", which does not exist yet and so is not protected")
}

func (c caller) does(use shell.Use, path string) bool {
	return slices.ContainsFunc(c.uses, func(a shell.Access) bool {
		return a.Use == use && a.Path == filepath.ToSlash(path)
	})
}

// candidates returns the files that word names in dir. Where the start of the path is known only
// when the gate runs, as in $(dirname $0)/check.sh, it tries each of the caller's folders.
func (f *gateFinder) candidates(dir, word string, c caller) (paths []string) {
	tried := []string{word}
	if !filepath.IsAbs(word) {
		tried[0] = path.Join(dir, word)
	}
	if !shell.Known(word) || !shell.Known(tried[0]) {
		known := word[strings.LastIndexFunc(word, func(r rune) bool { return !shell.Known(string(r)) })+1:]
		tried = nil
		for _, dir := range c.dirs {
			tried = append(tried, filepath.Join(dir, known))
		}
	}
	for _, name := range tried {
		matches := []string{name}
		if look(name) == nil && shell.HasGlob(word) && glob.Check(name) == nil {
			matches, _ = doublestar.FilepathGlob(name, doublestar.WithNoFollow()) // the glob is valid
		}
		for _, match := range matches {
			if info, err := os.Stat(match); err == nil && info.Mode().IsRegular() {
				paths = append(paths, f.inProject(filepath.Clean(match)))
			}
		}
	}
	return paths
}

// inProject resolves the links above a path that does not seem to be in the project. Those inside
// it stay, so that a link which is turned elsewhere shows.
func (f *gateFinder) inProject(path string) string {
	if _, inside := project.Within(f.root, path); inside {
		return path
	}
	return filepath.Join(project.Resolve("", filepath.Dir(path)), filepath.Base(path))
}

// onSearchPath protects a program of the project's that the gate calls by its bare name.
func (f *gateFinder) onSearchPath(l shell.Launch, c caller) {
	for _, dir := range filepath.SplitList(f.searchPath) {
		paths := f.candidates(l.Dir, filepath.Join(dir, l.Words[0]), c)
		if len(paths) > 0 {
			if _, inside := project.Within(f.root, paths[0]); inside && !f.ignored(paths[0]) {
				f.program(l.Dir, paths[0], c)
			}
			return
		}
	}
}

// module protects what python -m runs. A file of the project's would take the place of a test runner.
func (f *gateFinder) module(dir, name string, c caller) {
	base := filepath.Join(dir, strings.ReplaceAll(name, ".", "/"))
	for _, path := range []string{base + ".py", filepath.Join(base, "__main__.py")} {
		if shell.OneOf(name, "pytest unittest") {
			f.name(path, named{})
		} else if look(path) != nil {
			f.program(dir, path, c)
		}
	}
}

// madeByAGate reports whether a file seems to be the output of a build, which must be free to change.
func (f *gateFinder) madeByAGate(path string, c caller) bool {
	made := c.does(shell.Overwrites, path) || f.built && (f.ignored(path) || startsBinary(path))
	if _, inside := project.Within(f.root, path); made && inside && !c.indirect {
		f.notes = append(f.notes, f.show(path)+" seems to be built by a gate, and so is not protected")
	}
	return made
}

func startsBinary(path string) bool {
	f := look(project.Resolve("", path))
	if f == nil {
		return false
	}
	var start bytes.Buffer
	f.Size = min(f.Size, 512)
	return f.read(context.Background(), project.Resolve("", path), &start) == nil && isBinary(start.Bytes())
}

// ignored reports whether the project leaves path out of version control.
func (f *gateFinder) ignored(path string) bool {
	relative, inside := project.Within(f.root, path)
	if !inside {
		return false
	}
	var rules gitignore.Rules
	at := f.root
	for name := range strings.SplitSeq(relative, "/") {
		rules = rules.With(at, f.read(filepath.Join(at, gitignore.Name)))
		at = filepath.Join(at, name)
		if f.skips(at) || rules.Ignore(at, at != path) {
			return true
		}
	}
	return false
}

// read returns "" for a file that is missing, large or not regular.
func (f *gateFinder) read(path string) string {
	path = project.Resolve("", path)
	content, _ := look(path).content(f.ctx, path)
	return strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n")
}

// namedLikeACheck reports whether a path or a target has a word such as "test" or "lint" in it.
func namedLikeACheck(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("/\\._-: ", r) })
	return slices.ContainsFunc(words, func(word string) bool { return shell.OneOf(word, checkWords) })
}
