// Code generated from package abi by sdkgen. DO NOT EDIT.

declare module "wasmhooks" {
  /** Each event's own fields. */
  export interface OwnFields {
    SessionStart: "source";
    UserPromptSubmit: "prompt";
    PreLLMCall: "model" | "user_message" | "step" | "usage";
    PreToolUse: "tool_name" | "tool_input" | "tool_use_id";
    PermissionRequest: "tool_name" | "tool_input" | "tool_use_id";
    PostToolUse: "tool_name" | "tool_input" | "tool_use_id" | "tool_response";
    PostToolUseFailure: "tool_name" | "tool_input" | "tool_use_id" | "error";
    Stop: "user_message" | "assistant_message" | "preceding_reasoning" | "stop_reason" | "stop_hook_active" | "stop_blocks" | "usage";
    SubagentStart: "subagent_id" | "subagent_type";
    SubagentStop: "subagent_id" | "subagent_type" | "assistant_message" | "stop_hook_active" | "stop_blocks";
    GoalEvaluate: "goal_id" | "goal_text" | "state_snapshot" | "criteria" | "assistant_message" | "tool_results" | "gate_results" | "changed_files" | "changed_file_count";
    GoalSet: "goal_id" | "goal_text" | "state_snapshot" | "max_turns";
    GoalPause: "goal_id" | "goal_text" | "state_snapshot" | "reason" | "message";
    GoalResume: "goal_id" | "goal_text" | "state_snapshot" | "reset_budget";
    GoalComplete: "goal_id" | "goal_text" | "state_snapshot" | "turns_used" | "summary" | "changed_files" | "changed_file_count";
    GoalProgress: "goal_id" | "goal_text" | "state_snapshot" | "turns_used" | "verdict" | "reason";
    GoalClear: "goal_id" | "goal_text" | "state_snapshot" | "reason";
    SessionEnd: "reason" | "duration_ms" | "usage";
    Notification: "notification_type" | "message";
    PreCompact: "trigger" | "context_tokens";
    PostLLMCall: "model" | "user_message" | "step" | "usage" | "assistant_message" | "stop_reason" | "duration_ms";
    PreAPIRequest: "model" | "step" | "attempt";
    PostAPIRequest: "model" | "step" | "attempt" | "status" | "error" | "duration_ms";
  }

  /** The fields that any event may have. */
  export type CommonField =
    | "hook_event_name"
    | "event_id"
    | "timestamp"
    | "session_id"
    | "cwd"
    | "agent_id"
    | "agent_name"
    | "conversation_id"
    | "turn_id"
    | "project_dir"
    | "home_dir"
    | "git_branch"
    | "real_path"
    | "real_cwd"
    | "host"
    | "host_event"
    | "subagent_id"
    | "subagent_type"
    | "added_dirs"
    | "shell"
    | "cannot_ask"
    | "ask_waits"
    | "mask_replaces"
    | "outcome"

  /** The arguments of the standard tools. A call has only its own tool's. */
  export interface ToolInput {
    /** In Bash. */
    "command": string;
    /** In Bash. */
    "description"?: string;
    /** In Bash. */
    "timeout"?: number;
    /** In Bash. */
    "run_in_background"?: boolean;
    /** In Bash. */
    "dangerouslyDisableSandbox"?: boolean;
    /** In Read, Write, Edit. */
    "file_path": string;
    /** In Read, Grep. */
    "offset"?: number;
    /** In Read. */
    "limit"?: number;
    /** In Read. */
    "pages"?: string;
    /** In Write. */
    "content": string;
    /** In Edit. */
    "old_string": string;
    /** In Edit. */
    "new_string": string;
    /** In Edit. */
    "replace_all"?: boolean;
    /** In Glob, Grep. */
    "path"?: string;
    /** In Glob, Grep. */
    "pattern": string;
    /** In Grep. */
    "glob"?: string;
    /** In Grep. */
    "type"?: string;
    /** In Grep. */
    "output_mode"?: string;
    /** In Grep. */
    "head_limit"?: number;
    /** In Grep. */
    "multiline"?: boolean;
    /** In Grep. */
    "context"?: number;
    /** In Grep. */
    "-i"?: boolean;
    /** In Grep. */
    "-n"?: boolean;
    /** In Grep. */
    "-A"?: number;
    /** In Grep. */
    "-B"?: number;
    /** In Grep. */
    "-C"?: number;
  }

