package with

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
)

// agent is a program as a [headless.Agent].
type agent struct {
	program *program
	path    string
	flags   flags

	app     *app.App
	console *terminal.Console
	session *headless.Session
	driver  *goal.Driver
	// conversation is the key of our own record of the turns.
	conversation int64
	turnID       atomic.Pointer[string]

	kept kept
	// model is the one that took the last step, or else the one that the flags name.
	model string
}

// How a turn waits out an overload that the program's own retries did not.
const (
	firstRetryDelay = 2 * time.Second
	maxRetryDelay   = time.Minute
	maxAttempts     = 20 // about 15 minutes
)

// Work implements [headless.Agent].
func (a *agent) Work(ctx context.Context, turn *headless.Turn, input headless.Prompt) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := newRecorder(a, turn, stop)
	r.prompt(input)
	prompt := input.Text
	if input.Context != "" {
		prompt = headless.JoinText(prompt, headless.Reminder(input.Context))
	}
	attempts, err := strconv.Atoi(environ.Getenv(a.app.Options().Environ)("AGENT_MODEL_ATTEMPTS"))
	if err != nil {
		attempts = maxAttempts
	}
	for attempt, delay := 1, firstRetryDelay; ; attempt, delay = attempt+1, min(2*delay, maxRetryDelay) {
		err := a.resume(ctx, r, prompt)
		failure, _ := errors.AsType[*modelError](err)
		if failure == nil || !failure.passing || attempt >= attempts {
			return err
		}
		a.console.Warn(fmt.Sprintf("%v (the turn starts again in %s)", err, delay))
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

// resume starts a new session if the program has lost the old one. Each prompt has the whole goal.
func (a *agent) resume(ctx context.Context, r *recorder, prompt string) error {
	err := a.run(ctx, r, prompt)
	if !errors.Is(err, errNoSession) {
		return err
	}
	a.console.Warn(fmt.Sprintf("%s no longer has the session %s, so the goal goes on in a new one",
		a.program.host().Title(), a.kept.Session))
	a.kept.Session, a.kept.Total = "", abi.Usage{}
	if !strings.Contains(prompt, r.turn.Standing) {
		prompt = headless.JoinText(r.turn.Standing, prompt)
	}
	return a.run(ctx, r, prompt)
}

func (a *agent) run(ctx context.Context, r *recorder, prompt string) (err error) {
	if err := r.turn.Check(); err != nil {
		return err
	}
	// The agent may have changed the program's settings since the last run.
	launch, err := a.launch()
	if err != nil {
		return &headless.Failure{Reason: headless.HookStopped, Err: err}
	}
	r.receipt = ""
	launch.Env = append(launch.Env, runner.GoalMark(a.driver))
	if len(bridge.ToolHooks(a.app)) > 0 {
		r.receipt = uuid.NewString()
		launch.Env = append(launch.Env, bridge.ReceiptVariable+"="+r.receipt)
	}
	args := a.program.turn(slices.Concat(launch.Args, a.flags.words()), a.kept.Session)
	run := process{
		argv: append([]string{a.path}, args...), env: launch.Env, dir: a.session.Cwd, input: a.program.input(prompt),
	}
	before := a.kept.Total
	defer a.followObjections(ctx)()
	reply, err := run.run(ctx, a.program.read(reading{
		listener: r, getenv: environ.Getenv(run.env), session: a.kept.Session, total: &a.kept.Total, model: a.model,
	}))
	r.finish(reply)
	if a.kept.Total != before {
		r.keep()
	}
	if errors.Is(err, errNoResult) && len(a.kept.Args) > 0 {
		err = fmt.Errorf("%w\nIf a flag is at fault, agent goal resume --reset-flags forgets the kept ones", err)
	}
	return cmp.Or(r.err, err)
}

func (a *agent) launch() (bridge.Launch, error) {
	loading := a.program.loading(a.flags)
	loading.AskTimeout = a.kept.AskTimeout
	return a.program.host().Launch(a.app, loading)
}

// isSessionID keeps what a program printed from becoming a flag or a pattern.
func isSessionID(id string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return id != "" && len(id) <= 128 && id[0] != '-' && strings.Trim(id, allowed) == ""
}
