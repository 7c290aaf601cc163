package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
)

// code is a compiled module. Each has a wazero runtime to itself, so closing it frees all that it
// brought, and its part of the disk cache is a folder of its own.
type code struct {
	facts  *facts
	linked Linked
	// initial is the state before any of the guest's code has run.
	initial            *state
	functions, globals int
	// machineBytes is the size of the machine code; wasmBytes that of what the runtime decoded.
	machineBytes, wasmBytes int64
}

func (c *code) footprint() int64 {
	const fixed, perFunction = 128 << 10, 256
	return fixed + c.machineBytes + heapFactor*(c.wasmBytes+perFunction*int64(c.functions)) + c.initial.footprint()
}

func (c *code) instanceOverhead() int64 {
	const fixed, perFunction = 32 << 10, 64
	return heapFactor * (fixed + perFunction*int64(c.functions) + 8*c.facts.TableEntries)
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
	c, err := b.compile(ctx, wasm)
	if err != nil {
		return nil, nil, err
	}
	in, err := b.firstInstance(ctx, c)
	return c, in, err
}

// builder makes the code of one module.
type builder struct {
	*module
	imports []binding
	limit   int64
}

// firstInstance completes c.initial with the globals. If it fails, it closes c.
func (b builder) firstInstance(ctx context.Context, c *code) (*instance, error) {
	in, err := b.instantiate(ctx, c, b.limit)
	if err == nil {
		c.initial.globals = in.readGlobals()
		if err = in.run(meter.Genuine); err == nil && in.args[0] == 1 {
			return in, nil
		}
		in.close()
		err = errors.Join(errors.New("the machine code is not the module's"), err)
	}
	c.close()
	return nil, cannotLoad("the module cannot be instantiated: %s", quote(err.Error()))
}

// A large compilation takes every core and hundreds of megabytes, so they go one at a time.
const largeModule = 256 << 10

func (b builder) compile(ctx context.Context, wasm []byte) (*code, error) {
	_, parsed, rewritten, err := examine(wasm, b.facts.Digest)
	if err != nil {
		return nil, err
	}
	if len(wasm) > largeModule {
		if err := b.runtime.compiling.lock(ctx); err != nil {
			return nil, err
		}
		defer b.runtime.compiling.unlock()
		defer b.runtime.collect()
		ctx = experimental.WithCompilationWorkers(ctx, min(runtime.GOMAXPROCS(0), 4))
	}
	image := memory.Blank(int(parsed.MinPages) * meter.PageSize)
	for _, segment := range parsed.Data {
		image.Write(int(segment.Offset), segment.Bytes)
	}
	// The size of the machine code is known only if it goes through the disk cache.
	const typicalGrowth = 5
	c := &code{
		facts: b.facts, initial: &state{memory: image}, functions: rewritten.Functions, globals: rewritten.Globals,
		machineBytes: typicalGrowth * int64(len(rewritten.Wasm)), wasmBytes: int64(len(rewritten.Wasm)),
	}
	b.runtime.compilations.Add(1)
	switch err := b.linkAndStore(ctx, c, rewritten); {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		return nil, canceled(ctx.Err())
	default:
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return nil, cannotLoad("the module is not valid WebAssembly: %s; build it again", quote(reason))
	}
}

// link compiles wasm, with wazero's cache of machine code in dir unless that is empty.
func (b builder) link(ctx context.Context, wasm []byte, dir string) (_ Linked, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the compiler failed: %v", r)
		}
	}()
	config := b.runtime.config
	if dir != "" {
		cache, err := wazero.NewCompilationCacheWithDir(dir)
		if err != nil {
			return nil, diskError{err}
		}
		config = config.WithCompilationCache(cache)
	}
	compile := compilePlain
	if b.key.plugin {
		compile = b.runtime.plugins.Compile
	}
	linked, store, err := compile(ctx, config, wasm)
	if err != nil {
		return nil, err
	}
	if err := provide(ctx, store, b.imports); err != nil {
		return nil, errors.Join(err, linked.Close(ctx))
	}
	return linked, nil
}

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
