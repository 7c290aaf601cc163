package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// maxNames bounds how much of a folder is searched for misplaced files.
const maxNames = 4096

// ourNames are the command's and the product's.
var ourNames = []string{"agent", "wasmhooks"}

// findMisplaced looks in dir, and in its hidden folders, for hooks that were meant to be in its
// agent.toml. If it has none, a near miss of the name or the place is refused. Anything less sure
// gets a warning.
func (l *loader) findMisplaced(dir string, scope Scope, hasFile bool) {
	for _, entry := range list(dir) {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch {
		case entry.Type().IsRegular() || !strings.HasPrefix(name, ".") || looksLikeOurFile(name):
			if name != FileName && looksLikeOurFile(name) {
				l.reportMisplaced(path, dir, scope, !hasFile)
			}
		case looksLikeOurs(name, ""):
			for _, inner := range list(path) {
				if name := inner.Name(); looksLikeOurFile(name) || !hasFile && filepath.Ext(name) == ".toml" {
					l.reportMisplaced(filepath.Join(path, name), dir, scope, !hasFile && looksLikeOurFile(name))
				}
			}
		case !hasFile:
			l.reportMisplaced(filepath.Join(path, FileName), dir, scope, false)
		}
	}
}

// findMisplacedUserFile warns of hooks where other programs keep a user's configuration.
func (l *loader) findMisplacedUserFile() {
	dir, home := filepath.Dir(l.userFile), dirs.Home(l.Getenv)
	if home == "" || l.Getenv("AGENT_HOME") != "" {
		return
	}
	for _, name := range ourNames {
		l.reportMisplaced(filepath.Join(home, "."+name, FileName), dir, UserScope, false)
		l.reportMisplaced(filepath.Join(filepath.Dir(dir), name, FileName), dir, UserScope, false)
	}
}

func list(dir string) []fs.DirEntry {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() { // opening a FIFO would hang
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	entries, _ := folder.ReadDir(maxNames)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// looksLikeOurFile allows for the extension that Notepad adds unseen.
func looksLikeOurFile(name string) bool {
	return looksLikeOurs(strings.TrimSuffix(name, ".txt"), ".toml")
}

// looksLikeOurs reports whether name is one of ourNames with this extension, but for letter case, a
// leading dot and one slip. A digit or a tilde marks a copy, and is no slip.
func looksLikeOurs(name, extension string) bool {
	name = strings.TrimPrefix(name, ".")
	return !strings.ContainsAny(name, "0123456789~") &&
		slices.ContainsFunc(ourNames, func(ours string) bool { return isTypo(name, ours+extension) })
}

// reportMisplaced says nothing of a file without hooks, which may be another program's.
func (l *loader) reportMisplaced(path, dir string, scope Scope, refuse bool) {
	if stampOf(path) == (stamp{}) || inRealDir(path) == l.userFile || l.isOnTheWay(path) || l.includes.has(path) {
		return
	}
	l.config.watch.add(path)
	text, _ := readText(path, scope)
	document, err := parse(path, text)
	if err != nil || !slices.ContainsFunc(document.Hooks, func(hook Hook) bool { return hook.Module != "" }) {
		return
	}
	problem := &Problem{File: path, Err: errors.New(
		"the file has hooks, but is not read under this name: rename it to " + FileName)}
	if filepath.Dir(path) != dir || !refuse {
		problem.Err = errors.New("the file has hooks, but is not read: move them to " +
			filepath.Join(dir, FileName) + ", or name the file with --config")
	}
	if !refuse {
		l.warn(problem)
	} else if file := l.addFile(path, scope); !file.SetAside {
		l.refuseAll(file, problem)
	}
}

// isOnTheWay reports whether path is read anyway, because the session started in or below its folder.
func (l *loader) isOnTheWay(path string) bool {
	return filepath.Base(path) == FileName && slices.Contains(l.projectDirs(), filepath.Dir(path))
}
