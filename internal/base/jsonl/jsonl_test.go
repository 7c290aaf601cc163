package jsonl

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadLines(t *testing.T) {
	var lines []string
	input := iotest.OneByteReader(strings.NewReader("\uFEFFone\r\n\r\n  \ntwo\nno newline"))
	require.NoError(t, ReadLines(input, func(line []byte, _ bool) { lines = append(lines, string(line)) }))
	assert.Equal(t, []string{"one", "two", "no newline"}, lines)
}

func TestLineLimitIsExact(t *testing.T) {
	line := bytes.Repeat([]byte("x"), MaxLine)
	var sizes []int
	var wholes []bool
	input := io.MultiReader(bytes.NewReader(line), strings.NewReader("\nx"), bytes.NewReader(line), strings.NewReader("\nnext\n"))
	require.NoError(t, ReadLines(input, func(line []byte, whole bool) { sizes, wholes = append(sizes, len(line)), append(wholes, whole) }))
	assert.Equal(t, []int{MaxLine, keptOfLongLine, len("next")}, sizes)
	assert.Equal(t, []bool{true, false, true}, wholes)
}
