// Code generated from package abi by sdkgen. DO NOT EDIT.

import { Json } from "./json";

/** The points in an agent's lifecycle. */
export namespace EventName {
  /** Has source. */
  export const SessionStart = "SessionStart";
  /** Has prompt. */
  export const UserPromptSubmit = "UserPromptSubmit";
  /** Has model, user_message, step, usage. */
  export const PreLLMCall = "PreLLMCall";
  /** Has tool_name, tool_input, tool_use_id. */
  export const PreToolUse = "PreToolUse";
  /** Has tool_name, tool_input, tool_use_id. */
  export const PermissionRequest = "PermissionRequest";
  /** Has tool_name, tool_input, tool_use_id, tool_response. */
  export const PostToolUse = "PostToolUse";
  /** Has tool_name, tool_input, tool_use_id, error. */
  export const PostToolUseFailure = "PostToolUseFailure";
  /** Has user_message, assistant_message, preceding_reasoning, stop_reason, stop_hook_active, stop_blocks, usage. */
  export const Stop = "Stop";
  /** Has subagent_id, subagent_type. */
  export const SubagentStart = "SubagentStart";
  /** Has subagent_id, subagent_type, assistant_message, stop_hook_active, stop_blocks. */
  export const SubagentStop = "SubagentStop";
  /** Has goal_id, goal_text, state_snapshot, criteria, assistant_message, tool_results, gate_results, changed_files, changed_file_count. */
  export const GoalEvaluate = "GoalEvaluate";
  /** Has goal_id, goal_text, state_snapshot, max_turns. */
  export const GoalSet = "GoalSet";
  /** Has goal_id, goal_text, state_snapshot, reason, message. */
  export const GoalPause = "GoalPause";
  /** Has goal_id, goal_text, state_snapshot, reset_budget. */
  export const GoalResume = "GoalResume";
  /** Has goal_id, goal_text, state_snapshot, turns_used, summary, changed_files, changed_file_count. */
  export const GoalComplete = "GoalComplete";
  /** Has goal_id, goal_text, state_snapshot, turns_used, verdict, reason. */
  export const GoalProgress = "GoalProgress";
  /** Has goal_id, goal_text, state_snapshot, reason. */
  export const GoalClear = "GoalClear";
  /** Has reason, duration_ms, usage. */
  export const SessionEnd = "SessionEnd";
  /** Has notification_type, message. */
  export const Notification = "Notification";
  /** Has trigger, context_tokens. */
  export const PreCompact = "PreCompact";
  /** Has model, user_message, step, usage, assistant_message, stop_reason, duration_ms. */
  export const PostLLMCall = "PostLLMCall";
  /** Has model, step, attempt. */
  export const PreAPIRequest = "PreAPIRequest";
  /** Has model, step, attempt, status, error, duration_ms. */
  export const PostAPIRequest = "PostAPIRequest";
}

/** Tokens used. The input tokens include the cached ones. */
export class Usage {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): Usage {
    return new Usage(json);
  }

  get inputTokens(): i64 { return this.json.get("input_tokens").integer; }
  get outputTokens(): i64 { return this.json.get("output_tokens").integer; }
  get totalTokens(): i64 { return this.json.get("total_tokens").integer; }
  get cacheReadTokens(): i64 { return this.json.get("cache_read_tokens").integer; }
  get cacheWriteTokens(): i64 { return this.json.get("cache_write_tokens").integer; }
  get reasoningTokens(): i64 { return this.json.get("reasoning_tokens").integer; }
  /** US dollars. Absent if the price of any of the tokens is unknown. */
  get costUsd(): f64 { return this.json.get("cost_usd").number; }
  get hasCostUsd(): bool { return !this.json.get("cost_usd").isNull; }
}

/** A goal as an event found it. A budget of zero is no budget. */
export class GoalState {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): GoalState {
    return new GoalState(json);
  }

  get status(): string { return this.json.get("status").text; }
  get maxTurns(): i64 { return this.json.get("max_turns").integer; }
  get turnsUsed(): i64 { return this.json.get("turns_used").integer; }
  get maxTokens(): i64 { return this.json.get("max_tokens").integer; }
  get tokensUsed(): i64 { return this.json.get("tokens_used").integer; }
  get maxSeconds(): i64 { return this.json.get("max_seconds").integer; }
  get secondsUsed(): i64 { return this.json.get("seconds_used").integer; }
  get lastVerdict(): string { return this.json.get("last_verdict").text; }
  get lastReason(): string { return this.json.get("last_reason").text; }
  get pauseReason(): string { return this.json.get("pause_reason").text; }
  get maxCostUsd(): f64 { return this.json.get("max_cost_usd").number; }
  /** US dollars since the budgets last started. Absent if a price is unknown. */
  get costUsd(): f64 { return this.json.get("cost_usd").number; }
  get hasCostUsd(): bool { return !this.json.get("cost_usd").isNull; }
  get totalTurns(): i64 { return this.json.get("total_turns").integer; }
  get totalTokens(): i64 { return this.json.get("total_tokens").integer; }
  get totalSeconds(): i64 { return this.json.get("total_seconds").integer; }
  /** US dollars since the goal was set. Absent if a price is unknown. */
  get totalCostUsd(): f64 { return this.json.get("total_cost_usd").number; }
  get hasTotalCostUsd(): bool { return !this.json.get("total_cost_usd").isNull; }
}

