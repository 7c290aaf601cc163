package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/server/fair"
	"github.com/wasmhooks/wasmhooks/store"
)

func hookIndex(stored *store.Policy, name string) int {
	return slices.IndexFunc(stored.Hooks, func(hook store.TenantHook) bool { return hook.Name == name })
}

func noHook(name string) error {
	return notFound("this tenant has no hook %.80q: GET /v1/hooks lists those that it has", name)
}

// decodeEntries returns those of a tenant's entries that can be read.
func decodeEntries(stored *store.Policy) (entries []config.Hook) {
	for _, row := range stored.Hooks {
		entry := config.Hook{Name: row.Name}
		if config.DecodeJSON(row.Entry, &entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (s *Server) listHooks(r *request) error {
	stored, _, err := r.tenant.read(r.ctx)
	if err != nil {
		return err
	}
	entries := make([]json.RawMessage, len(stored.Hooks))
	for i, hook := range stored.Hooks {
		entries[i] = hook.Entry
	}
	warnings := []string{}
	for _, entry := range decodeEntries(stored) {
		warnings = append(warnings, r.tenant.warningsFor(&entry, stored)...)
	}
	return r.reply(http.StatusOK, object{"hooks": entries, "warnings": warnings})
}

func (s *Server) getHook(r *request) error {
	stored, _, err := r.tenant.read(r.ctx)
	if err != nil {
		return err
	}
	i := hookIndex(stored, r.PathValue("name"))
	if i < 0 {
		return noHook(r.PathValue("name"))
	}
	return r.reply(http.StatusOK, json.RawMessage(stored.Hooks[i].Entry))
}

func (r *request) entry() (*config.Hook, error) {
	name := r.PathValue("name")
	if err := checkName("hook", name); err != nil {
		return nil, err
	}
	body, err := r.text()
	if err != nil {
		return nil, err
	}
	entry := &config.Hook{Name: name}
	if err := config.DecodeJSON(body, entry); err != nil {
		return nil, invalid(err)
	}
	if entry.Name != name {
		return nil, badRequest("the entry's name is %.80q, and the path's %q: "+
			"make them the same, or leave name out", entry.Name, name)
	}
	return entry, nil
}

// putHook stores an entry only after it has started, so a bad one leaves the last good one running.
func (s *Server) putHook(r *request) error {
	entry, err := r.entry()
	if err != nil {
		return err
	}
	row := store.TenantHook{Name: entry.Name}
	if row.Entry, err = json.Marshal(entry); err != nil {
		return invalid(err)
	}
	t := r.tenant
	// The hook is started alone first. That engine stays open until the new policy has taken over
	// the initialised module.
	var started []*engine.Engine
	var warnings []string
	defer func() {
		for _, e := range started {
			_ = e.Close(r.ctx)
		}
	}()
	err = t.change(r.ctx, func(stored *store.Policy, ceiling *Ceiling) ([]store.Edit, error) {
		switch i := hookIndex(stored, row.Name); {
		case i >= 0:
			stored.Hooks[i] = row
		case len(stored.Hooks) >= ceiling.Hooks:
			return nil, forbidden("this tenant's ceiling is %d hooks: delete one, or ask the operator for more",
				ceiling.Hooks)
		default:
			stored.Hooks = append(stored.Hooks, row)
		}
		if err := ceiling.checkLimits(entry); err != nil {
			return nil, err
		}
		hook, _, err := t.resolve(entry, entry.Resolve, stored, ceiling)
		if err != nil {
			return nil, err
		}
		warnings = t.warningsFor(entry, stored)
		e, err := engine.New(r.ctx, engine.Options{Hooks: []engine.Hook{hook}, Runtime: s.runtime, Scheduler: t.share})
		if err == nil {
			started = append(started, e)
		}
		switch {
		case r.ctx.Err() != nil:
			return nil, errTooSlow
		case errors.Is(err, fair.ErrFull):
			return nil, errNoMemory
		}
		return []store.Edit{store.PutHook(row)}, invalid(cause(err))
	})
	if err != nil {
		return err
	}
	// The change may be the repair of what made the hook fail its events.
	if _, err := s.store.Requeue(r.ctx, t.hookID(row.Name)); err != nil {
		s.logFault("cannot queue a hook's events again", err)
	}
	return r.reply(http.StatusOK, struct {
		*config.Hook
		Warnings []string `json:"warnings,omitempty"`
	}{entry, warnings})
}

func (t *tenant) hookID(name string) engine.HookID {
	return engine.HookID{Tenant: t.id, Source: tenantSource, Name: name}
}

func (s *Server) deleteHook(r *request) error {
	name := r.PathValue("name")
	return r.noContent(r.tenant.change(r.ctx, func(stored *store.Policy, _ *Ceiling) ([]store.Edit, error) {
		if hookIndex(stored, name) < 0 {
			return nil, noHook(name)
		}
		return []store.Edit{store.DropHook(r.tenant.hookID(name))}, nil
	}))
}
