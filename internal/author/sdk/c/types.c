// Code generated from package abi by sdkgen. DO NOT EDIT.

#include <string.h>

#include "wasmhooks.h"

static wh_event_name event_name(const wh_json *json) {
  if (strcmp(json->literal, "SessionStart") == 0) return WH_SESSION_START;
  if (strcmp(json->literal, "UserPromptSubmit") == 0) return WH_USER_PROMPT_SUBMIT;
  if (strcmp(json->literal, "PreLLMCall") == 0) return WH_PRE_LLM_CALL;
  if (strcmp(json->literal, "PreToolUse") == 0) return WH_PRE_TOOL_USE;
  if (strcmp(json->literal, "PermissionRequest") == 0) return WH_PERMISSION_REQUEST;
  if (strcmp(json->literal, "PostToolUse") == 0) return WH_POST_TOOL_USE;
  if (strcmp(json->literal, "PostToolUseFailure") == 0) return WH_POST_TOOL_USE_FAILURE;
  if (strcmp(json->literal, "Stop") == 0) return WH_STOP;
  if (strcmp(json->literal, "SubagentStart") == 0) return WH_SUBAGENT_START;
  if (strcmp(json->literal, "SubagentStop") == 0) return WH_SUBAGENT_STOP;
  if (strcmp(json->literal, "GoalEvaluate") == 0) return WH_GOAL_EVALUATE;
  if (strcmp(json->literal, "GoalSet") == 0) return WH_GOAL_SET;
  if (strcmp(json->literal, "GoalPause") == 0) return WH_GOAL_PAUSE;
  if (strcmp(json->literal, "GoalResume") == 0) return WH_GOAL_RESUME;
  if (strcmp(json->literal, "GoalComplete") == 0) return WH_GOAL_COMPLETE;
  if (strcmp(json->literal, "GoalProgress") == 0) return WH_GOAL_PROGRESS;
  if (strcmp(json->literal, "GoalClear") == 0) return WH_GOAL_CLEAR;
  if (strcmp(json->literal, "SessionEnd") == 0) return WH_SESSION_END;
  if (strcmp(json->literal, "Notification") == 0) return WH_NOTIFICATION;
  if (strcmp(json->literal, "PreCompact") == 0) return WH_PRE_COMPACT;
  if (strcmp(json->literal, "PostLLMCall") == 0) return WH_POST_LLM_CALL;
  if (strcmp(json->literal, "PreAPIRequest") == 0) return WH_PRE_API_REQUEST;
  if (strcmp(json->literal, "PostAPIRequest") == 0) return WH_POST_API_REQUEST;
  return WH_UNKNOWN_EVENT;
}

#define LIST(to, from, convert) do { \
    wh_json *list = (from); \
    if (list->count > 0) to = wh_alloc(list->count, sizeof *to); \
    for (; to##_count < list->count; to##_count++) to[to##_count] = convert(list->items[to##_count]); \
  } while (0)

wh_usage wh_usage_from_json(wh_json *json) {
  wh_usage out = {.json = json};
  out.input_tokens = wh_json_int(wh_json_get(json, "input_tokens"));
  out.output_tokens = wh_json_int(wh_json_get(json, "output_tokens"));
  out.total_tokens = wh_json_int(wh_json_get(json, "total_tokens"));
  out.cache_read_tokens = wh_json_int(wh_json_get(json, "cache_read_tokens"));
  out.cache_write_tokens = wh_json_int(wh_json_get(json, "cache_write_tokens"));
  out.reasoning_tokens = wh_json_int(wh_json_get(json, "reasoning_tokens"));
  out.cost_usd = wh_json_double(wh_json_get(json, "cost_usd"));
  out.has_cost_usd = wh_json_get(json, "cost_usd")->kind == WH_NUMBER;
  return out;
}

