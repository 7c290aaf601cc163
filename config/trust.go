package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// errUntrusted is in the [Problem] of a project's entry or setting that waits for agent trust.
var errUntrusted = errors.New("not trusted")

// Claim is one part of a project's file that the user can trust: an entry or a setting.
type Claim struct {
	// What describes the part, for a person who must decide.
	What string
	// Needs says why the part cannot apply without trust. It is empty for one that can.
	Needs []string
	// Recorded says that the user has trusted exactly this before.
	Recorded bool

	digest string
}

// trustRecord is the user's standing decision on one project.
type trustRecord struct {
	Project string `json:"project"`
	Never   bool   `json:"never,omitempty"`
	// Files has the digests of each file's trusted claims.
	Files map[string][]string `json:"files,omitempty"`

	path string
	// err says why there is no place for a record.
	err error
}

func findTrust(project string, getenv func(string) string) *trustRecord {
	home, err := dirs.Find(getenv)
	return &trustRecord{Project: project, path: filepath.Join(home.Data, "trust", digestOf(project)+".json"), err: err}
}

func (r *trustRecord) read() *trustRecord {
	data, _ := os.ReadFile(r.path)
	return r.decode(data)
}

// decode takes a record that is missing or damaged for one that trusts nothing.
func (r *trustRecord) decode(data []byte) *trustRecord {
	var stored trustRecord
	if r.err != nil || json.Unmarshal(data, &stored) != nil {
		stored = trustRecord{}
	}
	if stored.Files == nil {
		stored.Files = map[string][]string{}
	}
	stored.Project, stored.path, stored.err = r.Project, r.path, r.err
	return &stored
}

// update changes the stored record, and not r.
func (r *trustRecord) update(change func(*trustRecord)) error {
	if r.err != nil {
		return fmt.Errorf("cannot record trust: %w", r.err)
	}
	err := r.locked(func() error {
		record := r.read()
		change(record)
		data, err := json.MarshalIndent(record, "", "  ")
		if err != nil {
			return err
		}
		return maybe.WriteFile(r.path, append(data, '\n'), 0o600)
	})
	if err != nil {
		return fmt.Errorf("cannot record trust (%w): make that folder writable, "+
			"point AGENT_HOME at one that is, or pass --trust-project", err)
	}
	return nil
}

// locked keeps other processes from changing a record or a file while work does.
func (r *trustRecord) locked(work func() error) error {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(r.path), "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(work(), lock.Unlock())
}

func digestOf(content ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(content); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (l *loader) trustRecord() *trustRecord {
	if l.config.trust == nil {
		record := findTrust(l.config.ProjectDir, l.Getenv)
		l.config.watch.add(record.path)
		input, isKept := l.kept[record.path]
		if !isKept {
			input.Data, _ = os.ReadFile(record.path)
		}
		l.config.inputs[record.path] = Input{}
		if len(input.Data) > 0 {
			l.noteInput(record.path, input.Data)
		}
		l.config.trust = record.decode(input.Data)
	}
	return l.config.trust
}

// claim reports whether a part of file may apply with full rights. Trust covers content, which
// must marshal to JSON: when that changes, the user is asked again.
func (l *loader) claim(file *File, claim *Claim, content any) (trusted bool) {
	if file.Scope != ProjectScope {
		return true
	}
	claim.digest = digestOf(content)
	claim.Recorded = claim.digest != "" && slices.Contains(l.trustRecord().Files[file.Path], claim.digest)
	file.Claims = append(file.Claims, claim)
	return claim.Recorded || l.TrustProject || l.reviewing
}

// untrusted is the error for a claim that has needs and no trust.
func (l *loader) untrusted(because string) error {
	state := "yet"
	if len(l.trustRecord().Files) > 0 {
		state = "as it now stands"
	}
	return fmt.Errorf("%w %s, and %.300s: review the file and run agent trust (in CI, pass --trust-project)",
		errUntrusted, state, because)
}

// Review is what a user is shown before trusting a project.
type Review struct {
	ProjectDir string
	// Files are the project's, each with its claims.
	Files []*File
	// Inputs are all that was read.
	Inputs map[string]Input

	record *trustRecord
}

// ReviewProject reads the project's files as they stand, even if they were set aside. It fails
// if one has a fault, since what cannot be read cannot be approved.
func ReviewProject(options Options) (*Review, error) {
	l := newLoader(options)
	l.File, l.reviewing = "", true
	config := l.load()
	config.Files = slices.DeleteFunc(config.Files, func(file *File) bool { return file.Scope != ProjectScope })
	review := &Review{ProjectDir: config.ProjectDir, Files: config.Files, Inputs: config.inputs, record: l.trustRecord()}
	return review, errors.Join(config.Problems()...)
}

// Trust records exactly what was reviewed, in place of what these files held before.
func (r *Review) Trust() error {
	return r.record.update(func(record *trustRecord) {
		record.Never = false
		for _, file := range r.Files {
			record.Files[file.Path] = nil
			for _, claim := range file.Claims {
				record.Files[file.Path] = append(record.Files[file.Path], claim.digest)
			}
		}
	})
}

// Distrust forgets all trust in the project. With never, its files are also set aside, whatever
// they come to hold, until it is trusted.
func Distrust(options Options, never bool) error {
	return newLoader(options).trustRecord().update(func(record *trustRecord) { record.Never, record.Files = never, nil })
}

// IsSetAside reports whether path is a file of a project that the user chose never to load.
func IsSetAside(options Options, path string) bool {
	l := newLoader(options)
	path = l.locate(path)
	named := l.File != "" && l.locate(l.File) == path
	return !named && l.isProjectFile(path) && l.trustFor(path).read().Never
}

// trustFor finds the record of the project that holds the file at path.
func (l *loader) trustFor(path string) *trustRecord {
	return findTrust(ProjectDir(filepath.Dir(path)), l.Getenv)
}

// recordFor finds the record that covers the file at path, or nil if the file needs no trust.
func (l *loader) recordFor(path string) *trustRecord {
	if l.isProjectFile(path) {
		return l.trustFor(path)
	}
	session := newLoader(Options{Dir: l.Dir, Getenv: l.Getenv, TrustProject: true})
	session.File = ""
	included := func(file *File) bool { return file.Path == path && file.Scope == ProjectScope }
	if slices.ContainsFunc(session.load().Files, included) {
		return session.trustRecord()
	}
	return nil
}

// isProjectFile reports whether a session could read path as a project's file.
func (l *loader) isProjectFile(path string) bool {
	userFile, _ := UserFile(l.Getenv)
	return filepath.Base(path) == FileName && path != inRealDir(userFile) && path != inRealDir(OrganisationFile())
}
