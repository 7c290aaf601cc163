package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/runner/claude"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// Services is what a runner is handed once the configuration has been read.
type Services struct {
	Hooks    engine.Dispatcher
	AddHooks func(...engine.Hook) error
	Store    *store.Store
	// SecretEnv names the variables that tools must not see.
	SecretEnv func() []string
	// Model is the configuration's, which any other choice outranks.
	Model         string
	MaxStopBlocks int
}

// Runner is one run of the agent, in this process's directory and environment.
type Runner struct {
	options   Options
	console   *terminal.Console
	writer    *wire.Writer
	cwd, home string
	// settings holds what the options alone decide.
	settings loop.Settings

	// opened is closed when Open returns, and agent is set by then if it went well.
	opened  chan struct{}
	agent   *loop.Agent
	session *headless.Session
	conn    *wire.Conn
	format  protocol
}

// New checks options. Errors from it are mistakes in usage.
func New(options Options, console *terminal.Console) (*Runner, error) {
	r := &Runner{options: options, console: console, writer: wire.NewWriter(console.Stdout), opened: make(chan struct{})}
	o := &r.options
	if err := o.complete(); err != nil {
		return nil, err
	}
	o.AgentName = cmp.Or(o.AgentName, os.Getenv("AGENT_NAME"))
	console.OneShot = !o.Bidirectional()
	r.home, _ = os.UserHomeDir()
	return r, nil
}

// Complete answers a hook's model call with the session's model. It implements engine.Model, and
// may be handed to an engine before [Runner.Open].
func (r *Runner) Complete(ctx context.Context, prompt string) (string, error) {
	select {
	case <-r.opened:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if r.agent == nil {
		return "", errors.New("the session did not start, so it has no model")
	}
	return provider.Completer{Model: r.agent.Settings().Model}.Complete(ctx, prompt)
}

// Generate asks the session's model, for a goal's judge. It needs an open session.
func (r *Runner) Generate(ctx context.Context, request provider.Request) (*provider.Response, error) {
	return r.agent.Settings().Model.Generate(ctx, request)
}

// Open makes the session, to which the caller may add commands and a continuer before it runs.
func (r *Runner) Open(ctx context.Context, services Services) (*headless.Session, error) {
	defer close(r.opened)
	o := &r.options
	if err := r.readOptions(); err != nil {
		return nil, UsageError{err}
	}
	place, err := r.findPlace(ctx, services.Store)
	if err != nil {
		return nil, err
	}
	if o.ResumeAt != "" {
		if err := place.conversation.Rewind(ctx, o.ResumeAt, o.ResumeDropsTurn); err != nil {
			return nil, UsageError{err}
		}
	}
	settings := r.settings
	settings.System, settings.Notes = cmp.Or(o.SystemPrompt, place.agent.System), cmp.Or(settings.Notes, place.agent.Notes)
	if settings.Model == nil {
		spec := cmp.Or(place.agent.Model, os.Getenv("AGENT_MODEL"), services.Model)
		if spec == "" && o.Protocol == Claude && o.Bidirectional() {
			spec = "sonnet" // programs on that SDK need not name a model
		}
		if settings.Model, err = r.openModel(spec); err != nil {
			return nil, UsageError{err}
		}
	}
	r.settings = settings
	toolOptions := tools.Options{Dir: r.cwd, ProjectDir: project.Dir(r.cwd), Environ: os.Environ(), SecretEnv: services.SecretEnv}
	r.agent = loop.New(settings, toolOptions, place.conversation)

	r.conn = wire.NewConn(r.writer)
	r.session = headless.NewSession(headless.Options{
		Identity: headless.Identity{
			AgentID: place.agent.ID, AgentName: cmp.Or(o.AgentName, place.agent.Name, place.agent.ID), ConversationID: place.record.ID,
			Cwd: r.cwd, Home: r.home, Resumed: place.resumed,
		},
		Hooks: services.Hooks, Agent: r.agent, MaxStopBlocks: services.MaxStopBlocks,
		Commands: map[string]headless.Command{"compact": r.compact},
	})
	if o.JSONSchema != "" {
		if r.session.Agent, err = claude.Structured(r.agent, o.JSONSchema); err != nil {
			return nil, UsageError{fmt.Errorf("--json-schema: %w", err)}
		}
	}
	if r.format, err = r.newProtocol(services); err != nil {
		return nil, UsageError{err}
	}
	r.session.Output = headless.Outputs{r.console, r.output(r.format)}
	return r.session, nil
}

// readOptions does all that needs no stored agent, so that a mistake leaves none behind.
func (r *Runner) readOptions() (err error) {
	o, s := &r.options, &r.settings
	s.MaxSteps, s.MaxTokens, s.ThinkingBudget = o.MaxTurns, o.TaskBudget, o.thinkingBudget()
	if r.cwd, err = os.Getwd(); err != nil {
		return fmt.Errorf("cannot find the working directory: %w", err)
	}
	if s.Policy, err = o.policy(r.cwd, r.home); err != nil {
		return err
	}
	if s.CostLimit, err = o.costLimit(r.console.Warn); err != nil {
		return err
	}
	if s.Notes, err = o.notes(); err != nil {
		return err
	}
	if o.Model != "" {
		if s.Model, err = r.openModel(o.Model); err != nil {
			return err
		}
	}
	if o.FallbackModel != "" {
		s.Fallback, err = r.openModel(o.FallbackModel)
	}
	return err
}

// openModel takes a bare name from the Claude Agent SDK for one of Anthropic's.
func (r *Runner) openModel(spec string) (provider.Model, error) {
	if r.settings.Model != nil && (spec == "" || spec == "default") {
		return r.settings.Model, nil
	}
	if r.options.Protocol == Claude && spec != "" && !strings.ContainsAny(spec, "/:") {
		spec = "anthropic/" + claude.ModelName(spec, os.Getenv)
	}
	return provider.Open(spec, os.Getenv)
}

func (r *Runner) compact(context.Context, string) (headless.Answer, error) {
	r.agent.CompactNext()
	return headless.Answer{Text: "The conversation will be compacted before the next model call."}, nil
}

func (r *Runner) commandNames() []string { return slices.Sorted(maps.Keys(r.session.Commands)) }

// Once runs one prompt, prints its result and ends the session.
func (r *Runner) Once(ctx context.Context, prompt headless.Prompt) headless.Result {
	if r.options.OutputFormat == StreamJSON {
		r.format.init(nil)
	}
	result := r.session.Once(ctx, prompt)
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
}

// Fail prints the result of a one-shot run that could not start.
func (r *Runner) Fail(err error) {
	if !r.options.Bidirectional() {
		r.output(r.newStream()).Emit(headless.Result{Stop: headless.Failed, Err: err})
	}
}
