// Package provider talks to language models: Anthropic's Messages API, OpenAI's Responses API, any
// server that speaks chat completions, and a script of recorded replies.
package provider

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Model answers requests. It is safe for concurrent use.
type Model interface {
	// Name is the spec that the model was opened with, such as "openai/qwen3".
	Name() string
	// ContextWindow is how many tokens a request may hold. A server may still answer [ErrOverflow].
	// The first call may wait a second for the server's answer, and a later one may know better.
	ContextWindow() int64
	// Generate makes one step, retrying passing faults. Its error is one line with a remedy, and
	// is ctx's error or an [*Error], or wraps both if ctx's deadline passed during overload.
	Generate(ctx context.Context, request Request) (*Response, error)
}

// Purpose says why a model is asked. Only a script treats purposes differently.
type Purpose string

// The purposes.
const (
	ForTurn    Purpose = ""        // a step of the agent's loop
	ForJudge   Purpose = "judge"   // a goal's judge, or a hook's model call
	ForSummary Purpose = "summary" // compaction
)

// Request is one step's input. Its callbacks may be nil, and run on the caller's goroutine.
type Request struct {
	Purpose  Purpose
	System   string
	Messages []Message
	Tools    []Tool
	// MaxTokens caps the reply. Zero is the model's default.
	MaxTokens int64
	// ThinkingBudget asks for up to this many tokens of reasoning. Zero is the model's default. In
	// a turn, a negative number asks for none, whatever the environment says.
	ThinkingBudget int64
	// Effort is low, medium, high, xhigh or max. Empty is the model's default.
	Effort string

	// OnDelta gets text and reasoning as they arrive. An attempt that fails voids its deltas,
	// and the next attempt starts the reply again.
	OnDelta func(Delta)
	// BeforeAttempt and AfterAttempt surround every HTTP attempt, always as a pair.
	BeforeAttempt, AfterAttempt func(Attempt)
}

// Tool describes a tool to the model.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the input, an object.
	Schema json.RawMessage
}

// Delta is the next piece of a reply.
type Delta struct {
	Kind Kind // Text or Reasoning
	Text string
}

// Attempt is one HTTP request. BeforeAttempt gets only Number and Max.
type Attempt struct {
	Number, Max int // Number counts from 1, and Max grows while the server is overloaded
	// Status is 0 without an answer.
	Status   int
	Duration time.Duration
	// Usage is this attempt's.
	Usage abi.Usage
	Err   error
	// Retry says that another attempt follows, after Delay.
	Retry bool
	Delay time.Duration
}

// StopReason says why a reply ended.
type StopReason string

// The reasons for which a reply ends.
const (
	EndTurn   StopReason = "end_turn"
	ToolUse   StopReason = "tool_use"
	MaxTokens StopReason = "max_tokens" // it may still hold tool calls, which need results
	Refusal   StopReason = "refusal"
)

// Response is a whole reply.
type Response struct {
	Message    Message
	StopReason StopReason
	// Refusal is what the server said of its reasons for a refusal, if anything.
	Refusal string
	// Usage is this step's. It is estimated if the server reported none.
	Usage abi.Usage
}

// The kinds of [Error], for [errors.Is].
var (
	ErrAuth     = errors.New("authentication failed")
	ErrQuota    = errors.New("out of quota")
	ErrNoModel  = errors.New("no such model")
	ErrOverflow = errors.New("the conversation does not fit the model's context")
	// ErrPassing is a fault that may be gone later: a rate limit, overload, no connection.
	ErrPassing = errors.New("passing fault")
	// ErrCut is a reply that broke off or stalled. It also matches ErrPassing.
	ErrCut = errors.New("the reply broke off")
	// ErrBound is reasoning that the server will not take back, mostly because something before it
	// has changed. The request may work after [WithoutSignedReasoning].
	ErrBound = errors.New("the reasoning is bound to a different conversation")
	// ErrRejected is any other refusal: the same request would fail again.
	ErrRejected = errors.New("the request was rejected")
)

// Error is a failed request.
type Error struct {
	// Kind is one of the Err variables.
	Kind error
	// Status is the HTTP status, or 0 without an answer.
	Status int
	// Message is one line with the cause and the remedy. It never holds a key.
	Message string

	retryAfter time.Duration
	resetAt    time.Time
	// remedy replaces the kind's usual one.
	remedy string
	// overload marks a passing fault of a server that is there, but busy.
	overload   bool
	scripted   bool
	unanswered bool
}

func (e *Error) Error() string { return e.Message }

// Is matches the error's kind.
func (e *Error) Is(target error) bool {
	return errors.Is(e.Kind, target) || errors.Is(e.Kind, ErrCut) && errors.Is(ErrPassing, target)
}

// Passing reports whether the same request may work later.
func (e *Error) Passing() bool { return e.Is(ErrPassing) }

// OutOfQuota reports whether the account has run out.
func (e *Error) OutOfQuota() bool { return e.Is(ErrQuota) }

// ResetAt is when the server says that a quota starts again, or zero if it does not say.
func (e *Error) ResetAt() time.Time { return e.resetAt }

// Unanswered reports whether a [Completer]'s model declined, or reached its output limit.
func (e *Error) Unanswered() bool { return e.unanswered }

// Completer lets a [Model] answer single prompts. It implements engine.Model and goal.Model.
type Completer struct{ Model Model }

// Complete returns the text of the model's reply to prompt.
func (c Completer) Complete(ctx context.Context, prompt string) (string, error) {
	reply, _, err := c.Ask(ctx, "", prompt)
	return reply, err
}

// Ask is [Completer.Complete] with a system prompt. It also returns the usage of all attempts,
// even with an error.
func (c Completer) Ask(ctx context.Context, system, prompt string) (string, abi.Usage, error) {
	request := Request{Purpose: ForJudge, System: system, Messages: []Message{UserText(prompt)}}
	var failed abi.Usage
	request.AfterAttempt = func(attempt Attempt) {
		if attempt.Err != nil {
			failed = failed.Plus(attempt.Usage)
		}
	}
	response, err := c.Model.Generate(ctx, request)
	if err != nil {
		return "", failed, err
	}
	usage := failed.Plus(response.Usage)
	// A hook that looks for a warning in the text would take either of these for consent.
	var problem string
	switch response.StopReason {
	case MaxTokens:
		problem = "the reply was cut off at its output limit: raise " + envMaxOutput
	case Refusal:
		problem = "the model declined to answer: reword the question, or choose another model"
	default:
		return response.Message.Text(), usage, nil
	}
	return "", usage, &Error{Kind: ErrRejected, Message: c.Model.Name() + ": " + problem, unanswered: true}
}
