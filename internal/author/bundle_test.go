package author_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func caseOf(command, decision string) string {
	return fmt.Sprintf(`[[case]]
name = %q
event = { hook_event_name = "PreToolUse", tool_name = "Bash", tool_input = { command = %[1]q } }
expect = { decision = %q }
`, command, decision)
}

func pinOf(reference string) string { return reference[strings.LastIndex(reference, ":")+1:] }

func TestABundleCarriesRulesModulesAndCases(t *testing.T) {
	m := startTeam(t)
	m.write("base.toml", blocking("base", "deploy"))
	m.write("team/no-verify.wasm", string(module(`{"decision":"block","reason":"Run the checks."}`, "")))
	m.write("team/agent.toml", including("../base.toml")+
		"[[hook]]\nmodule = 'no-verify.wasm'\nevents = ['PreToolUse']\nwhen.tool_input.command = '*--no-verify*'\n")
	m.write("team/tests/policy.toml", caseOf("git commit --no-verify", "block")+caseOf("ls", "pass"))
	m.write("team/tests/one-hook.toml", "config = { level = 1 }\n"+caseOf("ls", "pass"))
	m.write("team/tests/fixture.toml", "unrelated = true\n")
	m.write("team/.env", "unrelated=true\n")
	pinned, said := m.Workspace.Run(0, "push", "team/agent.toml", m.policy+":1.0.0")
	assert.Contains(t, said, "one-hook.toml is left out")
	again, _ := m.Workspace.Run(0, "push", "team/agent.toml", m.policy+":1.0.0")
	assert.Equal(t, pinned, again)
	pinned = strings.TrimSpace(pinned)

	mate := m.mate()
	about, _ := mate.Workspace.Run(0, "inspect", m.policy+":1.0.0", "--json")
	assert.JSONEq(t, `[".outside/base.toml", "agent.toml", "no-verify.wasm", "tests/policy.toml"]`, gjson.Get(about, "files").Raw)
	assert.Equal(t, pinned, gjson.Get(about, "reference").Str)
	assert.Contains(t, mate.agent(0, "test", pinned), "2 passed, 0 failed")
	mate.write("mine.toml", caseOf("echo deploy", "pass"))
	assert.Contains(t, mate.agent(1, "test", pinned, "mine.toml"), "0 passed, 1 failed")

	const own = "# Ours.\r\n\r\n[sandbox] # stays\r\nhide = ['x']\r\n"
	mate.write("agent.toml", own)
	assert.Contains(t, mate.answer(1, "n\n", "add", m.policy+":1.0.0"), "Hook no-verify")
	assert.Contains(t, mate.agent(2, "add", pinned, "--mode", "observe"), "--mode is for a single hook")
	assert.Contains(t, mate.agent(2, "add", pinned, "--sha256", strings.Repeat("0", 64)), "another digest")
	assert.Equal(t, own, mate.Read("agent.toml"))
	for range 2 {
		mate.answer(0, "y\n", "add", m.policy+":1.0.0")
		assert.Equal(t, strings.Replace(own, "[sandbox]", `include = ["`+pinned+"\"]\r\n\r\n[sandbox]", 1), mate.Read("agent.toml"))
	}

	m.offline.Store(true)
	before := m.requests.Load()
	assert.Contains(t, mate.tries("git commit --no-verify"), "Run the checks.")
	assert.Contains(t, mate.tries("echo deploy"), "No deploy.")
	assert.Empty(t, mate.tries("ls"))
	assert.Contains(t, mate.agent(0, "check"), pinned+"#.outside/base.toml:1")
	assert.Contains(t, mate.agent(0, "replay", "--check"), "0 changed")
	assert.Equal(t, before, m.requests.Load())
}

func TestAFreshCloneNeedsOnlyTrust(t *testing.T) {
	m := startTeam(t)
	pinned := m.publish("1.0.0", blocking("team", "deploy")+"grant.http = ['https://example.com/']\n")
	mate, before := m.mate(), m.requests.Load()
	mate.write("agent.toml", including(pinned))
	assert.Regexp(t, "agent.toml:1: .*not trusted yet.*agent trust", mate.tries("ls"))
	assert.Contains(t, mate.agent(2, "update", "--yes"), "run agent trust first")
	assert.Equal(t, before, m.requests.Load(), "a project that nobody trusts makes no request")
	assert.Contains(t, mate.answer(0, "y\n", "trust"), "https://example.com/")
	assert.Contains(t, mate.tries("echo deploy"), "No deploy.")
	assert.Empty(t, mate.tries("ls"))

	second := mate.elsewhere()
	second.write("agent.toml", including(pinned))
	assert.Contains(t, second.tries("ls"), "not trusted yet", "the copy is shared, and the trust is not")

	runner := m.mate()
	runner.write("agent.toml", including(pinned))
	for _, job := range []*testkit.Started{runner.Start("check", "--trust-project"), runner.Start("check", "--trust-project")} {
		report, _ := job.Wait(0)
		assert.Contains(t, report, "Hook team")
	}
}

