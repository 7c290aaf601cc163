package server

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

type moduleInfo struct {
	Digest   string       `json:"digest"`
	Size     int64        `json:"size"`
	Created  time.Time    `json:"created"`
	Manifest abi.Manifest `json:"manifest,omitzero"`
}

// moduleState is what the audit trail says of a module.
func moduleState(module store.TenantModule) object {
	return object{"digest": digestPrefix + module.Digest, "size": module.Size}
}

func (s *Server) listModules(r *request) error {
	stored, _, err := r.tenant.read(r.ctx)
	if err != nil {
		return err
	}
	infos := make([]moduleInfo, len(stored.Modules))
	for i, module := range stored.Modules {
		infos[i] = moduleInfo{Digest: digestPrefix + module.Digest, Size: module.Size, Created: module.Created}
		if err := json.Unmarshal(module.Manifest, &infos[i].Manifest); err != nil {
			return err
		}
	}
	return r.reply(http.StatusOK, object{"modules": infos})
}

func (s *Server) postModule(r *request) error {
	wasm, err := r.body(engine.MaxModuleBytes)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(wasm)
	module := store.TenantModule{Digest: hex.EncodeToString(sum[:]), Size: int64(len(wasm))}
	r.attempt.entry.Target = digestPrefix + module.Digest
	stored, ceiling, err := r.tenant.read(r.ctx)
	if err != nil {
		return err
	}
	if moduleIndex(stored, module.Digest) < 0 {
		// Compiling is expensive, so the ceiling is checked before it too.
		if err := ceiling.checkStored(0, storedBytes(stored)+module.Size); err != nil {
			return err
		}
		module.Manifest, err = s.checkModule(r, module.Digest, wasm)
		if err != nil {
			return err
		}
		err = r.change(func(stored *store.Policy, _ *Ceiling) ([]store.Edit, error) {
			if moduleIndex(stored, module.Digest) >= 0 {
				return nil, nil
			}
			stored.Modules = append(stored.Modules, module)
			add := store.AddModule(module.Digest, wasm, module.Manifest)
			return []store.Edit{add, r.attempt.record(nil, moduleState(module))}, nil
		})
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, object{"digest": digestPrefix + module.Digest})
}

// checkModule compiles a module, unless the same bytes have passed before, and returns its manifest.
func (s *Server) checkModule(r *request, digest string, wasm []byte) ([]byte, error) {
	if manifest, err := s.store.ModuleManifest(r.ctx, digest); manifest != nil || err != nil {
		return manifest, err
	}
	info, err := r.tenant.compile(r.ctx, wasm)
	if err != nil {
		return nil, err
	}
	var manifest abi.Manifest
	if len(info.Manifests) == 1 {
		manifest = info.Manifests[0]
	}
	return json.Marshal(manifest)
}

func (s *Server) deleteModule(r *request) error {
	return r.noContent(r.change(func(stored *store.Policy, _ *Ceiling) ([]store.Edit, error) {
		i := moduleIndex(stored, r.PathValue("digest"))
		if i < 0 {
			return nil, notFound("this tenant has no such module: GET /v1/modules lists those that it has")
		}
		for _, entry := range decodeEntries(stored) {
			if moduleIndex(stored, entry.Module) == i {
				return nil, conflict("the hook %q runs this module: change or delete the hook first", entry.Name)
			}
		}
		module := stored.Modules[i]
		stored.Modules = slices.Delete(stored.Modules, i, i+1)
		return []store.Edit{store.DropModule(module.Digest), r.attempt.record(moduleState(module), nil)}, nil
	}))
}

func (s *Server) deleteUnusedModules(r *request) error {
	if r.URL.RawQuery != "" || r.ContentLength > 0 {
		return badRequest("this deletes every unused module, and takes no arguments: " +
			"to delete one, DELETE /v1/modules/DIGEST")
	}
	var deleted []string
	err := r.change(func(stored *store.Policy, _ *Ceiling) (edits []store.Edit, _ error) {
		used := map[int]bool{}
		for _, entry := range decodeEntries(stored) {
			used[moduleIndex(stored, entry.Module)] = true
		}
		deleted = []string{}
		var kept []store.TenantModule
		for i, module := range stored.Modules {
			if used[i] {
				kept = append(kept, module)
				continue
			}
			deleted = append(deleted, digestPrefix+module.Digest)
			edits = append(edits, store.DropModule(module.Digest))
		}
		stored.Modules = kept
		if len(edits) > 0 {
			edits = append(edits, r.attempt.record(object{"digests": deleted}, nil))
		}
		return edits, nil
	})
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, object{"deleted": deleted})
}
