package loop

import (
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/provider"
)

const (
	// maxExternalOutput bounds what an SDK's tool may say, as the built-in tools bound their own.
	maxExternalOutput = 100_000

	notStarted  = "The call did not run: the turn ended first."
	interrupted = "The call was interrupted. It may have done part of its work, and its output is lost."
)

// toolUse is one tool call on its way through hooks, approval and the tool.
type toolUse struct {
	agent *Agent
	turn  *headless.Turn
	// call holds the input that will run.
	call     headless.ToolCall
	external *External
	// dir is where the call starts.
	dir string
	// context is what hooks have added.
	context string
	// denial says why the call may not run, unless a hook has blocked it.
	denial string
	// allowed says that a person's answer to the hooks stands for the call's approval too.
	allowed bool
}

// useTool gives call its one result. Only a result that cannot be stored is an error.
func (a *Agent) useTool(ctx context.Context, turn *headless.Turn, call provider.Part) error {
	use := &toolUse{
		agent: a, turn: turn, external: a.Settings().external(call.Name), dir: a.tools.Dir(),
		call: headless.ToolCall{ID: call.ID, Name: call.Name, Input: call.Input},
	}
	if use.external != nil {
		use.call.Name = use.external.Name // the model may know it by a shorter one
	}
	result, denied := tools.Result{IsError: true}, false
	if call.Problem != "" {
		result.Text = call.Problem
	} else if a.stopped(ctx, turn) != nil {
		result.Text = notStarted
	} else if refusal := use.admit(ctx); ctx.Err() != nil {
		result.Text = notStarted
	} else if refusal == deferred {
		return a.conversation.addResult(ctx, use.call, tools.Result{Text: deferred, IsError: true}, false)
	} else if refusal != "" {
		result.Text, denied = refusal, true
		turn.AddDenial(use.call)
		if use.denial != "" {
			turn.Session.Output.Emit(headless.Denied{Event: use.event(abi.PreToolUse), Reason: use.denial})
		}
	} else {
		result = use.run(ctx)
	}

	if use.context != "" {
		result.Text = headless.JoinText(result.Text, headless.Reminder(use.context))
	}
	if err := a.conversation.addResult(ctx, use.call, result, denied); err != nil {
		return err
	}
	tokens, _ := measure(resultMessage(call.ID, result))
	a.produced += tokens
	turn.AddToolResult(abi.ToolResult{
		ToolName: use.call.Name, ToolInput: use.call.Input, Output: result.Text, IsError: result.IsError,
	})
	turn.Session.Output.Emit(headless.ToolReturn{
		Call: use.call, Text: result.Text, IsError: result.IsError, Denied: denied,
	})
	return nil
}

func (u *toolUse) event(name abi.EventName) *abi.Event {
	event := u.turn.Event(name)
	// A cd moves the call, and not the project, even if it leads into another repository.
	if u.dir != event.Cwd {
		event.ProjectDir, event.Cwd = project.Dir(event.Cwd), u.dir
	}
	event.ToolName, event.ToolInput, event.ToolUseID = u.call.Name, u.call.Input, u.call.ID
	settings := u.agent.Settings()
	event.AskWaits = u.turn.Session.Await != nil
	event.CannotAsk = !settings.canAsk() && !event.AskWaits
	if settings.AddedDirs != nil {
		event.AddedDirs = settings.AddedDirs()
	}
	return event
}

// run runs the tool, and returns only what the hooks let through of its result.
func (u *toolUse) run(ctx context.Context) tools.Result {
	if before := u.agent.Settings().BeforeTool; before != nil {
		before(ctx, u.event(abi.PreToolUse))
	}
	began := time.Now()
	result := u.invoke(ctx)
	if ctx.Err() != nil {
		// No hook can judge the output now, so nobody sees it.
		result = tools.Result{Text: interrupted, IsError: true}
	}
	event := u.event(abi.PostToolUse)
	event.DurationMS = time.Since(began).Milliseconds()
	if result.IsError {
		event.Name, event.Error = abi.PostToolUseFailure, result.Text
	} else {
		event.ToolResponse = result.Text
	}
	if ctx.Err() != nil {
		u.turn.Session.Observe(ctx, event)
		return result
	}

	outcome := u.turn.Session.Dispatch(ctx, event)
	u.context = headless.JoinText(u.context, outcome.Context)
	switch {
	case headless.Refuses(outcome) && ctx.Err() != nil:
		return tools.Result{Text: interrupted, IsError: true}
	case headless.Refuses(outcome):
		return tools.Result{Text: headless.Blocked("The tool ran, but its result", outcome), IsError: true}
	case outcome.UpdatedOutput != nil:
		return tools.Result{Text: *outcome.UpdatedOutput, IsError: result.IsError}
	}
	return result
}

func (u *toolUse) invoke(ctx context.Context) tools.Result {
	if u.external == nil {
		return u.agent.tools.Run(ctx, u.call.Name, u.call.Input)
	}
	result, err := u.external.Run(ctx, u.call)
	if err != nil {
		result = tools.Result{Text: u.call.Name + " failed: " + err.Error(), IsError: true}
	}
	result.Text = clip.Ends(u.agent.tools.Masker().Held(result.Text), maxExternalOutput)
	return result
}

func imageParts(images []headless.Image) (parts []provider.Part) {
	for _, image := range images {
		parts = append(parts, provider.Part{Kind: provider.Image, MediaType: image.MediaType, Data: image.Data})
	}
	return parts
}
