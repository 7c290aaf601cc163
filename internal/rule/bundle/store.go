package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"
	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// Transfers is how many files of a bundle travel at a time.
const Transfers = 8

// Store is the folder that holds what was fetched, by digest. It is not trusted: every read is checked.
// Writers need no lock, since they rename whole files into place and can only write the same bytes.
type Store string

// FindStore returns the user's store. It is among their data, since a cache may be cleared at any time.
func FindStore(getenv func(string) string) (Store, error) {
	home, err := dirs.Find(getenv)
	return Store(filepath.Join(home.Data, "bundles")), err
}

// MachineStore holds what root has fetched for the organisation's policy, and every user can read it.
func MachineStore() Store { return Store(filepath.Join(rootonly.PolicyDir(), "bundles")) }

// ManifestPath is written last, so a bundle is here when its manifest is.
func (s Store) ManifestPath(digest string) string { return filepath.Join(string(s), digest+".json") }

// FilePath returns where a file of a bundle is.
func (s Store) FilePath(digest, name string) string {
	return filepath.Join(string(s), digest, filepath.FromSlash(name))
}

// ModulePath returns where a module is that came without a bundle.
func (s Store) ModulePath(digest string) string { return filepath.Join(string(s), digest+".wasm") }

// Index returns the files of a bundle. The error is [fs.ErrNotExist] if it has not been fetched.
func (s Store) Index(digest string) (Index, error) {
	data, err := Read(s.ManifestPath(digest), digest)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Has reports whether all of a bundle is here, and undamaged.
func (s Store) Has(digest string) bool {
	index, err := s.Index(digest)
	for name, blob := range index {
		if !matches(s.FilePath(digest, name), blob.Digest) {
			return false
		}
	}
	return err == nil
}

// HasModule is [Store.Has] for a module that came without a bundle.
func (s Store) HasModule(digest string) bool { return matches(s.ModulePath(digest), digest) }

// DropDamaged forgets what no longer matches its digest, so that it is fetched again.
func (s Store) DropDamaged() (err error) {
	entries, _ := os.ReadDir(string(s)) // without the folder, nothing has been fetched
	for _, entry := range entries {
		digest, kind, _ := strings.Cut(entry.Name(), ".")
		if kind == "json" && !s.Has(digest) || kind == "wasm" && !s.HasModule(digest) {
			err = errors.Join(err, os.Remove(filepath.Join(string(s), entry.Name())))
		}
	}
	return err
}

func matches(path, digest string) bool {
	_, err := Read(path, digest)
	return err == nil
}

// Read returns the file at path, if it has this digest.
func Read(path, digest string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var data []byte
	if info.Mode().IsRegular() && info.Size() <= maxFileBytes {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		data = make([]byte, info.Size())
		if _, err := io.ReadFull(file, data); err != nil {
			return nil, err
		}
	}
	if Sum(data) != strings.TrimPrefix(digest, "sha256:") {
		return nil, fmt.Errorf("%s does not match its sha256 digest", path)
	}
	return data, nil
}

// Write puts a file into a store, whole or not at all.
func Write(path string, data []byte) error {
	if rootonly.InPolicyDir(path) {
		return rootonly.Publish(path, data, 0o644)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return maybe.WriteFile(path, data, 0o600)
}

// Save keeps the bundle with this manifest. fetch is asked for each file that no bundle here has, up to
// [Transfers] at a time, and checks what it returns.
func (s Store) Save(manifest []byte, fetch func(name string, blob Blob) ([]byte, error)) error {
	index, err := Parse(manifest)
	if err != nil {
		return err
	}
	digest, known := Sum(manifest), s.pathsByDigest()
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(Transfers)
	for name, blob := range index {
		group.Go(func() error {
			path := s.FilePath(digest, name)
			if failed.Err() != nil || matches(path, blob.Digest) {
				return nil
			}
			data, err := Read(known[blob.Digest], blob.Digest)
			if err != nil {
				data, err = fetch(name, blob)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return Write(path, data)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if _, err := s.Index(digest); err == nil {
		return nil // writing it again would make every session reload
	}
	return Write(s.ManifestPath(digest), manifest)
}

// pathsByDigest finds the files of all the bundles here, since a new version shares most with the last.
func (s Store) pathsByDigest() map[string]string {
	paths := map[string]string{}
	entries, _ := os.ReadDir(string(s)) // without the folder, nothing has been fetched
	for _, entry := range entries {
		index, _ := s.Index(entry.Name()) // only a bundle's folder has a manifest
		for name, blob := range index {
			paths[blob.Digest] = s.FilePath(entry.Name(), name)
		}
	}
	return paths
}

// Copy saves a bundle that another store has.
func (s Store) Copy(from Store, digest string) error {
	manifest, err := Read(from.ManifestPath(digest), digest)
	if err != nil {
		return err
	}
	return s.Save(manifest, func(name string, blob Blob) ([]byte, error) {
		return Read(from.FilePath(digest, name), blob.Digest)
	})
}

// TagPath returns the note of what a reference without a pin named when the file first included it.
func (s Store) TagPath(file string, reference Reference) string {
	return filepath.Join(string(s), "tags", Sum([]byte(file+"\x00"+reference.String())))
}

// ReadTag returns the digest in a note. The error is [fs.ErrNotExist] if there is none.
func ReadTag(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil && !isDigest(string(data)) {
		return "", fmt.Errorf("%s is damaged: remove it", path)
	}
	return string(data), err
}

// KeepTag writes a note, unless another process was first, and returns the digest that stands.
func KeepTag(path, digest string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(filepath.Dir(path), "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	if first, err := ReadTag(path); !errors.Is(err, fs.ErrNotExist) {
		return first, err
	}
	return digest, Write(path, []byte(digest))
}
