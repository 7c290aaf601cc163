// Package testkit builds the binary and the guests that tests run.
package testkit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// Root returns the root of the checkout.
func Root() string { return root }

// root is found before any test changes the working directory.
var root = findRoot()

func findRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testkit")); err == nil {
			break
		}
	}
	return dir
}

// Agent returns the path of the agent binary, built from the current sources.
func Agent(t testing.TB) string {
	t.Helper()
	seam := "-ldflags=-X github.com/wasmhooks/wasmhooks/internal/rule/rootonly.TestVariable=" + SystemVariable
	return build(t, "agent", nil, seam, "./cmd/agent")
}

// SystemVariable holds the folder that stands for the system's root, in tests and in [Agent]. Without
// it they have no organisation's policy and no managed settings, whatever this machine has.
const SystemVariable = "WASMHOOKS_TEST_SYSTEM"

func init() { rootonly.TestVariable = SystemVariable }

// Program builds the main package in dir, which is relative to [Root], and returns its path.
func Program(t testing.TB, dir string) string {
	t.Helper()
	return build(t, filepath.Join("programs", filepath.FromSlash(dir)), nil, "./"+dir)
}

// GoGuest builds the native guest in dir, which is relative to [Root], and returns its path.
func GoGuest(t testing.TB, dir string) string {
	t.Helper()
	return build(t, wasmName(dir), wasip1, "-trimpath", "-buildmode=c-shared", "./"+dir)
}

// GoCommand is [GoGuest] for a WASI command.
func GoCommand(t testing.TB, dir string) string {
	t.Helper()
	return build(t, filepath.Join("commands", wasmName(dir)), wasip1, "-trimpath", "./"+dir)
}

// CacheDir is a compilation cache that outlives a test, so that a guest compiles only once.
func CacheDir() string {
	return filepath.Join(os.TempDir(), fmt.Sprint("wasmhooks-test-", os.Getuid()), "cache")
}

var wasip1 = []string{"GOOS=wasip1", "GOARCH=wasm"}

func wasmName(dir string) string { return filepath.FromSlash(dir) + ".wasm" }

var built sync.Map

// build keeps its output between runs, so the go command links again only after a change.
func build(t testing.TB, name string, env []string, args ...string) string {
	t.Helper()
	checkout := fmt.Sprintf("%x", sha256.Sum256([]byte(Root())))[:12]
	path := filepath.Join(filepath.Dir(CacheDir()), checkout, name)
	once, _ := built.LoadOrStore(path, sync.OnceValue(func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		lock := flock.New(path + ".lock")
		if err := lock.Lock(); err != nil {
			return err
		}
		defer func() { _ = lock.Unlock() }()
		cmd := exec.Command("go", append([]string{"build", "-o", path + ".next"}, args...)...)
		cmd.Dir = Root()
		cmd.Env = append(append(startEnv[:len(startEnv):len(startEnv)], "CGO_ENABLED=0"), env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return replaceIfChanged(path, path+".next")
	}))
	require.NoError(t, once.(func() error)())
	return path
}

// replaceIfChanged leaves an equal file alone. The go command touches its output even when that is up to
// date, and another package's tests may be running it: a binary's time is part of its resident's address.
func replaceIfChanged(path, next string) error {
	fresh, err := os.ReadFile(next)
	if err != nil {
		return err
	}
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, fresh) {
		return nil
	}
	return os.Rename(next, path)
}

// startEnv is taken early because tests move HOME, and Go's caches with it.
var startEnv = os.Environ()
