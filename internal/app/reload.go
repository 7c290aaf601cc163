package app

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/inuse"
)

// retryLoad is how soon a hook that failed to start is tried again, since a machine that was
// short of time or memory changes no file by recovering.
const retryLoad = 5 * time.Second

// generation is one configuration and its engine. Its fields do not change.
type generation struct {
	config   *config.Config
	problems []error
	*shared
}

// shared is an engine, which generations with the same hooks have in common.
type shared struct {
	engine   *engine.Engine
	recorder *recorder
	// failures are those of hooks that the engine could not start, and built is when it tried.
	failures []error
	built    time.Time
	*inuse.Count
}

func (a *App) loadConfig() *config.Config {
	options := a.options.configOptions(a.getenv)
	options.Inspect = a.base.Runtime.Inspect
	if a.options.Source != nil {
		options.Source = a.options.Source(a)
	}
	loaded, _ := config.Load(options)
	if a.options.NoSandbox && loaded.RequiresSandbox() {
		loaded.Warnings = append(loaded.Warnings, "--no-sandbox has no effect, since "+config.OrganisationFile()+
			" has a [sandbox]")
	}
	return loaded
}

// acquire is acquireFor the session of the latest event.
func (a *App) acquire(ctx context.Context) (*generation, error) { return a.acquireFor(ctx, session{}) }

// acquireFor returns the generation that is now in force in a session. The caller releases it.
func (a *App) acquireFor(ctx context.Context, in session) (*generation, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, engine.ErrClosed
	}
	if a.files.Changed() {
		a.files = a.files.Reload(nil).Settle(a.files)
		if !a.lastSession.own {
			a.lastSession = session{} // it may have died in a call, and must not claim this change
		}
	}
	if in.id != "" {
		a.lastSession = in
	}
	// A caller that gives up must not leave broken hooks to the next one.
	if err := a.refresh(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	a.current.Acquire()
	return a.current, nil
}

func (a *App) latest() *generation {
	if current, err := a.acquire(context.Background()); err == nil {
		current.Release()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.current
}

func (a *App) refresh(ctx context.Context) error {
	old := a.current
	retry := len(old.failures) > 0 && time.Since(old.built) > retryLoad
	loaded := a.files
	state := a.state(a.lastSession.id)
	if state != nil {
		loaded = state.Apply(loaded)
	}
	if !retry && loaded == old.config {
		return nil
	}
	if !retry && old.config.SameHooks(loaded) {
		a.current = &generation{config: loaded, problems: slices.Concat(loaded.Problems(), old.failures), shared: old.shared}
	} else {
		next, err := a.build(ctx, loaded)
		if err != nil {
			return err
		}
		a.replace(next)
	}
	if state == nil { // a session has notices of its own
		for _, line := range old.config.Removed(loaded) {
			a.options.Warn(line)
		}
	}
	a.warnOfNewProblems(old, a.current)
	return nil
}

func (a *App) replace(next *generation) {
	a.current.Release()
	a.current = next
}

// build fails only if a hook from outside the configuration cannot load.
func (a *App) build(ctx context.Context, loaded *config.Config) (*generation, error) {
	options := a.base
	options.Dir, options.Hooks = loaded.ProjectDir, slices.Concat(loaded.Hooks(), a.added)
	options.Origin = a.origin(loaded)
	options.Sandbox = func() engine.Sandbox { return a.sandboxUnder(loaded) }
	if fixed := loaded.FixedModel(); fixed != "" {
		options.Model = NewModel(a.getenv, fixed, "")
	} else if options.Model == nil {
		options.Model = NewModel(a.getenv, "", loaded.Model)
	}
	if a.server != nil {
		options.Hooks = append(options.Hooks, a.server.Judge())
		if !a.options.Ephemeral {
			options.Hooks = append(options.Hooks, a.server.Observer())
		}
	}
	recorder := a.newRecorder(loaded, &options)
	made, failures, err := startEngine(ctx, options, len(loaded.Entries))
	recorder.start(made)
	if err != nil {
		return nil, err
	}
	running := &shared{engine: made, recorder: recorder, failures: failures, built: time.Now()}
	a.retiring.Add(1)
	running.Count = inuse.New(func() {
		defer a.retiring.Done()
		defer recorder.close()
		if err := made.Close(context.Background()); err != nil {
			a.options.Warn(err.Error())
		}
	})
	return &generation{config: loaded, problems: slices.Concat(loaded.Problems(), failures), shared: running}, nil
}

// startEngine also returns the faults of the hooks that failed to start. Only the first configured
// hooks may.
func startEngine(ctx context.Context, options engine.Options, configured int) (*engine.Engine, []error, error) {
	made, err := engine.New(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	var failures []error
	for i, info := range made.Hooks() {
		if info.Broken == nil || options.Hooks[i].Broken != nil {
			continue
		}
		if i >= configured {
			_ = made.Close(ctx)
			return nil, nil, &engine.LoadError{Hook: info.ID(), Err: info.Broken}
		}
		failures = append(failures, info.Broken)
	}
	return made, failures, nil
}

func (a *App) warnOfNewProblems(old, next *generation) {
	for _, problem := range next.problems {
		if !slices.ContainsFunc(old.problems, func(known error) bool { return known.Error() == problem.Error() }) {
			a.options.Warn(problem.Error())
		}
	}
}

// warnOfUnseen reports the faults that no refusal will: those of settings and of observers.
func (a *App) warnOfUnseen(g *generation) {
	for _, problem := range g.problems {
		refuses := func(hook engine.HookInfo) bool {
			return errors.Is(hook.Broken, problem) && hook.Mode != abi.Observe && !hook.Observes
		}
		if !slices.ContainsFunc(g.engine.Hooks(), refuses) {
			a.options.Warn(problem.Error())
		}
	}
}
