package sandbox_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
	"github.com/wasmhooks/wasmhooks/internal/testkit/awkward"
)

type counts = map[awkward.Feature]int

func shaped(shape awkward.Shape) sandbox.Spec {
	spec := testhost.Spec("", quiet)
	spec.Load = func(context.Context) ([]byte, error) { return shape.Wasm(), nil }
	return spec
}

func TestFuelDoesNotDependOnTheClock(t *testing.T) {
	spec := shaped(awkward.Shape{Counts: counts{awkward.Locals: 30, awkward.Cases: 500}, Vectors: true, Ending: awkward.Spins})
	spec.Fuel = 30_000
	p := testhost.Start(t, testhost.Runtime(t, sandbox.Options{}), spec)
	used := map[int64]bool{}
	for range 5 {
		result, err := p.Call(t.Context(), sandbox.Owner{}, nil, quiet)
		testhost.Fails(t, err, abi.FailFuel, "30000")
		used[result.Fuel] = true
	}
	require.Len(t, used, 1)
}

// Each frame keeps 300 vectors across its call, which makes it many times its estimate.
func TestAFrameLargerThanItLooksIsStopped(t *testing.T) {
	const values = 300
	p := testhost.Start(t, testhost.Runtime(t, sandbox.Options{}), shaped(awkward.Shape{
		Counts: counts{awkward.Operands: values}, Vectors: true, Ending: awkward.Recurses,
	}))
	result, err := p.Call(t.Context(), sandbox.Owner{}, nil, quiet)
	testhost.Fails(t, err, abi.FailStack, "stack")
	const fuelPerFrame, frame = values * 5 / 8, values * 16
	require.Less(t, result.Fuel/fuelPerFrame*frame, int64(10<<20))
	require.Zero(t, p.IdleStackBytes())
}

func TestThinFramesEarnNoRoomForFatOnes(t *testing.T) {
	p := testhost.Start(t, testhost.Runtime(t, sandbox.Options{}), testhost.Spec(testhost.Runaway("thin-then-fat"), quiet))
	result, err := p.Call(t.Context(), sandbox.Owner{}, nil, quiet)
	testhost.Fails(t, err, abi.FailStack, "stack")
	const thinFuel, fuelPerFrame, frame = 65_000 * 3, 8 * 128 * 6 / 8, 8 * 128 * 16
	require.Less(t, (result.Fuel-thinFuel)/fuelPerFrame*frame, int64(12<<20))
}

func TestNoCallsStackChangesTheNextVerdict(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under an emulator")
	}
	p := testhost.Start(t, testhost.Runtime(t, sandbox.Options{}), testhost.Spec(testhost.Runaway("leaves-a-large-stack"), quiet))
	for range 2 {
		testhost.Answer(t, p, "short", quiet)
		_, err := p.Call(t.Context(), sandbox.Owner{}, []byte(strings.Repeat("x", 700)), quiet)
		testhost.Fails(t, err, abi.FailStack, "stack")
	}
}
