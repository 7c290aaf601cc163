package bridge

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

const (
	hermesConsent = "start hermes in a terminal and accept them, or once with HERMES_ACCEPT_HOOKS=1"
	// hermesTurnEnd fires after every turn, whatever its name says.
	hermesTurnEnd = "on_session_end"
	// hermesFolder is where the tools work. The payload has the folder of Hermes's own process.
	hermesFolder = "TERMINAL_CWD"
)

var hermes = sync.OnceValue(func() *Host {
	return &Host{
		name: "hermes", title: "Hermes Agent", programs: []string{"hermes"}, eventKey: "hook_event_name", cwdKey: "cwd",
		events: []hostEvent{
			{name: "on_session_start", event: abi.SessionStart}, {name: "pre_llm_call", event: abi.UserPromptSubmit},
			{name: "pre_tool_call", event: abi.PreToolUse}, {name: "post_tool_call", event: abi.PostToolUse},
			{name: "pre_verify", event: abi.Stop}, {"post_llm_call", abi.Stop, stop.EndTurn},
			{hermesTurnEnd, abi.Stop, stop.Interrupted}, {name: "on_session_finalize", event: abi.SessionEnd},
			{name: "subagent_start", event: abi.SubagentStart}, {"subagent_stop", abi.SubagentStop, stop.EndTurn},
		},
		normalise: normaliseHermes, startVariable: hermesFolder, tools: hermesTools(), mcpName: hermesMCPName,
		read: readHermes, rule: ruleHermes, reply: replyHermes,
		silent: true, failuresAsResults: true, defaultTimeout: time.Minute,
		settings: settingsFormat{
			files: hostsettings.Hermes, unit: time.Second, maxTimeout: 5 * time.Minute, finish: finishHermes,
			step: "Hermes Agent skips a hook until you approve it, and again when it changes: " + hermesConsent + ".",
			managedSteps: []string{
				"Hermes Agent skips these entries until each user approves them, unless you add hooks_auto_accept: true " +
					"to the file, which approves users' own hooks too. HERMES_MANAGED_DIR moves the file.",
				"For these events, the file's hooks replace those in each user's config.yaml.",
			},
		},
		gaps: []string{
			"this host was written from its documents and source, and has not been run",
			"a tool's result cannot be replaced, and hooks cannot add to it: the model sees it unmasked",
			"a prompt cannot be withheld: if a hook blocks it, the model is told so and that turn's tools are refused",
			"Stop hooks can send a turn back only if it has edited code, and a subagent never",
			"a command without workdir runs where the last cd left it, which the event's cwd does not show",
			"its /goal fires no events, and HERMES_SAFE_MODE=1 turns hooks off",
		},
	}
})

// normaliseHermes lifts what Hermes has under extra.
func normaliseHermes(fields object) object {
	extra := fields.get("extra")
	for _, key := range []rename{
		{"user_message", "prompt"}, {"tool_call_id", "tool_use_id"}, {"result", "tool_response"},
		{"final_response", "last_assistant_message"}, {"assistant_response", "last_assistant_message"},
		{"child_summary", "last_assistant_message"}, {"model", "model"}, {"reason", "reason"},
		{"duration_ms", "duration_ms"},
	} {
		if value := extra.Get(key.theirs); value.Exists() {
			fields = fields.with(key.ours, value)
		}
	}
	if prompt := fields.get("prompt"); prompt.IsArray() { // one with images
		fields = fields.withText("prompt", contentText(prompt.Get("#.text")))
	}
	return fields.decoded("tool_response")
}

func hermesTools() map[string]tool {
	path := rename{"path", "file_path"}
	return map[string]tool{
		"terminal":   {name: "Bash", dir: "workdir", keys: []rename{{"background", "run_in_background"}}},
		"read_file":  {name: "Read", keys: []rename{path}},
		"write_file": {name: "Write", keys: []rename{path}},
		"patch": {split: func(input object) ([]call, error) {
			if input.get("mode").Str == "patch" {
				return patch("patch").translate(input)
			}
			return tool{name: "Edit", kept: "mode", keys: []rename{path}}.translate(input)
		}},
		"search_files": {split: func(input object) ([]call, error) {
			if input.get("target").Str == "files" {
				return tool{name: "Glob", kept: "target"}.translate(input)
			}
			return tool{name: "Grep", kept: "target", keys: []rename{{"file_glob", "glob"}}}.translate(input)
		}},
	}
}

func hermesMCPName(x *exchange, name string) string {
	if rest, is := strings.CutPrefix(name, "mcp_"); is {
		return mcpTool(rest, "_", x.mcpServers())
	}
	return ""
}

