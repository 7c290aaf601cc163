package hold

import (
	"crypto/rand"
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
	// callsDir has a log of the calls in each session's current turn.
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

// holds reports whether the session holds back this version of the input at path.
func (r *record) holds(path, digest string) bool {
	held, ok := r.Held[path]
	return ok && held == digest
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

// add appends text to a file, and makes the file and its folder if need be.
func (f folder) add(dir, name, text string) error {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	file, err := os.OpenFile(f.path(dir, name), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.MkdirAll(f.path(dir, ""), 0o700) // if it fails, so does the open
		file, err = os.OpenFile(f.path(dir, name), flags, 0o600)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// write replaces a file in one step. It does not sync, which would take longer than the verdict.
func (f folder) write(dir, name string, data []byte) error {
	temporary := "new-" + rand.Text()
	err := f.add(dir, temporary, string(data))
	if err == nil {
		err = os.Rename(f.path(dir, temporary), f.path(dir, name))
	}
	if err != nil {
		f.remove(dir, temporary)
	}
	return err
}

// read decodes a file of JSON.
func (f folder) read(dir, name string, target any) error {
	data, err := os.ReadFile(f.path(dir, name))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target)
}

// load returns nil for a record that is missing or damaged.
func (f folder) load(key string) *record {
	var stored record
	if err := f.read(sessionsDir, key, &stored); err != nil || stored.Kept == nil {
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
		return f.add(heldDir, key, "")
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

// holding returns the records of the sessions that hold a change back, by key.
func (f folder) holding() map[string]*record {
	records := map[string]*record{}
	for _, entry := range f.list(heldDir) {
		if r := f.load(entry.Name()); r != nil && len(r.Held) > 0 {
			records[entry.Name()] = r
		}
	}
	return records
}

func olderThan(entry fs.DirEntry, age time.Duration) bool {
	info, err := entry.Info()
	return err == nil && time.Since(info.ModTime()) > age
}

// prune forgets old sessions, and the copies that no session names.
func (f folder) prune() {
	for _, dir := range []string{sessionsDir, callsDir, heldDir, watchesDir} {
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
