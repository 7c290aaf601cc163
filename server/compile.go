package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime/debug"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/proc"
)

// The limits on compiling one module, for a server that sets none.
const (
	DefaultCompileTime   = time.Minute
	DefaultCompileMemory = 1 << 30
)

// compileOrder is the first thing on a compiler's stdin. The module follows it.
type compileOrder struct {
	CacheDir      string
	Cache, Memory int64
	Time          time.Duration
}

// compileResult is a compiler's stdout. Refused says what is wrong with the module.
type compileResult struct {
	Module  engine.ModuleInfo
	Refused string
}

// Compile is the whole work of the program that [Options.Compiler] starts. It limits its own
// process for good, so that process should then exit.
func Compile(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	var order compileOrder
	decoder := json.NewDecoder(stdin)
	if err := decoder.Decode(&order); err != nil {
		return fmt.Errorf("only a server runs this command: %w", err)
	}
	debug.SetMemoryLimit(order.Memory / 2)
	if err := confine(order.Memory, order.Time); err != nil {
		return fmt.Errorf("cannot limit the compiler: %w", err)
	}
	wasm, err := io.ReadAll(io.MultiReader(decoder.Buffered(), stdin))
	if err != nil {
		return err
	}
	runtime, err := app.NewRuntime(os.Getenv, engine.RuntimeOptions{CacheDir: order.CacheDir, CacheBudget: order.Cache, CopyMemory: true})
	if err != nil {
		return err
	}
	var result compileResult
	if result.Module, err = runtime.Compile(ctx, wasm); err != nil {
		result.Refused = err.Error()
	}
	return json.NewEncoder(stdout).Encode(result)
}

// compile checks a module in a child process, which leaves its code in the disk cache. A tenant
// has one child at a time, so it cannot fill the server's queue.
func (t *tenant) compile(ctx context.Context, wasm []byte) (engine.ModuleInfo, error) {
	s := t.server
	if t.compiling.lock(ctx) != nil {
		return engine.ModuleInfo{}, errTooSlow
	}
	defer t.compiling.unlock()
	if s.compiling.Acquire(ctx, 1) != nil {
		return engine.ModuleInfo{}, errTooSlow
	}
	defer s.compiling.Release(1)
	s.metrics.compilations.Inc()

	o := &s.options
	order, err := json.Marshal(compileOrder{CacheDir: o.CacheDir, Cache: o.Cache, Memory: o.CompileMemory, Time: o.CompileTime})
	if err != nil {
		return engine.ModuleInfo{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, o.CompileTime)
	defer cancel()
	child := proc.Command(bounded, o.Compiler...)
	stderr := &proc.Bounded{Limit: 512}
	child.Env, child.Stdin, child.Stderr = []string{"GOTRACEBACK=none"}, io.MultiReader(bytes.NewReader(order), bytes.NewReader(wasm)), stderr
	stdout, err := child.Output()

	var result compileResult
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		err = errTooSlow
	case bounded.Err() != nil, exited && exit.ExitCode() != 1:
		s.log.Warn("a module was too much for the compiler", "tenant", t.name(), "error", err, "stderr", stderr.String())
		err = refuse(http.StatusBadRequest, "the module could not be compiled within %s and %s of memory: make it smaller, or split its largest functions",
			config.Duration(o.CompileTime), config.Size(o.CompileMemory))
	case err != nil:
		err = fmt.Errorf("running the compiler: %w: %s", err, stderr.String())
	default:
		if err = json.Unmarshal(stdout, &result); err == nil && result.Refused != "" {
			err = refuse(http.StatusBadRequest, "%s", result.Refused)
		}
	}
	return result.Module, err
}
