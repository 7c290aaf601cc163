//go:build unix

package wrap_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

const (
	initLine   = `{"type":"system", "subtype":"init","agent_id":"agent-1","conversation_id":"conv-1","model":"gpt-5.5","tools":[],"of_the_future":1}`
	interrupt  = `{"type":"control_request","request_id":"i","request":{"subtype":"interrupt"}}`
	noteInput  = `printf '%s\\n' \"$(cat)\" >> notes`
	resultLine = `{"type":"result","subtype":"success","result":"Hello", "num_turns":1,"run_ids":["run-1"],"usage":null}`
)

// end is one side of a conversation in lines.
type end struct {
	t   *testing.T
	in  *bufio.Reader
	out io.WriteCloser
}

func (e end) say(lines ...string) {
	for _, line := range lines {
		_, err := io.WriteString(e.out, line+"\n")
		require.NoError(e.t, err)
	}
}

func (e end) hear() string {
	e.t.Helper()
	line, err := e.in.ReadString('\n')
	require.NoError(e.t, err)
	return strings.TrimSuffix(line, "\n")
}

func (e end) expect(lines ...string) {
	e.t.Helper()
	for _, line := range lines {
		require.Equal(e.t, line, e.hear())
	}
}

// until returns the next message of a type.
func (e end) until(kind string) gjson.Result {
	e.t.Helper()
	for {
		if message := gjson.Parse(e.hear()); message.Get("type").Str == kind {
			return message
		}
	}
}

// relay is the built binary with the test at both of its ends. The wrapped command only joins its
// pipes to the test's, and leaves with the status in the file "status" when the test closes its side.
type relay struct {
	t        *testing.T
	cmd      *exec.Cmd
	sdk, cli end
}

func command(t *testing.T, hooks map[string]string, args ...string) *exec.Cmd {
	w := agenttest.New(t, "")
	w.Env = append(environ.Without(w.Env, "AGENT_MODEL"), "LETTA_CLI_PATH=launcher")
	var entries []string
	for event, command := range hooks {
		entries = append(entries, fmt.Sprintf(`%q:[{"hooks":[{"type":"command","command":"%s"}]}]`, event, command))
	}
	w.Write(filepath.Join(w.Home, ".letta", "settings.json"), `{"hooks":{`+strings.Join(entries, ",")+"}}")
	return w.Command(testkit.Agent(t), append([]string{"wrap"}, args...)...)
}

// start gives each of settings to agent wrap as a flag, or else as a variable.
func start(t *testing.T, hooks map[string]string, settings ...string) *relay {
	const script = `exec 3>to-test 4<from-test; env > env; exec 5<&0; cat <&5 >&3 2>/dev/null 4<&- & exec 3>&-; cat <&4; kill $! 2>/dev/null; exit $(cat status 2>/dev/null || echo 0)`
	pipe := func() (*os.File, *os.File) {
		read, write, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = read.Close(), write.Close() })
		require.NoError(t, read.SetReadDeadline(time.Now().Add(time.Minute)))
		return read, write
	}
	flags := slices.DeleteFunc(slices.Clone(settings), func(setting string) bool { return setting[0] != '-' })
	cmd := command(t, hooks, append(flags, "--", "sh", "-c", script)...)
	cmd.Env = append(cmd.Env, slices.DeleteFunc(settings, func(setting string) bool { return setting[0] == '-' })...)
	cmd.Stderr = t.Output()
	stdin, toStdin := pipe()
	fromStdout, stdout := pipe()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	toTest, fromTest := filepath.Join(cmd.Dir, "to-test"), filepath.Join(cmd.Dir, "from-test")
	require.NoError(t, syscall.Mkfifo(toTest, 0o600))
	require.NoError(t, syscall.Mkfifo(fromTest, 0o600))
	require.NoError(t, cmd.Start())
	require.NoError(t, stdout.Close())
	heard, err := os.Open(toTest)
	require.NoError(t, err)
	said, err := os.OpenFile(fromTest, os.O_WRONLY, 0)
	require.NoError(t, err)
	r := &relay{t, cmd, end{t, bufio.NewReader(fromStdout), toStdin}, end{t, bufio.NewReader(heard), said}}
	t.Cleanup(func() {
		_, _, _ = said.Close(), toStdin.Close(), heard.Close()
		_ = cmd.Wait()
	})
	r.cli.say(initLine)
	r.sdk.expect(initLine)
	return r
}

// finish closes the SDK's side, and checks that neither side hears more.
func (r *relay) finish() {
	r.t.Helper()
	_ = r.sdk.out.Close()
	rest, err := io.ReadAll(r.cli.in)
	require.NoError(r.t, err)
	assert.Empty(r.t, string(rest))
	require.NoError(r.t, r.cli.out.Close())
	rest, err = io.ReadAll(r.sdk.in)
	require.NoError(r.t, err)
	assert.Empty(r.t, string(rest))
	require.NoError(r.t, r.cmd.Wait())
}

func (r *relay) file(name string) string {
	content, err := os.ReadFile(filepath.Join(r.cmd.Dir, name))
	require.NoError(r.t, err)
	return string(content)
}

