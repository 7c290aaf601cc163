package author_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUpdateShowsGrantsAndVerdictsBeforeItMoves(t *testing.T) {
	m := startTeam(t)
	first := m.publish("1.9.0", blocking("team", "deploy")+blocking("old", "never"))
	mate := m.mate()
	text := "# Ours.\ninclude = [\n\t\"" + first + "\",  # reviewed\n]\n\n" + blocking("own", "mine")
	other := mate.elsewhere()
	for _, u := range []*user{mate, other} {
		u.write("agent.toml", text)
		u.agent(0, "trust", "--yes")
		for _, command := range []string{"echo deploy", "echo release", "ls", "echo mine"} {
			u.tries(command)
		}
	}
	assert.Equal(t, "policy is up to date.\n", mate.agent(0, "update"))
	text = strings.ReplaceAll(text, "mine", "other") // which changes a verdict, and is no part of the update
	mate.write("agent.toml", text)
	mate.agent(0, "trust", "--yes")

	second := m.publish("1.10.0", "[sandbox]\nwrite = ['/var/cache']\n"+blocking("team", "release")+"grant.http = ['https://example.com/']\n")
	m.publish("2.0.0-rc1", blocking("team", "early"))
	shown := mate.agent(0, "update", "--dry-run")
	for _, want := range []string{
		`to +\S+:1.10.0 `, `Hook old: removed`, `Hook team: changed\n- config .*deploy.*\n\+ config .*release.*\n\+ grant +http https://example.com/\n`,
		`\+ sandbox.write +/var/cache`, `block -> pass.*echo deploy`, `pass -> block.*echo release`,
		`4 recent decisions replayed: 2 changed, 2 the same, 0 not comparable`,
	} {
		assert.Regexp(t, want, shown)
	}
	assert.Contains(t, mate.answer(1, "n\n", "update"), "Move policy, with 2 new grants and 2 changed verdicts?")
	assert.Contains(t, mate.agent(2, "update"), "nobody answered")
	assert.Contains(t, mate.agent(2, "update", "polcy"), `one of ["policy"]`)
	assert.Contains(t, mate.agent(2, "add", "--yes", second), "move it with agent update")
	assert.Equal(t, text, mate.Read("agent.toml"))
	assert.Contains(t, mate.tries("echo deploy"), "No deploy.")

	mate.answer(0, "y\n", "update", "policy")
	assert.Equal(t, strings.Replace(text, first, second, 1), mate.Read("agent.toml"))
	assert.Contains(t, mate.tries("echo release"), "No release.")
	assert.Empty(t, mate.tries("echo deploy"))
	assert.Contains(t, other.tries("echo deploy"), "No deploy.", "the other project has its own pin")
	assert.Equal(t, "policy is up to date.\n", mate.agent(0, "update"))

	m.offline.Store(true)
	assert.Contains(t, mate.agent(1, "update", "--yes"), "closed today")
	assert.Contains(t, mate.agent(0, "update", "--yes", first), "5 changed, 2 the same", "going back needs no registry")
	assert.Equal(t, text, mate.Read("agent.toml"))
}

func TestUpdateShowsWhatAnObserverWillBlockOnceItEnforces(t *testing.T) {
	m := startTeam(t)
	mate := m.mate()
	mate.agent(0, "add", "--yes", m.publish("1", blocking("team", "deploy")+"mode = 'observe'\n"))
	assert.Empty(t, mate.tries("echo deploy"))
	assert.Empty(t, mate.tries("ls"))
	mate.agent(0, "flush")
	m.publish("2", blocking("team", "deploy"))
	shown := mate.agent(0, "update", "--dry-run")
	assert.Regexp(t, `- mode +observe\n\+ mode +enforce`, shown)
	assert.Regexp(t, `-> block.*echo deploy`, shown)
	assert.Contains(t, shown, "1 changed, 1 the same")
}

func TestUpdateRefusesAVersionThatWouldNotLoad(t *testing.T) {
	m := startTeam(t)
	mate := m.mate()
	mate.agent(0, "add", "--yes", m.publish("1", blocking("team", "deploy")))
	before := mate.Read("agent.toml")
	m.publish("2", "[ceiling]\nmemory = '1GiB'\n")
	assert.Contains(t, mate.agent(1, "update", "--yes"), "a project cannot set its own ceiling")
	assert.Equal(t, before, mate.Read("agent.toml"))
}

func TestAModuleKeepsItsSourceAndVersion(t *testing.T) {
	m := startTeam(t)
	const manifest = `{"name":"gate","version":%q,"events":["PreToolUse"],"grants":{"state":%t}}`
	first := module("{}", fmt.Sprintf(manifest, "1.0.0", false))
	second := module(`{"decision":"block","reason":"Closed."}`, fmt.Sprintf(manifest, "1.1.0", true))
	m.write("gate.wasm", string(first))
	m.agent(0, "push", "gate.wasm", m.hook)
	mate := m.mate()
	mate.agent(0, "add", "--yes", m.hook+":1.0.0")
	text := strings.Replace(mate.Read("agent.toml"), "\nsource", " # reviewed\nsource", 1)
	require.Contains(t, text, "source = \""+m.hook+":1.0.0\"\nversion = \"1.0.0\"\n")
	mate.write("agent.toml", text)
	assert.Empty(t, mate.tries("ls"))

	m.write("gate.wasm", string(second))
	m.agent(0, "push", "gate.wasm", m.hook)
	m.agent(0, "push", "gate.wasm", m.hook+":1.0.0", "--force")
	clone := m.mate() // of a project that does not commit its modules
	clone.write("agent.toml", text)
	assert.Contains(t, clone.tries("ls"), "not trusted yet")
	m.lieAbout.Store("blobs")
	assert.Contains(t, clone.agent(2, "trust", "--yes"), "not its sha256 pin")
	m.lieAbout.Store("nothing")
	clone.agent(0, "trust", "--yes")
	assert.Empty(t, clone.tries("ls"), "the pin holds although the tag has moved")

	shown := mate.agent(0, "update", "gate", "--yes")
	assert.Regexp(t, `\+ version +1.1.0\nnot granted +state`, shown)
	assert.Contains(t, shown, "pass -> block")
	moved := strings.NewReplacer("1.0.0", "1.1.0", digestOf(first), digestOf(second), digestOf(first)[:12], digestOf(second)[:12])
	assert.Equal(t, moved.Replace(text), mate.Read("agent.toml"))
	assert.Equal(t, "gate is up to date.\n", mate.agent(0, "update"))
	m.offline.Store(true)
	require.NoError(t, os.RemoveAll(filepath.Join(mate.Home, "bundles")))
	assert.Contains(t, mate.tries("ls"), "Closed.")
	assert.Empty(t, clone.tries("ls"))
}

func TestUpdateFetchesOnlyTheFilesThatChanged(t *testing.T) {
	m := startTeam(t)
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprint(i, ".toml"))
		m.write(names[i], blocking(fmt.Sprint("rule", i), fmt.Sprint("word", i)))
	}
	mate := m.mate()
	mate.agent(0, "add", "--yes", m.publish("1", including(names...)))
	m.write("7.toml", blocking("rule7", "other"))
	m.publish("2", including(names...))
	before := m.blobs.Load()
	mate.agent(0, "update", "--yes")
	assert.EqualValues(t, 1, m.blobs.Load()-before)
	assert.Contains(t, mate.tries("echo other"), "No other.")
	assert.Contains(t, mate.tries("echo word8"), "No word8.")
}
