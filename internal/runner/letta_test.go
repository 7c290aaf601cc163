//go:build unix

package runner_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/jsonl"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/provider/providertest"
)

func lettaArgs(more ...string) []string {
	return append([]string{"--output-format", "stream-json", "--input-format", "stream-json"}, more...)
}

func TestLettaBlockedPromptLeavesNoTrace(t *testing.T) {
	w := agenttest.New(t, echo)
	last := served(t, w, providertest.Reply{Text: "ok"})
	w.Rule("UserPromptSubmit", "prompt", "swordfish", "block", "this requires_approval")
	p := w.Start(lettaArgs()...)
	result, lines := p.Say("the word is swordfish")
	assert.Equal(t, "prompt_blocked", result.Get("stop_reason").Str)
	assert.Contains(t, lines.Where("type", "error").Column("message")[0], "this requires approval", "reworded, or the SDK would send it again")
	assert.Len(t, lines.Where("message_type", "assistant_message"), 1)
	assert.NotContains(t, fmt.Sprint(lines), "swordfish")

	next, _ := p.Say("hello")
	assert.Equal(t, "success", next.Get("subtype").Str)
	assert.NotEqual(t, result.Get("run_ids.0").Str, next.Get("run_ids.0").Str)
	assert.NotContains(t, last()+p.Ask(`{"subtype":"list_messages"}`).Raw, "swordfish")
	end := p.Close()
	hint := "agent: a hook blocked the prompt. " + approval.ForPerson(agenttest.AllowID(end.Stderr)) + "\n"
	assert.Equal(t, agenttest.Outcome{Stderr: hint}, end)
}

func TestLettaBadLinesCostOnlyThemselves(t *testing.T) {
	long := strings.Repeat("x", jsonl.MaxLine)
	input := strings.Join([]string{
		"{oops", "[]", `{"type":"mystery"}`, "", long + "x",
		`{"message":{"content":"` + long + `"},"type":"user"}`, `{"type":"user"}`,
		`{"type":"control_request","request_id":"r","request":{"subtype":"dance"}}`,
		agenttest.PromptLine("one") + "\r", agenttest.PromptLine("two"),
	}, "\n")
	run := agenttest.New(t, echo).Run(input, lettaArgs()...)
	lines := run.Lines(t)
	assert.Zero(t, run.Status)
	assert.Len(t, lines.Where("type", "error"), 6)
	assert.Equal(t, []string{"", "", "re: one", "re: two"}, lines.Where("type", "result").Column("result"))
	assert.Equal(t, []string{"Unknown control request subtype: dance"}, lines.Column("response.error"))
}

func TestLettaApprovalsAndExternalTools(t *testing.T) {
	w := agenttest.New(t, bash("touch a")+bash("touch b")+`{"tool":"todo","input":{"item":"milk"}} {"tool":"todo","input":{"item":"knives"}}`+echo)
	w.Rule("PreToolUse", "tool_input.item", "knives", "block", "too sharp")
	observed := w.Observe("Notification", "PostToolUse")
	p := w.Start(lettaArgs("--allowedTools", "todo")...)
	registered := p.Ask(`{"subtype":"register_external_tools","tools":[{"name":"todo","parameters":{"type":"object"}},{"name":"bad name"}]}`)
	assert.EqualValues(t, 1, registered.Get("response.registered").Int())

	p.Send(agenttest.PromptLine("go"))
	request := p.Answer(`{"behavior":"deny","message":"no"}`)
	assert.JSONEq(t, `["can_use_tool","Bash","touch a"]`, request.Get("[subtype,tool_name,input.command]").Raw)
	p.Answer(`{"behavior":"allow","updatedInput":{"command":"touch c"}}`)
	request = p.AnswerWith(`"subtype":"external_tool_result","content":[{"type":"text","text":"added"}],"is_error":false`)
	assert.JSONEq(t, `["execute_external_tool","milk"]`, request.Get("[subtype,input.item]").Raw)
	_, lines := p.Until("result")
	assert.Equal(t, []string{"success", "error"}, lines.Column("status"))
	assert.Contains(t, lines.Column("tool_return")[1], "too sharp")
	p.Close()

	made, _ := filepath.Glob(filepath.Join(w.Dir, "*"))
	assert.Equal(t, []string{filepath.Join(w.Dir, "c")}, made)
	assert.Equal(t, []string{"permission_prompt", "permission_prompt"}, observed().Column("notification_type"))
	assert.Contains(t, observed().Column("tool_response"), "added")
}

