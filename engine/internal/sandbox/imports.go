package sandbox

import (
	"context"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/engine/internal/wasi"
)

const i32 = string(rune(meter.I32))

// HostFunction is a function that a guest can import.
type HostFunction struct {
	// Params and Results have an i for each i32 and an I for each i64.
	Params, Results string
	// Run finds its arguments in stack and leaves its result there.
	Run func(c *Invocation, stack []uint64)
}

func valueTypes(letters string) []api.ValueType {
	types := make([]api.ValueType, len(letters))
	for i, letter := range letters {
		types[i] = api.ValueTypeI32
		if letter == 'I' {
			types[i] = api.ValueTypeI64
		}
	}
	return types
}

// binding is a host function as the runtime takes it.
type binding struct {
	Module, Name    string
	Params, Results []api.ValueType
	Run             api.GoFunc
}

// hostCallCost is the fuel for leaving compiled code and coming back.
const hostCallCost = 60

func bind(module, name string, f HostFunction) binding {
	return binding{module, name, valueTypes(f.Params), valueTypes(f.Results),
		func(ctx context.Context, stack []uint64) {
			c := ctx.(*Invocation)
			c.spend(hostCallCost)
			f.Run(c, stack)
		}}
}

// bindings returns the functions that a metered module imports, each once.
func bindings(needs []meter.Import, plugins Plugins) ([]binding, error) {
	all := []binding{{
		Module: meter.ImportModule, Name: meter.Refill,
		Run: func(ctx context.Context, _ []uint64) { ctx.(*Invocation).refill() },
	}}
	seen := map[meter.Import]bool{}
	for _, imported := range needs {
		if seen[imported] {
			continue
		}
		seen[imported] = true
		b, err := resolve(imported, plugins)
		if err != nil {
			return nil, err
		}
		all = append(all, b)
	}
	return all, nil
}

func provide(ctx context.Context, store wazero.Runtime, imports []binding) error {
	modules := map[string]wazero.HostModuleBuilder{}
	for _, f := range imports {
		if modules[f.Module] == nil {
			modules[f.Module] = store.NewHostModuleBuilder(f.Module)
		}
		modules[f.Module].NewFunctionBuilder().WithGoFunction(f.Run, f.Params, f.Results).Export(f.Name)
	}
	for _, module := range modules {
		if _, err := module.Instantiate(ctx); err != nil {
			return err
		}
	}
	return nil
}

func resolve(imported meter.Import, plugins Plugins) (binding, error) {
	var f HostFunction
	var found bool
	module := imported.Module
	switch {
	case module == abi.ImportModule:
		f, found = nativeFunction(imported.Name)
	case module == wasi.Module:
		f, found = wasiFunction(imported.Name)
	case module == extismModule && plugins != nil:
		f, found = plugins.Function(imported.Name)
		module = guardedExtismModule
	}
	if !found {
		return binding{}, cannotLoad("the module imports %q from %q, which the sandbox does not provide; "+
			"a hook may import from %s and %s, and a plug-in from %s",
			imported.Name, imported.Module, abi.ImportModule, wasi.Module, extismModule)
	}
	b := bind(module, imported.Name, f)
	if want := (meter.Signature{Params: string(b.Params), Results: string(b.Results)}); imported.Signature != want {
		return binding{}, cannotLoad("the module imports %s.%s as %s; it must be %s",
			imported.Module, imported.Name, spell(imported.Signature), spell(want))
	}
	return b, nil
}

func spell(s meter.Signature) string {
	list := func(types string) string {
		names := make([]string, len(types))
		for i := range names {
			names[i] = api.ValueTypeName(types[i])
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return list(s.Params) + " -> " + list(s.Results)
}

func nativeFunction(name string) (HostFunction, bool) {
	switch name {
	case "read":
		return HostFunction{Params: "i", Run: func(c *Invocation, stack []uint64) {
			c.Move(c.guestBytes("the buffer given to read", stack[0], uint64(len(c.pending))), c.pending)
		}}, true
	case "write":
		return HostFunction{Params: "ii", Run: func(c *Invocation, stack []uint64) {
			c.Answer(c.guestBytes("the verdict", stack[0], stack[1]))
		}}, true
	case "call":
		return HostFunction{Params: "ii", Results: "i", Run: func(c *Invocation, stack []uint64) {
			c.pending = c.Request(c.guestBytes("the host call", stack[0], stack[1]))
			stack[0] = uint64(len(c.pending))
		}}, true
	}
	return HostFunction{}, false
}

func wasiFunction(name string) (HostFunction, bool) {
	f, ok := wasi.Lookup(name)
	if f.NoResult {
		return HostFunction{Params: f.Params, Run: func(c *Invocation, stack []uint64) { f.Run(system{c}, stack) }}, ok
	}
	return HostFunction{Params: f.Params, Results: "i", Run: func(c *Invocation, stack []uint64) {
		stack[0] = uint64(f.Run(system{c}, stack))
	}}, ok
}
