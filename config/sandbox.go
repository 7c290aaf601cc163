package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// maxSandboxPaths bounds each list, since every command pays for every path.
const maxSandboxPaths = 256

// Sandbox is the [sandbox] table: what commands may reach, beyond or short of the defaults.
type Sandbox struct {
	Read    []string `json:"read,omitempty" toml:"read,omitempty" jsonschema:"Paths that commands may read although they are hidden by default."`
	Write   []string `json:"write,omitempty" toml:"write,omitempty" jsonschema:"Further paths that commands may change, and sockets that they may use."`
	Hide    []string `json:"hide,omitempty" toml:"hide,omitempty" jsonschema:"Paths that commands may neither read nor change."`
	Network *bool    `json:"network,omitempty" toml:"network,omitempty" jsonschema:"Whether commands may use the network. The default is true."`
}

func (s Sandbox) check() error {
	lists := map[string][]string{"read": s.Read, "write": s.Write, "hide": s.Hide}
	for _, key := range []string{"read", "write", "hide"} {
		paths := lists[key]
		if len(paths) > maxSandboxPaths {
			return at(key, "sandbox.%s holds at most %d paths: name the folders that hold them", key, maxSandboxPaths)
		}
		for j, path := range paths {
			place := key + "." + strconv.Itoa(j)
			switch {
			case strings.TrimSpace(path) == "" || strings.ContainsFunc(path, unprintable):
				return at(place, "sandbox.%s has %.80q, which is no path: correct it, in single quotes if it has a backslash",
					key, path)
			case strings.ContainsAny(wholeFolder(path), "*?"):
				return at(place, "sandbox.%s takes paths, and %.80q is a pattern: name each file, or a folder", key, path)
			case strings.HasPrefix(path, "$"):
				return at(place, "sandbox.%s does not expand the variable in %.80q: write ~ or the whole path", key, path)
			}
		}
	}
	return nil
}

// wholeFolder drops an ending that means all that is in a folder, which its path means too.
func wholeFolder(path string) string {
	if strings.HasSuffix(path, "/*") || strings.HasSuffix(path, "/**") {
		return strings.TrimRight(path, "*")
	}
	return path
}

// applySandbox adds a file's table. allowed is asked for each part that widens what commands reach.
func (l *loader) applySandbox(file *File, table Sandbox, allowed func(key string, value any) bool) (err error) {
	// A user's file serves every project, and a project's may lie in a subfolder.
	base := l.config.ProjectDir
	if file.Scope == ProjectScope {
		base = filepath.Dir(file.chain()[0].Path)
	}
	paths := func(key string, written []string) (found []string) {
		if file.Scope == OrganisationScope {
			written = inAccountsHome(written, key == "hide" && dirs.Home(l.Getenv) != "")
		}
		for _, path := range written {
			if strings.HasPrefix(expandHome(path, l.Getenv), "~") {
				err = at("sandbox."+key, "sandbox.%s: cannot expand %.80q: set HOME, or write the whole path", key, path)
				continue
			}
			found = append(found, resolve(base, wholeFolder(path), l.Getenv))
		}
		return found
	}
	more := engine.Sandbox{Hide: paths("hide", table.Hide), NoNetwork: table.Network != nil && !*table.Network}
	if len(table.Read) > 0 && allowed("sandbox.read", table.Read) {
		more.Read = paths("read", table.Read)
	}
	if len(table.Write) > 0 && allowed("sandbox.write", table.Write) {
		more.Write = paths("write", table.Write)
	}
	bounds := l.config.Sandbox
	if table.Network != nil && *table.Network && bounds.NoNetwork && allowed("sandbox.network", true) {
		bounds.NoNetwork = false
	}
	bounds = bounds.With(more)
	if file.Scope == OrganisationScope {
		l.config.organisation.sandbox.note(table)
		l.config.organisation.sandbox.bounds = bounds
	}
	l.config.Sandbox = l.config.Narrow(bounds)
	for _, key := range l.config.Sandbox.Widened(bounds) {
		l.warn(&Problem{File: file.Path, Err: fmt.Errorf("sandbox.%s applies only within the organisation's [sandbox]", key)})
	}
	return err
}

// Bounds returns what commands may reach under c. They cannot read the files of hooks' secrets.
func (c *Config) Bounds() engine.Sandbox {
	bounds := c.Sandbox.With(engine.Sandbox{})
	bounds.Project = c.ProjectDir
	bounds.Hide = append(bounds.Hide, c.secretFiles()...)
	slices.Sort(bounds.Hide)
	return c.Narrow(bounds)
}

// widenings names what next lets commands and hooks reach that c does not.
func (c *Config) widenings(next *Config) (names []string) {
	for _, key := range c.Sandbox.Widened(next.Sandbox) {
		names = append(names, "sandbox."+key)
	}
	for _, entry := range next.Entries {
		isEarlier := func(old *Entry) bool { return old.Hook.ID() == entry.Hook.ID() && old.Hook.Broken == nil }
		// One that has changed is named among the losses already.
		if c.lacksUnconfined(entry) && !slices.ContainsFunc(c.Entries, isEarlier) {
			names = append(names, fmt.Sprintf("its sandbox without the new hook %q", entry.Hook.Name))
		}
	}
	return names
}

// lacksUnconfined reports whether entry is new to c, and runs a program or reaches what a confined command cannot.
func (c *Config) lacksUnconfined(entry *Entry) bool {
	hook := &entry.Hook
	escapes := hook.Unconfined || hook.Command != nil || entry.Command != "" ||
		len(hook.Grant.Read) > 0 || len(hook.Grant.Secrets) > 0
	return escapes && hook.Broken == nil && !slices.ContainsFunc(c.Entries, func(old *Entry) bool {
		return old.Hook.ID() == hook.ID() && old.digest == entry.digest && old.Hook.Broken == nil
	})
}
