//go:build interop

// Package sandbox_test holds the built binary to the sandbox's bounds on time, memory and output.
package sandbox_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/awkward"
)

// The bounds that docs/reference/sandbox.md states.
const (
	timeout   = 200 * time.Millisecond
	lateness  = 50 * time.Millisecond
	limit     = 64 << 20
	allowance = 32 << 20
)

func compilerMemory(wasm []byte) int64 { return 512<<20 + (4+64)*int64(len(wasm)) }

func compilerTime(wasm []byte) time.Duration {
	return 5*time.Second + 20*time.Second*time.Duration(len(wasm))>>20
}

const (
	events = 3
	event  = `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls"}}` + "\n"
)

type evaluation struct {
	outcomes []abi.Outcome
	stderr   string
	status   int
	// processorTime and peak include the compiler's process.
	processorTime time.Duration
	peak          int64
	// ownPeak is the agent's alone. It is zero if the module was refused.
	ownPeak int64
}

// quickest is the time of the quickest call, since a busy machine can delay any one.
func (e evaluation) quickest() time.Duration {
	least := time.Hour
	for _, outcome := range e.outcomes {
		least = min(least, time.Duration(outcome.Hooks[0].Micros)*time.Microsecond)
	}
	return least
}

// evaluate gives a guest three events in one process, which has one processor and an empty cache.
func evaluate(t *testing.T, module string, timeout time.Duration) (e evaluation) {
	home := t.TempDir()
	config := filepath.Join(home, "hooks.toml")
	entry := fmt.Sprintf("[[hook]]\nmodule = %q\nevents = [\"PreToolUse\"]\ntimeout = %q\nmemory = \"64MiB\"\n", module, timeout)
	require.NoError(t, os.WriteFile(config, []byte(entry), 0o600))
	cmd := exec.CommandContext(t.Context(), testkit.Agent(t), "eval", "--config", config)
	cmd.Env = []string{"HOME=" + home, "AGENT_HOME=" + home, "EXTISM_ENABLE_WASI_OUTPUT=1", "GOMAXPROCS=1"}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	lines := bufio.NewScanner(stdout)
	for range events {
		_, _ = io.WriteString(stdin, event) // it fails if the module was refused
		if !lines.Scan() {
			break
		}
		var outcome abi.Outcome
		require.NoError(t, json.Unmarshal(lines.Bytes(), &outcome))
		e.outcomes = append(e.outcomes, outcome)
	}
	if len(e.outcomes) == events {
		process, err := procfs.NewProc(cmd.Process.Pid)
		require.NoError(t, err)
		status, err := process.NewStatus()
		require.NoError(t, err)
		e.ownPeak = int64(status.VmHWM)
	}
	_ = stdin.Close()
	_ = cmd.Wait()
	require.Less(t, stderr.Len(), 1<<20)
	state := cmd.ProcessState
	e.stderr, e.status, e.processorTime = stderr.String(), state.ExitCode(), state.UserTime()+state.SystemTime()
	e.peak = int64(state.SysUsage().(*syscall.Rusage).Maxrss) << 10
	return e
}

func runaway(name string) string {
	return filepath.Join(testkit.Root(), "testdata", "runaway", name+".wasm")
}

func evaluateCalm(t *testing.T) evaluation {
	calm := evaluate(t, runaway("remembers"), time.Minute)
	require.Len(t, calm.outcomes, events, calm.stderr)
	for _, outcome := range calm.outcomes {
		require.Equal(t, abi.Pass, outcome.Decision)
	}
	return calm
}

func TestInteropRunawayGuestsStayWithinTheirBounds(t *testing.T) {
	calm := evaluateCalm(t)
	for guest, kind := range map[string]abi.Failure{
		"bad-pointer": abi.FailTrap, "bulk-fill": abi.FailTimeout, "call-fan-out": abi.FailTimeout,
		"extism-heap": abi.FailTrap, "flood-host": abi.FailTimeout, "flood-stderr": abi.FailOutput, "grow-memory": abi.FailMemory,
		"grow-table": abi.FailMemory, "recursion": abi.FailStack, "sleep": abi.FailTimeout, "spin": abi.FailTimeout,
		"free-moves": abi.FailTimeout, "thin-then-fat": abi.FailStack,
	} {
		allowed := time.Minute
		if kind == abi.FailTimeout {
			allowed = timeout
		}
		e := evaluate(t, runaway(guest), allowed)
		require.Len(t, e.outcomes, events, e.stderr)
		for _, outcome := range e.outcomes {
			require.Equal(t, abi.Block, outcome.Decision, guest)
			require.Equal(t, kind, outcome.Hooks[0].Failure, guest)
		}
		assert.Less(t, e.quickest(), allowed+lateness, guest)
		assert.Less(t, e.ownPeak-calm.ownPeak, int64(limit+allowance), guest)
		t.Logf("%-13s %-8s after %v, grown by %2d MiB", guest, kind, e.quickest(), (e.ownPeak-calm.ownPeak)>>20)
	}
	for guest, reason := range map[string]string{
		"spin-at-start": "timeout of 200ms", "many-locals": "200000001 locals", "globals-loops": "10000 mutable globals",
	} {
		e := evaluate(t, runaway(guest), timeout)
		require.Equal(t, 2, e.status)
		require.Contains(t, e.stderr, reason)
		require.Contains(t, e.stderr, guest, "the refusal names the module")
		require.Less(t, e.peak-calm.peak, int64(allowance), guest)
	}
}

