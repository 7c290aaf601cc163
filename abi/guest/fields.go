package guest

import "github.com/wasmhooks/wasmhooks/abi"

// Name says which event this is.
func (e *Event) Name() abi.EventName { return abi.EventName(e.Get("hook_event_name").String()) }

// Command is the shell command in the tool's input, if there is one.
func (e *Event) Command() string { return e.ToolInput().Get("command").String() }

// FilePath is the path in a file tool's input, as the model wrote it. See [Event.RealPath].
func (e *Event) FilePath() string { return e.ToolInput().Get("file_path").String() }

// ID is unique, and the same on every delivery.
func (e *Event) ID() string { return e.Get("event_id").String() }

// Timestamp is in RFC 3339, UTC.
func (e *Event) Timestamp() string { return e.Get("timestamp").String() }

// SessionID names one run of the agent.
func (e *Event) SessionID() string { return e.Get("session_id").String() }

// Cwd is the agent's working directory.
func (e *Event) Cwd() string { return e.Get("cwd").String() }

// AgentID names the agent, which outlives its sessions.
func (e *Event) AgentID() string { return e.Get("agent_id").String() }

// AgentName is the agent's name for people.
func (e *Event) AgentName() string { return e.Get("agent_name").String() }

// ConversationID names the conversation, which outlives its sessions.
func (e *Event) ConversationID() string { return e.Get("conversation_id").String() }

// TurnID names one prompt and the work that follows it.
func (e *Event) TurnID() string { return e.Get("turn_id").String() }

// ProjectDir is the repository's root, or the folder where the session started.
func (e *Event) ProjectDir() string { return e.Get("project_dir").String() }

// HomeDir is the user's home folder.
func (e *Event) HomeDir() string { return e.Get("home_dir").String() }

// GitBranch is the branch that is checked out.
func (e *Event) GitBranch() string { return e.Get("git_branch").String() }

// RealPath is a file tool's target: absolute, with links resolved.
func (e *Event) RealPath() string { return e.Get("real_path").String() }

// RealCwd is the working directory with links resolved, if that differs from [Event.Cwd].
func (e *Event) RealCwd() string { return e.Get("real_cwd").String() }

// Host is the agent that the bridge took the event from.
func (e *Event) Host() string { return e.Get("host").String() }

// HostEvent is that agent's own payload.
func (e *Event) HostEvent() Value { return e.Get("host_event") }

// SubagentID names the subagent that the event comes from. It is "" for the main agent.
func (e *Event) SubagentID() string { return e.Get("subagent_id").String() }

// SubagentType is that subagent's kind, such as Explore.
func (e *Event) SubagentType() string { return e.Get("subagent_type").String() }

// AddedDirs are the folders beside the project that the user lets the agent work in.
func (e *Event) AddedDirs() []string { return list(e.Get("added_dirs"), Value.String) }

// Shell is the language of [Event.Command]: [abi.ShellPowerShell], [abi.ShellCmd], or "" for a POSIX shell.
func (e *Event) Shell() string { return e.Get("shell").String() }

// AskWaits reports that an ask waits for agent allow, whatever the host's permission mode.
func (e *Event) AskWaits() bool { return e.Get("ask_waits").Bool() }

// CannotAsk reports that nobody can be asked here, so that ask would block.
func (e *Event) CannotAsk() bool { return e.Get("cannot_ask").Bool() }

// MaskReplaces is for a write that holds a mask: "secret" if the file has a secret that the new text
// lacks, "mask" if it has the mask already, "nothing" if it has neither, or "" if it does not tell.
func (e *Event) MaskReplaces() string { return e.Get("mask_replaces").String() }

// Outcome is what the enforcing hooks decided. Only observers get it: its Decision is otherwise "".
func (e *Event) Outcome() abi.Judgement {
	v := e.Get("outcome")
	return abi.Judgement{
		Decision: abi.Decision(v.Get("decision").String()),
		Reason:   v.Get("reason").String(),
		Rule:     v.Get("rule").String(),
		Hooks:    list(v.Get("hooks"), Value.String),
		Failed:   v.Get("failed").Bool(),
	}
}

