package loop

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
	"github.com/wasmhooks/wasmhooks/provider"
)

const (
	defaultSystem = "You are an agent that works without supervision, so nobody can answer a question before your turn ends. " +
		"Use the tools to do what the user asks, check your work, and end with a short, accurate account of it. " +
		"The operator's hooks may block a tool call or send you back to finish something: follow their reasons, and do not work around them."
	planSystem = "You are in plan mode. You may only read: answer with a plan, and change nothing."
)

func systemPrompt(settings *Settings, turn *headless.Turn) string {
	var plan string
	if settings.Policy.Mode == permit.Plan {
		plan = planSystem
	}
	usual := defaultSystem + "\n\nWorking directory: " + turn.Session.Cwd + "\nSystem: " + runtime.GOOS
	return headless.JoinText(cmp.Or(settings.System, usual), settings.Notes, plan, turn.Standing)
}

func callEvent(turn *headless.Turn, name abi.EventName, model provider.Model, step int) *abi.Event {
	event := turn.Event(name)
	event.Model, event.UserMessage, event.Step, event.Usage = model.Name(), turn.UserMessage, step, new(turn.SessionUsage())
	return event
}

// step makes one model call, and keeps and shows its reply.
func (a *Agent) step(ctx context.Context, turn *headless.Turn) (*provider.Response, error) {
	turn.Steps++
	began := time.Now()
	settings := a.Settings()
	model := settings.Model
	stream := &replyStream{output: turn.Session.Output}
	response, err := a.generate(ctx, turn, settings, model, stream)
	if settings.Fallback != nil && (errors.Is(err, provider.ErrPassing) || errors.Is(err, provider.ErrNoModel)) {
		model = settings.Fallback
		turn.Session.Output.Emit(headless.Warning{Text: "falling back on " + model.Name() + ": " + err.Error()})
		response, err = a.generate(ctx, turn, settings, model, stream)
	}

	event := callEvent(turn, abi.PostLLMCall, model, turn.Steps)
	event.DurationMS = time.Since(began).Milliseconds()
	if err != nil {
		event.StopReason, event.Error = string(headless.Failed), err.Error()
		if ctx.Err() != nil {
			event.StopReason = string(headless.Interrupted)
		}
		turn.Session.Observe(ctx, event)
		if _, ok := errors.AsType[*provider.Error](err); ok {
			err = &headless.Failure{Reason: headless.APIError, Err: err}
		}
		return nil, err
	}

	reply := ReplyOf(stream.id, response.Message)
	reply.Usage = response.Usage
	turn.Text, turn.Reasoning = cmp.Or(reply.Text, turn.Text), cmp.Or(reply.Reasoning, turn.Reasoning)
	event.AssistantMessage, event.StopReason = reply.Text, string(response.StopReason)
	turn.Session.Observe(ctx, event)
	if err := a.conversation.addReply(ctx, reply, response); err != nil {
		return nil, err
	}
	turn.Session.Output.Emit(reply)
	return response, nil
}

// ReplyOf returns an assistant's message in the form in which it is shown.
func ReplyOf(id string, message provider.Message) headless.Reply {
	reply := headless.Reply{ID: id, Text: message.Text(), Reasoning: message.Reasoning()}
	for _, call := range message.ToolCalls() {
		reply.ToolCalls = append(reply.ToolCalls, headless.ToolCall{ID: call.ID, Name: call.Name, Input: call.Input})
	}
	return reply
}

