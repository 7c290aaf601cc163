package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

// FindEntry returns the entry with this name in the file at path, as it is written, or nil.
func FindEntry(path, name string) (*Hook, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	document, err := parse(path, string(text))
	if err != nil {
		return nil, err
	}
	if i := document.indexOf(name); i >= 0 {
		return &document.Hooks[i], nil
	}
	return nil, nil
}

func (p *parsed) indexOf(name string) int {
	return slices.IndexFunc(p.Hooks, func(hook Hook) bool { return hook.EffectiveName() == name })
}

// Repin changes the module and the sha256 of the entry that has hook's name, and records trust
// in it. The result must be hook in every key. The rest of the file stays byte for byte.
func Repin(options Options, path string, hook Hook) error {
	l := newLoader(options)
	path = l.locate(path)
	record := l.trustFor(path)
	if record.err != nil {
		return record.err
	}
	file := &File{Path: path, Scope: ProjectScope}
	err := record.locked(func() error {
		old, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		text, document, i := repinned(path, old, hook)
		if i < 0 || !reflect.DeepEqual(document.Hooks[i], hook) {
			return &Problem{File: path, Hook: hook.EffectiveName(), Err: fmt.Errorf(
				"the entry cannot be changed in place: remove it and add the hook again, or set sha256 = %q", hook.SHA256)}
		}
		l.reviewing = true
		if err := l.entry(file, document, i).Hook.Broken; err != nil {
			return err
		}
		return replaceFile(path, text)
	})
	if err != nil {
		return err
	}
	return l.trustWritten(record, path, file.Claims)
}

// repinned returns the changed text, and the entry's index in it or -1.
func repinned(path string, old []byte, hook Hook) ([]byte, *parsed, int) {
	find := func(data []byte) (*parsed, int) {
		text, err := textfile.Decode(data)
		if err != nil || !utf8.Valid(data) {
			return nil, -1
		}
		document, err := parse(path, string(text))
		if err != nil {
			return nil, -1
		}
		return document, document.indexOf(hook.EffectiveName())
	}
	document, i := find(old)
	if i < 0 {
		return nil, nil, -1
	}
	lines := strings.SplitAfter(string(old), "\n")
	for key, value := range map[string]string{"module": hook.Module, "sha256": hook.SHA256} {
		line := &lines[max(document.hookLine(i, key), 1)-1]
		quoted, err := toml.Marshal(map[string]string{key: value})
		name, rest, _ := strings.Cut(*line, "=")
		if start := strings.IndexAny(rest, `"'`); err == nil && start >= 0 {
			_, literal, _ := strings.Cut(strings.TrimSpace(string(quoted)), " = ")
			*line = name + "=" + rest[:start] + literal + rest[start+stringLength(rest[start:]):]
		}
	}
	text := []byte(strings.Join(lines, ""))
	document, i = find(text)
	return text, document, i
}