// Source says how the session began.
func (e *Event) Source() string { return e.Get("source").String() }

// Prompt is what the person sent.
func (e *Event) Prompt() string { return e.Get("prompt").String() }

// ToolName is Bash, Read, Write, Edit, Glob, Grep, mcp__SERVER__TOOL or an external tool.
func (e *Event) ToolName() string { return e.Get("tool_name").String() }

// ToolInput holds the tool's arguments.
func (e *Event) ToolInput() Value { return e.Get("tool_input") }

// ToolUseID joins the events of one tool call.
func (e *Event) ToolUseID() string { return e.Get("tool_use_id").String() }

// ToolResponse is the tool's result as text.
func (e *Event) ToolResponse() string { return e.Get("tool_response").String() }

// ErrorText says what went wrong.
func (e *Event) ErrorText() string { return e.Get("error").String() }

// Model is the model's name.
func (e *Event) Model() string { return e.Get("model").String() }

// UserMessage is the person's prompt for this turn, never a hook's feedback.
func (e *Event) UserMessage() string { return e.Get("user_message").String() }

// AssistantMessage is the model's last reply.
func (e *Event) AssistantMessage() string { return e.Get("assistant_message").String() }

// PrecedingReasoning is the reasoning before that reply.
func (e *Event) PrecedingReasoning() string { return e.Get("preceding_reasoning").String() }

// Step is the model call's number in the turn, from 1.
func (e *Event) Step() int { return int(e.Get("step").Int()) }

// StopReason says why the model or the turn stopped.
func (e *Event) StopReason() string { return e.Get("stop_reason").String() }

// StopHookActive reports whether a Stop hook has already sent this turn back.
func (e *Event) StopHookActive() bool { return e.Get("stop_hook_active").Bool() }

// StopBlocks is how often Stop hooks have sent this turn back.
func (e *Event) StopBlocks() int { return int(e.Get("stop_blocks").Int()) }

// Attempt is the HTTP attempt's number for this step, from 1.
func (e *Event) Attempt() int { return int(e.Get("attempt").Int()) }

// Status is the HTTP status, or 0 without an answer.
func (e *Event) Status() int { return int(e.Get("status").Int()) }

// DurationMS is wall time in milliseconds.
func (e *Event) DurationMS() int64 { return e.Get("duration_ms").Int() }

// Reason says why it happened.
func (e *Event) Reason() string { return e.Get("reason").String() }

// Message is a sentence for people.
func (e *Event) Message() string { return e.Get("message").String() }

// NotificationType says what the notification is about.
func (e *Event) NotificationType() string { return e.Get("notification_type").String() }

// Trigger says what started the compaction.
func (e *Event) Trigger() string { return e.Get("trigger").String() }

// ContextTokens is the conversation's size before compaction.
func (e *Event) ContextTokens() int64 { return e.Get("context_tokens").Int() }

// GoalID names the goal.
func (e *Event) GoalID() string { return e.Get("goal_id").String() }

// GoalText is the objective, as the person wrote it.
func (e *Event) GoalText() string { return e.Get("goal_text").String() }

// MaxTurns is the goal's budget of turns.
func (e *Event) MaxTurns() int { return int(e.Get("max_turns").Int()) }

// ResetBudget reports whether the budgets start again from zero.
func (e *Event) ResetBudget() bool { return e.Get("reset_budget").Bool() }

// TurnsUsed is the number of turns spent on the goal.
func (e *Event) TurnsUsed() int { return int(e.Get("turns_used").Int()) }

// Summary is the judge's reason for finding the goal done.
func (e *Event) Summary() string { return e.Get("summary").String() }

// Verdict says how the turn was judged.
func (e *Event) Verdict() string { return e.Get("verdict").String() }

