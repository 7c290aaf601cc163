package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

// FindEntry returns the entry with this name in the file at path, as it is written, or nil.
func FindEntry(path, name string) (*Hook, error) {
	document, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	return document.find(name), nil
}

// FindIncludes returns the includes of the file at path, as they are written.
func FindIncludes(path string) ([]string, error) {
	document, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	return document.Include, nil
}

// readDocument takes a file that does not exist for an empty one.
func readDocument(path string) (*parsed, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return parse(path, string(text))
}

// indexOf returns the index of the last entry with this name, or -1.
func (p *parsed) indexOf(name string) int {
	for i := range slices.Backward(p.Hooks) {
		if p.Hooks[i].EffectiveName() == name {
			return i
		}
	}
	return -1
}

func (p *parsed) find(name string) *Hook {
	if i := p.indexOf(name); i >= 0 {
		return &p.Hooks[i]
	}
	return nil
}

// Repin changes the module, sha256, source and version of the entry that has hook's name, and records
// trust in it. The result must be hook in every key. The rest of the file stays byte for byte.
func Repin(options Options, path string, hook Hook) error {
	return editEntry(options, path, hook, func(path, old string) (string, error) { return withPin(path, old, hook) })
}

func withPin(path, text string, hook Hook) (string, error) {
	name := hook.EffectiveName()
	cannot := &Problem{File: path, Hook: name, Err: fmt.Errorf("the entry cannot be changed in place: "+
		"remove it and add the hook again, or set sha256 = %q", hook.SHA256)}
	document, err := parseSaved(path, text)
	if err != nil {
		return "", err
	}
	i := document.indexOf(name)
	if i < 0 {
		return "", cannot
	}
	old := document.Hooks[i]
	for _, key := range []struct{ name, old, new string }{
		{"module", old.Module, hook.Module}, {"sha256", old.SHA256, hook.SHA256},
		{"version", old.Version, hook.Version}, {"source", old.Source, hook.Source},
	} {
		line, present := document.lines()["hook."+strconv.Itoa(i)+"."+key.name]
		switch {
		case key.old == key.new:
		case present && key.new == "":
			text = text[:lineStart(text, line)] + text[lineStart(text, line+1):]
		case key.old != "" || present:
			text = replaceString(text, document.hookLine(i, key.name), key.old, key.new)
		default:
			text = insertLine(text, document.hookLine(i, "sha256"), key.name+" = "+quote(key.new))
		}
		document, err = parseSaved(path, text)
		if err != nil {
			return "", cannot
		}
	}
	if !reflect.DeepEqual(document.find(name), &hook) {
		return "", cannot
	}
	return text, nil
}

// SetInclude puts a bundle's reference in place of old among the includes of the file at path, or last if
// old is "", and records trust in all that it brings. The rest of the file stays byte for byte.
func SetInclude(options Options, path, old, reference string) error {
	change := func(path, text string) (string, error) { return withInclude(path, text, old, reference) }
	return edit(options, path, change, func(l *loader, path, _ string) ([]*File, error) {
		file := &File{Path: path, Scope: NamedScope}
		if l.isOrganisations(path) {
			file.Scope = OrganisationScope
		} else if l.recordFor(path) != nil {
			file.Scope = ProjectScope
		}
		l.reviewing = true
		err := l.includeAs(file, reference)
		return append(l.config.Files, file), errors.Join(append(l.config.Problems(), err)...)
	})
}

func withInclude(path, text, old, reference string) (string, error) {
	before, err := parseSaved(path, text)
	if err != nil {
		return "", err
	}
	want, line := slices.Clone(before.Include), before.lines()["include"]
	if i := slices.Index(want, old); i >= 0 {
		want[i], text = reference, replaceString(text, line, old, reference)
	} else if old == "" {
		want = append(want, reference)
		text = appendInclude(text, line, reference)
	}
	after, err := parseSaved(path, text)
	if err != nil || !slices.Equal(after.Include, want) || !slices.Contains(want, reference) {
		return "", &Problem{File: path, Line: line, Err: fmt.Errorf(
			"include has changed meanwhile, or cannot be changed in place: write %q in it", reference)}
	}
	return text, nil
}

// Pins returns those of all the files.
func (c *Config) Pins() (pins []Pin) {
	for _, file := range c.Files {
		pins = append(pins, file.Pins...)
	}
	return pins
}

// Trusting returns what c would be if its project were trusted. It is only to be looked at.
func (c *Config) Trusting() *Config { return c.preview(nil) }

// WithInclude is [Config.Trusting] after [SetInclude] has moved a pin.
func (c *Config) WithInclude(pin Pin, reference string) (*Config, error) {
	path := pin.File.Path
	old, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	text, err := withInclude(path, string(old), pin.Source, reference)
	if err != nil {
		return nil, err
	}
	return c.preview(map[string][]byte{path: []byte(text)}), nil
}

// WithModule is [Config.Trusting] after [Repin] has moved a pin to a module that is not saved yet.
func (c *Config) WithModule(pin Pin, hook Hook, wasm []byte) (*Config, error) {
	path := pin.File.Path
	old, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	text, err := withPin(path, string(old), hook)
	if err != nil {
		return nil, err
	}
	module := resolve(filepath.Dir(path), hook.Module, c.options.Getenv)
	return c.preview(map[string][]byte{path: []byte(text), module: wasm}), nil
}

// preview loads again with other contents for some files, and fetches nothing.
func (c *Config) preview(files map[string][]byte) *Config {
	l := newLoader(c.options)
	l.TrustProject, l.Fetch, l.proposed = true, nil, map[string]Input{}
	for path, data := range files {
		l.proposed[path] = Input{Digest: digestOf(data), Data: data}
	}
	l.kept = l.proposed
	return l.load()
}

// appendInclude adds an item to the list that starts on line, or makes the list if line is zero.
func appendInclude(text string, line int, item string) string {
	if line == 0 {
		start := afterHeading(text)
		added := "include = [" + quote(item) + "]" + lineEnd(text)
		if start < len(text) {
			added += lineEnd(text)
		}
		return text[:start] + added + text[start:]
	}
	last, closing, hasComma := listEnd(text, lineStart(text, line))
	closingLine := strings.LastIndex(text[:closing], "\n") + 1
	switch {
	case last == 0:
		return text[:closing] + quote(item) + text[closing:]
	case closingLine <= last:
		return text[:last] + ", " + quote(item) + text[last:]
	}
	added := indentAt(text, last) + quote(item) + "," + lineEnd(text)
	text = text[:closingLine] + added + text[closingLine:]
	if !hasComma {
		text = text[:last] + "," + text[last:]
	}
	return text
}
