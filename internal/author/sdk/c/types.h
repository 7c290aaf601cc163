// Code generated from package abi by sdkgen. DO NOT EDIT.

#ifndef WASMHOOKS_TYPES_H
#define WASMHOOKS_TYPES_H

#include "json.h"

// A point in an agent's lifecycle.
typedef enum {
  // An event that is newer than this SDK.
  WH_UNKNOWN_EVENT,
  // Has source.
  WH_SESSION_START,
  // Has prompt.
  WH_USER_PROMPT_SUBMIT,
  // Has model, user_message, step, usage.
  WH_PRE_LLM_CALL,
  // Has tool_name, tool_input, tool_use_id.
  WH_PRE_TOOL_USE,
  // Has tool_name, tool_input, tool_use_id.
  WH_PERMISSION_REQUEST,
  // Has tool_name, tool_input, tool_use_id, tool_response.
  WH_POST_TOOL_USE,
  // Has tool_name, tool_input, tool_use_id, error.
  WH_POST_TOOL_USE_FAILURE,
  // Has user_message, assistant_message, preceding_reasoning, stop_reason, stop_hook_active, stop_blocks, usage.
  WH_STOP,
  // Has subagent_id, subagent_type.
  WH_SUBAGENT_START,
  // Has subagent_id, subagent_type, assistant_message, stop_hook_active, stop_blocks.
  WH_SUBAGENT_STOP,
  // Has goal_id, goal_text, state_snapshot, criteria, assistant_message, tool_results, gate_results, changed_files, changed_file_count.
  WH_GOAL_EVALUATE,
  // Has goal_id, goal_text, state_snapshot, max_turns.
  WH_GOAL_SET,
  // Has goal_id, goal_text, state_snapshot, reason, message.
  WH_GOAL_PAUSE,
  // Has goal_id, goal_text, state_snapshot, reset_budget.
  WH_GOAL_RESUME,
  // Has goal_id, goal_text, state_snapshot, turns_used, summary, changed_files, changed_file_count.
  WH_GOAL_COMPLETE,
  // Has goal_id, goal_text, state_snapshot, turns_used, verdict, reason.
  WH_GOAL_PROGRESS,
  // Has goal_id, goal_text, state_snapshot, reason.
  WH_GOAL_CLEAR,
  // Has reason, duration_ms, usage.
  WH_SESSION_END,
  // Has notification_type, message.
  WH_NOTIFICATION,
  // Has trigger, context_tokens.
  WH_PRE_COMPACT,
  // Has model, user_message, step, usage, assistant_message, stop_reason, duration_ms.
  WH_POST_LLM_CALL,
  // Has model, step, attempt.
  WH_PRE_API_REQUEST,
  // Has model, step, attempt, status, error, duration_ms.
  WH_POST_API_REQUEST,
} wh_event_name;

