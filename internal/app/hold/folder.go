package hold

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
)

// folder is what a user's processes share. It is plain files, since it is on the path of each tool
// call and must work while the database does not.
type folder string

// The subfolders.
const (
	// sessionsDir has a record for each session's key.
	sessionsDir = "sessions"
	// callsDir has an empty file, KEY.CALL, for each call in progress.
	callsDir = "calls"
	// heldDir has an empty file for each session that holds a change back.
	heldDir = "held"
	// copiesDir has the files and modules that records name, by digest.
	copiesDir = "copies"
)

// maxAge is how long an unused session is remembered.
const maxAge = 30 * 24 * time.Hour

// record is the stored state of one session.
type record struct {
	Project string `json:"project"`
	// Kept has the digest of each input as the session last accepted it.
	Kept map[string]string `json:"kept"`
	// Held has the digests of the inputs whose change is held back.
	Held map[string]string `json:"held,omitempty"`
	// Notice says what is held, and Told that it was shown before a tool call.
	Notice string    `json:"notice,omitempty"`
	Told   bool      `json:"told,omitempty"`
	Saved  time.Time `json:"saved"`
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (f folder) path(dir, name string) string { return filepath.Join(string(f), dir, name) }

func (f folder) list(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(f.path(dir, ""))
	return entries
}

func (f folder) remove(dir, name string) { _ = os.Remove(f.path(dir, name)) }

// touch makes an empty file, and its folder if need be.
func (f folder) touch(dir, name string) error {
	err := os.WriteFile(f.path(dir, name), nil, 0o600)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(f.path(dir, ""), 0o700); err != nil {
		return err
	}
	return os.WriteFile(f.path(dir, name), nil, 0o600)
}

// write replaces a file in one step. It does not sync, which would take longer than the verdict.
func (f folder) write(dir, name string, data []byte) error {
	if err := os.MkdirAll(f.path(dir, ""), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(f.path(dir, ""), "new-")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), f.path(dir, name))
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// load returns nil for a record that is missing or damaged.
func (f folder) load(key string) *record {
	var stored record
	data, err := os.ReadFile(f.path(sessionsDir, key))
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.Kept == nil {
		return nil
	}
	return &stored
}

func (f folder) save(key string, r *record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := f.write(sessionsDir, key, data); err != nil {
		return err
	}
	if len(r.Held) > 0 {
		return f.touch(heldDir, key)
	}
	f.remove(heldDir, key)
	return nil
}

// copyInputs stores those that are not stored yet.
func (f folder) copyInputs(inputs map[string]config.Input) error {
	for _, input := range inputs {
		if input.Digest == "" || input.Private {
			continue
		}
		info, err := os.Stat(f.path(copiesDir, input.Digest))
		if err == nil && info.Size() == int64(len(input.Data)) {
			continue
		}
		if err := f.write(copiesDir, input.Digest, input.Data); err != nil {
			return err
		}
	}
	return nil
}

// working returns the keys of the sessions with a call in progress, and when the latest began.
func (f folder) working() map[string]time.Time {
	began := map[string]time.Time{}
	for _, entry := range f.list(callsDir) {
		key, _, _ := strings.Cut(entry.Name(), ".")
		if info, err := entry.Info(); err == nil && info.ModTime().After(began[key]) {
			began[key] = info.ModTime()
		}
	}
	return began
}

// endCalls removes the calls whose names start with prefix: all of them, or the first.
func (f folder) endCalls(prefix string, all bool) {
	for _, entry := range f.list(callsDir) {
		if strings.HasPrefix(entry.Name(), prefix) {
			f.remove(callsDir, entry.Name())
			if !all {
				return
			}
		}
	}
}

// prune forgets old sessions, and the copies that no session names.
func (f folder) prune() {
	olderThan := func(entry fs.DirEntry, age time.Duration) bool {
		info, err := entry.Info()
		return err == nil && time.Since(info.ModTime()) > age
	}
	for _, dir := range []string{sessionsDir, callsDir, heldDir} {
		for _, entry := range f.list(dir) {
			if olderThan(entry, maxAge) {
				f.remove(dir, entry.Name())
			}
		}
	}
	used := map[string]bool{}
	for _, entry := range f.list(sessionsDir) {
		if r := f.load(entry.Name()); r != nil {
			for path, digest := range r.Kept {
				used[digest], used[r.Held[path]] = true, true
			}
		}
	}
	for _, entry := range f.list(copiesDir) {
		// A new copy may belong to a record that is not saved yet.
		if !used[entry.Name()] && olderThan(entry, time.Hour) {
			f.remove(copiesDir, entry.Name())
		}
	}
}
