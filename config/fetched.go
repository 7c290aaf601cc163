package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// retryFetch is how long a configuration stands after a fetch has failed.
const retryFetch = 15 * time.Second

// Fetcher gets what a file names and this machine does not have yet. What it gets is checked.
type Fetcher interface {
	// Bundle copies a bundle into the folder store, and returns its digest in hex.
	Bundle(reference, store string) (digest string, err error)
	// Module returns the module with this digest, from an oci:// reference or a URL.
	Module(source, digest string) ([]byte, error)
}

// Pin is a bundle or a module from elsewhere, as a file on this machine names it.
type Pin struct {
	File *File
	// Source is the include, or the entry's source.
	Source string
	// Digest is that of the bundle or module in force, in hex, or "" if there is none yet.
	Digest string
	// Entry is nil for a bundle.
	Entry *Hook
	// Trusted is false if a project names it, and the user has not approved that.
	Trusted bool
}

// openBundle is a bundle whose manifest has matched its pin.
type openBundle struct {
	bundle.Reference
	store bundle.Store
	index bundle.Index
	// source is the [File.Source] of its root.
	source string
}

func (l *loader) includeBundle(by *File, written string, line func() int) error {
	reference, err := bundle.ParseReference(written)
	if err != nil {
		return err
	}
	pinned := reference.Digest != ""
	claim := &Claim{What: fmt.Sprintf("include %q", written), Needs: []string{"is fetched from that registry"}}
	l.claim(by, claim, []string{"include", written})
	reach := l.mayReach(by, claim.Recorded, "it would be fetched from a registry")
	opened, err := l.openBundle(by, reference, reach)
	if by.bundle() == nil {
		by.Pins = append(by.Pins, Pin{File: by, Source: written, Digest: opened.Digest, Trusted: reach == nil})
	}
	if err != nil {
		return err
	}
	if !pinned {
		l.warn(&Problem{File: by.Path, Line: line(), Err: fmt.Errorf("include %q has no pin, so this machine keeps "+
			"the version that it fetched first (sha256:%.12s) and others may get another: agent update pins it",
			written, opened.Digest)})
	}
	opened.source = FileOf(by.Source()) + "#" + bundle.Scheme + reference.Repository
	// A second bundle of one repository is told apart by its tag, or else by its digest.
	for _, suffix := range []string{":" + reference.Tag, "@" + opened.Digest} {
		if slices.ContainsFunc(l.config.Files, func(file *File) bool { return file.Source() == opened.source }) {
			opened.source += suffix
		}
	}
	return l.includeBundled(by, opened, bundle.Root)
}

// openBundle finds a bundle in the store, and fetches it first unless reach forbids that. The result
// is never nil.
func (l *loader) openBundle(by *File, reference bundle.Reference, reach error) (*openBundle, error) {
	store, err := bundle.FindStore(l.Getenv)
	opened := &openBundle{Reference: reference, store: store}
	if l.usesMachineCopy(by, reference.Digest) {
		return opened, opened.readIndex(bundle.MachineStore())
	}
	if err != nil {
		return opened, err
	}
	fetch := func() (digest string, err error) {
		err = l.fetch(by, reach, func() (err error) {
			digest, err = l.Fetch.Bundle(opened.String(), string(store))
			return err
		})
		return digest, err
	}
	if opened.Digest == "" {
		opened.Digest, err = l.firstDigest(by, opened, fetch)
		if err != nil {
			return opened, err
		}
	}
	manifest := store.ManifestPath(opened.Digest)
	if isMissing(manifest) {
		_, err = fetch()
	}
	l.config.watch.add(manifest)
	if err != nil {
		return opened, err
	}
	if l.leaveForUsers(by, func(machine bundle.Store) error { return machine.Copy(store, opened.Digest) }) {
		store = bundle.MachineStore()
	}
	return opened, opened.readIndex(store)
}

