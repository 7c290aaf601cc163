// Package app assembles configuration, store, builtins and engine, and keeps them current.
package app

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/engine/extism"
	"github.com/wasmhooks/wasmhooks/internal/app/hold"
	"github.com/wasmhooks/wasmhooks/internal/app/remote"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// Options configure an [App]. The zero value is the current user in the working directory.
type Options struct {
	Policy
	Environ []string
	// Ephemeral keeps state and the outbox in memory and records nothing.
	Ephemeral bool
	// KeepBroken opens in spite of faults in the configuration, and refuses the calls that they
	// leave in doubt. A fault that appears after Open is always treated so.
	KeepBroken bool
	// HoldDeliveries delivers observed events only in a flush, and while an ask waits.
	HoldDeliveries bool
	// NoToolEvents says that tool calls are not reported, so any part of a turn may be one.
	NoToolEvents bool
	// Model answers the model host call. The default is AGENT_MODEL's, or else the file's.
	Model engine.Model
	// Source, if set, adds hooks from files that are no agent.toml. It is called while the App
	// loads, when only [App.Options] may be used.
	Source func(*App) config.Source
	// Runtime is shared with other apps, and outlives this one. See [NewRuntime].
	Runtime *engine.Runtime
	// Store is the user's database, shared in the same way. Its owner tells of what is [App.Dropped].
	Store *store.Store
	// Warn hears of trouble that does not stop the work, from any goroutine.
	Warn func(message string)
}

// App is an [engine.Dispatcher] that sees changed configuration and modules on the next event.
// It is safe for concurrent use.
type App struct {
	options     Options
	getenv      func(string) string
	ownsRuntime bool
	dataDir     string
	store       *store.Store
	server      *remote.Client
	// base is what every generation's engine has in common.
	base    engine.Options
	watcher watcher
	reports reportWriter
	// farewells counts the notes to servers that an ask has stopped waiting.
	farewells sync.WaitGroup
	// lookedForDrops is a time in Unix nanoseconds.
	lookedForDrops atomic.Int64
	// worked says that this process's own agent has run a tool that can change files.
	worked atomic.Bool
	// runSandbox is the argument of [App.ExtendSandbox].
	runSandbox atomic.Pointer[func() engine.Sandbox]

	// mu guards what follows, and is held during a reload.
	mu      sync.Mutex
	current *generation
	// files is the configuration as it stands on the disk.
	files    *config.Config
	sessions map[string]*hold.Session
	// lastSession is the one whose hooks current has.
	lastSession session
	// warned has the notices of the latest event, which the next does not repeat.
	warned       []string
	added        []engine.Hook
	addedSecrets []string
	closed       bool
	// retiring counts the engines that are not closed yet.
	retiring sync.WaitGroup
}

// NewRuntime returns a runtime for every kind of guest, which compiles in a child process. Unless
// options name a cache, it uses the user's, if the user has a home, and root's for the organisation's hooks.
func NewRuntime(getenv func(string) string, options engine.RuntimeOptions) (*engine.Runtime, error) {
	if options.CacheDir == "" {
		options.BindingCacheDir = rootonly.CacheDir
	}
	if home, err := dirs.Find(getenv); err == nil {
		options.CacheDir = cmp.Or(options.CacheDir, home.Cache)
	}
	options.Extism, options.Compiler = extism.New(), cmp.Or(options.Compiler, &engine.Compiler{})
	options.FreeMemory = debug.FreeOSMemory
	return engine.NewRuntime(options)
}

// DatabasePath returns where the user's database is.
func DatabasePath(getenv func(string) string) (string, error) {
	home, err := dirs.Find(getenv)
	if err != nil {
		return "", err
	}
	return filepath.Join(home.Data, "agent.db"), nil
}

// Open loads the configuration and its hooks. The database opens meanwhile, so a
// verdict that needs no storage neither waits for it nor fails with it.
func Open(ctx context.Context, options Options) (_ *App, err error) {
	postponeCollection()
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	getenv := environ.Getenv(options.Environ)
	options.Policy, err = options.Resolve(getenv)
	if err != nil {
		return nil, err
	}
	a := &App{options: options, getenv: getenv, ownsRuntime: options.Runtime == nil}
	if err := a.assemble(); err != nil {
		return nil, err
	}
	loaded := a.loadConfig()
	a.files, a.sessions = loaded, map[string]*hold.Session{}
	if !options.KeepBroken {
		err = errors.Join(loaded.Problems()...)
	}
	if err == nil {
		if !options.Ephemeral && options.Store == nil {
			go a.store.Connect(ctx)
		}
		a.current, err = a.build(ctx, loaded)
	}
	if err == nil && !options.KeepBroken && len(a.current.problems) > 0 {
		err = errors.Join(a.current.problems...)
		a.current.Release()
	}
	if err != nil {
		return nil, errors.Join(err, a.release(ctx))
	}
	a.warnOfUnseen(a.current)
	for _, warning := range loaded.Warnings {
		options.Warn(warning)
	}
	return a, nil
}

