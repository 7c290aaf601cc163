package config

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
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

// withOwnFiles returns an entry's hook. builtin:paths is told which files are ours, and it and
// builtin:guard which files hold hooks' secrets, and where the links in their own paths lead.
func (c *Config) withOwnFiles(entry *Entry) engine.Hook {
	hook := entry.Hook
	if entry.Module == BuiltinPrefix+"paths" {
		hook.Config = withPaths(hook.Config, "modules", slices.Concat(c.modules, c.ownFolders(), c.organisationsFolder()))
	}
	if entry.Module == BuiltinPrefix+"paths" || entry.Module == BuiltinPrefix+"guard" {
		for _, key := range []string{"allow", "allow_read", "read_only", "disposable", "secret_files", "not_secret"} {
			isOrganisations, permits := entry.File.Scope == OrganisationScope, key != "read_only" && key != "secret_files"
			if isOrganisations {
				hook.Config = withAccountsHome(hook.Config, key, permits)
			}
			hook.Config = withPaths(hook.Config, key, c.linked(hook.Config[key], isOrganisations && permits))
		}
		hook.Config = withPaths(hook.Config, "secret_files", c.secretGlobs())
	}
	return hook
}

// ownFolders are those of the user's configuration, data and cache, wherever variables put them.
// Of a folder that holds the project, only the database is ours.
func (c *Config) ownFolders() (own []string) {
	if c.options.Getenv == nil {
		return nil
	}
	found, err := dirs.Find(c.options.Getenv)
	if err != nil {
		return nil
	}
	for _, dir := range slices.Compact([]string{found.Config, found.Data, found.Cache}) {
		relative, _ := filepath.Rel(project.Resolve("", dir), project.Resolve("", c.ProjectDir))
		if filepath.IsLocal(relative) {
			dir = filepath.Join(dir, "agent.db")
		}
		own = append(own, dir)
	}
	return own
}

// linked returns the globs of a list that start outside the project and lead through a link, with
// that link resolved. Hooks compare them with resolved paths: on macOS, /tmp is /private/tmp.
// onlyRoots leaves out the links that a user could have made.
func (c *Config) linked(list any, onlyRoots bool) (globs []string) {
	items, _ := list.([]any)
	for _, item := range items {
		glob, _ := item.(string)
		if c.options.Getenv != nil {
			glob = filepath.ToSlash(expandHome(glob, c.options.Getenv))
		}
		if !filepath.IsAbs(glob) && !strings.HasPrefix(glob, "../") {
			continue
		}
		base, rest := doublestar.SplitPattern(glob + "/*")
		written := resolve(c.ProjectDir, base, func(string) string { return "" })
		real := project.Resolve("", written)
		if real != written && onlyRoots && rootonly.CheckWay(written) != nil {
			continue
		}
		if real != written && !strings.ContainsAny(real, "*?[]{}") {
			globs = append(globs, path.Join(filepath.ToSlash(real), strings.TrimSuffix(rest, "*")))
		}
	}
	return globs
}

// secretFiles lists the files of hooks' secrets, and of the tokens for reports.
func (c *Config) secretFiles() (paths []string) {
	for _, entry := range c.Entries {
		for _, secret := range entry.Hook.Grant.Secrets {
			paths = append(paths, secret.File)
		}
	}
	for _, report := range c.Reports {
		paths = append(paths, report.Token.File)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// secretGlobs returns a glob for each.
func (c *Config) secretGlobs() (globs []string) {
	for _, path := range c.secretFiles() {
		if !strings.ContainsAny(path, "*?[]{}") {
			globs = append(globs, filepath.ToSlash(path))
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
	for _, file := range paths {
		list = append(list, file)
		if real, err := filepath.EvalSymlinks(file); err == nil && real != file {
			list = append(list, real)
		}
	}
	extended := map[string]any{}
	maps.Copy(extended, settings)
	extended[key] = list
	return extended
}
