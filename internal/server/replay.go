package server

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

// ReplayPolicy loads the hooks that a server would run now for the tenant with an ID. They deliver
// and store nothing.
func ReplayPolicy(ctx context.Context, database *store.Store, tenantID string) (*records.Policy, error) {
	s, err := newServer(ctx, Options{Store: database, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	t, operator := s.newTenant(tenantID), s.operator.Load()
	stored, ceiling, err := t.read(ctx)
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	e, err := engine.New(ctx, t.engineOptions(operator, stored, &ceiling))
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	// The operator's file is not in the database, so this machine may lack it.
	loaded := operator.Hooks()
	missing := func(run engine.Run) bool {
		named := func(hook engine.Hook) bool { return hook.Name == run.Hook.Name }
		return run.Hook.Source == operatorSource && !slices.ContainsFunc(loaded, named)
	}
	return &records.Policy{
		Engine: e,
		Covers: func(entry *store.Entry) bool {
			return entry.ReportedBy == "" && !slices.ContainsFunc(entry.Runs, missing)
		},
		Close: func() { _, _ = e.Close(ctx), s.Close(ctx) },
	}, nil
}