func TestLettaIsNotAskedWhenItWouldSayYesToAnything(t *testing.T) {
	w := agenttest.New(t, bash("touch ran")+echo)
	w.Rule("PreToolUse", "tool_name", "Bash", "ask", "sure?")
	_, lines := w.Start(lettaArgs("--yolo")...).Say("go")
	assert.Contains(t, lines.Column("tool_return")[0], "nobody to ask")
}

func TestLettaInterrupt(t *testing.T) {
	w := agenttest.New(t, `{"text":"late","delay":"1h"}`+bash("touch ran")+echo)
	observed := w.Observe("Stop")
	p := w.Start(lettaArgs()...)
	p.Ask(`{"subtype":"interrupt"}`)
	p.Send(agenttest.PromptLine("slow"))
	// Once the prompt is in the history, the model has been called or is about to be.
	for !p.Ask(`{"subtype":"list_messages"}`).Get("response.messages.0").Exists() {
	}
	p.Tell(`{"subtype":"interrupt"}`)
	result, _ := p.Until("result")
	assert.Equal(t, "interrupted", result.Get("subtype").Str)
	assert.Empty(t, p.Close().Lines(t).Where("type", "result"))
	assert.Equal(t, []string{"interrupted"}, observed().Column("stop_reason"))
}

func TestLettaInterruptDuringAnApproval(t *testing.T) {
	w := agenttest.New(t, bash("touch ran")+echo)
	p := w.Start(lettaArgs()...)
	p.Send(agenttest.PromptLine("go"))
	request, _ := p.Until("control_request")
	p.Tell(`{"subtype":"interrupt"}`)
	result, _ := p.Until("result")
	assert.Equal(t, "interrupted", result.Get("subtype").Str)
	p.Send(`{"type":"control_response","response":{"subtype":"success","request_id":` + request.Get("request_id").Raw + `,"response":{"behavior":"allow"}}}`)
	result, _ = p.Say("next")
	assert.Equal(t, "re: next", result.Get("result").Str)
	assert.NoFileExists(t, filepath.Join(w.Dir, "ran"))
}

func TestLettaPartialMessagesAndImages(t *testing.T) {
	w := agenttest.New(t, echo)
	last := served(t, w, providertest.Reply{Reasoning: "a picture", Text: "it is a dot"})
	p := w.Start(lettaArgs("--include-partial-messages")...)
	p.Send(`{"type":"user","message":{"content":[{"type":"text","text":"what is it"},` +
		`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"iVBORw0K"}}]}}`)
	_, lines := p.Until("result")
	assert.Contains(t, last(), "iVBORw0K")
	assert.Empty(t, lines.Where("type", "message"))
	pieces := lines.Where("event.message_type", "assistant_message")
	assert.Greater(t, len(pieces), 1)
	assert.Equal(t, "it is a dot", strings.Join(pieces.Column("event.content"), ""))
	assert.Len(t, slices.Compact(pieces.Column("uuid")), 1)
	assert.Equal(t, "a picture", strings.Join(lines.Column("event.reasoning"), ""))
}

func TestLettaHistoryPages(t *testing.T) {
	p := agenttest.New(t, `{"text":"first","tool":"Glob","input":{"pattern":"*"}}`+echo).Start(lettaArgs()...)
	p.Say("one")
	p.Say("two")
	all := agenttest.Lines(p.Ask(`{"subtype":"list_messages","order":"asc"}`).Get("response.messages").Array())
	assert.Equal(t, []string{"one", "first", "re: one", "two", "re: two"}, all.Column("content"))
	require.Len(t, all, 9)

	for limit := 1; limit <= 4; limit++ {
		var older, newer []string
		for before, more := `""`, true; more; {
			page := p.Ask(fmt.Sprintf(`{"subtype":"list_messages","limit":%d,"before":%s}`, limit, before)).Get("response")
			older = append(older, agenttest.Lines(page.Get("messages").Array()).Column("id")...)
			before, more = page.Get("next_before").Raw, page.Get("has_more").Bool()
		}
		for after, more := "", true; more; after = newer[len(newer)-1] {
			page := p.Ask(fmt.Sprintf(`{"subtype":"list_messages","order":"asc","limit":%d,"after":%q}`, limit, after)).Get("response")
			newer, more = append(newer, agenttest.Lines(page.Get("messages").Array()).Column("id")...), page.Get("has_more").Bool()
		}
		slices.Reverse(older)
		assert.Equal(t, all.Column("id"), older)
		assert.Equal(t, all.Column("id"), newer)
	}
	for _, bad := range []string{`"before":"nonsense"`, `"limit":-1`, `"conversation_id":"conv-absent"`} {
		assert.Equal(t, "error", p.Ask(`{"subtype":"list_messages",`+bad+`}`).Get("subtype").Str)
	}
	state := p.Ask(`{"subtype":"bootstrap_session_state","limit":1}`).Get("response")
	assert.JSONEq(t, `[false,true,"re: two",6]`, state.Get("[has_pending_approval,has_more,messages.0.content,tools.#]").Raw)
}

