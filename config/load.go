package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
)

// Options say whose configuration to load.
type Options struct {
	// File replaces the user's and the project's files, and is trusted. The default is AGENT_CONFIG.
	File string
	// UserFile is the user's own file. The default is that of [UserFile].
	UserFile string
	// Dir is where the session started. The default is the working directory.
	Dir string
	// Getenv reads the user's environment. The default is [os.Getenv].
	Getenv func(string) string
	// TrustProject trusts the project's files for this load, and records nothing.
	TrustProject bool
	// ForServer says that the hooks judge other people, who can lift only those that say overridable.
	ForServer bool
	// Inspect describes a module. The default is [engine.Inspect]; a runtime's is quicker.
	Inspect func(wasm []byte) (engine.ModuleInfo, error)
	// Source, if set, adds hooks from elsewhere, whatever File is.
	Source Source
	// Fetch, if set, gets the bundles and pinned modules that are not on this machine yet.
	Fetch Fetcher

	// reloaded says that these options have been loaded before.
	reloaded bool
}

// Load finds and checks the configuration. Its error joins [Config.Problems]. The Config is never
// nil: a caller that cannot stop may go on with it, and its hooks then refuse what is in doubt.
func Load(options Options) (*Config, error) {
	config := newLoader(options).load().Settle(nil)
	return config, errors.Join(config.Problems()...)
}

// UserFile returns the path of the user's own file, which need not exist.
func UserFile(getenv func(string) string) (string, error) {
	home, err := dirs.Find(getenv)
	if err != nil {
		return "", err
	}
	return filepath.Join(home.Config, FileName), nil
}

type loader struct {
	Options
	config *Config
	// reviewing reads a project's files for the user to judge: set aside or not, trusted or not.
	reviewing bool
	modules   map[string]Module
	scripts   hookcmd.Reader
	includes  includes
	userFile  string
	// kept has the inputs to use in place of what is on the disk.
	kept map[string]Input
	// proposed is kept for a preview, the one load in which it may stand for the organisation's files.
	proposed map[string]Input
}

func newLoader(options Options) *loader {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	if options.Inspect == nil {
		options.Inspect = engine.Inspect
	}
	if options.File == "" {
		options.File = options.Getenv("AGENT_CONFIG")
	}
	options.Dir = realDir(options.Dir)
	config := &Config{
		ProjectDir: ProjectDir(options.Dir), MaxStopBlocks: DefaultMaxStopBlocks,
		options: options, inputs: map[string]Input{}, loaded: time.Now(),
	}
	config.options.reloaded = true
	return &loader{Options: options, config: config, modules: map[string]Module{}}
}

func realDir(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		return real
	}
	return dir
}

// inRealDir gives a file one name however its folder was reached, since the name is part of its
// hooks' identity.
func inRealDir(path string) string {
	return filepath.Join(realDir(filepath.Dir(path)), filepath.Base(path))
}

// Locate returns the absolute name under which a file that the user has named is loaded.
func Locate(options Options, path string) string { return newLoader(options).locate(path) }

func (l *loader) locate(path string) string {
	if path == os.DevNull { // which on Windows is in no folder
		return path
	}
	return inRealDir(resolve(l.Dir, path, l.Getenv))
}

func (l *loader) load() *Config {
	l.loadOrganisation()
	l.noteInput(projectInput, []byte(l.config.ProjectDir))
	if l.File != "" {
		l.loadLater(l.locate(l.File), NamedScope)
	} else {
		l.loadFound()
	}
	l.loadSource()
	l.holdToOrganisation()
	return l.config
}

// loadFound adds the user's file and the project's.
func (l *loader) loadFound() {
	userFile, err := UserFile(l.Getenv)
	if l.UserFile != "" {
		userFile = l.UserFile
	} else if err != nil {
		err = fmt.Errorf("%w, or name a file with --config", err)
		l.refuseAll(l.addFile(FileName, UserScope), &Problem{File: FileName, Err: err})
		return
	}
	userFile = inRealDir(userFile)
	l.userFile = userFile
	before := len(l.config.Files)
	l.loadLater(userFile, UserScope)
	if len(l.config.Files) == before {
		l.findMisplacedUserFile()
	}
	for _, dir := range l.projectDirs() {
		if path := filepath.Join(dir, FileName); path != userFile {
			l.loadLater(path, ProjectScope)
		}
	}
	l.warnOfFileAbove(userFile)
}

