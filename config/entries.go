package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

var errOnlyComments = errors.New("the file has only comments: if you mean no hooks, write hook = []")

// loadTOML adds one agent.toml.
func (l *loader) loadTOML(path string, scope Scope) {
	if l.includes.has(path) {
		return // an earlier file has brought it in, with no fewer rights
	}
	before := len(l.config.Files)
	if file, text := l.open(path, scope); file != nil {
		l.loadText(file, text)
	}
	if found := l.config.Files[before:]; scope != NamedScope && (len(found) == 0 || !found[0].SetAside) {
		l.findMisplaced(filepath.Dir(path), scope, len(found) > 0)
	}
}

// loadText adds what a file includes, and then its own settings and hooks.
func (l *loader) loadText(file *File, text string) {
	path := file.Name()
	if strings.TrimSpace(text) == "" && path != os.DevNull {
		if input, isInput := l.config.inputs[path]; isInput {
			input.Empty = true
			l.config.inputs[path] = input
		}
		l.refuseAll(file, &Problem{File: path, Err: errEmpty})
		return
	}
	document, err := parse(path, text)
	if err != nil {
		l.refuseAll(file, err)
		return
	}
	if document.blank && path != os.DevNull {
		l.warn(&Problem{File: path, Err: errOnlyComments})
	}
	file.Document = &document.Document
	l.loadIncludes(file, document)
	if err := l.applySettings(file, document); err != nil {
		file.Err = &Problem{File: path, Line: document.lines().of(pathOf(err)), Err: err}
	}
	names := map[string]bool{}
	for i := range document.Hooks {
		entry := l.entry(file, document, i)
		if name := entry.Hook.Name; names[name] || (&Hook{Name: name, Module: name}).Check() != nil {
			entry.Hook.Name = fmt.Sprint("hook at line ", entry.Line(), " #", i+1) // only a broken entry's name is unusable
		}
		names[entry.Hook.Name] = true
		if entry.Hook.Broken == nil {
			for _, warning := range Warnings(&entry.Hook) {
				l.warn(entry.Problem(warning))
			}
		}
		l.config.Entries = append(l.config.Entries, entry)
	}
}

func (l *loader) applySettings(file *File, document *parsed) error {
	if document.Ceiling != (Limits{}) {
		if file.Scope == ProjectScope {
			return at("ceiling", "a project cannot set its own ceiling: move it to the user's %s", FileName)
		}
		l.config.Ceiling = document.Ceiling
	}
	var refusal error
	allowed := func(key string, value any) bool {
		what := fmt.Sprintf("%s = %#v", key, value)
		if paths, isList := value.([]string); isList {
			what = fmt.Sprintf("%s = %q", key, paths)
		}
		if l.claim(file, &Claim{What: what, Needs: []string{"sets " + key}}, what) {
			return true
		}
		refusal = cmp.Or(refusal, under(l.untrusted("the project sets "+key), strings.Split(key, ".")...))
		return false
	}
	if blocks := document.MaxStopBlocks; blocks != nil && allowed("max_stop_blocks", *blocks) {
		l.config.MaxStopBlocks = *blocks
	}
	if document.Model != "" && allowed("model", document.Model) {
		l.config.Model = document.Model
	}
	err := l.applySandbox(file, document.Sandbox, allowed)
	err = cmp.Or(err, l.applyReport(file, document.Report, allowed))
	return cmp.Or(err, refusal)
}

func (l *loader) entry(file *File, document *parsed, i int) *Entry {
	spec := &document.Hooks[i]
	entry := &Entry{
		File: file, Module: spec.Module, Source: spec.Source, Overridable: spec.Overridable,
		Hook: engine.Hook{Name: spec.EffectiveName()}, Trusted: file.Scope != ProjectScope,
		line: func(path ...string) int { return document.hookLine(i, path...) },
	}
	hook, module, err := l.resolve(entry, spec, document.faults[i])
	if err == nil && file.bundle() != nil {
		err = spec.checkPortable(hook.Command)
	}
	if err == nil {
		if spec.Overridable == nil {
			hook.Overridable = file.Scope != OrganisationScope && !l.ForServer
		}
		err = l.admit(entry, spec, hook)
	}
	if document.faults[i] == nil {
		l.notePin(file, spec)
	}
	if err != nil {
		if spec.SHA256 != "" && spec.Pin() != module.Digest {
			module.Manifest = abi.Manifest{} // another module's word on what the pinned one judges
		}
		entry.Hook = spec.Refusing(module.Manifest, entry.Problem(err))
	}
	entry.Hook.Source = file.Source()
	for _, secret := range spec.Grant.Secrets {
		if entry.Trusted && secret.Env != "" {
			entry.secretEnv = append(entry.secretEnv, secret.Env)
		}
	}
	return entry
}

