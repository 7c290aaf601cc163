// Package testhost is a [sandbox.Host] for tests, with what they need to start a guest.
package testhost

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// Host has the real clock and randomness. Its zero value answers every host call with null.
type Host struct {
	// Serve answers a host call with its result, or with an error.
	Serve func(abi.Call) any
	// Paused is what each host call says it kept the timeout standing for.
	Paused  time.Duration
	OnYield func(fuel int64) (time.Duration, error)
}

// Call implements [sandbox.Host], as do the other methods.
func (h *Host) Call(_ context.Context, _ time.Time, request []byte) ([]byte, time.Duration) {
	var call abi.Call
	var result any
	if err := json.Unmarshal(request, &call); err != nil {
		result = err
	} else if h.Serve != nil {
		result = h.Serve(call)
	}
	reply := map[string]any{"ok": result}
	if err, failed := result.(error); failed {
		reply = map[string]any{"error": err.Error()}
	}
	encoded, _ := json.Marshal(reply)
	return encoded, h.Paused
}

// Clock gives the wall clock for both.
func (*Host) Clock(bool) int64 { return time.Now().UnixNano() }

// Random fills p.
func (*Host) Random(p []byte) { _, _ = rand.Read(p) }

// Yield calls OnYield.
func (h *Host) Yield(_ context.Context, fuel int64) (time.Duration, error) {
	if h.OnYield == nil {
		return 0, nil
	}
	return h.OnYield(fuel)
}

// Sleep waits for d, or until ctx ends.
func (*Host) Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// Runtime returns a runtime that is closed with the test.
func Runtime(t testing.TB, options sandbox.Options) *sandbox.Runtime {
	t.Helper()
	r, err := sandbox.NewRuntime(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close(context.Background())) })
	return r
}

// Spec describes the module at path, with limits that a busy machine does not reach.
func Spec(path string, init *Host) sandbox.Spec {
	return sandbox.Spec{
		Source: sandbox.Source{Load: func(context.Context) ([]byte, error) { return os.ReadFile(path) }},
		Limits: sandbox.Limits{Timeout: 10 * time.Minute, Memory: 128 << 20, Fuel: 5_000_000_000},
		Init:   func() sandbox.Host { return init },
	}
}

// Runaway returns the path of one of the guests in testdata/runaway.
func Runaway(name string) string {
	return filepath.Join(testkit.Root(), "testdata", "runaway", name+".wasm")
}

// Start starts a program that is closed with the test.
func Start(t testing.TB, r *sandbox.Runtime, spec sandbox.Spec) *sandbox.Program {
	t.Helper()
	p, err := r.Start(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// Answer calls a program that must succeed, and returns its verdict.
func Answer(t testing.TB, p *sandbox.Program, event string, host *Host) string {
	t.Helper()
	result, err := p.Call(t.Context(), sandbox.Owner{}, []byte(event), host)
	require.NoError(t, err, "output: %s", result.Output)
	return string(result.Verdict)
}

// Fails checks that err is a failure of the given kind, with one line that holds words.
func Fails(t testing.TB, err error, kind abi.Failure, words string) {
	t.Helper()
	var failure *sandbox.Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, kind, failure.Kind, failure.Message)
	require.Contains(t, failure.Message, words)
	require.NotContains(t, failure.Message, "\n")
}
