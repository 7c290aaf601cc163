// Code generated from package abi by sdkgen. DO NOT EDIT.

use std::collections::BTreeMap;

use crate::json::{FromJson, Json};

/// A point in an agent's lifecycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventName {
    /// Has source.
    SessionStart,
    /// Has prompt.
    UserPromptSubmit,
    /// Has model, user_message, step, usage.
    PreLLMCall,
    /// Has tool_name, tool_input, tool_use_id.
    PreToolUse,
    /// Has tool_name, tool_input, tool_use_id.
    PermissionRequest,
    /// Has tool_name, tool_input, tool_use_id, tool_response.
    PostToolUse,
    /// Has tool_name, tool_input, tool_use_id, error.
    PostToolUseFailure,
    /// Has user_message, assistant_message, preceding_reasoning, stop_reason, stop_hook_active, stop_blocks, usage.
    Stop,
    /// Has subagent_id, subagent_type.
    SubagentStart,
    /// Has subagent_id, subagent_type, assistant_message, stop_hook_active, stop_blocks.
    SubagentStop,
    /// Has goal_id, goal_text, state_snapshot, criteria, assistant_message, tool_results, gate_results, changed_files, changed_file_count.
    GoalEvaluate,
    /// Has goal_id, goal_text, state_snapshot, max_turns.
    GoalSet,
    /// Has goal_id, goal_text, state_snapshot, reason, message.
    GoalPause,
    /// Has goal_id, goal_text, state_snapshot, reset_budget.
    GoalResume,
    /// Has goal_id, goal_text, state_snapshot, turns_used, summary, changed_files, changed_file_count.
    GoalComplete,
    /// Has goal_id, goal_text, state_snapshot, turns_used, verdict, reason.
    GoalProgress,
    /// Has goal_id, goal_text, state_snapshot, reason.
    GoalClear,
    /// Has reason, duration_ms, usage.
    SessionEnd,
    /// Has notification_type, message.
    Notification,
    /// Has trigger, context_tokens.
    PreCompact,
    /// Has model, user_message, step, usage, assistant_message, stop_reason, duration_ms.
    PostLLMCall,
    /// Has model, step, attempt.
    PreAPIRequest,
    /// Has model, step, attempt, status, error, duration_ms.
    PostAPIRequest,
    /// An event that is newer than this SDK.
    #[default]
    Unknown,
}

impl FromJson for EventName {
    fn from_json(json: Json) -> Self {
        match json.as_str() {
            Some("SessionStart") => Self::SessionStart,
            Some("UserPromptSubmit") => Self::UserPromptSubmit,
            Some("PreLLMCall") => Self::PreLLMCall,
            Some("PreToolUse") => Self::PreToolUse,
            Some("PermissionRequest") => Self::PermissionRequest,
            Some("PostToolUse") => Self::PostToolUse,
            Some("PostToolUseFailure") => Self::PostToolUseFailure,
            Some("Stop") => Self::Stop,
            Some("SubagentStart") => Self::SubagentStart,
            Some("SubagentStop") => Self::SubagentStop,
            Some("GoalEvaluate") => Self::GoalEvaluate,
            Some("GoalSet") => Self::GoalSet,
            Some("GoalPause") => Self::GoalPause,
            Some("GoalResume") => Self::GoalResume,
            Some("GoalComplete") => Self::GoalComplete,
            Some("GoalProgress") => Self::GoalProgress,
            Some("GoalClear") => Self::GoalClear,
            Some("SessionEnd") => Self::SessionEnd,
            Some("Notification") => Self::Notification,
            Some("PreCompact") => Self::PreCompact,
            Some("PostLLMCall") => Self::PostLLMCall,
            Some("PreAPIRequest") => Self::PreAPIRequest,
            Some("PostAPIRequest") => Self::PostAPIRequest,
            _ => Self::Unknown,
        }
    }
}

/// Tokens used. The input tokens include the cached ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub total_tokens: i64,
    pub cache_read_tokens: i64,
    pub cache_write_tokens: i64,
    pub reasoning_tokens: i64,
    /// US dollars. Absent if the price of any of the tokens is unknown.
    pub cost_usd: Option<f64>,
}

impl FromJson for Usage {
    fn from_json(mut json: Json) -> Self {
        Self {
            input_tokens: FromJson::from_json(json.take("input_tokens")),
            output_tokens: FromJson::from_json(json.take("output_tokens")),
            total_tokens: FromJson::from_json(json.take("total_tokens")),
            cache_read_tokens: FromJson::from_json(json.take("cache_read_tokens")),
            cache_write_tokens: FromJson::from_json(json.take("cache_write_tokens")),
            reasoning_tokens: FromJson::from_json(json.take("reasoning_tokens")),
            cost_usd: FromJson::from_json(json.take("cost_usd")),
        }
    }
}

