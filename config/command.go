package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
)

// commandName returns the base name of a command's script, or else of its program.
func commandName(argv []string) string {
	word := argv[0]
	isScript := func(word string) bool { return hookcmd.IsScript(word) && !strings.ContainsAny(word, " \n") }
	if i := slices.IndexFunc(argv, isScript); i >= 0 {
		word = strings.TrimSuffix(argv[i], filepath.Ext(argv[i]))
	}
	return filepath.Base(word)
}

// checkCommand finds the faults of an entry that has a command.
func (h *Hook) checkCommand() error {
	switch {
	case h.Module != "":
		return at("command", "the entry has both module and command: keep one")
	case len(h.Command) == 0 || strings.TrimSpace(h.Command[0]) == "":
		return at("command", `command is empty: write it as ["python3", "hook.py"]`)
	case slices.ContainsFunc(h.Command, func(word string) bool { return strings.Contains(word, "\x00") }):
		return at("command", "command holds a NUL character: remove it")
	case h.Events == nil:
		return at("events", `events is missing: add them, such as events = ["PreToolUse"]`)
	}
	g := &h.Grant
	for _, key := range []struct {
		name string
		set  bool
	}{
		{"function", h.Function != ""}, {"memory", h.Memory != 0}, {"fuel", h.Fuel != 0}, {"warm_up", h.WarmUp != nil},
		{"run_timeout", h.RunTimeout != 0}, {"model_timeout", h.ModelTimeout != 0}, {"config", len(h.Config) > 0},
		{"grant.http", len(g.HTTP) > 0}, {"grant.run", len(g.Run) > 0}, {"grant.state", g.State}, {"grant.model", g.Model},
	} {
		if key.set {
			return at(key.name, "%s is only for a module, and would neither bound nor serve a command: remove it", key.name)
		}
	}
	return cmp.Or(under(checkEscapes(h.Command), "command"), h.checkKeys())
}

// command makes the hook of an entry that has a command, and sets the entry's digest.
func (l *loader) command(entry *Entry, spec *Hook) (engine.Hook, error) {
	argv, err := l.resolveCommand(entry.File, spec.Command)
	if err != nil {
		return engine.Hook{}, under(err, "command")
	}
	scripts, err := l.pin(argv, l.config.ProjectDir)
	entry.digest = digestOf(spec, scripts.Present())
	err = cmp.Or(err, checkScripts(entry.File, argv, scripts))
	if err != nil {
		return engine.Hook{}, under(err, "command")
	}
	var first Module
	if len(scripts.Named) > 0 {
		first.Digest = scripts.Digests[scripts.Named[0].Path]
	}
	if spec.SHA256 != "" && spec.Pin() != first.Digest {
		return engine.Hook{}, at("sha256", "the command's script does not match its sha256 pin: it is now %q; "+
			"restore the script, or review it and change the pin", first.Digest)
	}
	hook, err := spec.Build(first)
	if err != nil {
		return hook, err
	}
	hook.Command, hook.Launch.Scripts, hook.SHA256 = argv, scripts, ""
	return hook, findNeverFires(&hook).refusal
}

// resolveCommand expands ~ and the project's variable. It makes a script's path start from file, as
// a module's does, so that no project can supply the script of a user's hook.
func (l *loader) resolveCommand(file *File, written []string) ([]string, error) {
	root := l.config.ProjectDir
	argv := slices.Clone(written)
	for i, word := range argv {
		if isShellText(argv, i) {
			continue
		}
		for _, variable := range []string{"$" + hookcmd.ProjectVariable, "${" + hookcmd.ProjectVariable + "}"} {
			if rest, found := strings.CutPrefix(word, variable); found {
				argv[i] = root + rest
			}
		}
		if strings.HasPrefix(word, "~/") {
			argv[i] = expandHome(word, l.Getenv)
			if argv[i] == word {
				return nil, fmt.Errorf("cannot expand %.80q: set HOME, or write the whole path", word)
			}
		}
	}
	place := hookcmd.Place{Dir: filepath.Dir(file.Path), Project: root, Home: dirs.Home(l.Getenv)}
	// A bare name is looked up in PATH, unless it is that of a script beside the file.
	if _, err := os.Stat(filepath.Join(place.Dir, argv[0])); err == nil && hookcmd.IsScript(argv[0]) {
		argv[0] = filepath.Join(place.Dir, argv[0])
	}
	for _, script := range hookcmd.Named(argv, place) {
		if i := slices.Index(argv, script.Word); i >= 0 && !isShellText(argv, i) && isPath(script.Word, script.Path) {
			argv[i] = script.Path
		}
	}
	return argv, nil
}