func TestAHandWrittenTagKeepsItsFirstVersion(t *testing.T) {
	m := startTeam(t)
	m.publish("stable", blocking("team", "first"))
	mate := m.mate()
	mate.writeOwn("agent.toml", including(m.policy+":stable"))
	assert.Contains(t, mate.tries("echo first"), "No first.")
	assert.Contains(t, mate.agent(0, "check"), "agent update pins it")

	moved := m.publish("stable", blocking("team", "second"))
	assert.Contains(t, mate.tries("echo first"), "No first.")
	assert.Contains(t, mate.agent(0, "update", "--yes"), "the same name now stands for other bytes")
	assert.Contains(t, mate.agent(0, "check"), moved)
	assert.Empty(t, mate.tries("echo first"))
}

func TestABundleThatIsMissingOrWrongClosesTheGate(t *testing.T) {
	m := startTeam(t)
	pinned := m.publish("1.0.0", blocking("team", "deploy"))
	mate := m.mate()
	for _, missing := range []string{m.policy + ":9", m.policy + ":1.0.0@sha256:" + strings.Repeat("0", 64)} {
		mate.writeOwn("agent.toml", including(missing))
		assert.Regexp(t, "agent.toml:1: include .*the registry does not have it", mate.tries("ls"))
	}
	mate.writeOwn("agent.toml", including(pinned))
	for _, kind := range []string{"manifests", "blobs"} {
		m.lieAbout.Store(kind)
		assert.Regexp(t, "agent.toml:1: include .*(digest|mismatch)", mate.tries("ls"), kind)
	}
	m.lieAbout.Store("nothing")
	assert.Empty(t, mate.tries("ls"))

	for _, name := range []string{pinOf(pinned) + "/agent.toml", pinOf(pinned) + ".json"} {
		mate.writeOwn("bundles/"+name, "hook = []\n")
		assert.Regexp(t, "agent.toml:1: include .*does not match its sha256 digest.*agent update", mate.tries("ls"))
		assert.Contains(t, mate.agent(0, "update"), "policy is up to date")
		assert.Contains(t, mate.tries("echo deploy"), "No deploy.")
	}
}

func TestABundleCannotReachOutsideItself(t *testing.T) {
	m := startTeam(t)
	mate := m.mate()
	mate.writeOwn("x.toml", "hook = []\n")
	mate.writeOwn("x.wasm", string(module("{}", "")))
	const entry = "[[hook]]\nevents = ['PreToolUse']\n"
	for i, c := range []struct{ text, want string }{
		{including("../../x.toml"), "is not in the bundle"},
		{including(filepath.Join(mate.Home, "x.toml")), "is not in the bundle"},
		{including("~/x.toml"), "is not in the bundle"},
		{including(m.policy + ":latest"), "only with its digest"},
		{including("agent.toml"), "form a cycle"},
		{entry + "module = '../../x.wasm'", "is not in the bundle"},
		{entry + "command = ['sh', '../../x.toml']", "cannot bring the script"},
		{blocking("a", "b") + "grant.secrets.A = { file = '../../x.toml' }", "cannot bring the secret"},
		{"[report]\nserver = 'https://example.com'\ntoken_file = '../../x.toml'", "cannot bring the secret"},
	} {
		target, err := registry.Network{}.Open(fmt.Sprint(m.policy, ":", i))
		require.NoError(t, err)
		pushed, err := target.PushBundle(t.Context(), map[string][]byte{"agent.toml": []byte(c.text)}, false)
		require.NoError(t, err)
		assert.Contains(t, mate.agent(1, "add", "--yes", pushed.Reference), c.want)
		mate.writeOwn("agent.toml", including(pushed.Reference+"@"+pushed.Digest))
		assert.Contains(t, mate.agent(2, "check"), c.want)
		if !strings.HasPrefix(c.text, "[report]") { // a fault in reporting refuses no call
			assert.Contains(t, mate.tries("ls"), c.want)
		}
	}
}

