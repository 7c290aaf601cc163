package sandbox

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/wasmhooks/wasmhooks/engine/internal/compiler"
	"github.com/wasmhooks/wasmhooks/engine/internal/diskcache"
	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/internal/base/lock"
)

// The budgets of a runtime that sets none.
const (
	DefaultMemoryBudget = 1 << 30
	DefaultCacheBudget  = 1 << 30
)

// Options configure a [Runtime]. The zero value works.
type Options struct {
	// CacheDir keeps compiled modules between processes. If it is empty or unusable, each process
	// compiles for itself.
	CacheDir string
	// PublicCache lets every user read what this process leaves in CacheDir.
	PublicCache bool
	// MemoryBudget bounds compiled modules, snapshots and instances. A running call may add
	// 16 MiB at most to that; it is refused more once running calls hold half of the budget.
	MemoryBudget int64
	// CacheBudget bounds the bytes in CacheDir.
	CacheBudget int64
	// CopyMemory restores a memory by comparing every page, and not by its marks.
	CopyMemory bool
	// Plugins runs Extism plug-ins. If it is nil, they are refused.
	Plugins Plugins
	// Child compiles modules in a child process. If it is nil, they compile in this one, unbounded.
	Child *compiler.Child
	// FreeMemory, if set, is called when much of what was dropped waits for the collector.
	FreeMemory func()
}

// Runtime holds the modules of a process. It is safe for concurrent use.
type Runtime struct {
	child      *compiler.Child
	cache      *diskcache.Cache
	compares   bool
	plugins    Plugins
	budget     int64
	compiling  lock.Lock
	freeMemory func()

	used, running, garbage, memories   atomic.Int64
	compilations, cacheHits, evictions atomic.Int64
	trimming                           sync.Mutex
	collecting                         atomic.Bool

	// compiledMu comes after every other lock.
	compiledMu sync.Mutex
	compiled   map[moduleKey]*compiled

	// mu comes before any module's lock.
	mu         sync.Mutex
	closed     bool
	modules    map[moduleKey]*module
	unused     []*module // those without a program, oldest first
	known      map[string]*facts
	knownBytes int
}

// NewRuntime returns a runtime without modules.
func NewRuntime(o Options) (*Runtime, error) {
	if o.MemoryBudget < 0 || o.CacheBudget < 0 {
		return nil, errors.New("a budget is negative; leave it at zero for the default")
	}
	if o.Child != nil && (o.Child.Timeout < 0 || o.Child.Memory < 0) {
		return nil, errors.New("a limit of the compiler is negative; leave it at zero for the default")
	}
	open := diskcache.Open
	if o.PublicCache {
		open = diskcache.OpenPublic
	}
	r := &Runtime{
		freeMemory: o.FreeMemory,
		child:      o.Child,
		compares:   o.CopyMemory,
		cache:      open(o.CacheDir, cmp.Or(o.CacheBudget, DefaultCacheBudget)),
		plugins:    o.Plugins,
		budget:     cmp.Or(o.MemoryBudget, DefaultMemoryBudget),
		compiling:  lock.Shared(compileSlots(o.Child)),
		modules:    map[moduleKey]*module{},
		compiled:   map[moduleKey]*compiled{},
		known:      map[string]*facts{},
	}
	return r, nil
}

// Caches reports whether the cache's folder is usable.
func (r *Runtime) Caches() bool { return r.cache != nil }

// Close frees every module. Calls in flight finish, and later ones fail.
func (r *Runtime) Close(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed, r.unused = true, nil
	for _, m := range r.modules {
		r.retire(m)
	}
	return nil
}

// Stats is what a runtime holds now, and what it has done so far.
type Stats struct {
	// Modules counts compiled modules in memory. Programs counts open ones, and Snapshots those
	// of them that are initialised. Instances counts the idle and the busy.
	Modules, Programs, Snapshots, Instances int
	// MemoryBytes is what counts against the budget.
	MemoryBytes int64
	// Compilations and CacheHits count the modules that were compiled, and read from disk.
	Compilations, CacheHits, Evictions int64
}

// Stats returns the runtime's figures.
func (r *Runtime) Stats() Stats {
	s := Stats{
		MemoryBytes: r.used.Load(), Compilations: r.compilations.Load(),
		CacheHits: r.cacheHits.Load(), Evictions: r.evictions.Load(),
	}
	r.eachModule(func(m *module) {
		if m.code != nil {
			s.Modules++
		}
		s.Programs += len(m.programs)
		s.Instances += len(m.idle) + m.busy
		for _, p := range m.programs {
			if p.state != nil {
				s.Snapshots++
			}
		}
	})
	return s
}

// eachModule calls visit with the module locked.
func (r *Runtime) eachModule(visit func(*module)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.modules {
		m.mu.Lock()
		visit(m)
		m.mu.Unlock()
	}
}

// Spec describes a [Program].
type Spec struct {
	Source
	// Function is the export to call in a plug-in.
	Function string
	Limits
	// Key must differ between specs whose initialisation could see different things.
	Key string
	// Owner is who starts the program. It counts against that tenant's share of the memory budget.
	Owner Owner
	// Init gives a fresh Host for each initialisation, also a later one after an eviction.
	Init func() Host
	// WarmUp, if set, follows each initialisation.
	WarmUp WarmUp
	// Keep has the snapshot kept in the disk cache, if the Host from Init is [Keepable].
	Keep bool
}

// Start compiles or loads a module, initialises it and takes its snapshot. Specs that are equal
// in digest, Function, Limits, Key and tenant share one Program, which each caller closes once.
func (r *Runtime) Start(ctx context.Context, spec Spec) (*Program, error) {
	if spec.Timeout <= 0 || spec.Memory <= 0 || spec.Fuel <= 0 {
		return nil, cannotLoad("timeout, memory and fuel must all be above zero")
	}
	f, wasm, err := r.describe(ctx, spec.Source)
	if err != nil {
		return nil, err
	}
	how, err := r.conventionFor(f, spec.Function)
	if err != nil {
		return nil, err
	}
	if needs, limit := int64(f.MinPages)*meter.PageSize, min(spec.Memory, memory.Ceiling); needs > limit {
		return nil, cannotLoad("the module starts with %s of memory, and its limit is %s; raise the hook's memory",
			size(needs), size(limit))
	}
	spec.Digest = f.Digest
	p, ready, err := r.open(f, how, spec)
	if err != nil || ready {
		return p, err
	}
	in, err := p.acquire(ctx, now(), wasm, spec.Owner, nil)
	if err != nil {
		p.Close()
		return nil, err
	}
	p.module.release(in)
	return p, nil
}
