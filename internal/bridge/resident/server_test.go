//go:build linux || darwin

package resident_test

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAServersPolicyAppliesAndItsAbsenceBlocks(t *testing.T) {
	u := newUser(t)
	u.write(filepath.Join(u.home, "operator.toml"), blocking("PreToolUse", "the server says no")+"matcher = 'Bash'\n")
	token := u.run("", "tenant", "add", "acme")
	require.Zero(t, token.exit, token.stderr)

	serve := exec.CommandContext(t.Context(), u.binary, "serve", "--listen", "127.0.0.1:0", "--config", "operator.toml")
	serve.Dir, serve.Env = u.home, u.env
	log, err := serve.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, serve.Start())
	var address string
	for lines := bufio.NewScanner(log); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`).FindString(lines.Text())
	}
	require.NotEmpty(t, address)

	caller, flag := u.with("AGENT_TOKEN="+strings.TrimSpace(token.stdout)), "--server=http://"+address
	assert.Contains(t, caller.hook("codex", "PreToolUse", flag).denial(), "the server says no")
	assert.Equal(t, passed, caller.hook("codex", "PreToolUse-mcp", flag))
	assert.NotEmpty(t, u.with("AGENT_TOKEN=wrong").hook("codex", "PreToolUse-mcp", flag).denial())

	require.Zero(t, u.run("", "install", "codex", flag).exit)
	assert.Contains(t, u.read(filepath.Join(u.home, ".codex", "hooks.json")), "--server http://"+address)

	require.NoError(t, serve.Process.Kill())
	require.Error(t, serve.Wait())
	assert.Contains(t, caller.hook("codex", "PreToolUse-mcp", flag).denial(), address)
	stop := caller.hook("codex", "Stop", flag)
	assert.Empty(t, stop.get("decision"))
	assert.Contains(t, stop.get("systemMessage"), address)
}
