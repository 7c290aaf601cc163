// Package wire holds what the SDKs' wire formats share: one JSON object a line in each direction,
// the shape of a prompt, and requests that either side may make of the other.
package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
)

// MaxLine bounds a line of input, in bytes.
const MaxLine = 32 << 20

// keptOfLongLine is how much of an oversized line is kept, to tell what kind of message it was.
const keptOfLongLine = 4 << 10

// ReadSize is the most that is read at once. Shorter lines are not copied.
const ReadSize = 256 << 10

// ReadLines calls handle with each line that is not blank, which handle may keep. A line over
// [MaxLine] is read to its end and handed over as its start, with whole set to false. The end of
// the input is not an error.
func ReadLines(input io.Reader, handle func(line []byte, whole bool)) error {
	return LendLines(input, func(line []byte, whole bool) { handle(bytes.Clone(line), whole) })
}

// LendLines is [ReadLines] for a handler that does not keep the line, and makes no garbage.
func LendLines(input io.Reader, handle func(line []byte, whole bool)) error {
	const keptBuffer = 1 << 20
	reader := bufio.NewReaderSize(input, ReadSize)
	var line []byte
	whole := true
	for {
		piece, err := reader.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if whole && (more || len(line) > 0) {
			line = append(line, piece...)
			if len(bytes.TrimSuffix(line, []byte("\n"))) > MaxLine {
				line, whole = bytes.Clone(line[:keptOfLongLine]), false
			}
		}
		if more {
			continue
		}
		if len(line) > 0 {
			piece = line
		}
		if trimmed := bytes.TrimSpace(bytes.TrimPrefix(piece, []byte("\uFEFF"))); len(trimmed) > 0 || !whole {
			handle(trimmed, whole)
		}
		if line, whole = line[:0], true; cap(line) > keptBuffer {
			line = nil
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Object is a JSON object on its way out.
type Object = map[string]any

// Writer writes whole lines. It is safe for concurrent use. It reports no errors, since a reader
// that has gone must not keep the session from ending properly: watch the underlying writer.
type Writer struct {
	mu  sync.Mutex
	out io.Writer
}

// NewWriter returns a writer to out.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Line writes line, which has no newline, as it is.
func (w *Writer) Line(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.out.Write(append(line[:len(line):len(line)], '\n'))
}

// JSON writes object on one line.
func (w *Writer) JSON(object Object) { w.Line(encode(object)) }

// Indented writes object for people to read.
func (w *Writer) Indented(object Object) {
	var indented bytes.Buffer
	_ = json.Indent(&indented, encode(object), "", "  ")
	w.Line(indented.Bytes())
}

// encode puts the keys that say what object is before the rest, where people look for them.
func encode(object Object) []byte {
	keys := slices.Sorted(maps.Keys(object))
	rank := func(key string) int { return -slices.Index([]string{"message_type", "subtype", "type"}, key) }
	slices.SortStableFunc(keys, func(a, b string) int { return rank(a) - rank(b) })
	line := bytes.NewBufferString("{")
	encoder := json.NewEncoder(line)
	encoder.SetEscapeHTML(false)
	put := func(value any, then string) {
		if encoder.Encode(value) == nil {
			line.Truncate(line.Len() - len("\n"))
		} else {
			line.WriteString("null")
		}
		line.WriteString(then)
	}
	for _, key := range keys {
		put(key, ":")
		put(object[key], ",")
	}
	return append(bytes.TrimSuffix(line.Bytes(), []byte(",")), '}')
}

// OrNull returns nil, which JSON writes as null, in place of a zero value.
func OrNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}