// Tokens used. The input tokens include the cached ones.
typedef struct {
  int64_t input_tokens;
  int64_t output_tokens;
  int64_t total_tokens;
  int64_t cache_read_tokens;
  int64_t cache_write_tokens;
  int64_t reasoning_tokens;
  // US dollars. Absent if the price of any of the tokens is unknown.
  double cost_usd;
  bool has_cost_usd;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_usage;

wh_usage wh_usage_from_json(wh_json *json);

// A goal as an event found it. A budget of zero is no budget.
typedef struct {
  const char *status;
  int64_t max_turns;
  int64_t turns_used;
  int64_t max_tokens;
  int64_t tokens_used;
  int64_t max_seconds;
  int64_t seconds_used;
  const char *last_verdict;
  const char *last_reason;
  const char *pause_reason;
  double max_cost_usd;
  // US dollars since the budgets last started. Absent if a price is unknown.
  double cost_usd;
  bool has_cost_usd;
  int64_t total_turns;
  int64_t total_tokens;
  int64_t total_seconds;
  // US dollars since the goal was set. Absent if a price is unknown.
  double total_cost_usd;
  bool has_total_cost_usd;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_goal_state;

wh_goal_state wh_goal_state_from_json(wh_json *json);

// One tool call of a turn, as a goal's judge sees it.
typedef struct {
  const char *tool_name;
  wh_json *tool_input;
  const char *output;
  bool is_error;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_tool_result;

wh_tool_result wh_tool_result_from_json(wh_json *json);

// One run of an operator's gate command.
typedef struct {
  const char *command;
  bool passed;
  int64_t exit;
  const char *output;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_gate_result;

wh_gate_result wh_gate_result_from_json(wh_json *json);

// A file that differs from what it was when the goal was set.
typedef struct {
  const char *path;
  // One of added, modified and deleted.
  const char *change;
  bool protected;
  // How the file's tests were weakened or deleted.
  const char *weakened;
  // The change to a test file, on GoalEvaluate only.
  const char *diff;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_file_change;

wh_file_change wh_file_change_from_json(wh_json *json);

// What the enforcing hooks decided, for an observer.
typedef struct {
  // pass, allow, ask or block.
  const char *decision;
  // Why, with secrets masked.
  const char *reason;
  // The id of the rule that decided.
  const char *rule;
  // The hooks that gave the decision, or whose failure counts. Empty for a plain pass.
  const char **hooks;
  size_t hooks_count;
  // A hook's failure counts against the event.
  bool failed;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_judgement;

wh_judgement wh_judgement_from_json(wh_json *json);

// The fields of every event. Those that an event lacks are empty or zero.
typedef struct {
  // Which event this is.
  wh_event_name name;
  // Unique, and the same on every delivery. The engine fills it in when absent.
  const char *event_id;
  // RFC 3339, UTC. The engine fills it in when absent.
  const char *timestamp;
  // One run of the agent.
  const char *session_id;
  // The agent's working directory.
  const char *cwd;
  // The agent, which outlives its sessions.
  const char *agent_id;
  // The agent's name for people.
  const char *agent_name;
  // The conversation, which outlives its sessions.
  const char *conversation_id;
  // One prompt and the work that follows it.
  const char *turn_id;
  // The repository's root, or the folder where the session started.
  const char *project_dir;
  // The user's home folder.
  const char *home_dir;
  // The branch that is checked out.
  const char *git_branch;
  // A file tool's target: absolute, with links resolved.
  const char *real_path;
  // The working directory with links resolved, if that differs from cwd.
  const char *real_cwd;
  // The agent that the bridge took the event from.
  const char *host;
  // That agent's own payload.
  wh_json *host_event;
  // The subagent that the event comes from. Absent for the main agent.
  const char *subagent_id;
  // That subagent's kind, such as Explore.
  const char *subagent_type;
  // Folders beside the project that the user lets the agent work in: absolute, with links resolved.
  const char **added_dirs;
  size_t added_dirs_count;
  // The language of a Bash tool's command: powershell or cmd. Absent for a POSIX shell.
  const char *shell;
  // Nobody can be asked here, so ask would block.
  bool cannot_ask;
  // An ask waits for agent allow, whatever the host's permission mode.
  bool ask_waits;
  // For a write or an edit that holds [REDACTED]: secret if the file has a secret that the new text lacks, mask if it has the mask already, or nothing if it has neither. Absent if the file does not tell.
  const char *mask_replaces;
  // What the enforcing hooks decided. Only observers get it.
  wh_judgement outcome;
  // How the session began: startup or resume, and on some hosts clear, compact or fork.
  const char *source;
  // What the person sent, followed by the titles and the text of any documents.
  const char *prompt;
  // Bash, Read, Write, Edit, Glob, Grep, mcp__SERVER__TOOL or an external tool.
  const char *tool_name;
  // The tool's arguments.
  wh_json *tool_input;
  // Joins the events of one tool call.
  const char *tool_use_id;
  // The tool's result as text.
  const char *tool_response;
  // What went wrong.
  const char *error;
  // The model's name.
  const char *model;
  // The person's prompt for this turn, never a hook's feedback.
  const char *user_message;
  // The model's last reply.
  const char *assistant_message;
  // The reasoning before that reply.
  const char *preceding_reasoning;
  // The model call's number in the turn, from 1.
  int64_t step;
  // Tokens used in the session so far, and their cost.
  wh_usage usage;
  // Why the model or the turn stopped.
  const char *stop_reason;
  // A Stop hook has already sent this turn back.
  bool stop_hook_active;
  // How often Stop hooks have sent this turn back.
  int64_t stop_blocks;
  // The HTTP attempt's number for this step, from 1.
  int64_t attempt;
  // The HTTP status, or 0 without an answer.
  int64_t status;
  // Wall time in milliseconds.
  int64_t duration_ms;
  // Why it happened.
  const char *reason;
  // A sentence for people.
  const char *message;
  // What the notification is about.
  const char *notification_type;
  // What started the compaction: auto or manual.
  const char *trigger;
  // The conversation's size before compaction.
  int64_t context_tokens;
  // The goal.
  const char *goal_id;
  // The objective, as the person wrote it.
  const char *goal_text;
  // The goal's status, budgets, use and last verdict.
  wh_goal_state state_snapshot;
  // Extra conditions, all required.
  const char **criteria;
  size_t criteria_count;
  // The turn's tool calls.
  wh_tool_result *tool_results;
  size_t tool_results_count;
  // The operator's commands and how they ended.
  wh_gate_result *gate_results;
  size_t gate_results_count;
  // Files that changed since the goal was set, weakened tests first.
  wh_file_change *changed_files;
  size_t changed_files_count;
  // How many files changed. The list may be shorter.
  int64_t changed_file_count;
  // The goal's budget of turns.
  int64_t max_turns;
  // The budgets start again from zero.
  bool reset_budget;
  // Turns spent on the goal.
  int64_t turns_used;
  // The judge's reason for finding the goal done.
  const char *summary;
  // How the turn was judged.
  const char *verdict;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_event;

wh_event wh_event_from_json(wh_json *json);

// What a hook may reach, by name.
typedef struct {
  const char **http;
  size_t http_count;
  const char **read;
  size_t read_count;
  const char **run;
  size_t run_count;
  const char **secrets;
  size_t secrets_count;
  bool state;
  bool model;
  bool approve;
  bool rewrite;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_grants;

wh_grants wh_grants_from_json(wh_json *json);

// Which hook this is, and what it was granted.
typedef struct {
  const char *entry;
  const char *source;
  wh_grants grant;
  const char **events;
  size_t events_count;
  const char *matcher;
  const char **file_runs;
  size_t file_runs_count;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_identity;

wh_identity wh_identity_from_json(wh_json *json);

// The answer to a request. Header names are in lower case.
typedef struct {
  int64_t status;
  wh_json *headers;
  const char *body;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_http_response;

wh_http_response wh_http_response_from_json(wh_json *json);

// How a granted command ended.
typedef struct {
  int64_t exit;
  const char *stdout_text;
  const char *stderr_text;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_run_result;

wh_run_result wh_run_result_from_json(wh_json *json);

// One use of a file by a program.
typedef struct {
  // Absolute, unless it starts with a marker.
  const char *path;
  // The path as the command gives it.
  const char *written;
  // shows, copies, alters, overwrites, moves or deletes.
  const char *use;
  // A redirection's operator, such as >, 2>> or <.
  const char *op;
  // A folder's content is included.
  bool tree;
  // Where a copy or a move puts the file.
  const char *to;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_file_access;

wh_file_access wh_file_access_from_json(wh_json *json);

// One program that a shell command would run.
typedef struct {
  // In lower case, without its folder. Empty for a bare redirection.
  const char *name;
  // The arguments. Git's start at the subcommand.
  const char **args;
  size_t args_count;
  // The folder in which it runs.
  const char *dir;
  // Its redirections from and to files.
  wh_file_access *redirects;
  size_t redirects_count;
  // What a common program does to its operands.
  wh_file_access *files;
  size_t files_count;
  // The text that it would read.
  const char *stdin;
  // The NAME=value that the command exports to it.
  const char **env;
  size_t env_count;
  // The values of git's -c and --config-env.
  const char **git_config;
  size_t git_config_count;
  // For git, the branch at that point.
  const char *branch;
  // remote, container, throwaway, or empty for this one.
  const char *machine;
  // It only runs what follows it, or changes the shell.
  bool wrapper;
  // Text from the network would run as code.
  bool runs_download;
  // The command prints a credential.
  bool shows_credential;
  // Every field as it was sent, also those that are not above.
  wh_json *json;
} wh_program;

wh_program wh_program_from_json(wh_json *json);

#endif
