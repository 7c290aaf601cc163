package sandbox

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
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
	owner  *module
	module api.Module
	kernel Kernel
	quota  memory.Quota
	// kernelMemory is nil except in a plug-in.
	memory, kernelMemory *memory.Region
	view                 api.Memory
	fuel, stack, flags   api.MutableGlobal
	globals              []api.MutableGlobal

	state *state
	// function is the export that ran last, and owns the native stack.
	function     api.Function
	functionName string
	stackBytes   int
	args         [2]uint64
	invocation   Invocation

	// overhead is the runtime's share of the instance; accounted is what the budget knows of its
	// footprint, and admitted what the budget has lent to the running call.
	overhead, accounted, admitted int64
	lastUsed                      time.Duration
}

// instantiate makes an instance whose memory is all zeros, and which holds no state yet.
func (m *module) instantiate(ctx context.Context, c *code, limit int64) (_ *instance, err error) {
	in := &instance{owner: m, quota: memory.Quota{Limit: limit}, overhead: c.instanceOverhead()}
	in.quota.Admit = in.admit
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
		region, err := memory.New(int(size), &in.quota, m.runtime.tracker)
		if err != nil {
			panic(err)
		}
		in.kernelMemory, in.memory = in.memory, region
		return region
	}
	in.module, in.kernel, err = c.linked.Instantiate(experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(allocate)))
	if err != nil {
		return nil, err
	}
	in.view, in.memory.Max = in.module.Memory(), int64(c.facts.MaxPages)*meter.PageSize
	global := func(name string) api.MutableGlobal { return in.module.ExportedGlobal(name).(api.MutableGlobal) }
	in.fuel, in.stack, in.flags = global(meter.Fuel), global(meter.Stack), global(meter.Flags)
	for i := range c.globals {
		in.globals = append(in.globals, global(meter.Global(i)))
	}
	in.invocation.Context = context.Background()
	if in.kernel != nil {
		in.kernelMemory.Snapshot(nil)
	}
	return in, nil
}

func (in *instance) close() {
	in.dismiss()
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
	n := in.overhead + heapFactor*int64(in.stackBytes) + in.memory.Footprint()
	if in.kernelMemory != nil {
		n += in.kernelMemory.Footprint()
	}
	return n
}

// run calls an export with in.args, and leaves its result there.
func (in *instance) run(name string) error {
	if in.function == nil || in.functionName != name {
		in.function, in.functionName = in.module.ExportedFunction(name), name
	}
	return in.function.CallWithStack(&in.invocation, in.args[:])
}

// nativeStack returns the size of the stack that compiled code runs on. The runtime lets it grow
// to hundreds of megabytes, and has neither a setting nor an accessor for it.
func (in *instance) nativeStack() int {
	stack := reflect.Indirect(reflect.ValueOf(in.function)).FieldByName("stack")
	if stack.Kind() != reflect.Slice {
		return 0
	}
	return stack.Len() * int(stack.Type().Elem().Size())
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

// load makes a clean instance hold another state of its module.
func (in *instance) load(s *state) error {
	if in.state == s {
		return nil
	}
	in.state = s
	in.writeGlobals()
	return in.memory.Load(in.view, s.memory)
}

// restore undoes what a guest did to its memory and globals.
func (in *instance) restore() error {
	in.writeGlobals()
	return errors.Join(in.memory.Restore(in.view), in.tidy())
}

// tidy drops what an invocation left outside the guest.
func (in *instance) tidy() error {
	in.dismiss()
	if in.invocation.stackGranted > stackStep {
		// A stack that has grown is kept and counted: growing it anew for every call of a deep
		// guest would keep the collector, which stops all guests, running.
		if in.stackBytes = in.nativeStack(); in.stackBytes > maxNativeStack {
			in.function, in.stackBytes = nil, 0
		}
	}
	in.invocation = Invocation{Context: in.invocation.Context}
	if in.kernel == nil {
		return nil
	}
	in.kernel.Reset()
	return in.kernelMemory.Restore(in.kernel.Memory())
}
