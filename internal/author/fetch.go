package author

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// Fetch gets a module from a file, a built hook's folder, an https URL, an oci:// reference or
// "builtin:NAME". It stores nothing and runs nothing.
func Fetch(ctx context.Context, network registry.Network, source string) (*Module, error) {
	if name, ok := strings.CutPrefix(source, config.BuiltinPrefix); ok {
		return builtinModule(name)
	}
	scheme, _, remote := strings.Cut(source, "://")
	if !remote {
		return localModule(source)
	}
	shown := registry.WithoutCredentials(source)
	if !slices.Contains([]string{"https", "http", "oci"}, strings.ToLower(scheme)) {
		return nil, fmt.Errorf("%s: unknown kind of source: use %s", shown, sourceKinds)
	}
	wasm, err := network.Module(ctx, source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shown, err)
	}
	module, err := newModule(shown, wasm)
	if err != nil {
		return nil, err
	}
	module.downloaded = true
	if bundle.IsReference(source) {
		reference, _ := bundle.ParseReference(source) // it has been fetched
		module.origin = reference.Unpinned().String()
	} else if shown == source { // a URL with a secret must not be written down
		module.origin = source
	}
	return module, nil
}
