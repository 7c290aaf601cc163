package agenttest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// Process is a running agent, driven as an SDK drives it.
type Process struct {
	*exec.Cmd
	In io.WriteCloser
	// Out is the reading end of its standard output.
	Out *os.File

	t        *testing.T
	reader   *bufio.Reader
	stderr   bytes.Buffer
	requests int
}

// Start starts the agent.
func (w *Workspace) Start(args ...string) *Process {
	p := &Process{t: w.t, Cmd: w.Command(testkit.Agent(w.t), args...)}
	out, theirs, err := os.Pipe()
	require.NoError(w.t, err)
	defer func() { _ = theirs.Close() }()
	p.Out, p.reader, p.Stdout, p.Stderr = out, bufio.NewReader(out), theirs, &p.stderr
	p.In, err = p.StdinPipe()
	require.NoError(w.t, err)
	require.NoError(w.t, p.Start())
	w.t.Cleanup(func() {
		_ = p.Wait()
		_ = out.Close()
	})
	return p
}

// Send writes one line.
func (p *Process) Send(line string) {
	_, err := io.WriteString(p.In, line+"\n")
	require.NoError(p.t, err)
}

// PromptLine returns the line that carries a prompt.
func PromptLine(text string) string {
	quoted, _ := json.Marshal(text)
	return `{"type":"user","message":{"role":"user","content":` + string(quoted) + `}}`
}

// Until reads up to and including the next line of a type.
func (p *Process) Until(kind string) (last gjson.Result, lines Lines) {
	p.t.Helper()
	for last.Get("type").Str != kind {
		_ = p.Out.SetReadDeadline(time.Now().Add(Patience))
		line, err := p.reader.ReadString('\n')
		if err != nil {
			_ = p.Process.Kill()
			require.FailNow(p.t, "no "+kind, "%v\nread: %v\nstderr: %s", err, lines, p.Exit().Stderr)
		}
		require.True(p.t, gjson.Valid(line), line)
		last = gjson.Parse(line)
		lines = append(lines, last)
	}
	return last, lines
}

// Say sends a prompt, and reads to its result.
func (p *Process) Say(text string) (result gjson.Result, lines Lines) {
	p.t.Helper()
	p.Send(PromptLine(text))
	return p.Until("result")
}

// Tell sends a control request.
func (p *Process) Tell(request string) {
	p.requests++
	p.Send(fmt.Sprintf(`{"type":"control_request","request_id":"r%d","request":%s}`, p.requests, request))
}

// Ask sends a control request, and returns the "response" object of the next answer.
func (p *Process) Ask(request string) gjson.Result {
	p.t.Helper()
	p.Tell(request)
	answer, _ := p.Until("control_response")
	require.Equal(p.t, fmt.Sprint("r", p.requests), answer.Get("response.request_id").Str)
	return answer.Get("response")
}

// Answer reads to the agent's next control request, answers it with payload, and returns it.
func (p *Process) Answer(payload string) gjson.Result {
	p.t.Helper()
	return p.AnswerWith(`"subtype":"success","response":` + payload)
}

// AnswerWith is [Process.Answer] with all the response's fields but its id.
func (p *Process) AnswerWith(fields string) gjson.Result {
	p.t.Helper()
	request, _ := p.Until("control_request")
	p.Send(`{"type":"control_response","response":{"request_id":` + request.Get("request_id").Raw + `,` + fields + `}}`)
	return request.Get("request")
}

// Close ends the input, and returns what [Process.Exit] does.
func (p *Process) Close() Outcome {
	_ = p.In.Close()
	return p.Exit()
}

// Exit waits for the process to end. Stdout is what had not been read.
func (p *Process) Exit() Outcome {
	defer time.AfterFunc(Patience, func() { _ = p.Process.Kill() }).Stop()
	rest, _ := io.ReadAll(p.reader)
	_ = p.Wait()
	return Outcome{Stdout: string(rest), Stderr: p.stderr.String(), Status: p.ProcessState.ExitCode()}
}