/// A goal as an event found it. A budget of zero is no budget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GoalState {
    pub status: String,
    pub max_turns: i64,
    pub turns_used: i64,
    pub max_tokens: i64,
    pub tokens_used: i64,
    pub max_seconds: i64,
    pub seconds_used: i64,
    pub last_verdict: String,
    pub last_reason: String,
    pub pause_reason: String,
    pub max_cost_usd: f64,
    /// US dollars since the budgets last started. Absent if a price is unknown.
    pub cost_usd: Option<f64>,
    pub total_turns: i64,
    pub total_tokens: i64,
    pub total_seconds: i64,
    /// US dollars since the goal was set. Absent if a price is unknown.
    pub total_cost_usd: Option<f64>,
}

impl FromJson for GoalState {
    fn from_json(mut json: Json) -> Self {
        Self {
            status: FromJson::from_json(json.take("status")),
            max_turns: FromJson::from_json(json.take("max_turns")),
            turns_used: FromJson::from_json(json.take("turns_used")),
            max_tokens: FromJson::from_json(json.take("max_tokens")),
            tokens_used: FromJson::from_json(json.take("tokens_used")),
            max_seconds: FromJson::from_json(json.take("max_seconds")),
            seconds_used: FromJson::from_json(json.take("seconds_used")),
            last_verdict: FromJson::from_json(json.take("last_verdict")),
            last_reason: FromJson::from_json(json.take("last_reason")),
            pause_reason: FromJson::from_json(json.take("pause_reason")),
            max_cost_usd: FromJson::from_json(json.take("max_cost_usd")),
            cost_usd: FromJson::from_json(json.take("cost_usd")),
            total_turns: FromJson::from_json(json.take("total_turns")),
            total_tokens: FromJson::from_json(json.take("total_tokens")),
            total_seconds: FromJson::from_json(json.take("total_seconds")),
            total_cost_usd: FromJson::from_json(json.take("total_cost_usd")),
        }
    }
}

/// One tool call of a turn, as a goal's judge sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolResult {
    pub tool_name: String,
    pub tool_input: Json,
    pub output: String,
    pub is_error: bool,
}

impl FromJson for ToolResult {
    fn from_json(mut json: Json) -> Self {
        Self {
            tool_name: FromJson::from_json(json.take("tool_name")),
            tool_input: FromJson::from_json(json.take("tool_input")),
            output: FromJson::from_json(json.take("output")),
            is_error: FromJson::from_json(json.take("is_error")),
        }
    }
}

/// One run of an operator's gate command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GateResult {
    pub command: String,
    pub passed: bool,
    pub exit: i64,
    pub output: String,
}

impl FromJson for GateResult {
    fn from_json(mut json: Json) -> Self {
        Self {
            command: FromJson::from_json(json.take("command")),
            passed: FromJson::from_json(json.take("passed")),
            exit: FromJson::from_json(json.take("exit")),
            output: FromJson::from_json(json.take("output")),
        }
    }
}

/// A file that differs from what it was when the goal was set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileChange {
    pub path: String,
    /// One of added, modified and deleted.
    pub change: String,
    pub protected: bool,
    /// How the file's tests were weakened or deleted.
    pub weakened: String,
    /// The change to a test file, on GoalEvaluate only.
    pub diff: String,
}

impl FromJson for FileChange {
    fn from_json(mut json: Json) -> Self {
        Self {
            path: FromJson::from_json(json.take("path")),
            change: FromJson::from_json(json.take("change")),
            protected: FromJson::from_json(json.take("protected")),
            weakened: FromJson::from_json(json.take("weakened")),
            diff: FromJson::from_json(json.take("diff")),
        }
    }
}

/// What the enforcing hooks decided, for an observer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgement {
    /// pass, allow, ask or block.
    pub decision: String,
    /// Why, with secrets masked.
    pub reason: String,
    /// The id of the rule that decided.
    pub rule: String,
    /// The hooks that gave the decision, or whose failure counts. Empty for a plain pass.
    pub hooks: Vec<String>,
    /// A hook's failure counts against the event.
    pub failed: bool,
}

impl FromJson for Judgement {
    fn from_json(mut json: Json) -> Self {
        Self {
            decision: FromJson::from_json(json.take("decision")),
            reason: FromJson::from_json(json.take("reason")),
            rule: FromJson::from_json(json.take("rule")),
            hooks: FromJson::from_json(json.take("hooks")),
            failed: FromJson::from_json(json.take("failed")),
        }
    }
}

