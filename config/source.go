package config

import (
	"fmt"
	"slices"

	"github.com/wasmhooks/wasmhooks/engine"
)

// Source adds hooks from files that are no agent.toml, such as another agent's settings. They
// come after all others, so that no module's rewrite makes one run a second time.
type Source func(*SourceLoader)

// SourceLoader gives a [Source] the rules that agent.toml is under: files are watched, and a
// project's hooks need trust and stay within the ceiling.
type SourceLoader struct {
	// Dir is where the session started, with links resolved.
	Dir    string
	Getenv func(string) string

	loader *loader
}

// SourceHook is a hook that runs outside the sandbox.
type SourceHook struct {
	engine.Hook
	Line int
	// Description says what the hook does, and Need why that takes trust.
	Description, Need string
	// Content is what trust covers. It must marshal to JSON.
	Content any
}

func (l *loader) loadSource() {
	if l.Source != nil {
		l.Source(&SourceLoader{Dir: l.Dir, Getenv: l.Getenv, loader: l})
	}
}

// Open returns a file and its text. The file is nil if there is nothing to parse.
func (s *SourceLoader) Open(path string, scope Scope) (*File, string) {
	file, text := s.loader.open(path, scope)
	if input, read := s.loader.config.inputs[path]; read {
		input.Private = true
		s.loader.config.inputs[path] = input
	}
	return file, text
}

// Omit takes a file that has no hooks off [Config.Files]. It is still watched.
func (s *SourceLoader) Omit(file *File) {
	config := s.loader.config
	config.Files = slices.DeleteFunc(config.Files, func(other *File) bool { return other == file })
}

// Refuse records a fault in a file, which then refuses every call.
func (s *SourceLoader) Refuse(file *File, line int, err error) {
	s.loader.refuseAll(file, &Problem{File: file.Path, Line: line, Err: err})
}

// UnknownEvent refuses a near miss of a known event, and warns of any other name.
func (s *SourceLoader) UnknownEvent(file *File, line int, name string, known []string) {
	if nearest(name, known) != "" {
		s.Refuse(file, line, Unknown("event", name, known))
		return
	}
	s.loader.warn(&Problem{File: file.Path, Line: line, Err: fmt.Errorf("the event %.80q never fires here", name)})
}

// Add appends one of a file's hooks.
func (s *SourceLoader) Add(file *File, hook SourceHook) {
	l := s.loader
	content, needs := hook.Content, []string{hook.Need}
	var err error
	if hook.Command != nil {
		hook.Launch.Scripts, err = l.pin(hook.Command, hook.Launch.Dir)
	}
	if scripts := hook.Launch.Scripts; len(scripts.Present()) > 0 {
		content = []any{content, scripts.Present()}
		needs = append(needs, scripts.Describe()...)
	}
	entry := &Entry{
		File: file, Hook: hook.Hook, Command: hook.Description,
		digest: digestOf(content), line: func(...string) int { return hook.Line },
	}
	entry.Hook.Source = file.Path
	claim := &Claim{What: fmt.Sprintf("hook %q: %s", hook.Name, hook.Description), Needs: needs}
	entry.Trusted = l.claim(file, claim, content)
	if file.Scope == ProjectScope {
		l.config.Ceiling.Clamp(&entry.Hook)
	}
	if !entry.Trusted {
		err = l.untrusted("it " + hook.Need)
	}
	if err != nil {
		entry.Hook.Func, entry.Hook.Command, entry.Hook.Broken = nil, nil, entry.Problem(err)
	}
	l.config.Entries = append(l.config.Entries, entry)
}
