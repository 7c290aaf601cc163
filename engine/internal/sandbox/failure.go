package sandbox

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/tetratelabs/wazero/sys"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
)

// errUnwind is what a host function panics with to leave the guest, once it has noted why. The
// runtime passes this type through untouched.
var errUnwind = sys.NewExitError(1)

func failure(kind abi.Failure, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func cannotLoad(format string, args ...any) error { return failure(abi.FailLoad, format, args...) }

func size(n int64) string { return strings.Replace(humanize.IBytes(uint64(n)), ".0 ", " ", 1) }

func outOfTime(l Limits) *Error {
	return failure(abi.FailTimeout, "ran past its timeout of %v", l.Timeout)
}

func outOfFuel(l Limits) *Error { return failure(abi.FailFuel, "used up its fuel of %d", l.Fuel) }

func tooDeep() *Error {
	return failure(abi.FailStack, "overflowed its stack: calls are nested too deeply")
}

// crowdedOut is no fault of the guest, so on_failure = "pass" must not apply to it.
func crowdedOut() *Error {
	return failure(abi.FailCanceled,
		"was refused memory because other running hooks hold the host's budget; try again, or raise the budget")
}

func canceled(cause error) *Error {
	return &Error{Kind: abi.FailCanceled, Message: "was cut short: " + cause.Error(), cause: cause}
}

// interrupted is the failure for an error from [Host.Yield], which may pick its own.
func interrupted(cause error) *Error {
	if chosen, ok := errors.AsType[*Error](cause); ok {
		return chosen
	}
	return canceled(cause)
}

func (c *Invocation) abort(e *Error) {
	c.failure = e
	panic(errUnwind)
}

// Fail ends the call. It does not return.
func (c *Invocation) Fail(kind abi.Failure, format string, args ...any) {
	c.abort(&Error{Kind: kind, Message: quote(fmt.Sprintf(format, args...))})
}

// guarded runs host code that may end the call while the guest is not on the stack.
func (c *Invocation) guarded(f func()) (err error) {
	defer func() {
		if r := recover(); r == any(errUnwind) {
			err = errUnwind
		} else if r != nil {
			panic(r)
		}
	}()
	f()
	return nil
}

// explain says why a guest's function ended with err.
func (c *Invocation) explain(err error) *Error {
	if c.failure != nil {
		return c.failure
	}
	printed := string(c.output.bytes())
	if c.exited {
		if message := panicMessage(printed); message != "" {
			return c.blameMemory(failure(abi.FailTrap, "%s", message))
		}
		return c.blameMemory(failure(abi.FailExit, "exited with status %d%s", c.status,
			prefixed(": ", lastLine(printed))))
	}
	reason, trace, _ := strings.Cut(strings.TrimPrefix(err.Error(), "wasm error: "), "\n")
	if strings.Contains(reason, "stack overflow") {
		return tooDeep()
	}
	if trace != "" {
		c.output.write([]byte(trace + "\n"))
	}
	if message := panicMessage(printed); message != "" {
		return c.blameMemory(failure(abi.FailTrap, "%s", message))
	}
	return c.blameMemory(failure(abi.FailTrap, "trapped: %s%s", reason,
		prefixed("; it last printed: ", lastLine(printed))))
}

// blameMemory turns a failure that follows a refused request to grow into one of memory.
func (c *Invocation) blameMemory(e *Error) *Error {
	if c.instance.flags.Get()&meter.Refused == 0 && !c.instance.quota.Refused {
		return e
	}
	if c.crowded {
		return crowdedOut()
	}
	if c.instance.quota.Refused || c.instance.flags.Get()&meter.Tainted == 0 {
		return failure(abi.FailMemory, "ran out of memory, with a limit of %s (%s)",
			size(min(c.limits.Memory, c.instance.memory.Max)), e.Message)
	}
	return failure(abi.FailMemory, "ran out of table space (%s)", e.Message)
}

// whileLoading rewords a failure of a module's initialisation.
func whileLoading(e *Error) *Error {
	if e.Kind == abi.FailCanceled {
		return e
	}
	return failure(abi.FailLoad, "the module failed while it initialised: %s", e.Message)
}
