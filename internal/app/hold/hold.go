// Package hold keeps a session's hooks when an agent takes them out of the configuration.
//
// A change is an agent's if it appears while a call of some session that reads the file is in
// progress. If hooks are lost by it, each session goes on with its own copy of the file. Any other
// change is a person's, and applies at once.
package hold

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/wasmhooks/wasmhooks/config"
)

const (
	// otherCallTime is how long another session's call counts as in progress, since that session
	// may have died.
	otherCallTime = 10 * time.Minute
	// otherHoldTime is how long new sessions are told of what another holds back.
	otherHoldTime = 24 * time.Hour
)

// Remedy ends a notice of a held change.
const Remedy = ": if the change is meant, accept it with agent trust"

// Session is one session as this process knows it. It is not safe for concurrent use.
type Session struct {
	folder folder
	key    string

	// record, kept and calls stand in for the folder when that cannot be read or written.
	record *record
	kept   map[string]config.Input
	calls  openCalls

	// confines says that the session has a sandbox to keep, even if it has no hooks.
	confines bool

	// files is the last argument of Apply, and inForce its result.
	files, inForce *config.Config
	// news are notices that have not been taken yet.
	news []string
}

func folderIn(dataDir string) folder { return folder(filepath.Join(dataDir, "hold")) }

// NewSession returns the session that the parts of id name, in the user's data folder.
func NewSession(dataDir string, id ...string) *Session {
	return &Session{folder: folderIn(dataDir), key: shortHash(id...), calls: openCalls{}}
}

// Confines says that this process starts the session's commands. It comes before Apply.
func (s *Session) Confines() { s.confines = true }

// Holding reports whether the last Apply held a change back.
func (s *Session) Holding() bool { return s.record != nil && len(s.record.Held) > 0 }

// Apply returns the configuration in force, given the files as they now stand.
func (s *Session) Apply(files *config.Config) *config.Config {
	if files == s.files && !s.Holding() {
		return s.inForce
	}
	stored, known := s.folder.load(s.key), s.record
	if stored != nil {
		s.record = stored
	}
	switch {
	case s.record == nil:
		s.start(files)
	case files != s.files || !s.record.Saved.Equal(known.Saved):
		s.compare(files, stored != nil)
	}
	s.files = files
	return s.inForce
}

func (s *Session) start(files *config.Config) {
	s.inForce = files
	others := s.folder.holding()
	for path, input := range files.Inputs() {
		if heldSince(others, time.Now().Add(-otherHoldTime), path, input.Digest) {
			s.news = append(s.news, path+" was changed during another session, which kept its hooks. "+
				"This session uses it as it now stands: see agent check")
		}
	}
	if len(files.Entries) == 0 && len(s.news) == 0 && !s.confines {
		return
	}
	s.save(files, files.Inputs(), nil, "")
	if strings.HasPrefix(s.key, "0") { // one session in sixteen
		s.folder.prune()
	}
}

// compare sorts the changed inputs into the accepted and the held. shared says that the folder has
// the session.
func (s *Session) compare(files *config.Config, shared bool) {
	s.inForce = files
	changed := s.changed(files)
	if len(changed) == 0 {
		if s.Holding() || !shared || len(files.Inputs()) != len(s.record.Kept) {
			s.save(files, files.Inputs(), nil, "")
		}
		s.kept = files.Inputs()
		return
	}
	kept := s.keptInputs()
	before := files.Reload(kept)
	if !maps.Equal(changed, s.record.Held) {
		files = files.Settle(before)
		changed = s.changed(files)
	}
	held := map[string]string{}
	for path, digest := range changed {
		if files.Inputs()[path].Empty || s.byAgent(path, digest) {
			held[path] = digest
		} else {
			kept[path] = files.Inputs()[path]
		}
	}
	accepted := before
	if len(held) < len(changed) {
		accepted = files.Reload(kept)
		s.news = append(s.news, before.Removed(accepted)...)
	}
	losses := accepted.Losses(files)
	if len(held) == 0 || len(losses) == 0 {
		s.inForce = files
		s.save(files, files.Inputs(), nil, "")
		return
	}
	s.inForce = files.Keeping(accepted)
	if len(held) < len(changed) || !maps.Equal(held, s.record.Held) {
		s.save(files, accepted.Inputs(), held, notice(files, held, losses))
	}
}

// changed returns the digests of the inputs that differ from the kept ones.
func (s *Session) changed(files *config.Config) map[string]string {
	changed := map[string]string{}
	for path, input := range files.Inputs() {
		if digest, known := s.record.Kept[path]; known && digest != input.Digest {
			changed[path] = input.Digest
		}
	}
	return changed
}