func (b *openBundle) readIndex(store bundle.Store) (err error) {
	b.store = store
	b.index, err = store.Index(b.Digest)
	return damaged(err)
}

// firstDigest returns what a tag named when by first included it, so that a tag that moves changes nothing.
func (l *loader) firstDigest(by *File, opened *openBundle, fetch func() (string, error)) (string, error) {
	switch {
	case by.bundle() != nil:
		return "", errors.New("a bundle can include another only with its digest: publish it again with agent push")
	case by.Scope == OrganisationScope: // the note would be the user's to change
		return "", fmt.Errorf("the organisation's policy can include a bundle only with its digest: "+
			"as root, run agent update --config %s", by.chain()[0].Path)
	}
	note := opened.store.TagPath(by.Path, opened.Reference)
	digest := string(l.kept[note].Data)
	var err error
	if digest == "" {
		digest, err = bundle.ReadTag(note)
	}
	if errors.Is(err, fs.ErrNotExist) {
		digest, err = fetch()
		if err == nil {
			digest, err = bundle.KeepTag(note, digest)
		}
	}
	l.config.watch.add(note)
	if err == nil { // so that a session keeps its version if the note is replaced
		l.noteInput(note, []byte(digest))
	}
	return digest, err
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the copy on this machine is damaged (%w): agent update fetches it again", err)
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// fetch runs get if by may have something fetched now.
func (l *loader) fetch(by *File, reach error, get func() error) error {
	if reach != nil {
		return reach
	}
	// Nobody has looked at what such a file says now, and an agent may have written it.
	unreviewed := l.reloaded && (by.Scope == NamedScope || by.Scope == ProjectScope && l.TrustProject)
	if l.Fetch == nil || unreviewed {
		return errors.New("it is not on this machine yet: agent check fetches it")
	}
	if l.includes.fetchFailed {
		return errors.New("it is not on this machine yet, and another fetch has just failed: agent update fetches it")
	}
	if err := get(); err != nil {
		l.includes.fetchFailed = true
		l.config.watch.retry = time.Now().Add(retryFetch)
		return fmt.Errorf("it is not on this machine, and cannot be fetched (agent update tries for longer): %w", err)
	}
	return nil
}

// includeBundled adds one file of a bundle. Its digest stands in for the checks of its owner, and no
// session need hold it.
func (l *loader) includeBundled(by *File, in *openBundle, inner string) error {
	path := in.store.FilePath(in.Digest, inner)
	if isNew, err := l.enter(by, path); !isNew {
		return err
	}
	if in.index[inner].Size > maxFileBytes {
		return fmt.Errorf("%s is over the limit of %s: split it", inner, Size(maxFileBytes))
	}
	l.config.watch.add(path)
	data, err := bundle.Read(path, in.index[inner].Digest)
	if err != nil {
		return damaged(err)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return fmt.Errorf("%s: %w", inner, err)
	}
	if by.bundle() == nil {
		l.config.modules = append(l.config.modules, by.Path)
	}
	file := l.addFile(path, by.Scope)
	file.Included = &Inclusion{By: by, Bundle: in.String(), name: in.String(), source: in.source, in: in, inner: inner}
	if inner != bundle.Root {
		file.Included.name += "#" + inner
		file.Included.source += "#" + inner
	}
	l.loadText(file, string(text))
	return nil
}

func (l *loader) bundledModule(file *File, name string) (Module, error) {
	in := file.bundle()
	inner, err := in.index.Resolve(file.Included.inner, name)
	if err != nil {
		return Module{}, err
	}
	return l.storedModule(in.store.FilePath(in.Digest, inner), in.index[inner].Digest)
}

func (l *loader) storedModule(path, digest string) (Module, error) {
	if module, ok := l.modules[path]; ok {
		return module, nil
	}
	l.config.watch.add(path)
	wasm, err := bundle.Read(path, digest)
	if err != nil {
		return Module{}, damaged(err)
	}
	module, err := l.describeModule(path, wasm)
	if err == nil {
		l.modules[path] = module
	}
	return module, err
}

// fetchedModule stands in for a pinned module whose file is not at path, as in a fresh clone. It is kept
// in the store, so that loading writes nothing into a project.
func (l *loader) fetchedModule(file *File, spec *Hook, path string) (Module, error) {
	l.config.watch.add(path)
	if machine := bundle.MachineStore(); file.Scope == OrganisationScope && machine.HasModule(spec.Pin()) {
		return l.storedModule(machine.ModulePath(spec.Pin()), spec.Pin())
	}
	store, err := bundle.FindStore(l.Getenv)
	if err != nil {
		return Module{}, err
	}
	stored := store.ModulePath(spec.Pin())
	if isMissing(stored) {
		reach := l.mayReach(file, l.recordsModule(file, spec), "its module would be fetched")
		err = l.fetch(file, reach, func() error {
			wasm, err := l.Fetch.Module(spec.Source, spec.Pin())
			if err != nil {
				return err
			}
			return bundle.Write(stored, wasm)
		})
	}
	if err != nil {
		l.config.watch.add(stored)
		return Module{}, goneError{fmt.Errorf("module %s does not exist, and comes from %s: %w", path, spec.Source, err)}
	}
	module, err := l.storedModule(stored, spec.Pin())
	if err == nil {
		l.leaveForUsers(file, func(machine bundle.Store) error {
			return bundle.Write(machine.ModulePath(spec.Pin()), module.wasm)
		})
	}
	return module, err
}

// recordsModule reports whether the user has trusted a project's entry with its pinned module.
func (l *loader) recordsModule(file *File, spec *Hook) bool {
	return file.Scope == ProjectScope &&
		slices.Contains(l.trustRecord().Files[file.Path], digestOf(moduleContent(spec, spec.Pin())))
}

// notePin lists an entry that says where its module came from.
func (l *loader) notePin(file *File, spec *Hook) {
	if spec.Source != "" && file.bundle() == nil {
		trusted := l.mayReach(file, l.recordsModule(file, spec), "") == nil
		pin := Pin{File: file, Source: spec.Source, Digest: spec.Pin(), Entry: spec, Trusted: trusted}
		file.Pins = append(file.Pins, pin)
	}
}

// checkSource finds the faults of an entry's source.
func (h *Hook) checkSource() error {
	isURL := strings.HasPrefix(h.Source, "https://") || strings.HasPrefix(h.Source, "http://")
	switch {
	case h.Source == "":
		return nil
	case h.SHA256 == "" || h.Command != nil || strings.HasPrefix(h.Module, BuiltinPrefix):
		return at("source", "source goes with a module's file and its sha256: agent add writes all three")
	case isURL:
		return nil
	case !bundle.IsReference(h.Source):
		return at("source", "source must be an oci:// reference or an https URL: correct or remove it")
	}
	_, err := bundle.ParseReference(h.Source)
	return under(err, "source")
}

// checkPortable refuses what a bundle cannot bring: a script or a secret's file beside it. argv is the
// entry's command with its paths resolved.
func (h *Hook) checkPortable(argv []string) error {
	for i, word := range h.Command {
		if argv[i] != word && !strings.HasPrefix(word, "$") && !strings.HasPrefix(word, "~") {
			return at("command", "a bundle cannot bring the script %.80q: make it a module with agent add, "+
				"or name a program that every machine has", word)
		}
	}
	var err error
	for name, secret := range h.Grant.Secrets {
		err = cmp.Or(err, under(checkSharedPath(secret.File), "grant", "secrets", name))
	}
	return err
}

func checkSharedPath(path string) error {
	if path == "" || filepath.IsAbs(path) || strings.HasPrefix(path, "~") {
		return nil
	}
	return fmt.Errorf("a bundle cannot bring the secret in %.80q: name a variable, or a file under ~/", path)
}
