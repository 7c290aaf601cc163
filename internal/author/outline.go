package author

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

// Part is a hook, or a file's settings, for someone who has to decide on it. Its words are those of
// whoever wrote the policy.
type Part struct {
	// Hook is "" for settings.
	Hook string `json:"hook,omitempty"`
	// Source is that of the file's hooks.
	Source string `json:"-"`
	Facts  []Fact `json:"facts"`
}

// Fact is one line about a [Part].
type Fact struct {
	Label string `json:"label"`
	Value string `json:"value"`
	// Right marks what lets the policy reach outside the Wasm sandbox, or do more than judge.
	Right bool `json:"right,omitempty"`
}

// Outline describes all of a policy that is in force.
func Outline(policy *config.Config) []Part {
	parts := []Part{}
	for _, file := range policy.Files {
		if file.Document == nil || file.Err != nil {
			continue
		}
		if settings := outlineSettings(file); len(settings.Facts) > 0 {
			parts = append(parts, settings)
		}
	}
	for _, entry := range policy.Entries {
		if entry.Hook.Broken == nil {
			parts = append(parts, outlineHook(entry))
		}
	}
	return parts
}

// CountRights counts the facts that are rights.
func CountRights(facts []Fact) (count int) {
	for _, fact := range facts {
		if fact.Right {
			count++
		}
	}
	return count
}

// add leaves out a value that is its type's zero.
func (p *Part) add(label string, value any) {
	if text := fmt.Sprint(value); !slices.Contains([]string{"", "0", "0s", "0B"}, text) {
		p.Facts = append(p.Facts, Fact{Label: label, Value: text})
	}
}

func (p *Part) addRights(label string, values ...string) {
	for _, value := range values {
		p.Facts = append(p.Facts, Fact{Label: label, Value: value, Right: true})
	}
}

// addLimit leaves out a limit that has its default.
func addLimit[T comparable](p *Part, label string, value, byDefault T) {
	if value != byDefault {
		p.add(label, value)
	}
}

func outlineSettings(file *config.File) Part {
	p, document := Part{Source: file.Source()}, file.Document
	if document.MaxStopBlocks != nil {
		p.Facts = append(p.Facts, Fact{Label: "max_stop_blocks", Value: fmt.Sprint(*document.MaxStopBlocks)})
	}
	p.add("model", document.Model)
	p.add("ceiling.timeout", document.Ceiling.Timeout)
	p.add("ceiling.memory", document.Ceiling.Memory)
	p.add("ceiling.fuel", document.Ceiling.Fuel)
	for _, path := range document.Sandbox.Hide {
		p.add("sandbox.hide", path)
	}
	if network := document.Sandbox.Network; network != nil {
		p.Facts = append(p.Facts, Fact{Label: "sandbox.network", Value: fmt.Sprint(*network), Right: *network})
	}
	p.addRights("sandbox.read", document.Sandbox.Read...)
	p.addRights("sandbox.write", document.Sandbox.Write...)
	if report := document.Report; report != nil {
		p.addRights("report", fmt.Sprintf("every decision goes to %s, with the token in %s",
			report.Server, cmp.Or(report.TokenFile, config.TokenVariable)))
	}
	return p
}

func outlineHook(entry *config.Entry) Part {
	hook := &entry.Hook
	p := Part{Hook: hook.Name, Source: hook.Source}
	if strings.HasPrefix(entry.Module, config.BuiltinPrefix) {
		p.add("module", entry.Module)
	} else {
		p.add("sha256", hook.SHA256)
		p.add("version", entry.Manifest.Version)
		p.add("function", hook.Function)
	}
	p.add("events", strings.Trim(fmt.Sprint(hook.Events), "[]"))
	p.add("matcher", hook.Matcher)
	for _, field := range sortedKeys(hook.When) {
		p.add("when", fmt.Sprintf("%s = %q", field, hook.When[field]))
	}
	p.add("mode", cmp.Or(hook.Mode, abi.Enforce))
	p.add("on_failure", hook.OnFailure)
	if entry.Overridable != nil { // its default depends on whose file includes it
		p.add("overridable", *entry.Overridable)
	}
	if hook.BySession {
		p.add("order", "session")
	}
	if hook.WarmUp != nil {
		p.add("warm_up", *hook.WarmUp)
	}
	addLimit(&p, "timeout", config.Duration(hook.Timeout), config.Duration(engine.DefaultTimeout))
	p.add("run_timeout", config.Duration(hook.RunTimeout))
	addLimit(&p, "model_timeout", config.Duration(hook.ModelTimeout), config.Duration(engine.DefaultModelTimeout))
	addLimit(&p, "memory", config.Size(hook.Memory), engine.DefaultMemory)
	addLimit(&p, "fuel", config.Fuel(hook.Fuel), engine.DefaultFuel)
	for _, key := range sortedKeys(hook.Config) {
		for _, value := range itemsOf(hook.Config[key]) {
			text, _ := plainjson.Marshal(value) // it came from TOML, and has been checked
			p.add("config", key+": "+string(text))
		}
	}
	if hook.Command != nil {
		p.addRights("runs", fmt.Sprintf("%q", hook.Command))
	}
	if hook.Unconfined {
		p.addRights("sandbox", "none: its commands have all your rights")
	}
	p.addRights("grant", DescribeGranted(hook.Grant)...)
	return p
}

// itemsOf gives each item of a list its own line, so that a change shows which rule it is in.
func itemsOf(value any) []any {
	if items, isList := value.([]any); isList && len(items) > 0 {
		return items
	}
	return []any{value}
}

// Change is how one [Part] differs between two policies.
type Change struct {
	Hook string
	// How is added, removed, changed or reordered.
	How          string
	Lost, Gained []Fact
}

// Compare returns the changes from one outline to another.
func Compare(before, after []Part) (changes []Change) {
	find := func(parts []Part, part Part) int {
		return slices.IndexFunc(parts, func(other Part) bool { return other.Hook == part.Hook && other.Source == part.Source })
	}
	for _, part := range before {
		if find(after, part) < 0 {
			changes = append(changes, Change{Hook: part.Hook, How: "removed", Lost: part.Facts})
		}
	}
	furthest := 0
	for _, part := range after {
		i := find(before, part)
		if i < 0 {
			changes = append(changes, Change{Hook: part.Hook, How: "added", Gained: part.Facts})
			continue
		}
		old := before[i].Facts
		change := Change{Hook: part.Hook, How: "changed", Lost: without(old, part.Facts), Gained: without(part.Facts, old)}
		if len(change.Lost)+len(change.Gained) > 0 {
			changes = append(changes, change)
		} else if i < furthest || !slices.Equal(old, part.Facts) {
			changes = append(changes, Change{Hook: part.Hook, How: "reordered"})
		}
		furthest = max(furthest, i)
	}
	return changes
}

func without(facts, others []Fact) []Fact {
	known := map[Fact]bool{}
	for _, fact := range others {
		known[fact] = true
	}
	return slices.DeleteFunc(slices.Clone(facts), func(fact Fact) bool { return known[fact] })
}
