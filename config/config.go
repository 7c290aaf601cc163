package config

import (
	"errors"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// Config is everything that applies to one session. It does not change once it is loaded.
type Config struct {
	// ProjectDir is where relative grants and commands start.
	ProjectDir    string
	MaxStopBlocks int
	// Model is the model to use when the caller names none, or "".
	Model string
	// Ceiling bounds a project's hooks.
	Ceiling Limits
	// Sandbox is what the files' [sandbox] tables add up to. See [Config.Bounds].
	Sandbox engine.Sandbox
	// Reports are the servers that get each decision, in the order of their files.
	Reports []Reporting
	// Files and Entries are in the order in which hooks run.
	Files   []*File
	Entries []*Entry
	// Warnings are about hooks that may never run, and do not stop a start.
	Warnings []string

	// options, inputs and loaded say how, from what and when it was made.
	options Options
	inputs  map[string]Input
	loaded  time.Time
	watch   watch
	// modules are the modules and scripts that entries name.
	modules []string
	trust   *trustRecord

	organisation organisation
}

// Scope says how a file came to be read, and so whether it needs trust.
type Scope string

// The scopes.
const (
	// OrganisationScope is that of [OrganisationFile], which loads first and which nothing loosens.
	OrganisationScope Scope = "organisation"

	UserScope    Scope = "user"
	ProjectScope Scope = "project"
	NamedScope   Scope = "named" // by --config or AGENT_CONFIG
)

// File is one source of entries.
type File struct {
	Path  string
	Scope Scope
	// SetAside says that the user chose never to load this project's files.
	SetAside bool
	// Claims are the parts of a project's file that trust covers.
	Claims []*Claim
	// Err is a fault outside the file's entries.
	Err error
	// Document is what an agent.toml says, if it has parsed.
	Document *Document
	// Included is nil unless another file includes this one.
	Included *Inclusion
	// Pins are the bundles and modules from elsewhere that the file names, unless it is in a bundle.
	Pins []Pin
}

// Entry is one configured hook.
type Entry struct {
	File *File
	// Module, Source and Overridable are the entry's keys of those names.
	Module, Source string
	Overridable    *bool
	// Command describes a hook from Letta Code's settings, which is not confined.
	Command string
	// Hook is ready for the engine. If the entry cannot run, Hook.Broken says why, and Hook
	// fails the events that the entry would have judged.
	Hook     engine.Hook
	Manifest abi.Manifest
	// Trusted is false for a project's entry that the user has not approved, whether it runs or not.
	Trusted bool

	// digest covers all that the entry says, and its module.
	digest string
	// interim marks the new version of an entry whose old one is kept.
	interim   bool
	line      func(path ...string) int
	secretEnv []string
}

// Line returns where the entry starts in its file, or zero.
func (e *Entry) Line() int {
	if e.line == nil {
		return 0
	}
	return e.line()
}

// Problem places err at the entry.
func (e *Entry) Problem(err error) error {
	problem := &Problem{File: e.File.Name(), Hook: e.Hook.Name, Err: err}
	if e.line != nil {
		problem.Line = e.line(pathOf(err)...)
	}
	return problem
}

// Hooks returns the entries' hooks, with a refusing one for each entry or file that cannot run.
func (c *Config) Hooks() []engine.Hook {
	hooks := make([]engine.Hook, len(c.Entries))
	for i, entry := range c.Entries {
		hooks[i] = c.withOwnFiles(entry)
		hooks[i].Explain = entry.Problem
		hooks[i].Binding = entry.File.Scope == OrganisationScope
		if entry.File.Scope == OrganisationScope && entry.Hook.Command != nil {
			hooks[i].Launch.Bounds = c.organisationsBounds()
		}
	}
	ShareGuardRules(hooks)
	return hooks
}

// Problems lists everything that should stop a start.
func (c *Config) Problems() []error {
	var problems []error
	for _, file := range c.Files {
		problems = append(problems, file.Err)
		for _, entry := range c.Entries {
			if entry.File == file && !errors.Is(entry.Hook.Broken, file.Err) {
				problems = append(problems, entry.Hook.Broken)
			}
		}
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// Changed reports whether loading again could give another result. It costs one stat call for
// each file and module, and is safe for concurrent use.
func (c *Config) Changed() bool { return c.watch.racy || c.watch.moved() }

// SameHooks reports whether an engine that was made for c would also serve other.
func (c *Config) SameHooks(other *Config) bool {
	return slices.EqualFunc(c.Entries, other.Entries, func(a, b *Entry) bool {
		if x, y := a.Hook.Broken, b.Hook.Broken; (x == nil) != (y == nil) || x != nil && x.Error() != y.Error() {
			return false
		}
		return a.Hook.ID() == b.Hook.ID() && a.digest == b.digest && a.Trusted == b.Trusted
	}) && c.Ceiling == other.Ceiling && c.ProjectDir == other.ProjectDir && c.Model == other.Model &&
		slices.Equal(c.Reports, other.Reports) && c.organisation.digest == other.organisation.digest &&
		len(c.Sandbox.Widened(other.Sandbox))+len(other.Sandbox.Widened(c.Sandbox)) == 0
}

// SecretEnv names the variables that hold hooks' secrets. A trusted entry counts even while it is broken.
func (c *Config) SecretEnv() []string {
	var names []string
	for _, entry := range c.Entries {
		names = append(names, entry.secretEnv...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
