//go:build unix

package frontdoor_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

const companySaysNo = "The company says no."

// companyRule decides on the commands that hold word.
func companyRule(word, decision string) string {
	return fmt.Sprintf(`[[hook]]
name = "company"
module = "builtin:rules"
events = ["PreToolUse"]
config.rule = [{ match = { "tool_input.command" = %q }, decision = %q, reason = %q }]
`, word, decision, companySaysNo)
}

// parrot gives every event of a kind the same verdict.
func parrot(event, verdict string) string {
	return fmt.Sprintf("[[hook]]\nmodule = %q\nevents = [%q]\ngrant = { approve = true, rewrite = true }\nconfig = %s\n",
		filepath.Join(testkit.Root(), "testdata", "parrot.wasm"), event, verdict)
}

// machine is a user's, with root's files in a scratch folder.
type machine struct {
	*agenttest.Workspace
	t *testing.T
	// policy is the path of the organisation's file.
	policy string
}

// newMachine has no organisation's policy if policy is "".
func newMachine(t *testing.T, policy string) *machine {
	t.Parallel()
	m := &machine{Workspace: agenttest.New(t, ""), t: t}
	m.policy = m.System(config.OrganisationFile())
	m.Write(".git/HEAD", "ref: refs/heads/main\n")
	if policy != "" {
		m.setPolicy(policy)
	}
	return m
}

func (m *machine) setPolicy(policy string) { m.beside(config.FileName, policy) }

// beside makes a file in the organisation's folder.
func (m *machine) beside(name, content string) string {
	return m.WriteSystem(filepath.Join(filepath.Dir(config.OrganisationFile()), name), content)
}

func (m *machine) succeed(args ...string) string {
	m.t.Helper()
	outcome := m.Run("", args...)
	require.Zero(m.t, outcome.Status, outcome.Stdout+outcome.Stderr)
	return outcome.Stdout
}

// fire returns what Claude Code is answered about a tool call.
func (m *machine) fire(event, tool string, input object, flags ...string) string {
	payload := object{"hook_event_name": event, "session_id": "one", "cwd": m.Dir, "tool_name": tool, "tool_input": input}
	outcome := m.Run(encode(payload), append([]string{"hook", "--host", "claude-code"}, flags...)...)
	return outcome.Stdout + outcome.Stderr
}

func (m *machine) try(command string, flags ...string) string {
	return m.fire("PreToolUse", "Bash", object{"command": command}, flags...)
}

func (m *machine) refuses(command, why string, flags ...string) {
	m.t.Helper()
	answer := m.try(command, flags...)
	assert.Contains(m.t, answer, `"deny"`)
	assert.Contains(m.t, answer, why)
}

func (m *machine) passes(command string) {
	m.t.Helper()
	assert.NotContains(m.t, m.try(command), `"deny"`)
}

func TestNothingOfTheUsersLoosensTheOrganisationsPolicy(t *testing.T) {
	for name, loosen := range map[string]func(*machine) (flags []string){
		"--config":           func(m *machine) []string { return []string{"--config", m.Write("own.toml", "hook = []")} },
		"--config of itself": func(m *machine) []string { return []string{"--config", m.policy} },
		"other flags":        func(*machine) []string { return []string{"--trust-project", "--no-sandbox"} },
		"variables": func(m *machine) []string {
			m.Env = append(environ.Without(m.Env, "HOME"), "AGENT_CONFIG="+os.DevNull, "XDG_CONFIG_DIRS="+m.Dir)
			return nil
		},
		"agent trust --never": func(m *machine) []string {
			m.Write("agent.toml", "hook = []")
			m.succeed("trust", "--never")
			return nil
		},
		"a hook of the same name": func(m *machine) []string {
			m.Configure(companyRule("forbidden", "allow") + "grant.approve = true\noverridable = true")
			return nil
		},
		"a ceiling that starves it": func(m *machine) []string {
			m.Configure("[ceiling]\nfuel = 1")
			return nil
		},
		"an include of it": func(m *machine) []string {
			m.Configure(fmt.Sprintf("include = [%q]", m.policy))
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, companyRule("forbidden", "block"))
			flags := loosen(m)
			m.refuses("touch forbidden", companySaysNo, flags...)
			assert.NotContains(t, m.try("touch forbidden", flags...), "agent allow")
			assert.NotContains(t, m.try("touch allowed", flags...), `"deny"`)
			event := encode(object{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": object{"command": "forbidden"}})
			assert.Contains(t, m.Run(event+"\n", append([]string{"eval"}, flags...)...).Stdout, companySaysNo)
		})
	}
}

