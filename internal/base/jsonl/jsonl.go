// Package jsonl reads streams that have one JSON value a line.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"io"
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
		line, whole = line[:0], true
		if cap(line) > keptBuffer {
			line = nil
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
