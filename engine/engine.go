package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
)

// ExitWait is how long a process that is leaving should wait for its observers.
const ExitWait = 3 * time.Second

// ErrClosed is the answer of an [Engine] that has been closed.
var ErrClosed = errors.New("the hook engine is closed")

// Options configure an [Engine]. Only Hooks is needed.
type Options struct {
	// Hooks run in this order, but those that may rewrite go first.
	Hooks []Hook
	// Runtime is shared with other engines. Without one the engine makes its own.
	Runtime *Runtime
	// Tenant owns this engine's records.
	Tenant string
	// Dir is the project folder, where relative paths and commands start. The default is the
	// working directory.
	Dir string
	// Environ is where secrets and commands get their environment. The default is [os.Environ].
	Environ func() []string
	// HideEnv names the variables that hold the program's own credentials, such as the model's key.
	// Commands see neither those nor the ones of hooks' secrets.
	HideEnv []string
	// Sandbox is asked what each command of a run grant may reach. By default it can change only Dir,
	// temporary folders and build caches, and cannot read the user's credentials.
	Sandbox func() Sandbox

	// State and Outbox are kept in memory by default.
	State  State
	Outbox Outbox
	// Origin is kept with each observed event. It is for a program that must later make an engine
	// like this one, to deliver what waits.
	Origin string
	// HoldDeliveries queues observed events but delivers them only in [Engine.Flush].
	HoldDeliveries bool
	// Recorder, Model and Scheduler may be nil.
	Recorder  Recorder
	Model     Model
	Scheduler Scheduler
	// Lift, with a Recorder, is asked about each record that is [Record.Liftable], before it is masked. It
	// returns the answer of a person who has allowed that call, which then passes. It sets the record's
	// Call if a person still can. Package store has one.
	Lift func(context.Context, *Record) *abi.Answer

	// Remote says that events come from other machines, so their paths are never looked up here.
	// Otherwise a file tool's event that has no real_path gets one before a hook sees it.
	Remote bool
	// KeepBroken turns a hook that cannot load into one that fails every event it would have
	// judged. Without it, New fails.
	KeepBroken bool
	// Warn hears of trouble outside a call, from any goroutine.
	Warn func(message string)
}

// Sandbox says what a command may reach beyond, or short of, the defaults: the absolute paths in
// Read, Write and Hide, NoNetwork, or Off for no bounds at all.
type Sandbox = confine.Bounds

// Engine runs a fixed list of hooks, and is safe for concurrent use. To change the list, make
// another on the same [Runtime], which reuses what has not changed, and close this one.
type Engine struct {
	options                 Options
	ownsRuntime, ownsOutbox bool
	hooks                   []*hook
	routes                  map[string]*route
	courier                 *courier
	// hasSecrets spares engines without any a look at the environment.
	hasSecrets bool
	// hiddenEnv names the variables that commands do not get.
	hiddenEnv []string
	// toldOfGaps is done once Warn has heard what the sandbox cannot do here.
	toldOfGaps sync.Once

	// Calls hold inUse for reading, so that Close waits for them.
	inUse  sync.RWMutex
	closed bool
}

// route is the hooks of one event.
type route struct {
	spec                         abi.EventSpec
	rewriters, judges, observers []*hook
}

// LoadError says which hook could not be loaded.
type LoadError struct {
	Hook HookID
	Err  error
}

func (e *LoadError) Error() string {
	if e.Hook.Source == "" {
		return fmt.Sprintf("hook %q: %v", e.Hook.Name, e.Err)
	}
	return fmt.Sprintf("%s: hook %q: %v", e.Hook.Source, e.Hook.Name, e.Err)
}

func (e *LoadError) Unwrap() error { return e.Err }

// New loads and initialises the hooks, and starts on the events that wait for them. A hook that
// cannot load gives a [*LoadError].
func New(ctx context.Context, options Options) (*Engine, error) {
	e := &Engine{options: options, ownsRuntime: options.Runtime == nil, ownsOutbox: options.Outbox == nil}
	if err := e.options.fillDefaults(); err != nil {
		return nil, err
	}
	if err := e.loadHooks(ctx); err != nil {
		return nil, errors.Join(err, e.release(ctx))
	}
	e.buildRoutes()
	e.courier = newCourier(e)
	if !e.ownsOutbox {
		e.Wake()
	}
	return e, nil
}

