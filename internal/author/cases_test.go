package author_test

import (
	"bufio"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const soundCase = `[[case]]
name = "ls"
event.hook_event_name = "PreToolUse"
event.tool_name = "Bash"
event.tool_input.command = "ls"
expect.decision = "pass"
`

func TestAMalformedCaseStopsTheRunAndNamesItsLine(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module("{}", "")))
	for _, slip := range []struct{ old, written, want string }{
		{"[[case]]", "[[cases]]", `:1: unknown key "cases": did you mean "case"?`},
		{"[[case]]", "[case]", ":1: case must be a list"},
		{soundCase, "# nothing yet", ": the file has no cases"},
		{soundCase, soundCase + soundCase, ":8: each case needs a name of its own"},
		{`name = "ls"`, "", ":1: each case needs a name"},
		{`name = "ls"`, `name = "ls`, ":2: not valid TOML"},
		{`expect.decision = "pass"`, "", ":1: the case expects nothing"},
		{`expect.decision = "pass"`, "expect = {}", ":6: the case expects nothing"},
		{`expect.decision = "pass"`, `expect.reason_contains = ""`, ":6: the case expects nothing"},
		{`expect.decision = "pass"`, "expect.hooks = {}", ":6: expect.hooks is empty"},
		{"expect.", "expected.", `did you mean "expect"?`},
		{"decision", "decison", `did you mean "decision"?`},
		{"decision", "Decision", `did you mean "decision"?`},
		{`"pass"`, `"passs"`, `:6: unknown decision "passs"`},
		{`decision = "pass"`, `failure = "panic"`, `:6: unknown failure "panic": use one of timeout`},
		{`"PreToolUse"`, `"PreTool"`, `:3: unknown event "PreTool"`},
		{`event.hook_event_name = "PreToolUse"`, "", "an event needs a name"},
		{`event.tool_name = "Bash"`, "", "the event needs a tool"},
		{`"Bash"`, "5", "event.tool_name cannot be a number"},
		{"tool_input", "tool_inptu", `:5: unknown PreToolUse field "tool_inptu": did you mean "tool_input"?`},
		{"command", "comand", ":5: a Bash call has tool_input.command"},
		{".command", "", ":5: tool_input must be a table"},
		{"expect", "before = ['{\"a\":']\nexpect", ":6: the text is not JSON"},
		{"expect", "before = [{ hook_event_name = 'PreLLMCall', usage.totl = 1 }]\nexpect", `:6: the event has an unknown field "totl"`},
		{"expect", "replies = [{ op = 'htp', ok = 1 }]\nexpect", `:6: unknown op "htp"`},
		{"expect", "replies = [{ op = 'http', ok = { staus = 500 } }]\nexpect", ":6: this call's result has the form"},
		{"expect", "replies = [{ op = 'read' }]\nexpect", ":6: a reply needs exactly one of"},
		{"expect", "replies = [{ op = 'read', pth = 'a', ok = '' }]\nexpect", `did you mean "path"?`},
	} {
		u.write("tests/a-sound.toml", soundCase)
		u.write("tests/cases.toml", strings.Replace(soundCase, slip.old, slip.written, 1))
		out := u.agent(2, "test", "hook.wasm")
		assert.Contains(t, out, slip.want)
		assert.Regexp(t, `^agent: tests.cases.toml.*\n$`, out, "one line, and no case has run")
	}
}

func TestNoCasesIsNoPass(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module("{}", "")))
	assert.Contains(t, u.agent(2, "test", "hook.wasm"), "there are no cases at tests")
	u.write("tests/cases.json", "[]")
	assert.Contains(t, u.agent(2, "test", "hook.wasm"), "there are no cases in tests")
}

