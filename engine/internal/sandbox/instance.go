package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmhooks/wasmhooks/engine/internal/alarm"
	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/engine/internal/wazeropatch"
)

// state is what every call of a program starts from. It never changes.
type state struct {
	memory  *memory.Snapshot
	globals []uint64
	// saved belongs to a plug-in's kernel.
	saved      any
	savedBytes int
	// tainted says that initialisation changed what a snapshot cannot hold, such as a table. Each
	// instance then has to initialise itself, and can serve no other program.
	tainted bool
}

func (s *state) footprint() int64 { return heapFactor * (s.memory.Footprint() + int64(s.savedBytes)) }

// instance is an instantiated module. Between calls it holds a state exactly.
type instance struct {
	of     *module
	module api.Module
	kernel Kernel
	quota  memory.Quota
	// kernelMemory and kernelState are nil except in a plug-in.
	memory, kernelMemory *memory.Region
	kernelState          *memory.Snapshot
	view                 api.Memory
	fuel, stack, flags   api.MutableGlobal
	globals              []api.MutableGlobal
	alarm                *alarm.Alarm

	state *state
	// owner is whose data the instance was given last.
	owner Owner
	// function is the export that ran last.
	function     api.Function
	functionName string
	frames       realStack
	args         [2]uint64
	invocation   Invocation
	cleaning     cleaning

	// overhead is the runtime's share of the instance; accounted is what the budget knows of its
	// footprint, and admitted what the budget has lent to the running call.
	overhead, accounted, admitted int64
	// growingTo is the size of memory that the running call waits for.
	growingTo int64
	lastUsed  time.Duration
}

// cleaning is the call in whose time slices an instance's memory is being put back.
type cleaning struct {
	ctx  context.Context
	host Host
	fuel int64
}

func (in *instance) pauseCleaning() {
	if c := in.cleaning; c.host != nil {
		_, _ = c.host.Yield(c.ctx, c.fuel) // cleaning goes on whatever the answer
	}
}

// hurriedMemories is how many of a runtime's memories its first verdict is likely to wait for.
const hurriedMemories = 3

// instantiate makes an instance whose memory is all zeros, and which holds no state yet.
func (m *module) instantiate(ctx context.Context, c *code, limit int64) (_ *instance, err error) {
	in := &instance{of: m, quota: memory.Quota{Limit: limit}, overhead: c.instanceOverhead()}
	in.quota.Admit, in.quota.Pause = in.admit, in.pauseCleaning
	defer func() {
		// The allocator has no other way to report that there is no address space left.
		if r := recover(); r != nil {
			failed, ok := r.(error)
			if !ok {
				panic(r)
			}
			err = failed
		}
		if err != nil {
			in.close()
		}
	}()
	allocate := func(size, _ uint64) experimental.LinearMemory {
		isKernel := m.key.plugin && in.memory == nil
		region, err := memory.New(int(size), &in.quota, !isKernel)
		if err != nil {
			panic(err)
		}
		if m.runtime.memories.Add(1) <= hurriedMemories {
			region.Hurry()
		}
		region.Compares = m.runtime.compares
		in.kernelMemory, in.memory = in.memory, region
		return region
	}
	in.module, in.kernel, err = c.linked.Instantiate(experimental.WithMemoryAllocator(ctx,
		experimental.MemoryAllocatorFunc(allocate)))
	if err != nil {
		return nil, err
	}
	in.view, in.memory.Max = in.module.Memory(), int64(c.facts.MaxPages)*meter.PageSize
	global := func(name string) api.MutableGlobal { return in.module.ExportedGlobal(name).(api.MutableGlobal) }
	in.fuel, in.stack, in.flags = global(meter.Fuel), global(meter.Stack), global(meter.Flags)
	for i := range c.Globals {
		in.globals = append(in.globals, global(meter.Global(i)))
	}
	floor, err := wazeropatch.GlobalAddress(in.module, global(meter.Floor))
	if err != nil {
		return nil, err
	}
	in.alarm = alarm.New(floor)
	in.invocation.Context = context.Background()
	if in.kernel != nil {
		in.kernelMemory.Mark(in.kernelMemory.Bytes()) // the runtime has written its data
		in.kernelState = in.kernelMemory.Snapshot(nil)
	}
	return in, nil
}

func (in *instance) close() {
	in.dismiss()
	if in.alarm != nil {
		in.alarm.Close()
	}
	in.frames.free()
	switch {
	case in.kernel != nil:
		_ = in.kernel.Close(context.Background())
	case in.module != nil:
		_ = in.module.Close(context.Background())
	}
	for _, region := range []*memory.Region{in.memory, in.kernelMemory} {
		if region != nil {
			region.Free()
		}
	}
}

func (in *instance) footprint() int64 {
	n := in.overhead + in.memory.Footprint()
	if in.kernelMemory != nil {
		n += in.kernelMemory.Footprint()
	}
	return n
}

// run calls an export with in.args, and leaves its result there.
func (in *instance) run(name string) error {
	if in.function == nil || in.functionName != name {
		function := in.module.ExportedFunction(name)
		if err := in.frames.attach(function); err != nil {
			return err
		}
		in.function, in.functionName = function, name
	}
	in.alarm.Set()
	err := in.function.CallWithStack(&in.invocation, in.args[:])
	in.alarm.Unset()
	return err
}

func (in *instance) readGlobals() []uint64 {
	values := make([]uint64, len(in.globals))
	for i, g := range in.globals {
		values[i] = g.Get()
	}
	return values
}

func (in *instance) writeGlobals() {
	for i, g := range in.globals {
		g.Set(in.state.globals[i])
	}
}

func (in *instance) tainted() bool { return in.flags.Get()&meter.Tainted != 0 }

// capture makes the instance's present state the one that it holds.
func (in *instance) capture(like *memory.Snapshot) (*state, error) {
	in.state = &state{memory: in.memory.Snapshot(like), globals: in.readGlobals(), tainted: in.tainted()}
	if in.kernel != nil {
		in.state.saved, in.state.savedBytes = in.kernel.Save()
	}
	return in.state, in.tidy()
}

func (in *instance) readyFor(s *state, owner Owner) bool { return in.state == s && in.owner == owner }

// load makes a clean instance hold a state of its module, for owner.
func (in *instance) load(s *state, owner Owner) error {
	if in.readyFor(s, owner) {
		return nil
	}
	handedOver := in.state != nil && in.owner != owner
	in.state, in.owner = s, owner
	in.writeGlobals()
	if !handedOver {
		return in.memory.Load(in.view, s.memory)
	}
	err := errors.Join(in.memory.Scrub(in.view, s.memory), in.frames.scrub())
	if in.kernel != nil {
		err = errors.Join(err, in.kernelMemory.Scrub(in.kernel.Memory(), in.kernelState))
	}
	return err
}

// restore undoes what a guest did to its memory and globals.
func (in *instance) restore() error {
	in.writeGlobals()
	return errors.Join(in.memory.Restore(in.view), in.tidy())
}

// tidy drops what an invocation left outside the guest.
func (in *instance) tidy() error {
	in.dismiss()
	in.alarm.Unset() // a host call sets it, also one that a plug-in's kernel makes outside the guest
	if err := in.frames.trim(in.invocation.interrupted || in.alarm.Rung()); err != nil {
		return err
	}
	in.invocation = Invocation{Context: in.invocation.Context}
	if in.kernel == nil {
		return nil
	}
	in.kernelMemory.Mark(in.kernelMemory.Bytes()[:in.kernel.Reset()])
	return in.kernelMemory.Restore(in.kernel.Memory())
}
