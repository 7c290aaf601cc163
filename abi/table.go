package abi

import (
	"slices"
	"strings"
)

// EventName names a point in an agent's lifecycle.
type EventName string

// The events. [Events] describes each.
const (
	SessionStart       EventName = "SessionStart"
	UserPromptSubmit   EventName = "UserPromptSubmit"
	PreLLMCall         EventName = "PreLLMCall"
	PreToolUse         EventName = "PreToolUse"
	PermissionRequest  EventName = "PermissionRequest"
	PostToolUse        EventName = "PostToolUse"
	PostToolUseFailure EventName = "PostToolUseFailure"
	Stop               EventName = "Stop"
	GoalEvaluate       EventName = "GoalEvaluate"
	GoalSet            EventName = "GoalSet"
	GoalPause          EventName = "GoalPause"
	GoalResume         EventName = "GoalResume"
	GoalComplete       EventName = "GoalComplete"
	GoalProgress       EventName = "GoalProgress"
	GoalClear          EventName = "GoalClear"
	SessionEnd         EventName = "SessionEnd"
	Notification       EventName = "Notification"
	PreCompact         EventName = "PreCompact"
	PostLLMCall        EventName = "PostLLMCall"
	PreAPIRequest      EventName = "PreAPIRequest"
	PostAPIRequest     EventName = "PostAPIRequest"
	SubagentStart      EventName = "SubagentStart"
	SubagentStop       EventName = "SubagentStop"
)

// Power is how much a verdict can do to an event.
type Power int

const (
	// Observed events run their hooks off the turn's path. Verdicts are recorded, never applied.
	Observed Power = iota
	// Advised events take a hook's context and ignore its decision.
	Advised
	// Gated events can be blocked.
	Gated
)

// FailureEffect is what a failed hook does to an event.
type FailureEffect int

const (
	// FailureBlocks counts the failure as a block and sets [Outcome.Failed].
	FailureBlocks FailureEffect = iota
	// FailureEndsTurn sets [Outcome.Failed] alone, since a block would force another turn.
	FailureEndsTurn
	// FailureReported only lists the failure in [Outcome.Hooks].
	FailureReported
	// FailureRetried leaves the event in the outbox for another try.
	FailureRetried
)

// EventSpec is one row of the event table, from which dispatch, schemas and docs are made.
type EventSpec struct {
	Name EventName
	// Fields are the event's own JSON keys, beside [CommonFields]. They are always present.
	Fields    []string
	Power     Power
	OnFailure FailureEffect
	// Tool events carry tool_name, and a hook's matcher applies to them.
	Tool bool
	// Approves says that allow has an effect, and so needs the approve grant.
	Approves bool
	// Input and Output name the fields that updated_input and updated_output replace, if any.
	Input, Output string
	// BlockMeans and FailureMeans are the table's prose.
	BlockMeans, FailureMeans string
}

// CommonFields are the JSON keys that any event may carry. The first five are always there.
func CommonFields() []string {
	return []string{
		"hook_event_name", "event_id", "timestamp", "session_id", "cwd",
		"agent_id", "agent_name", "conversation_id", "turn_id",
		"project_dir", "home_dir", "git_branch", "real_path", "real_cwd", "host", "host_event",
		"subagent_id", "subagent_type", "added_dirs", "shell", "cannot_ask", "ask_waits", "mask_replaces", "outcome",
	}
}

