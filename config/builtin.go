package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// defaultHooks are those that agent init writes.
var defaultHooks = []string{"guard", "paths", "secrets"}

func defaultEntry(name string, manifest abi.Manifest) Hook {
	return Hook{
		Module: BuiltinPrefix + name,
		Grant:  engine.Grant{State: manifest.Grants.State, Rewrite: manifest.Grants.Rewrite},
	}
}

// isDefault reports whether an entry is exactly one that agent init writes. It needs no trust: its
// code and its words are this program's, and the project has set nothing in it.
func isDefault(spec *Hook, manifest abi.Manifest) bool {
	name := strings.TrimPrefix(spec.Module, BuiltinPrefix)
	return slices.Contains(defaultHooks, name) && digestOf(spec) == digestOf(defaultEntry(name, manifest))
}

// What the standard hooks need follows from the configuration, so nobody has to write it twice.

// impliedEvents adds the tool events by which builtin:check learns that its commands must run
// again before a stop.
func (h *Hook) impliedEvents(events []abi.EventName) []abi.EventName {
	if h.Module != BuiltinPrefix+"check" || !h.Grant.State || h.Matcher != "" || !slices.Contains(events, abi.Stop) {
		return events
	}
	for _, name := range []abi.EventName{abi.PostToolUse, abi.PostToolUseFailure} {
		if !slices.Contains(events, name) {
			events = append(events, name)
		}
	}
	return events
}

// withOwnFiles returns an entry's hook. builtin:paths is told which files are modules, and it and
// builtin:guard which files hold hooks' secrets.
func (c *Config) withOwnFiles(entry *Entry) engine.Hook {
	hook := entry.Hook
	if entry.Module == BuiltinPrefix+"paths" {
		hook.Config = withPaths(hook.Config, "modules", c.modules)
	}
	if entry.Module == BuiltinPrefix+"paths" || entry.Module == BuiltinPrefix+"guard" {
		hook.Config = withPaths(hook.Config, "secret_files", c.secretFiles())
	}
	return hook
}

// secretFiles returns a glob for each.
func (c *Config) secretFiles() (globs []string) {
	for _, entry := range c.Entries {
		for _, secret := range entry.Hook.Grant.Secrets {
			if secret.File != "" && !strings.ContainsAny(secret.File, "*?[]{}") {
				globs = append(globs, filepath.ToSlash(secret.File))
			}
		}
	}
	slices.Sort(globs)
	return globs
}

// withPaths returns a copy of settings whose list at key has paths too, and where their links lead.
func withPaths(settings map[string]any, key string, paths []string) map[string]any {
	if len(paths) == 0 {
		return settings
	}
	list, _ := settings[key].([]any)
	list = slices.Clone(list)
	for _, path := range paths {
		list = append(list, path)
		if real, err := filepath.EvalSymlinks(path); err == nil && real != path {
			list = append(list, real)
		}
	}
	extended := map[string]any{}
	maps.Copy(extended, settings)
	extended[key] = list
	return extended
}