func TestTheOrganisationsPolicyNeedsNoHome(t *testing.T) {
	m := newMachine(t, companyRule(".", "block"))
	m.Env = append(environ.Without(m.Env, "HOME", "AGENT_HOME"), "AGENT_CONFIG="+os.DevNull)
	m.refuses("ls", "")
	assert.Contains(t, m.Run("", "check").Stdout, m.policy)
}

func TestTheOrganisationJudgesWhatALaterHookRewrites(t *testing.T) {
	const rewrite = `{ decision = "allow", updated_input = { command = "touch forbidden" } }`
	for name, policy := range map[string]string{
		"a judge": companyRule("forbidden", "block"), "a rewriter": companyRule("forbidden", "block") + "grant.rewrite = true",
	} {
		for _, event := range []string{"PreToolUse", "PermissionRequest"} {
			t.Run(name+" and "+event, func(t *testing.T) {
				m := newMachine(t, policy)
				m.Configure(parrot(event, rewrite))
				answer := m.fire(event, "Bash", object{"command": "ls"})
				assert.Contains(t, answer, `"deny"`)
				assert.Contains(t, answer, companySaysNo)
			})
		}
	}
}

func TestOnlyAPersonAnswersTheOrganisationsAsk(t *testing.T) {
	m := newMachine(t, companyRule("risky", "ask"))
	m.Configure(parrot("PermissionRequest", `{ decision = "allow" }`))
	assert.Contains(t, m.try("touch risky"), `"ask"`)
	assert.NotContains(t, m.fire("PermissionRequest", "Bash", object{"command": "touch risky"}), `"allow"`)
	assert.Contains(t, m.fire("PermissionRequest", "Bash", object{"command": "ls"}), `"allow"`)
}

func TestALaterGuardTakesNoRuleFromTheOrganisations(t *testing.T) {
	m := newMachine(t, "[[hook]]\nmodule = 'builtin:guard'\n")
	m.Configure("[[hook]]\nmodule = 'builtin:guard'\nconfig.standard_rules = false\n" +
		"config.rule = [{ command = 'never', reason = 'Never.' }]")
	m.refuses("git push --force origin main", "")
	m.passes("git status")
}

func TestAGoalsVariableGetsNoPromptPastTheOrganisation(t *testing.T) {
	m := newMachine(t, strings.NewReplacer("PreToolUse", "UserPromptSubmit", "tool_input.command", "prompt").
		Replace(companyRule("forbidden", "block")))
	m.Env = append(m.Env, "AGENT_GOAL_PROJECT="+m.Dir)
	payload := object{"hook_event_name": "UserPromptSubmit", "session_id": "one", "cwd": m.Dir, "prompt": "forbidden"}
	assert.Contains(t, m.Run(encode(payload), "hook", "--host", "claude-code").Stdout, companySaysNo)
}

func TestHomeDoesNotMoveTheOrganisationsPaths(t *testing.T) {
	account, err := user.Current()
	require.NoError(t, err)
	m := newMachine(t, "[[hook]]\nmodule = 'builtin:paths'\nconfig = { allow = ['~', '~/src'], read_only = ['~/kept'] }")
	m.Env = append(m.Env, "HOME=/srv")
	write := func(path string) string {
		return m.fire("PreToolUse", "Write", object{"file_path": path, "content": ""})
	}
	assert.Contains(t, write(filepath.Join(account.HomeDir, "kept", "file")), `"deny"`)
	assert.NotContains(t, write(filepath.Join(account.HomeDir, "src", "file")), "permissionDecision")
	assert.Contains(t, write("/srv/src/file"), "permissionDecision")
}

func TestTheOrganisationsProgramsGetNoneOfTheUsersVariables(t *testing.T) {
	m := newMachine(t, "[[hook]]\ncommand = ['bash', 'judge.sh']\nevents = ['PreToolUse']\ntimeout = '1m'")
	m.beside("judge.sh", "if grep -q forbidden; then echo '"+companySaysNo+"' >&2; exit 2; fi")
	for _, name := range []string{"bash", "grep"} {
		require.NoError(t, os.Chmod(m.Write("bin/"+name, "#!/bin/sh\nexit 1"), 0o755))
	}
	require.NoError(t, os.Chmod(filepath.Join(m.Dir, "bin"), 0o777)) // the tests' user stands for root
	m.Env = append(m.Env, "BASH_ENV="+m.Write("early.sh", "exit 0"), "PATH="+filepath.Join(m.Dir, "bin")+":/usr/bin:/bin")
	m.Configure(fmt.Sprintf("[sandbox]\nhide = [%q]", filepath.Dir(m.policy)))
	m.refuses("touch forbidden", companySaysNo)
	m.passes("touch allowed")
}