// resolve makes the hook of an entry that has no fault so far, and reads its module in any case.
func (l *loader) resolve(entry *Entry, spec *Hook, fault error) (hook engine.Hook, module Module, err error) {
	if spec.Command != nil && fault == nil {
		hook, err = l.command(entry, spec)
		return hook, module, err
	}
	module, err = l.module(entry.File, spec, fault == nil)
	entry.Manifest, entry.digest = module.Manifest, digestOf(spec, module.Digest)
	err = cmp.Or(fault, under(err, "module"))
	if err == nil {
		hook, err = spec.Resolve(module)
	}
	return hook, module, err
}

// module reads an entry's module. Only a sound entry's source is followed.
func (l *loader) module(file *File, spec *Hook, sound bool) (Module, error) {
	name := spec.Module
	if builtin, ok := strings.CutPrefix(name, BuiltinPrefix); ok {
		return Builtin(builtin)
	}
	if name == "" {
		return Module{}, errors.New("module is missing")
	}
	if file.bundle() != nil {
		return l.bundledModule(file, name)
	}
	path := resolve(filepath.Dir(file.Path), name, l.Getenv)
	if module, ok := l.modules[path]; ok {
		return module, nil
	}
	l.config.modules = append(l.config.modules, path)
	if sound && spec.Source != "" && l.kept[path].Data == nil && isMissing(path) {
		return l.fetchedModule(file, spec, path)
	}
	module, err := l.readModule(path)
	if err != nil {
		return module, err
	}
	for _, known := range l.modules {
		if known.Digest == module.Digest {
			module = known // so that many links to one file keep one copy
		}
	}
	l.modules[path] = module
	l.config.inputs[path] = Input{Digest: module.Digest, Data: module.wasm}
	return module, nil
}

// admit gives the entry its hook, and holds a project's to trust and to the user's ceiling.
func (l *loader) admit(entry *Entry, spec *Hook, hook engine.Hook) (err error) {
	hook.Grant, err = l.resolveGrant(hook.Grant, entry.File.Path)
	if err != nil {
		return err
	}
	if entry.File.Scope == ProjectScope {
		claim, content := hookClaim(spec, &hook)
		if isDefault(spec, entry.Manifest) {
			claim.Needs = nil
			entry.Trusted = true
		}
		entry.Trusted = l.claim(entry.File, claim, content) || entry.Trusted
		l.config.Ceiling.Clamp(&hook)
		if !entry.Trusted {
			if len(claim.Needs) > 0 {
				return l.untrusted("it " + strings.Join(claim.Needs, ", and "))
			}
			hook.Labelled = true
			Limits{
				Timeout: cmp.Or(l.config.Ceiling.Timeout, Duration(engine.DefaultTimeout)),
				Memory:  cmp.Or(l.config.Ceiling.Memory, engine.DefaultMemory),
				Fuel:    cmp.Or(l.config.Ceiling.Fuel, engine.DefaultFuel),
			}.Clamp(&hook)
		}
	}
	entry.Hook = hook
	return nil
}

// hookClaim says what an entry asks for, and returns the content that trust in it covers.
func hookClaim(spec *Hook, hook *engine.Hook) (*Claim, any) {
	what := fmt.Sprintf("hook %q: %s (sha256 %.12s) on %s", hook.Name, spec.Module, hook.SHA256, hook.Events)
	claim := &Claim{What: what}
	if hook.Command != nil {
		claim.What = fmt.Sprintf("hook %q: command %q on %s", hook.Name, spec.Command, hook.Events)
		claim.Needs = append([]string{"runs a program"}, hook.Launch.Scripts.Describe()...)
	}
	var others []string
	for _, event := range hook.Events {
		if spec, _ := abi.LookupEvent(string(event)); !spec.Tool {
			others = append(others, string(event))
		}
	}
	if len(others) > 0 {
		claim.Needs = append(claim.Needs, "runs on "+strings.Join(others, ", "))
	}
	if grants := DescribeGrant(hook.Grant); len(grants) > 0 {
		claim.Needs = append(claim.Needs, "has grants ("+strings.Join(grants, "; ")+")")
	}
	if hook.Unconfined {
		claim.Needs = append(claim.Needs, "runs its commands outside the sandbox")
	}
	if hook.Command != nil {
		return claim, []any{spec, hook.Launch.Scripts.Present()}
	}
	if strings.HasPrefix(spec.Module, BuiltinPrefix) {
		return claim, spec // a builtin's code is the program's own, so an upgrade asks nothing
	}
	return claim, moduleContent(spec, hook.SHA256)
}

func moduleContent(spec *Hook, digest string) any { return []any{spec, digest} }