var table = []EventSpec{
	{
		Name: SessionStart, Fields: []string{"source"}, Power: Advised, OnFailure: FailureReported,
		BlockMeans: "cannot block; `context` is used", FailureMeans: "reported, and the session goes on",
	},
	{
		Name: UserPromptSubmit, Fields: []string{"prompt"}, Power: Gated,
		BlockMeans: "the model never sees the prompt", FailureMeans: "block",
	},
	{
		Name: PreLLMCall, Fields: []string{"model", "user_message", "step", "usage"}, Power: Gated,
		BlockMeans: "the turn ends before the call", FailureMeans: "block",
	},
	{
		Name: PreToolUse, Fields: toolFields(), Power: Gated, Tool: true, Approves: true, Input: "tool_input",
		BlockMeans: "the tool does not run, and the model gets the reason", FailureMeans: "block",
	},
	{
		Name: PermissionRequest, Fields: toolFields(), Power: Gated, Tool: true, Approves: true, Input: "tool_input",
		BlockMeans: "the request is denied", FailureMeans: "block",
	},
	{
		Name: PostToolUse, Fields: toolFields("tool_response"), Power: Gated, Tool: true, Approves: true, Output: "tool_response",
		BlockMeans: "the model gets the reason in place of the result", FailureMeans: "block",
	},
	{
		Name: PostToolUseFailure, Fields: toolFields("error"), Power: Gated, Tool: true, Approves: true, Output: "error",
		BlockMeans: "the model gets the reason in place of the error", FailureMeans: "block",
	},
	{
		Name: Stop,
		Fields: []string{
			"user_message", "assistant_message", "preceding_reasoning", "stop_reason", "stop_hook_active", "stop_blocks",
			"usage",
		},
		Power: Gated, OnFailure: FailureEndsTurn,
		BlockMeans:   "the reason goes to the model as a user message and the turn goes on, up to `max_stop_blocks` times",
		FailureMeans: "the turn ends, and its result is not a success",
	},
	{
		Name: SubagentStart, Fields: []string{"subagent_id", "subagent_type"},
		Power: Advised, OnFailure: FailureReported,
		BlockMeans: "cannot block; `context` goes to the subagent", FailureMeans: "reported, and the subagent starts",
	},
	{
		Name:   SubagentStop,
		Fields: []string{"subagent_id", "subagent_type", "assistant_message", "stop_hook_active", "stop_blocks"},
		Power:  Gated, OnFailure: FailureEndsTurn,
		BlockMeans:   "the reason goes to the subagent, which goes on, up to `max_stop_blocks` times",
		FailureMeans: "reported, and the subagent ends",
	},
	{
		Name: GoalEvaluate,
		Fields: goalFields(
			"criteria", "assistant_message", "tool_results", "gate_results", "changed_files", "changed_file_count",
		),
		Power: Gated, Approves: true,
		BlockMeans:   "not done, go on (`allow`: done; `ask`: pause for a person; `pass`: no opinion)",
		FailureMeans: "never done; counts toward a pause",
	},
	observed(GoalSet, goalFields("max_turns")...),
	observed(GoalPause, goalFields("reason", "message")...),
	observed(GoalResume, goalFields("reset_budget")...),
	observed(GoalComplete, goalFields("turns_used", "summary", "changed_files", "changed_file_count")...),
	observed(GoalProgress, goalFields("turns_used", "verdict", "reason")...),
	observed(GoalClear, goalFields("reason")...),
	observed(SessionEnd, "reason", "duration_ms", "usage"),
	observed(Notification, "notification_type", "message"),
	observed(PreCompact, "trigger", "context_tokens"),
	observed(PostLLMCall, "model", "user_message", "step", "usage", "assistant_message", "stop_reason", "duration_ms"),
	observed(PreAPIRequest, "model", "step", "attempt"),
	observed(PostAPIRequest, "model", "step", "attempt", "status", "error", "duration_ms"),
}

func toolFields(more ...string) []string {
	return append([]string{"tool_name", "tool_input", "tool_use_id"}, more...)
}

func goalFields(more ...string) []string {
	return append([]string{"goal_id", "goal_text", "state_snapshot"}, more...)
}

func observed(name EventName, fields ...string) EventSpec {
	return EventSpec{Name: name, Fields: fields, OnFailure: FailureRetried, BlockMeans: "observed only", FailureMeans: "retried"}
}

// Events returns the event table, in lifecycle order.
func Events() []EventSpec { return slices.Clone(table) }

// LookupEvent finds an event without regard to case, underscores or a leading "on_".
func LookupEvent(name string) (EventSpec, bool) {
	plain := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(name), "on_"), "_", "")
	for _, spec := range table {
		if strings.EqualFold(string(spec.Name), plain) {
			return spec, true
		}
	}
	return EventSpec{}, false
}
