package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
)

// The sources in hooks' identities. Tenants can read them, so they name no file.
const (
	operatorSource = "operator"
	tenantSource   = "tenant"
)

// operatorPolicy is the organisation's policy, and the operator's file as last loaded without a fault.
type operatorPolicy struct {
	*config.Config
	model *app.Model
	// latest is the last load, good or bad, so that a fault is reported once.
	latest atomic.Pointer[config.Config]
}

// Hooks gives each hook a name of its own, since those of all the files have one source here.
func (p *operatorPolicy) Hooks() []engine.Hook {
	hooks, taken := p.Config.Hooks(), map[string]bool{}
	for i := range hooks {
		hook, name := &hooks[i], hooks[i].Name
		for n := 2; taken[hook.Name]; n++ {
			hook.Name = fmt.Sprintf("%s (%d)", name, n)
		}
		taken[hook.Name] = true
		hook.Launch.Bounds = nil // the server's own hide its database
	}
	return hooks
}

// loadOperator loads the organisation's policy and the operator's file. After a fault the operator's
// hooks stay as they were, but the organisation's are as they now stand: broken, they refuse every call.
func (s *Server) loadOperator(ctx context.Context) error {
	loaded, _ := config.Load(config.Options{
		File: cmp.Or(s.options.ConfigFile, os.DevNull), Getenv: environ.Getenv(s.options.Environ),
		Inspect: s.runtime.Inspect, ForServer: true, Fetch: registry.WhileLoading(),
	})
	old := s.operator.Load()
	if old != nil {
		loaded = loaded.Settle(old.Config)
	}
	err := errors.Join(loaded.Problems()...)
	if err == nil && !old.serves(loaded) {
		err = s.tryHooks(ctx, loaded)
	}
	switch {
	case err == nil:
		s.useOperator(loaded, loaded)
	case old != nil:
		s.useOperator(loaded.Reload(old.Inputs()), loaded)
	}
	return err
}

// serves reports whether p, which may be nil, has the hooks and settings of loaded.
func (p *operatorPolicy) serves(loaded *config.Config) bool {
	return p != nil && p.SameHooks(loaded) && p.MaxStopBlocks == loaded.MaxStopBlocks
}

// tryHooks finds the faults that show only on a server, or when a hook starts.
func (s *Server) tryHooks(ctx context.Context, loaded *config.Config) error {
	for _, entry := range loaded.Entries {
		for _, argv := range entry.Hook.Grant.Run {
			if slices.ContainsFunc(argv, func(word string) bool { return strings.Contains(word, "{file}") }) {
				return entry.Problem(errors.New(
					"{file} would be a tenant's path, which is never looked up on the server: remove it"))
			}
		}
		started, err := engine.New(ctx, engine.Options{Hooks: []engine.Hook{entry.Hook}, Runtime: s.runtime})
		if err != nil {
			return entry.Problem(cause(err))
		}
		defer func() { _ = started.Close(ctx) }()
	}
	return nil
}

// useOperator puts loaded in force. latest is the files as they stand.
func (s *Server) useOperator(loaded, latest *config.Config) {
	if s.options.ConfigFile == "" && len(loaded.Entries) == 0 {
		loaded.ProjectDir = "" // replicas may start in different folders
	}
	old := s.operator.Load()
	if old.serves(loaded) {
		old.latest.Store(latest)
		return
	}
	model := app.NewModel(environ.Getenv(s.options.Environ), cmp.Or(loaded.FixedModel(), s.options.Model), loaded.Model)
	next := &operatorPolicy{Config: loaded, model: model}
	next.latest.Store(latest)
	s.operator.Store(next)
	if old != nil {
		for _, line := range old.Removed(loaded) {
			s.log.Warn(line)
		}
	}
	s.log.Info("loaded the operator's hooks", "file", s.options.ConfigFile, "hooks", len(loaded.Entries))
}

// followOperator applies a changed file. Each tenant picks it up at its next event.
func (s *Server) followOperator(ctx context.Context) error {
	seen := s.operator.Load().latest.Load()
	if !seen.Changed() {
		return nil
	}
	if err := s.loadOperator(ctx); err != nil {
		s.metrics.faults.Inc()
		s.log.Error("the operator's hooks stay as they were", "error", err)
	}
	return nil
}

// cause drops the identity from a hook's failure to load.
func cause(err error) error {
	if failed, ok := errors.AsType[*engine.LoadError](err); ok {
		return failed.Err
	}
	return err
}
