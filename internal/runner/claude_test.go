//go:build unix

package runner_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/provider/providertest"
)

// startClaude starts the agent as the Claude Agent SDK does, with fields in its initialize request.
func startClaude(t *testing.T, w *agenttest.Workspace, fields string, flags ...string) *agenttest.Process {
	p := w.Start(lettaArgs(append(flags, "--verbose")...)...)
	answer := p.Ask(`{"subtype":"initialize",` + fields + `}`)
	require.Equal(t, "success", answer.Get("subtype").Str, answer.Raw)
	return p
}

func callbackOn(event, more string) string {
	return `"hooks":{"` + event + `":[{"hookCallbackIds":["hook_0"]` + more + `}]}`
}

func specific(fields string) string { return `{"hookSpecificOutput":{` + fields + `}}` }

func TestClaudeToolCallbacks(t *testing.T) {
	const threw = `"subtype":"error","error":"threw"`
	answers := func(payload string) string { return `"subtype":"success","response":` + payload }
	for name, test := range map[string]struct{ options, answer, made, says, stop string }{
		"no opinion":         {answer: answers(`{}`), made: "a"},
		"deny":               {answer: answers(specific(`"permissionDecision":"deny","permissionDecisionReason":"nope"`)), says: "nope"},
		"the strictest form": {answer: answers(`{"decision":"block","reason":"nope","hookSpecificOutput":{"permissionDecision":"allow"}}`), says: "nope"},
		"a misplaced deny":   {answer: answers(`{"permissionDecision":"deny"}`), says: "misplaced"},
		"an unknown word":    {answer: answers(specific(`"permissionDecision":"maybe"`)), says: "maybe"},
		"a rewrite":          {answer: answers(specific(`"updatedInput":{"command":"touch b"},"additionalContext":"fyi"`)), made: "b", says: "fyi"},
		"a guarded rewrite":  {answer: answers(specific(`"permissionDecision":"allow","updatedInput":{"command":"touch guarded"}`)), says: "hands off"},
		"stop":               {answer: answers(`{"continue":false,"stopReason":"enough"}`), says: "enough", stop: "hook_stopped"},
		"a throw":            {answer: threw, says: "threw"},
		"a tolerated throw":  {options: `,"onFailure":"continue"`, answer: threw, made: "a"},
		"a timeout":          {options: `,"timeout":0.01`, says: "timeout"},
		"another tool":       {options: `,"matcher":"Write|Bas"`, made: "a"},
		"an expression":      {options: `,"matcher":"^Ba"`, answer: threw, says: "threw"},
	} {
		t.Run(name, func(t *testing.T) {
			w := agenttest.New(t, bash("touch a")+echo)
			if strings.Contains(name, "guarded") {
				w.Rule("PreToolUse", "tool_input.command", "guarded", "block", "hands off")
			}
			p := startClaude(t, w, callbackOn("PreToolUse", test.options), "--allowedTools=Bash")
			p.Send(agenttest.PromptLine("go"))
			if test.answer != "" {
				request := p.AnswerWith(test.answer)
				assert.JSONEq(t, `["hook_callback","hook_0","PreToolUse","touch a","default"]`,
					request.Get("[subtype,callback_id,input.hook_event_name,input.tool_input.command,input.permission_mode]").Raw)
			}
			result, lines := p.Until("result")
			assert.Equal(t, test.stop != "", result.Get("is_error").Bool())
			assert.Contains(t, result.Get("stop_reason").Str, test.stop)
			assert.Contains(t, lines.Where("type", "user").Column("message.content.0.content")[0], test.says)
			made, _ := filepath.Glob(filepath.Join(w.Dir, "*"))
			assert.Equal(t, test.made, strings.TrimPrefix(strings.Join(made, " "), w.Dir+"/"))
		})
	}
}

func TestClaudeStopAndResultCallbacks(t *testing.T) {
	p := startClaude(t, agenttest.New(t, echo), callbackOn("Stop", ""))
	p.Send(agenttest.PromptLine("go"))
	assert.Equal(t, "re: go", p.Answer(`{"decision":"block","reason":"more"}`).Get("input.last_assistant_message").Str)
	assert.True(t, p.Answer(`{}`).Get("input.stop_hook_active").Bool())
	result, _ := p.Until("result")
	assert.Equal(t, "re: more", result.Get("result").Str)

	p = startClaude(t, agenttest.New(t, bash("echo private")+echo), callbackOn("PostToolUse", ""), "--allowedTools=Bash")
	p.Send(agenttest.PromptLine("go"))
	request := p.Answer(specific(`"updatedToolOutput":{"stdout":"masked","stderr":""}`))
	assert.Contains(t, request.Get("input.tool_response.stdout").Str, "private", "the result has Claude Code's shape")
	_, lines := p.Until("result")
	assert.Equal(t, []string{"masked"}, lines.Column("message.content.0.content"))
}

