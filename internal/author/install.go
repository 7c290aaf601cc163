package author

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// downloadsDir holds fetched modules, beside the file that names them, so that they can be
// committed with it.
const downloadsDir = ".agent/hooks"

const maxVersionBytes = 128

// ErrLoad marks an entry that was not written because its hook fails to start.
var ErrLoad = errors.New("the hook does not load")

// Installation is an entry that is ready to be shown to the user, and then written.
type Installation struct {
	Module *Module
	File   string
	// Entry may be changed until Write.
	Entry config.Hook
	// Replaces says that File has the entry already, and only its module and pin will change.
	Replaces bool
}

// Request is what the user asked of an installation.
type Request struct {
	// File gets the entry.
	File string
	// Entry may give a name, events, config, grants and a digest that the module must have.
	Entry config.Hook
	// NoGrants withholds what the manifest asks for. Commands and secrets are never granted on a
	// manifest's word.
	NoGrants bool
	// Update moves an entry that exists to this module. It must be asked for, or a module could
	// inherit another's grants by taking its name. A file that was built again needs no asking.
	Update bool
}

// Plan works out the entry for a module, and writes nothing.
func Plan(module *Module, request Request) (*Installation, error) {
	file, asked := request.File, request.Entry
	if pin := asked.Pin(); pin != "" && pin != module.Digest {
		return nil, fmt.Errorf("%s has the digest %s, not %s: check where it came from",
			module.Source, module.Digest, pin)
	}
	if len(module.Manifests) > 1 {
		return nil, fmt.Errorf("%s holds several hooks, and an entry can name only a module with one", module.Source)
	}
	name := cmp.Or(asked.Name, module.defaultName())
	existing, err := config.FindEntry(file, name)
	if err != nil {
		return nil, err
	}
	path, err := module.pathFrom(file)
	if err != nil {
		return nil, err
	}
	request.Entry.Grant = union(asked.Grant, engine.Grant{}) // sorted, as in an entry that was added
	plan := &Installation{Module: module, File: file, Entry: asked}
	const taken = "%s already has a hook named %q: %s, or add this one with --name"
	switch {
	case existing == nil && request.Update:
		return nil, fmt.Errorf("%s has no hook named %q to update: name the entry with --name", file, name)
	case existing == nil && !request.NoGrants:
		plan.Entry.Grant = union(asked.Grant, plainGrant(module.Manifest().Grants))
	case existing == nil:
	case module.builtin != "" || existing.SHA256 == "" || request.changesSettings(existing):
		return nil, fmt.Errorf(taken, file, name, "edit that entry")
	case existing.Module != path && !request.Update:
		return nil, fmt.Errorf(taken, file, name, "move it to this module with --update")
	default:
		plan.Entry, plan.Replaces = *existing, true
	}
	plan.Entry.Module, plan.Entry.SHA256 = path, module.Digest
	plan.Entry.Source, plan.Entry.Version = module.origin, ""
	if module.origin != "" {
		plan.Entry.Version = clip.Line(module.Manifest().Version, maxVersionBytes)
	}
	if module.builtin != "" {
		plan.Entry.SHA256 = "" // its code is the program's own, so a pin would break at the next upgrade
	}
	if plan.Entry.EffectiveName() != name {
		plan.Entry.Name = name
	}
	if len(plan.Entry.Events) == 0 && len(module.Manifest().Events) == 0 {
		return nil, fmt.Errorf("%s has no manifest that names its events: pass them, as in --events PreToolUse",
			module.Source)
	}
	return plan, nil
}

// changesSettings reports whether the request asks for anything but a pin that the entry does not
// have. So the command that added a hook can be repeated after an edit.
func (r *Request) changesSettings(existing *config.Hook) bool {
	asked := r.Entry
	asked.Name, asked.SHA256 = "", ""
	return r.NoGrants || !isPartOf(asTable(asked), asTable(*existing))
}

// asTable returns an entry's keys as a file has them.
func asTable(entry config.Hook) (table map[string]any) {
	text, _ := toml.Marshal(entry)
	_ = toml.Unmarshal(text, &table) // the text is TOML
	return table
}

func isPartOf(part, whole any) bool {
	keys, isTable := part.(map[string]any)
	if !isTable {
		return reflect.DeepEqual(part, whole)
	}
	table, _ := whole.(map[string]any)
	for key, value := range keys {
		if value != "" && !isPartOf(value, table[key]) {
			return false
		}
	}
	return true
}

