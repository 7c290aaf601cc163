package resident

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
)

// Flags are those of agent hook. The Policy's Dir comes from the session.
type Flags struct {
	Host *bridge.Host
	// Timeout is zero for the host's default.
	Timeout time.Duration
	bridge.Entry
}

// Parser reads the arguments after "agent hook". Beside an error it returns what it did understand.
type Parser func(args []string) (Flags, error)

// answer judges a caller's payload and calls send once: by the deadline, whatever holds the hooks up.
func (p *pool) answer(ctx context.Context, flags Flags, caller *client.Request, send func(client.Reply)) {
	request := flags.Host.Read(caller.Payload)
	limit := cmp.Or(flags.Timeout, request.Deadline())
	// The clock may have been set back since the caller started.
	left := limit - max(time.Since(caller.Start), 0)
	ctx, cancel := context.WithTimeoutCause(ctx, left, deadlineError(limit))
	defer cancel()
	overdue := time.AfterFunc(left+windDown, func() { send(client.Reply(request.Refuse(deadlineError(limit)))) })
	reply := p.judge(ctx, request, flags, caller)
	if overdue.Stop() {
		send(client.Reply(reply))
	}
}

// windDown is for hooks that heed the deadline to leave their record.
const windDown = 250 * time.Millisecond

type deadlineError time.Duration

func (limit deadlineError) Error() string {
	return fmt.Sprintf("the hooks gave no answer within %s: if they need longer, run agent install again",
		time.Duration(limit))
}

func (p *pool) judge(
	ctx context.Context, request *bridge.Request, flags Flags, caller *client.Request,
) (reply bridge.Reply) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = request.Refuse(fmt.Errorf("internal error: %v", cause))
		}
	}()
	environment, err := flags.Host.Environment(flags.Entry, caller.Env, caller.Dir)
	if err != nil {
		return request.Refuse(err)
	}
	env := anchored(environment.Env, caller.Dir)
	getenv := environ.Getenv(env)
	policy := flags.Policy
	policy.ConfigFile = absolute(caller.Dir, policy.ConfigFile)
	start := request.StartDir(ctx, p.starts, bridge.Caller{Dir: caller.Dir, Getenv: getenv, Configured: configured})
	policy.Dir = start
	// A payload from another machine or a container names a folder that is not here. Hosts start a
	// hook in the session's folder, so the caller's has the configuration.
	if _, err := os.Stat(start); errors.Is(err, fs.ErrNotExist) && !configured(start) {
		policy.Dir = cmp.Or(caller.Dir, start)
	}
	l, err := p.acquire(ctx, policy, env)
	if err != nil {
		return request.Refuse(err)
	}
	defer p.release(l)
	exchange := l.app.Exchange(request.Session(), request.Event())
	current, notice := exchange.Current(ctx)
	if request.Event() == abi.SessionStart {
		notice = errors.Join(environment.Ignored, notice, l.app.Engine().Stranded(ctx))
	}
	p.noteEvent(ctx, l, request.Host().Name(), current.ProjectDir, string(request.Event()))
	warning := func() error {
		if !request.ShowsNotices() {
			return notice
		}
		return errors.Join(notice, l.app.Dropped(ctx, request.Event())) // each drop is returned only once
	}
	options := bridge.Options{
		Sessions: p.store.Sessions(""), Remembered: p.starts, MaxStopBlocks: current.MaxStopBlocks, Warning: warning,
		Ask: l.app.Ask,
		Machine: &bridge.Machine{
			Getenv: getenv, ProjectDir: current.ProjectDir, Entry: flags.Entry, Config: current, Parent: caller.Parent,
		},
	}
	if policy.Dir != start {
		options.Machine.ProjectDir = config.ProjectDir(start)
	}
	reply = request.Answer(engine.WithEnviron(ctx, env), exchange, options)
	exchange.Answered(reply.Refuses(), request.EndedCalls())
	return reply
}

// configured reports whether a project's file applies in dir.
func configured(dir string) bool {
	for root := config.ProjectDir(dir); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, config.FileName)); err == nil {
			return true
		}
		if len(dir) <= len(root) {
			return false
		}
	}
}

// noteEvery keeps the note for agent check off the path of nearly every event.
const noteEvery = time.Minute

func (p *pool) noteEvent(ctx context.Context, l *loaded, host, project, event string) {
	p.mu.Lock()
	due := event != "" && time.Since(l.noted[host+event]) > noteEvery
	if due {
		l.noted[host+event] = time.Now()
	}
	p.mu.Unlock()
	if due {
		// A busy database must not hold up a verdict for this.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = p.store.NoteHostEvent(ctx, host, project, event)
	}
}
