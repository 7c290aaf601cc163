package hold

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
)

// watchesDir has a [ledger] for each run that is at work, or whose agent has changed a watched file.
const watchesDir = "watches"

// ledger is the stored state of a [Watch].
type ledger struct {
	// Before has the fingerprints from before the work that is in progress, or was when the run ended.
	Before map[string]string `json:"before,omitempty"`
	// Changed has the fingerprints that an agent's work has left, and nobody has accepted.
	Changed map[string]string `json:"changed,omitempty"`
}

// Watch notices when an agent changes files that the sandbox cannot protect, since they lie in the
// project and everyday work rewrites them. It is safe for concurrent use.
type Watch struct {
	folder folder
	name   string

	mu sync.Mutex
	ledger
	// configuration has the paths whose changes a [Session] judges, as long as the run lasts.
	configuration []string
}

// NewWatch returns the watch of one run in a project.
func NewWatch(dataDir, project string) *Watch {
	return &Watch{folder: folderIn(dataDir), name: shortHash(project) + "-" + rand.Text()}
}

// Begin notes how the files stand, unless work is in progress already.
func (w *Watch) Begin(paths, configuration []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Before != nil {
		return
	}
	w.Before, w.configuration = map[string]string{}, configuration
	for _, path := range slices.Concat(paths, configuration) {
		w.Before[path] = fingerprint(path)
	}
	w.folder.keep(w.name, w.ledger)
}

// Look returns a notice of what has changed since the last look, or "". paths may have new ones.
func (w *Watch) Look(paths func() []string, stillWorking bool) (notice string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Before == nil {
		return ""
	}
	for _, path := range paths() {
		if _, known := w.Before[path]; !known {
			w.Before[path] = "" // the fingerprint of a missing file
		}
	}
	// agent trust may have accepted some since.
	w.Changed = w.folder.ledger(w.name).Changed
	changed := w.compare(w.configuration)
	if !stillWorking {
		w.Before = nil
	}
	w.folder.keep(w.name, w.ledger)
	return changedNotice(changed)
}

// compare brings l up to date, and returns the paths that have changed, but for those in except.
func (l *ledger) compare(except []string) (changed []string) {
	for path, before := range l.Before {
		now := fingerprint(path)
		l.Before[path] = now
		if now == before || slices.Contains(except, path) {
			continue
		}
		if l.Changed == nil {
			l.Changed = map[string]string{}
		}
		l.Changed[path] = now
		changed = append(changed, path)
	}
	return changed
}

func changedNotice(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	slices.Sort(paths)
	return english.WordSeries(slices.Compact(paths), "and") + " changed while an agent was at work, " +
		"and may decide what runs outside the sandbox, so read that before you go on"
}

// ledger is empty if its file is missing or damaged.
func (f folder) ledger(name string) (l ledger) {
	if err := f.read(watchesDir, name, &l); err != nil {
		return ledger{}
	}
	return l
}

// keep ignores a failure, after which only this run tells of a change.
func (f folder) keep(name string, l ledger) {
	if len(l.Before)+len(l.Changed) == 0 {
		f.remove(watchesDir, name)
	} else if data, err := json.Marshal(l); err == nil {
		_ = f.write(watchesDir, name, data)
	}
}

// Unaccepted returns a notice of the changes of a project's earlier runs that still stand, or "". Those
// include what happened after a run was killed in a command, or left a process behind.
func Unaccepted(dataDir, project string) (notice string) {
	f := folderIn(dataDir)
	var standing []string
	for _, entry := range f.watches(project) {
		l := f.ledger(entry.Name())
		l.compare(nil)
		maps.DeleteFunc(l.Changed, func(path, left string) bool { return fingerprint(path) != left })
		standing = slices.AppendSeq(standing, maps.Keys(l.Changed))
		if len(l.Changed) == 0 && (l.Before == nil || olderThan(entry, otherHoldTime)) {
			f.remove(watchesDir, entry.Name())
		}
	}
	return changedNotice(standing)
}

func (f folder) watches(project string) []os.DirEntry {
	prefix := shortHash(project)
	return slices.DeleteFunc(f.list(watchesDir), func(entry os.DirEntry) bool {
		return !strings.HasPrefix(entry.Name(), prefix)
	})
}
