package author

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// Module is a hook's code, and what can be learnt of it without running it. Its manifests are
// the words of whoever made it: check them before they reach a terminal or a file.
type Module struct {
	engine.ModuleInfo
	// Source is the path, URL, oci:// reference or builtin:NAME that it came from.
	Source string
	Wasm   []byte

	builtin    string // NAME in builtin:NAME
	downloaded bool
	// origin is the source key of its entry, or "" if it cannot be fetched again.
	origin string
	// unsaved says that it was just built, and that Source is where it belongs.
	unsaved bool
}

func newModule(source string, wasm []byte) (*Module, error) {
	info, err := engine.Inspect(wasm)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &Module{ModuleInfo: info, Source: source, Wasm: wasm}, nil
}

// Manifest returns the module's manifest, which is empty if it has none or several.
func (m *Module) Manifest() abi.Manifest {
	if len(m.Manifests) != 1 {
		return abi.Manifest{}
	}
	return m.Manifests[0]
}

// Save writes a module that was just built, and returns its path. output is a file, a folder,
// or "" for the hook's own folder.
func (m *Module) Save(output string) (string, error) {
	switch {
	case output == "":
		output = m.Source
	case isDir(output) || os.IsPathSeparator(output[len(output)-1]):
		output = filepath.Join(output, filepath.Base(m.Source))
	}
	return output, saveFile(output, m.Wasm)
}

// Publish stores the module in a registry.
func (m *Module) Publish(ctx context.Context, to *registry.Registry, force bool) (registry.Pushed, error) {
	about, file := m.Manifest(), ""
	if checkName(about.Name) == nil {
		file = about.Name + ".wasm"
	}
	return to.PushModule(ctx, m.Wasm, about, file, force)
}

// saveFile writes a file whole or not at all.
func saveFile(path string, content []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, content, 0o644) // a rename would replace /dev/null or a pipe
	}
	if rootonly.InPolicyDir(path) {
		return rootonly.Publish(path, content, 0o644)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return maybe.WriteFile(path, content, 0o644)
}

// resolve returns the hook that an entry would make of this module.
func (m *Module) resolve(entry config.Hook) (engine.Hook, error) {
	load := func(context.Context) ([]byte, error) { return m.Wasm, nil }
	return entry.Resolve(config.Module{Digest: m.Digest, Entry: m.builtin, Manifest: m.Manifest(), Load: load})
}

// tryLoading initialises the module in the sandbox, as an entry would.
func (m *Module) tryLoading(ctx context.Context, entry config.Hook) error {
	hook, err := m.resolve(entry)
	if err != nil {
		return err
	}
	return tryHooks(ctx, hook)
}

func builtinModule(name string) (*Module, error) {
	found, err := config.Builtin(name)
	if err != nil {
		return nil, err
	}
	wasm, err := found.Load(context.Background())
	if err != nil {
		return nil, err
	}
	module, err := newModule(config.BuiltinPrefix+name, wasm)
	if err != nil {
		return nil, err
	}
	module.builtin, module.Manifests = name, []abi.Manifest{found.Manifest}
	return module, nil
}

const sourceKinds = "a .wasm, .ts or .js file, an https URL, an oci:// reference or builtin:NAME"

// localModule takes a .wasm file, or the folder of a hook that has been built.
func localModule(path string) (*Module, error) {
	if isDir(path) {
		project, err := Open(path)
		if err != nil {
			return nil, err
		}
		path = project.modulePath()
		if !exists(path) {
			return nil, fmt.Errorf("%s does not exist yet: run agent build %s", path, project.Dir)
		}
	}
	if !exists(path) {
		if _, err := config.Builtin(path); err == nil {
			return nil, fmt.Errorf("%s does not exist: did you mean %s?", path, config.BuiltinPrefix+path)
		}
		first, _, _ := strings.Cut(path, "/")
		if !strings.HasSuffix(path, ".wasm") && strings.ContainsAny(strings.Trim(first, "."), ".:") {
			return nil, fmt.Errorf("%s does not exist: for a registry, write %s", path, bundle.Scheme+path)
		}
		return nil, fmt.Errorf("%s does not exist: name %s", path, sourceKinds)
	}
	wasm, err := readModuleFile(path)
	if err != nil {
		return nil, err
	}
	return newModule(path, wasm)
}

func readModuleFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	wasm, err := registry.ReadModule(file, -1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return wasm, nil
}
