package config

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// What a 32-bit WebAssembly memory can be: from one page to all of its addresses.
const (
	minMemory Size = 64 << 10
	maxMemory Size = 4 << 30
)

// The values of an entry's order.
const (
	orderAll     = "all"
	orderSession = "session"
)

// EffectiveName returns the entry's name, or else the base name of its module or script.
func (h *Hook) EffectiveName() string {
	if h.Name == "" && len(h.Command) > 0 {
		return commandName(h.Command)
	}
	if h.Name != "" || h.Module == "" {
		return h.Name
	}
	base := path.Base(strings.ReplaceAll(strings.TrimPrefix(h.Module, BuiltinPrefix), `\`, "/"))
	return cmp.Or(strings.TrimSuffix(base, ".wasm"), base)
}

// Check finds the faults that show without the module. It refuses a command, which only a file can have.
func (h *Hook) Check() error {
	if h.Command != nil {
		return at("command", "command is only for agent.toml, since it runs a program on this machine: give a module")
	}
	if h.Module == "" {
		return at("module", `module is missing: add one, such as module = "hook.wasm" or module = "builtin:guard"`)
	}
	return h.checkKeys()
}

func (h *Hook) checkKeys() error {
	name := h.EffectiveName()
	if name == "" || utf8.RuneCountInString(name) > maxNameRunes || strings.ContainsFunc(name, unprintable) {
		return at("name", "a name needs 1 to %d printable characters: set name to a short one", maxNameRunes)
	}
	if _, err := h.events(); err != nil {
		return under(err, "events")
	}
	if h.Mode != "" && h.Mode != abi.Enforce && h.Mode != abi.Observe {
		return under(Unknown("mode", string(h.Mode), []string{string(abi.Enforce), string(abi.Observe)}), "mode")
	}
	if orders := []string{orderAll, orderSession}; h.Order != "" && !slices.Contains(orders, h.Order) {
		return under(Unknown("order", h.Order, orders), "order")
	}
	if h.OnFailure != "" && h.OnFailure != abi.Block && h.OnFailure != abi.Pass {
		return under(Unknown("on_failure", string(h.OnFailure), []string{string(abi.Block), string(abi.Pass)}), "on_failure")
	}
	if pin, err := hex.DecodeString(h.Pin()); h.SHA256 != "" && (err != nil || len(pin) != 32) {
		return at("sha256", "sha256 must be 64 hexadecimal digits: agent inspect prints a module's")
	}
	if _, err := json.Marshal(h.Config); err != nil {
		return at("config", "config holds a value that JSON cannot carry, such as nan or inf: change it")
	}
	escapes := checkEscapes(map[string]any{
		"module": h.Module, "matcher": h.Matcher, "when": h.When, "config": h.Config,
		"grant": map[string]any{"read": h.Grant.Read, "run": h.Grant.Run},
	})
	return cmp.Or(escapes, Limits{Memory: h.Memory}.Check(), h.checkParts())
}

// checkParts has the engine check one part at a time, to learn which line is at fault.
func (h *Hook) checkParts() error {
	check := func(part engine.Hook, path ...string) error { return under(part.Check(), path...) }
	err := check(engine.Hook{Matcher: h.Matcher}, "matcher")
	for _, field := range slices.Sorted(maps.Keys(h.When)) {
		err = cmp.Or(err, check(engine.Hook{When: Globs{field: h.When[field]}}, "when", field),
			under(checkField(field), "when", field))
	}
	// Where a secret comes from is for a file, or a server, to check.
	secrets := map[string]engine.Secret{}
	for name := range h.Grant.Secrets {
		secrets[name] = engine.Secret{Env: "ANY"}
	}
	return cmp.Or(err,
		check(engine.Hook{When: h.When}, "when"),
		check(engine.Hook{Grant: engine.Grant{Secrets: secrets}}, "grant", "secrets"),
		check(engine.Hook{Grant: engine.Grant{Secrets: secrets, HTTP: h.Grant.HTTP}}, "grant", "http"),
		check(engine.Hook{Grant: engine.Grant{Read: h.Grant.Read}}, "grant", "read"),
		check(engine.Hook{Grant: engine.Grant{Run: h.Grant.Run}}, "grant", "run"),
	)
}

// Check refuses a limit that no guest could have.
func (l Limits) Check() error {
	if l.Memory != 0 && (l.Memory < minMemory || l.Memory > maxMemory) {
		return at("memory", `memory is %s, and must be from %s to %s: write one such as "128MiB"`,
			l.Memory, minMemory, maxMemory)
	}
	return nil
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

// Pin returns the digest that the module must have, in lower-case hex, or "".
func (h *Hook) Pin() string { return strings.TrimPrefix(strings.ToLower(h.SHA256), "sha256:") }

// EventNames lists the events that an entry can name.
func EventNames() (names []string) {
	for _, spec := range abi.Events() {
		names = append(names, string(spec.Name))
	}
	return names
}

func (h *Hook) events() ([]abi.EventName, error) {
	if h.Events != nil && len(h.Events) == 0 {
		return nil, errors.New(`events is empty, so the hook would never run: name some, such as ["PreToolUse"]`)
	}
	var events []abi.EventName
	for _, name := range h.Events {
		spec, ok := abi.LookupEvent(name)
		if !ok {
			return nil, Unknown("event", name, EventNames())
		}
		if !slices.Contains(events, spec.Name) {
			events = append(events, spec.Name)
		}
	}
	return events, nil
}

func eventFields() []string {
	fields := abi.CommonFields()
	for _, spec := range abi.Events() {
		fields = append(fields, spec.Fields...)
	}
	return fields
}

// checkField lets through fields of the caller's own, but not a slip for one of ours, with which
// the hook would never run.
func checkField(field string) error {
	fields := eventFields()
	top, _, _ := strings.Cut(field, ".")
	if len(top) > 5 && !slices.Contains(fields, top) && nearest(top, fields) != "" {
		return Unknown("event field", top, fields)
	}
	return nil
}

// Resolve checks the entry against its module, and returns the hook with the manifest's
// defaults filled in. The caller completes its identity.
func (h *Hook) Resolve(module Module) (engine.Hook, error) {
	if err := h.Check(); err != nil {
		return engine.Hook{}, err
	}
	hook, err := h.Build(module)
	if err != nil {
		return engine.Hook{}, err
	}
	return hook, findNeverFires(&hook).refusal
}

// Build is [Hook.Resolve] for an entry that was accepted earlier. It leaves out the checks that a
// later version may have made stricter.
func (h *Hook) Build(module Module) (engine.Hook, error) {
	if h.SHA256 != "" && h.Pin() != module.Digest {
		return engine.Hook{}, at("sha256", "module %q does not match its sha256 pin: it is now %s; "+
			"restore the module, or review it and change the pin", h.Module, module.Digest)
	}
	filled := h.withDefaults(module.Manifest)
	events, err := filled.events()
	if err != nil {
		return engine.Hook{}, at("module", "the module's manifest has an %w", err)
	}
	if len(events) == 0 {
		return engine.Hook{}, at("events", `events is missing, and the module has no manifest that names any: `+
			`add them, such as events = ["PreToolUse"]`)
	}
	if err := checkSettings(h.Config, module.Manifest.ConfigSchema); err != nil {
		return engine.Hook{}, under(err, "config")
	}
	return engine.Hook{
		Name: h.EffectiveName(), Load: module.Load, SHA256: module.Digest, Entry: module.Entry, Function: h.Function,
		Events: h.impliedEvents(events), Matcher: filled.Matcher, When: h.When,
		Mode: cmp.Or(filled.Mode, abi.Enforce), OnFailure: h.OnFailure, BySession: h.Order == orderSession,
		Timeout:      cmp.Or(time.Duration(h.Timeout), engine.DefaultTimeout),
		RunTimeout:   time.Duration(h.RunTimeout),
		ModelTimeout: cmp.Or(time.Duration(h.ModelTimeout), engine.DefaultModelTimeout),
		Memory:       cmp.Or(int64(h.Memory), engine.DefaultMemory),
		Fuel:         cmp.Or(int64(h.Fuel), engine.DefaultFuel),
		Config:       h.Config, Grant: h.Grant, Unconfined: h.Sandbox != nil && !*h.Sandbox, WarmUp: h.WarmUp,
		Overridable: h.Overridable != nil && *h.Overridable,
	}, nil
}

func (h *Hook) withDefaults(manifest abi.Manifest) *Hook {
	filled := *h
	if h.Events == nil && len(manifest.Events) > 0 {
		filled.Events = manifest.Events
	}
	filled.Matcher = cmp.Or(h.Matcher, manifest.Matcher)
	filled.Mode = cmp.Or(h.Mode, manifest.Mode)
	return &filled
}

// Refusing returns the broken hook that stands in for an entry that cannot run. It has what the
// entry says about its events, valid or not: the engine decides from that what it refuses.
func (h *Hook) Refusing(manifest abi.Manifest, cause error) engine.Hook {
	filled := h.withDefaults(manifest)
	hook := engine.Hook{
		Name: h.EffectiveName(), Broken: cause, Mode: filled.Mode, Matcher: filled.Matcher, When: maps.Clone(h.When),
	}
	hook.Events, _ = filled.events()
	if checkEscapes(hook.Matcher) != nil {
		hook.Matcher = ""
	}
	maps.DeleteFunc(hook.When, func(field, glob string) bool {
		atFault := slices.Equal(pathOf(cause), []string{"when", field})
		return atFault || cmp.Or(checkField(field), checkEscapes(glob)) != nil
	})
	return hook
}

// Clamp lowers the hook's limits to those that l sets.
func (l Limits) Clamp(hook *engine.Hook) {
	hook.Timeout = min(hook.Timeout, cmp.Or(time.Duration(l.Timeout), hook.Timeout))
	hook.Memory = min(hook.Memory, cmp.Or(int64(l.Memory), hook.Memory))
	hook.Fuel = min(hook.Fuel, cmp.Or(int64(l.Fuel), hook.Fuel))
}

// DescribeGrant lists what a grant gives, one phrase for each, in words for people.
func DescribeGrant(grant engine.Grant) []string {
	var phrases []string
	for _, url := range grant.HTTP {
		phrases = append(phrases, "http "+url)
	}
	for _, path := range grant.Read {
		phrases = append(phrases, "read "+path)
	}
	for _, name := range slices.Sorted(maps.Keys(grant.Run)) {
		phrases = append(phrases, fmt.Sprintf("run %s %q", name, grant.Run[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(grant.Secrets)) {
		secret := grant.Secrets[name]
		phrases = append(phrases, fmt.Sprintf("secret %s from %s", name, cmp.Or(secret.File, "$"+secret.Env)))
	}
	switches := abi.Grants{State: grant.State, Model: grant.Model, Approve: grant.Approve, Rewrite: grant.Rewrite}
	return append(phrases, GrantKinds(switches)...)
}

// GrantKinds lists the keys that g sets.
func GrantKinds(g abi.Grants) (kinds []string) {
	add := func(kind string, granted bool) {
		if granted {
			kinds = append(kinds, kind)
		}
	}
	add("http", len(g.HTTP) > 0)
	add("read", len(g.Read) > 0)
	add("run", len(g.Run) > 0)
	add("secrets", len(g.Secrets) > 0)
	add("state", g.State)
	add("model", g.Model)
	add("approve", g.Approve)
	add("rewrite", g.Rewrite)
	return kinds
}
