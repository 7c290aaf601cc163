package sandbox

import (
	"cmp"
	"context"
	"errors"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
)

// WarmUp gives made-up events to a guest that has just been initialised with init. It says whether
// calls start from what it last saved or loaded. An error fails the load.
type WarmUp func(ctx context.Context, guest *Rehearsal, init Host) (keep bool, err error)

// Rehearsal is an instance during a [WarmUp]. Each call finds what the one before it left.
type Rehearsal struct {
	program  *Program
	instance *instance
	like     *memory.Snapshot
	// spoiled is why the instance cannot be put back.
	spoiled error
}

var errTainted = errors.New("changed a table, a segment or a global that a snapshot cannot hold")

// Call gives the guest one event, under the program's limits and with at most fuel. After an error
// only [Rehearsal.Undo] may follow.
func (r *Rehearsal) Call(ctx context.Context, event []byte, host Host, fuel int64) (result Result, err error) {
	in, how, limits := r.instance, &r.program.how, r.program.key.limits
	if how.kind == Command {
		return result, errors.New("is a WASI command, which starts afresh in every call")
	}
	if r.spoiled != nil {
		return result, r.spoiled
	}
	defer func() { endSlice(host, result.Fuel) }()
	if err := beginSlice(ctx, host, in); err != nil {
		return result, err
	}
	limits.Fuel = min(limits.Fuel, fuel)
	c := in.begin(ctx, host, limits, now())
	result, failed := c.handle(how, event)
	switch {
	case failed != nil:
		err = failed
	case c.exited:
		err = failure(abi.FailExit, "exited")
	case in.kernel != nil && in.kernel.SetVariables():
		// Its memory would outlast the call, and the variable that it counts on would not.
		err = errors.New("set a variable")
	}
	if in.tainted() {
		r.spoiled = errTainted
	}
	r.spoiled = cmp.Or(r.spoiled, in.tidy())
	return result, cmp.Or(err, r.spoiled)
}

// Undo takes the guest back to the snapshot that was last saved or loaded, or else to its initialisation.
func (r *Rehearsal) Undo() {
	if r.spoiled == nil {
		r.spoiled = r.instance.restore()
	}
}

// Saved is a snapshot of a guest in a [Rehearsal].
type Saved struct{ state *state }

// Save takes a snapshot.
func (r *Rehearsal) Save() Saved {
	in := r.instance
	saved := *in.state
	saved.memory, saved.globals = in.memory.Snapshot(r.like), in.readGlobals()
	in.state = &saved
	return Saved{in.state}
}

// Load takes the guest to a snapshot.
func (r *Rehearsal) Load(s Saved) {
	r.Undo()
	if r.spoiled == nil {
		r.spoiled = r.instance.load(s.state, r.instance.owner)
	}
}

// warm runs a warm-up on in, which holds the state that initialisation left. It returns an instance
// that holds the state for calls to start from, and returns it also with an error.
func (p *Program) warm(
	ctx context.Context, warmUp WarmUp, c *code, in *instance, like *memory.Snapshot, init Host,
) (*instance, error) {
	cold, owner := in.state, in.owner
	// It must borrow no pages from the cold snapshot, which the budget will not know of.
	r := &Rehearsal{program: p, instance: in, like: cmp.Or(like, c.initial.memory)}
	if cold.tainted {
		r.spoiled = errTainted
	}
	keep, err := warmUp(ctx, r, init)
	if err != nil || cold.tainted {
		return in, err
	}
	r.Undo()
	next := cold
	if keep {
		next = in.state
	}
	if r.spoiled != nil {
		p.module.drop(in)
		in, err = p.module.instantiate(ctx, c, p.key.limits.Memory)
		if err != nil {
			return nil, unprepared(err)
		}
	}
	return in, unprepared(in.load(next, owner))
}
