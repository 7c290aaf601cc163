package resident

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/early"
)

const (
	// minInputWait holds under any --timeout: without the input, a refusal cannot tell a Stop from a tool call.
	minInputWait = time.Second
	// maxInputWait is below every host's default timeout, since the event is not known yet.
	maxInputWait = 10 * time.Second
)

// Hook is agent hook from where package early left off: it reads stdin, prints the host's answer
// and returns the exit status. Every fault is a refusal.
func Hook(ctx context.Context, args []string, parse Parser) (status int) {
	attempt := early.Attempted()
	flags, fault := parse(args)
	payload, err := readInput(attempt, min(max(cmp.Or(flags.Timeout, maxInputWait), minInputWait), maxInputWait))
	refuse := func(fault error) int {
		if flags.Host == nil {
			return client.Reply(bridge.Refuse(payload, fault)).Print()
		}
		return client.Reply(flags.Host.Read(payload).Refuse(fault)).Print()
	}
	fault = cmp.Or(fault, err)
	if fault != nil {
		return refuse(fault)
	}
	printed := false
	defer func() {
		if cause := recover(); cause != nil && !printed {
			status = refuse(fmt.Errorf("internal error: %v", cause))
		}
	}()
	dir, _ := os.Getwd()
	request := &client.Request{
		Kind: client.Hook, Start: attempt.Start, Dir: dir, Args: args, Env: attempt.Env, Payload: payload,
		Parent: os.Getppid(),
	}
	// This process may start the resident one, or judge by itself. Both read their own environment.
	environment, err := flags.Host.Environment(flags.Entry, request.Env, dir)
	if err != nil {
		return refuse(err)
	}
	if err := setEnviron(environment.Env); err != nil {
		return refuse(err)
	}
	// One that has just died on this payload may do so again.
	if !attempt.Asked {
		if reply, err := askOrStart(request); err == nil {
			return reply.Print()
		}
	}

	if event := flags.Host.Read(payload).Event(); event == abi.Stop || event == abi.SubagentStop {
		// Go's fatal errors exit with 2, which would force another turn. This makes them a signal.
		debug.SetTraceback("crash")
	}
	p, err := newPool(func(string) {})
	if err != nil {
		return refuse(err)
	}
	p.oneCall = true
	replies := make(chan client.Reply)
	go p.answer(ctx, flags, request, func(reply client.Reply) { replies <- reply })
	status, printed = (<-replies).Print(), true
	p.close(ctx, func(l *loaded) time.Duration {
		if p.waits(ctx, l) && HandOver(l.policy) != nil {
			return engine.ExitWait
		}
		return 0
	})
	return status
}

func setEnviron(env []string) error {
	os.Clearenv()
	for _, pair := range env {
		// Windows has variables whose names start with "=", which cannot be set.
		name, value, _ := strings.Cut(pair, "=")
		if name == "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

func readInput(attempt early.Attempt, limit time.Duration) ([]byte, error) {
	if attempt.Complete {
		return attempt.Input, nil
	}
	chunks, failed := make(chan []byte), make(chan error, 1)
	go func() {
		for {
			chunk := make([]byte, 64<<10)
			n, err := os.Stdin.Read(chunk)
			chunks <- chunk[:n]
			if err != nil {
				failed <- err
				return
			}
		}
	}()
	input, late := attempt.Input, time.After(limit)
	for {
		select {
		case chunk := <-chunks:
			// The rest is drained, so that the host's write does not fail before it reads the refusal.
			if len(input) <= bridge.MaxPayloadBytes {
				input = append(input, chunk...)
			}
		case err := <-failed:
			if errors.Is(err, io.EOF) {
				return input, nil
			}
			return input, fmt.Errorf("the input is unreadable: %w", err)
		case <-late:
			return input, fmt.Errorf("the input did not end within %s: send one JSON object and close stdin", limit)
		}
	}
}
