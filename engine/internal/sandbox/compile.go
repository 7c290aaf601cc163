package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/compiler"
)

// Compile checks and compiles a module into the disk cache, and runs none of its code.
func (r *Runtime) Compile(ctx context.Context, source Source) (Info, error) {
	f, wasm, err := r.describe(ctx, source)
	if err != nil {
		return Info{}, err
	}
	if f.Kind == Extism && r.plugins == nil {
		return Info{}, noPlugins()
	}
	if _, err := bindings(f.Needs, r.plugins); err != nil {
		return Info{}, err
	}
	fetch := source.once(ctx, wasm)
	if _, cached := r.cache.Find(f.codeEntry()); !cached {
		wasm, err = fetch()
		if err != nil {
			return Info{}, err
		}
		if _, err := r.compile(ctx, f, wasm); err != nil {
			return Info{}, err
		}
	}
	if _, cached := r.cache.Find(f.dataEntry()); !cached {
		if _, err := r.extractData(f, fetch); err != nil {
			return Info{}, err
		}
	}
	return f.Info, nil
}

// compileSlots is how many modules may compile at once. In this process a large one takes every
// core. Of children there are at least two, so that one slow module does not hold up all others.
func compileSlots(child *compiler.Child) int {
	if child == nil {
		return 1
	}
	slots := max(2, runtime.NumCPU()/4)
	if child.Processes > 0 {
		return min(slots, child.Processes)
	}
	return slots
}

// compile returns a module's code, and leaves it in the disk cache.
func (r *Runtime) compile(ctx context.Context, f *facts, wasm []byte) (out *compiler.Output, err error) {
	if err := r.recentRefusal(f); err != nil {
		return nil, err
	}
	large := len(wasm) > compiler.LargeModule
	if large || r.child != nil {
		if err := r.compiling.Acquire(ctx); err != nil {
			return nil, canceled(err)
		}
		defer r.compiling.Release()
	}
	if large {
		defer r.collect()
	}
	r.compilations.Add(1)
	if r.child != nil {
		out, err = r.child.Compile(ctx, wasm, f.CodeBytes, f.linking())
	} else {
		out, err = compiler.Compile(ctx, wasm, f.linking())
	}
	switch {
	case err == nil:
		r.writeEntry(f, out)
		return out, nil
	case ctx.Err() != nil:
		return nil, canceled(ctx.Err())
	}
	refused := &Error{
		Kind: abi.FailLoad, Message: fmt.Sprintf("%s (sha256:%.12s)", quote(err.Error()), f.Digest), cause: err,
	}
	if errors.Is(err, compiler.ErrTooMuch) {
		r.rememberRefusal(f, refused)
	}
	return nil, refused
}

// refusalLasts is how long a module that was too much for a child is not tried again. Otherwise
// every command in its project would wait for the same refusal.
const refusalLasts = time.Hour

type refusal struct {
	Message string
	At      time.Time
}

// refusalEntry differs with the child's ceiling, since a higher one deserves a new try.
func (r *Runtime) refusalEntry(f *facts) string {
	return entryName(f.Digest, fmt.Sprint("refused-", r.child.Memory))
}

func (r *Runtime) rememberRefusal(f *facts, refused *Error) {
	encoded, _ := json.Marshal(refusal{refused.Message, time.Now()})
	r.cache.Write(r.refusalEntry(f), encoded)
}

func (r *Runtime) recentRefusal(f *facts) error {
	if r.child == nil {
		return nil
	}
	var known refusal
	encoded, _ := r.cache.Read(r.refusalEntry(f))
	if json.Unmarshal(encoded, &known) != nil || time.Since(known.At).Abs() > refusalLasts {
		return nil
	}
	return cannotLoad("%s", known.Message)
}
