package javascript

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
)

// tools pins the npm packages and links the engine. runtime is what runs beside a hook's own code.
//
//go:embed tools runtime
var sources embed.FS

// toolchain is the paths of the installed tools.
type toolchain struct{ esbuild, engine, runtime string }

// install returns the tools, and first puts them into cache if they are not there.
func install(ctx context.Context, cache string) (toolchain, error) {
	tools, err := unpack(ctx, filepath.Join(cache, "javascript"), "tools", installPackages)
	if err != nil {
		return toolchain{}, err
	}
	// It lies within the tools to find their packages, and a new version of it needs no network.
	runtime, err := unpack(ctx, tools, "runtime", func(context.Context, string) error { return nil })
	if err != nil {
		return toolchain{}, err
	}
	found, _ := fs.Glob(os.DirFS(tools), "node_modules/@esbuild/*/bin/esbuild")
	onWindows, _ := fs.Glob(os.DirFS(tools), "node_modules/@esbuild/*/esbuild.exe")
	found = append(found, onWindows...)
	if len(found) == 0 {
		return toolchain{}, fmt.Errorf("%s has no esbuild for this system: delete that folder, and build again", tools)
	}
	return toolchain{filepath.Join(tools, found[0]), filepath.Join(tools, "engine.wasm"), runtime}, nil
}

// unpack makes a folder in parent from an embedded one, named after its content. The folder appears
// whole or not at all, and of several processes only one prepares it.
func unpack(ctx context.Context, parent, name string, prepare func(context.Context, string) error) (string, error) {
	tree, _ := fs.Sub(sources, name) // the name is valid
	dir := filepath.Join(parent, name+"-"+digestOf(tree))
	isReady := func() bool {
		_, err := os.Stat(dir)
		return err == nil
	}
	if isReady() {
		return dir, nil
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(parent, name+".lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if isReady() {
		return dir, nil
	}
	// The npm of a build that was killed may still write to its folder, so each try has a new one.
	abandoned, _ := fs.Glob(os.DirFS(parent), name+".partial-*")
	for _, folder := range abandoned {
		_ = os.RemoveAll(filepath.Join(parent, folder))
	}
	partial, err := os.MkdirTemp(parent, name+".partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	if err := os.CopyFS(partial, tree); err != nil {
		return "", err
	}
	if err := prepare(ctx, partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func digestOf(tree fs.FS) string {
	digest := sha256.New()
	_ = fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, _ error) error {
		content, _ := fs.ReadFile(tree, path) // a folder has none
		_, _ = fmt.Fprintf(digest, "%s %d %s", path, len(content), content)
		return nil
	})
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}

// installPackages runs in dir, and with it as npm's prefix, so that no project's .npmrc applies.
func installPackages(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Minute, errors.New("installing the tools took over 10 minutes"))
	defer cancel()
	const once = "the first build of a JavaScript hook installs its tools"
	for _, argv := range [][]string{
		{
			"npm", "ci", "--prefix", ".", "--ignore-scripts", "--include=optional", "--no-bin-links", "--prefer-offline",
			"--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=1", "--fetch-retry-mintimeout=1000",
			"--loglevel=error",
		},
		{"node", "link.cjs"},
	} {
		path := pathWithoutPackages()
		program, err := proc.LookPath(argv[0], path)
		if err != nil {
			return fmt.Errorf("%s with %s, which is not on PATH: install Node.js from https://nodejs.org. "+
				"Later builds, and the modules, do not need it", once, argv[0])
		}
		cmd := proc.Command(ctx, append([]string{program}, argv[1:]...)...)
		cmd.Dir = dir
		cmd.Env = append(cmd.Environ(), "PATH="+path, "NODE_OPTIONS=")
		if output, err := cmd.CombinedOutput(); err != nil {
			return failed(ctx, fmt.Sprintf("%s, and needs npm's registry for that; %s failed", once, argv[0]), output, err)
		}
	}
	return nil
}

// pathWithoutPackages is PATH without what "npm run" adds to it: the programs of a project's packages.
func pathWithoutPackages() string {
	var kept []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) && !strings.Contains(filepath.ToSlash(dir), "/node_modules/.bin") {
			kept = append(kept, dir)
		}
	}
	return strings.Join(kept, string(filepath.ListSeparator))
}

// failed is the error for a program that did not succeed.
func failed(ctx context.Context, what string, output []byte, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if len(output) > 0 {
		return fmt.Errorf("%s:\n%s", what, strings.TrimSpace(string(output)))
	}
	return fmt.Errorf("%s: %w", what, err)
}
