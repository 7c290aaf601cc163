package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
	"github.com/google/renameio/v2/maybe"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// Add appends an entry to the file at path, which is made if need be, and records trust in that
// entry alone. What the file holds stays byte for byte, but for hook = []. An entry that would not
// load is refused.
func Add(options Options, path string, hook Hook) error {
	entry, err := encodeEntry(hook)
	if err != nil {
		return err
	}
	return editEntry(options, path, hook, func(path, old string) (string, error) {
		return appendParagraph(withoutEmptyList(path, old), entry), nil
	})
}

// withoutEmptyList drops the line hook = [], after which TOML allows no [[hook]].
func withoutEmptyList(path, text string) string {
	document, err := parseSaved(path, text)
	if err != nil || len(document.Hooks) > 0 || document.hookLine(0) == 0 {
		return text
	}
	line := document.hookLine(0)
	return strings.Join(slices.Delete(strings.SplitAfter(text, "\n"), line-1, line), "")
}

// editEntry is [edit] for a change to hook's entry, which must then load.
func editEntry(options Options, path string, hook Hook, change func(path, old string) (string, error)) error {
	return edit(options, path, change, func(l *loader, path, text string) ([]*File, error) {
		return l.claimsOf(path, text, hook.EffectiveName())
	})
}

// edit replaces the file at path with what change makes of it, if check accepts that, and records trust
// in the claims of the files that check returns.
func edit(
	options Options, path string,
	change func(path, old string) (string, error), check func(l *loader, path, text string) ([]*File, error),
) error {
	l := newLoader(options)
	path = l.locate(path)
	record := l.trustFor(path)
	if record.err != nil {
		return record.err
	}
	var checked []*File
	err := record.locked(func() error {
		old, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !utf8.Valid(old) {
			return &Problem{File: path, Err: errors.New("only a UTF-8 file can be changed: save it as UTF-8")}
		}
		text, err := change(path, string(old))
		if err != nil {
			return err
		}
		checked, err = check(l, path, text)
		if err != nil {
			return err
		}
		return replaceFile(path, []byte(text))
	})
	if err != nil {
		return err
	}
	return l.trustWritten(path, checked)
}

// Init writes a new file at path with the default hooks on, records trust in them, and returns
// their names. It never replaces a file.
func Init(options Options, path string) ([]string, error) {
	l := newLoader(options)
	path = l.locate(path)
	names := slices.Clone(defaultHooks)
	text := "# Hooks run in the order of this file. \"agent check\" shows what loads.\n"
	for _, name := range names {
		module, err := Builtin(name)
		if err != nil {
			return nil, err
		}
		entry, err := encodeEntry(defaultEntry(name, module.Manifest))
		if err != nil {
			return nil, err
		}
		text = appendParagraph(text, "# "+module.Manifest.Description+"\n"+entry)
	}
	checked, err := l.claimsOf(path, text, names...)
	if err != nil {
		return nil, err
	}
	if err := createFile(path, []byte(text)); errors.Is(err, fs.ErrExist) {
		return nil, &Problem{File: path, Err: fmt.Errorf(
			"%w, and was left as it is: add a hook to it with agent add builtin:guard", fs.ErrExist)}
	} else if err != nil {
		return nil, fmt.Errorf("cannot write the configuration (%w): check the folder's permissions and free space", err)
	}
	return names, l.trustWritten(path, checked)
}

func encodeEntry(hook Hook) (string, error) {
	var out strings.Builder
	encoder := toml.NewEncoder(&out)
	encoder.Indent = ""
	if err := encoder.Encode(Document{Hooks: []Hook{hook}}); err != nil {
		return "", fmt.Errorf("the entry cannot be written as TOML: %w", err)
	}
	return strings.TrimSpace(out.String()) + "\n", nil
}

// appendParagraph adds text after a blank line, with the line ends that old has.
func appendParagraph(old, text string) string {
	if old != "" {
		text = "\n" + text
		if !strings.HasSuffix(old, "\n") {
			text = "\n" + text
		}
	}
	if strings.Contains(old, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return old + text
}

// claimsOf checks the entries with these names in a text that is about to be written. Faults in the
// others are left alone, so that adding can be part of a repair.
func (l *loader) claimsOf(path, text string, names ...string) ([]*File, error) {
	document, err := parseSaved(path, text)
	if err != nil {
		return nil, err
	}
	l.reviewing = true
	file := &File{Path: path, Scope: ProjectScope}
	for _, name := range names {
		i := document.indexOf(name)
		if i < 0 {
			return nil, fmt.Errorf("the name %q cannot be written as TOML: choose another", name)
		}
		if err := l.entry(file, document, i).Hook.Broken; err != nil {
			return nil, err
		}
	}
	return []*File{file}, nil
}

// parseSaved parses a file's bytes, in any encoding and with any line ends.
func parseSaved(path, data string) (*parsed, error) {
	text, err := textfile.Decode([]byte(data))
	if err != nil {
		return nil, &Problem{File: path, Err: err}
	}
	return parse(path, string(text))
}

func (l *loader) trustWritten(path string, files []*File) error {
	record := l.recordFor(path)
	if record == nil {
		return nil
	}
	err := record.update(func(record *trustRecord) {
		for _, file := range files {
			for _, claim := range file.Claims {
				record.Files[file.Path] = append(record.Files[file.Path], claim.digest)
			}
		}
	})
	if err != nil {
		return fmt.Errorf("wrote %s, but %w", path, err)
	}
	return nil
}

// replaceFile writes through a link, and keeps the file's permissions.
func replaceFile(path string, data []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return createFile(path, data)
	} else if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() { // such as /dev/null, which a rename would replace
		return &Problem{File: path, Err: errNotRegular}
	}
	return maybe.WriteFile(target, data, info.Mode().Perm())
}

func createFile(path string, data []byte) error {
	if rootonly.InPolicyDir(path) && isMissing(path) {
		return rootonly.Publish(path, data, 0o644)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
