// Package bundle is the format of a shared policy, and its copy on this machine. A bundle is an OCI
// artifact with one layer for each file, so the digest of its manifest covers them all.
package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Root is the file of a bundle that an include loads.
const Root = "agent.toml"

// The media types of a bundle's parts.
const (
	ManifestType = "application/vnd.oci.image.manifest.v1+json"
	ConfigType   = "application/vnd.wasmhooks.policy.v1+json"
	textType     = "application/toml"
	moduleType   = "application/wasm"
	titleKey     = "org.opencontainers.image.title"
)

// Config is the content of every bundle's config blob.
const Config = "{}"

// The limits of one bundle.
const (
	MaxManifestBytes = 1 << 20
	maxFiles         = 512
	maxFileBytes     = 64 << 20
	maxBytes         = 256 << 20
)

// ErrNotBundle is the error for an artifact of another kind.
var ErrNotBundle = errors.New("it is no bundle, as agent push agent.toml makes: add a single module with agent add")

// Blob describes a file or the config, as an OCI descriptor does.
type Blob struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type manifest struct {
	SchemaVersion int    `json:"schemaVersion"`
	MediaType     string `json:"mediaType"`
	Config        Blob   `json:"config"`
	Layers        []Blob `json:"layers"`
}

// Index has a bundle's files, by their paths within it.
type Index map[string]Blob

// Sum returns the SHA-256 of data, in hex.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func describe(mediaType string, data []byte) Blob {
	return Blob{MediaType: mediaType, Digest: "sha256:" + Sum(data), Size: int64(len(data))}
}

// Pack returns the manifest of files, which depends on nothing but their names and contents.
func Pack(files map[string][]byte) ([]byte, error) {
	m := manifest{SchemaVersion: 2, MediaType: ManifestType, Config: describe(ConfigType, []byte(Config))}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		layer := describe(textType, files[name])
		if bytes.HasPrefix(files[name], []byte("\x00asm")) {
			layer.MediaType = moduleType
		}
		layer.Annotations = map[string]string{titleKey: name}
		m.Layers = append(m.Layers, layer)
	}
	data, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	_, err = Parse(data)
	return data, err
}

// Parse reads a manifest, and refuses one that could write outside its folder or fill the disk.
func Parse(data []byte) (Index, error) {
	var m manifest
	if len(data) > MaxManifestBytes || json.Unmarshal(data, &m) != nil || m.Config.MediaType != ConfigType {
		return nil, ErrNotBundle
	}
	if len(m.Layers) > maxFiles {
		return nil, fmt.Errorf("a bundle holds at most %d files, and this has %d", maxFiles, len(m.Layers))
	}
	index, folded, total := Index{}, map[string]bool{}, int64(0)
	for _, layer := range m.Layers {
		name := layer.Annotations[titleKey]
		digest, isSHA256 := strings.CutPrefix(layer.Digest, "sha256:")
		total += layer.Size
		switch {
		case !isPortable(name):
			return nil, fmt.Errorf("a bundle cannot have a file named %.80q: use a plain path within it", name)
		case folded[strings.ToLower(name)]:
			return nil, fmt.Errorf("the bundle has %.80q twice, if letter case is ignored: rename one", name)
		case !isSHA256 || !isDigest(digest):
			return nil, fmt.Errorf("the bundle's file %.80q has no SHA-256 digest", name)
		case layer.Size < 0 || layer.Size > maxFileBytes || total > maxBytes:
			return nil, fmt.Errorf("a bundle holds at most %dMiB, and %dMiB in one file: %.80q is too much",
				maxBytes>>20, maxFileBytes>>20, name)
		}
		index[name], folded[strings.ToLower(name)] = layer, true
	}
	if _, found := index[Root]; !found {
		return nil, errors.New("the bundle has no " + Root)
	}
	return index, nil
}

// isPortable reports whether name is a path below a folder on every system.
func isPortable(name string) bool {
	odd := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(`\:*?"<>|`, r) }
	return fs.ValidPath(name) && name != "." && len(name) <= maxNameBytes && !strings.ContainsFunc(name, odd) &&
		filepath.IsLocal(name)
}

// Resolve returns the file that a path names when it is written in the file from.
func (i Index) Resolve(from, written string) (string, error) {
	name := path.Join(path.Dir(from), written)
	if _, found := i[name]; !found || path.IsAbs(written) || strings.HasPrefix(written, "~") {
		return "", fmt.Errorf("%.80q is not in the bundle, which can reach nothing outside itself: "+
			"publish it again with agent push", written)
	}
	return name, nil
}
