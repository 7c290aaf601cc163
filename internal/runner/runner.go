package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/runner/claude"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/mcp"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// Runner is one run of the agent, in this process's directory and environment.
type Runner struct {
	options Options
	console *terminal.Console
	writer  *wire.Writer
	cwd     string
	// settings holds what an SDK has not changed.
	settings loop.Settings
	// followsConfig says that settings.Model is the configuration's, and configured is its name there.
	followsConfig bool
	configured    string
	// judge is nil if the agent's own model judges goals.
	judge goal.Model

	// opened is closed when Open returns, and agent is set by then if it went well.
	opened  chan struct{}
	app     *app.App
	agent   *loop.Agent
	servers *mcp.Set
	goals   *goal.Driver
	session *headless.Session
	conn    *wire.Conn
	format  protocol
	// resolvedDirs maps each added folder to its real path.
	resolvedDirs sync.Map
}

// New checks options. Errors from it are mistakes in usage.
func New(options Options, console *terminal.Console) (*Runner, error) {
	r := &Runner{
		options: options, console: console, writer: wire.NewWriter(console.Stdout), opened: make(chan struct{}),
	}
	o := &r.options
	if err := o.complete(); err != nil {
		return nil, err
	}
	console.OneShot = !o.Bidirectional()
	return r, nil
}

// Open makes the session, under the hooks of a.
func (r *Runner) Open(ctx context.Context, a *app.App) error {
	defer close(r.opened)
	o := &r.options
	r.app = a
	if err := r.readOptions(); err != nil {
		return UsageError{err}
	}
	place, err := r.findPlace(ctx, a.Store())
	if err != nil {
		return err
	}
	if err := r.openAgent(ctx, place); err != nil {
		return UsageError{err}
	}
	var agent headless.Agent = r.agent
	if o.JSONSchema != "" {
		agent, err = claude.Structured(r.agent, o.JSONSchema)
		if err != nil {
			return UsageError{fmt.Errorf("--json-schema: %w", err)}
		}
	}

	// The format needs the session, so it becomes the output afterwards.
	output := new(headless.Outputs)
	r.conn = wire.NewConn(r.writer)
	r.session, r.goals = NewSession(a, r.console, SessionOptions{
		Identity: headless.Identity{
			AgentID: place.agent.ID, AgentName: cmp.Or(o.AgentName, place.agent.Name, place.agent.ID),
			ConversationID: place.record.ID, Cwd: r.cwd, Resumed: place.resumed,
		},
		Agent: agent, Output: output, Judge: r.nextJudge, kept: r.kept, Resuming: o.resuming,
		AllowCommands: o.AllowCommands || !o.Bidirectional(), AskTimeout: o.AskTimeout,
	})
	r.equipGoals()
	if r.session.Commands != nil {
		r.session.Commands["compact"] = r.compact
	}
	r.format, err = r.newProtocol()
	if err != nil {
		return UsageError{err}
	}
	if !o.Silent {
		*output = headless.Outputs{r.output(r.format)}
	}
	if err := r.checkSandbox(); err != nil {
		return UsageError{err}
	}
	return nil
}

func (r *Runner) openAgent(ctx context.Context, place place) (err error) {
	o, s := &r.options, &r.settings
	if o.ResumeAt != "" {
		if err := place.conversation.Rewind(ctx, o.ResumeAt, o.ResumeDropsTurn); err != nil {
			return err
		}
	}
	s.System, s.Notes = cmp.Or(o.SystemPrompt, place.agent.System), cmp.Or(s.Notes, place.agent.Notes)
	if s.Model == nil {
		s.Model, err = r.openDefault(place.agent.Model)
		if err != nil {
			return err
		}
	}
	s.BeforeTool, s.DoubtAnswers = r.app.ToolRuns, r.app.DoubtAnswers
	s.AddedDirs = func() []string { return r.realDirs(r.agent.Settings().Policy) }
	r.agent = loop.New(*s, r.toolOptions(), place.conversation)
	return nil
}

// readOptions does all that needs no stored agent, so that a mistake leaves none behind.
func (r *Runner) readOptions() (err error) {
	o, s := &r.options, &r.settings
	r.cwd = r.app.Options().Dir
	s.Policy, err = o.policy(r.cwd, dirs.Home(os.Getenv))
	if err != nil {
		return err
	}
	s.Notes, err = o.notes()
	if err != nil {
		return err
	}
	r.servers, err = r.readServers()
	if err != nil {
		return err
	}
	return r.readModelOptions()
}

func (r *Runner) compact(context.Context, string) (headless.Answer, error) {
	r.agent.CompactNext()
	return headless.Answer{Text: "The conversation will be compacted before the next model call."}, nil
}

func (r *Runner) commandNames() []string { return slices.Sorted(maps.Keys(r.session.Commands)) }

// Once runs one prompt, prints its result and ends the session.
func (r *Runner) Once(ctx context.Context, prompt headless.Prompt) headless.Result {
	return r.once(ctx, func() headless.Result { return r.session.Once(ctx, prompt) })
}

func (r *Runner) once(ctx context.Context, run func() headless.Result) headless.Result {
	servers := r.startServers(ctx)
	if r.options.OutputFormat == StreamJSON {
		r.format.init(servers)
	}
	result := run()
	reason := "completed"
	if result.Err != nil {
		reason = string(result.Stop)
	}
	r.end(ctx, reason)
	return result
}

// Serve answers an SDK until input or ctx ends, and ends the session.
func (r *Runner) Serve(ctx context.Context, input io.Reader) error {
	if err := r.format.start(ctx, input); err != nil {
		return UsageError{err}
	}
	r.session.Serve(ctx, r.conn.Queue)
	r.end(ctx, "end_of_input")
	return nil
}

func (r *Runner) end(ctx context.Context, reason string) {
	r.session.End(ctx, terminal.EndReason(ctx, reason))
	r.agent.Close()
	r.servers.Close()
	ExpireConversations(ctx, r.app, r.console)
}

// Fail prints the result of a one-shot run that could not start.
func (r *Runner) Fail(err error) {
	if !r.options.Bidirectional() {
		r.output(r.newStream()).Emit(headless.Result{Stop: headless.Failed, Err: err})
	}
}

// Explain puts err on one line for a person, without secrets.
func (r *Runner) Explain(err error) string { return termtext.Line(r.console.Mask(err.Error())) }
