package sandbox

import (
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
)

// Kind is the calling convention of a module.
type Kind string

// The kinds of guest.
const (
	Native  Kind = "native"
	Command Kind = "command"
	Extism  Kind = "extism"
)

// Limits bound one call, and also a module's initialisation. All are positive.
type Limits struct {
	Timeout time.Duration
	Memory  int64
	Fuel    int64
}

// Owner is whose data a guest is given. An instance that passes from one owner to another is
// scrubbed first.
type Owner struct{ Tenant, Project string }

// Host is the world outside one call. Its methods run on the caller's goroutine.
type Host interface {
	// Call serves one host call, which must end by deadline. request is guest memory, valid
	// until Call returns. paused is time that does not count toward the timeout.
	Call(ctx context.Context, deadline time.Time, request []byte) (reply []byte, paused time.Duration)
	// Clock returns the nanoseconds on the wall clock or on a monotonic one.
	Clock(monotonic bool) int64
	// Random fills p.
	Random(p []byte)
	// Yield is called at the end of each time slice, with the fuel used so far in this call. It
	// may wait for a processor, which does not count toward the timeout.
	Yield(ctx context.Context, fuel int64) (paused time.Duration, err error)
	// Sleep waits for d on behalf of the guest. d never reaches past the deadline.
	Sleep(ctx context.Context, d time.Duration)
}

// Spender is a [Host] that does work of its own for a host call.
type Spender interface {
	// Spent returns the fuel that the last call cost.
	Spent() int
}

// Result is what a call left behind. It is filled in also when the call fails.
type Result struct {
	// Verdict is the guest's answer, not yet parsed. A command's exit status 2 is a block here.
	Verdict []byte
	// Output is the guest's stderr, and its stdout unless that is the verdict. It is bounded,
	// and says so where it was cut.
	Output []byte
	Fuel   int64
}

// Error is a guest's failure. Message is one line; a panic's stack is in [Result.Output].
type Error struct {
	Kind    abi.Failure
	Message string
	// Output is what a guest printed before it failed to initialise, such as a panic's stack.
	Output string
	cause  error
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the context's error if the caller gave up, or what a [Source] failed with.
func (e *Error) Unwrap() error { return e.cause }

// The limits on what crosses the boundary.
const (
	// MaxModuleBytes is the size of the largest module.
	MaxModuleBytes = meter.MaxModuleBytes
	// baseMessage bounds a verdict, and a request to the host, beside twice the largest message
	// that the guest was given. The host decodes them outside the guest's limits, so a guest must
	// not be able to make much of nothing.
	baseMessage = 2 << 20
	// MaxPrintedBytes is how much a call may print before it fails. keptOutput of it is kept.
	MaxPrintedBytes = 64 << 20
	keptOutput      = 64 << 10
	maxManifest     = 1 << 20
)
