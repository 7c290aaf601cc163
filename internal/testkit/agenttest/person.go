package agenttest

import (
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// AtTerminal runs the agent in a pseudo-terminal at which a line is typed. Stdout is all that it shows.
func (w *Workspace) AtTerminal(typed string, args ...string) Outcome {
	cmd := w.Command(testkit.Agent(w.t), args...)
	terminal, err := pty.Start(cmd)
	require.NoError(w.t, err)
	defer func() { _ = terminal.Close() }()
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_, _ = io.WriteString(terminal, typed+"\n") // it may have ended without asking
	shown, _ := io.ReadAll(terminal)            // Linux ends the output with an error
	_ = cmd.Wait()
	return Outcome{Stdout: strings.ReplaceAll(string(shown), "\r\n", "\n"), Status: cmd.ProcessState.ExitCode()}
}

// Allow says yes to agent allow, and returns what that showed.
func (w *Workspace) Allow(id string) string {
	w.t.Helper()
	outcome := w.AtTerminal("y", "allow", id)
	require.Zero(w.t, outcome.Status, outcome.Stdout)
	return outcome.Stdout
}

var (
	hinted  = regexp.MustCompile("`agent allow (\\w{8})`")
	waiting = regexp.MustCompile(`(?m)^(\w{8}) .*\n    .*\n    waiting`)
)

// AllowID returns the id in the last hint in text, or "".
func AllowID(text string) (id string) {
	for _, match := range hinted.FindAllStringSubmatch(text, -1) {
		id = match[1]
	}
	return id
}

// Waiting returns the id of an ask that agent allow lists as waiting, or "".
func (w *Workspace) Waiting() string {
	if match := waiting.FindStringSubmatch(w.Run("", "allow").Stdout); match != nil {
		return match[1]
	}
	return ""
}

// AwaitAsk returns the id of an ask once it waits.
func (w *Workspace) AwaitAsk() (id string) {
	w.t.Helper()
	for start := time.Now(); id == ""; id = w.Waiting() {
		require.Less(w.t, time.Since(start), Patience, "no ask waits")
		time.Sleep(50 * time.Millisecond)
	}
	return id
}