/// The fields of every event. Those that an event lacks are empty or zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// Which event this is.
    pub name: EventName,
    /// Unique, and the same on every delivery. The engine fills it in when absent.
    pub event_id: String,
    /// RFC 3339, UTC. The engine fills it in when absent.
    pub timestamp: String,
    /// One run of the agent.
    pub session_id: String,
    /// The agent's working directory.
    pub cwd: String,
    /// The agent, which outlives its sessions.
    pub agent_id: String,
    /// The agent's name for people.
    pub agent_name: String,
    /// The conversation, which outlives its sessions.
    pub conversation_id: String,
    /// One prompt and the work that follows it.
    pub turn_id: String,
    /// The repository's root, or the folder where the session started.
    pub project_dir: String,
    /// The user's home folder.
    pub home_dir: String,
    /// The branch that is checked out.
    pub git_branch: String,
    /// A file tool's target: absolute, with links resolved.
    pub real_path: String,
    /// The working directory with links resolved, if that differs from cwd.
    pub real_cwd: String,
    /// The agent that the bridge took the event from.
    pub host: String,
    /// That agent's own payload.
    pub host_event: Json,
    /// The subagent that the event comes from. Absent for the main agent.
    pub subagent_id: String,
    /// That subagent's kind, such as Explore.
    pub subagent_type: String,
    /// Folders beside the project that the user lets the agent work in: absolute, with links resolved.
    pub added_dirs: Vec<String>,
    /// The language of a Bash tool's command: powershell or cmd. Absent for a POSIX shell.
    pub shell: String,
    /// Nobody can be asked here, so ask would block.
    pub cannot_ask: bool,
    /// An ask waits for agent allow, whatever the host's permission mode.
    pub ask_waits: bool,
    /// For a write or an edit that holds [REDACTED]: secret if the file has a secret that the new text lacks, mask if it has the mask already, or nothing if it has neither. Absent if the file does not tell.
    pub mask_replaces: String,
    /// What the enforcing hooks decided. Only observers get it.
    pub outcome: Judgement,
    /// How the session began: startup or resume, and on some hosts clear, compact or fork.
    pub source: String,
    /// What the person sent, followed by the titles and the text of any documents.
    pub prompt: String,
    /// Bash, Read, Write, Edit, Glob, Grep, mcp__SERVER__TOOL or an external tool.
    pub tool_name: String,
    /// The tool's arguments.
    pub tool_input: Json,
    /// Joins the events of one tool call.
    pub tool_use_id: String,
    /// The tool's result as text.
    pub tool_response: String,
    /// What went wrong.
    pub error: String,
    /// The model's name.
    pub model: String,
    /// The person's prompt for this turn, never a hook's feedback.
    pub user_message: String,
    /// The model's last reply.
    pub assistant_message: String,
    /// The reasoning before that reply.
    pub preceding_reasoning: String,
    /// The model call's number in the turn, from 1.
    pub step: i64,
    /// Tokens used in the session so far, and their cost.
    pub usage: Usage,
    /// Why the model or the turn stopped.
    pub stop_reason: String,
    /// A Stop hook has already sent this turn back.
    pub stop_hook_active: bool,
    /// How often Stop hooks have sent this turn back.
    pub stop_blocks: i64,
    /// The HTTP attempt's number for this step, from 1.
    pub attempt: i64,
    /// The HTTP status, or 0 without an answer.
    pub status: i64,
    /// Wall time in milliseconds.
    pub duration_ms: i64,
    /// Why it happened.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
    /// What the notification is about.
    pub notification_type: String,
    /// What started the compaction: auto or manual.
    pub trigger: String,
    /// The conversation's size before compaction.
    pub context_tokens: i64,
    /// The goal.
    pub goal_id: String,
    /// The objective, as the person wrote it.
    pub goal_text: String,
    /// The goal's status, budgets, use and last verdict.
    pub state_snapshot: GoalState,
    /// Extra conditions, all required.
    pub criteria: Vec<String>,
    /// The turn's tool calls.
    pub tool_results: Vec<ToolResult>,
    /// The operator's commands and how they ended.
    pub gate_results: Vec<GateResult>,
    /// Files that changed since the goal was set, weakened tests first.
    pub changed_files: Vec<FileChange>,
    /// How many files changed. The list may be shorter.
    pub changed_file_count: i64,
    /// The goal's budget of turns.
    pub max_turns: i64,
    /// The budgets start again from zero.
    pub reset_budget: bool,
    /// Turns spent on the goal.
    pub turns_used: i64,
    /// The judge's reason for finding the goal done.
    pub summary: String,
    /// How the turn was judged.
    pub verdict: String,
    /// The fields that are not above.
    pub extra: Json,
}

