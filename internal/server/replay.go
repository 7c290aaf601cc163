package server

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

// Replayer has the hooks that a server would run for a tenant now, to replay the tenant's log
// through. It delivers and stores nothing.
type Replayer struct {
	Engine *engine.Engine
	server *Server
}

// NewReplayer loads the operator's hooks, and those of the tenant with an ID.
func NewReplayer(ctx context.Context, database *store.Store, tenantID string) (*Replayer, error) {
	s, err := newServer(ctx, Options{Store: database, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	t := s.newTenant(tenantID)
	stored, ceiling, err := t.read(ctx)
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	e, err := engine.New(ctx, t.engineOptions(s.operator.Load(), stored, &ceiling))
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	return &Replayer{Engine: e, server: s}, nil
}

// Covers reports whether the operator's hooks that made an entry are loaded. Their file is not in
// the database, so this machine may lack it.
func (r *Replayer) Covers(entry *store.Entry) bool {
	loaded := r.server.operator.Load().Hooks()
	for _, run := range entry.Runs {
		named := func(hook engine.Hook) bool { return hook.Name == run.Hook.Name }
		if run.Hook.Source == operatorSource && !slices.ContainsFunc(loaded, named) {
			return false
		}
	}
	return true
}

// Close frees the hooks.
func (r *Replayer) Close(ctx context.Context) error {
	return errors.Join(r.Engine.Close(ctx), r.server.Close(ctx))
}
