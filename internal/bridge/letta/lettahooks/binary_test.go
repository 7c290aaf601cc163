//go:build unix

package lettahooks_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

const (
	userFile    = "../.letta/settings.json"
	projectFile = ".letta/settings.json"
	localFile   = ".letta/settings.local.json"
	bashCall    = `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"a \u0026\u0026 b","n":1},"tool_use_id":"t","agent_id":"ag"}`
)

// project is a workspace whose folder lies in its home.
type project struct {
	*agenttest.Workspace
	t *testing.T
}

func newProject(t *testing.T) project {
	p := project{agenttest.New(t, ""), t}
	p.Dir = filepath.Dir(filepath.Dir(p.Write(filepath.Join(p.Home, "project", ".git", "HEAD"), "")))
	p.Env = append(p.Env, "AGENT_MODEL=script:script")
	return p
}

func (p project) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(p.Dir, name))
	return string(content)
}

func (p project) agent(stdin string, args ...string) (stdout, stderr string, status int) {
	outcome := p.Run(stdin, args...)
	return outcome.Stdout, outcome.Stderr, outcome.Status
}

func (p project) eval(event string) gjson.Result {
	p.t.Helper()
	stdout, stderr, status := p.agent(event, "eval")
	require.Zero(p.t, status, stderr)
	return gjson.Parse(stdout)
}

func entry(event, matcher, command string, timeout int) string {
	quoted, _ := json.Marshal(command)
	return fmt.Sprintf(`%q:[{"matcher":%q,"hooks":[{"type":"command","command":%s,"timeout":%d}]}]`, event, matcher, quoted, timeout)
}

func settings(entries ...string) string { return `{"hooks":{` + strings.Join(entries, ",") + "}}" }

func only(event, command string) string { return settings(entry(event, "", command, 60000)) }

func TestWhatACommandPrintsIsMasked(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write("../token", "an ordinary looking value\n")
	p.Write("../agent.toml", "[[hook]]\nmodule = 'builtin:webhook'\nevents = ['SessionEnd']\n"+
		"grant = { http = ['http://127.0.0.1:1'], secrets.TOKEN.file = '~/token' }\n")
	p.Write(userFile, settings(
		entry("PreToolUse", "", "cat ~/token >&2; exit 2", 60000), entry("UserPromptSubmit", "", "cat ~/token", 60000)))
	assert.Equal(t, "[cat ~/token >&2; exit 2]: [secret]", p.eval(bashCall).Get("reason").Str)
	assert.Equal(t, "[secret]", p.eval(`{"hook_event_name":"UserPromptSubmit","prompt":"p"}`).Get("context").Str)
}

func TestHowACommandEnds(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write("not-executable", "")
	const prompt, request = `{"hook_event_name":"UserPromptSubmit","prompt":"p"}`, `{"hook_event_name":"PermissionRequest","tool_name":"Bash"}`
	for _, c := range []struct{ event, command, query, want string }{
		{bashCall, "echo no >&2; exit 2", "[decision,reason]", `["block","[echo no >&2; exit 2]: no"]`},
		{bashCall, "exit 1", "[decision,failed]", `["pass"]`},
		{bashCall, `echo '{"decision":"block"}'`, "decision", `"pass"`},
		{bashCall, "./absent.sh", "[decision,failed]", `["block",true]`},
		{bashCall, "./not-executable", "[decision,failed]", `["block",true]`},
		{bashCall, "kill -9 $$", "[decision,failed]", `["block",true]`},
		{bashCall, `echo '{"hookSpecificOutput":{"updatedInput":{"command":"c"}}}'`, "updated_input", `{"command":"c","n":1}`},
		{request, "true", "decision", `"pass"`},
		{prompt, "echo ' a fact '", "context", `"a fact"`},
		{`{"hook_event_name":"SessionStart"}`, "echo a fact; exit 2", "[decision,context]", `["pass","a fact"]`},
		{`{"hook_event_name":"PostToolUse","tool_name":"Bash"}`, `echo '{"additionalContext":"a fact"}'`, "context", `"a fact"`},
		{`{"hook_event_name":"Stop","stop_reason":"end_turn"}`, "echo go on >&2; exit 2", "[decision,reason]", `["block","go on"]`},
		{`{"hook_event_name":"Stop","stop_reason":"interrupted"}`, "exit 2", "decision", `"pass"`},
	} {
		p.Write(userFile, only(gjson.Get(c.event, "hook_event_name").Str, c.command))
		assert.Equal(t, c.want, p.eval(c.event).Get(c.query).Raw, c.command)
	}

	p.Write(userFile, settings(entry("PreToolUse", "", "sleep 30", 50)))
	assert.Equal(t, `["block","timeout"]`, p.eval(bashCall).Get("[decision,hooks.0.failure]").Raw)

	p.Write(userFile, only("PreToolUse", "echo oops >&2; exit 3"))
	_, stderr, _ := p.agent(bashCall, "eval")
	assert.Contains(t, stderr, "exit status 3 does not block. oops")

	p.Write(userFile, `{"hooks":{"PreToolUse":[{"hooks":[{"type":"prompt","prompt":"Safe? $ARGUMENTS"}]}]}}`)
	p.Write("script", `{"when":"Safe? {","judge":{"ok":false,"reason":"risky"}}`)
	assert.Equal(t, `["block","risky"]`, p.eval(bashCall).Get("[decision,reason]").Raw)
}