  /** Tokens used. The input tokens include the cached ones. */
  export interface Usage {
    input_tokens: number;
    output_tokens: number;
    total_tokens: number;
    cache_read_tokens?: number;
    cache_write_tokens?: number;
    reasoning_tokens?: number;
    /** US dollars. Absent if the price of any of the tokens is unknown. */
    cost_usd?: number;
  }

  /** A goal as an event found it. A budget of zero is no budget. */
  export interface GoalState {
    status: string;
    max_turns: number;
    turns_used: number;
    max_tokens: number;
    tokens_used: number;
    max_seconds: number;
    seconds_used: number;
    last_verdict: string;
    last_reason: string;
    pause_reason?: string;
    max_cost_usd?: number;
    /** US dollars since the budgets last started. Absent if a price is unknown. */
    cost_usd?: number;
    total_turns: number;
    total_tokens: number;
    total_seconds: number;
    /** US dollars since the goal was set. Absent if a price is unknown. */
    total_cost_usd?: number;
  }

  /** One tool call of a turn, as a goal's judge sees it. */
  export interface ToolResult {
    tool_name: string;
    tool_input?: ToolInput;
    output: string;
    is_error: boolean;
  }

  /** One run of an operator's gate command. */
  export interface GateResult {
    command: string;
    passed: boolean;
    exit: number;
    output: string;
  }

  /** A file that differs from what it was when the goal was set. */
  export interface FileChange {
    path: string;
    /** One of added, modified and deleted. */
    change: string;
    protected?: boolean;
    /** How the file's tests were weakened or deleted. */
    weakened?: string;
    /** The change to a test file, on GoalEvaluate only. */
    diff?: string;
  }

  /** What the enforcing hooks decided, for an observer. */
  export interface Judgement {
    /** pass, allow, ask or block. */
    decision: string;
    /** Why, with secrets masked. */
    reason: string;
    /** The id of the rule that decided. */
    rule: string;
    /** The hooks that gave the decision, or whose failure counts. Empty for a plain pass. */
    hooks: string[];
    /** A hook's failure counts against the event. */
    failed: boolean;
  }

  /** The fields of every event. */
  export interface EventFields {
    /** Which event this is. */
    hook_event_name: EventName;
    /** Unique, and the same on every delivery. The engine fills it in when absent. */
    event_id: string;
    /** RFC 3339, UTC. The engine fills it in when absent. */
    timestamp: string;
    /** One run of the agent. */
    session_id: string;
    /** The agent's working directory. */
    cwd: string;
    /** The agent, which outlives its sessions. */
    agent_id?: string;
    /** The agent's name for people. */
    agent_name?: string;
    /** The conversation, which outlives its sessions. */
    conversation_id?: string;
    /** One prompt and the work that follows it. */
    turn_id?: string;
    /** The repository's root, or the folder where the session started. */
    project_dir?: string;
    /** The user's home folder. */
    home_dir?: string;
    /** The branch that is checked out. */
    git_branch?: string;
    /** A file tool's target: absolute, with links resolved. */
    real_path?: string;
    /** The working directory with links resolved, if that differs from cwd. */
    real_cwd?: string;
    /** The agent that the bridge took the event from. */
    host?: string;
    /** That agent's own payload. */
    host_event?: unknown;
    /** The subagent that the event comes from. Absent for the main agent. */
    subagent_id: string;
    /** That subagent's kind, such as Explore. */
    subagent_type: string;
    /** Folders beside the project that the user lets the agent work in: absolute, with links resolved. */
    added_dirs?: string[];
    /** The language of a Bash tool's command: powershell or cmd. Absent for a POSIX shell. */
    shell?: string;
    /** Nobody can be asked here, so ask would block. */
    cannot_ask?: boolean;
    /** An ask waits for agent allow, whatever the host's permission mode. */
    ask_waits?: boolean;
    /** For a write or an edit that holds [REDACTED]: secret if the file has a secret that the new text lacks, mask if it has the mask already, or nothing if it has neither. Absent if the file does not tell. */
    mask_replaces?: string;
    /** What the enforcing hooks decided. Only observers get it. */
    outcome?: Judgement;
    /** How the session began: startup or resume, and on some hosts clear, compact or fork. */
    source: string;
    /** What the person sent, followed by the titles and the text of any documents. */
    prompt: string;
    /** Bash, Read, Write, Edit, Glob, Grep, mcp__SERVER__TOOL or an external tool. */
    tool_name: string;
    /** The tool's arguments. */
    tool_input: ToolInput;
    /** Joins the events of one tool call. */
    tool_use_id: string;
    /** The tool's result as text. */
    tool_response: string;
    /** What went wrong. */
    error: string;
    /** The model's name. */
    model: string;
    /** The person's prompt for this turn, never a hook's feedback. */
    user_message: string;
    /** The model's last reply. */
    assistant_message: string;
    /** The reasoning before that reply. */
    preceding_reasoning: string;
    /** The model call's number in the turn, from 1. */
    step: number;
    /** Tokens used in the session so far, and their cost. */
    usage: Usage;
    /** Why the model or the turn stopped. */
    stop_reason: string;
    /** A Stop hook has already sent this turn back. */
    stop_hook_active: boolean;
    /** How often Stop hooks have sent this turn back. */
    stop_blocks: number;
    /** The HTTP attempt's number for this step, from 1. */
    attempt: number;
    /** The HTTP status, or 0 without an answer. */
    status: number;
    /** Wall time in milliseconds. */
    duration_ms: number;
    /** Why it happened. */
    reason: string;
    /** A sentence for people. */
    message: string;
    /** What the notification is about. */
    notification_type: string;
    /** What started the compaction: auto or manual. */
    trigger: string;
    /** The conversation's size before compaction. */
    context_tokens: number;
    /** The goal. */
    goal_id: string;
    /** The objective, as the person wrote it. */
    goal_text: string;
    /** The goal's status, budgets, use and last verdict. */
    state_snapshot: GoalState;
    /** Extra conditions, all required. */
    criteria: string[];
    /** The turn's tool calls. */
    tool_results: ToolResult[];
    /** The operator's commands and how they ended. */
    gate_results: GateResult[];
    /** Files that changed since the goal was set, weakened tests first. */
    changed_files: FileChange[];
    /** How many files changed. The list may be shorter. */
    changed_file_count: number;
    /** The goal's budget of turns. */
    max_turns: number;
    /** The budgets start again from zero. */
    reset_budget: boolean;
    /** Turns spent on the goal. */
    turns_used: number;
    /** The judge's reason for finding the goal done. */
    summary: string;
    /** How the turn was judged. */
    verdict: string;
  }

