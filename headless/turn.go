package headless

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// Agent does the work of a turn.
type Agent interface {
	// Work gives input to the model and returns when the model wants to stop. It is called again
	// on the same turn, with the reason as input, when a Stop hook sends the turn back. It writes
	// what it does into turn.Report as it goes, and returns soon after ctx ends. An error ends the
	// turn; a [*Failure] says in what way.
	Work(ctx context.Context, turn *Turn, input Prompt) error
}

// Prompt is a user message.
type Prompt struct {
	Text      string
	Images    []Image
	Documents []Document
	// NoReply adds the prompt to the conversation without a model call. No Stop event fires, and
	// a [Continuer] does not see it.
	NoReply bool
	// Verbatim says that Text is never a [Command]. That also holds with NoReply.
	Verbatim bool
	// Context is what hooks added. The session fills it in.
	Context string
	// UserMessage is what the person wrote, if Text is a continuation of it and not their own.
	UserMessage string
	// UUID is the SDK's name for the prompt, if it gave one.
	UUID string
	// Raw is the line that carried the prompt, if one did.
	Raw json.RawMessage
}

// words returns all the text that the model would read in the prompt, for hooks to judge.
func (p Prompt) words() string {
	parts := []string{p.Text}
	for _, document := range p.Documents {
		text, _ := document.Text()
		parts = append(parts, document.Title, text)
	}
	return JoinText(parts...)
}

// Image is a picture in a prompt.
type Image struct {
	MediaType string
	// Data is in base64.
	Data string
}

// Document is a file in a prompt, such as a PDF.
type Document struct {
	Title, MediaType string
	// Data is in base64.
	Data string
}

// Text returns the content of a document that is not a PDF, in UTF-8. UserPromptSubmit hooks judge
// this text, so an [Agent] must give the model no other reading of Data.
func (d Document) Text() (_ string, isText bool) {
	if d.MediaType == "application/pdf" {
		return "", false
	}
	data, _ := base64.StdEncoding.DecodeString(d.Data)
	if text, err := textfile.Decode(data); err == nil {
		data = text
	}
	return strings.ToValidUTF8(string(data), "\uFFFD"), true
}

// Reminder marks a hook's context, so that the model can tell it from the person's words.
func Reminder(context string) string {
	return "<system-reminder>\n" + context + "\n</system-reminder>"
}

// JoinText joins the parts that are not empty with blank lines.
func JoinText(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(s string) bool { return s == "" }), "\n\n")
}

// Turn is one prompt and the work that follows it. It belongs to one goroutine.
type Turn struct {
	Report
	Session *Session
	ID      string
	// UserMessage is the person's prompt, never a hook's feedback.
	UserMessage string
	// Standing is text that the model must see at every step, however the conversation is
	// compacted. See [Watch].
	Standing string

	// stopBlocks counts how often Stop hooks have sent the turn back.
	stopBlocks int
	// stopOutcome is that of the last attempt to stop.
	stopOutcome *abi.Judgement
	check       func() error
}

// Check returns the error with which the turn must end, if its [Watch] has one. An agent asks
// before each model call and each tool call.
func (t *Turn) Check() error {
	if t.check == nil {
		return nil
	}
	return t.check()
}

// Event starts an event of this turn.
func (t *Turn) Event(name abi.EventName) *abi.Event {
	event := t.Session.Event(name)
	event.TurnID = t.ID
	return event
}

// SessionUsage returns the tokens used in the session so far, this turn's included.
func (t *Turn) SessionUsage() abi.Usage {
	total, _ := t.Session.Usage()
	return total.Plus(t.Usage)
}

// Report is what an agent did in a turn.
type Report struct {
	// Text is the model's last reply, and Reasoning the last reasoning before it.
	Text, Reasoning string
	// ToolResults holds the last [maxToolResults] calls, as the model saw them.
	ToolResults []abi.ToolResult
	// Denials lists the last [maxToolResults] calls that were not allowed to run.
	Denials []ToolCall
	// Usage is for the model calls that the agent has not given to [Session.Spend]. In a [Result]
	// it covers those too, and so the calls of hooks and judges.
	Usage abi.Usage
	// Steps counts model calls, and APITime the time spent in them.
	Steps   int
	APITime time.Duration
	// Raw is a wrapped agent's own result line.
	Raw json.RawMessage
}

// maxToolResults bounds the lists in a [Report], however long the turn.
const maxToolResults = 100

// AddToolResult notes a tool call.
func (r *Report) AddToolResult(result abi.ToolResult) {
	r.ToolResults = keepLast(append(r.ToolResults, result))
}

// AddDenial notes a tool call that was not allowed to run.
func (r *Report) AddDenial(call ToolCall) { r.Denials = keepLast(append(r.Denials, call)) }

func keepLast[T any](list []T) []T {
	return slices.Delete(list, 0, max(0, len(list)-maxToolResults))
}

// StopReason says why a turn ended. It is the stop_reason of the Stop event.
type StopReason string

// The ways in which a turn ends. Only EndTurn is a success.
const (
	EndTurn        StopReason = stop.EndTurn
	Interrupted    StopReason = stop.Interrupted
	MaxSteps       StopReason = "max_steps"        // the turn used all its model calls
	MaxTokens      StopReason = "max_tokens"       // the reply was cut off
	MaxCost        StopReason = "max_cost"         // the session used all its money
	Refusal        StopReason = "refusal"          // the model declined
	APIError       StopReason = "llm_api_error"    // Result.Err wraps the provider's error
	Failed         StopReason = stop.Failed        // any other fault
	PromptBlocked  StopReason = stop.PromptBlocked // by a UserPromptSubmit hook; no Stop event fires
	CallBlocked    StopReason = stop.CallBlocked   // by a PreLLMCall hook
	HookStopped    StopReason = stop.HookStopped   // an SDK's hook callback asked to stop
	StopCapReached StopReason = stop.CapReached    // Stop hooks blocked more often than they may
	StopHookFailed StopReason = stop.HookFailed
	GoalPaused     StopReason = "goal_paused" // for a [Continuer] that stops short
)

// ByHook reports whether a hook ended the turn.
func (r StopReason) ByHook() bool { return stop.ByHook(string(r)) }

// Failure is an error that names the way in which it ends a turn.
type Failure struct {
	Reason StopReason
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// ErrInterrupted is the cause of a context that [Queue.Interrupt] ended.
var ErrInterrupted = errors.New("interrupted")

// Result is how a prompt ended.
type Result struct {
	Report
	// TurnID is the last turn's, and is empty if none began.
	TurnID string
	Stop   StopReason
	// Err is nil if and only if Stop is [EndTurn].
	Err      error
	Duration time.Duration
	// SessionUsage and ByModel are [Session.Usage] at the result's end.
	SessionUsage abi.Usage
	ByModel      map[string]abi.Usage
}

// end sets Stop and Err from err.
func (r *Result) end(err error) { r.Stop, r.Err = reasonOf(err), err }

func reasonOf(err error) StopReason {
	if err == nil {
		return EndTurn
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Reason
	}
	return Failed
}

// absorb makes r the result of its own work and then next's.
func (r *Result) absorb(next Result) {
	next.Usage = r.Usage.Plus(next.Usage)
	next.Steps += r.Steps
	next.APITime += r.APITime
	next.Denials = keepLast(append(r.Denials, next.Denials...))
	*r = next
}