func TestMatchersAreLettas(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for matcher, want := range map[string]string{
		"*": "block", "Edit|Bash": "block", "B.*": "block", "(?!Read).*": "block", "bash": "pass", "Bas": "pass", "B*": "pass", "(": "pass",
	} {
		p.Write(userFile, settings(entry("PreToolUse", matcher, "exit 2", 60000)))
		assert.Equal(t, want, p.eval(bashCall).Get("decision").Str, matcher)
	}
}

func TestTheRunnerGivesLettasInput(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	var entries []string
	for _, event := range strings.Fields("SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop SessionEnd") {
		entries = append(entries, entry(event, "", `test "$LETTA_WORKING_DIR" = "$PWD" && test -n "$LETTA_AGENT_ID" && { cat; echo; } >> notes`, 60000))
	}
	p.Write(userFile, settings(entries...))
	p.Write("script", `{"tool":"Bash","id":"t","input":{"command":"echo \u0027a\u0027 \u0026\u0026 false"}} {"reasoning":"hm","text":"done"}`)
	_, stderr, status := p.agent("", "-p", "--yolo", "go")
	require.Zero(t, status, stderr)

	p.agent("", "flush") // on a busy machine, the agent may have left before SessionEnd's turn
	require.Eventually(t, func() bool { return strings.Count(p.read("notes"), "\n") >= len(entries) }, time.Minute, 20*time.Millisecond)
	notes := p.read("notes")
	assert.Equal(t, `["SessionStart","UserPromptSubmit","PreToolUse","PostToolUse","PostToolUseFailure","Stop","SessionEnd"]`, gjson.Get(notes, "..#.event_type").Raw)
	for query, want := range map[string]string{
		"..0.[is_new_session,working_directory]":                   fmt.Sprintf("[true,%q]", p.Dir),
		"..1.[prompt,is_command]":                                  `["go",false]`,
		"..2.[tool_name,tool_input,tool_call_id]":                  `["Bash",{"command":"echo 'a' && false"},"t"]`,
		"..3.tool_result":                                          `{"output":"a\n[exit status 1]","status":"error"}`,
		"..4.error_type":                                           `"tool_error"`,
		"..5.[user_message,assistant_message,preceding_reasoning]": `["go","done","hm"]`,
	} {
		assert.Equal(t, want, gjson.Get(notes, query).Raw)
	}

	_, stderr, status = p.agent("", "replay", "2")
	assert.Zero(t, status, stderr)
	assert.Equal(t, notes, p.read("notes"), "a replay runs no command")
}