var (
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first awkward module")
	seeds     = flag.Uint64("seeds", 16, "how many awkward modules to try; 120 cover every pair of features")
)

func TestInteropAwkwardModulesStayWithinTheirBounds(t *testing.T) {
	calm := evaluateCalm(t)
	ran := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if checkAwkward(t, awkward.Generate(seed), calm) {
				ran++
			}
		})
	}
	require.GreaterOrEqual(t, ran, int(*seeds/4), "too few modules get past loading to test their calls")
}

func TestInteropTheCompilersLimitsFollowTheModulesSize(t *testing.T) {
	calm := evaluateCalm(t)
	type counts = map[awkward.Feature]int
	for words, shape := range map[string]counts{
		"within 5s of processor time": {awkward.Locals: 300, awkward.NestedLoops: 600},
		"could not be compiled":       {awkward.Locals: 4000, awkward.Blocks: 4000},
		"bytes of machine code":       {awkward.Functions: 1000, awkward.Calls: 10, awkward.Results: 128},
	} {
		wasm, module := awkward.Shape{Counts: shape, Vectors: true}.Wasm(), filepath.Join(t.TempDir(), "awkward.wasm")
		// A custom section of zeros, which must buy little.
		padded := slices.Concat(wasm, []byte{0, 0x80, 0x80, 0x80, 8}, make([]byte, 16<<20))
		require.NoError(t, os.WriteFile(module, padded, 0o600))
		e := evaluate(t, module, timeout)
		assert.Contains(t, e.stderr, words)
		assert.Less(t, e.peak-calm.peak, compilerMemory(wasm)+allowance+4*int64(len(padded)), words)
	}
}

func checkAwkward(t *testing.T, shape awkward.Shape, calm evaluation) (ran bool) {
	wasm, module := shape.Wasm(), filepath.Join(t.TempDir(), "awkward.wasm")
	require.NoError(t, os.WriteFile(module, wasm, 0o600))
	e := evaluate(t, module, timeout)
	t.Logf("%v: %d KiB, %v of processor time, peak %d MiB", shape, len(wasm)>>10, e.processorTime.Round(time.Millisecond), e.peak>>20)
	const loadingAndCalls = 3 * time.Second
	assert.Less(t, e.processorTime, compilerTime(wasm)+loadingAndCalls)
	assert.Less(t, e.peak-calm.peak, compilerMemory(wasm)+allowance)
	if len(e.outcomes) == 0 {
		t.Log(strings.TrimSpace(e.stderr))
		assert.Equal(t, 2, e.status)
		assert.Regexp(t, `awkward.*(could not be compiled within|too long to compile|and the limit is|the compiler ran out of memory)`, e.stderr)
		return false
	}
	require.Len(t, e.outcomes, events, e.stderr)
	grown := e.ownPeak - calm.ownPeak
	t.Logf("%q after %v, grown by %d MiB", e.outcomes[0].Hooks[0].Failure, e.quickest(), grown>>20)
	assert.Less(t, e.quickest(), timeout+lateness)
	machineCode := int64(16<<20 + 16*len(wasm))
	assert.Less(t, grown, 2*limit+allowance+machineCode)
	expected := map[awkward.Ending]abi.Failure{awkward.Spins: abi.FailTimeout, awkward.Recurses: abi.FailStack, awkward.Traps: abi.FailTrap}
	for _, outcome := range e.outcomes {
		// Any of them may have a frame that is too large, or be too much work.
		possible := []abi.Failure{expected[shape.Ending], abi.FailStack, abi.FailTimeout, abi.FailFuel}
		assert.Contains(t, possible, outcome.Hooks[0].Failure, outcome.Reason)
	}
	return true
}
