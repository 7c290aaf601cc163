package server

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/store"
)

// change is [tenant.change] for a request. Earlier versions get the room that the result leaves.
func (r *request) change(decide decideFunc) error {
	return r.tenant.change(r.ctx, func(stored *store.Policy, ceiling *Ceiling) ([]store.Edit, error) {
		edits, err := decide(stored, ceiling)
		if err != nil || len(edits) == 0 {
			return nil, err
		}
		return append(edits, trimVersions(stored, ceiling)), nil
	})
}

func trimVersions(stored *store.Policy, ceiling *Ceiling) store.Edit {
	return store.TrimVersions(int64(ceiling.StoredBytes) - storedBytes(stored))
}

type versionInfo struct {
	Version int64           `json:"version"`
	Created time.Time       `json:"created,omitzero"`
	Token   string          `json:"token,omitempty"`
	Current bool            `json:"current,omitempty"`
	Deleted bool            `json:"deleted,omitempty"`
	Entry   json.RawMessage `json:"entry,omitempty"`
}

// versions returns those of the hook in the path, the newest first. There is at least one.
func (r *request) versions() ([]store.HookVersion, error) {
	versions, err := r.server.store.HookVersions(r.ctx, r.tenant.id, r.PathValue("name"))
	if err == nil && len(versions) == 0 {
		err = noHook(r.PathValue("name"))
	}
	return versions, err
}

func (s *Server) listVersions(r *request) error {
	versions, err := r.versions()
	if err != nil {
		return err
	}
	infos, entries := make([]versionInfo, len(versions)), make([]*json.RawMessage, len(versions))
	for i, v := range versions {
		infos[i] = versionInfo{
			Version: v.Version, Created: v.Created, Token: v.Token, Current: i == 0, Deleted: v.Entry == nil, Entry: v.Entry,
		}
		entries[i] = &infos[i].Entry
	}
	stored, err := r.maskSecrets(entries)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, r.shown(object{"versions": infos}, stored))
}

func (s *Server) deleteVersions(r *request) error {
	return r.noContent(r.change(func(*store.Policy, *Ceiling) ([]store.Edit, error) {
		versions, err := r.versions()
		var numbers []int64
		for _, v := range versions {
			numbers = append(numbers, v.Version)
		}
		if err != nil {
			return nil, err
		}
		record := r.attempt.record(object{"versions": numbers}, object{"versions": numbers[:1]})
		return []store.Edit{store.DropVersions(r.PathValue("name")), record}, nil
	}))
}

// earlierEntry returns a version of the hook in the path, or without a number the last before the present one.
func (r *request) earlierEntry(number *int64) (*config.Hook, error) {
	versions, err := r.versions()
	if err != nil {
		return nil, err
	}
	name := r.PathValue("name")
	i := slices.IndexFunc(versions, func(v store.HookVersion) bool {
		if number != nil {
			return v.Version == *number
		}
		return v.Version < versions[0].Version && v.Entry != nil
	})
	switch {
	case i < 0:
		return nil, notFound("no such version of this hook is kept: GET /v1/hooks/%s/versions lists them", name)
	case versions[i].Entry == nil:
		return nil, badRequest("version %d is the hook's deletion: name another, or DELETE /v1/hooks/%s",
			versions[i].Version, name)
	}
	return parseEntry(name, versions[i].Entry)
}

// rollBack puts an earlier entry again, as a new version and under today's ceiling.
func (s *Server) rollBack(r *request) error {
	var body struct {
		Version *int64 `json:"version"`
	}
	if r.URL.RawQuery != "" {
		return badRequest(`this takes no parameters: send {"version": N} as the body`)
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	entry, err := r.earlierEntry(body.Version)
	if err != nil {
		return err
	}
	return s.storeHook(r, entry, true)
}

// restoreModule gives the tenant an entry's module back, if it has deleted that.
func restoreModule(entry *config.Hook, stored *store.Policy) []store.Edit {
	i := moduleIndex(&store.Policy{Modules: stored.DeletedModules}, entry.Module)
	if i < 0 {
		return nil
	}
	stored.Modules = append(stored.Modules, stored.DeletedModules[i])
	return []store.Edit{store.RestoreModule(stored.DeletedModules[i].Digest)}
}