func TestABundleCanIncludeAnother(t *testing.T) {
	m := startTeam(t)
	base := m.publish("1.0.0", blocking("base", "base")+"grant.state = true\n")
	m.write("agent.toml", including(m.policy+":1.0.0"))
	assert.Contains(t, m.agent(2, "push", "agent.toml", m.hook+":1"), "has no pin, so the bundle would change")
	m.write("agent.toml", including(base)+blocking("top", "top"))
	m.agent(0, "push", "agent.toml", m.hook+":1")
	mate := m.mate()
	assert.Contains(t, mate.agent(0, "add", "--yes", m.hook+":1"), base)
	mate.agent(0, "add", "--yes", base)
	m.offline.Store(true)
	report, _ := mate.Workspace.Run(0, "check", "--json")
	assert.Equal(t, `["base","top"]`, gjson.Get(report, "hooks.#.name").Raw)
}

func TestTestingABundleRunsNoProgram(t *testing.T) {
	m := startTeam(t)
	m.write("tests/cases.toml", caseOf("ls", "pass"))
	pinned := m.publish("1", "[[hook]]\nname = 'program'\ncommand = ['touch', 'ran']\nevents = ['PreToolUse']\n")
	mate := m.mate()
	assert.Contains(t, mate.agent(2, "test", pinned), "it is a program")
	assert.Regexp(t, `runs +\["touch" "ran"\]`, mate.agent(0, "inspect", pinned))
	assert.NoFileExists(t, filepath.Join(mate.Dir, "ran"))
}

func TestPushLeaksNoSecret(t *testing.T) {
	m := startTeam(t)
	const held = "plain words of the vault"
	key := "ghp_" + "R8mQ2vXc7LpT4nKd9WbZ3yHs6FjA1uEg5oNi"
	m.Env = append(m.Env, "CHAT_TOKEN="+held)
	policy := blocking("team", "deploy") + "grant.http = ['https://example.com/']\ngrant.secrets.TOKEN = { env = 'CHAT_TOKEN' }\n" +
		"[[hook]]\nmodule = 'a.wasm'\nevents = ['Stop']\n"
	clean := map[string]string{"agent.toml": policy, "a.wasm": string(module("{}", "")), "tests/a.toml": caseOf("ls", "pass")}
	push := func(status int, name, content string, flags ...string) string {
		for name, content := range clean {
			m.write(name, content)
		}
		m.write(name, content)
		return m.agent(status, append([]string{"push", "agent.toml", m.policy + ":latest"}, flags...)...)
	}
	for _, c := range []struct{ name, content, want string }{
		{"agent.toml", "\n# " + key + "\n" + policy, "agent.toml:2: it seems to hold a secret"},
		{"agent.toml", policy + "config.password = 'x9Tq71LmzzKe4'\n", "agent.toml:11: it seems to hold a secret"},
		{"agent.toml", policy + "config.note = '" + held + "'\n", "agent.toml:11: it holds the value"},
		{"tests/a.toml", caseOf("echo "+key, "pass"), "a.toml:2: it seems to hold a secret"},
		{"a.wasm", string(module(`{"reason":"`+key+`"}`, "")), "a.wasm: it seems to hold a secret"},
		{"agent.toml", policy + "grant.secrets.B = { file = 'token.txt' }\n", "cannot bring the secret"},
	} {
		refusal := push(2, c.name, c.content)
		assert.Contains(t, refusal, c.want)
		assert.NotContains(t, refusal, key)
		assert.NotContains(t, refusal, held)
	}
	push(2, "tests/a.toml", caseOf(held, "pass"), "--not-secret", "tests/a.toml")
	assert.Zero(t, m.requests.Load())
	push(0, "tests/a.toml", caseOf("echo "+key, "pass"), "--not-secret", "tests/a.toml")
	push(0, "agent.toml", policy)
}

func TestTwoFetchesOfManyFilesShareAStore(t *testing.T) {
	m := startTeam(t)
	files := map[string][]byte{bundle.Root: []byte("hook = []")}
	for i := range 40 {
		files[fmt.Sprint("tests/", i, ".toml")] = fmt.Append(nil, "# ", i/2)
	}
	target, err := registry.Network{}.Open(m.policy + ":1")
	require.NoError(t, err)
	pushed, err := target.PushBundle(t.Context(), files, false)
	require.NoError(t, err)

	store := bundle.Store(t.TempDir())
	var fetches sync.WaitGroup
	for range 2 {
		fetches.Go(func() {
			_, err := registry.Network{}.Bundle(t.Context(), pushed.Reference, store)
			assert.NoError(t, err)
		})
	}
	fetches.Wait()
	for name, content := range files {
		saved, err := os.ReadFile(store.FilePath(pinOf(pushed.Digest), name))
		require.NoError(t, err)
		assert.Equal(t, content, saved)
	}
}
