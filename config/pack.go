package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// Packed is one file of a bundle.
type Packed struct {
	// From is where it is on this machine.
	From string
	Data []byte
}

// Pack returns the files of a bundle, by their paths in it, for a configuration that [LoadAlone] has
// loaded from a file. What lies outside that file's folder is moved in, and the paths to it rewritten.
func (c *Config) Pack() (map[string]Packed, error) {
	p := &packer{config: c, root: filepath.Dir(c.Files[0].Path), files: map[string]Packed{}}
	p.names = map[string]string{project.Resolve("", c.Files[0].Path): bundle.Root}
	for _, file := range c.Files {
		if file.bundle() != nil {
			continue
		}
		if err := p.add(file); err != nil {
			return nil, err
		}
	}
	return p.files, nil
}

type packer struct {
	config *Config
	root   string
	// names has each file's path in the bundle, by its real one.
	names map[string]string
	files map[string]Packed
}

// nameOf returns the path in the bundle for the file at from.
func (p *packer) nameOf(from string) string {
	real := project.Resolve("", from)
	if p.names[real] == "" {
		name, inside := project.Within(p.root, from)
		if !inside {
			name = path.Join(".outside", filepath.Base(from))
		}
		// A number is the last resort, since a file's name is part of its hooks' identity.
		isTaken := func(other string) bool { return strings.EqualFold(other, name) }
		if slices.ContainsFunc(slices.Collect(maps.Values(p.names)), isTaken) {
			name = path.Join(".outside", strconv.Itoa(len(p.names)), filepath.Base(from))
		}
		p.names[real] = name
	}
	return p.names[real]
}

func (p *packer) add(file *File) error {
	name, text := p.nameOf(file.Path), string(p.config.inputs[file.Path].Data)
	document, err := parse(file.Path, text)
	if err != nil {
		return err
	}
	if report := document.Report; report != nil && checkSharedPath(report.TokenFile) != nil {
		line := document.lines().of([]string{"report", "token_file"})
		return &Problem{File: file.Path, Line: line, Err: checkSharedPath(report.TokenFile)}
	}
	// place returns the file that written names, and changes the text to reach it within the bundle.
	place := func(written string, line int) string {
		from := resolve(filepath.Dir(file.Path), written, p.config.options.Getenv)
		relative, _ := filepath.Rel(path.Dir(name), p.nameOf(from)) // both start from the bundle's root
		relative = filepath.ToSlash(relative)
		if relative != path.Clean(written) {
			text = replaceString(text, line, written, relative)
		}
		return from
	}
	for i, written := range document.Include {
		if !bundle.IsReference(written) {
			place(written, document.lines().of([]string{"include"}))
		} else if reference, _ := bundle.ParseReference(written); reference.Digest == "" {
			return &Problem{File: file.Path, Line: document.includeLine(i), Err: fmt.Errorf(
				"include %q has no pin, so the bundle would change with it: run agent update", written)}
		}
	}
	entries := slices.DeleteFunc(slices.Clone(p.config.Entries), func(entry *Entry) bool { return entry.File != file })
	for i, entry := range entries {
		spec := &document.Hooks[i]
		if err := cmp.Or(spec.checkPortable(entry.Hook.Command), p.checkOwnPaths(spec)); err != nil {
			return entry.Problem(err)
		}
		if spec.Command != nil || strings.HasPrefix(spec.Module, BuiltinPrefix) {
			continue
		}
		wasm, err := entry.Hook.Load(context.Background())
		if err != nil {
			return entry.Problem(err)
		}
		from := place(spec.Module, document.hookLine(i, "module"))
		p.files[p.nameOf(from)] = Packed{From: from, Data: wasm}
	}
	p.files[name] = Packed{From: file.Path, Data: []byte(text)}
	return nil
}

// checkOwnPaths refuses a command that names something in the policy's own folder by its whole path.
func (p *packer) checkOwnPaths(spec *Hook) error {
	for _, word := range spec.Command {
		if _, inside := project.Within(p.root, word); inside && filepath.IsAbs(word) {
			return under(errors.New("the command names "+word+", which other machines do not have: "+
				"make it a module with agent add, or name a program that every machine has"), "command")
		}
	}
	return nil
}
