package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const (
	maxCommandOutput = 30_000
	// maxCommand is Linux's limit on one argument.
	maxCommand     = 128<<10 - 1
	defaultTimeout = 2 * time.Minute
	longestTimeout = 10 * time.Minute
	// outputGrace is how long after the shell's exit its children may hold the output open.
	outputGrace = 500 * time.Millisecond
)

func bashTool() tool {
	return tool{
		name: "Bash",
		description: "Run a shell command and return its output. Every call starts a new shell in the working directory, with no input. " +
			"Long output keeps its start and end. To leave a server running, end the command with & and send its output to a file.",
		params: []param{
			{"command", text, true, "The command."},
			{"timeout", count, false, "Milliseconds before the command is killed: 120000 by default, at most 600000."},
			{"description", text, false, "What the command does, in a few words."},
		},
		bind: func(s *Set, in input) (call, error) {
			command := in.text("command")
			switch {
			case strings.TrimSpace(command) == "":
				return call{}, errors.New(`"command" is empty`)
			case strings.ContainsRune(command, 0):
				return call{}, errors.New(`"command" holds a NUL character`)
			case len(command) > maxCommand:
				return call{}, errors.New(`"command" is over 128 KiB: put it in a file with Write, and run that`)
			}
			timeout := cmp.Or(time.Duration(in.count("timeout"))*time.Millisecond, defaultTimeout)
			return call{Anything, func(ctx context.Context, masker mask.Masker) (Result, error) {
				return s.bash(ctx, command, min(timeout, longestTimeout), masker)
			}}, nil
		},
	}
}

func (s *Set) bash(ctx context.Context, command string, timeout time.Duration, masker mask.Masker) (Result, error) {
	shell, err := proc.Shell()
	if err != nil {
		return Result{}, err
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The "--" keeps a command that starts with a dash from being taken for the shell's options.
	cmd := proc.Command(limited, shell, "-c", "--", command)
	cmd.Dir = s.options.Dir
	cmd.Env = environ.Without(s.options.Environ, s.options.SecretEnv()...)
	shieldMemory()
	collect, err := startCapturing(cmd, masker)
	if err != nil {
		return Result{}, fmt.Errorf("the command could not start in %s: %w", cmd.Dir, err)
	}
	err = cmd.Wait()
	timedOut, interrupted := err != nil && limited.Err() != nil, err != nil && ctx.Err() != nil
	s.background.adopt(cmd)
	output := collect()

	var note string
	switch {
	case interrupted:
		note = "[interrupted: the command was killed]"
	case timedOut:
		note = fmt.Sprintf("[timed out after %s: the command was killed]", timeout)
	case err != nil:
		note = fmt.Sprintf("[%v]", err)
	case output == "":
		note = "[no output]"
	}
	if note != "" && output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return Result{Text: output + note, IsError: err != nil}, nil
}

// startCapturing starts cmd, and returns a function for its output, to call after it has ended.
// What background children print later is read and dropped, since a closed pipe would kill them.
func startCapturing(cmd *exec.Cmd, masker mask.Masker) (collect func() string, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = writer.Close() }()
	output := &sharedOutput{kept: mask.Output{Limit: maxCommandOutput}}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.Copy(output, reader)
		_ = reader.Close()
	}()
	cmd.Stdout, cmd.Stderr = writer, writer
	return func() string {
		select {
		case <-closed:
		case <-time.After(outputGrace):
		}
		return output.text(masker)
	}, cmd.Start()
}

type sharedOutput struct {
	mu   sync.Mutex
	kept mask.Output
}

func (o *sharedOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kept.Write(p)
}

func (o *sharedOutput) text(masker mask.Masker) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kept.Text(masker.Held)
}