wh_goal_state wh_goal_state_from_json(wh_json *json) {
  wh_goal_state out = {.json = json};
  out.status = wh_json_text(wh_json_get(json, "status"));
  out.max_turns = wh_json_int(wh_json_get(json, "max_turns"));
  out.turns_used = wh_json_int(wh_json_get(json, "turns_used"));
  out.max_tokens = wh_json_int(wh_json_get(json, "max_tokens"));
  out.tokens_used = wh_json_int(wh_json_get(json, "tokens_used"));
  out.max_seconds = wh_json_int(wh_json_get(json, "max_seconds"));
  out.seconds_used = wh_json_int(wh_json_get(json, "seconds_used"));
  out.last_verdict = wh_json_text(wh_json_get(json, "last_verdict"));
  out.last_reason = wh_json_text(wh_json_get(json, "last_reason"));
  out.pause_reason = wh_json_text(wh_json_get(json, "pause_reason"));
  out.max_cost_usd = wh_json_double(wh_json_get(json, "max_cost_usd"));
  out.cost_usd = wh_json_double(wh_json_get(json, "cost_usd"));
  out.has_cost_usd = wh_json_get(json, "cost_usd")->kind == WH_NUMBER;
  out.total_turns = wh_json_int(wh_json_get(json, "total_turns"));
  out.total_tokens = wh_json_int(wh_json_get(json, "total_tokens"));
  out.total_seconds = wh_json_int(wh_json_get(json, "total_seconds"));
  out.total_cost_usd = wh_json_double(wh_json_get(json, "total_cost_usd"));
  out.has_total_cost_usd = wh_json_get(json, "total_cost_usd")->kind == WH_NUMBER;
  return out;
}

wh_tool_result wh_tool_result_from_json(wh_json *json) {
  wh_tool_result out = {.json = json};
  out.tool_name = wh_json_text(wh_json_get(json, "tool_name"));
  out.tool_input = wh_json_get(json, "tool_input");
  out.output = wh_json_text(wh_json_get(json, "output"));
  out.is_error = wh_json_bool(wh_json_get(json, "is_error"));
  return out;
}

wh_gate_result wh_gate_result_from_json(wh_json *json) {
  wh_gate_result out = {.json = json};
  out.command = wh_json_text(wh_json_get(json, "command"));
  out.passed = wh_json_bool(wh_json_get(json, "passed"));
  out.exit = wh_json_int(wh_json_get(json, "exit"));
  out.output = wh_json_text(wh_json_get(json, "output"));
  return out;
}

wh_file_change wh_file_change_from_json(wh_json *json) {
  wh_file_change out = {.json = json};
  out.path = wh_json_text(wh_json_get(json, "path"));
  out.change = wh_json_text(wh_json_get(json, "change"));
  out.protected = wh_json_bool(wh_json_get(json, "protected"));
  out.weakened = wh_json_text(wh_json_get(json, "weakened"));
  out.diff = wh_json_text(wh_json_get(json, "diff"));
  return out;
}

wh_judgement wh_judgement_from_json(wh_json *json) {
  wh_judgement out = {.json = json};
  out.decision = wh_json_text(wh_json_get(json, "decision"));
  out.reason = wh_json_text(wh_json_get(json, "reason"));
  out.rule = wh_json_text(wh_json_get(json, "rule"));
  LIST(out.hooks, wh_json_get(json, "hooks"), wh_json_text);
  out.failed = wh_json_bool(wh_json_get(json, "failed"));
  return out;
}