func prompt(text string) string {
	return fmt.Sprintf(`{"type":"user", "message":{"role":"user","content":%q},"extra":true}`, text)
}

func piece(kind, id, field, text string) string {
	return fmt.Sprintf(`{"type":"stream_event","event":{"message_type":"%s_message","id":%q,%q:%q}}`, kind, id, field, text)
}

func TestEverythingElsePassesUntouched(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{
		"SessionStart": noteInput, "UserPromptSubmit": noteInput, "Stop": noteInput, "SessionEnd": noteInput, "PreToolUse": noteInput,
	})
	request := `{"type":"control_request",  "request_id":"1","request":{"subtype":"list_messages"}}`
	r.sdk.say(request, prompt("hi <b>"))
	r.cli.expect(request, prompt("hi <b>"))
	turn := []string{
		"not JSON", piece("assistant", "a", "content", "Let me see"), piece("reasoning", "b", "reasoning", "Be "),
		piece("reasoning", "b", "reasoning", "kind"), piece("assistant", "b", "content", "Hel"), piece("assistant", "b", "content", "lo"),
		`{"type":"control_request","request_id":"p","request":{"subtype":"can_use_tool"}}`,
	}
	r.cli.say(turn...)
	r.sdk.expect(turn...)
	answer := `{"type":"control_response","response":{"request_id":"p"}}`
	r.sdk.say(answer)
	r.cli.expect(answer)
	r.cli.say(resultLine)
	r.sdk.expect(resultLine)
	r.finish()

	assert.Equal(t, `["SessionStart","UserPromptSubmit","Stop","SessionEnd"]`, gjson.Get(r.file("notes"), "..#.event_type").Raw)
	assert.Equal(t, `["hi <b>","Hello","Be kind","agent-1"]`,
		gjson.Get(r.file("notes"), "..2.[user_message,assistant_message,preceding_reasoning,agent_id]").Raw)
	assert.NotContains(t, r.file("env"), "LETTA_CLI_PATH")
}

func TestABlockedPromptNeverReachesTheCLI(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"UserPromptSubmit": `if grep -q secret; then echo no >&2; exit 2; fi; echo a fact`})
	r.sdk.say(prompt("a secret"))
	assert.Contains(t, r.sdk.until("error").Get("message").Str, "no")
	assert.Equal(t, `["error","prompt_blocked","conv-1"]`, r.sdk.until("result").Get("[subtype,stop_reason,conversation_id]").Raw)

	// Letta Code would read each of these as the secret.
	for _, line := range []string{
		"junk\r" + prompt("a secret"),
		`{"type":"other","type":"user","message":{"content":"a secret"}}`,
	} {
		r.sdk.say(line)
		assert.Contains(t, r.sdk.until("error").Get("message").Str, "skipped")
	}
	for _, line := range []string{`{"type":"user","message":{"content":"fine","content":"a secret"}}`, prompt(" ")} {
		r.sdk.say(line)
		assert.Contains(t, r.sdk.until("result").Get("error").Str, "was not sent")
	}
	r.sdk.say("{\"type\":\"other\",\"a\":\r{}\r,\"b\":\"\u2028\"}")
	r.cli.expect(`{"type":"other","a": {} ,"b":"\u2028"}`)

	r.sdk.say(`{"type":"user","message":{"content":[{"type":"image","source":{"type":"url"}}]}}`)
	assert.JSONEq(t, `[{"type":"image","source":{"type":"url"}},{"type":"text","text":"<system-reminder>\na fact\n</system-reminder>"}]`,
		gjson.Get(r.cli.hear(), "message.content").Raw)
	r.cli.say(resultLine)
	r.sdk.expect(resultLine)
	r.finish()
}

func TestAStopBlockContinuesTheTurnEvenAfterTheInputEnds(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"Stop": `grep -q 'active.:true' || { echo again >&2; exit 2; }`})
	r.sdk.say(prompt("one"))
	require.NoError(t, r.sdk.out.Close())
	r.cli.expect(prompt("one"))
	r.cli.say(resultLine)
	assert.Equal(t, "again", gjson.Get(r.cli.hear(), "message.content").Str)

	r.cli.say(`{"type":"control_request","request_id":"p","request":{"subtype":"can_use_tool"}}`)
	assert.Equal(t, "deny", gjson.Get(r.cli.hear(), "response.response.behavior").Str)
	r.cli.say(strings.NewReplacer("Hello", "Again", "run-1", "run-2").Replace(resultLine))
	assert.Equal(t, `["success","Again",2,["run-1","run-2"]]`, r.sdk.until("result").Get("[subtype,result,num_turns,run_ids]").Raw)
	r.finish()
}

func TestEndlessStopBlocksEndInOneFailure(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"Stop": "exit 2"})
	r.sdk.say(prompt("one"))
	for range 9 {
		r.cli.until("user")
		r.cli.say(resultLine)
	}
	assert.Equal(t, "stop_cap_reached", r.sdk.until("result").Get("stop_reason").Str)
	r.finish()
}