impl FromJson for Event {
    fn from_json(mut json: Json) -> Self {
        Self {
            name: FromJson::from_json(json.take("hook_event_name")),
            event_id: FromJson::from_json(json.take("event_id")),
            timestamp: FromJson::from_json(json.take("timestamp")),
            session_id: FromJson::from_json(json.take("session_id")),
            cwd: FromJson::from_json(json.take("cwd")),
            agent_id: FromJson::from_json(json.take("agent_id")),
            agent_name: FromJson::from_json(json.take("agent_name")),
            conversation_id: FromJson::from_json(json.take("conversation_id")),
            turn_id: FromJson::from_json(json.take("turn_id")),
            project_dir: FromJson::from_json(json.take("project_dir")),
            home_dir: FromJson::from_json(json.take("home_dir")),
            git_branch: FromJson::from_json(json.take("git_branch")),
            real_path: FromJson::from_json(json.take("real_path")),
            real_cwd: FromJson::from_json(json.take("real_cwd")),
            host: FromJson::from_json(json.take("host")),
            host_event: FromJson::from_json(json.take("host_event")),
            subagent_id: FromJson::from_json(json.take("subagent_id")),
            subagent_type: FromJson::from_json(json.take("subagent_type")),
            added_dirs: FromJson::from_json(json.take("added_dirs")),
            shell: FromJson::from_json(json.take("shell")),
            cannot_ask: FromJson::from_json(json.take("cannot_ask")),
            ask_waits: FromJson::from_json(json.take("ask_waits")),
            mask_replaces: FromJson::from_json(json.take("mask_replaces")),
            outcome: FromJson::from_json(json.take("outcome")),
            source: FromJson::from_json(json.take("source")),
            prompt: FromJson::from_json(json.take("prompt")),
            tool_name: FromJson::from_json(json.take("tool_name")),
            tool_input: FromJson::from_json(json.take("tool_input")),
            tool_use_id: FromJson::from_json(json.take("tool_use_id")),
            tool_response: FromJson::from_json(json.take("tool_response")),
            error: FromJson::from_json(json.take("error")),
            model: FromJson::from_json(json.take("model")),
            user_message: FromJson::from_json(json.take("user_message")),
            assistant_message: FromJson::from_json(json.take("assistant_message")),
            preceding_reasoning: FromJson::from_json(json.take("preceding_reasoning")),
            step: FromJson::from_json(json.take("step")),
            usage: FromJson::from_json(json.take("usage")),
            stop_reason: FromJson::from_json(json.take("stop_reason")),
            stop_hook_active: FromJson::from_json(json.take("stop_hook_active")),
            stop_blocks: FromJson::from_json(json.take("stop_blocks")),
            attempt: FromJson::from_json(json.take("attempt")),
            status: FromJson::from_json(json.take("status")),
            duration_ms: FromJson::from_json(json.take("duration_ms")),
            reason: FromJson::from_json(json.take("reason")),
            message: FromJson::from_json(json.take("message")),
            notification_type: FromJson::from_json(json.take("notification_type")),
            trigger: FromJson::from_json(json.take("trigger")),
            context_tokens: FromJson::from_json(json.take("context_tokens")),
            goal_id: FromJson::from_json(json.take("goal_id")),
            goal_text: FromJson::from_json(json.take("goal_text")),
            state_snapshot: FromJson::from_json(json.take("state_snapshot")),
            criteria: FromJson::from_json(json.take("criteria")),
            tool_results: FromJson::from_json(json.take("tool_results")),
            gate_results: FromJson::from_json(json.take("gate_results")),
            changed_files: FromJson::from_json(json.take("changed_files")),
            changed_file_count: FromJson::from_json(json.take("changed_file_count")),
            max_turns: FromJson::from_json(json.take("max_turns")),
            reset_budget: FromJson::from_json(json.take("reset_budget")),
            turns_used: FromJson::from_json(json.take("turns_used")),
            summary: FromJson::from_json(json.take("summary")),
            verdict: FromJson::from_json(json.take("verdict")),
            extra: json,
        }
    }
}

/// What a hook may reach, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub http: Vec<String>,
    pub read: Vec<String>,
    pub run: Vec<String>,
    pub secrets: Vec<String>,
    pub state: bool,
    pub model: bool,
    pub approve: bool,
    pub rewrite: bool,
}

