package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
)

// Letta says which of the hooks in Letta Code's settings files to load. The zero value loads none.
type Letta struct {
	Events []abi.EventName
	// Skip picks out the commands that would only ask the same hooks again.
	Skip func(command string) bool
	// Runner says how the hooks run. It gets the configuration as far as agent.toml has set it.
	Runner func(*Config) lettahooks.Runner
}

// lettaFile is a settings file that has been read.
type lettaFile struct {
	*File
	lettahooks.Settings
}

// loadLetta adds the hooks of Letta Code's three files, in its order. They come after all others,
// so that no module's rewrite makes a command run a second time.
func (l *loader) loadLetta() {
	if len(l.Letta.Events) == 0 {
		return
	}
	const folder, shared, local = ".letta", "settings.json", "settings.local.json"
	var user, project lettaFile
	home := dirs.Home(l.Getenv)
	if home != "" {
		home = realDir(home)
		user = l.readLetta(filepath.Join(home, folder, shared), UserScope)
	}
	if user.Disabled != nil && *user.Disabled {
		return
	}
	own := l.readLetta(filepath.Join(l.Dir, folder, local), ProjectScope)
	if l.Dir != home {
		project = l.readLetta(filepath.Join(l.Dir, folder, shared), ProjectScope)
	}
	// A project may turn off its own hooks, but never the user's.
	disables := func(file lettaFile) bool { return file.Disabled != nil && *file.Disabled }
	if user.Disabled != nil || !disables(own) && !disables(project) {
		l.addLetta(own)
		l.addLetta(project)
	}
	l.addLetta(user)
}

func (l *loader) readLetta(path string, scope Scope) lettaFile {
	file, text := l.open(path, scope)
	if file == nil {
		return lettaFile{}
	}
	settings, err := lettahooks.Parse(text)
	if fault, ok := errors.AsType[*lettahooks.Error](err); ok {
		l.refuseAll(file, &Problem{File: path, Line: fault.Line, Err: err})
	} else if len(settings.Hooks) == 0 { // Letta Code keeps much else in these files
		l.config.Files = l.config.Files[:len(l.config.Files)-1]
	}
	return lettaFile{file, settings}
}

func (l *loader) addLetta(file lettaFile) {
	for _, hook := range file.Hooks {
		switch {
		case l.Letta.Skip(hook.Command):
		case slices.Contains(l.Letta.Events, hook.Event):
			l.config.Entries = append(l.config.Entries, l.lettaEntry(file.File, hook))
		case !slices.Contains(lettahooks.Events(), hook.Event) && file.Err == nil:
			l.unknownLettaEvent(file.File, hook)
		}
	}
}

func (l *loader) lettaEntry(file *File, hook lettahooks.Hook) *Entry {
	entry := &Entry{
		File: file, Hook: l.Letta.Runner(l.config).Hook(hook), Command: hook.String(),
		digest: digestOf(hook), line: func(...string) int { return hook.Line },
	}
	entry.Hook.Source = file.Path
	need := "runs a shell command, with all your rights"
	if hook.Prompt != "" {
		need = "asks your model"
	}
	entry.Trusted = l.claim(file, &Claim{What: fmt.Sprintf("hook %q: %s", hook.Name, hook), Needs: []string{need}}, hook)
	if file.Scope == ProjectScope {
		l.config.Ceiling.Clamp(&entry.Hook)
	}
	if !entry.Trusted {
		entry.Hook.Func, entry.Hook.Broken = nil, entry.Problem(l.untrusted("it "+need))
	}
	return entry
}

// unknownLettaEvent refuses a slip of the pen. Any other name may be one that Letta Code knows.
func (l *loader) unknownLettaEvent(file *File, hook lettahooks.Hook) {
	var known []string
	for _, event := range lettahooks.Events() {
		known = append(known, string(event))
	}
	problem := &Problem{File: file.Path, Line: hook.Line, Err: fmt.Errorf("the event %.80q never fires here", hook.Event)}
	if nearest(string(hook.Event), known) == "" {
		l.config.Warnings = append(l.config.Warnings, problem.Error())
		return
	}
	problem.Err = Unknown("event", string(hook.Event), known)
	l.refuseAll(file, problem)
}
