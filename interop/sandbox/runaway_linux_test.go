//go:build interop

// Package sandbox_test holds the built binary to the sandbox's bounds on memory and output.
package sandbox_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

const (
	limit     = 64 << 20
	allowance = 32 << 20
	event     = `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls"}}` + "\n"
)

type evaluation struct {
	outcomes []abi.Outcome
	stderr   string
	status   int
	peak     int64
}

// evaluate gives a guest three events in one process.
func evaluate(t *testing.T, guest, timeout string) evaluation {
	home := t.TempDir()
	config := filepath.Join(home, "hooks.toml")
	module := filepath.Join(testkit.Root(), "testdata", "runaway", guest+".wasm")
	entry := fmt.Sprintf("[[hook]]\nmodule = %q\nevents = [\"PreToolUse\"]\ntimeout = %q\nmemory = \"64MiB\"\n", module, timeout)
	require.NoError(t, os.WriteFile(config, []byte(entry), 0o600))
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), testkit.Agent(t), "eval", "--config", config)
	cmd.Env = []string{"HOME=" + home, "AGENT_HOME=" + home, "EXTISM_ENABLE_WASI_OUTPUT=1"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Repeat(event, 3)), &stdout, &stderr
	_ = cmd.Run()
	require.Less(t, stdout.Len()+stderr.Len(), 1<<20)
	e := evaluation{stderr: stderr.String(), status: cmd.ProcessState.ExitCode(), peak: int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10}
	for line := range bytes.Lines(stdout.Bytes()) {
		e.outcomes = append(e.outcomes, abi.Outcome{})
		require.NoError(t, json.Unmarshal(line, &e.outcomes[len(e.outcomes)-1]))
	}
	return e
}

func TestInteropRunawayGuestsStayWithinTheirBounds(t *testing.T) {
	calm := evaluate(t, "remembers", "1m")
	require.Len(t, calm.outcomes, 3, calm.stderr)
	for _, outcome := range calm.outcomes {
		require.Equal(t, abi.Pass, outcome.Decision)
	}
	for guest, kind := range map[string]abi.Failure{
		"bad-pointer": abi.FailTrap, "bulk-fill": abi.FailTimeout, "call-fan-out": abi.FailTimeout,
		"extism-heap": abi.FailTrap, "flood-host": abi.FailTimeout, "flood-stderr": abi.FailOutput, "grow-memory": abi.FailMemory,
		"grow-table": abi.FailMemory, "recursion": abi.FailStack, "sleep": abi.FailTimeout, "spin": abi.FailTimeout,
	} {
		timeout := "1m"
		if kind == abi.FailTimeout {
			timeout = "200ms"
		}
		e := evaluate(t, guest, timeout)
		require.Len(t, e.outcomes, 3, e.stderr)
		for _, outcome := range e.outcomes {
			require.Equal(t, abi.Block, outcome.Decision, guest)
			require.Equal(t, kind, outcome.Hooks[0].Failure, guest)
		}
		require.Less(t, e.peak-calm.peak, int64(limit+allowance), guest)
		t.Logf("%-13s %-8s after %6d µs, grown by %2d MiB", guest, kind, e.outcomes[0].Hooks[0].Micros, (e.peak-calm.peak)>>20)
	}
	for guest, reason := range map[string]string{"spin-at-start": "timeout of 200ms", "many-locals": "200000001 locals"} {
		e := evaluate(t, guest, "200ms")
		require.Equal(t, 2, e.status)
		require.Contains(t, e.stderr, reason)
		require.Less(t, e.peak-calm.peak, int64(allowance), guest)
	}
}
