// Package shell works out, without running anything, which commands a script would run and which
// files they would touch. It follows wrappers, nested shells, pipes, cd and variables.
//
// Every value is a string. What cannot be known stands in it as a marker, and a set of files,
// such as the output of find, stands as a glob.
package shell

import (
	"errors"
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The markers. They are control characters, which the parser takes as part of a word.
const (
	// Unknown is text that is known only when the script runs.
	Unknown = "\x01"
	// Unset is a variable that the script did not set, and so may be empty.
	Unset = "\x02"
	// Download is text from the network.
	Download = "\x03"
	// between separates the elements of an array.
	between = "\x1f"
)

// Known reports whether text has no marker in it.
func Known(text string) bool {
	for i := range len(text) {
		if text[i] <= Download[0] {
			return false
		}
	}
	return true
}

// Show writes text for a reader.
func Show(text string) string {
	return strings.NewReplacer(Unknown, "…", Unset, "$…", Download, "…", between, " ").Replace(text)
}

// Machine says where a command runs.
type Machine int

// The machines.
const (
	Local Machine = iota
	Remote
	// Container is one that exists already, and Throwaway one made for the command.
	Container
	Throwaway
)

// Command is one program's run, with wrappers taken off and words expanded. A redirection comes
// as a command of its own, without a name.
type Command struct {
	// Name is the program's base name, in lower case. For git, Args start at the subcommand.
	Name string
	Args []string
	// Dir is the working directory, and Branch the git branch there.
	Dir, Branch string
	Machine     Machine
	// Stdin is what the command would read. It includes SQL files that the script wrote.
	Stdin string
	Files []Access
	// RunsDownload says that text from the network would run as code.
	RunsDownload bool
}

// Resolve makes a path absolute, unless it starts with a marker.
func Resolve(dir, name string) string {
	name = Slashed(name)
	if name != "" && (name[0] == '/' || !Known(name[:1])) {
		return path.Clean(name)
	}
	return path.Clean(dir + "/" + name)
}

// Start is where a script begins. Branch is [Unknown] if it is.
type Start struct{ Dir, Home, Project, Branch string }

// Analyzer holds the parser, which is worth making once.
type Analyzer struct{ parser *syntax.Parser }

// NewAnalyzer returns an Analyzer for Bash, which includes POSIX shell.
func NewAnalyzer() *Analyzer { return &Analyzer{syntax.NewParser()} }

// The bounds of one analysis. Work is counted in bytes of expanded text.
const (
	maxDepth    = 100
	stepCost    = 16
	baseWork    = 2 << 20
	workPerByte = 8
)

var errTooComplex = errors.New("it nests too deeply or expands to too much")

// Walk calls visit for each command that script could run, in order. After an error, some may
// have been missed.
func (a *Analyzer) Walk(script string, start Start, visit func(*Command)) error {
	w := a.walker(script, start, visit)
	w.script(script, "")
	w.finish()
	return w.err
}

func (a *Analyzer) walker(script string, start Start, visit func(*Command)) *walker {
	w := &walker{parser: a.parser, start: start, visit: visit, work: baseWork + workPerByte*len(script)}
	w.scope = scope{dir: start.Dir, oldDir: Unknown, home: start.Home}
	w.branch = start.Branch
	return w
}

type walker struct {
	parser *syntax.Parser
	start  Start
	visit  func(*Command)
	err    error
	// trace, if set, sees every command's words before wrappers are taken off.
	trace func(argv []string)
	// literal takes each command as it is written, and follows no variable, pipe or file.
	literal bool

	work, depth int
	scope
	variables
	// branch is the project's.
	branch    string
	functions []*function
	traps     []string
	// sourced are the files that the shell has loaded into its environment.
	sourced []string
	// written holds the files that the script has made, by path.
	written map[string]string
}

// scope is what a subshell cannot change for its parent, beside variables.
type scope struct {
	dir, oldDir, home string
	dirStack          []string
	machine           Machine
	// mounts are a container's folders that belong to this machine, as HOST:INSIDE.
	mounts []string
}

// spend reports whether the analysis may go on.
func (w *walker) spend(work int) bool {
	w.work -= work
	if w.err == nil && (w.work < 0 || w.depth > maxDepth) {
		w.err = errTooComplex
	}
	return w.err == nil
}

// script parses and walks text in the current shell, and returns its output.
func (w *walker) script(text, stdin string) string {
	if w.trace != nil && len(text) > MaxLiteral {
		w.err = errTooComplex // outside the sandbox, a stack overflow would end the process
	}
	if !w.spend(len(text)) {
		return Unknown
	}
	file, err := w.parser.Parse(strings.NewReader(text), "")
	if err != nil {
		w.err = err
		return Unknown
	}
	if w.literal {
		return w.literalCommands(file)
	}
	return w.list(file.Stmts, stdin)
}

// finish walks what runs later: traps, and functions that a later command may call.
func (w *walker) finish() {
	for i := 0; i < len(w.functions); i++ {
		if !w.functions[i].called {
			w.callFunction(w.functions[i], []string{Unknown}, Unknown)
		}
	}
	for i := 0; i < len(w.traps); i++ {
		w.script(w.traps[i], "")
	}
}

type saved struct {
	scope
	changes int
}

func (w *walker) enterSubshell() saved { return saved{w.scope, len(w.changes)} }

func (w *walker) leaveSubshell(s saved) {
	w.scope = s.scope
	w.undo(s.changes)
}

func (w *walker) emit(c *Command) {
	c.Dir, c.Machine, c.Branch = w.dir, w.machine, Unknown
	if w.inProject() {
		c.Branch = w.branch
	}
	for i := range c.Files {
		file := &c.Files[i]
		file.Path = Resolve(w.dir, file.Written)
		if file.To != "" {
			file.To = Resolve(w.dir, file.To)
		}
	}
	if w.spend(len(w.dir) * len(c.Files)) {
		w.visit(c)
		w.emitMounted(c)
	}
}

// emitMounted reports again, as local, the files that a container reaches through its mounts.
func (w *walker) emitMounted(c *Command) {
	for _, mount := range w.mounts {
		host, inside, _ := strings.Cut(mount, ":")
		for _, file := range c.Files {
			if w.spend(1) && Within(file.Path, inside) {
				file.Path = path.Join(host, file.Path[len(inside):])
				w.visit(&Command{Name: c.Name, Args: c.Args, Dir: host, Branch: Unknown, Files: []Access{file}})
			}
		}
	}
}

func (w *walker) inProject() bool { return w.machine == Local && Within(w.dir, w.start.Project) }

// Within reports whether a clean path is folder or lies under it.
func Within(name, folder string) bool {
	rest, ok := strings.CutPrefix(name, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}
