// Package loop is the runner's own agent: it calls a model, runs the tools that the model asks
// for, and keeps the conversation. Hooks judge every model call and every tool call.
package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/provider"
)

// Settings is what an SDK may change while a session runs.
type Settings struct {
	Model    provider.Model
	Fallback Fallbacks
	// System replaces the default system prompt, and Notes are added to it.
	System, Notes string
	// ToolNotes is what MCP servers say about the use of their tools.
	ToolNotes string
	// Instructions is the text of AGENTS.md and CLAUDE.md.
	Instructions string
	// Env holds variables, as NAME=VALUE, to add for commands.
	Env    []string
	Policy permit.Policy
	// Approver is nil when there is nobody to ask.
	Approver Approver
	External []External
	// AddedDirs, if set, returns the real paths of Policy.Dirs.
	AddedDirs func() []string
	// BeforeTool, if set, is told of each call that is about to run.
	BeforeTool func(context.Context, *abi.Event)
	// DoubtAnswers, if set, is [approval.Attempt.Doubt].
	DoubtAnswers func() error
	// BeforeStep, if set, is called before each step and may Configure the agent. The model is told
	// what it returns.
	BeforeStep func(context.Context) string
	// MaxSteps bounds a turn's model calls, TaskBudget the tokens of its replies and tool results,
	// and MaxCostUSD the session's cost. Zero is no bound.
	MaxSteps   int
	TaskBudget int64
	MaxCostUSD float64
	// ThinkingBudget and Effort are as in [provider.Request].
	ThinkingBudget int64
	Effort         string
}

// Approver asks a person, or a program that stands for one, whether call may run.
type Approver func(ctx context.Context, call headless.ToolCall, reason string) (Approval, error)

// Approval is an [Approver]'s answer. The zero value refuses.
type Approval struct {
	Allowed bool
	// Input, if set, replaces the call's.
	Input []byte
	// Message says why not.
	Message string
	// Interrupt ends the turn along with a refusal.
	Interrupt bool
}

// External is a tool that an SDK runs. It takes the place of a built-in one of the same name.
type External struct {
	provider.Tool
	Run func(ctx context.Context, call headless.ToolCall) (tools.Result, error)
	// Withheld keeps the tool from being offered. Run still answers a call, to say why.
	Withheld bool
}

// Agent implements [headless.Agent]. Its other methods may be called while it works.
type Agent struct {
	tools        *tools.Set
	conversation *Conversation

	changing     sync.Mutex
	settings     atomic.Pointer[Settings]
	halt         atomic.Pointer[headless.Failure]
	compactAsked atomic.Bool
	warnOfWindow sync.Once
	takeover     atomic.Pointer[takeover]

	// working is held while a turn uses the conversation.
	working sync.Mutex
	// produced counts the turn's tokens toward [Settings.TaskBudget].
	produced int64
}

// New returns an agent whose tools work as options says. The caller closes it.
func New(settings Settings, options tools.Options, conversation *Conversation) *Agent {
	a := &Agent{conversation: conversation}
	a.settings.Store(&settings)
	options.Hidden = func(path string) bool { return a.Settings().Policy.Hides(path) }
	a.tools = tools.New(options)
	return a
}

// Close ends the processes that tools left running.
func (a *Agent) Close() { a.tools.Close() }

// Conversation returns the agent's conversation.
func (a *Agent) Conversation() *Conversation { return a.conversation }

// Settings returns the settings in force, which must not be changed.
func (a *Agent) Settings() *Settings { return a.settings.Load() }

// Configure lets change edit a copy of the settings, which holds from the next step or tool call
// unless change fails.
func (a *Agent) Configure(change func(*Settings) error) error {
	a.changing.Lock()
	defer a.changing.Unlock()
	settings := *a.Settings()
	if err := change(&settings); err != nil {
		return err
	}
	a.settings.Store(&settings)
	return nil
}

// AddTools registers external tools, in place of those with the same names.
func (s *Settings) AddTools(added ...External) {
	s.External = slices.Clone(s.External)
	for _, tool := range added {
		s.External = slices.DeleteFunc(s.External, func(old External) bool { return old.Name == tool.Name })
		s.External = append(s.External, tool)
	}
}

func (s *Settings) external(name string) *External {
	named := func(tool External) bool { return tool.Name == name || ModelName(tool.Name) == name }
	if i := slices.IndexFunc(s.External, named); i >= 0 {
		return &s.External[i]
	}
	return nil
}

// Halt ends the turn in progress before its next tool call or step.
func (a *Agent) Halt(failure *headless.Failure) { a.halt.Store(failure) }

// CompactNext has the conversation compacted before the next step.
func (a *Agent) CompactNext() { a.compactAsked.Store(true) }

