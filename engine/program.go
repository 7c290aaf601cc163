package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

const (
	// maxStdoutBytes is what a program may print beyond twice its event, which it may rewrite.
	maxStdoutBytes = 8 << 20
	// onceWait is well within the time that an exiting process gives observers.
	onceWait = ExitWait * 2 / 3
)

// describeProgram gives a hook with a Command a digest of its words and scripts, for the records.
func (h *hook) describeProgram() error {
	h.kind = "program"
	h.digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", h.Command, h.Launch.Scripts.Present())))
	if len(h.Command) == 0 || h.Command[0] == "" {
		return errors.New(`the command is empty: write it as ["python3", "hook.py"]`)
	}
	return nil
}

// runProgram asks a hook that has a Command.
func (c *call) runProgram() (abi.Verdict, error) {
	ev, h := c.evaluation, c.hook
	if c.past != nil {
		if c.past.found && c.past.Digest != h.digest {
			return abi.Verdict{}, c.past.diverge("is a program that has changed since, and a replay cannot run it")
		}
		return c.past.funcVerdict()
	}
	p := &program{engine: ev.engine, hook: h, event: ev.event.raw}
	if h.Launch.Once {
		return p.askOnce(ev.ctx)
	}
	verdict, err := p.ask(ev.ctx)
	c.log(strings.TrimSpace(p.exit.Stdout))
	c.log(strings.TrimSpace(p.exit.Stderr))
	c.outage = p.lacksSecret
	return verdict, err
}

// program is one run of a hook's Command.
type program struct {
	engine *Engine
	hook   *hook
	event  []byte

	exit        claudehook.Exit
	lacksSecret bool
}

// askOnce never fails, since the courier would then deliver the event again.
func (p *program) askOnce(ctx context.Context) (abi.Verdict, error) {
	p.event = bytes.Clone(p.event)
	done := make(chan abi.Verdict, 1)
	go func() {
		verdict, err := p.ask(context.WithoutCancel(ctx))
		if err != nil {
			verdict.Reason = p.warn(err.Error())
		}
		done <- verdict
	}()
	select {
	case verdict := <-done:
		return verdict, nil
	case <-time.After(onceWait):
		return abi.Verdict{Reason: "it was left to finish"}, nil
	}
}

func (p *program) warn(message string) string {
	message = fmt.Sprintf("hook %q: %s", p.hook.Name, message)
	p.engine.options.Warn(message)
	return message
}

func (p *program) ask(ctx context.Context) (abi.Verdict, error) {
	launch := p.hook.Launch
	contract := cmp.Or[hookcmd.Contract](launch.Contract, p)
	env, err := p.environ(ctx)
	if err != nil {
		return abi.Verdict{}, err
	}
	request, err := contract.Request(p.event, env)
	if request == nil {
		return abi.Verdict{}, err
	}
	changed := cmp.Or(launch.Scripts.Check(), launch.Scripts.DropCaches(p.engine.dir(ctx)))
	if changed == nil {
		err = p.run(ctx, request)
		changed = launch.Scripts.Check() // it may have been replaced just before it was read
	}
	if changed != nil {
		return abi.Verdict{}, &sandbox.Error{Kind: abi.FailLoad, Message: changed.Error()}
	} else if err != nil {
		return abi.Verdict{}, err
	}
	masker := p.engine.masker(ctx)
	verdict, err := contract.Verdict(p.event, p.exit)
	if err != nil {
		return abi.Verdict{}, exitFailure(p.exit, errors.New(masker.Text(err.Error())))
	}
	verdict.Reason, verdict.Context = masker.Text(verdict.Reason), masker.Text(verdict.Context)
	return checkVerdict(verdict)
}

// Request implements Claude Code's contract.
func (p *program) Request(event []byte, env []string) (*hookcmd.Request, error) {
	return &hookcmd.Request{Stdin: append(claudehook.Input(event), '\n'), Env: env}, nil
}

// Verdict implements Claude Code's contract.
func (p *program) Verdict(event []byte, exit claudehook.Exit) (abi.Verdict, error) {
	name := abi.EventName(gjson.GetBytes(event, "hook_event_name").Str)
	answer, err := claudehook.Read(name, exit)
	if answer.Notice != "" {
		p.warn(answer.Notice)
	}
	return answer.Plain(name), err
}

// environ has no secrets but those of the hook's grant, each under its name there.
func (p *program) environ(ctx context.Context) ([]string, error) {
	e := p.engine
	getenv, secrets := environ.Getenv(e.environ(ctx)), e.Secrets(ctx)
	for _, name := range e.hiddenEnv {
		secrets = append(secrets, getenv(name))
	}
	env := hookcmd.WithoutSecrets(e.commandEnviron(ctx, p.hook), secrets)
	for name, secret := range p.hook.Grant.Secrets {
		value, queued := deliveringFor(ctx).secrets[name]
		var err error
		if !queued {
			value, err = secret.Read(getenv, e.options.Dir)
		}
		if err != nil {
			p.lacksSecret = true
			return nil, fmt.Errorf("the secret %s has no value: %w", name, err)
		}
		env = append(env, name+"="+value)
	}
	dir := e.dir(ctx)
	return append(env, hookcmd.ProjectVariable+"="+dir, "PWD="+cmp.Or(p.hook.Launch.Dir, dir)), nil
}

