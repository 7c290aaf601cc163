package config

import (
	"errors"
	"slices"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// fixedSandbox is the organisation's [sandbox] table.
type fixedSandbox struct {
	bounds engine.Sandbox
	// required says that it has any key, so that commands must be confined.
	required bool
	// allReads and allWrites say that it has that key, whose list is then the whole list.
	allReads, allWrites bool
}

func (s *fixedSandbox) note(table Sandbox) {
	s.allReads = s.allReads || table.Read != nil
	s.allWrites = s.allWrites || table.Write != nil
	s.required = s.required || s.allReads || s.allWrites || table.Hide != nil || table.Network != nil
}

// RequiresSandbox reports whether the organisation has commands confined, whatever a flag says.
func (c *Config) RequiresSandbox() bool { return c.organisation.sandbox.required }

// Narrow returns bounds without what the organisation's [sandbox] forbids. Links are followed as they
// now stand, so call it for each command.
func (c *Config) Narrow(bounds engine.Sandbox) engine.Sandbox {
	fixed := &c.organisation.sandbox
	if !fixed.required {
		return bounds
	}
	bounds.Read = fixed.allowed(bounds.Read, fixed.bounds.Read, fixed.allReads)
	bounds.Write = fixed.allowed(bounds.Write, fixed.bounds.Write, fixed.allWrites)
	bounds.Off = false
	bounds.NoNetwork = bounds.NoNetwork || fixed.bounds.NoNetwork
	return bounds
}

// allowed returns those of paths that are the organisation's own, or that a later file may add.
func (s *fixedSandbox) allowed(paths, own []string, complete bool) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return !slices.Contains(own, path) && (complete || s.hides(path))
	})
}

func (s *fixedSandbox) hides(path string) bool {
	real := project.Resolve("", path)
	return slices.ContainsFunc(s.bounds.Hide, func(hidden string) bool {
		_, inside := project.Within(project.Resolve("", hidden), real)
		return inside
	})
}

// confineEntry keeps the commands of a later file's hook within the organisation's [sandbox].
func (l *loader) confineEntry(entry *Entry) {
	hook, fixed := &entry.Hook, &l.config.organisation.sandbox
	if hook.Unconfined && fixed.required {
		hook.Unconfined = false
		l.warn(entry.Problem(errors.New("its commands are confined, since the organisation's policy has a [sandbox]")))
	}
	if hook.Command != nil && fixed.required {
		paths := make([]string, len(hook.Grant.Read))
		for i, path := range hook.Grant.Read {
			paths[i] = resolve(l.config.ProjectDir, path, l.Getenv)
		}
		hook.Grant.Read = fixed.allowed(paths, fixed.bounds.Read, fixed.allReads)
	}
}

// organisationsBounds are those of the organisation's programs. A later file that hid their data, or
// closed their network, could change their verdicts.
func (c *Config) organisationsBounds() *engine.Sandbox {
	own := engine.Sandbox{Read: []string{rootonly.PolicyDir()}}
	return new(c.organisation.sandbox.bounds.With(own))
}