impl FromJson for Grants {
    fn from_json(mut json: Json) -> Self {
        Self {
            http: FromJson::from_json(json.take("http")),
            read: FromJson::from_json(json.take("read")),
            run: FromJson::from_json(json.take("run")),
            secrets: FromJson::from_json(json.take("secrets")),
            state: FromJson::from_json(json.take("state")),
            model: FromJson::from_json(json.take("model")),
            approve: FromJson::from_json(json.take("approve")),
            rewrite: FromJson::from_json(json.take("rewrite")),
        }
    }
}

/// Which hook this is, and what it was granted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub entry: String,
    pub source: String,
    pub grant: Grants,
    pub events: Vec<String>,
    pub matcher: String,
    pub file_runs: Vec<String>,
}

impl FromJson for Identity {
    fn from_json(mut json: Json) -> Self {
        Self {
            entry: FromJson::from_json(json.take("entry")),
            source: FromJson::from_json(json.take("source")),
            grant: FromJson::from_json(json.take("grant")),
            events: FromJson::from_json(json.take("events")),
            matcher: FromJson::from_json(json.take("matcher")),
            file_runs: FromJson::from_json(json.take("file_runs")),
        }
    }
}

/// The answer to a request. Header names are in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpResponse {
    pub status: i64,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl FromJson for HttpResponse {
    fn from_json(mut json: Json) -> Self {
        Self {
            status: FromJson::from_json(json.take("status")),
            headers: FromJson::from_json(json.take("headers")),
            body: FromJson::from_json(json.take("body")),
        }
    }
}

/// How a granted command ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunResult {
    pub exit: i64,
    pub stdout: String,
    pub stderr: String,
}

impl FromJson for RunResult {
    fn from_json(mut json: Json) -> Self {
        Self {
            exit: FromJson::from_json(json.take("exit")),
            stdout: FromJson::from_json(json.take("stdout")),
            stderr: FromJson::from_json(json.take("stderr")),
        }
    }
}

/// One use of a file by a program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileAccess {
    /// Absolute, unless it starts with a marker.
    pub path: String,
    /// The path as the command gives it.
    pub written: String,
    /// shows, copies, alters, overwrites, moves or deletes.
    pub r#use: String,
    /// A redirection's operator, such as >, 2>> or <.
    pub op: String,
    /// A folder's content is included.
    pub tree: bool,
    /// Where a copy or a move puts the file.
    pub to: String,
}

impl FromJson for FileAccess {
    fn from_json(mut json: Json) -> Self {
        Self {
            path: FromJson::from_json(json.take("path")),
            written: FromJson::from_json(json.take("written")),
            r#use: FromJson::from_json(json.take("use")),
            op: FromJson::from_json(json.take("op")),
            tree: FromJson::from_json(json.take("tree")),
            to: FromJson::from_json(json.take("to")),
        }
    }
}

/// One program that a shell command would run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// In lower case, without its folder. Empty for a bare redirection.
    pub name: String,
    /// The arguments. Git's start at the subcommand.
    pub args: Vec<String>,
    /// The folder in which it runs.
    pub dir: String,
    /// Its redirections from and to files.
    pub redirects: Vec<FileAccess>,
    /// What a common program does to its operands.
    pub files: Vec<FileAccess>,
    /// The text that it would read.
    pub stdin: String,
    /// The NAME=value that the command exports to it.
    pub env: Vec<String>,
    /// The values of git's -c and --config-env.
    pub git_config: Vec<String>,
    /// For git, the branch at that point.
    pub branch: String,
    /// remote, container, throwaway, or empty for this one.
    pub machine: String,
    /// It only runs what follows it, or changes the shell.
    pub wrapper: bool,
    /// Text from the network would run as code.
    pub runs_download: bool,
    /// The command prints a credential.
    pub shows_credential: bool,
}

impl FromJson for Program {
    fn from_json(mut json: Json) -> Self {
        Self {
            name: FromJson::from_json(json.take("name")),
            args: FromJson::from_json(json.take("args")),
            dir: FromJson::from_json(json.take("dir")),
            redirects: FromJson::from_json(json.take("redirects")),
            files: FromJson::from_json(json.take("files")),
            stdin: FromJson::from_json(json.take("stdin")),
            env: FromJson::from_json(json.take("env")),
            git_config: FromJson::from_json(json.take("git_config")),
            branch: FromJson::from_json(json.take("branch")),
            machine: FromJson::from_json(json.take("machine")),
            wrapper: FromJson::from_json(json.take("wrapper")),
            runs_download: FromJson::from_json(json.take("runs_download")),
            shows_credential: FromJson::from_json(json.take("shows_credential")),
        }
    }
}