func TestLettaAgentRemembersHowItWasMade(t *testing.T) {
	w := agenttest.New(t, echo)
	last := served(t, w, providertest.Reply{Text: "ok"})
	run := w.Run("", lettaArgs("--new-agent", "-m", "anthropic/chosen", "--system-custom", "Be brief.", "--system-append", "Be kind.",
		"--block-value", "persona=A pirate", "--memory-blocks", `[{"label":"ship","value":"The Gull"},{"blockId":"b"}]`,
		"--embedding", "e", "--system", "default", "--init-blocks", "", "--memfs", "--no-memfs", "--memfs-startup", "skip", "--tags", "a,b",
		"--reflection-trigger", "off", "--reflection-behavior", "reminder", "--reflection-step-count", "5", "--no-skills",
		"--skill-sources", "project", "--no-system-info-reminder", "--allowedTools", "", "--disallowedTools", "TodoWrite")...)
	require.Zero(t, run.Status, run.Stderr)
	assert.Equal(t, 1, strings.Count(run.Stderr, "\n"))
	assert.Contains(t, run.Stderr, "--memfs, --embedding")
	init := run.Lines(t)[0]

	p := w.Start(lettaArgs("--conversation", init.Get("conversation_id").Str)...)
	result, _ := p.Say("ahoy")
	assert.Equal(t, init.Get("agent_id").Str, result.Get("agent_id").Str)
	for _, want := range []string{`"chosen"`, "Be brief.", "Be kind.", "A pirate", "The Gull"} {
		assert.Contains(t, last(), want)
	}
}

func TestConversationResumesAfterAKillInAToolCall(t *testing.T) {
	w := agenttest.New(t, echo)
	// The command ends by itself once nobody reads its output.
	last := served(t, w, providertest.Reply{Calls: []providertest.Call{
		{Name: "Bash", Input: `{"command":"touch started; while echo; do sleep 0.05; done"}`}, {Name: "Glob", Input: `{"pattern":"*"}`},
	}}, providertest.Reply{Text: "back"})
	observed := w.Observe("SessionStart")
	p := w.Start(lettaArgs("--yolo", "--conversation", "conv-1")...)
	p.Send(agenttest.PromptLine("start the job"))
	waitForFile(t, w, "started")
	require.NoError(t, p.Process.Signal(os.Kill))
	p.Exit()

	p = w.Start(lettaArgs("--yolo", "--conversation", "conv-1")...)
	result, _ := p.Say("are you there")
	assert.Equal(t, "back", result.Get("result").Str)
	assert.Contains(t, last(), "start the job")
	assert.Equal(t, 2, strings.Count(last(), "The call was interrupted"))
	p.Close()
	assert.Equal(t, []string{"startup", "resume"}, observed().Column("source"))
}

func TestLettaResumeNeedsAnIDThatExists(t *testing.T) {
	const made = "6f1b1f0e-8a3c-4b57-9d0e-3c5a2f1e7b44"
	w := agenttest.New(t, echo)
	for _, flags := range []string{
		"--conversation conv-" + made, "--conversation default --agent agent-" + made,
		"--strict-resume --conversation conv-typo", "--strict-resume --conversation default --agent typo",
	} {
		run := w.Run(agenttest.PromptLine("go"), lettaArgs(strings.Fields(flags)...)...)
		assert.Equal(t, 2, run.Status, flags)
		assert.Contains(t, run.Stderr, "to resume: check the id")
	}

	assert.Contains(t, w.Run("", lettaArgs("--conversation=conv-mine")...).Stderr, "starts with no history")
	agent := w.Run("", lettaArgs("--new-agent")...).Lines(t)[0].Get("agent_id").Str
	for _, flags := range []string{"--conversation=conv-mine", "--conversation=default --agent=" + agent} {
		run := w.Run("", lettaArgs(strings.Fields("--strict-resume "+flags)...)...)
		assert.Zero(t, run.Status)
		assert.Empty(t, run.Stderr)
	}
}
