package abi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Event holds the fields of every event. The table in [Events] says which belong to which.
type Event struct {
	Name           EventName       `json:"hook_event_name" jsonschema:"Which event this is."`
	EventID        string          `json:"event_id,omitempty" jsonschema:"Unique, and the same on every delivery. The engine fills it in when absent."`
	Timestamp      string          `json:"timestamp,omitempty" jsonschema:"RFC 3339, UTC. The engine fills it in when absent."`
	SessionID      string          `json:"session_id,omitempty" jsonschema:"One run of the agent."`
	Cwd            string          `json:"cwd,omitempty" jsonschema:"The agent's working directory."`
	AgentID        string          `json:"agent_id,omitempty" jsonschema:"The agent, which outlives its sessions."`
	AgentName      string          `json:"agent_name,omitempty" jsonschema:"The agent's name for people."`
	ConversationID string          `json:"conversation_id,omitempty" jsonschema:"The conversation, which outlives its sessions."`
	TurnID         string          `json:"turn_id,omitempty" jsonschema:"One prompt and the work that follows it."`
	ProjectDir     string          `json:"project_dir,omitempty" jsonschema:"The repository's root, or the folder where the session started."`
	HomeDir        string          `json:"home_dir,omitempty" jsonschema:"The user's home folder."`
	GitBranch      string          `json:"git_branch,omitempty" jsonschema:"The branch that is checked out."`
	RealPath       string          `json:"real_path,omitempty" jsonschema:"A file tool's target: absolute, with links resolved."`
	RealCwd        string          `json:"real_cwd,omitempty" jsonschema:"The working directory with links resolved, if that differs from cwd."`
	Host           string          `json:"host,omitempty" jsonschema:"The agent that the bridge took the event from."`
	HostEvent      json.RawMessage `json:"host_event,omitempty" jsonschema:"That agent's own payload."`
	SubagentID     string          `json:"subagent_id,omitempty" jsonschema:"The subagent that the event comes from. Absent for the main agent."`
	SubagentType   string          `json:"subagent_type,omitempty" jsonschema:"That subagent's kind, such as Explore."`
	AddedDirs      []string        `json:"added_dirs,omitempty" jsonschema:"Folders beside the project that the user lets the agent work in: absolute, with links resolved."`
	Shell          string          `json:"shell,omitempty" jsonschema:"The language of a Bash tool's command: powershell or cmd. Absent for a POSIX shell."`
	CannotAsk      bool            `json:"cannot_ask,omitempty" jsonschema:"Nobody can be asked here, so ask would block."`
	AskWaits       bool            `json:"ask_waits,omitempty" jsonschema:"An ask waits for agent allow, whatever the host's permission mode."`
	MaskReplaces   string          `json:"mask_replaces,omitempty" jsonschema:"For a write or an edit that holds [REDACTED]: secret if the file has a secret that the new text lacks, mask if it has the mask already, or nothing if it has neither. Absent if the file does not tell."`

	Outcome *Judgement `json:"outcome,omitempty" jsonschema:"What the enforcing hooks decided. Only observers get it."`

	Source string `json:"source,omitempty" jsonschema:"How the session began: startup or resume, and on some hosts clear, compact or fork."`
	Prompt string `json:"prompt,omitempty" jsonschema:"What the person sent, followed by the titles and the text of any documents."`

	ToolName     string          `json:"tool_name,omitempty" jsonschema:"Bash, Read, Write, Edit, Glob, Grep, mcp__SERVER__TOOL or an external tool."`
	ToolInput    json.RawMessage `json:"tool_input,omitempty" jsonschema:"The tool's arguments."`
	ToolUseID    string          `json:"tool_use_id,omitempty" jsonschema:"Joins the events of one tool call."`
	ToolResponse string          `json:"tool_response,omitempty" jsonschema:"The tool's result as text."`
	Error        string          `json:"error,omitempty" jsonschema:"What went wrong."`

	Model              string `json:"model,omitempty" jsonschema:"The model's name."`
	UserMessage        string `json:"user_message,omitempty" jsonschema:"The person's prompt for this turn, never a hook's feedback."`
	AssistantMessage   string `json:"assistant_message,omitempty" jsonschema:"The model's last reply."`
	PrecedingReasoning string `json:"preceding_reasoning,omitempty" jsonschema:"The reasoning before that reply."`
	Step               int    `json:"step,omitempty" jsonschema:"The model call's number in the turn, from 1."`
	Usage              *Usage `json:"usage,omitempty" jsonschema:"Tokens used in the session so far, and their cost."`
	StopReason         string `json:"stop_reason,omitempty" jsonschema:"Why the model or the turn stopped."`
	StopHookActive     bool   `json:"stop_hook_active,omitempty" jsonschema:"A Stop hook has already sent this turn back."`
	StopBlocks         int    `json:"stop_blocks,omitempty" jsonschema:"How often Stop hooks have sent this turn back."`
	Attempt            int    `json:"attempt,omitempty" jsonschema:"The HTTP attempt's number for this step, from 1."`
	Status             int    `json:"status,omitempty" jsonschema:"The HTTP status, or 0 without an answer."`
	DurationMS         int64  `json:"duration_ms,omitempty" jsonschema:"Wall time in milliseconds."`

	Reason           string `json:"reason,omitempty" jsonschema:"Why it happened."`
	Message          string `json:"message,omitempty" jsonschema:"A sentence for people."`
	NotificationType string `json:"notification_type,omitempty" jsonschema:"What the notification is about."`
	Trigger          string `json:"trigger,omitempty" jsonschema:"What started the compaction: auto or manual."`
	ContextTokens    int64  `json:"context_tokens,omitempty" jsonschema:"The conversation's size before compaction."`

	GoalID           string       `json:"goal_id,omitempty" jsonschema:"The goal."`
	GoalText         string       `json:"goal_text,omitempty" jsonschema:"The objective, as the person wrote it."`
	StateSnapshot    *GoalState   `json:"state_snapshot,omitempty" jsonschema:"The goal's status, budgets, use and last verdict."`
	Criteria         []string     `json:"criteria,omitempty" jsonschema:"Extra conditions, all required."`
	ToolResults      []ToolResult `json:"tool_results,omitempty" jsonschema:"The turn's tool calls."`
	GateResults      []GateResult `json:"gate_results,omitempty" jsonschema:"The operator's commands and how they ended."`
	ChangedFiles     []FileChange `json:"changed_files,omitempty" jsonschema:"Files that changed since the goal was set, weakened tests first."`
	ChangedFileCount int          `json:"changed_file_count,omitempty" jsonschema:"How many files changed. The list may be shorter."`
	MaxTurns         int          `json:"max_turns,omitempty" jsonschema:"The goal's budget of turns."`
	ResetBudget      bool         `json:"reset_budget,omitempty" jsonschema:"The budgets start again from zero."`
	TurnsUsed        int          `json:"turns_used,omitempty" jsonschema:"Turns spent on the goal."`
	Summary          string       `json:"summary,omitempty" jsonschema:"The judge's reason for finding the goal done."`
	Verdict          string       `json:"verdict,omitempty" jsonschema:"How the turn was judged."`

	// Extra holds keys outside the table, which reach hooks unchanged.
	Extra map[string]json.RawMessage `json:"-"`
}