// ToolNames lists the tools that the model is offered.
func (a *Agent) ToolNames() []string {
	names := []string{}
	for _, tool := range a.offered(a.Settings()) {
		names = append(names, tool.Name)
	}
	return names
}

func (a *Agent) offered(settings *Settings) []provider.Tool {
	replaced := func(tool provider.Tool) bool { return settings.external(tool.Name) != nil }
	specs := slices.DeleteFunc(slices.Clone(a.tools.Specs()), replaced)
	builtIn := len(specs)
	for _, tool := range settings.External {
		if !tool.Withheld {
			specs = append(specs, tool.Tool)
		}
	}
	// Servers and SDKs announce their tools in any order, which must not change the prefix.
	slices.SortFunc(specs[builtIn:], func(a, b provider.Tool) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(specs, func(tool provider.Tool) bool { return !settings.Policy.Offers(tool.Name) })
}

// Work implements [headless.Agent].
func (a *Agent) Work(ctx context.Context, turn *headless.Turn, input headless.Prompt) error {
	a.working.Lock()
	defer a.working.Unlock()
	a.begin(turn)
	c := a.conversation
	if err := c.load(ctx); err != nil {
		return err
	}
	if input.NoReply {
		return c.addPrompt(ctx, input, "")
	}
	if err := a.resumeDeferred(ctx, turn, input); err != nil {
		return err
	}
	// The prompt is kept only once a call may be made, so that a blocked one is not sent with a later one.
	for ; ; input = (headless.Prompt{}) {
		added, err := a.mayStep(ctx, turn)
		if err != nil {
			return err
		}
		step := a.newStep(turn)
		if err := step.prepare(ctx); err != nil {
			return err
		}
		if err := c.addPrompt(ctx, input, added); err != nil {
			return err
		}
		response, err := step.run(ctx)
		if err != nil {
			return err
		}
		for _, call := range response.Message.ToolCalls() {
			if response.StopReason == provider.Refusal {
				call.Problem = "The call did not run: the reply was a refusal."
			}
			if err := a.useTool(ctx, turn, call); err != nil {
				return err
			}
		}
		if ended, err := endsTurn(response); ended {
			// As in Claude Code, a last reply that passes the bound on cost is no success.
			return cmp.Or(err, a.checkCost(turn.Session))
		}
	}
}

// endsTurn reports whether no step follows response, and how that is a failure if it is one.
func endsTurn(response *provider.Response) (ended bool, failure error) {
	switch {
	case response.StopReason == provider.Refusal:
		text := "the model declined to answer"
		if response.Refusal != "" {
			text += ": " + response.Refusal
		}
		return true, &headless.Failure{Reason: headless.Refusal, Err: errors.New(text)}
	case len(response.Message.ToolCalls()) > 0:
		return false, nil
	case response.StopReason == provider.MaxTokens:
		err := errors.New("the reply was cut off at the model's output limit: raise AGENT_MAX_OUTPUT_TOKENS")
		return true, &headless.Failure{Reason: headless.MaxTokens, Err: err}
	}
	return true, nil
}

// begin forgets what held only for the last turn, unless this is the same one sent back.
func (a *Agent) begin(turn *headless.Turn) {
	a.halt.Store(nil)
	last := a.conversation.turn.Swap(new(turn.ID))
	if last == nil || *last != turn.ID {
		a.produced = 0
		a.takeover.Store(nil)
	}
}

// stopped says why nothing more may start in this turn, if anything does.
func (a *Agent) stopped(ctx context.Context, turn *headless.Turn) error {
	if failure := a.halt.Load(); failure != nil {
		return failure
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return cmp.Or(a.checkCost(turn.Session), turn.Check())
}

// mayStep checks the turn's bounds and asks the PreLLMCall hooks, whose context it returns.
func (a *Agent) mayStep(ctx context.Context, turn *headless.Turn) (added string, err error) {
	if err := a.mayCall(ctx, turn); err != nil {
		return "", err
	}
	if limit := a.Settings().MaxSteps; limit > 0 && turn.Steps >= limit {
		err := fmt.Errorf("the turn has used its %d model steps: raise --max-turns", limit)
		return "", &headless.Failure{Reason: headless.MaxSteps, Err: err}
	}
	outcome := turn.Session.Dispatch(ctx, callEvent(turn, abi.PreLLMCall, a.Model(), turn.Steps+1))
	if headless.Refuses(outcome) {
		err := errors.New(headless.Blocked("the model call", outcome))
		return "", &headless.Failure{Reason: headless.CallBlocked, Err: err}
	}
	if before := a.Settings().BeforeStep; before != nil {
		return headless.JoinText(outcome.Context, before(ctx)), nil
	}
	return outcome.Context, nil
}