func TestFailuresAndOwnTurnsAreRelayedAsTheyAre(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"Stop": "exit 2"})
	r.sdk.say(prompt("one"), prompt("two"))
	r.cli.expect(prompt("one"))
	lines := []string{
		`{"type":"queue_item_enqueued","kind":"task_notification"}`, `{"type":"queue_batch_dequeued"}`, resultLine,
		`{"type":"error","message":"down"}`, `{"type":"result","subtype":"error","stop_reason":"llm_api_error"}`,
	}
	r.cli.say(lines...)
	r.sdk.expect(lines...)

	r.cli.expect(prompt("two"))
	r.sdk.say(interrupt)
	r.cli.expect(interrupt)
	r.cli.say(`{"type":"result","subtype":"interrupted"}`)
	r.sdk.expect(`{"type":"result","subtype":"interrupted"}`)
	r.finish()
}

func TestObserversHearOfATurnThatNoPromptStarted(t *testing.T) {
	t.Parallel()
	receiver := testkit.NewReceiver(t)
	file := filepath.Join(t.TempDir(), "agent.toml")
	const webhook = "[[hook]]\nmodule = 'builtin:webhook'\nevents = ['Stop']\ngrant = { http = [%q] }\n"
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, webhook, receiver.URL), 0o600))
	r := start(t, nil, "--config="+file)
	r.sdk.say(prompt("one"))
	r.cli.expect(prompt("one"))
	r.cli.say(resultLine)
	r.sdk.until("result")

	r.cli.say(piece("assistant", "a", "content", "Built"), strings.ReplaceAll(resultLine, "Hello", "Built"))
	r.sdk.until("result")
	require.Eventually(t, func() bool { return len(receiver.Bodies()) == 2 }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, `["Built","end_turn"]`, gjson.Get(receiver.Bodies()[1], "[assistant_message,stop_reason]").Raw)
	r.finish()
}

func TestALateResultIsNotTheNextPrompts(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.sdk.say(prompt("one"))
	r.cli.expect(prompt("one"))
	r.sdk.say(interrupt)
	r.cli.expect(interrupt)
	assert.Equal(t, "interrupted", r.sdk.until("result").Get("subtype").Str)
	r.sdk.say(prompt("two"))
	r.cli.say(piece("assistant", "a", "content", "late"), strings.ReplaceAll(resultLine, "Hello", "late"))
	r.cli.expect(prompt("two"))
	r.cli.say(resultLine)
	r.sdk.expect(resultLine)
	r.finish()
}

func TestTheCLIsExitEndsTheTurnAndTheSession(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"SessionEnd": noteInput})
	r.sdk.say(prompt("one"))
	r.cli.expect(prompt("one"))
	require.NoError(t, os.WriteFile(filepath.Join(r.cmd.Dir, "status"), []byte("7"), 0o600))
	require.NoError(t, r.cli.out.Close())
	assert.Contains(t, r.sdk.until("result").Get("error").Str, "exit status 7")
	assert.EqualError(t, r.cmd.Wait(), "exit status 7")
	assert.Equal(t, 1, strings.Count(r.file("notes"), `"SessionEnd"`))
}

func TestSIGTERMGivesOneSessionEnd(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"SessionEnd": noteInput})
	r.sdk.say(prompt("one"))
	r.cli.expect(prompt("one"))
	require.NoError(t, r.cmd.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, "interrupted", r.sdk.until("result").Get("subtype").Str)
	require.NoError(t, r.sdk.out.Close())
	require.NoError(t, r.cli.out.Close())
	require.NoError(t, r.cmd.Wait())
	assert.Equal(t, 1, strings.Count(r.file("notes"), `"SessionEnd"`))
}

func TestACommandThatCannotBeWrapped(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{nil, 2, "no command to wrap"},
		{[]string{"--", "./absent"}, 2, "install Letta Code"},
		{[]string{"--", "./letta", "-p", "hi"}, 2, "hooks would not see"},
		{[]string{"--", "sh", "-c", "echo no key >&2; exit 5"}, 5, "no key\nagent: sh ended before its init message"},
	} {
		cmd := command(t, nil, c.args...)
		output, _ := cmd.CombinedOutput()
		assert.Equal(t, c.status, cmd.ProcessState.ExitCode(), c.args)
		assert.Contains(t, string(output), c.says)
	}
}

func TestToolHooksAndTheirSecretsNeedTheBridge(t *testing.T) {
	t.Parallel()
	const config = `[[hook]]
name = "audit"
module = "builtin:webhook"
events = ["PreToolUse"]
grant = { http = ["http://hook.invalid/"], secrets = { T = { env = "HOOK_TOKEN" } } }`
	w := testkit.NewWorkspace(t)
	w.Write("hooks.toml", config)
	wrapped := func() string {
		cmd := w.Command("wrap", "--config", "hooks.toml", "--", "sh", "-c", `echo "token: $HOOK_TOKEN."`)
		cmd.Env = append(cmd.Env, "HOOK_TOKEN=t")
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	assert.Regexp(t, `(?s)hook "audit" does not see Letta Code's tool calls.*token: \.`, wrapped())
	w.Run(0, "install", "letta", "--config", "hooks.toml")
	assert.Regexp(t, `^token: t\.`, wrapped())
}