// Judgement is what observers learn of an event's [Outcome].
type Judgement struct {
	Decision Decision `json:"decision" jsonschema:"pass, allow, ask or block."`
	Reason   string   `json:"reason" jsonschema:"Why, with secrets masked."`
	Rule     string   `json:"rule" jsonschema:"The id of the rule that decided."`
	Hooks    []string `json:"hooks" jsonschema:"The hooks that gave the decision, or whose failure counts. Empty for a plain pass."`
	Failed   bool     `json:"failed" jsonschema:"A hook's failure counts against the event."`
}

// ForObservers returns [Event.Outcome], for an event that is judged first and observed afterwards.
func (o *Outcome) ForObservers() *Judgement {
	j := &Judgement{Decision: cmp.Or(o.Decision, Pass), Reason: o.Reason, Rule: o.Rule, Hooks: []string{}, Failed: o.Failed}
	for _, hook := range o.Hooks {
		decided := hook.Decision == j.Decision && j.Decision != Pass || o.Failed && hook.Failure != ""
		if decided && !hook.Observed && !slices.Contains(j.Hooks, hook.Name) {
			j.Hooks = append(j.Hooks, hook.Name)
		}
	}
	return j
}

// Usage counts tokens and what they cost. InputTokens includes the cached ones.
type Usage struct {
	InputTokens      int64    `json:"input_tokens"`
	OutputTokens     int64    `json:"output_tokens"`
	TotalTokens      int64    `json:"total_tokens"`
	CacheReadTokens  int64    `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int64    `json:"cache_write_tokens,omitempty"`
	ReasoningTokens  int64    `json:"reasoning_tokens,omitempty"`
	CostUSD          *float64 `json:"cost_usd,omitempty" jsonschema:"US dollars. Absent if the price of any of the tokens is unknown."`
}

// Cost returns the dollars spent, and whether they are known. No tokens cost nothing.
func (u Usage) Cost() (dollars float64, known bool) {
	if u.CostUSD == nil {
		return 0, u == Usage{}
	}
	return *u.CostUSD, true
}

// Plus returns the sum of u and other.
func (u Usage) Plus(other Usage) Usage {
	dollars, known := u.Cost()
	more, moreKnown := other.Cost()
	if known && moreKnown && cmp.Or(u.CostUSD, other.CostUSD) != nil {
		u.CostUSD = new(dollars + more)
	} else {
		u.CostUSD = nil
	}
	u.InputTokens += other.InputTokens
	u.OutputTokens += other.OutputTokens
	u.TotalTokens += other.TotalTokens
	u.CacheReadTokens += other.CacheReadTokens
	u.CacheWriteTokens += other.CacheWriteTokens
	u.ReasoningTokens += other.ReasoningTokens
	return u
}

// GoalState is a goal as an event found it. A budget of zero is no budget.
type GoalState struct {
	Status      string `json:"status"`
	MaxTurns    int    `json:"max_turns"`
	TurnsUsed   int    `json:"turns_used"`
	MaxTokens   int64  `json:"max_tokens"`
	TokensUsed  int64  `json:"tokens_used"`
	MaxSeconds  int64  `json:"max_seconds"`
	SecondsUsed int64  `json:"seconds_used"`
	LastVerdict string `json:"last_verdict"`
	LastReason  string `json:"last_reason"`
	PauseReason string `json:"pause_reason,omitempty"`

	MaxCostUSD float64  `json:"max_cost_usd,omitempty"`
	CostUSD    *float64 `json:"cost_usd,omitempty" jsonschema:"US dollars since the budgets last started. Absent if a price is unknown."`

	// The totals cover the goal's whole life.
	TotalTurns   int      `json:"total_turns"`
	TotalTokens  int64    `json:"total_tokens"`
	TotalSeconds int64    `json:"total_seconds"`
	TotalCostUSD *float64 `json:"total_cost_usd,omitempty" jsonschema:"US dollars since the goal was set. Absent if a price is unknown."`
}

// FileChange is a file that differs from what it was when the goal was set.
type FileChange struct {
	Path      string `json:"path"`
	Change    string `json:"change" jsonschema:"One of added, modified and deleted."`
	Protected bool   `json:"protected,omitempty"`
	Weakened  string `json:"weakened,omitempty" jsonschema:"How the file's tests were weakened or deleted."`
	Diff      string `json:"diff,omitempty" jsonschema:"The change to a test file, on GoalEvaluate only."`
}

// ToolResult is one tool call of a turn, as a goal's judge sees it.
type ToolResult struct {
	ToolName  string          `json:"tool_name"`
	ToolInput json.RawMessage `json:"tool_input,omitempty"`
	Output    string          `json:"output"`
	IsError   bool            `json:"is_error"`
}

// GateResult is one run of an operator's gate command.
type GateResult struct {
	Command string `json:"command"`
	Passed  bool   `json:"passed"`
	Exit    int    `json:"exit"`
	Output  string `json:"output"`
}

var eventKeys = sync.OnceValue(func() []string {
	var keys []string
	for field := range reflect.TypeFor[Event]().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" {
			keys = append(keys, key)
		}
	}
	return keys
})

// MarshalJSON writes the fields that are set, and the event's own fields even when they are
// zero, so that a hook never has to tell false from absent.
func (e Event) MarshalJSON() ([]byte, error) {
	spec, _ := LookupEvent(string(e.Name))
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	separator := byte('{')
	put := func(key string, value any) error {
		for _, part := range []any{key, value} {
			out.WriteByte(separator)
			if err := encoder.Encode(part); err != nil {
				return fmt.Errorf("event field %s: %w", key, err)
			}
			out.Truncate(out.Len() - len("\n"))
			separator = ':'
		}
		separator = ','
		return nil
	}
	fields := reflect.ValueOf(e)
	for i, key := range eventKeys() {
		field := fields.Field(i)
		always := i == 0 || key == "session_id" || key == "cwd" || slices.Contains(spec.Fields, key)
		if _, extra := e.Extra[key]; field.IsZero() && (!always || extra) {
			continue
		}
		if err := put(key, withoutNull(field)); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(e.Extra)) {
		if i := slices.Index(eventKeys(), key); i >= 0 && !fields.Field(i).IsZero() {
			continue
		}
		if err := put(key, e.Extra[key]); err != nil {
			return nil, err
		}
	}
	return append(out.Bytes(), '}'), nil
}

func withoutNull(field reflect.Value) any {
	switch {
	case !field.IsZero():
		return field.Interface()
	case field.Type() == reflect.TypeFor[json.RawMessage]():
		return struct{}{}
	case field.Kind() == reflect.Slice:
		return []struct{}{}
	case field.Kind() == reflect.Pointer:
		return reflect.New(field.Type().Elem()).Interface()
	}
	return field.Interface()
}
