//go:build unix

package runner_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

const poll = 5 * time.Millisecond

func waitForFile(t *testing.T, w *agenttest.Workspace, name string) (content string) {
	require.Eventually(t, func() bool {
		data, err := os.ReadFile(filepath.Join(w.Dir, name))
		content = strings.TrimSpace(string(data))
		return err == nil
	}, agenttest.Patience, poll)
	return content
}

const longJob = "echo $$ > new; mv new pid; exec sleep 600"

func TestSignalEndsAOneShotRunProperly(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		w := agenttest.New(t, bash(longJob))
		observed := w.Observe("Stop", "SessionEnd")
		p := w.Start("-p", "go", "--yolo", "--output-format", "json")
		pid, err := strconv.Atoi(waitForFile(t, w, "pid"))
		require.NoError(t, err)
		require.NoError(t, p.Process.Signal(signal))
		run := p.Exit()

		assert.Equal(t, 1, run.Status)
		assert.Equal(t, "interrupted", gjson.Get(run.Stdout, "subtype").Str)
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
		events := observed()
		assert.Equal(t, []string{"Stop", "SessionEnd"}, events.Column("hook_event_name"))
		assert.Equal(t, []string{"signal"}, events.Column("reason"))
	}
}

func TestEveryWayOfClosingGivesOneSessionEnd(t *testing.T) {
	for _, order := range []string{"input", "signal", "input signal", "signal input signal", "output input signal", "busy output signal input"} {
		t.Run(order, func(t *testing.T) {
			w := agenttest.New(t, `"done"`+bash(longJob))
			observed := w.Observe("SessionStart", "Stop", "SessionEnd")
			p := w.Start(lettaArgs("--yolo")...)
			p.Say("one")
			want := []string{"SessionStart", "Stop", "SessionEnd"}
			for step := range strings.FieldsSeq(order) {
				switch step {
				case "busy":
					p.Send(agenttest.PromptLine("two"))
					waitForFile(t, w, "pid")
					want = []string{"SessionStart", "Stop", "Stop", "SessionEnd"}
				case "input":
					require.NoError(t, p.In.Close())
				case "output":
					require.NoError(t, p.Out.Close())
				case "signal":
					require.NoError(t, p.Process.Signal(syscall.SIGTERM))
				}
			}
			assert.Zero(t, p.Exit().Status)
			assert.Equal(t, want, observed().Column("hook_event_name"))
		})
	}
}

func TestRunEndsWhenItsReaderHasGone(t *testing.T) {
	w := agenttest.New(t, `{"tool":"Glob","input":{"pattern":"*"},"repeat":true}`)
	observed := w.Observe("SessionEnd")
	p := w.Start("-p", "for ever", "--output-format", "stream-json")
	p.Until("message")
	require.NoError(t, p.Out.Close())
	assert.Equal(t, 1, p.Exit().Status)
	assert.Equal(t, []string{"output_closed"}, observed().Column("reason"))
}

func TestReaderThatStallsCannotHoldUpTheExit(t *testing.T) {
	w := agenttest.New(t, `"`+strings.Repeat("x", 1<<20)+`"`)
	observed := w.Observe("SessionEnd")
	p := w.Start(lettaArgs()...)
	p.Until("system")
	p.Send(agenttest.PromptLine("fill the pipe"))
	_, err := p.Out.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	require.NoError(t, p.Wait())
	assert.Len(t, observed(), 1)
}
