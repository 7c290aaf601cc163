package author_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// machine is one computer with several accounts. dir is the organisation's folder, and file its policy.
type machine struct {
	*team
	root, dir, file string
}

func startMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{team: startTeam(t), root: t.TempDir()}
	m.dir = filepath.Join(m.root, strings.TrimPrefix(rootonly.PolicyDir(), rootonly.Place("/")))
	m.file = filepath.Join(m.dir, "agent.toml")
	return m
}

func (m *machine) account() *user {
	u := m.mate()
	u.Env = append(u.Env, testkit.SystemVariable+"="+m.root)
	return u
}

func (m *machine) publishFile(name, text string) {
	m.Helper()
	require.NoError(m, rootonly.Publish(filepath.Join(m.dir, name), []byte(text), 0o644))
}

func TestAnOrganisationsIncludesAreItsOwn(t *testing.T) {
	m := startMachine(t)
	pinned := m.publish("1.0.0", blocking("company", "deploy"))
	mate := m.account()
	m.publishFile("agent.toml", including(m.policy+":1.0.0"))
	assert.Contains(t, mate.tries("ls"), "only with its digest")
	mate.agent(0, "update", "--yes", "--config", m.file)
	assert.Contains(t, mate.tries("echo deploy"), "No deploy.")
	mate.writeOwn("agent.toml", including(pinned))
	report, _ := mate.Workspace.Run(0, "check", "--json")
	assert.Equal(t, `["organisation"]`, gjson.Get(report, "hooks.#.scope").Raw)
	mate.writeOwn("agent.toml", "hook = []\n")

	m.publish("1.1.0", blocking("company", "release"))
	assert.Contains(t, mate.agent(0, "update", "--yes"), "policy is the organisation's")
	assert.Contains(t, mate.agent(0, "check"), pinned)
	assert.Contains(t, mate.agent(0, "update", "--dry-run", "--config", m.file), "block -> pass")

	m.publishFile("agent.toml", including("more.toml"))
	m.publishFile("more.toml", "hook = []\n")
	assert.Empty(t, mate.tries("ls"))
	require.NoError(t, os.Chmod(filepath.Join(m.dir, "more.toml"), 0o666))
	assert.Regexp(t, "only root may be able to change .*more.toml", mate.tries("ls"))
}

func TestWhatRootFetchedServesEveryUserOffline(t *testing.T) {
	m := startMachine(t)
	m.publish("1", blocking("company", "deploy"))
	m.write("gate.wasm", string(module("{}", `{"name":"gate","version":"1","events":["PreToolUse"]}`)))
	m.agent(0, "push", "gate.wasm", m.hook)
	root := m.account()
	root.Shell("umask 077; for source in " + m.policy + ":1 " + m.hook + ":1; do " +
		"agent add --yes --config '" + m.file + "' $source; done")
	require.NoError(t, filepath.Walk(m.dir, func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		assert.Contains(t, []fs.FileMode{0o644, 0o755}, info.Mode().Perm(), path)
		return nil
	}))
	offline := func(word string) {
		t.Helper()
		m.offline.Store(true)
		defer m.offline.Store(false)
		newcomer := m.account()
		assert.Contains(t, newcomer.tries("echo "+word), "No "+word)
		assert.Empty(t, newcomer.tries("ls"))
		assert.NoDirExists(t, filepath.Join(newcomer.Home, "bundles"))
	}
	offline("deploy")

	second := m.publish("2", blocking("company", "release"))
	root.agent(0, "update", "--yes", "--config", m.file)
	offline("release")

	// As when only the file is rolled out, and root then runs agent check.
	require.NoError(t, os.RemoveAll(filepath.Join(m.dir, "bundles")))
	require.NoError(t, os.RemoveAll(filepath.Join(m.dir, ".agent")))
	m.account().agent(0, "check")
	offline("release")

	m.publishFile("bundles/"+pinOf(second)+"/agent.toml", "hook = []\n")
	m.offline.Store(true)
	assert.Contains(t, m.account().tries("ls"), "cannot be fetched", "a damaged copy is not believed")
	root.agent(0, "check")
	offline("release")
}

func TestAPolicyIsTestedWithoutTheOrganisations(t *testing.T) {
	m := startMachine(t)
	m.publishFile("agent.toml", blocking("company", "deploy"))
	mate := m.account()
	mate.write("next.toml", blocking("company", "release"))
	mate.write("tests/cases.toml", caseOf("echo deploy", "block")+caseOf("echo release", "block"))
	assert.Contains(t, mate.agent(1, "test", "--config", "next.toml"), "FAIL  echo deploy")
}