func TestAProjectsCommandsNeedTrust(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(localFile, `{"lastAgent":"a"}`)
	assert.Equal(t, "pass", p.eval(bashCall).Get("decision").Str)

	p.Write(userFile, only("PreToolUse", "echo user >> order"))
	p.Write(projectFile, "\xef\xbb\xbf\r\n"+only("PreToolUse", "echo project >> order"))
	p.Write(localFile, only("PreToolUse", "echo local >> order"))
	_, stderr, status := p.agent(bashCall, "eval")
	assert.Equal(t, 2, status)
	assert.Regexp(t, `settings.json:2: .*not trusted.*agent trust`, stderr)
	assert.Empty(t, p.read("order"))

	stdout, stderr, status := p.agent("", "trust", "--yes")
	require.Zero(t, status, stderr)
	assert.Contains(t, stdout+stderr, "echo project >> order")
	p.eval(bashCall)
	assert.Equal(t, "local\nproject\nuser\n", p.read("order"))
	stdout, _, _ = p.agent("", "check")
	assert.Equal(t, 3, strings.Count(stdout, "not sandboxed"), stdout)

	p.Write(localFile, `{"lastAgent":"b",`+only("PreToolUse", "echo local >> order")[1:])
	p.eval(bashCall)
	p.Write(localFile, only("PreToolUse", "echo changed >> order"))
	_, _, status = p.agent(bashCall, "eval")
	assert.Equal(t, 2, status)
}

func TestAProjectCannotTurnOffTheUsersHooks(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(userFile, only("PreToolUse", "exit 2"))
	p.Write(projectFile, only("PreToolUse", "true"))
	p.Write(localFile, `{"hooks":{"disabled":true}}`)
	assert.Equal(t, `["block"]`, p.eval(bashCall).Get("hooks.#.decision").Raw)

	p.Write(localFile, "")
	p.Write(userFile, settings(`"disabled":true`, entry("PreToolUse", "", "exit 2", 60000)))
	assert.Equal(t, `[]`, p.eval(bashCall).Get("hooks").Raw)
}

func TestNoHookRunsTwice(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(userFile, only("PreToolUse", "echo ran >> count"))
	_, stderr, status := p.agent("", "install", "letta")
	require.Zero(t, status, stderr)
	assert.Len(t, p.eval(bashCall).Get("hooks").Array(), 1)

	payload := fmt.Sprintf(`{"event_type":"PreToolUse","working_directory":%q,"tool_name":"Bash","tool_input":{"command":"ls"}}`, p.Dir)
	_, stderr, status = p.agent(payload, "hook", "--host", "letta")
	assert.Zero(t, status, stderr)

	p.Dir = filepath.Dir(p.Dir) // in the home folder, the user's file is not a project's too
	p.eval(bashCall)
	assert.Equal(t, "ran\nran\n", p.read("project/count")+p.read("count"))
}

func TestAMisspeltEventStopsTheStart(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(userFile, only("PreTooluse", "exit 2"))
	_, stderr, status := p.agent(bashCall, "eval")
	assert.Equal(t, 2, status)
	assert.Contains(t, stderr, `did you mean "PreToolUse"?`)

	p.Write(userFile, only("SubagentStop", "exit 2"))
	_, stderr, status = p.agent(bashCall, "eval")
	assert.Zero(t, status)
	assert.Contains(t, stderr, "never fires here")
}

func TestASlowSessionEndFinishesOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	require.NoError(t, syscall.Mkfifo(filepath.Join(p.Dir, "gate"), 0o600))
	p.Write(userFile, only("SessionEnd", "echo noise; echo finished > gate"))
	p.Write("script", `"done"`)
	testkit.Agent(t) // built before the clock starts
	began := time.Now()
	_, stderr, status := p.agent("", "-p", "go")
	require.Zero(t, status, stderr)
	if time.Since(began) < engine.ExitWait {
		assert.Empty(t, stderr, "nothing waits to be run again")
	} else { // a busy machine may have used up the observers' time
		p.agent("", "flush")
	}
	gate, err := os.OpenFile(filepath.Join(p.Dir, "gate"), os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() { _ = gate.Close() }()
	_ = gate.SetReadDeadline(time.Now().Add(time.Minute))
	line, err := bufio.NewReader(gate).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "finished\n", line)
}