func TestCasesAsPeopleSaveThem(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module(`{"reason":"a\nb","decision":"block"}`, "")))
	clean := strings.Replace(soundCase, `decision = "pass"`, "reason = '''\na\nb'''", 1)
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	u.write("tests/crlf.toml", windows)
	u.write("tests/bom.toml", "\ufeff"+clean)
	u.write("tests/utf16.toml", wide)
	u.write("tests/._bom.toml", "\x00\x05\x16\x07")
	assert.Contains(t, u.agent(0, "test", "hook.wasm"), "3 passed, 0 failed")
}

func TestWatchRunsAgainAfterEachChangeAndOutlivesErrors(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module("{}", "")))
	u.write("tests/cases.toml", soundCase)
	cmd := u.Command("test", "hook.wasm", "--watch", "--junit", "tests/report.xml")
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	stuck := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	defer stuck.Reset(0)
	lines := bufio.NewScanner(pipe)
	await := func(want string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), want) {
				return
			}
		}
		require.FailNow(t, "the output ended", "before %q", want)
	}

	await("1 passed, 0 failed")
	u.write("hook.wasm", string(module(`{"decision":"block"}`, "")))
	await("0 passed, 1 failed")
	u.write("tests/cases.toml", "[[case")
	await("not valid TOML")
	u.write("tests/cases.toml", strings.Replace(soundCase, "pass", "block", 1))
	await("1 passed, 0 failed")
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.NoError(t, cmd.Wait())
}

func TestOtherTOMLUnderTestsIsNotTakenForCases(t *testing.T) {
	u := startUser(t)
	u.write("hook.wasm", string(module("{}", "")))
	for name, text := range map[string]string{
		"fixtures/pyproject.toml": "[project]\nname = 'showcase'\n[[tool.mypy.overrides]]\ncase = 'lower'\n",
		"fixtures/broken.toml":    "[project\n",
		"fixtures/empty.toml":     "",
		"fixtures/latin1.toml":    "name = 'caf\xe9'\n",
		"Cargo.toml":              "[package]\nname = 'a'\n[[bin]]\nname = 'b'\n",
		"policy.toml":             "[[hook]]\nmodule = 'builtin:guard'\nwhen.hook_event_name = 'Stop'\n",
	} {
		u.write("tests/"+name, text)
	}
	assert.Contains(t, u.agent(2, "test", "hook.wasm"), "there are no cases in tests")
	u.write("tests/fixtures/deep/more.toml", soundCase)
	assert.Contains(t, u.agent(0, "test", "hook.wasm"), "1 passed, 0 failed")
	assert.Contains(t, u.agent(2, "test", "hook.wasm", "tests/Cargo.toml"), "unknown key", "a file that is named is read")

	for _, slip := range [][2]string{
		{"[[case]]", "[[csae]]"}, {"[[case]]", "[[test]]"}, {"[[case]]", "[[case"}, {"[[case]]", ""}, {"expect", "exepct"},
		{soundCase, "[[cases]]\nname = 'a'"}, {`"ls"`, "'caf\xe9'"}, {"\n", "\r"},
	} {
		u.write("tests/fixtures/slip.toml", strings.ReplaceAll(soundCase, slip[0], slip[1]))
		assert.Contains(t, u.agent(2, "test", "hook.wasm"), "slip.toml", slip)
	}
}

func TestAReportHoldsNoSecret(t *testing.T) {
	u := startUser(t)
	token := "ghp_" + strings.Repeat("a1B2c3", 6)
	reason := strings.Repeat("x ", 90) + token // cut short, the token would not be recognised
	u.write("hook.wasm", string(module(`{"decision":"block","reason":"`+reason+`"}`, "")))
	u.write("tests/cases.toml", soundCase+"expect.reason = '"+strings.Replace(reason, "a1", "z9", 1)+"'\n")
	out := u.agent(1, "test", "hook.wasm", "--junit", "report.xml")
	assert.NotContains(t, out+u.Read("report.xml"), "ghp_")
	assert.Contains(t, out, "differs only in a masked secret")
}
