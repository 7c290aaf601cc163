package store

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/engine"
)

var (
	hookA = engine.HookID{Source: "/a/agent.toml", Name: "webhook"}
	hookB = engine.HookID{Source: "/b/agent.toml", Name: "webhook"}
)

func TestStateIsPrivateAndExpires(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	advance, state := movableClock(s), s.State()
	get := func(hook engine.HookID, key string) string {
		value, err := state.Get(ctx, hook, key)
		require.NoError(t, err)
		return string(value)
	}
	add := func(delta int64) int64 {
		sum, err := state.Add(ctx, hookA, "n", delta, time.Hour)
		require.NoError(t, err)
		return sum
	}
	const odd = "k\x00'; DROP TABLE state; --"
	require.NoError(t, state.Set(ctx, hookA, odd, json.RawMessage(`{"a":"\u0000"}`), 0))
	require.NoError(t, state.Set(ctx, hookA, "", json.RawMessage(`7`), 0))
	assert.JSONEq(t, `{"a":"\u0000"}`, get(hookA, odd))
	assert.Equal(t, "7", get(hookA, ""))
	assert.Empty(t, get(hookB, odd))
	assert.Empty(t, get(engine.HookID{Tenant: "t", Source: hookA.Source, Name: hookA.Name}, odd))

	assert.EqualValues(t, 2, add(2))
	advance(40 * time.Minute)
	assert.EqualValues(t, 1, add(-1))
	advance(40 * time.Minute)
	assert.Empty(t, get(hookA, "n"), "an add keeps the first expiry")
	assert.EqualValues(t, 5, add(5))

	_, err := state.Add(ctx, hookA, "n", math.MaxInt64, 0)
	require.ErrorContains(t, err, "overflow")
	_, err = state.Add(ctx, hookA, odd, 1, 0)
	require.ErrorContains(t, err, "not a whole number")
	assert.Equal(t, "5", get(hookA, "n"))

	for _, key := range []string{odd, "", "n"} {
		require.NoError(t, state.Set(ctx, hookA, key, nil, 0))
		assert.Empty(t, get(hookA, key))
	}
	usage, err := s.Usage(ctx, "")
	require.NoError(t, err)
	assert.Zero(t, usage.StateBytes)
}

func TestStateLimit(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	advance, state := movableClock(s), s.State()
	require.NoError(t, s.write(ctx, func(tx *txn) error { return tx.setCounter(hookA, stateBytes, engine.MaxStateBytes-2500) }))
	value := json.RawMessage(`"` + strings.Repeat("x", 1000) + `"`)
	for i := range 2 {
		require.NoError(t, state.Set(ctx, hookA, fmt.Sprint(i), value, time.Hour))
	}
	require.ErrorIs(t, state.Set(ctx, hookA, "more", value, 0), engine.ErrStateFull)
	require.NoError(t, state.Set(ctx, hookA, "0", value, time.Hour), "replacing takes no room")
	require.NoError(t, state.Set(ctx, hookB, "more", value, 0))
	advance(2 * time.Hour)
	require.NoError(t, state.Set(ctx, hookA, "more", value, 0), "expired keys make room")
}

func TestAddIsAtomic(t *testing.T) {
	dsn := newDSN(t)
	var group errgroup.Group
	for range 4 {
		state := openAt(t, dsn).State()
		for range 5 {
			group.Go(func() error {
				_, err := state.Add(t.Context(), hookA, "n", 1, 0)
				return err
			})
		}
	}
	require.NoError(t, group.Wait())
	sum, err := openAt(t, dsn).State().Get(t.Context(), hookA, "n")
	require.NoError(t, err)
	assert.Equal(t, "20", string(sum))
}
