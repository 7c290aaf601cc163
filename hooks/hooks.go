// Package hooks carries the standard hooks, which configuration names as builtin:NAME. They
// share one module, and their sources are under internal.
package hooks

//go:generate go run ./internal/generate

import (
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
)

var (
	//go:embed module.wasm.gz
	compressed string
	//go:embed module.sum
	sums string
	//go:embed internal/*/manifest.json
	manifests embed.FS
)

// Names returns the names of the standard hooks, sorted.
func Names() []string {
	folders, _ := manifests.ReadDir("internal") // embedded above
	names := make([]string, len(folders))
	for i, folder := range folders {
		names[i] = folder.Name()
	}
	return names
}

// Manifest returns a standard hook's manifest, and whether there is a hook of that name.
func Manifest(name string) (abi.Manifest, bool) {
	var manifest abi.Manifest
	text, err := manifests.ReadFile("internal/" + name + "/manifest.json")
	ok := err == nil && json.Unmarshal(text, &manifest) == nil
	return manifest, ok
}

// Digest returns the SHA-256 of [Module] in hex, without decompressing it.
func Digest() string {
	digest, _, _ := strings.Cut(sums, " ")
	return digest
}

// Module decompresses the module. A hook's name goes in engine.Hook.Entry.
func Module() ([]byte, error) {
	reader, err := gzip.NewReader(strings.NewReader(compressed))
	if err != nil {
		return nil, fmt.Errorf("standard hooks: %w", err)
	}
	// A gzip stream ends with its original size.
	size := binary.LittleEndian.Uint32([]byte(compressed[len(compressed)-4:]))
	module := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := io.Copy(module, reader); err != nil {
		return nil, fmt.Errorf("standard hooks: %w", err)
	}
	return module.Bytes(), nil
}
