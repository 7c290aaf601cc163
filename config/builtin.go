package config

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// What two standard hooks need follows from the configuration, so nobody has to write it twice.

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

// withModules returns an entry's hook. If that is builtin:paths, it is told which files are hooks.
func (c *Config) withModules(entry *Entry) engine.Hook {
	hook := entry.Hook
	if entry.Module != BuiltinPrefix+"paths" {
		return hook
	}
	modules, _ := hook.Config["modules"].([]any)
	modules = slices.Clone(modules)
	for _, path := range c.modules {
		modules = append(modules, path)
		if real, err := filepath.EvalSymlinks(path); err == nil && real != path {
			modules = append(modules, real)
		}
	}
	if len(modules) > 0 {
		hook.Config = map[string]any{}
		maps.Copy(hook.Config, entry.Hook.Config)
		hook.Config["modules"] = modules
	}
	return hook
}