/** One tool call of a turn, as a goal's judge sees it. */
export class ToolResult {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): ToolResult {
    return new ToolResult(json);
  }

  get toolName(): string { return this.json.get("tool_name").text; }
  get toolInput(): Json { return this.json.get("tool_input"); }
  get output(): string { return this.json.get("output").text; }
  get isError(): bool { return this.json.get("is_error").bool; }
}

/** One run of an operator's gate command. */
export class GateResult {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): GateResult {
    return new GateResult(json);
  }

  get command(): string { return this.json.get("command").text; }
  get passed(): bool { return this.json.get("passed").bool; }
  get exit(): i64 { return this.json.get("exit").integer; }
  get output(): string { return this.json.get("output").text; }
}

/** A file that differs from what it was when the goal was set. */
export class FileChange {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): FileChange {
    return new FileChange(json);
  }

  get path(): string { return this.json.get("path").text; }
  /** One of added, modified and deleted. */
  get change(): string { return this.json.get("change").text; }
  get isProtected(): bool { return this.json.get("protected").bool; }
  /** How the file's tests were weakened or deleted. */
  get weakened(): string { return this.json.get("weakened").text; }
  /** The change to a test file, on GoalEvaluate only. */
  get diff(): string { return this.json.get("diff").text; }
}

/** What the enforcing hooks decided, for an observer. */
export class Judgement {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): Judgement {
    return new Judgement(json);
  }

  /** pass, allow, ask or block. */
  get decision(): string { return this.json.get("decision").text; }
  /** Why, with secrets masked. */
  get reason(): string { return this.json.get("reason").text; }
  /** The id of the rule that decided. */
  get rule(): string { return this.json.get("rule").text; }
  /** The hooks that gave the decision, or whose failure counts. Empty for a plain pass. */
  get hooks(): string[] { return this.json.get("hooks").strings; }
  /** A hook's failure counts against the event. */
  get failed(): bool { return this.json.get("failed").bool; }
}

