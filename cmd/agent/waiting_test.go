package main

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALongWaitIsShownAndThenErased(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	cmd := &cobra.Command{}
	cmd.SetErr(&statusLine{out: writer})
	done := showWait(cmd, "Compiling")
	screen := bufio.NewReader(reader)
	first, err := screen.ReadString('s')
	require.NoError(t, err)
	assert.Regexp(t, `^Compiling\.\.\. \d+\.\d s$`, first)
	go func() {
		done()
		done()
		_ = writer.Close()
	}()
	rest, err := io.ReadAll(screen)
	require.NoError(t, err)
	assert.Regexp(t, `\r +\r$`, string(rest))
}

func TestAStatusNeverSharesALineWithAMessage(t *testing.T) {
	var screen strings.Builder
	line := &statusLine{out: &screen}
	line.show("wait")
	_, _ = io.WriteString(line, "half a ")
	line.show("wait")
	_, _ = io.WriteString(line, "line\n")
	line.show("wait")
	assert.Equal(t, "wait\r    \rhalf a line\nwait", screen.String())
}
