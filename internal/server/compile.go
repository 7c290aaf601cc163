package server

import (
	"context"
	"errors"
	"os/exec"

	"github.com/wasmhooks/wasmhooks/engine"
)

// compile checks a module, and leaves its code in the disk cache. A tenant compiles one module at
// a time, so it cannot fill the server's queue.
func (t *tenant) compile(ctx context.Context, wasm []byte) (engine.ModuleInfo, error) {
	if t.compiling.Acquire(ctx) != nil {
		return engine.ModuleInfo{}, errTooSlow
	}
	defer t.compiling.Release()
	module, err := t.server.runtime.Compile(ctx, wasm)
	if _, noChild := errors.AsType[*exec.Error](err); err == nil || noChild {
		return module, err
	}
	if ctx.Err() != nil {
		return module, errTooSlow
	}
	return module, invalid(err)
}