func (a *App) assemble() error {
	o := &a.options
	a.base = engine.Options{
		Runtime: o.Runtime, Environ: func() []string { return o.Environ }, HideEnv: HostSecrets(), Model: o.Model,
		HoldDeliveries: o.HoldDeliveries, KeepBroken: true, Warn: o.Warn,
	}
	path, err := DatabasePath(a.getenv)
	if err == nil {
		a.store, a.dataDir = cmp.Or(o.Store, store.Lazy(path)), filepath.Dir(path)
	}
	if o.Ephemeral {
		a.base.State, a.base.Outbox = engine.NewMemoryState(), engine.NewMemoryOutbox(o.Warn)
	} else if err != nil {
		return err
	} else {
		a.base.State, a.base.Outbox = a.store.State(), a.store.Outbox()
	}
	if o.Server != "" {
		a.server, err = remote.New(o.Server, a.getenv(config.TokenVariable))
		if err != nil {
			return err
		}
	}
	if !a.ownsRuntime {
		return nil
	}
	a.base.Runtime, err = NewRuntime(a.getenv, engine.RuntimeOptions{KeepSnapshot: KeepSnapshot})
	return err
}

// Dispatch implements [engine.Dispatcher].
func (a *App) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	return a.sessionOf(event).Dispatch(ctx, event)
}

// Judge implements [engine.Dispatcher].
func (a *App) Judge(ctx context.Context, event []byte) (abi.Outcome, error) {
	return a.sessionOf(event).Judge(ctx, event)
}

// Observe implements [engine.Dispatcher].
func (a *App) Observe(ctx context.Context, event []byte) error {
	return a.sessionOf(event).Observe(ctx, event)
}

// Engine returns the engine for the files as they now stand. A later change closes it, so ask
// again for each use.
func (a *App) Engine() *engine.Engine { return a.latest().engine }

// Config returns the configuration that is now in force, for the session of the latest event.
func (a *App) Config() *config.Config { return a.latest().config }

// Problems lists the faults of the configuration, and of hooks that did not load.
func (a *App) Problems() []error { return a.latest().problems }

// Store returns the user's database. It is nil only for an ephemeral App without a home.
func (a *App) Store() *store.Store { return a.store }

// Options returns what the App was opened with, and its defaults. The Policy is resolved.
func (a *App) Options() Options { return a.options }

// SecretsKeyVariable holds the key with which a server encrypts its tenants' secrets.
const SecretsKeyVariable = "AGENT_SECRETS_KEY"

// HostSecrets names the variables that hold this program's own credentials.
func HostSecrets() []string {
	return append(provider.KeyVariables(), config.TokenVariable, SecretsKeyVariable)
}

// SecretEnv names the variables that tools must not see.
func (a *App) SecretEnv() []string { return a.latest().secretEnv() }

func (g *generation) secretEnv() []string { return slices.Concat(HostSecrets(), g.config.SecretEnv()) }

// AddHooks adds hooks after the configured ones, for the rest of the App's life. It adds all of
// them or none.
func (a *App) AddHooks(hooks ...engine.Hook) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return engine.ErrClosed
	}
	before := a.added
	a.added = slices.Concat(before, hooks)
	next, err := a.build(context.Background(), a.current.config)
	if err != nil {
		a.added = before
		return err
	}
	a.replace(next)
	return nil
}

// Close lets observers work until ctx ends, and returns how many events still wait. Its error is
// a warning: no verdict depends on it.
func (a *App) Close(ctx context.Context) (left int, err error) {
	a.mu.Lock()
	last, again := a.current, a.closed
	a.closed = true
	a.mu.Unlock()
	if again {
		return 0, nil
	}
	if !a.options.HoldDeliveries {
		left, err = last.engine.Flush(ctx)
	}
	a.endWatch()
	last.Release()
	return left, errors.Join(err, a.release(ctx))
}

func (a *App) release(ctx context.Context) (err error) {
	a.retiring.Wait()
	a.reports.writer.Wait()
	a.farewells.Wait()
	if a.server != nil {
		a.server.Close()
	}
	if a.store != nil && a.options.Store == nil {
		_ = a.store.FlushLog(ctx) // it may drop old events. Close reports a failure
		a.warnOfDrops(ctx, abi.SessionEnd)
		err = a.store.Close()
	}
	if a.ownsRuntime {
		err = errors.Join(err, a.base.Runtime.Close(context.WithoutCancel(ctx)))
	}
	return err
}