/** The fields of every event. Those that an event lacks are empty or zero. */
export class Event {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): Event {
    return new Event(json);
  }

  /** Which event this is. */
  get name(): string { return this.json.get("hook_event_name").text; }
  /** Unique, and the same on every delivery. The engine fills it in when absent. */
  get eventId(): string { return this.json.get("event_id").text; }
  /** RFC 3339, UTC. The engine fills it in when absent. */
  get timestamp(): string { return this.json.get("timestamp").text; }
  /** One run of the agent. */
  get sessionId(): string { return this.json.get("session_id").text; }
  /** The agent's working directory. */
  get cwd(): string { return this.json.get("cwd").text; }
  /** The agent, which outlives its sessions. */
  get agentId(): string { return this.json.get("agent_id").text; }
  /** The agent's name for people. */
  get agentName(): string { return this.json.get("agent_name").text; }
  /** The conversation, which outlives its sessions. */
  get conversationId(): string { return this.json.get("conversation_id").text; }
  /** One prompt and the work that follows it. */
  get turnId(): string { return this.json.get("turn_id").text; }
  /** The repository's root, or the folder where the session started. */
  get projectDir(): string { return this.json.get("project_dir").text; }
  /** The user's home folder. */
  get homeDir(): string { return this.json.get("home_dir").text; }
  /** The branch that is checked out. */
  get gitBranch(): string { return this.json.get("git_branch").text; }
  /** A file tool's target: absolute, with links resolved. */
  get realPath(): string { return this.json.get("real_path").text; }
  /** The working directory with links resolved, if that differs from cwd. */
  get realCwd(): string { return this.json.get("real_cwd").text; }
  /** The agent that the bridge took the event from. */
  get host(): string { return this.json.get("host").text; }
  /** That agent's own payload. */
  get hostEvent(): Json { return this.json.get("host_event"); }
  /** The subagent that the event comes from. Absent for the main agent. */
  get subagentId(): string { return this.json.get("subagent_id").text; }
  /** That subagent's kind, such as Explore. */
  get subagentType(): string { return this.json.get("subagent_type").text; }
  /** Folders beside the project that the user lets the agent work in: absolute, with links resolved. */
  get addedDirs(): string[] { return this.json.get("added_dirs").strings; }
  /** The language of a Bash tool's command: powershell or cmd. Absent for a POSIX shell. */
  get shell(): string { return this.json.get("shell").text; }
  /** Nobody can be asked here, so ask would block. */
  get cannotAsk(): bool { return this.json.get("cannot_ask").bool; }
  /** An ask waits for agent allow, whatever the host's permission mode. */
  get askWaits(): bool { return this.json.get("ask_waits").bool; }
  /** For a write or an edit that holds [REDACTED]: secret if the file has a secret that the new text lacks, mask if it has the mask already, or nothing if it has neither. Absent if the file does not tell. */
  get maskReplaces(): string { return this.json.get("mask_replaces").text; }
  /** What the enforcing hooks decided. Only observers get it. */
  get outcome(): Judgement { return new Judgement(this.json.get("outcome")); }
  /** How the session began: startup or resume, and on some hosts clear, compact or fork. */
  get source(): string { return this.json.get("source").text; }
  /** What the person sent, followed by the titles and the text of any documents. */
  get prompt(): string { return this.json.get("prompt").text; }
  /** Bash, Read, Write, Edit, Glob, Grep, mcp__SERVER__TOOL or an external tool. */
  get toolName(): string { return this.json.get("tool_name").text; }
  /** The tool's arguments. */
  get toolInput(): Json { return this.json.get("tool_input"); }
  /** Joins the events of one tool call. */
  get toolUseId(): string { return this.json.get("tool_use_id").text; }
  /** The tool's result as text. */
  get toolResponse(): string { return this.json.get("tool_response").text; }
  /** What went wrong. */
  get error(): string { return this.json.get("error").text; }
  /** The model's name. */
  get model(): string { return this.json.get("model").text; }
  /** The person's prompt for this turn, never a hook's feedback. */
  get userMessage(): string { return this.json.get("user_message").text; }
  /** The model's last reply. */
  get assistantMessage(): string { return this.json.get("assistant_message").text; }
  /** The reasoning before that reply. */
  get precedingReasoning(): string { return this.json.get("preceding_reasoning").text; }
  /** The model call's number in the turn, from 1. */
  get step(): i64 { return this.json.get("step").integer; }
  /** Tokens used in the session so far, and their cost. */
  get usage(): Usage { return new Usage(this.json.get("usage")); }
  /** Why the model or the turn stopped. */
  get stopReason(): string { return this.json.get("stop_reason").text; }
  /** A Stop hook has already sent this turn back. */
  get stopHookActive(): bool { return this.json.get("stop_hook_active").bool; }
  /** How often Stop hooks have sent this turn back. */
  get stopBlocks(): i64 { return this.json.get("stop_blocks").integer; }
  /** The HTTP attempt's number for this step, from 1. */
  get attempt(): i64 { return this.json.get("attempt").integer; }
  /** The HTTP status, or 0 without an answer. */
  get status(): i64 { return this.json.get("status").integer; }
  /** Wall time in milliseconds. */
  get durationMs(): i64 { return this.json.get("duration_ms").integer; }
  /** Why it happened. */
  get reason(): string { return this.json.get("reason").text; }
  /** A sentence for people. */
  get message(): string { return this.json.get("message").text; }
  /** What the notification is about. */
  get notificationType(): string { return this.json.get("notification_type").text; }
  /** What started the compaction: auto or manual. */
  get trigger(): string { return this.json.get("trigger").text; }
  /** The conversation's size before compaction. */
  get contextTokens(): i64 { return this.json.get("context_tokens").integer; }
  /** The goal. */
  get goalId(): string { return this.json.get("goal_id").text; }
  /** The objective, as the person wrote it. */
  get goalText(): string { return this.json.get("goal_text").text; }
  /** The goal's status, budgets, use and last verdict. */
  get stateSnapshot(): GoalState { return new GoalState(this.json.get("state_snapshot")); }
  /** Extra conditions, all required. */
  get criteria(): string[] { return this.json.get("criteria").strings; }
  /** The turn's tool calls. */
  get toolResults(): ToolResult[] { return this.json.get("tool_results").items.map<ToolResult>((item: Json): ToolResult => new ToolResult(item)); }
  /** The operator's commands and how they ended. */
  get gateResults(): GateResult[] { return this.json.get("gate_results").items.map<GateResult>((item: Json): GateResult => new GateResult(item)); }
  /** Files that changed since the goal was set, weakened tests first. */
  get changedFiles(): FileChange[] { return this.json.get("changed_files").items.map<FileChange>((item: Json): FileChange => new FileChange(item)); }
  /** How many files changed. The list may be shorter. */
  get changedFileCount(): i64 { return this.json.get("changed_file_count").integer; }
  /** The goal's budget of turns. */
  get maxTurns(): i64 { return this.json.get("max_turns").integer; }
  /** The budgets start again from zero. */
  get resetBudget(): bool { return this.json.get("reset_budget").bool; }
  /** Turns spent on the goal. */
  get turnsUsed(): i64 { return this.json.get("turns_used").integer; }
  /** The judge's reason for finding the goal done. */
  get summary(): string { return this.json.get("summary").text; }
  /** How the turn was judged. */
  get verdict(): string { return this.json.get("verdict").text; }
  /** The command of a Bash call, or "". */
  get command(): string { return this.toolInput.get("command").text; }
  /** The path that a file tool was given, or "". realPath is where it leads. */
  get filePath(): string { return this.toolInput.get("file_path").text; }
}

