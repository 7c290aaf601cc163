package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

const (
	// saveTime is how long files must stay as they are before a loss of hooks is believed.
	saveTime = 100 * time.Millisecond
	// maxSettle bounds the wait for files that keep changing.
	maxSettle = time.Second
)

// goneError is the fault of a file or module that is missing or empty.
type goneError struct{ error }

// Input is what a load found at one path. The zero value is nothing that could be read.
type Input struct {
	Digest string
	Data   []byte
	// Empty marks an agent.toml that has only white space.
	Empty bool
	// Private marks another program's file. It may hold credentials, so it must not be copied to disk.
	Private bool
}

// projectInput is the key of the project's root, which decides what files are read.
const projectInput = "the project's root"

// Inputs returns all that c was made from, by path. The caller must not change it.
func (c *Config) Inputs() map[string]Input { return c.inputs }

// Reload loads again, and takes the paths in kept from there and not from the disk.
func (c *Config) Reload(kept map[string]Input) *Config {
	l := newLoader(c.options)
	l.kept = kept
	if root, ok := kept[projectInput]; ok {
		l.config.ProjectDir = string(root.Data)
	}
	return l.load()
}

func (l *loader) noteInput(path string, data []byte) {
	l.config.inputs[path] = Input{Digest: digestOf(data), Data: data}
}

// Settle waits for a save in place to finish. If c has an empty file, or lacks something that
// previous has, it loads again until the files rest. If they never do, previous stays in force.
// previous may be nil.
func (c *Config) Settle(previous *Config) *Config {
	deadline := time.Now().Add(maxSettle)
	for c.hasEmptyFile() || previous != nil && len(previous.Losses(c)) > 0 {
		late := time.Now().After(deadline)
		switch {
		case late && previous != nil && c.watch.moved() && c.organisation.digest == previous.organisation.digest:
			stale := *previous
			stale.watch.racy = true
			return &stale
		case late, time.Since(c.loaded) >= saveTime && !c.Changed():
			return c
		}
		time.Sleep(saveTime / 20)
		if c.Changed() {
			c = c.Reload(nil)
		}
	}
	return c
}

func (c *Config) hasEmptyFile() bool {
	return slices.ContainsFunc(c.Files, func(file *File) bool { return errors.Is(file.Err, errEmpty) })
}

// Losses names the hooks and settings of c that next lacks or has changed. Whether a changed hook
// is weaker cannot be told, so every change counts.
func (c *Config) Losses(next *Config) (losses []string) {
	for _, entry := range c.Entries {
		if entry.Hook.Broken == nil && !slices.ContainsFunc(next.Entries, entry.runsAs) {
			losses = append(losses, fmt.Sprintf("hook %q", entry.Hook.Name))
		}
	}
	if next.MaxStopBlocks < c.MaxStopBlocks {
		losses = append(losses, "max_stop_blocks")
	}
	return slices.Concat(losses, c.lostGuardRules(next), c.widenings(next), c.changedReports(next))
}

// runsAs reports whether other does all that e does.
func (e *Entry) runsAs(other *Entry) bool {
	a, b := &e.Hook, &other.Hook
	return a.ID() == b.ID() && e.digest == other.digest && b.Broken == nil && (other.Trusted || !e.Trusted) &&
		b.Timeout >= a.Timeout && b.Memory >= a.Memory && b.Fuel >= a.Fuel
}

// Removed has a line for each hook of c that is not in next, unless a fault accounts for that,
// and for each way in which the sandbox is wider.
func (c *Config) Removed(next *Config) (lines []string) {
	for _, entry := range c.Entries {
		accounts := func(other *Entry) bool {
			return other.Hook.ID() == entry.Hook.ID() || other.File.Path == entry.File.Path && other.Hook.Broken != nil
		}
		if entry.Hook.Broken == nil && !entry.interim && !slices.ContainsFunc(next.Entries, accounts) {
			lines = append(lines, fmt.Sprintf("hook %q of %s is no longer configured", entry.Hook.Name, entry.File.Name()))
		}
	}
	for _, key := range c.Sandbox.Widened(next.Sandbox) {
		lines = append(lines, "sandbox."+key+" has changed, and commands may now reach more")
	}
	return lines
}

// Keeping returns c with every working hook of before, and no wider a sandbox. A changed entry runs in
// both versions. A fault still refuses, unless it is only that something which before supplies is gone
// or untrusted. The organisation's entries are those of c.
func (c *Config) Keeping(before *Config) *Config {
	merged := *c
	merged.ProjectDir, merged.Model = before.ProjectDir, cmp.Or(c.Model, before.Model)
	merged.MaxStopBlocks = max(c.MaxStopBlocks, before.MaxStopBlocks)
	merged.Sandbox = before.Sandbox.With(engine.Sandbox{Hide: c.Sandbox.Hide, NoNetwork: c.Sandbox.NoNetwork})
	merged.Reports = c.keptReports(before)
	merged.modules = slices.Concat(before.modules, c.modules)
	kept := slices.DeleteFunc(slices.Clone(before.Entries), func(entry *Entry) bool {
		return entry.Hook.Broken != nil || entry.File.Scope == OrganisationScope
	})
	merged.Files = slices.DeleteFunc(slices.Clone(c.Files), func(file *File) bool {
		return isGone(file.Err) && file.Scope != OrganisationScope
	})
	isLater := func(entry *Entry) bool { return entry.File.Scope != OrganisationScope }
	organisations := slices.DeleteFunc(slices.Clone(c.Entries), isLater)
	merged.Entries = slices.Concat(organisations, kept)
	for _, entry := range c.Entries[len(organisations):] {
		i := slices.IndexFunc(kept, func(old *Entry) bool { return old.Hook.ID() == entry.Hook.ID() })
		switch fault := entry.Hook.Broken; {
		case isGone(entry.File.Err), before.lacksUnconfined(entry):
		case i < 0:
			merged.Entries = append(merged.Entries, entry)
		case kept[i].digest == entry.digest, isGone(fault), errors.Is(fault, errUntrusted):
		default:
			merged.addInterim(entry)
		}
	}
	for _, file := range before.Files {
		if !slices.ContainsFunc(merged.Files, func(other *File) bool { return other.Path == file.Path }) {
			merged.Files = append(merged.Files, &File{Path: file.Path, Scope: file.Scope})
		}
	}
	return &merged
}

func isGone(err error) bool {
	_, gone := errors.AsType[goneError](err)
	return gone
}

// addInterim adds the new version of a kept entry, so that a new rule applies at once. It only
// judges: it approves nothing, and no observer gets an event twice.
func (c *Config) addInterim(entry *Entry) {
	interim := *entry
	interim.interim = true
	hook := &interim.Hook
	hook.Name += " (changed)"
	hook.Grant.Approve = false
	hook.Events = slices.DeleteFunc(slices.Clone(hook.Events), func(name abi.EventName) bool {
		spec, _ := abi.LookupEvent(string(name))
		return spec.Power == abi.Observed
	})
	taken := slices.ContainsFunc(c.Entries, func(other *Entry) bool { return other.Hook.ID() == hook.ID() })
	if hook.Mode != abi.Observe && (len(hook.Events) > 0 || hook.Broken != nil) && !taken {
		c.Entries = append(c.Entries, &interim)
	}
}