  /** What a hook may reach, by name. */
  export interface Grants {
    http?: string[];
    read?: string[];
    run?: string[];
    secrets?: string[];
    state?: boolean;
    model?: boolean;
    approve?: boolean;
    rewrite?: boolean;
  }

  /** Which hook this is, and what it was granted. */
  export interface Identity {
    entry?: string;
    source?: string;
    grant: Grants;
    events?: string[];
    matcher?: string;
    file_runs?: string[];
  }

  /** The answer to a request. Header names are in lower case. */
  export interface HttpResponse {
    status: number;
    headers: Record<string, string>;
    body: string;
  }

  /** How a granted command ended. */
  export interface RunResult {
    exit: number;
    stdout: string;
    stderr: string;
  }

  /** One use of a file by a program. */
  export interface FileAccess {
    /** Absolute, unless it starts with a marker. */
    path: string;
    /** The path as the command gives it. */
    written: string;
    /** shows, copies, alters, overwrites, moves or deletes. */
    use: string;
    /** A redirection's operator, such as >, 2>> or <. */
    op?: string;
    /** A folder's content is included. */
    tree?: boolean;
    /** Where a copy or a move puts the file. */
    to?: string;
  }

  /** One program that a shell command would run. */
  export interface Program {
    /** In lower case, without its folder. Empty for a bare redirection. */
    name: string;
    /** The arguments. Git's start at the subcommand. */
    args: string[];
    /** The folder in which it runs. */
    dir: string;
    /** Its redirections from and to files. */
    redirects: FileAccess[];
    /** What a common program does to its operands. */
    files: FileAccess[];
    /** The text that it would read. */
    stdin?: string;
    /** The NAME=value that the command exports to it. */
    env: string[];
    /** The values of git's -c and --config-env. */
    git_config: string[];
    /** For git, the branch at that point. */
    branch?: string;
    /** remote, container, throwaway, or empty for this one. */
    machine?: string;
    /** It only runs what follows it, or changes the shell. */
    wrapper?: boolean;
    /** Text from the network would run as code. */
    runs_download?: boolean;
    /** The command prints a credential. */
    shows_credential?: boolean;
  }

  /** What a path leads to. */
  export interface FileInfo {
    /** file, folder or other. */
    kind: string;
    /** The path itself is a symbolic link. */
    link: boolean;
    /** Absolute, with links resolved. */
    real_path: string;
    size: number;
    /** Milliseconds since 1970. */
    modified_ms: number;
    /** A folder's names, each with its kind or link. */
    entries?: Record<string, string>;
  }
}