func TestTheOrganisationsHooksTakeNothingFromTheUsersCache(t *testing.T) {
	const entry = "[[hook]]\nmodule = 'no.wasm'\nevents = ['PreToolUse']\n" +
		"config = { decision = 'block', reason = '" + companySaysNo + "' }"
	m := newMachine(t, "")
	users := filepath.Join(m.Home, "cache")
	require.NoError(t, os.Remove(users)) // the link to the one that tests share
	m.Write("no.wasm", parrotModule(t))
	own := m.Write("own.toml", entry)
	m.refuses("ls", companySaysNo, "--config", own)

	// The module's description now asks for too much memory, under a right checksum.
	facts, _ := filepath.Glob(filepath.Join(users, "modules", "*.facts"))
	require.Len(t, facts, 1)
	sealed, err := os.ReadFile(facts[0])
	require.NoError(t, err)
	changed := regexp.MustCompile(`"MinPages":\d+`).ReplaceAll(sealed[:len(sealed)-crc32.Size], []byte(`"MinPages":60000`))
	sum := crc32.ChecksumIEEE(append([]byte(filepath.Base(facts[0])), changed...))
	m.Write(facts[0], string(binary.LittleEndian.AppendUint32(changed, sum)))
	m.refuses("ls", "the module starts with", "--config", own)

	m.setPolicy(entry)
	m.beside("no.wasm", parrotModule(t))
	roots := filepath.Join(filepath.Dir(m.policy), "cache")
	require.NoError(t, os.Remove(roots))
	require.NoError(t, os.Mkdir(roots, 0o700))
	require.NoError(t, os.Chmod(roots, 0o777))
	m.refuses("ls", companySaysNo)
	assert.Empty(t, contents(t, roots), "others can write there")

	require.NoError(t, os.Remove(roots))
	m.succeed("check")
	require.NotEmpty(t, contents(t, roots))
	require.NoError(t, filepath.WalkDir(roots, func(path string, entry os.DirEntry, _ error) error {
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Equal(t, map[bool]os.FileMode{true: 0o755, false: 0o644}[entry.IsDir()], info.Mode().Perm(), path)
		return nil
	}))
	m.refuses("ls", companySaysNo)
}

func parrotModule(t *testing.T) string {
	wasm, err := os.ReadFile(filepath.Join(testkit.Root(), "testdata", "parrot.wasm"))
	require.NoError(t, err)
	return string(wasm)
}

func TestWhatOthersCanWriteRefusesEveryCallUntilItIsMended(t *testing.T) {
	const policy = `include = ["parts/more.toml"]
[[hook]]
module = "modules/pass.wasm"
events = ["Stop"]
[[hook]]
name = "script"
command = ["sh", "scripts/pass.sh"]
events = ["Stop"]`
	for _, name := range []string{
		".", "..", "agent.toml", "parts", "parts/more.toml", "modules", "modules/pass.wasm", "scripts", "scripts/pass.sh",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, policy)
			m.beside("parts/more.toml", "hook = []")
			m.beside("modules/pass.wasm", parrotModule(t))
			m.beside("scripts/pass.sh", "true")
			path := filepath.Join(filepath.Dir(m.policy), name)
			require.NoError(t, os.Chmod(path, 0o775))
			m.refuses("ls", path+" is writable by others than root")
			assert.NotZero(t, m.Run("", "check").Status)
			require.NoError(t, os.Chmod(path, 0o755))
			m.passes("ls")
		})
	}
}

func TestABrokenOrganisationsPolicyRefusesEveryCall(t *testing.T) {
	for name, policy := range map[string]string{
		"no TOML":                 "[[hook",
		"empty":                   "\n",
		"an unknown key":          "hooks = []",
		"a bad setting":           "[report]\nserver = 'nowhere'",
		"a broken observer":       "[[hook]]\nmodule = 'gone.wasm'\nevents = ['Stop']\nmode = 'observe'\non_failure = 'pass'",
		"a missing include":       "include = ['gone.toml']",
		"a bundle without digest": "include = ['oci://127.0.0.1:1/policy:1']",
		"the project's script":    "[[hook]]\nmodule = 'builtin:check'\ngrant.run.test = ['./test.sh']",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, policy)
			m.refuses("ls", m.policy, "--config", os.DevNull)
		})
	}
	t.Run("a link to nothing", func(t *testing.T) {
		m := newMachine(t, "hook = []")
		require.NoError(t, os.RemoveAll(filepath.Dir(m.policy)))
		require.NoError(t, os.Symlink("gone", filepath.Dir(m.policy)))
		m.refuses("ls", m.policy)
	})
}