// Hook returns the entry with the manifest's defaults filled in.
func (i *Installation) Hook() (engine.Hook, error) { return i.Module.resolve(i.Entry) }

// Missing returns what the manifest asks for and the entry does not grant.
func (i *Installation) Missing() abi.Grants {
	want, has := i.Module.Manifest().Grants, i.Entry.Grant
	without := func(wanted, granted []string) []string {
		return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(granted, name) })
	}
	return abi.Grants{
		HTTP: without(want.HTTP, has.HTTP), Read: without(want.Read, has.Read),
		Run: without(want.Run, sortedKeys(has.Run)), Secrets: without(want.Secrets, sortedKeys(has.Secrets)),
		State: want.State && !has.State, Model: want.Model && !has.Model,
		Approve: want.Approve && !has.Approve, Rewrite: want.Rewrite && !has.Rewrite,
	}
}

// Write stores a fetched module, writes the entry and records trust in it. It first loads the
// hook in the sandbox, because one that does not load would stop every session.
func (i *Installation) Write(ctx context.Context) error {
	if err := i.Module.tryLoading(ctx, i.Entry); err != nil {
		return fmt.Errorf("nothing was added, because %w: %w", ErrLoad, err)
	}
	if i.Module.unsaved {
		if _, err := i.Module.Save(""); err != nil {
			return err
		}
	}
	if !i.Module.downloaded {
		return i.writeEntry()
	}
	stored := filepath.Join(filepath.Dir(i.File), i.Entry.Module)
	isNew := !exists(stored)
	if err := saveFile(stored, i.Module.Wasm); err != nil {
		return err
	}
	err := i.writeEntry()
	if err == nil || !isNew {
		return err
	}
	// The entry may be in the file although recording trust failed. Then it needs its module.
	written, _ := config.FindEntry(i.File, i.Entry.EffectiveName())
	if written != nil && written.Module == i.Entry.Module {
		return err
	}
	return errors.Join(err, os.Remove(stored))
}

func (i *Installation) writeEntry() error {
	if i.Replaces {
		return config.Repin(config.Options{}, i.File, i.Entry)
	}
	return config.Add(config.Options{}, i.File, i.Entry)
}

// defaultName is safe in a file's name, whatever the manifest says.
func (m *Module) defaultName() string {
	base, _, _ := strings.Cut((&config.Hook{Module: m.Source}).EffectiveName(), "@")
	base, _, _ = strings.Cut(base, ":")
	for _, name := range []string{m.Manifest().Name, base} {
		if checkName(name) == nil {
			return name
		}
	}
	return "hook"
}

// pathFrom returns the module key for an entry in file. It is relative within the file's project,
// so that the entry works in every checkout.
func (m *Module) pathFrom(file string) (string, error) {
	switch {
	case m.builtin != "":
		return m.Source, nil
	case m.downloaded:
		return fmt.Sprintf("%s/%s-%.12s.wasm", downloadsDir, m.defaultName(), m.Digest), nil
	}
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	dir := project.Resolve(here, filepath.Dir(file))
	path := filepath.Join(project.Resolve(here, filepath.Dir(m.Source)), filepath.Base(m.Source))
	if _, inside := project.Within(config.ProjectDir(dir), path); inside {
		relative, err := filepath.Rel(dir, path)
		return filepath.ToSlash(relative), err
	}
	return path, nil
}

// NearestConfig returns the agent.toml closest to dir within its project, or else where the
// project's would be.
func NearestConfig(dir string) string {
	root := config.ProjectDir(dir)
	for at := project.Resolve(dir, "."); len(at) > len(root); at = filepath.Dir(at) {
		if file := filepath.Join(at, config.FileName); exists(file) {
			return file
		}
	}
	return filepath.Join(root, config.FileName)
}

// plainGrant is the part of what a manifest wants that needs nothing more from the user.
func plainGrant(want abi.Grants) engine.Grant {
	return engine.Grant{
		HTTP: want.HTTP, Read: want.Read,
		State: want.State, Model: want.Model, Approve: want.Approve, Rewrite: want.Rewrite,
	}
}

func union(grant, more engine.Grant) engine.Grant {
	both := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	grant.HTTP, grant.Read = both(grant.HTTP, more.HTTP), both(grant.Read, more.Read)
	grant.State = grant.State || more.State
	grant.Model = grant.Model || more.Model
	grant.Approve = grant.Approve || more.Approve
	grant.Rewrite = grant.Rewrite || more.Rewrite
	return grant
}