// isShellText reports whether a word follows -c, or the like of -lc.
func isShellText(argv []string, i int) bool {
	return i > 0 && len(argv[i-1]) <= len("-euc") && strings.HasPrefix(argv[i-1], "-") && strings.HasSuffix(argv[i-1], "c")
}

// isPath tells a file from a name that the program looks up, as in "bun run lint".
func isPath(word, path string) bool {
	_, err := os.Lstat(path)
	return word != "" && (err == nil || hookcmd.IsScript(word) || filepath.Base(word) != word)
}

func checkScripts(file *File, argv []string, scripts hookcmd.Scripts) error {
	if _, err := os.Stat(argv[0]); err != nil && strings.Contains(argv[0], " ") && len(argv) == 1 {
		return fmt.Errorf(`there is no program %.80q: give each word its own quotes, as in ["python3", "hook.py"]`, argv[0])
	}
	for _, script := range scripts.Named {
		present := scripts.Digests[script.Path] != ""
		switch {
		case !present && slices.Contains(argv, script.Path):
			return goneError{fmt.Errorf("%s is not a file that can be read: restore it, "+
				"correct the path (it is relative to this file), or remove the entry", script.Path)}
		case present && (file.Scope == UserScope || file.Scope == OrganisationScope) && !filepath.IsAbs(script.Word):
			return fmt.Errorf("the command would run %s, which any project can supply: "+
				"write the whole path of the script that you mean, or give Python -I", script.Path)
		}
	}
	return nil
}

// pin reads the scripts of a command that starts in dir. They are watched and kept as modules are.
func (l *loader) pin(argv []string, dir string) (hookcmd.Scripts, error) {
	place := hookcmd.Place{Dir: dir, Project: l.config.ProjectDir, Home: dirs.Home(l.Getenv)}
	return hookcmd.Pin(argv, place, func(path string) (hookcmd.File, error) {
		input, known := l.config.inputs[path]
		if !known {
			l.config.watch.add(path)
			input, known = l.kept[path]
		}
		if !known {
			file, err := l.scripts.Read(path)
			if err != nil {
				return file, err
			}
			input = Input{Digest: file.Digest, Data: file.Text}
		}
		if input.Digest != "" && !hookcmd.IsBeside(path) && !slices.Contains(l.config.modules, path) {
			l.config.modules = append(l.config.modules, path)
		}
		l.config.inputs[path] = input
		return hookcmd.File{Digest: input.Digest, Text: input.Data}, nil
	})
}

// Preview returns the hook that [Add] would make of an entry, and writes nothing.
func Preview(options Options, path string, hook Hook) (engine.Hook, error) {
	l := newLoader(options)
	file := &File{Path: l.locate(path), Scope: NamedScope}
	if userFile, err := UserFile(l.Getenv); err == nil && inRealDir(userFile) == file.Path {
		file.Scope = UserScope
	}
	document := &parsed{Document: Document{Hooks: []Hook{hook}}, lines: func() lines { return indexLines("") }}
	document.faults = []error{document.checkHook(0)}
	made := l.entry(file, document, 0).Hook
	return made, made.Broken
}