wh_event wh_event_from_json(wh_json *json) {
  wh_event out = {.json = json};
  out.name = event_name(wh_json_get(json, "hook_event_name"));
  out.event_id = wh_json_text(wh_json_get(json, "event_id"));
  out.timestamp = wh_json_text(wh_json_get(json, "timestamp"));
  out.session_id = wh_json_text(wh_json_get(json, "session_id"));
  out.cwd = wh_json_text(wh_json_get(json, "cwd"));
  out.agent_id = wh_json_text(wh_json_get(json, "agent_id"));
  out.agent_name = wh_json_text(wh_json_get(json, "agent_name"));
  out.conversation_id = wh_json_text(wh_json_get(json, "conversation_id"));
  out.turn_id = wh_json_text(wh_json_get(json, "turn_id"));
  out.project_dir = wh_json_text(wh_json_get(json, "project_dir"));
  out.home_dir = wh_json_text(wh_json_get(json, "home_dir"));
  out.git_branch = wh_json_text(wh_json_get(json, "git_branch"));
  out.real_path = wh_json_text(wh_json_get(json, "real_path"));
  out.real_cwd = wh_json_text(wh_json_get(json, "real_cwd"));
  out.host = wh_json_text(wh_json_get(json, "host"));
  out.host_event = wh_json_get(json, "host_event");
  out.subagent_id = wh_json_text(wh_json_get(json, "subagent_id"));
  out.subagent_type = wh_json_text(wh_json_get(json, "subagent_type"));
  LIST(out.added_dirs, wh_json_get(json, "added_dirs"), wh_json_text);
  out.shell = wh_json_text(wh_json_get(json, "shell"));
  out.cannot_ask = wh_json_bool(wh_json_get(json, "cannot_ask"));
  out.ask_waits = wh_json_bool(wh_json_get(json, "ask_waits"));
  out.mask_replaces = wh_json_text(wh_json_get(json, "mask_replaces"));
  out.outcome = wh_judgement_from_json(wh_json_get(json, "outcome"));
  out.source = wh_json_text(wh_json_get(json, "source"));
  out.prompt = wh_json_text(wh_json_get(json, "prompt"));
  out.tool_name = wh_json_text(wh_json_get(json, "tool_name"));
  out.tool_input = wh_json_get(json, "tool_input");
  out.tool_use_id = wh_json_text(wh_json_get(json, "tool_use_id"));
  out.tool_response = wh_json_text(wh_json_get(json, "tool_response"));
  out.error = wh_json_text(wh_json_get(json, "error"));
  out.model = wh_json_text(wh_json_get(json, "model"));
  out.user_message = wh_json_text(wh_json_get(json, "user_message"));
  out.assistant_message = wh_json_text(wh_json_get(json, "assistant_message"));
  out.preceding_reasoning = wh_json_text(wh_json_get(json, "preceding_reasoning"));
  out.step = wh_json_int(wh_json_get(json, "step"));
  out.usage = wh_usage_from_json(wh_json_get(json, "usage"));
  out.stop_reason = wh_json_text(wh_json_get(json, "stop_reason"));
  out.stop_hook_active = wh_json_bool(wh_json_get(json, "stop_hook_active"));
  out.stop_blocks = wh_json_int(wh_json_get(json, "stop_blocks"));
  out.attempt = wh_json_int(wh_json_get(json, "attempt"));
  out.status = wh_json_int(wh_json_get(json, "status"));
  out.duration_ms = wh_json_int(wh_json_get(json, "duration_ms"));
  out.reason = wh_json_text(wh_json_get(json, "reason"));
  out.message = wh_json_text(wh_json_get(json, "message"));
  out.notification_type = wh_json_text(wh_json_get(json, "notification_type"));
  out.trigger = wh_json_text(wh_json_get(json, "trigger"));
  out.context_tokens = wh_json_int(wh_json_get(json, "context_tokens"));
  out.goal_id = wh_json_text(wh_json_get(json, "goal_id"));
  out.goal_text = wh_json_text(wh_json_get(json, "goal_text"));
  out.state_snapshot = wh_goal_state_from_json(wh_json_get(json, "state_snapshot"));
  LIST(out.criteria, wh_json_get(json, "criteria"), wh_json_text);
  LIST(out.tool_results, wh_json_get(json, "tool_results"), wh_tool_result_from_json);
  LIST(out.gate_results, wh_json_get(json, "gate_results"), wh_gate_result_from_json);
  LIST(out.changed_files, wh_json_get(json, "changed_files"), wh_file_change_from_json);
  out.changed_file_count = wh_json_int(wh_json_get(json, "changed_file_count"));
  out.max_turns = wh_json_int(wh_json_get(json, "max_turns"));
  out.reset_budget = wh_json_bool(wh_json_get(json, "reset_budget"));
  out.turns_used = wh_json_int(wh_json_get(json, "turns_used"));
  out.summary = wh_json_text(wh_json_get(json, "summary"));
  out.verdict = wh_json_text(wh_json_get(json, "verdict"));
  return out;
}