// warnOfFileAbove is for a project that is no repository, whose file a subfolder does not get.
func (l *loader) warnOfFileAbove(userFile string) {
	hasOwn := slices.ContainsFunc(l.config.Files, func(file *File) bool { return file.Scope == ProjectScope })
	_, err := os.Lstat(filepath.Join(l.config.ProjectDir, ".git"))
	if err == nil || hasOwn || l.config.ProjectDir != l.Dir {
		return
	}
	for dir := l.Dir; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if path := filepath.Join(dir, FileName); path != userFile && stampOf(path) != (stamp{}) {
			err := errors.New("not read from a subfolder, because its folder is no repository: " +
				"start there, run git init there, or name it with --config")
			l.warn(&Problem{File: path, Err: err})
			return
		}
	}
}

// projectDirs lists the folders from the repository's root down to where the session started.
func (l *loader) projectDirs() []string {
	found := []string{l.Dir}
	for dir := l.Dir; len(dir) > len(l.config.ProjectDir) && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		found = append(found, dir)
	}
	slices.Reverse(found)
	return found
}

// open is the way in for a file of any format. It watches the path, respects the user's choice
// to set a project aside, and checks the owner. It returns nil if there is nothing to parse; a
// file that cannot be read has then been added, with a hook that refuses everything.
//
// The reader of a format goes on to call [loader.claim] for each part of the file, and adds an
// [Entry] for each hook, or calls [loader.refuseAll].
func (l *loader) open(path string, scope Scope) (*File, string) {
	l.config.inputs[path] = Input{}
	kept, isKept := l.kept[path]
	if isKept && kept.Digest == "" {
		return nil, ""
	}
	if !isKept && !l.config.watch.add(path) && scope != NamedScope {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrPermission) {
			return nil, ""
		}
	}
	file := l.addFile(path, scope)
	if file.SetAside {
		delete(l.config.inputs, path)
		return nil, ""
	}
	text, err := string(kept.Data), error(nil)
	if !isKept {
		text, err = readText(path, scope)
	}
	if err != nil {
		l.refuseAll(file, &Problem{File: path, Err: err})
		return nil, ""
	}
	l.noteInput(path, []byte(text))
	return file, text
}

func (l *loader) addFile(path string, scope Scope) *File {
	file := &File{Path: path, Scope: scope, SetAside: scope == ProjectScope && l.trustRecord().Never && !l.reviewing}
	l.config.Files = append(l.config.Files, file)
	return file
}

func (l *loader) warn(problem error) { l.config.Warnings = append(l.config.Warnings, problem.Error()) }

// refuseAll stands in for a file whose hooks are unknown.
func (l *loader) refuseAll(file *File, problem error) {
	file.Err = problem
	hook := (&Hook{Name: filepath.Base(file.Path)}).Refusing(abi.Manifest{}, problem)
	hook.Source = file.Source()
	l.config.Entries = append(l.config.Entries, &Entry{File: file, Hook: hook})
}

var (
	errNotRegular = errors.New("not a regular file: put the configuration in one")
	errMissing    = goneError{errors.New(
		"the file does not exist: correct --config or AGENT_CONFIG, or make the file with agent init")}
	errEmpty = goneError{errors.New(
		"the file is empty, as after a failed write: restore it, or write hook = [] in it to have no hooks")}
)

func readText(path string, scope Scope) (string, error) {
	if path == os.DevNull {
		return "", nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && scope == NamedScope:
		return "", errMissing
	case errors.Is(err, fs.ErrNotExist):
		return "", errors.New("the file is a link to nothing: repair or remove it")
	case err != nil:
		return "", fmt.Errorf("cannot be read (%w): check its permissions, and its folder's", errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return "", errNotRegular
	}
	if scope != NamedScope {
		link, err := os.Lstat(path)
		if err != nil {
			return "", err
		}
		for _, info := range []fs.FileInfo{link, info} {
			if uid, foreign := foreignOwner(info); foreign {
				return "", fmt.Errorf("another user (uid %d) owns the file: "+
					"take it over with chown, name it with --config, or run agent trust --never", uid)
			}
		}
	}
	if info.Size() == 0 { // the kernel's own files claim no size, and may never end
		return "", nil
	}
	text, err := textfile.Read(path, maxFileBytes)
	if errors.Is(err, fs.ErrPermission) {
		return "", errors.New("cannot be read (permission denied): check its permissions")
	} else if err != nil {
		return "", errors.New(strings.TrimLeft(strings.TrimPrefix(err.Error(), path), ": "))
	}
	return string(text), nil
}
