package server

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

// storedHook makes the hook for a stored entry. A PUT accepted that entry, so if it fails a check
// that is newer, it still runs: nobody is there to repair it before the next event.
func (t *tenant) storedHook(row store.TenantHook, stored *store.Policy, ceiling *Ceiling) engine.Hook {
	var entry config.Hook
	decodeErr := config.DecodeJSON(row.Entry, &entry)
	build := func(module config.Module) (engine.Hook, error) {
		hook, refusal := entry.Resolve(module)
		if refusal == nil {
			return hook, nil
		}
		t.server.log.Warn("a stored hook would now be refused", "tenant", stored.Name, "hook", row.Name, "error", refusal)
		hook, err := entry.Build(module)
		hook.Matcher = withoutPermissionRules(hook.Matcher)
		return hook, err
	}
	hook, manifest, err := t.resolve(&entry, build, stored, ceiling)
	if err := cmp.Or(decodeErr, err); err != nil {
		hook = entry.Refusing(manifest, err) // as after the operator has taken back a grant
	}
	hook.Name, hook.Tenant, hook.Source = row.Name, t.id, tenantSource
	return hook
}

// withoutPermissionRules replaces each alternative such as "Bash(git *)", which matches no tool and
// which the engine refuses, with one that matches none and which it accepts.
func withoutPermissionRules(matcher string) string {
	var kept []string
	alternative := ""
	for part := range strings.SplitSeq(matcher, "|") {
		alternative += part
		if strings.Count(alternative, "(") > strings.Count(alternative, ")") {
			alternative += "|" // inside a group
			continue
		}
		if strings.Contains(alternative, "(") && (&engine.Hook{Matcher: alternative}).Check() != nil {
			alternative = `[^\s\S]`
		}
		kept = append(kept, alternative)
		alternative = ""
	}
	if alternative != "" {
		return matcher // its parentheses are not all groups
	}
	return strings.Join(kept, "|")
}

// warningsFor says which parts of an entry may never apply, or else why a PUT would refuse it.
func (t *tenant) warningsFor(entry *config.Hook, stored *store.Policy) (warnings []string) {
	module, moduleErr := t.module(entry.Module, stored)
	hook, err := entry.Resolve(module)
	found := config.Warnings(&hook)
	if err := cmp.Or(moduleErr, err); err != nil {
		found = []error{err}
	}
	for _, warning := range found {
		warnings = append(warnings, fmt.Sprintf("hook %q: %v", entry.Name, warning))
	}
	return warnings
}