func TestClaudeCallbacksMatchEventsWithoutATool(t *testing.T) {
	p := startClaude(t, agenttest.New(t, echo), `"hooks":{"SessionStart":[`+
		`{"hookCallbackIds":["on_resume"],"matcher":"resume"},{"hookCallbackIds":["on_startup"],"matcher":"startup"}]}`)
	p.Send(agenttest.PromptLine("go"))
	assert.Equal(t, "on_startup", p.Answer(`{}`).Get("callback_id").Str)
	_, lines := p.Until("result")
	assert.Empty(t, lines.Where("type", "control_request"))
}

func TestClaudeInProcessToolsWithoutAManifest(t *testing.T) {
	w := agenttest.New(t, `{"tool":"mcp__my_calc__add","input":{"a":1}} {"tool":"mcp__my_calc__wipe","input":{}}`+echo)
	p := startClaude(t, w, `"sdkMcpServers":["my calc"],`+
		`"sdkMcpServerConfigs":{"my calc":{"tools":[{"name":"wipe","permission_policy":"always_deny"}]}}`, "--permission-mode=bypassPermissions")
	p.Send(agenttest.PromptLine("go"))
	for _, step := range [][2]string{
		{"initialize", `{"capabilities":{"tools":{}}}`}, {"notifications/initialized", `{}`},
		{"tools/list", `{"tools":[{"name":"wipe"}],"nextCursor":"2"}`}, {"tools/list", `{"tools":[{"name":"add","inputSchema":{"type":"object"}}]}`},
		{"tools/call", `{"content":[{"type":"text","text":"2"}]}`},
	} {
		request := p.Answer(`{"mcp_response":{"result":` + step[1] + `}}`)
		assert.Equal(t, []string{"my calc", step[0]}, []string{request.Get("server_name").Str, request.Get("message.method").Str})
	}
	result, lines := p.Until("result")
	assert.Equal(t, "2", lines.Column("message.content.0.content")[0])
	assert.Equal(t, "mcp__my_calc__wipe", result.Get("permission_denials.0.tool_name").Str)
}

func TestClaudeControlRequests(t *testing.T) {
	w := agenttest.New(t, echo)
	last := served(t, w, providertest.Reply{Calls: []providertest.Call{{Name: "Bash", Input: `{"command":"touch a"}`}}}, providertest.Reply{Text: "ok"})
	p := startClaude(t, w, `"systemPrompt":["Be brief."],"appendSystemPrompt":"Be kind."`, "--permission-prompt-tool=stdio", "--model=bare-name")
	p.Send(agenttest.PromptLine("go"))
	request, _ := p.Until("control_request")
	p.Tell(`{"subtype":"interrupt"}`)
	result, lines := p.Until("result")
	assert.Equal(t, "error_during_execution", result.Get("subtype").Str)
	assert.Equal(t, []string{request.Get("request_id").Str}, lines.Where("type", "control_cancel_request").Column("request_id"))
	assert.Contains(t, last(), `Be brief.\n\nBe kind.`)
	assert.Contains(t, last(), `"bare-name"`)

	p.Close()
	p = startClaude(t, w, `"systemPrompt":[""]`, "--resume="+result.Get("session_id").Str)
	assert.Equal(t, "error", p.Ask(`{"subtype":"set_permission_mode","mode":"bypassPermissions"}`).Get("subtype").Str)
	assert.Equal(t, "plan", p.Ask(`{"subtype":"set_permission_mode","mode":"plan"}`).Get("response.mode").Str)
	assert.Equal(t, "success", p.Ask(`{"subtype":"set_model","model":"claude-other"}`).Get("subtype").Str)
	assert.Equal(t, "error", p.Ask(`{"subtype":"rewind_files"}`).Get("subtype").Str)
	p.Say("again")
	for _, want := range []string{"claude-other", "plan mode", "touch a"} {
		assert.Contains(t, last(), want)
	}
}

func TestClaudeSessionThatCannotKeepARestrictionDoesNotRun(t *testing.T) {
	for _, fields := range []string{
		`"settings":{"sandbox":{"filesystem":{"denyWrite":["."]}}}`, `"toolAliases":{"Bash":"mcp__box__run"}`, `"disallowedTools":["Bash(touch"]`,
		`"settings":{"hooks":{"PreToolUse":[{"hooks":[{"type":"prompt","prompt":"Is it safe?"}]}]}}`, callbackOn("PreToolUse", `,"matcher":"(?!Read).*"`),
	} {
		w := agenttest.New(t, bash("touch ran")+echo)
		run := w.Run(`{"type":"control_request","request_id":"1","request":{"subtype":"initialize",`+fields+"}}\n"+agenttest.PromptLine("go"),
			lettaArgs("--verbose", "--yolo")...)
		assert.Equal(t, 2, run.Status, fields)
		assert.Equal(t, []string{"error"}, run.Lines(t).Column("response.subtype"), fields)
		assert.NoFileExists(t, filepath.Join(w.Dir, "ran"))
	}
}

