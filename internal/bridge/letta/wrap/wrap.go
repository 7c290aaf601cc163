// Package wrap stands between the Letta Code SDK and Letta's own CLI. It runs each prompt as a
// turn of a [headless.Session], with the CLI as the agent, and relays every other line as it is.
package wrap

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// startLimit is how long the CLI may take to send its init message.
const startLimit = 2 * time.Minute

// Events lists the events that headless Letta Code does not fire itself.
func Events() []abi.EventName {
	return []abi.EventName{abi.SessionStart, abi.UserPromptSubmit, abi.Stop, abi.SessionEnd}
}

// relay is a running CLI, as a [headless.Agent] and a [headless.Output].
type relay struct {
	command []string
	warn    func(string)
	child   *child
	sdk     *wire.Writer
	queue   *headless.Queue

	// ready is closed once identity is set, and drained once the CLI's output has ended.
	ready, drained chan struct{}
	identity       headless.Identity
	inputEnded     chan struct{}

	// sending keeps an interrupt from overtaking the prompt that it is meant for.
	sending  sync.Mutex
	requests requests
	turns    turns
	results  results
	// cutShort is set if the CLI ended with a prompt unanswered.
	cutShort *ExitError
}

// start runs the command, and relays until its init message says who the agent is. When ctx
// ends, the command gets SIGTERM. After success, call serve and then finish.
func start(ctx context.Context, command, env []string, console *terminal.Console) (*relay, error) {
	child, err := startChild(command, env)
	if err != nil {
		return nil, err
	}
	r := &relay{
		command: command, warn: console.Warn, child: child,
		sdk: wire.NewWriter(console.Stdout), queue: headless.NewQueue(),
		ready: make(chan struct{}), drained: make(chan struct{}), inputEnded: make(chan struct{}),
	}
	context.AfterFunc(ctx, child.terminate)
	go r.readSDK()
	go r.readChild()
	select {
	case <-r.ready:
	case <-r.drained:
	case <-time.After(startLimit):
		child.terminate()
		child.stop()
		return nil, fmt.Errorf("%s sent no init message in %s: %s", command[0], startLimit, needsStreams)
	}
	if !isClosed(r.ready) {
		child.stop()
		return nil, child.exitError("before its init message")
	}
	return r, nil
}

const needsStreams = "give it --input-format stream-json --output-format stream-json, and send prompts on stdin"

// checkCommand refuses the ways to run Letta Code in which no hook would see the prompts.
func checkCommand(command []string) error {
	if len(command) == 0 {
		return errors.New("there is no command to wrap: write agent wrap -- letta FLAGS")
	}
	streams := slices.ContainsFunc(command, func(word string) bool { return strings.HasPrefix(word, "--input-format") })
	isLetta := slices.ContainsFunc(command[:min(2, len(command))], func(word string) bool {
		return strings.TrimSuffix(filepath.Base(word), filepath.Ext(word)) == "letta" && filepath.Ext(word) != ".sh"
	})
	if !streams && (isLetta && len(command) > 1 || slices.Contains(command, "-p") || slices.Contains(command, "--prompt")) {
		return errors.New("hooks would not see this command's prompts: " + needsStreams)
	}
	return nil
}

func (r *relay) identify(init gjson.Result) {
	has := func(flags ...string) bool {
		return slices.ContainsFunc(r.command, func(word string) bool {
			name, _, _ := strings.Cut(word, "=")
			return slices.Contains(flags, name)
		})
	}
	r.identity = headless.Identity{
		AgentID: init.Get("agent_id").Str, ConversationID: init.Get("conversation_id").Str,
		Resumed: has("--conversation", "--conv", "-C", "--resume", "--continue") && !has("--new", "--new-agent"),
	}
	close(r.ready)
}

// serve answers the SDK's prompts through session, whose Agent and one of whose outputs is r. It
// returns when the SDK's input, ctx or the CLI has ended, and gives the reason for SessionEnd.
func (r *relay) serve(ctx context.Context, session *headless.Session) (reason string) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() {
		select {
		case <-r.drained:
			// A turn at work reports the exit itself, as an error rather than an interrupt. The
			// timer is for a goal that waits.
			r.queue.Close()
			time.AfterFunc(exitGrace, func() { end(errors.New("the wrapped agent has ended")) })
		case <-ctx.Done():
		}
	}()
	r.cutShort, _ = errors.AsType[*ExitError](session.Serve(ctx, r.queue).Err)
	if isClosed(r.drained) && !isClosed(r.inputEnded) {
		return "agent_exit"
	}
	return "end_of_input"
}

// finish lets the CLI leave, and returns an [*ExitError] if it failed.
func (r *relay) finish() error {
	r.child.stop()
	select {
	case <-r.drained:
	case <-time.After(exitGrace): // something that it left behind keeps writing
	}
	_ = r.child.stdout.Close()
	switch {
	case r.cutShort != nil:
		return r.cutShort
	case !r.child.cmd.ProcessState.Success():
		return r.child.exitError("with a failure")
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
