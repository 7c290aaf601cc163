package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/compiler"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
	"github.com/wasmhooks/wasmhooks/internal/testkit/awkward"
)

func withChild(t *testing.T, child compiler.Child, cacheDir string) *sandbox.Runtime {
	if testing.Short() {
		t.Skip("an emulator cannot start this program again")
	}
	return testhost.Runtime(t, sandbox.Options{Child: &child, CacheDir: cacheDir})
}

// Neither is refused for its shape. The first takes the compiler gigabytes, and the second minutes.
var (
	hungry = awkward.Shape{Counts: counts{awkward.Locals: 4000, awkward.Blocks: 4000}}
	slow   = awkward.Shape{Counts: counts{awkward.Locals: 300, awkward.NestedLoops: 400}}
)

func TestAChildsCodeRunsWithOrWithoutACache(t *testing.T) {
	spec, dir := testhost.Spec(fixture("scribble"), quiet), t.TempDir()
	want, _ := afresh(t, "", spec)
	for _, cacheDir := range []string{"", dir} {
		require.Equal(t, want, testhost.Answer(t, testhost.Start(t, withChild(t, compiler.Child{}, cacheDir), spec), "", quiet))
	}
	_, stats := afresh(t, dir, spec)
	require.Zero(t, stats.Compilations)
	_, err := withChild(t, compiler.Child{}, "").Start(t.Context(), testhost.Spec(fixture("ill-typed"), quiet))
	testhost.Fails(t, err, abi.FailLoad, "not valid WebAssembly")
}

func TestAModuleThatIsTooMuchForTheCompilerIsRefused(t *testing.T) {
	dir := t.TempDir()
	refused := func(child compiler.Child, shape awkward.Shape, words string) (compilations int64) {
		r := withChild(t, child, dir)
		_, err := r.Start(t.Context(), shaped(shape))
		testhost.Fails(t, err, abi.FailLoad, words)
		return r.Stats().Compilations
	}
	require.EqualValues(t, 1, refused(compiler.Child{Memory: 96 << 20}, hungry, "within 96 MiB of memory"))
	require.Zero(t, refused(compiler.Child{Memory: 96 << 20}, hungry, "within 96 MiB of memory"), "the next process knows")
	require.EqualValues(t, 1, refused(compiler.Child{Memory: 100 << 20}, hungry, "within 100 MiB of memory"))
	for range 2 {
		require.EqualValues(t, 1, refused(compiler.Child{Timeout: 200 * time.Millisecond}, slow, "within 200ms"))
	}
}

// children lists this process's children that are compilers.
func children() (pids []int) {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for pid := range strings.FieldsSeq(string(text)) {
			if name, _ := os.ReadFile("/proc/" + pid + "/cmdline"); string(name) == "wasmhooks-compiler\x00" {
				n, _ := strconv.Atoi(pid)
				pids = append(pids, n)
			}
		}
	}
	return pids
}

// interruptCompiling starts the slow module, and returns its error after act on the child.
func interruptCompiling(ctx context.Context, t *testing.T, r *sandbox.Runtime, act func(child int)) error {
	failed := make(chan error)
	go func() {
		_, err := r.Start(ctx, shaped(slow))
		failed <- err
	}()
	// A second thread shows that Go's runtime has started, and will report a signal.
	require.Eventually(t, func() bool {
		pids := children()
		if len(pids) != 1 {
			return false
		}
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[0]))
		return len(threads) > 1
	}, time.Minute, time.Millisecond)
	act(children()[0])
	return <-failed
}

func TestACrashOfTheCompilerIsARefusal(t *testing.T) {
	r := withChild(t, compiler.Child{}, "")
	err := interruptCompiling(t.Context(), t, r, func(child int) { require.NoError(t, syscall.Kill(child, syscall.SIGSEGV)) })
	testhost.Fails(t, err, abi.FailLoad, "the compiler crashed on the module")
	require.Regexp(t, `sha256:[0-9a-f]{12}`, err.Error())
	err = interruptCompiling(t.Context(), t, r, func(child int) { require.NoError(t, syscall.Kill(child, syscall.SIGKILL)) })
	testhost.Fails(t, err, abi.FailLoad, "ended from outside")
	testhost.Answer(t, testhost.Start(t, r, testhost.Spec(fixture("scribble"), quiet)), "", quiet)
}

func TestACallerWhoGivesUpEndsTheChild(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := interruptCompiling(ctx, t, withChild(t, compiler.Child{}, ""), func(int) { cancel() })
	testhost.Fails(t, err, abi.FailCanceled, "canceled")
	require.Empty(t, children())
}
