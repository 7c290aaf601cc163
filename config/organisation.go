package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// OrganisationFile returns the path of the organisation's policy, which need not exist. Nothing moves it.
func OrganisationFile() string { return filepath.Join(rootonly.PolicyDir(), FileName) }

// organisation is what the organisation's policy holds against all that comes after it.
type organisation struct {
	// digest covers its files, modules and scripts.
	digest  string
	ceiling Limits
	// minStopBlocks is zero if it neither sets max_stop_blocks nor has a Stop hook.
	minStopBlocks int
	model         string
	sandbox       fixedSandbox
}

// loadOrganisation comes before every other file. What it reads is no part of [Config.Inputs], so a
// session never keeps a copy of it in the user's folders, and root's change applies at once.
func (l *loader) loadOrganisation() {
	c, path := l.config, OrganisationFile()
	if !c.watch.add(filepath.Dir(path)) {
		return
	}
	const unset = -1
	kept, inspect := l.kept, l.Inspect
	// A runtime's Inspect reads the user's cache.
	l.kept, l.Inspect, c.MaxStopBlocks = l.proposed, engine.Inspect, unset
	l.loadTOML(path, OrganisationScope)
	l.kept, l.Inspect = kept, inspect
	if c.MaxStopBlocks != unset {
		c.organisation.minStopBlocks = c.MaxStopBlocks
	} else {
		c.MaxStopBlocks = DefaultMaxStopBlocks
	}
	if c.OrganisationJudges(abi.Stop) || c.OrganisationJudges(abi.SubagentStop) {
		c.organisation.minStopBlocks = c.MaxStopBlocks
	}
	c.organisation.ceiling, c.organisation.model = c.Ceiling, c.Model

	if err := l.checkRootOnly(path); err != nil {
		c.Files, c.Entries, c.Reports = nil, nil, nil
		l.refuseAll(l.addFile(path, OrganisationScope), &Problem{File: path, Err: err})
	}
	for _, entry := range c.Entries {
		l.fixCommands(entry)
	}
	l.refuseAllForAnyFault()
	digests := map[string]string{}
	for path, input := range c.inputs {
		digests[path] = input.Digest
	}
	c.organisation.digest = digestOf(digests, fmt.Sprint(c.Problems()))
	clear(c.inputs)
}

// checkRootOnly covers all that has been read so far, which is the organisation's.
func (l *loader) checkRootOnly(policy string) error {
	if _, err := os.Stat(filepath.Dir(policy)); err != nil {
		return fmt.Errorf("its folder cannot be read (%w): repair or remove it", errors.Unwrap(err))
	}
	for _, path := range slices.Sorted(maps.Keys(l.config.inputs)) {
		if err := l.requireRootOnly(path); err != nil {
			return err
		}
	}
	return nil
}

// requireRootOnly watches whatever root would change to mend a fault.
func (l *loader) requireRootOnly(path string) error {
	err := rootonly.Check(path)
	if fault, ok := errors.AsType[*rootonly.Error](err); ok {
		l.config.watch.add(fault.Path)
		return fmt.Errorf("only root may be able to change the organisation's policy, but %w", err)
	} else if err != nil {
		l.config.watch.racy = true
		return fmt.Errorf("cannot be read (%w): every user must be able to read the organisation's policy", err)
	}
	if dir := filepath.Dir(path); !slices.Contains(l.config.watch.paths, dir) {
		l.config.watch.add(dir)
	}
	return nil
}

// fixCommands takes the choice of an entry's programs, and of their environment, from the user.
func (l *loader) fixCommands(entry *Entry) {
	hook := &entry.Hook
	hook.Launch.RootsOwn = true
	var err error
	if hook.Command != nil {
		err = under(l.checkCommand(hook.Command), "command")
	}
	for _, name := range slices.Sorted(maps.Keys(hook.Grant.Run)) {
		err = cmp.Or(err, under(l.checkCommand(hook.Grant.Run[name]), "grant", "run"))
	}
	if err != nil {
		*hook = engine.Hook{Name: hook.Name, Source: hook.Source, Broken: entry.Problem(err)}
	}
}

