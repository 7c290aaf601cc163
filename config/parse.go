package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/wasmhooks/wasmhooks/internal/base/tomlscan"
)

// parsed is the text of one file, decoded as far as it can be.
type parsed struct {
	Document
	// faults has the first fault of each of Hooks, or nil.
	faults []error
	lines  func() lines
	// blank says that the text has no key at all.
	blank bool
	text  string
}

// parse returns a [Problem] when the file as a whole cannot be understood. A fault within one
// entry leaves the others usable.
func parse(path, text string) (*parsed, error) {
	table, err := parseTable(path, text)
	if err != nil {
		return nil, err
	}
	file := &parsed{blank: len(table) == 0, text: text, lines: sync.OnceValue(func() lines { return indexLines(text) })}
	entries := table["hook"]
	delete(table, "hook")
	err = assign("", table, reflect.ValueOf(&file.Document).Elem())
	if err == nil {
		err = under(file.Ceiling.Check(), "ceiling")
	}
	if err == nil {
		err = under(file.Sandbox.check(), "sandbox")
	}
	if err == nil {
		err = under(checkIncludes(file.Include), "include")
	}
	if err == nil && entries != nil {
		err = file.decodeHooks(reflect.ValueOf(entries))
	}
	if err != nil {
		return nil, &Problem{File: path, Line: file.lines().of(pathOf(err)), Err: err}
	}
	return file, nil
}

func parseTable(path, text string) (map[string]any, error) {
	if line := tomlscan.TooDeep(text); line > 0 {
		err := fmt.Errorf("values are nested more than %d deep: flatten them", tomlscan.MaxNesting)
		return nil, &Problem{File: path, Line: line, Err: err}
	}
	var table map[string]any
	if _, err := toml.Decode(text, &table); err != nil {
		syntax, _ := errors.AsType[toml.ParseError](err)
		err = fmt.Errorf("not valid TOML: %.200s; %s", syntax.Message, syntaxRemedy(text, syntax))
		return nil, &Problem{File: path, Line: syntax.Position.Line, Err: err}
	}
	return table, nil
}

// syntaxRemedy knows the faults that come of pasting, which are hard to see in an editor.
func syntaxRemedy(text string, fault toml.ParseError) string {
	var line string
	if all := strings.Split(text, "\n"); fault.Position.Line > 0 && fault.Position.Line <= len(all) {
		line = all[fault.Position.Line-1]
	}
	switch {
	case strings.Contains(line, "\r"):
		return "save the file with LF or CRLF line ends"
	case strings.HasPrefix(line, "[[hook]]") && strings.Contains(text, "hook = []"):
		return "remove the line hook = []"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case strings.Contains(line, "\u00a0"):
		return "replace the no-break space with a plain one"
	case strings.ContainsAny(line, "“”‘’"):
		return "replace the curly quotes with straight ones"
	case strings.Contains(line, `\`) && strings.Contains(line, `"`):
		return `put text with backslashes in single quotes, as in 'C:\hooks\a.wasm'`
	}
	return "correct this line"
}

func (p *parsed) decodeHooks(entries reflect.Value) error {
	if entries.Kind() != reflect.Slice {
		return at("hook", "each hook starts with [[hook]], in double brackets")
	}
	if entries.Len() > maxFileHooks {
		return at("hook."+strconv.Itoa(maxFileHooks), "a file holds at most %d hooks: remove some", maxFileHooks)
	}
	p.Hooks, p.faults = make([]Hook, entries.Len()), make([]error, entries.Len())
	for i := range p.Hooks {
		table, ok := entries.Index(i).Interface().(map[string]any)
		if !ok {
			return at("hook", "each hook is a table that starts with [[hook]]")
		}
		p.faults[i] = assignStruct("", table, reflect.ValueOf(&p.Hooks[i]).Elem())
		if p.faults[i] == nil {
			p.faults[i] = p.checkHook(i)
		}
	}
	return nil
}

// checkHook adds to [Hook.Check] what holds only in a file.
func (p *parsed) checkHook(i int) error {
	hook := &p.Hooks[i]
	check := hook.Check
	if hook.Command != nil {
		check = hook.checkCommand
	}
	if err := check(); err != nil {
		return err
	}
	if err := hook.checkSource(); err != nil {
		return err
	}
	if strings.Contains(hook.Module, "://") {
		return at("module", "module must be a file or a builtin: agent add %s fetches it and writes the entry", hook.Module)
	}
	for _, name := range slices.Sorted(maps.Keys(hook.Grant.Secrets)) {
		if secret := hook.Grant.Secrets[name]; (secret.Env == "") == (secret.File == "") {
			err := fmt.Errorf(`grant.secrets.%s needs one source: write { env = "NAME" } or { file = "PATH" }`, name)
			return under(err, "grant", "secrets", name)
		}
	}
	for first := range i {
		if p.Hooks[first].EffectiveName() == hook.EffectiveName() {
			return at("name", "duplicate name: the hook at line %d has it too; give one of them another name", p.hookLine(first))
		}
	}
	return nil
}

// includeLine returns the line of an item of include, which may be a list over several.
func (p *parsed) includeLine(i int) int {
	start, _ := findString(p.text, p.lines()["include"], p.Include[i])
	return 1 + strings.Count(p.text[:start], "\n")
}

func (p *parsed) hookLine(i int, path ...string) int {
	return p.lines().of(append([]string{"hook", strconv.Itoa(i)}, path...))
}
