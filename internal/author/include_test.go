package author_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestIncludedHooksRunFirstAndOnce(t *testing.T) {
	u := startUser(t)
	u.write("agent.toml", including("policy/left.toml", "policy/right.toml")+"max_stop_blocks = 3\n"+blocking("own", "own"))
	u.write("policy/left.toml", including("base.toml")+"max_stop_blocks = 5\n"+blocking("left", "left"))
	u.write("policy/right.toml", including("../policy/base.toml")+blocking("right", "right"))
	u.write("policy/base.toml", "[[hook]]\nmodule = 'base.wasm'\nevents = ['PreToolUse']\n")
	u.write("policy/base.wasm", string(module("{}", "")))
	report, _ := u.Workspace.Run(0, "check", "--json", "--trust-project")
	assert.Equal(t, `["base","left","right","own"]`, gjson.Get(report, "hooks.#.name").Raw)
	assert.EqualValues(t, 3, gjson.Get(report, "max_stop_blocks").Int())
	u.agent(0, "trust", "--yes")
	assert.Contains(t, u.tries("echo right"), "No right.")
	assert.Empty(t, u.tries("echo fine"))
}

func TestAFaultyIncludeClosesTheGate(t *testing.T) {
	chain := map[string]string{}
	for i := range 9 {
		chain[fmt.Sprint(i, ".toml")] = including(fmt.Sprint(i+1, ".toml"))
	}
	wide := map[string]string{"a.toml": including(strings.Fields(strings.Repeat("b.toml ", 64))...), "b.toml": "hook = []"}
	for name, c := range map[string]struct {
		include string
		files   map[string]string
		want    string
	}{
		"missing":  {"a.toml", nil, `agent.toml:3: include "a.toml": .*a.toml does not exist`},
		"itself":   {"agent.toml", nil, `agent.toml:3: .*form a cycle`},
		"a cycle":  {"a.toml", map[string]string{"a.toml": including("b.toml"), "b.toml": including("a.toml")}, `b.toml:1: .*cycle \(.*a.toml -> .*b.toml -> .*a.toml\)`},
		"broken":   {"a.toml", map[string]string{"a.toml": "\n[[hook]\n"}, `a.toml:\d: not valid TOML`},
		"empty":    {"a.toml", map[string]string{"a.toml": ""}, `a.toml: the file is empty`},
		"a folder": {".", nil, `not a regular file`},
		"a URL":    {"https://example.com/a.toml", nil, `agent.toml:\d: include: only a file or an oci:// reference`},
		"a digest": {"oci://example.com/a:1@sha256:abc", nil, `agent.toml:\d: include: the digest must be`},
		"too deep": {"0.toml", chain, `7.toml:1: .*nested more than 8 deep`},
		"too many": {"a.toml", wide, `a.toml:1: .*more than 64 includes`},
		"too long": {"a.toml", map[string]string{"a.toml": strings.Repeat("#\n", 1<<20)}, `a.toml: .*(limit|over|larger)`},
	} {
		t.Run(name, func(t *testing.T) {
			u := startUser(t)
			u.writeOwn("agent.toml", "include = [\n  # the team's\n  '"+c.include+"',\n]\n")
			for name, text := range c.files {
				u.writeOwn(name, text)
			}
			assert.Regexp(t, c.want, u.agent(2, "check"))
			assert.Regexp(t, c.want, u.tries("echo fine"))
		})
	}
}

func TestTrustCoversWhatAProjectIncludes(t *testing.T) {
	u := startUser(t)
	granted := blocking("team", "deploy") + "grant.http = ['https://example.com/']\n"
	u.write("agent.toml", including("team.toml"))
	u.write("team.toml", granted)
	assert.Regexp(t, `team.toml:1: hook "team": not trusted yet`, u.tries("echo fine"))
	assert.Contains(t, u.agent(0, "trust", "--yes"), "https://example.com/")
	assert.Empty(t, u.tries("echo fine"))

	u.write("team.toml", strings.Replace(granted, "example.com", "example.org", 1))
	assert.Contains(t, u.tries("echo fine"), "not trusted as it now stands")
	u.write("team.toml", "[ceiling]\nmemory = '1GiB'\n")
	assert.Contains(t, u.agent(2, "check", "--trust-project"), "a project cannot set its own ceiling")
	u.write("team.toml", "[sandbox]\nread = ['~/.ssh']\n")
	assert.Contains(t, u.agent(2, "check"), "the project sets sandbox.read")
}

func TestAnUntrustedProjectCannotHaveOtherFilesRead(t *testing.T) {
	u := startUser(t)
	u.writeOwn("private.toml", "very_private_word = 1\n")
	u.write(".env", "very_private_word = 1\n")
	require.NoError(t, os.Symlink(filepath.Join(u.Home, "private.toml"), filepath.Join(u.Dir, "link.toml")))
	for _, path := range []string{"~/private.toml", ".env", "link.toml"} {
		u.write("agent.toml", including(path))
		refusal := u.tries("echo fine")
		assert.Contains(t, refusal, "not trusted yet", path)
		assert.NotContains(t, refusal, "very_private_word")
	}
}

func TestASessionKeepsWhatItsAgentTakesOutOfAnInclude(t *testing.T) {
	for name, change := range map[string]func(*user){
		"emptied": func(u *user) { u.write("team.toml", "hook = []\n") },
		"removed": func(u *user) { require.NoError(u, os.Remove(filepath.Join(u.Dir, "team.toml"))) },
		"dropped": func(u *user) { u.write("agent.toml", "hook = []\n") },
	} {
		t.Run(name, func(t *testing.T) {
			u := startUser(t)
			u.write("agent.toml", including("team.toml"))
			u.write("team.toml", blocking("team", "deploy"))
			u.agent(0, "trust", "--yes")
			assert.Empty(t, u.send("kept", "PreToolUse", "1", "./tidy"))
			change(u)
			u.send("kept", "PostToolUse", "1", "./tidy")
			assert.Contains(t, u.send("kept", "PreToolUse", "2", "echo deploy"), "No deploy.")
			assert.Empty(t, u.send("kept", "PreToolUse", "3", "echo fine"))
		})
	}
}

func TestPathsProtectsIncludedFiles(t *testing.T) {
	u := startUser(t)
	u.write("agent.toml", including("team.toml")+"[[hook]]\nmodule = 'builtin:paths'\n")
	u.write("team.toml", blocking("rules", "deploy"))
	u.agent(0, "trust", "--yes")
	assert.NotEmpty(t, u.tries("echo > team.toml"))
	assert.Empty(t, u.tries("echo > other.toml"))
}