// Usage counts the tokens used in the session so far. Its CostUSD is nil if a price is unknown.
func (e *Event) Usage() abi.Usage {
	v := e.Get("usage")
	return abi.Usage{
		InputTokens:      v.Get("input_tokens").Int(),
		OutputTokens:     v.Get("output_tokens").Int(),
		TotalTokens:      v.Get("total_tokens").Int(),
		CacheReadTokens:  v.Get("cache_read_tokens").Int(),
		CacheWriteTokens: v.Get("cache_write_tokens").Int(),
		ReasoningTokens:  v.Get("reasoning_tokens").Int(),
		CostUSD:          optionalFloat(v.Get("cost_usd")),
	}
}

func optionalFloat(v Value) *float64 {
	if !v.isNumber() {
		return nil
	}
	number := v.Float()
	return &number
}

// StateSnapshot is the goal's status, budgets, use and last verdict.
func (e *Event) StateSnapshot() abi.GoalState {
	v := e.Get("state_snapshot")
	return abi.GoalState{
		Status:      v.Get("status").String(),
		MaxTurns:    int(v.Get("max_turns").Int()),
		TurnsUsed:   int(v.Get("turns_used").Int()),
		MaxTokens:   v.Get("max_tokens").Int(),
		TokensUsed:  v.Get("tokens_used").Int(),
		MaxSeconds:  v.Get("max_seconds").Int(),
		SecondsUsed: v.Get("seconds_used").Int(),
		LastVerdict: v.Get("last_verdict").String(),
		LastReason:  v.Get("last_reason").String(),
		PauseReason: v.Get("pause_reason").String(),

		MaxCostUSD:   v.Get("max_cost_usd").Float(),
		CostUSD:      optionalFloat(v.Get("cost_usd")),
		TotalTurns:   int(v.Get("total_turns").Int()),
		TotalTokens:  v.Get("total_tokens").Int(),
		TotalSeconds: v.Get("total_seconds").Int(),
		TotalCostUSD: optionalFloat(v.Get("total_cost_usd")),
	}
}

// Criteria are the goal's extra conditions, all required.
func (e *Event) Criteria() []string { return list(e.Get("criteria"), Value.String) }

// ToolResults are the turn's tool calls.
func (e *Event) ToolResults() []abi.ToolResult {
	return list(e.Get("tool_results"), func(v Value) abi.ToolResult {
		return abi.ToolResult{
			ToolName:  v.Get("tool_name").String(),
			ToolInput: []byte(v.Get("tool_input").Raw()),
			Output:    v.Get("output").String(),
			IsError:   v.Get("is_error").Bool(),
		}
	})
}

// ChangedFiles are the files that changed since the goal was set, weakened tests first.
func (e *Event) ChangedFiles() []abi.FileChange {
	return list(e.Get("changed_files"), func(v Value) abi.FileChange {
		return abi.FileChange{
			Path:      v.Get("path").String(),
			Change:    v.Get("change").String(),
			Protected: v.Get("protected").Bool(),
			Weakened:  v.Get("weakened").String(),
			Diff:      v.Get("diff").String(),
		}
	})
}

// ChangedFileCount is how many files changed. [Event.ChangedFiles] may list fewer.
func (e *Event) ChangedFileCount() int { return int(e.Get("changed_file_count").Int()) }

// GateResults are the operator's commands and how they ended.
func (e *Event) GateResults() []abi.GateResult {
	return list(e.Get("gate_results"), func(v Value) abi.GateResult {
		return abi.GateResult{
			Command: v.Get("command").String(),
			Passed:  v.Get("passed").Bool(),
			Exit:    int(v.Get("exit").Int()),
			Output:  v.Get("output").String(),
		}
	})
}

func list[T any](array Value, read func(Value) T) []T {
	var items []T
	for item := range array.Items() {
		items = append(items, read(item))
	}
	return items
}