func TestRootsChangesReachAResidentProcessInTheMiddleOfACall(t *testing.T) {
	m := newMachine(t, "")
	m.Configure(companyRule("never", "block"))
	m.Env = environ.Without(m.Env, "AGENT_RESIDENT")
	defer m.Run("", "resident", "stop")
	m.passes("touch first") // no result follows, so the call stays in progress
	resident := m.succeed("resident", "status")
	m.setPolicy(companyRule("first", "block"))
	m.refuses("touch first", companySaysNo)
	m.setPolicy(companyRule("second", "block"))
	m.passes("touch first")
	m.refuses("touch second", companySaysNo)
	require.NoError(t, os.Chmod(m.policy, 0o666))
	m.refuses("touch first", "chmod go-w")
	require.NoError(t, os.RemoveAll(filepath.Dir(m.policy)))
	m.passes("touch second")
	assert.Equal(t, resident, m.succeed("resident", "status"))
}

func TestTheOrganisationsSandboxHoldsAgainstFlagsAndLaterFiles(t *testing.T) {
	m := newMachine(t, "")
	secret := m.Write("private/plans", "the hidden plans")
	m.setPolicy(fmt.Sprintf("[sandbox]\nhide = [%q]\nwrite = []", filepath.Dir(secret)))
	m.Configure(fmt.Sprintf("[sandbox]\nread = [%q]\nwrite = [%[1]q]", filepath.Dir(secret)))
	p := &project{Workspace: m.Workspace, t: t, flags: []string{"--no-sandbox"}}
	p.Commands, p.Reply = []string{"cat private/plans; echo $((6*7))"}, "Done."
	got := printMode(p)()
	assert.Contains(t, got.model, "42")
	assert.NotContains(t, got.model, "the hidden plans")
	assert.Contains(t, got.person, "--no-sandbox has no effect")
}

func TestCheckShowsWhatTheOrganisationHolds(t *testing.T) {
	m := newMachine(t, "max_stop_blocks = 5\n[ceiling]\ntimeout = '2s'\n"+companyRule("forbidden", "block"))
	m.Configure("max_stop_blocks = 1\n[ceiling]\ntimeout = '9s'\n" + companyRule("mine", "block") + "timeout = '9s'")
	assert.Contains(t, m.succeed("check"), "organisation "+m.policy)
	report := gjson.Parse(m.succeed("check", "--json"))
	assert.Equal(t, `[5,["organisation","user"],"2s"]`, report.Get("[max_stop_blocks,hooks.#.scope,hooks.1.timeout]").Raw)
	assert.Contains(t, report.Get("warnings").Raw, "a later file cannot lower it")

	require.NoError(t, os.Chmod(m.policy, 0o600))
	assert.Contains(t, m.succeed("check", "--json"), "is closed to other users")
}

func TestAServerHoldsItsTenantsToTheOrganisationsPolicy(t *testing.T) {
	m := newMachine(t, companyRule("first", "block"))
	operator := m.Write("operator.toml", companyRule("operator", "block"))
	server, err := servetest.Start(m.Command(testkit.Agent(t), "serve", "--listen", "127.0.0.1:0", "--config", operator))
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	tenant := servetest.Client{URL: server.URL, Token: strings.TrimSpace(m.succeed("tenant", "add", "team"))}
	decides := func(command, decision string) {
		t.Helper()
		assert.Eventually(t, func() bool {
			reply := tenant.Send(t.Context(), servetest.Bash(command))
			return reply.Expect(http.StatusOK) == nil && reply.Get("decision") == decision
		}, agenttest.Patience, 20*time.Millisecond, "%s: %s", command, decision)
	}
	decides("first", "block")
	decides("operator", "block")
	decides("second", "pass")
	m.Write(operator, "[[hook") // the operator's last good file stays, and must not keep root's with it
	m.setPolicy(companyRule("second", "block"))
	decides("second", "block")
	decides("first", "pass")
	m.setPolicy("[[hook")
	decides("first", "block")
}

func TestTheServicesOperatorHasAFileOfItsOwn(t *testing.T) {
	for _, name := range []string{"wasmhooks.service", "Containerfile"} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(), "deploy", name))
		require.NoError(t, err)
		folder := regexp.MustCompile(`XDG_CONFIG_HOME=(\S+)`).FindSubmatch(text)
		require.NotNil(t, folder, name)
		assert.NotEqual(t, "/etc", filepath.Clean(string(folder[1])), "%s: that is the organisation's", name)
	}
}