// keptInputs leaves out those of which there is no copy, which are then read from the disk.
func (s *Session) keptInputs() map[string]config.Input {
	inputs := map[string]config.Input{}
	for path, digest := range s.record.Kept {
		if input := s.kept[path]; input.Digest == digest {
			inputs[path] = input
		} else if digest == "" {
			inputs[path] = config.Input{}
		} else if data, err := os.ReadFile(s.folder.path(copiesDir, digest)); err == nil {
			inputs[path] = config.Input{Digest: digest, Data: data}
		}
	}
	return inputs
}

// byAgent reports whether path got this digest during a call of any session.
func (s *Session) byAgent(path, digest string) bool {
	if len(s.calls) > 0 || s.record.holds(path, digest) || s.folder.working(s.key) {
		return true
	}
	for _, log := range s.folder.list(callsDir) {
		if olderThan(log, otherCallTime) || !s.folder.working(log.Name()) {
			continue
		}
		// A session that has accepted this version found it between its calls.
		if other := s.folder.load(log.Name()); other != nil {
			if kept, reads := other.Kept[path]; reads && kept != digest {
				return true
			}
		}
	}
	return heldSince(s.folder.holding(), s.record.Saved, path, digest)
}

// heldSince reports whether one of records, saved after since, holds this version of path back.
func heldSince(records map[string]*record, since time.Time, path, digest string) bool {
	for _, r := range records {
		if r.holds(path, digest) && r.Saved.After(since) {
			return true
		}
	}
	return false
}

func notice(files *config.Config, held map[string]string, losses []string) string {
	var changes []string
	for _, path := range slices.Sorted(maps.Keys(held)) {
		switch {
		case files.Inputs()[path].Empty:
			changes = append(changes, path+" is empty")
		case held[path] == "":
			changes = append(changes, path+" vanished while an agent was at work")
		default:
			changes = append(changes, path+" changed while an agent was at work")
		}
	}
	return fmt.Sprintf("%s, so the session keeps %s as before",
		english.WordSeries(changes, "and"), english.WordSeries(losses, "and"))
}

func (s *Session) save(files *config.Config, kept map[string]config.Input, held map[string]string, notice string) {
	s.kept = kept
	s.record = &record{
		Project: files.ProjectDir, Kept: map[string]string{}, Held: held, Notice: notice, Saved: time.Now(),
	}
	for path, input := range kept {
		s.record.Kept[path] = input.Digest
	}
	// The held versions are copied too, for when the person accepts them.
	err := s.folder.copyInputs(files.Inputs())
	if err == nil {
		err = s.folder.save(s.key, s.record)
	}
	if err != nil {
		s.folder.remove(sessionsDir, s.key) // an older record would outrank the one in memory
	}
}

// Notices returns what the person should be told now. A held change is told of until that has
// happened before a tool call, since not every host shows a message after one, and then only to remind.
func (s *Session) Notices(beforeCall, remind bool) []string {
	notices := s.news
	s.news = nil
	if !s.Holding() || s.record.Told && !remind {
		return notices
	}
	if beforeCall && !s.record.Told {
		s.record.Told = true
		_ = s.folder.save(s.key, s.record) // at worst it is told again
	}
	remedy := Remedy
	for path := range s.record.Held {
		if s.files.Inputs()[path].Empty {
			remedy = ": restore the file, or write hook = [] in it to have no hooks"
		}
	}
	return append(notices, s.record.Notice+remedy)
}

// Close forgets a session that has ended, unless it holds a change back: it may be resumed.
func (s *Session) Close() {
	s.EndAll()
	if s.record != nil && !s.Holding() {
		s.folder.remove(sessionsDir, s.key)
	}
}

// Pending lists what the sessions of a project hold back, but for changes that inputs show are undone.
func Pending(dataDir, project string, inputs map[string]config.Input) (notices []string) {
	for _, r := range folderIn(dataDir).holding() {
		for path, digest := range r.Held {
			if input, read := inputs[path]; r.Project == project && (!read || input.Digest == digest) {
				notices = append(notices, r.Notice)
			}
		}
	}
	if notice := Unaccepted(dataDir, project); notice != "" {
		notices = append(notices, notice)
	}
	slices.Sort(notices)
	return slices.Compact(notices)
}

// Accept lets the changes that a project's sessions hold back apply. Unless a person is known to
// ask, it refuses while one of them has a call in progress, since that call may be what asks.
func Accept(dataDir, project string, byPerson bool) error {
	f := folderIn(dataDir)
	records := f.holding()
	maps.DeleteFunc(records, func(_ string, r *record) bool { return r.Project != project })
	for key := range records {
		if !byPerson && f.working(key) {
			return errors.New("a tool call is in progress, so its session still keeps its hooks: " +
				"run agent trust on a terminal, or when the turn has ended")
		}
	}
	for _, entry := range f.watches(project) {
		f.remove(watchesDir, entry.Name())
	}
	for key, r := range records {
		maps.Copy(r.Kept, r.Held)
		if err := f.save(key, &record{Project: project, Kept: r.Kept, Saved: time.Now()}); err != nil {
			return fmt.Errorf("cannot accept the change: %w", err)
		}
	}
	return nil
}
