package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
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
	return r.reply(http.StatusOK, r.shown(object{"hooks": entries, "warnings": warnings}, stored))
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
	return r.reply(http.StatusOK, r.shown(json.RawMessage(stored.Hooks[i].Entry), stored))
}

// shown encodes what describes entries. A read token gets no secret that was pasted into one. An admin
// gets each as it was put, or putting it back would replace the secret with its mask.
func (r *request) shown(entries any, stored *store.Policy) json.RawMessage {
	encoded, _ := plainjson.Marshal(entries) // it holds only JSON and text
	if TokenKind(r.token.Kind) != readToken {
		return encoded
	}
	started := time.Now()
	defer func() { r.tenant.charge(time.Since(started)) }()
	return maskerFor(string(encoded), stored.Secrets).JSON(encoded)
}

// parseEntry reads the entry for the hook with a name.
func parseEntry(name string, body []byte) (*config.Hook, error) {
	if err := checkName("hook", name); err != nil {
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
	if entry.Command != nil {
		return nil, forbidden("a tenant cannot set command, which would run a program on the server: upload a module")
	}
	if entry.Sandbox != nil && !*entry.Sandbox {
		return nil, forbidden("a tenant cannot set sandbox = false, which is for commands on the server: remove it")
	}
	return entry, nil
}

func (s *Server) putHook(r *request) error {
	body, err := r.text()
	if err != nil {
		return err
	}
	entry, err := parseEntry(r.PathValue("name"), body)
	if err != nil {
		return err
	}
	return s.storeHook(r, entry, false)
}

// place puts an entry among the stored hooks, if the ceiling has room for it.
func place(entry *config.Hook, stored *store.Policy, ceiling *Ceiling) (row store.TenantHook, err error) {
	row.Name = entry.Name
	row.Entry, err = json.Marshal(entry)
	if err != nil {
		return row, invalid(err)
	}
	switch i := hookIndex(stored, row.Name); {
	case i >= 0:
		stored.Hooks[i] = row
	case len(stored.Hooks) >= ceiling.Hooks:
		return row, forbidden("this tenant's ceiling is %d hooks: delete one, or ask the operator for more",
			ceiling.Hooks)
	default:
		stored.Hooks = append(stored.Hooks, row)
	}
	return row, ceiling.checkLimits(entry)
}

// startAlone checks that an entry can run. The caller closes the engine.
func (t *tenant) startAlone(
	ctx context.Context, entry *config.Hook, stored *store.Policy, ceiling *Ceiling,
) (*engine.Engine, error) {
	hook, _, err := t.resolve(entry, entry.Resolve, stored, ceiling)
	if err != nil {
		return nil, err
	}
	e, err := engine.New(ctx, engine.Options{Hooks: []engine.Hook{hook}, Runtime: t.server.runtime, Scheduler: t.share})
	switch {
	case err == nil:
		return e, nil
	case ctx.Err() != nil:
		return nil, errTooSlow
	case errors.Is(err, fair.ErrFull):
		return nil, errNoMemory
	}
	return nil, invalid(cause(err))
}

// storeHook stores an entry only after it has started, so a bad one leaves the last good one running.
// An earlier version gets its module back.
func (s *Server) storeHook(r *request, entry *config.Hook, earlier bool) error {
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
	err := r.change(func(stored *store.Policy, ceiling *Ceiling) (edits []store.Edit, _ error) {
		if earlier {
			edits = restoreModule(entry, stored)
		}
		before := entryState(stored, entry.Name)
		row, err := place(entry, stored, ceiling)
		if err != nil {
			return nil, err
		}
		e, err := t.startAlone(r.ctx, entry, stored, ceiling)
		if err != nil {
			return nil, err
		}
		started = append(started, e)
		warnings = t.warningsFor(entry, stored)
		return append(edits, store.AddVersion(row, r.attempt.entry.By.Token), store.PutHook(row),
			r.attempt.record(before, entryState(stored, entry.Name))), nil
	})
	if err != nil {
		return err
	}
	// The change may be the repair of what made the hook fail its events.
	if _, err := s.store.Requeue(r.ctx, t.hookID(entry.Name)); err != nil {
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
	return r.noContent(r.change(func(stored *store.Policy, _ *Ceiling) ([]store.Edit, error) {
		i := hookIndex(stored, name)
		if i < 0 {
			return nil, noHook(name)
		}
		record := r.attempt.record(entryState(stored, name), nil)
		stored.Hooks = slices.Delete(stored.Hooks, i, i+1)
		deletion := store.AddVersion(store.TenantHook{Name: name}, r.attempt.entry.By.Token)
		return []store.Edit{deletion, store.DropHook(r.tenant.hookID(name)), record}, nil
	}))
}

// entryState is what the audit trail says of a hook: its entry, without a secret that was pasted into it.
func entryState(stored *store.Policy, name string) any {
	i := hookIndex(stored, name)
	if i < 0 {
		return nil
	}
	entry := stored.Hooks[i].Entry
	return json.RawMessage(maskerFor(string(entry), stored.Secrets).JSON(entry))
}
