package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmhooks/wasmhooks/engine/internal/compiler"
	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/engine/internal/wazeropatch"
)

// code is a compiled module. Each has a wazero runtime to itself, so closing it frees all that it
// brought.
type code struct {
	compiler.Index
	facts  *facts
	linked Linked
	// initial is the state before any of the guest's code has run.
	initial *state
	// machineBytes is the size of the machine code; wasmBytes that of what the runtime decoded.
	machineBytes, wasmBytes int64
}

func (c *code) footprint() int64 {
	const fixed, perFunction = 128 << 10, 256
	return fixed + c.machineBytes + heapFactor*(c.wasmBytes+perFunction*int64(c.Functions)) + c.initial.footprint()
}

func (c *code) instanceOverhead() int64 {
	const fixed, perFunction = 32 << 10, 64
	return heapFactor * (fixed + perFunction*int64(c.Functions) + 8*c.facts.TableEntries)
}

func (c *code) close() { _ = c.linked.Close(context.Background()) }

// load returns the module's code and a first instance, from the disk cache if it can. wasm is
// the module if the caller has it at hand.
func (m *module) load(ctx context.Context, source Source, wasm []byte, limit int64) (*code, *instance, error) {
	imports, err := bindings(m.facts.Needs, m.runtime.plugins)
	if err != nil {
		return nil, nil, err
	}
	b := builder{module: m, imports: imports, limit: limit}
	if c, in := b.fromCache(ctx); c != nil {
		m.runtime.cacheHits.Add(1)
		return c, in, nil
	}
	if wasm == nil {
		if wasm, _, err = source.fetch(ctx); err != nil {
			return nil, nil, err
		}
		// A server's Load has another process compile the module.
		if c, in := b.fromCache(ctx); c != nil {
			m.runtime.cacheHits.Add(1)
			return c, in, nil
		}
	}
	out, err := m.runtime.compile(ctx, m.facts, wasm)
	if err != nil {
		return nil, nil, err
	}
	c, in, err := b.link(ctx, out, io.NewSectionReader(bytes.NewReader(out.Machine), 0, int64(len(out.Machine))))
	return c, in, unprepared(err)
}

// builder makes the code of one module.
type builder struct {
	*module
	imports []binding
	limit   int64
}

// interpreterGrowth is how much larger the interpreter's form of a module is.
const interpreterGrowth = 30

// link loads what the compiler made, with machine in place of out.Machine, and makes a first
// instance.
func (b builder) link(ctx context.Context, out *compiler.Output, machine *io.SectionReader) (_ *code, _ *instance, err error) {
	c := &code{
		Index: out.Index, facts: b.facts, initial: &state{memory: memory.Blank(int(b.facts.MinPages) * meter.PageSize)},
		machineBytes: machine.Size(), wasmBytes: int64(len(out.Module)),
	}
	if machine.Size() == 0 {
		c.machineBytes = interpreterGrowth * c.wasmBytes
	}
	compiler.EachSegment(out.Data, c.initial.memory.Write)

	supply := &machineCode{key: out.Key, content: machine}
	defer func() { supply.content = nil }() // wazero keeps the store
	config, err := wazeropatch.WithCodeStore(compiler.Config(), supply)
	if err != nil {
		return nil, nil, err
	}
	compile := compilePlain
	if b.key.plugin {
		compile = b.runtime.plugins.Compile
	}
	var store wazero.Runtime
	if c.linked, store, err = compile(ctx, config, out.Module); err != nil {
		return nil, nil, err
	}
	var in *instance
	if err = provide(ctx, store, b.imports); err == nil {
		in, err = b.firstInstance(ctx, c)
	}
	if err != nil {
		c.close()
		return nil, nil, err
	}
	return c, in, nil
}

// firstInstance completes c.initial with the globals.
func (b builder) firstInstance(ctx context.Context, c *code) (*instance, error) {
	in, err := b.instantiate(ctx, c, b.limit)
	if err != nil {
		return nil, err
	}
	c.initial.globals = in.readGlobals()
	if err = in.run(meter.Genuine); err != nil || in.args[0] != 1 {
		in.close()
		return nil, errors.Join(errors.New("the machine code is not the module's"), err)
	}
	return in, nil
}

// machineCode is a [wazeropatch.CodeStore] that holds one module.
type machineCode struct {
	key     wazeropatch.Key
	content *io.SectionReader
}

func (m *machineCode) Get(key wazeropatch.Key) (io.ReadCloser, bool, error) {
	if m.content.Size() == 0 {
		// A miss would have this process compile the whole module.
		return nil, false, errors.New("it was prepared for the interpreter, and has no machine code")
	}
	return io.NopCloser(m.content), key == m.key, nil
}

func (*machineCode) Add(wazeropatch.Key, io.Reader) error { return nil }
func (*machineCode) Delete(wazeropatch.Key) error         { return nil }

// plain links a module that is not a plug-in.
type plain struct {
	wazero.Runtime
	compiled wazero.CompiledModule
}

func compilePlain(ctx context.Context, config wazero.RuntimeConfig, wasm []byte) (Linked, wazero.Runtime, error) {
	store := wazero.NewRuntimeWithConfig(ctx, config)
	compiled, err := store.CompileModule(ctx, wasm)
	if err != nil {
		return nil, nil, errors.Join(err, store.Close(ctx))
	}
	return plain{store, compiled}, store, nil
}

func (p plain) Instantiate(ctx context.Context) (api.Module, Kernel, error) {
	module, err := p.InstantiateModule(ctx, p.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	return module, nil, err
}