// checkCommand looks at a command's program, and at the scripts among its arguments. A program that
// is missing fails when it is run.
func (l *loader) checkCommand(argv []string) error {
	var paths []string
	if filepath.Base(argv[0]) != argv[0] {
		paths = append(paths, argv[0])
	} else if path, err := proc.LookPath(argv[0], rootonly.SearchPath("")); err == nil {
		paths = append(paths, path)
	}
	root := l.config.ProjectDir
	for _, script := range hookcmd.Named(argv, hookcmd.Place{Dir: root, Project: root, Home: dirs.Home(l.Getenv)}) {
		if slices.Contains(argv, script.Word) && hookcmd.IsScript(script.Word) {
			paths = append(paths, script.Word)
		}
	}
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			return fmt.Errorf("the command would run %.80q, which any project can supply: write the whole path", path)
		}
		if err := l.requireRootOnly(path); err != nil {
			return err
		}
	}
	return nil
}

// refuseAllForAnyFault is stricter than for other files, where a faulty entry refuses only its own events.
func (l *loader) refuseAllForAnyFault() {
	c := l.config
	problems := c.Problems()
	refusesAll := func(entry *Entry) bool { return entry.File.Err != nil && errors.Is(entry.Hook.Broken, entry.File.Err) }
	if len(problems) > 0 && !slices.ContainsFunc(c.Entries, refusesAll) {
		// The file is not listed, since that would report the fault a second time.
		l.refuseAll(&File{Path: rootonly.PolicyDir(), Scope: OrganisationScope}, problems[0])
	}
}

// loadLater adds a file that comes after the organisation's, unless it is one of them.
func (l *loader) loadLater(path string, scope Scope) {
	isLoaded := func(file *File) bool { return file.Scope == OrganisationScope && inRealDir(file.Path) == path }
	if !slices.ContainsFunc(l.config.Files, isLoaded) {
		l.loadTOML(path, scope)
	}
}

// holdToOrganisation takes back whatever later files have loosened. See also [loader.applySandbox].
func (l *loader) holdToOrganisation() {
	c, above := l.config, &l.config.organisation
	if c.MaxStopBlocks < above.minStopBlocks {
		err := fmt.Errorf("max_stop_blocks stays at %d, and a later file cannot lower it", above.minStopBlocks)
		l.warn(&Problem{File: OrganisationFile(), Err: err})
		c.MaxStopBlocks = above.minStopBlocks
	}
	c.Ceiling = Limits{
		Timeout: lowest(c.Ceiling.Timeout, above.ceiling.Timeout),
		Memory:  lowest(c.Ceiling.Memory, above.ceiling.Memory),
		Fuel:    lowest(c.Ceiling.Fuel, above.ceiling.Fuel),
	}
	for _, entry := range c.Entries {
		if entry.File.Scope != OrganisationScope {
			above.ceiling.Clamp(&entry.Hook)
			l.confineEntry(entry)
		}
	}
}

// lowest returns the lower of two limits, of which zero is none.
func lowest[T cmp.Ordered](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// FixedModel returns the model that the organisation names for its hooks, or "" if the choice is the user's.
func (c *Config) FixedModel() string {
	asksModel := func(entry *Entry) bool { return entry.File.Scope == OrganisationScope && entry.Hook.Grant.Model }
	if slices.ContainsFunc(c.Entries, asksModel) {
		return c.organisation.model
	}
	return ""
}

// organisationsFolder is for builtin:paths, since an agent may run as root.
func (c *Config) organisationsFolder() []string {
	if c.organisation.digest == "" {
		return nil
	}
	return []string{rootonly.PolicyDir()}
}

// OrganisationJudges reports whether one of the organisation's hooks could block an event.
func (c *Config) OrganisationJudges(event abi.EventName) bool {
	spec, _ := abi.LookupEvent(string(event))
	return spec.Power == abi.Gated && slices.ContainsFunc(c.Entries, func(e *Entry) bool {
		handles := e.Hook.Broken != nil || slices.Contains(e.Hook.Events, event)
		return e.File.Scope == OrganisationScope && e.Hook.Mode != abi.Observe && handles
	})
}