func readHermes(r *Request) {
	e, extra := &r.event, r.get("extra")
	r.child = e.SessionID
	if e.Name != abi.UserPromptSubmit {
		e.Prompt = ""
	}
	switch result := r.get("tool_response"); e.Name {
	case abi.SessionStart:
		e.Source = "startup"
	case abi.PostToolUse:
		status := extra.Get("status").Str
		r.skip = status == "blocked" // the tool did not run
		e.ToolResponse = contentText(result)
		if status == "error" || result.Get("exit_code").Int() != 0 {
			e.Error = cmp.Or(e.ToolResponse, extra.Get("error_message").Str)
			e.Name, e.ToolResponse = abi.PostToolUseFailure, ""
		}
	case abi.Stop:
		e.StopHookActive = extra.Get("attempt").Int() > 0
		if r.kind.name == hermesTurnEnd && !extra.Get("interrupted").Bool() {
			r.kind.ending = stop.Failed
			if extra.Get("completed").Bool() {
				r.kind.ending = stop.EndTurn
			}
		}
	case abi.SubagentStart, abi.SubagentStop:
		r.child = extra.Get("child_session_id").Str
		e.SubagentID, e.SubagentType = cmp.Or(extra.Get("child_subagent_id").Str, r.child), extra.Get("child_role").Str
	default:
	}
}

// ruleHermes makes up for what Hermes lacks. It takes context only with a prompt, and cannot refuse one.
func ruleHermes(ctx context.Context, x *exchange) (ruling, error) {
	if dir := x.getenv(hermesFolder); filepath.IsAbs(dir) {
		x.event.Cwd = dir
	}
	contextTopic, refusedTopic := "context-"+digest(x.event.SubagentID), "refused-"+digest(x.event.SubagentID)
	var refusal string
	if x.event.Name == abi.PreToolUse && x.load(ctx, x.Sessions, refusedTopic, &refusal) == nil && refusal != "" {
		return ruling{decision: abi.Block, reason: promptRefused + refusal}, nil
	}
	v, err := x.judge(ctx)
	switch x.event.Name {
	case abi.SessionStart, abi.SubagentStart:
		if v.context != "" {
			v = v.noting(x.save(ctx, x.Sessions, contextTopic, v.context))
		}
	case abi.UserPromptSubmit:
		v = v.withoutAsk()
		if fault := cmp.Or(err, ctx.Err()); fault != nil {
			v = ruling{decision: abi.Block, reason: prefix + fault.Error()}
		}
		if v.decision == abi.Block {
			return v.noting(x.save(context.WithoutCancel(ctx), x.Sessions, refusedTopic, v.reason)), err
		}
		takeNote[string](ctx, x, refusedTopic)
		v.context = lines(takeNote[string](ctx, x, contextTopic), v.context)
	default:
	}
	return v, err
}

const promptRefused = "A hook refused this turn's prompt. Do not act on it, and tell the user why: "

func replyHermes(r *Request, v ruling) Reply {
	// Some versions let a tool run that a hook wants approved.
	v = v.withoutAsk()
	if dropped, _ := r.changedArguments(v.input); v.input != nil && len(dropped) > 0 {
		v = r.cannotRewrite(v.input) // Hermes lays a rewrite over the old arguments
	}
	out := map[string]any{}
	_, replaced := v.replacement()
	switch event, blocked := r.kind.event, v.decision == abi.Block; {
	case event == abi.PreToolUse && blocked:
		out["action"], out["message"] = "block", v.refusal()
	case event == abi.PreToolUse && v.input != nil:
		out["action"], out["args"] = "modify", v.input
	case event == abi.Stop && blocked:
		out["action"], out["message"] = "continue", v.refusal()
	case event == abi.UserPromptSubmit && blocked:
		out["context"] = promptRefused + v.refusal()
	case event == abi.UserPromptSubmit && v.context != "":
		out["context"] = v.context
	case event == abi.PostToolUse && replaced:
		v.notice = lines(v.notice, prefix+"a hook withheld or masked a tool's result, which Hermes Agent cannot do.")
	}
	reply := jsonReply(out)
	reply.Stderr = v.noticeLine()
	// Hermes logs a warning for a hook that fails, and still reads its answer.
	if v.notice != "" && r.kind.event != abi.PreToolUse {
		reply.Exit = exitWarn
	}
	return reply
}

// finishHermes starts a shell of its own before a tool: even under fail_closed, Hermes lets the
// tool run if the hook was killed.
func finishHermes(entry *handler, event hostEvent, c command) (err error) {
	entry.Type, entry.HermesFailClosed = "", event.event == abi.PreToolUse
	if entry.HermesFailClosed && !c.windows {
		c.words = append(hostsettings.ExitTwoOnFailure(), c.words...)
	}
	entry.Command, err = c.posix()
	return err
}
