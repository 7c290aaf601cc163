package wrap

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

const (
	// exitGrace is how long the child has to save its memory, first after the end of its input
	// and again after SIGTERM.
	exitGrace = 10 * time.Second
	// outputGrace is how long the child's own children may keep its output open and silent.
	outputGrace = 500 * time.Millisecond
)

// child is the wrapped process.
type child struct {
	*wire.Writer
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *os.File
	// exited is closed once cmd.ProcessState is set.
	exited chan struct{}
	// terminate sends SIGTERM, and kills the whole process group if that is not enough.
	terminate func()
}

func startChild(command, env []string) (*child, error) {
	alive, kill := context.WithCancel(context.Background())
	cmd := proc.Command(alive, command...)
	cmd.Env, cmd.Stderr = env, os.Stderr
	// With a pipe of exec's own, Wait would drop what a slow SDK has not yet let us read.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		kill()
		return nil, err
	}
	defer func() { _ = theirs.Close() }()
	cmd.Stdout = theirs
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		_ = stdout.Close()
		return nil, fmt.Errorf("%w: install Letta Code, or give its whole path after --", err)
	}
	c := &child{Writer: wire.NewWriter(stdin), cmd: cmd, stdin: stdin, stdout: stdout, exited: make(chan struct{})}
	c.terminate = sync.OnceFunc(func() {
		_ = stdin.Close()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		time.AfterFunc(exitGrace, kill)
	})
	go func() {
		_ = cmd.Wait()
		kill()
		close(c.exited)
		_ = stdout.SetReadDeadline(time.Now().Add(outputGrace))
	}()
	return c, nil
}

// Read reads the child's output.
func (c *child) Read(p []byte) (int, error) {
	select {
	case <-c.exited:
		_ = c.stdout.SetReadDeadline(time.Now().Add(outputGrace))
	default:
	}
	return c.stdout.Read(p)
}

// stop ends the child's input, and waits for it to leave.
func (c *child) stop() {
	_ = c.stdin.Close()
	defer time.AfterFunc(exitGrace, c.terminate).Stop()
	<-c.exited
}

// abandon ends a child that is not Letta Code, and so has nothing to save.
func (c *child) abandon() {
	c.terminate()
	defer time.AfterFunc(time.Second, func() { _ = proc.KillGroup(c.cmd) }).Stop()
	<-c.exited
}

// ExitError says that the wrapped command ended before its time, or failed.
type ExitError struct {
	// Status is the command's own, as a shell reports it, and is never zero.
	Status  int
	message string
}

func (e *ExitError) Error() string { return e.message }

// exitError waits for the child's end and describes it.
func (c *child) exitError(when string) *ExitError {
	<-c.exited
	state := c.cmd.ProcessState
	status := max(state.ExitCode(), 1)
	if wait, ok := state.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		status = 128 + int(wait.Signal())
	}
	return &ExitError{
		Status: status, message: fmt.Sprintf("%s ended %s (%s): see its own messages on stderr",
			c.cmd.Args[0], when, state),
	}
}