// generate asks model for the next reply, and compacts the conversation when it has to.
func (a *Agent) generate(ctx context.Context, turn *headless.Turn, settings *Settings, model provider.Model, stream *replyStream) (*provider.Response, error) {
	request := provider.Request{System: systemPrompt(settings, turn), Tools: a.offered(settings), ThinkingBudget: settings.ThinkingBudget}
	room := model.ContextWindow() - provider.EstimateTokens(request)

	var err error
	if a.compactAsked.Swap(false) {
		_, err = a.compact(ctx, turn, model, "manual", min(room, a.conversation.tokens))
	} else if a.conversation.outgrows(model.ContextWindow(), room) {
		_, err = a.compact(ctx, turn, model, "auto", min(room, a.conversation.tokens))
	}
	for overflows := 0; err == nil; overflows++ {
		request.Messages = a.conversation.messages
		response, failure := call(ctx, turn, model, request, stream)
		if errors.Is(failure, provider.ErrRejected) {
			return a.withoutImages(ctx, turn, model, request, stream, failure)
		}
		if !errors.Is(failure, provider.ErrOverflow) || overflows == maxOverflows {
			return response, failure
		}
		// The server knows better than the estimate: whatever its window is, this was too much.
		var shrank bool
		shrank, err = a.compact(ctx, turn, model, "auto", min(room, a.conversation.tokens))
		if err == nil && !shrank {
			err = failure
		}
	}
	return nil, err
}

// withoutImages makes a rejected request again without its earlier images, if it has any, since one
// that the model cannot take would otherwise fail every later turn of the conversation.
func (a *Agent) withoutImages(
	ctx context.Context, turn *headless.Turn, model provider.Model, request provider.Request, stream *replyStream, rejection error,
) (*provider.Response, error) {
	var found bool
	request.Messages, found = dropImages(request.Messages)
	if !found {
		return nil, rejection
	}
	response, err := call(ctx, turn, model, request, stream)
	if err == nil {
		a.conversation.messages = request.Messages
		turn.Session.Output.Emit(headless.Warning{Text: "the conversation goes on without its earlier images: " + rejection.Error()})
	}
	return response, err
}

// dropImages puts a note in place of each image, but leaves a last message that is a prompt.
func dropImages(messages []provider.Message) (_ []provider.Message, found bool) {
	const note = "[An image was left out, because the model rejected it.]"
	messages = slices.Clone(messages)
	for i, message := range messages {
		if i == len(messages)-1 && !isResult(message) {
			break
		}
		messages[i].Parts = slices.Clone(message.Parts)
		for j, part := range message.Parts {
			if part.Kind == provider.Image {
				part, found = provider.Part{Kind: provider.Text, Text: note}, true
			} else if len(part.Images) > 0 {
				part.Text, part.Images, found = headless.JoinText(part.Text, note), nil, true
			}
			messages[i].Parts[j] = part
		}
	}
	return messages, found
}

// call makes a request, with an event before and after each attempt.
func call(ctx context.Context, turn *headless.Turn, model provider.Model, request provider.Request, stream *replyStream) (*provider.Response, error) {
	attemptEvent := func(name abi.EventName, attempt provider.Attempt) *abi.Event {
		event := turn.Event(name)
		event.Model, event.Step, event.Attempt = model.Name(), turn.Steps, attempt.Number
		return event
	}
	request.OnDelta = stream.add
	request.BeforeAttempt = func(attempt provider.Attempt) {
		turn.Session.Observe(ctx, attemptEvent(abi.PreAPIRequest, attempt))
		stream.begin()
	}
	request.AfterAttempt = func(attempt provider.Attempt) {
		stream.flush()
		turn.Usage, turn.APITime = turn.Usage.Plus(attempt.Usage), turn.APITime+attempt.Duration
		event := attemptEvent(abi.PostAPIRequest, attempt)
		event.Status, event.DurationMS = attempt.Status, attempt.Duration.Milliseconds()
		if attempt.Err != nil {
			event.Error = attempt.Err.Error()
		}
		turn.Session.Observe(ctx, event)
		if attempt.Retry {
			turn.Session.Output.Emit(headless.Retry{
				Attempt: attempt.Number, MaxAttempts: attempt.Max, Status: attempt.Status, Delay: attempt.Delay, Err: attempt.Err,
			})
		}
	}
	return model.Generate(ctx, request)
}
