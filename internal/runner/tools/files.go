package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const (
	// maxLine is how much of a line is searched, and maxShownLine how much is shown.
	maxLine      = 4 << 20
	maxShownLine = 2000
	// sniffBytes is how much of a file's start says whether it is text.
	sniffBytes = 8000
)

// target is the path that a call acts on: the real_path that hooks judged.
type target struct {
	set  *Set
	path string
	plan *confine.Plan
}

func (s *Set) target(tool string, in input, key string) (target, error) {
	if given := in.text(key); given == "~" || strings.HasPrefix(given, "~/") {
		return target{}, fmt.Errorf("%q starts with ~, which only a shell expands: write the whole path", key)
	}
	path := derive.RealPath(s.Dir(), tool, in.raw)
	if path == "" {
		return target{}, fmt.Errorf("%q is empty", key)
	}
	return target{set: s, path: path, plan: s.options.Sandbox().Plan(s.options.Environ)}, nil
}

func (t target) readAccess() Access {
	if _, ok := project.Within(t.set.options.ProjectDir, t.path); ok || t.set.background.wrote(t.path) {
		return ReadsProject
	}
	return Anything
}

func (t target) editAccess() Access {
	relative, ok := project.Within(t.set.options.ProjectDir, t.path)
	if !ok {
		return Anything
	}
	if holdsSettings(relative) {
		return Anything
	}
	return EditsProject
}

// holdsSettings reports whether a change to a project's file runs commands later, or changes a policy.
func holdsSettings(relative string) bool {
	names := slices.Concat([]string{".git", "agent.toml"}, hostsettings.LooseFiles)
	for _, host := range hostsettings.All {
		if host.Folder != hostsettings.Copilot.ProjectFolder {
			names = append(names, host.Folder)
			continue
		}
		// Most of .github is the project's own.
		for _, guarded := range host.Guarded {
			names = append(names, host.Folder+"/"+guarded)
		}
	}
	path := "/" + strings.ToLower(relative) + "/"
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(path, "/"+name+"/") })
}

// openRegular refuses what is not a regular file, since opening a pipe can hang and opening a
// device can act on it. path has no links in it; one that appears now is refused too.
func openRegular(path string, flag int) (*os.File, error) {
	before, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0:
		return openExactly(path, flag|os.O_EXCL)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist", path)
	case err != nil:
		return nil, err
	case before.IsDir():
		return nil, fmt.Errorf("%s is a folder: list it with Glob", path)
	case !before.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := openExactly(path, flag&^os.O_CREATE|syscall.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if after, err := file.Stat(); err != nil || !os.SameFile(before, after) {
		_ = file.Close()
		return nil, fmt.Errorf("%s was replaced while it was being opened: try again", path)
	}
	return file, nil
}

// openToRead returns a reader that fails once ctx ends, even in the middle of a read.
func openToRead(ctx context.Context, path string) (reader *bufio.Reader, done func(), err error) {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = file.Close() })
	return bufio.NewReaderSize(file, sniffBytes), func() { stop(); _ = file.Close() }, nil
}

var errBinary = errors.New("is not text")

// eachLine calls visit for every line until it returns false. It follows a byte-order mark, drops
// line ends, and cuts a line at maxLine. The line is valid only during the call.
func eachLine(source io.Reader, visit func(number int, line []byte) bool) error {
	reader := bufio.NewReaderSize(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), sniffBytes)
	head, err := reader.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return errBinary
	}
	var line []byte
	for number := 1; ; {
		piece, more, err := reader.ReadLine()
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		line = append(line, piece[:min(len(piece), maxLine-len(line))]...)
		if more {
			continue
		}
		if !visit(number, line) {
			return nil
		}
		number++
		line = line[:0]
	}
}

// shown returns as much of a line as the model is shown.
func shown(line []byte, masker mask.Masker) string {
	return clip.Brief(masker.Held(string(line)), maxShownLine)
}

// page collects lines of output, up to a number of them and maxOutput bytes.
type page struct {
	strings.Builder
	room int
	// full says that a line was refused.
	full bool
}

func (p *page) add(format string, args ...any) bool {
	line := fmt.Sprintf(format, args...)
	p.full = p.full || p.room == 0 || p.Len()+len(line) > maxOutput
	if !p.full {
		p.room--
		p.WriteString(line + "\n")
	}
	return !p.full
}
