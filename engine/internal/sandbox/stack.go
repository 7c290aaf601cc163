package sandbox

import (
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/wazeropatch"
)

const (
	// maxStack bounds the estimated size of all frames, which is the same on every machine.
	maxStack = 4 << 20
	// maxRealStack bounds what they really take, since the estimate can be fooled.
	maxRealStack = 8 << 20
	// keptValues is how many of the interpreter's values stay allocated between calls.
	keptValues = 8 << 10
)

// realStack is where an instance's frames are. Compiled code gets a stack of a fixed size, the
// same in every call. The interpreter grows its own, which is measured after each time slice.
type realStack struct {
	native *memory.Stack
	values *[]uint64
}

func (s *realStack) attach(f api.Function) (err error) {
	s.values = wazeropatch.ValueStack(f)
	if s.values != nil {
		return nil
	}
	if s.native == nil {
		s.native, err = memory.NewStack(maxRealStack)
		if err != nil {
			return err
		}
	}
	return wazeropatch.UseStack(f, s.native.Bytes())
}

func (s *realStack) overflowed() bool { return s.values != nil && 8*len(*s.values) > maxRealStack }

// footprint is the most that a running call's frames take, beyond what every instance keeps.
func (s *realStack) footprint() int64 {
	if s.values != nil {
		return 8 * int64(max(cap(*s.values)-keptValues, 0))
	}
	if s.native != nil && s.native.Deep() {
		return maxRealStack
	}
	return 0
}

// trim gives back what a deep call took. One that stepped over [memory.Stack.Deep] is found by
// interrupted instead, since using many new pages takes time.
func (s *realStack) trim(interrupted bool) error {
	if s.values != nil && cap(*s.values) > keptValues {
		*s.values = nil
	}
	if s.native != nil && (interrupted || s.native.Deep()) {
		return s.native.Trim()
	}
	return nil
}

func (s *realStack) scrub() error {
	if s.values != nil {
		*s.values = nil
	}
	if s.native != nil {
		return s.native.Scrub()
	}
	return nil
}

func (s *realStack) free() {
	if s.native != nil {
		s.native.Free()
	}
	*s = realStack{}
}
