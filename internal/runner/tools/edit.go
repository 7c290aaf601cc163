package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const maxEdited = 32 << 20

var errTooLargeToEdit = errors.New("the limit for an edit is 32 MiB: use a command")

func editTool() tool {
	return tool{
		name: "Edit",
		description: "Replace text in a file. " +
			"old_string must match exactly, without Read's line numbers, and only once unless " +
			"replace_all is set. The file keeps its line ends and encoding.",
		params: []param{
			{"file_path", text, true, "The file: absolute, or relative to the working directory."},
			{"old_string", text, true, "The text to replace."},
			{"new_string", text, true, "The text to put in its place."},
			{"replace_all", boolean, false, "Replace every occurrence."},
		},
		bind: func(s *Set, in input) (call, error) {
			file, err := s.target("Edit", in, "file_path")
			c := &editCall{file, toLF(in.text("old_string")), toLF(in.text("new_string")), in.flag("replace_all")}
			switch {
			case err != nil:
				return call{}, err
			case c.old == "":
				return call{}, errors.New(`"old_string" is empty: to create a file, use Write`)
			case c.old == c.new:
				return call{}, errors.New(`"old_string" and "new_string" are the same, line ends aside`)
			}
			return file.editing(c.run), nil
		},
	}
}

type editCall struct {
	target
	old, new string
	all      bool
}

func (c *editCall) run(context.Context, mask.Masker) (Result, error) {
	file, err := openRegular(c.path, os.O_RDWR)
	if err != nil {
		return Result{}, err
	}
	times, err := c.edit(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return Result{}, fmt.Errorf("%s: %w", c.path, err)
	}
	if times > 1 {
		return Result{Text: fmt.Sprintf("Edited %s in %d places", c.path, times)}, nil
	}
	return Result{Text: "Edited " + c.path}, nil
}

func (c *editCall) edit(file *os.File) (times int, err error) {
	if info, err := file.Stat(); err == nil && info.Size() > maxEdited {
		return 0, errTooLargeToEdit
	}
	// Some of the kernel's files are longer than they say.
	saved, err := io.ReadAll(io.LimitReader(file, maxEdited+1))
	if err != nil {
		return 0, err
	}
	if len(saved) > maxEdited {
		return 0, errTooLargeToEdit
	}
	codec := encodingOf(saved)
	content, _ := codec.NewDecoder().Bytes(saved)
	if again, _ := codec.NewEncoder().Bytes(content); !bytes.Equal(again, saved) {
		return 0, errors.New("its UTF-16 is damaged, and an edit would change other text")
	}
	edited, times, err := c.replace(string(content))
	if err != nil {
		return 0, err
	}
	saved, err = codec.NewEncoder().Bytes(edited)
	if err != nil {
		return 0, err
	}
	return times, overwrite(file, saved)
}

// encodingOf leaves anything but UTF-16 as bytes, so that text outside the edit cannot change.
func encodingOf(saved []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(saved, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(saved, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
}

// replace matches without regard to line ends, since Read does not show them. New lines end as
// the line does in which the match starts, and every other byte stays.
func (c *editCall) replace(content string) (edited []byte, times int, err error) {
	plain := toLF(content)
	times = strings.Count(plain, c.old)
	switch {
	case times == 0:
		return nil, 0, errors.New("old_string is not in the file: read it again, and copy the text exactly")
	case !c.all && strings.Index(plain, c.old) != strings.LastIndex(plain, c.old):
		return nil, 0, fmt.Errorf("old_string is in the file %d times: add the lines around it, or set replace_all",
			max(times, 2))
	case int64(len(content))+int64(times)*int64(len(c.new)-len(c.old)) > maxEdited:
		return nil, 0, errTooLargeToEdit
	}
	withCRLF := strings.ReplaceAll(c.new, "\n", "\r\n")
	at, lineEnd, crlf := 0, -1, false
	for range times {
		before, after, _ := strings.Cut(plain, c.old)
		start := advance(content, at, len(before))
		if lineEnd < start {
			lineEnd, crlf = lineEndAt(content, start)
		}
		edited = append(edited, content[at:start]...)
		if crlf {
			edited = append(edited, withCRLF...)
		} else {
			edited = append(edited, c.new...)
		}
		at, plain = advance(content, start, len(c.old)), after
	}
	return append(edited, content[at:]...), times, nil
}

func toLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// advance returns the offset n bytes after at, counting CRLF as one.
func advance(content string, at, n int) int {
	for range n {
		if strings.HasPrefix(content[at:], "\r\n") {
			at++
		}
		at++
	}
	return at
}

// lineEndAt finds the end of the line that holds at. A last line without one follows the line before.
func lineEndAt(content string, at int) (end int, crlf bool) {
	if i := strings.IndexByte(content[at:], '\n'); i >= 0 {
		return at + i, strings.HasSuffix(content[:at+i], "\r")
	}
	return len(content), strings.HasSuffix(content[:strings.LastIndexByte(content, '\n')+1], "\r\n")
}
