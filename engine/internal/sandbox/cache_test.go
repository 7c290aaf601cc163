package sandbox_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
)

// afresh does what a new process would, and returns the guest's answer.
func afresh(t *testing.T, dir string, spec sandbox.Spec) (string, sandbox.Stats) {
	r := testhost.Runtime(t, sandbox.Options{CacheDir: dir})
	return testhost.Answer(t, testhost.Start(t, r, spec), "", quiet), r.Stats()
}

func filesIn(t *testing.T, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestAWarmCacheNeedsOnlyTheDigest(t *testing.T) {
	dir, spec := t.TempDir(), testhost.Spec(fixture("scribble"), quiet)
	want, _ := afresh(t, "", spec)
	info, err := testhost.Runtime(t, sandbox.Options{CacheDir: dir}).Compile(t.Context(), spec.Source)
	require.NoError(t, err)

	spec.Source = sandbox.Source{Digest: info.Digest}
	described, err := testhost.Runtime(t, sandbox.Options{CacheDir: dir}).Describe(t.Context(), spec.Source)
	require.NoError(t, err)
	require.Equal(t, info, described)
	got, stats := afresh(t, dir, spec)
	require.Equal(t, want, got)
	require.Zero(t, stats.Compilations)
}

func TestAPinnedDigestMustMatch(t *testing.T) {
	r, spec := testhost.Runtime(t, sandbox.Options{CacheDir: t.TempDir()}), testhost.Spec(fixture("scribble"), quiet)
	for _, spec.Digest = range []string{strings.Repeat("0", 64), "../../elsewhere"} {
		_, err := r.Start(t.Context(), spec)
		testhost.Fails(t, err, abi.FailLoad, "not "+spec.Digest)
	}
}

func TestADamagedCacheHeals(t *testing.T) {
	dir, spec := t.TempDir(), testhost.Spec(fixture("scribble"), quiet)
	want, _ := afresh(t, dir, spec)
	flip := func(at func(size int) int) func([]byte) []byte {
		return func(b []byte) []byte {
			b[at(len(b))] ^= 0x55
			return b
		}
	}
	files := filesIn(t, dir)
	require.GreaterOrEqual(t, len(files), 4)
	for _, path := range files {
		for name, damage := range map[string]func([]byte) []byte{
			"removed":         nil,
			"emptied":         func([]byte) []byte { return nil },
			"cut":             func(b []byte) []byte { return b[:len(b)/2] },
			"flipped early":   flip(func(int) int { return 26 }),
			"flipped halfway": flip(func(size int) int { return size / 2 }),
			"flipped late":    flip(func(size int) int { return size - 1 }),
		} {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			if len(content) == 0 {
				continue // the interpreter has no machine code
			}
			require.NoError(t, os.Remove(path))
			if damage != nil {
				require.NoError(t, os.WriteFile(path, damage(content), 0o600))
			}
			got, _ := afresh(t, dir, spec)
			require.Equal(t, want, got, "%s %s", path, name)
			_, stats := afresh(t, dir, spec)
			require.Zero(t, stats.Compilations, "%s %s", path, name)
		}
	}
}

func TestCodeThatAnotherVersionCachedIsLeftAlone(t *testing.T) {
	dir, spec := t.TempDir(), testhost.Spec(fixture("scribble"), quiet)
	want, _ := afresh(t, dir, spec)
	index := filesIn(t, dir)[slices.IndexFunc(filesIn(t, dir), func(path string) bool { return filepath.Base(path) == "index" })]
	ours := filepath.Dir(index)
	theirs := strings.Replace(ours, fmt.Sprintf(".%d-%s", meter.Version, runtime.GOOS), fmt.Sprintf(".%d-%s", meter.Version+1, runtime.GOOS), 1)
	require.NotEqual(t, ours, theirs, "an entry's name holds the rewriter's version")
	require.NoError(t, os.Rename(ours, theirs))
	got, stats := afresh(t, dir, spec)
	require.Equal(t, want, got)
	require.EqualValues(t, 1, stats.Compilations)
	require.DirExists(t, theirs)
}

func TestAnUnusableCacheStopsNoHook(t *testing.T) {
	spec, file, gone := testhost.Spec(fixture("scribble"), quiet), filepath.Join(t.TempDir(), "file"), t.TempDir()
	want, _ := afresh(t, "", spec)
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	got, _ := afresh(t, file, spec)
	require.Equal(t, want, got)

	r := testhost.Runtime(t, sandbox.Options{CacheDir: gone})
	require.NoError(t, os.Remove(filepath.Join(gone, "modules")))
	require.NoError(t, os.WriteFile(filepath.Join(gone, "modules"), nil, 0o600))
	require.Equal(t, want, testhost.Answer(t, testhost.Start(t, r, spec), "", quiet))
}

// With a budget of one byte, each runtime deletes what the others are about to read.
func TestRuntimesRaceForOneCache(t *testing.T) {
	dir, spec := t.TempDir(), testhost.Spec(fixture("scribble"), quiet)
	want, _ := afresh(t, "", spec)
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for range 10 {
				r := testhost.Runtime(t, sandbox.Options{CacheDir: dir, CacheBudget: int64(worker % 2)})
				if p, err := r.Start(context.Background(), spec); assert.NoError(t, err) {
					result, err := p.Call(context.Background(), sandbox.Owner{}, nil, quiet)
					assert.NoError(t, err)
					assert.Equal(t, want, string(result.Verdict))
				}
			}
		})
	}
	group.Wait()
}