wh_grants wh_grants_from_json(wh_json *json) {
  wh_grants out = {.json = json};
  LIST(out.http, wh_json_get(json, "http"), wh_json_text);
  LIST(out.read, wh_json_get(json, "read"), wh_json_text);
  LIST(out.run, wh_json_get(json, "run"), wh_json_text);
  LIST(out.secrets, wh_json_get(json, "secrets"), wh_json_text);
  out.state = wh_json_bool(wh_json_get(json, "state"));
  out.model = wh_json_bool(wh_json_get(json, "model"));
  out.approve = wh_json_bool(wh_json_get(json, "approve"));
  out.rewrite = wh_json_bool(wh_json_get(json, "rewrite"));
  return out;
}

wh_identity wh_identity_from_json(wh_json *json) {
  wh_identity out = {.json = json};
  out.entry = wh_json_text(wh_json_get(json, "entry"));
  out.source = wh_json_text(wh_json_get(json, "source"));
  out.grant = wh_grants_from_json(wh_json_get(json, "grant"));
  LIST(out.events, wh_json_get(json, "events"), wh_json_text);
  out.matcher = wh_json_text(wh_json_get(json, "matcher"));
  LIST(out.file_runs, wh_json_get(json, "file_runs"), wh_json_text);
  return out;
}

wh_http_response wh_http_response_from_json(wh_json *json) {
  wh_http_response out = {.json = json};
  out.status = wh_json_int(wh_json_get(json, "status"));
  out.headers = wh_json_get(json, "headers");
  out.body = wh_json_text(wh_json_get(json, "body"));
  return out;
}

wh_run_result wh_run_result_from_json(wh_json *json) {
  wh_run_result out = {.json = json};
  out.exit = wh_json_int(wh_json_get(json, "exit"));
  out.stdout_text = wh_json_text(wh_json_get(json, "stdout"));
  out.stderr_text = wh_json_text(wh_json_get(json, "stderr"));
  return out;
}

wh_file_access wh_file_access_from_json(wh_json *json) {
  wh_file_access out = {.json = json};
  out.path = wh_json_text(wh_json_get(json, "path"));
  out.written = wh_json_text(wh_json_get(json, "written"));
  out.use = wh_json_text(wh_json_get(json, "use"));
  out.op = wh_json_text(wh_json_get(json, "op"));
  out.tree = wh_json_bool(wh_json_get(json, "tree"));
  out.to = wh_json_text(wh_json_get(json, "to"));
  return out;
}

wh_program wh_program_from_json(wh_json *json) {
  wh_program out = {.json = json};
  out.name = wh_json_text(wh_json_get(json, "name"));
  LIST(out.args, wh_json_get(json, "args"), wh_json_text);
  out.dir = wh_json_text(wh_json_get(json, "dir"));
  LIST(out.redirects, wh_json_get(json, "redirects"), wh_file_access_from_json);
  LIST(out.files, wh_json_get(json, "files"), wh_file_access_from_json);
  out.stdin = wh_json_text(wh_json_get(json, "stdin"));
  LIST(out.env, wh_json_get(json, "env"), wh_json_text);
  LIST(out.git_config, wh_json_get(json, "git_config"), wh_json_text);
  out.branch = wh_json_text(wh_json_get(json, "branch"));
  out.machine = wh_json_text(wh_json_get(json, "machine"));
  out.wrapper = wh_json_bool(wh_json_get(json, "wrapper"));
  out.runs_download = wh_json_bool(wh_json_get(json, "runs_download"));
  out.shows_credential = wh_json_bool(wh_json_get(json, "shows_credential"));
  return out;
}
