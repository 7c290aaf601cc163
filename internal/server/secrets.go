package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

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
		return badRequest("%.80q cannot name a secret: use up to %d letters, digits and underscores, "+
			"and do not start with a digit", name, maxNameBytes)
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
		return badRequest("the secret is empty: send it as the body")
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
			return nil, notFound("this tenant has no secret %.80q: GET /v1/secrets lists their names", name)
		}
		for _, entry := range decodeEntries(stored) {
			if _, granted := entry.Grant.Secrets[name]; granted {
				return nil, conflict("the hook %q is granted this secret: change or delete the hook first", entry.Name)
			}
		}
		return []store.Edit{store.DropSecret(name)}, nil
	}))
}
