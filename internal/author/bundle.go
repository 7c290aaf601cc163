package author

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// Bundle is a policy from a registry. It has been fetched, and none of it has run.
type Bundle struct {
	// Reference has the digest.
	Reference bundle.Reference
	Policy    *config.Config
	// Files are its paths, in order.
	Files []string

	store bundle.Store
}

// FetchBundle gets a bundle, with those that it includes, and fails if it has a fault.
func FetchBundle(ctx context.Context, network registry.Network, source string) (*Bundle, error) {
	store, err := bundle.FindStore(os.Getenv)
	if err != nil {
		return nil, err
	}
	reference, err := network.Bundle(ctx, source, store)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", registry.WithoutCredentials(source), err)
	}
	policy, err := config.LoadAlone(config.Options{Fetch: network.Fetcher(ctx)}, reference.String())
	if err != nil {
		return nil, err
	}
	index, err := store.Index(reference.Digest)
	return &Bundle{Reference: reference, Policy: policy, Files: sortedKeys(index), store: store}, err
}

// casesPath returns the folder of the bundle's cases.
func (b *Bundle) casesPath() string { return b.store.FilePath(b.Reference.Digest, casesDir) }

// cases lists the files of cases that the pin covers.
func (b *Bundle) cases() (paths []string) {
	for _, name := range b.Files {
		path := b.store.FilePath(b.Reference.Digest, name)
		if strings.HasPrefix(name, casesDir+"/") && isTOML(name) && holdsCases(b.casesPath(), name[len(casesDir)+1:]) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Replaces returns the include of file that the bundle would take the place of, or "". Another version
// of the same repository is replaced only with update.
func (b *Bundle) Replaces(file string, update bool) (string, error) {
	includes, err := config.FindIncludes(file)
	if err != nil {
		return "", err
	}
	if slices.Contains(includes, b.Reference.String()) {
		return b.Reference.String(), nil
	}
	i := slices.IndexFunc(includes, func(written string) bool { return sameRepository(written, b.Reference.String()) })
	switch {
	case i < 0 && update:
		return "", fmt.Errorf("%s includes no version of %s to update", file, b.Reference.Repository)
	case i < 0:
		return "", nil
	case !update:
		return "", fmt.Errorf("%s already includes %s: move it with agent update %s",
			file, includes[i], b.Reference.Unpinned())
	}
	return includes[i], nil
}

// Include writes the bundle into file, in place of old or else last, and records trust in it. It first
// loads the hooks in the sandbox, because one that does not load would stop every session.
func (b *Bundle) Include(ctx context.Context, file, old string) error {
	if err := tryHooks(ctx, b.Policy.Hooks()...); err != nil {
		return fmt.Errorf("nothing was changed, because %w: %w", ErrLoad, err)
	}
	return config.SetInclude(config.Options{}, file, old, b.Reference.String())
}

// checkTestable refuses a bundle whose cases would run a program that nobody here has approved.
func (b *Bundle) checkTestable() error {
	for _, entry := range b.Policy.Entries {
		if entry.Hook.Command != nil {
			return entry.Problem(errors.New("it is a program, which a test would run outside the Wasm sandbox: " +
				"if you trust it, agent add the bundle, and run agent test --config agent.toml " + b.casesPath()))
		}
	}
	return nil
}

// tryHooks initialises hooks in the sandbox, as a session would.
func tryHooks(ctx context.Context, hooks ...engine.Hook) error {
	runtime, err := app.NewRuntime(os.Getenv, engine.RuntimeOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close(ctx) }()
	loaded, err := engine.New(ctx, engine.Options{Hooks: hooks, Runtime: runtime})
	if err != nil {
		return err
	}
	return loaded.Close(ctx)
}

func sameRepository(a, b string) bool {
	first, errA := bundle.ParseReference(a)
	second, errB := bundle.ParseReference(b)
	return errA == nil && errB == nil && bundle.IsReference(a) && first.Repository == second.Repository
}