/** What a hook may reach, by name. */
export class Grants {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): Grants {
    return new Grants(json);
  }

  get http(): string[] { return this.json.get("http").strings; }
  get read(): string[] { return this.json.get("read").strings; }
  get run(): string[] { return this.json.get("run").strings; }
  get secrets(): string[] { return this.json.get("secrets").strings; }
  get state(): bool { return this.json.get("state").bool; }
  get model(): bool { return this.json.get("model").bool; }
  get approve(): bool { return this.json.get("approve").bool; }
  get rewrite(): bool { return this.json.get("rewrite").bool; }
}

/** Which hook this is, and what it was granted. */
export class Identity {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): Identity {
    return new Identity(json);
  }

  get entry(): string { return this.json.get("entry").text; }
  get source(): string { return this.json.get("source").text; }
  get grant(): Grants { return new Grants(this.json.get("grant")); }
  get events(): string[] { return this.json.get("events").strings; }
  get matcher(): string { return this.json.get("matcher").text; }
  get fileRuns(): string[] { return this.json.get("file_runs").strings; }
}

/** The answer to a request. Header names are in lower case. */
export class HttpResponse {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): HttpResponse {
    return new HttpResponse(json);
  }

  get status(): i64 { return this.json.get("status").integer; }
  get headers(): Map<string, string> { return this.json.get("headers").stringMap; }
  get body(): string { return this.json.get("body").text; }
}

/** How a granted command ended. */
export class RunResult {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): RunResult {
    return new RunResult(json);
  }

  get exit(): i64 { return this.json.get("exit").integer; }
  get stdout(): string { return this.json.get("stdout").text; }
  get stderr(): string { return this.json.get("stderr").text; }
}

/** One use of a file by a program. */
export class FileAccess {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): FileAccess {
    return new FileAccess(json);
  }

  /** Absolute, unless it starts with a marker. */
  get path(): string { return this.json.get("path").text; }
  /** The path as the command gives it. */
  get written(): string { return this.json.get("written").text; }
  /** shows, copies, alters, overwrites, moves or deletes. */
  get use(): string { return this.json.get("use").text; }
  /** A redirection's operator, such as >, 2>> or <. */
  get op(): string { return this.json.get("op").text; }
  /** A folder's content is included. */
  get tree(): bool { return this.json.get("tree").bool; }
  /** Where a copy or a move puts the file. */
  get to(): string { return this.json.get("to").text; }
}

/** One program that a shell command would run. */
export class Program {
  /** json has every field as it was sent, also those that are not below. */
  constructor(readonly json: Json) {}

  static fromJson(json: Json): Program {
    return new Program(json);
  }

  /** In lower case, without its folder. Empty for a bare redirection. */
  get name(): string { return this.json.get("name").text; }
  /** The arguments. Git's start at the subcommand. */
  get args(): string[] { return this.json.get("args").strings; }
  /** The folder in which it runs. */
  get dir(): string { return this.json.get("dir").text; }
  /** Its redirections from and to files. */
  get redirects(): FileAccess[] { return this.json.get("redirects").items.map<FileAccess>((item: Json): FileAccess => new FileAccess(item)); }
  /** What a common program does to its operands. */
  get files(): FileAccess[] { return this.json.get("files").items.map<FileAccess>((item: Json): FileAccess => new FileAccess(item)); }
  /** The text that it would read. */
  get stdin(): string { return this.json.get("stdin").text; }
  /** The NAME=value that the command exports to it. */
  get env(): string[] { return this.json.get("env").strings; }
  /** The values of git's -c and --config-env. */
  get gitConfig(): string[] { return this.json.get("git_config").strings; }
  /** For git, the branch at that point. */
  get branch(): string { return this.json.get("branch").text; }
  /** remote, container, throwaway, or empty for this one. */
  get machine(): string { return this.json.get("machine").text; }
  /** It only runs what follows it, or changes the shell. */
  get wrapper(): bool { return this.json.get("wrapper").bool; }
  /** Text from the network would run as code. */
  get runsDownload(): bool { return this.json.get("runs_download").bool; }
  /** The command prints a credential. */
  get showsCredential(): bool { return this.json.get("shows_credential").bool; }
}
