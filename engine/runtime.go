package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/compiler"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
)

// MaxModuleBytes is the size of the largest module.
const MaxModuleBytes = sandbox.MaxModuleBytes

// Plugins lets a [Runtime] run Extism plug-ins. Package extism makes one.
type Plugins = sandbox.Plugins

// RuntimeOptions configure a [Runtime]. The zero value works, and keeps nothing on disk.
type RuntimeOptions struct {
	// CacheDir keeps compiled code between processes, which may share it.
	CacheDir string
	// BindingCacheDir, if set, gives [Hook.Binding] hooks a sandbox with budgets of its own, which takes
	// nothing from CacheDir. It is called for the first of them, and returns the folder for their
	// compiled code, or "". Every user can read what is kept there.
	BindingCacheDir func() string
	// MemoryBudget bounds the bytes that idle modules and instances hold, and CacheBudget those
	// in CacheDir. Each defaults to 1 GiB. What they evict is loaded again on demand.
	MemoryBudget, CacheBudget int64
	// CopyMemory compares every page of a guest's memory with its snapshot after each call, and relies on
	// no record of what was written. It is slower.
	CopyMemory bool
	// KeepSnapshot picks the hooks whose state after initialisation is kept in CacheDir, so that later
	// processes need not initialise them. That state holds the hook's Config, and the time and the
	// randomness that it read.
	KeepSnapshot func(Hook) bool
	// Extism is extism.New() to run Extism plug-ins, which are refused without it.
	Extism Plugins
	// Compiler compiles each module in a child process, under limits of time and memory. The child
	// is this same program, which gets almost no environment and exits before it reaches main. Set it
	// unless you trust every module: without it, a small one can take minutes and gigabytes to load, or
	// end the process.
	Compiler *Compiler
	// FreeMemory, such as [runtime/debug.FreeOSMemory], is called on a goroutine of its own after
	// large modules have been compiled or evicted. Without it, their memory goes at the next collection.
	FreeMemory func()
}

// Compiler has the limits of the child process that compiles a module. The zero value has the
// defaults.
type Compiler = compiler.Child

// Runtime holds compiled modules and their instances, which engines share. It is safe for
// concurrent use.
type Runtime struct {
	sandbox      *sandbox.Runtime
	keepSnapshot func(Hook) bool

	// mu guards binding, which is nil until newBinding has made it. Without newBinding it stays nil.
	mu         sync.Mutex
	binding    *sandbox.Runtime
	newBinding func() (*sandbox.Runtime, error)
}

// NewRuntime returns a Runtime, to be closed after the engines that use it.
func NewRuntime(options RuntimeOptions) (*Runtime, error) {
	shared := sandbox.Options{
		CacheDir:     options.CacheDir,
		MemoryBudget: options.MemoryBudget,
		CacheBudget:  options.CacheBudget,
		CopyMemory:   options.CopyMemory,
		Plugins:      options.Extism,
		Child:        options.Compiler,
		FreeMemory:   options.FreeMemory,
	}
	inner, err := sandbox.NewRuntime(shared)
	if err != nil {
		return nil, err
	}
	r := &Runtime{sandbox: inner, keepSnapshot: options.KeepSnapshot}
	if options.BindingCacheDir != nil {
		r.newBinding = func() (*sandbox.Runtime, error) {
			own := shared
			own.CacheDir, own.PublicCache = options.BindingCacheDir(), true
			return sandbox.NewRuntime(own)
		}
	}
	return r, nil
}

// sandboxOf returns the sandbox in which a hook's module runs.
func (r *Runtime) sandboxOf(h Hook) (_ *sandbox.Runtime, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !h.Binding || r.newBinding == nil {
		return r.sandbox, nil
	}
	if r.binding == nil {
		r.binding, err = r.newBinding()
	}
	return r.binding, err
}

// Compile checks a module and compiles it into the disk cache, and runs none of its code.
func (r *Runtime) Compile(ctx context.Context, wasm []byte) (ModuleInfo, error) {
	load := func(context.Context) ([]byte, error) { return wasm, nil }
	return describe(r.sandbox.Compile(ctx, sandbox.Source{Load: load}))
}

// RuntimeStats is what a [Runtime] holds now, and what it has done so far.
type RuntimeStats = sandbox.Stats

// Stats returns the runtime's figures.
func (r *Runtime) Stats() RuntimeStats { return r.sandbox.Stats() }

// Reserve counts memory that the caller holds against MemoryBudget, which evicts idle things to
// make room. Negative bytes give it back.
func (r *Runtime) Reserve(bytes int64) { r.sandbox.Reserve(bytes) }

// Caches reports whether compiled code is kept on disk, which needs a private CacheDir.
func (r *Runtime) Caches() bool { return r.sandbox.Caches() }

// Close frees all modules and instances.
func (r *Runtime) Close(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newBinding = nil
	err := r.sandbox.Close(ctx)
	if r.binding != nil {
		err = errors.Join(err, r.binding.Close(ctx))
	}
	return err
}

// ModuleInfo is what can be told of a module without running it.
type ModuleInfo struct {
	// Kind is "native", "command" or "extism".
	Kind string `json:"kind"`
	// Digest is the module's SHA-256, in hex.
	Digest    string         `json:"digest"`
	Size      int            `json:"size"`
	Manifests []abi.Manifest `json:"manifests,omitempty"`
	Imports   []string       `json:"imports,omitempty"`
}

// Inspect checks and describes a module, without compiling it.
func Inspect(wasm []byte) (ModuleInfo, error) { return describe(sandbox.Inspect(wasm)) }

func describe(info sandbox.Info, err error) (ModuleInfo, error) {
	if err != nil {
		return ModuleInfo{}, err
	}
	module := ModuleInfo{Kind: string(info.Kind), Digest: info.Digest, Size: info.Size, Imports: info.Imports}
	switch section := bytes.TrimSpace(info.Manifest); {
	case len(section) == 0:
	case section[0] == '[':
		err = json.Unmarshal(section, &module.Manifests)
	default:
		module.Manifests = make([]abi.Manifest, 1)
		err = json.Unmarshal(section, &module.Manifests[0])
	}
	if err != nil {
		return ModuleInfo{}, fmt.Errorf("the module's manifest is malformed (%w): build it again with agent build", err)
	}
	return module, nil
}