func (o *Options) fillDefaults() (err error) {
	o.Dir, err = filepath.Abs(o.Dir)
	if err != nil {
		return err
	}
	if o.Environ == nil {
		o.Environ = os.Environ
	}
	if o.Sandbox == nil {
		o.Sandbox = func() Sandbox { return Sandbox{} }
	}
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	if o.State == nil {
		o.State = NewMemoryState()
	}
	if o.Outbox == nil {
		o.Outbox = NewMemoryOutbox(o.Warn)
	}
	if o.Runtime == nil {
		o.Runtime, err = NewRuntime(RuntimeOptions{})
	}
	return err
}

func (e *Engine) loadHooks(ctx context.Context) error {
	seen := make(map[HookID]bool)
	for _, spec := range e.options.Hooks {
		switch {
		case spec.Name == "":
			return &LoadError{spec.ID(), errors.New("it needs a name")}
		case seen[spec.ID()]:
			return &LoadError{spec.ID(), errors.New("another hook has this name: give each its own")}
		}
		seen[spec.ID()] = true
		tenant := e.options.Tenant + "/" + spec.Tenant
		e.hooks = append(e.hooks, &hook{Hook: spec, tenant: tenant, scheduler: e.options.Scheduler})
	}
	var loading errgroup.Group
	loading.SetLimit(runtime.GOMAXPROCS(0))
	for _, h := range e.hooks {
		loading.Go(func() error {
			h.load(ctx, e.options.Runtime, e.options.Dir)
			return nil
		})
	}
	_ = loading.Wait() // each hook keeps its own error, so that the first in order is reported
	e.hiddenEnv = slices.Clone(e.options.HideEnv)
	for _, h := range e.hooks {
		if h.loadErr != nil && !e.options.KeepBroken {
			return &LoadError{h.ID(), h.loadErr}
		}
		for _, secret := range h.Grant.Secrets {
			e.hasSecrets = true
			if secret.Env != "" {
				e.hiddenEnv = append(e.hiddenEnv, secret.Env)
			}
		}
	}
	return ctx.Err()
}

func (e *Engine) buildRoutes() {
	e.routes = make(map[string]*route)
	for _, spec := range abi.Events() {
		r := &route{spec: spec}
		for _, h := range e.hooks {
			switch {
			case !slices.Contains(h.Events, spec.Name):
			case h.Mode == abi.Observe || spec.Power == abi.Observed:
				r.observers = append(r.observers, h)
				h.observes = true
			case h.Grant.Rewrite && (spec.Input != "" || spec.Output != ""):
				r.rewriters = append(r.rewriters, h)
			default:
				r.judges = append(r.judges, h)
			}
		}
		e.routes[string(spec.Name)] = r
	}
}

// HookInfo is a loaded hook, with its defaults filled in.
type HookInfo struct {
	Hook
	// Kind is "native", "command", "extism", "go" or "program", and empty if the module could not be read.
	Kind     string
	Digest   string
	Manifest abi.Manifest
	// Observes says that some of the hook's events reach it through the outbox.
	Observes bool
}

// Hooks describes the hooks that get events, in order. The caller must not change their slices or maps.
func (e *Engine) Hooks() []HookInfo {
	infos := make([]HookInfo, len(e.hooks))
	for i, h := range e.hooks {
		infos[i] = HookInfo{Hook: h.Hook, Kind: h.kind, Digest: h.digest, Manifest: h.manifest, Observes: h.observes}
	}
	return slices.DeleteFunc(infos, func(info HookInfo) bool { return info.Receive != nil })
}

// Close waits for calls in flight and frees the hooks. If the outbox is the default one in
// memory, it first gives observers up to [ExitWait], and reports the events that are lost.
func (e *Engine) Close(ctx context.Context) error {
	e.inUse.Lock()
	wasClosed := e.closed
	e.closed = true
	e.inUse.Unlock()
	if wasClosed {
		return nil
	}
	var lost error
	if e.ownsOutbox {
		bounded, cancel := context.WithTimeout(ctx, ExitWait)
		defer cancel()
		if left, _ := e.Flush(bounded); left > 0 {
			lost = fmt.Errorf("observed events not delivered: %d", left)
		}
	}
	e.courier.stop(ctx)
	return errors.Join(lost, e.release(ctx))
}

func (e *Engine) release(ctx context.Context) error {
	for _, h := range e.hooks {
		h.close()
	}
	if e.ownsRuntime {
		return e.options.Runtime.Close(ctx)
	}
	return nil
}
