package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/hooks"
)

// Module is what an entry's module key names.
type Module struct {
	// Digest is the SHA-256 of the module, in hex.
	Digest string
	// Entry picks one hook of a module that holds several.
	Entry    string
	Manifest abi.Manifest
	Load     func(context.Context) ([]byte, error)

	wasm []byte
}

// Builtin returns a standard hook, without unpacking its code.
func Builtin(name string) (Module, error) {
	manifest, ok := hooks.Manifest(name)
	if !ok {
		return Module{}, Unknown("builtin", name, hooks.Names())
	}
	load := func(context.Context) ([]byte, error) { return hooks.Module() }
	return Module{Digest: hooks.Digest(), Entry: name, Manifest: manifest, Load: load}, nil
}

// readModule reads a .wasm file. The module keeps the bytes whose digest it has, so what runs is
// what was pinned and trusted.
func (l *loader) readModule(path string) (Module, error) {
	l.config.watch.add(path)
	l.config.inputs[path] = Input{}
	wasm, err := l.kept[path].Data, error(nil)
	if wasm == nil {
		wasm, err = readWasm(path)
	}
	if err != nil {
		return Module{}, err
	}
	return l.describeModule(path, wasm)
}

func (l *loader) describeModule(path string, wasm []byte) (Module, error) {
	found, err := l.Inspect(wasm)
	if err != nil {
		return Module{}, fmt.Errorf("module %s: %w", path, err)
	}
	module := Module{Digest: found.Digest, Load: func(context.Context) ([]byte, error) { return wasm, nil }, wasm: wasm}
	if len(found.Manifests) == 1 {
		module.Manifest = found.Manifests[0]
	}
	return module, nil
}

func readWasm(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, goneError{fmt.Errorf("module %s does not exist: %s", path, missingRemedy(path))}
	case err != nil:
		return nil, fmt.Errorf("cannot read the module (%w): check its path and permissions", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("module %s is not a regular file: name the .wasm file that agent build makes", path)
	case info.Size() > engine.MaxModuleBytes:
		return nil, fmt.Errorf("module %s is over the limit of %s: build it without debug information",
			path, Size(engine.MaxModuleBytes))
	case info.Size() == 0: // the kernel's own files claim no size too, and may never end
		return nil, goneError{fmt.Errorf("module %s is empty: build or restore it", path)}
	}
	wasm, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the module (%w): check its permissions", err)
	}
	if bytes.HasPrefix(wasm, []byte("version https://git-lfs.")) {
		return nil, fmt.Errorf("module %s is only a Git LFS pointer: run git lfs pull", path)
	}
	return wasm, nil
}

func missingRemedy(path string) string {
	base := filepath.Base(path)
	if _, ok := hooks.Manifest(base); ok {
		return fmt.Sprintf("did you mean %q?", BuiltinPrefix+base)
	}
	siblings, _ := os.ReadDir(filepath.Dir(path))
	var stems []string
	for _, sibling := range siblings {
		if stem, ok := strings.CutSuffix(sibling.Name(), ".wasm"); ok && sibling.Name() != base {
			stems = append(stems, stem)
		}
	}
	if guess := nearest(strings.TrimSuffix(base, ".wasm"), stems); guess != "" {
		return fmt.Sprintf("did you mean %q? If not, build or restore it", guess+".wasm")
	}
	return "build or restore it, correct the path (it is relative to this file), or remove the entry"
}