// run fills in p.exit. It fails unless the program has exited by itself, within its limits.
func (p *program) run(ctx context.Context, request *hookcmd.Request) error {
	e, h := p.engine, p.hook
	if h.Launch.Scripts.Fault != nil {
		return h.Launch.Scripts.Fault
	}
	path, err := proc.LookPath(h.Command[0], environ.Getenv(e.commandEnviron(ctx, h))("PATH"))
	if err != nil {
		return fmt.Errorf("the command could not start: %w", err)
	}
	limited, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	stdout := &cappedOutput{limit: maxStdoutBytes + 2*len(p.event), overflow: cancel}
	stderr := &mask.Output{Limit: maxReasonBytes}
	cmd := proc.Command(limited, append([]string{path}, h.Command[1:]...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = cmp.Or(h.Launch.Dir, e.dir(ctx)), request.Env, bytes.NewReader(request.Stdin)
	cmd.Cancel = func() error { return proc.KillTree(cmd) }
	if !h.Launch.Once { // a pipe would break if the program outlived us
		cmd.Stdout, cmd.Stderr = stdout, stderr
	}
	plan := p.plan(ctx)
	err = plan.Run(cmd)
	if cmd.ProcessState != nil && !h.Unconfined {
		_ = proc.KillGroup(cmd) // whatever it left running
	}
	p.exit = claudehook.Exit{
		Status: cmd.ProcessState.ExitCode(), Stdout: string(stdout.kept), Stderr: stderr.Text(e.masker(ctx).Text),
	}
	if p.exit.Status != 0 && cmd.ProcessState != nil {
		remedy := "sandbox = false in its entry"
		if h.Launch.Contract != nil {
			remedy = "moving the hook to agent.toml with sandbox = false"
		}
		for _, hint := range plan.Explain(cmd.Dir, p.exit.Stderr) {
			// The hint's own remedy would widen the sandbox for the agent too.
			cause, _, _ := strings.Cut(hint, ": ")
			p.warn(cause + ": " + remedy + " would allow it")
		}
	}
	switch {
	case ctx.Err() != nil:
		return canceled(context.Cause(ctx))
	case stdout.full:
		return &sandbox.Error{Kind: abi.FailOutput, Message: "it printed more than its limit of 8 MiB"}
	case limited.Err() != nil && !errors.Is(err, exec.ErrWaitDelay):
		return &sandbox.Error{Kind: abi.FailTimeout, Message: "it ran past its timeout of " + h.Timeout.String()}
	case cmd.ProcessState == nil:
		return fmt.Errorf("the command could not start (%w): check that it is executable (chmod +x), "+
			"and that a script begins with a #! line and no byte-order mark", err)
	case p.exit.Status < 0:
		return &sandbox.Error{Kind: abi.FailExit, Message: fmt.Sprintf("the command was killed (%s)", cmd.ProcessState)}
	}
	return nil
}

// plan lets the program read its read grant and its own scripts, wherever they are.
func (p *program) plan(ctx context.Context) *confine.Plan {
	e, h := p.engine, p.hook
	plan := e.plan(ctx, h)
	read := h.Launch.Scripts.Hidden(e.dir(ctx), plan.Reads)
	for _, path := range h.Grant.Read {
		read = append(read, absolute(e.dir(ctx), path))
	}
	if len(read) == 0 {
		return plan
	}
	return e.plan(ctx, h, read...)
}

// commandEnviron is the environment of a command that h starts.
func (e *Engine) commandEnviron(ctx context.Context, h *hook) []string {
	env := environ.Without(e.environ(ctx), e.hiddenEnv...)
	if h.Launch.RootsOwn {
		return rootonly.Environ(env)
	}
	return env
}

// plan returns the bounds of a command that h starts, which may also read these paths.
func (e *Engine) plan(ctx context.Context, h *hook, read ...string) *confine.Plan {
	bounds := e.options.Sandbox()
	off := bounds.Off || h.Unconfined
	if h.Launch.Bounds != nil {
		bounds = *h.Launch.Bounds
	}
	bounds.Project, bounds.Off, bounds.Read = e.dir(ctx), off, slices.Concat(bounds.Read, read)
	plan := bounds.Plan(e.environ(ctx))
	if !bounds.Off {
		e.toldOfGaps.Do(func() {
			_, gaps := plan.Means()
			for _, gap := range gaps {
				e.options.Warn(gap)
			}
		})
	}
	return plan
}

// cappedOutput keeps all that it is given, or else nothing.
type cappedOutput struct {
	limit    int
	overflow func()
	kept     []byte
	full     bool
}

func (o *cappedOutput) Write(p []byte) (int, error) {
	if o.full || len(o.kept)+len(p) > o.limit {
		o.kept, o.full = nil, true
		o.overflow()
	} else {
		o.kept = append(o.kept, p...)
	}
	return len(p), nil
}
