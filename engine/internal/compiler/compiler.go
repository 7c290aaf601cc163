// Package compiler turns a module into metered machine code, in this process or in a child that
// has limits on its time and memory.
package compiler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/engine/internal/wazeropatch"
)

const (
	// LargeModule is the size above which up to maxWorkers threads compile a module.
	LargeModule = 256 << 10
	maxWorkers  = 4
	// Real code grows about sixfold. Calls with many values can grow five hundredfold.
	baseMachineCode, machineCodePerByte = 16 << 20, 16
)

// Config is wazero's configuration, which must be the same where code is compiled and where it runs.
func Config() wazero.RuntimeConfig { return wazero.NewRuntimeConfig().WithDebugInfoEnabled(false) }

// Output is a compiled module.
//
// Even with the machine code at hand, wazero decodes, validates, hashes and keeps every function
// body. So Module is the outline, which has none, and Machine goes by the outline's key. Under
// another key wazero would compile the outline instead, whose functions all trap.
type Output struct {
	Index
	// Module is the whole metered module where wazero interprets. Machine is then empty.
	Module, Machine []byte
}

// Index is the small part of an [Output].
type Index struct {
	Key wazeropatch.Key
	// Functions, Globals and Taints are those of [meter.Rewritten].
	Functions, Globals int
	Taints             bool
}

// Compile works in this process. Nothing bounds its time or memory, and it cannot be stopped
// within a function.
func Compile(ctx context.Context, wasm []byte, options meter.Options) (_ *Output, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = crashed(fmt.Sprint(r))
		}
	}()
	return compile(ctx, wasm, options)
}

func compile(ctx context.Context, wasm []byte, options meter.Options) (*Output, error) {
	parsed, err := meter.Parse(wasm)
	if err != nil {
		return nil, err
	}
	rewritten, err := parsed.Rewrite(options)
	if err != nil {
		return nil, err
	}
	out := &Output{
		Index:  Index{Functions: rewritten.Functions, Globals: rewritten.Globals, Taints: rewritten.Taints},
		Module: rewritten.Wasm,
	}
	if len(wasm) > LargeModule {
		ctx = experimental.WithCompilationWorkers(ctx, min(runtime.GOMAXPROCS(0), maxWorkers))
	}
	outline, whole := catcher{keyOnly: true}, catcher{}
	if err := compileInto(ctx, &outline, rewritten.Outline); err != nil {
		return nil, err
	}
	if err := compileInto(ctx, &whole, rewritten.Wasm); err != nil {
		return nil, err
	}
	switch limit := baseMachineCode + machineCodePerByte*parsed.CodeBytes(); {
	case len(whole.code) > limit:
		return nil, fmt.Errorf("the module has %d bytes of machine code, and the limit is %d for its size; "+
			"build it with optimisation",
			len(whole.code), limit)
	case whole.asked != outline.asked:
		// wazero falls back on its interpreter whenever it cannot map a page.
		return nil, errors.New("the compiler ran out of memory")
	case whole.asked:
		out.Key, out.Module, out.Machine = outline.key, rewritten.Outline, whole.code
	}
	return out, nil
}

func compileInto(ctx context.Context, store *catcher, wasm []byte) error {
	config, err := wazeropatch.WithCodeStore(Config(), store)
	if err != nil {
		return err
	}
	compiler := wazero.NewRuntimeWithConfig(ctx, config)
	defer func() { _ = compiler.Close(ctx) }()
	if _, err := compiler.CompileModule(ctx, wasm); err != nil && !errors.Is(err, errHaveKey) {
		return fmt.Errorf("the module is not valid WebAssembly: %s; build it again", firstLine(err.Error()))
	}
	return nil
}

func crashed(message string) error {
	return fmt.Errorf("the compiler crashed on the module (%s); build it with other settings", firstLine(message))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

// catcher is a [wazeropatch.CodeStore] that keeps what wazero gives it.
type catcher struct {
	// keyOnly stops wazero as soon as it has asked for the key.
	keyOnly bool
	// asked stays false where wazero interprets.
	asked bool
	key   wazeropatch.Key
	code  []byte
}

var errHaveKey = errors.New("only the key was wanted")

func (c *catcher) Get(key wazeropatch.Key) (io.ReadCloser, bool, error) {
	c.key, c.asked = key, true
	if c.keyOnly {
		return nil, false, errHaveKey
	}
	return nil, false, nil
}

func (c *catcher) Add(_ wazeropatch.Key, content io.Reader) error {
	_, err := io.Copy(c, content)
	return err
}

func (c *catcher) Write(p []byte) (int, error) {
	c.code = append(c.code, p...)
	return len(p), nil
}

func (c *catcher) Delete(wazeropatch.Key) error { return nil }