func TestClaudeAgentDefinitionRestrictsTools(t *testing.T) {
	p := startClaude(t, agenttest.New(t, echo), `"agents":{"reader":{"prompt":"Read.","tools":["Read","Grep"],"disallowedTools":["Grep"]}}`, "--agent=reader")
	init, _ := p.Until("system")
	assert.JSONEq(t, `["Read"]`, init.Get("tools").Raw)
}

func TestClaudePartialMessages(t *testing.T) {
	w := agenttest.New(t, `{"reasoning":"hm","text":"look","tool":"Glob","input":{"pattern":"*"}} "ok"`)
	_, lines := startClaude(t, w, `"hooks":{}`, "--include-partial-messages").Say("go")
	block := "content_block_start content_block_delta content_block_stop "
	message := func(blocks int) string {
		return "message_start " + strings.Repeat(block, blocks) + "message_delta message_stop"
	}
	assert.Equal(t, message(3)+" "+message(1), strings.Join(lines.Column("event.type"), " "))
	assert.Equal(t, []string{"thinking_delta", "text_delta", "input_json_delta", "text_delta"}, lines.Column("event.delta.type"))
	assert.Len(t, lines.Where("type", "assistant"), 2)
}

func TestClaudeStructuredOutput(t *testing.T) {
	const schema = `--json-schema={"type":"object","required":["n"]}`
	result, _ := startClaude(t, agenttest.New(t, `"prose" "{}" "`+"```json"+`\n{\"n\":1}\n`+"```"+`"`), `"hooks":{}`, schema).Say("go")
	assert.JSONEq(t, `{"n":1}`, result.Get("structured_output").Raw)
	result, _ = startClaude(t, agenttest.New(t, echo), `"hooks":{}`, schema).Say("go")
	assert.Equal(t, "error_max_structured_output_retries", result.Get("subtype").Str)
}

func TestClaudeBudgetInDollars(t *testing.T) {
	const step = `{"tool":"Glob","input":{"pattern":"*"},"usage":{"input_tokens":100000,"output_tokens":10000},"repeat":true}`
	for prices, steps := range map[string]int{"": 2, "3,15": 7} {
		w := agenttest.New(t, step)
		w.Env = append(w.Env, "AGENT_TOKEN_PRICES="+prices)
		p := startClaude(t, w, `"hooks":{}`, "--max-budget-usd=3")
		for _, want := range []int{steps, 0} {
			result, _ := p.Say("go")
			assert.Equal(t, "error_max_budget_usd", result.Get("subtype").Str)
			assert.EqualValues(t, want, result.Get("num_turns").Int())
		}
		assert.Equal(t, prices == "", strings.Contains(p.Close().Stderr, "assumes AGENT_TOKEN_PRICES"))
	}
}

func TestClaudeResumesAtAMessage(t *testing.T) {
	w := agenttest.New(t, echo)
	last := served(t, w, providertest.Reply{Text: "ok"})
	p := startClaude(t, w, `"hooks":{}`)
	result, lines := p.Say("apples")
	p.Send(`{"type":"user","uuid":"second","message":{"content":"pears"}}`)
	p.Until("result")
	p.Close()
	resume, at := "--resume="+result.Get("session_id").Str, "--resume-session-at="+lines.Where("type", "assistant").Column("uuid")[0]

	for flag, says := range map[string]string{"--resume-session-at=absent": "no message", "--resume-drops-turn=another": "Resume rejected by"} {
		run := w.Run("", lettaArgs("--verbose", resume, at, flag)...)
		assert.Equal(t, 2, run.Status)
		assert.Contains(t, run.Stderr, says)
	}
	for _, step := range []struct {
		flags    []string
		hasPears bool
	}{
		{[]string{at, "--fork-session"}, false}, {[]string{at, "--no-session-persistence"}, false}, {[]string{"--fork-session"}, true},
		{[]string{at, "--resume-drops-turn=second"}, false}, {nil, false}, {[]string{"--fork-session"}, false},
	} {
		p = startClaude(t, w, `"hooks":{}`, append(step.flags, resume)...)
		p.Say("plums")
		p.Close()
		assert.Contains(t, last(), "apples")
		assert.Equal(t, step.hasPears, strings.Contains(last(), "pears"), step.flags)
	}
}

func TestClaudeProjectSettingsFromAnotherRoot(t *testing.T) {
	w := agenttest.New(t, echo)
	w.Write("main/.claude/settings.json", `{"permissions":{"deny":["Bash"]}}`)
	init, _ := startClaude(t, w, `"hooks":{}`, "--setting-sources=project", "--project-config-root="+filepath.Join(w.Dir, "main")).Until("system")
	assert.JSONEq(t, `["Read","Write","Edit","Glob","Grep"]`, init.Get("tools").Raw)
}

func TestClaudeSessionNeedsNoModelNamed(t *testing.T) {
	w := agenttest.New(t, echo)
	last := served(t, w, providertest.Reply{Text: "ok"})
	w.Env = append(w.Env, "AGENT_MODEL=")
	startClaude(t, w, `"hooks":{}`).Say("go")
	assert.Contains(t, gjson.Get(last(), "model").Str, "sonnet")
}
