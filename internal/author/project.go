// Package author is the hook author's loop: scaffold, build, test, publish and install.
package author

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

const (
	manifestFile     = "hook.toml"
	maxManifestBytes = 64 << 10
	maxNameLength    = 64
)

// Project is one hook's sources: a folder, or a JavaScript file.
type Project struct {
	Dir      string
	Manifest abi.Manifest

	// source is the file of a JavaScript hook that has no hook.toml.
	source string
	// document is hook.toml, to which such a file's manifest may add.
	document manifestDocument
}

// manifestDocument is the whole of hook.toml.
type manifestDocument struct {
	Name         string         `json:"name" jsonschema:"The hook's name, and the module's."`
	Version      string         `json:"version,omitempty" jsonschema:"The default tag for agent push."`
	Description  string         `json:"description,omitempty" jsonschema:"One sentence, shown to whoever installs the hook."`
	Events       []string       `json:"events" jsonschema:"The events to handle, unless the configuration names others."`
	Matcher      string         `json:"matcher,omitempty" jsonschema:"A regular expression for the whole tool name, in any letter case."`
	Mode         abi.Mode       `json:"mode,omitempty" jsonschema:"enforce (the default) or observe."`
	WarmUp       *bool          `json:"warm_up,omitempty" jsonschema:"false takes the snapshot without made-up events first."`
	Grants       abi.Grants     `json:"grants,omitzero" jsonschema:"What the hook asks for. Only configuration grants."`
	ConfigSchema map[string]any `json:"config_schema,omitempty" jsonschema:"A JSON Schema for the hook's config table."`
}

// Open reads and checks the hook.toml in dir, which may also name that file, or a JavaScript hook.
func Open(dir string) (*Project, error) {
	if IsSource(dir) {
		return openSource(dir)
	}
	if filepath.Base(dir) == manifestFile {
		dir = filepath.Dir(dir)
	}
	var document manifestDocument
	path := filepath.Join(dir, manifestFile)
	place, err := config.ReadTOML(path, maxManifestBytes, &document)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: name a hook's folder or a .ts or .js file, "+
			"or make a hook with agent new", path)
	} else if err != nil {
		return nil, err
	}
	manifest, err := document.check(func(err error, key ...string) error { return place(err, key...) })
	if err != nil {
		return nil, err
	}
	if len(document.Events) == 0 {
		err := errors.New(`the hook names no events: add them, such as events = ["PreToolUse"]`)
		return nil, place(err, "events")
	}
	return &Project{Dir: dir, Manifest: manifest, document: document}, nil
}

// check returns the manifest. place adds to an error where the key stands.
func (d *manifestDocument) check(place func(err error, key ...string) error) (manifest abi.Manifest, err error) {
	if err := checkName(d.Name); err != nil {
		return manifest, place(err, "name")
	}
	entry := config.Hook{Module: d.Name, Matcher: d.Matcher, Mode: d.Mode}
	entry.Events = append(entry.Events, d.Events...) // an empty list is as none
	if err := entry.Check(); err != nil {
		return manifest, place(err)
	}
	entry.Grant = testGrant(d.Grants)
	if err := entry.Check(); err != nil {
		return manifest, place(errors.New(strings.Replace(err.Error(), "grant.", "grants.", 1)), "grants")
	}
	manifest = abi.Manifest{
		Name: d.Name, Version: d.Version, Description: d.Description,
		Matcher: d.Matcher, Mode: d.Mode, Grants: d.Grants, WarmUp: cmp.Or(d.WarmUp, new(true)),
	}
	for _, event := range d.Events {
		spec, _ := abi.LookupEvent(event)
		manifest.Events = append(manifest.Events, string(spec.Name))
	}
	manifest.ConfigSchema, err = encodeSchema(d.ConfigSchema)
	if err != nil {
		return manifest, place(fmt.Errorf("config_schema is not a JSON Schema: %w", err), "config_schema")
	}
	return manifest, nil
}

func encodeSchema(table map[string]any) (json.RawMessage, error) {
	if len(table) == 0 {
		return nil, nil
	}
	schema, err := plainjson.Marshal(table)
	if err != nil {
		return nil, err
	}
	return schema, json.Unmarshal(schema, new(jsonschema.Schema))
}

// modulePath is where "agent build" puts the module.
func (p *Project) modulePath() string { return filepath.Join(p.Dir, p.Manifest.Name+".wasm") }

// checkName admits only what is safe as a file's name and as a Go module's.
func checkName(name string) error {
	const ends = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	plain := strings.Trim(name, ends+"-_.") == "" && strings.Trim(name, "-_.") == name
	if name == "" || len(name) > maxNameLength || !plain {
		return fmt.Errorf("%.80q cannot be a hook's name: use up to %d letters and digits, with - _ or . between them",
			name, maxNameLength)
	}
	return nil
}

// folderOf returns the hook's folder that holds path, or "".
func folderOf(path string) string {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if exists(filepath.Join(dir, manifestFile)) {
			return dir
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// glob returns the files under dir that match, relative to it and sorted. It leaves out hidden
// ones, such as editors' locks and macOS's "._" companions.
func glob(dir, pattern string) []string {
	found, _ := doublestar.Glob(os.DirFS(dir), pattern, doublestar.WithFilesOnly())
	slices.Sort(found)
	return slices.DeleteFunc(found, func(file string) bool { return strings.HasPrefix(filepath.Base(file), ".") })
}

func sortedKeys[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }
