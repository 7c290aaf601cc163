package server

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/server/fair"
	"github.com/wasmhooks/wasmhooks/store"
)

func hookIndex(stored *store.Policy, name string) int {
	return slices.IndexFunc(stored.Hooks, func(hook store.TenantHook) bool { return hook.Name == name })
}

func noHook(name string) error {
	return refuse(http.StatusNotFound, "this tenant has no hook %.80q: GET /v1/hooks lists those that it has", name)
}

// userOf returns the name of a hook whose entry uses something, or "".
func userOf(stored *store.Policy, uses func(*config.Hook) bool) string {
	for _, row := range stored.Hooks {
		var entry config.Hook
		if config.DecodeJSON(row.Entry, &entry) == nil && uses(&entry) {
			return row.Name
		}
	}
	return ""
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
	return r.reply(http.StatusOK, object{"hooks": entries})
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
		return nil, refuse(http.StatusBadRequest, "the entry's name is %.80q, and the path's %q: make them the same, or leave name out", entry.Name, name)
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
	// The trial stays open until the new policy has taken over what it initialised.
	var trials []*engine.Engine
	defer func() {
		for _, trial := range trials {
			_ = trial.Close(r.ctx)
		}
	}()
	err = t.change(r.ctx, func(stored *store.Policy, ceiling *Ceiling) ([]store.Edit, error) {
		if i := hookIndex(stored, row.Name); i >= 0 {
			stored.Hooks[i] = row
		} else if stored.Hooks = append(stored.Hooks, row); len(stored.Hooks) > ceiling.Hooks {
			return nil, forbidden("this tenant's ceiling is %d hooks: delete one, or ask the operator for more", ceiling.Hooks)
		}
		if err := ceiling.checkLimits(entry); err != nil {
			return nil, err
		}
		hook, _, err := t.admit(entry, stored, ceiling)
		if err != nil {
			return nil, err
		}
		trial, err := engine.New(r.ctx, engine.Options{Hooks: []engine.Hook{hook}, Runtime: s.runtime, Scheduler: t.share})
		if r.ctx.Err() != nil {
			return nil, errTooSlow
		} else if errors.Is(err, fair.ErrFull) {
			return nil, errNoMemory
		} else if err != nil {
			return nil, invalid(cause(err))
		}
		trials = append(trials, trial)
		return []store.Edit{store.PutHook(row)}, nil
	})
	if err != nil {
		return err
	}
	// The change may be the repair of what made the hook fail its events.
	if _, err := s.store.Requeue(r.ctx, t.hookID(row.Name)); err != nil {
		s.logFault("cannot queue a hook's events again", err)
	}
	return r.reply(http.StatusOK, json.RawMessage(row.Entry))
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

func (s *Server) listSecrets(r *request) error {
	stored, _, err := r.tenant.read(r.ctx)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, object{"secrets": append([]string{}, slices.Sorted(maps.Keys(stored.Secrets))...)})
}

// putSecret takes the secret as the body, or as {"value": "..."}.
func (s *Server) putSecret(r *request) error {
	name := r.PathValue("name")
	grant := engine.Grant{Secrets: map[string]engine.Secret{name: {Value: "any"}}}
	if len(name) > maxNameBytes || (&engine.Hook{Grant: grant}).Check() != nil {
		return refuse(http.StatusBadRequest, "%.80q cannot name a secret: use up to %d letters, digits and underscores, and do not start with a digit", name, maxNameBytes)
	}
	body, err := r.text()
	if err != nil {
		return err
	}
	var wrapped struct {
		Value *string `json:"value"`
	}
	value := strings.TrimSpace(string(body))
	if config.DecodeJSON(body, &wrapped) == nil && wrapped.Value != nil {
		value = *wrapped.Value
	}
	if value == "" {
		return refuse(http.StatusBadRequest, "the secret is empty: send it as the body")
	}
	return r.noContent(r.tenant.change(r.ctx, func(stored *store.Policy, _ *Ceiling) ([]store.Edit, error) {
		stored.Secrets[name] = value
		return []store.Edit{store.PutSecret(name, value)}, nil
	}))
}

func (s *Server) deleteSecret(r *request) error {
	name := r.PathValue("name")
	return r.noContent(r.tenant.change(r.ctx, func(stored *store.Policy, _ *Ceiling) ([]store.Edit, error) {
		if stored.Secrets[name] == "" {
			return nil, refuse(http.StatusNotFound, "this tenant has no secret %.80q: GET /v1/secrets lists their names", name)
		}
		granted := func(entry *config.Hook) bool { _, ok := entry.Grant.Secrets[name]; return ok }
		if user := userOf(stored, granted); user != "" {
			return nil, refuse(http.StatusConflict, "the hook %q is granted this secret: change or delete the hook first", user)
		}
		return []store.Edit{store.DropSecret(name)}, nil
	}))
}
