//go:build !race

package sandbox_test

import (
	"context"
	"math/bits"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
	"github.com/wasmhooks/wasmhooks/internal/testkit/awkward"
)

// The guest has too few locals to be charged for moving them, and its first slice of fuel lasts
// far longer than its timeout. It holds the only processor, and the collector is waiting to stop the world.
func TestTheClockEndsASliceThatFuelWouldNot(t *testing.T) {
	if bits.UintSize == 32 {
		t.Skip("the interpreter moves no locals")
	}
	spec := shaped(awkward.Shape{Counts: counts{awkward.Locals: 30, awkward.Cases: 5000}, Vectors: true, Ending: awkward.Spins})
	spec.Timeout = 10 * time.Millisecond
	p := testhost.Start(t, testhost.Runtime(t, sandbox.Options{}), spec)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for ctx.Err() == nil {
			runtime.GC()
		}
	}()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, processors := range []int{1, 2, 1} {
		runtime.GOMAXPROCS(processors)
		result, err := p.Call(t.Context(), sandbox.Owner{}, nil, quiet)
		testhost.Fails(t, err, abi.FailTimeout, "10ms")
		require.Less(t, result.Fuel, int64(sandbox.FirstSlice))
		time.Sleep(150 * time.Millisecond) // the clock parks, and the next call must wake it
	}
}
