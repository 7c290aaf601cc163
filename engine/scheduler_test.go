package engine_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// ledger is a scheduler that counts time slices and memory, and refuses more memory while it is full.
type ledger struct {
	mu               sync.Mutex
	slices           int
	fuel, held, most int64
	full             bool
}

func (l *ledger) Acquire(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slices++
	return nil
}

func (l *ledger) Release(fuel int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slices--
	l.fuel += fuel
}

func (l *ledger) Hold(bytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.full && bytes > 0 {
		return errors.New("there is no room")
	}
	l.held += bytes
	l.most = max(l.most, l.held)
	return nil
}

func TestASchedulerHearsOfFuelAndCanRefuseMemory(t *testing.T) {
	t.Parallel()
	scheduler := new(ledger)
	hook := puppet(t, engine.Grant{State: true})
	hook.OnFailure = abi.Pass
	e := open(t, engine.Options{Scheduler: scheduler}, hook)
	waitsInAHostCall := fields{"act": fields{"calls": []abi.Call{{Op: abi.OpGet, Key: "k"}}}}

	scheduler.fuel = 0 // that of initialising
	outcome := dispatch(t, e, abi.PreToolUse, waitsInAHostCall)
	assert.Empty(t, outcome.Hooks[0].Failure)
	assert.Equal(t, outcome.Hooks[0].Fuel, scheduler.fuel)
	assert.Positive(t, scheduler.most)

	scheduler.full = true
	outcome = dispatch(t, e, abi.PreToolUse, waitsInAHostCall)
	assert.Equal(t, abi.FailCanceled, outcome.Hooks[0].Failure)
	assert.Equal(t, abi.Block, outcome.Decision, "the call was never judged, whatever on_failure says")
	assert.Zero(t, scheduler.slices)
	assert.Zero(t, scheduler.held)
}
