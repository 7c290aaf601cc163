//go:build unix

package server

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

func serve(t *testing.T, w *testkit.Workspace, args ...string) *servetest.Process {
	t.Helper()
	process, err := servetest.Start(w.Command(append([]string{"serve", "--listen", ":0", "--cache-dir", testkit.CacheDir()}, args...)...))
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return process
}

// holder runs an agent tenant command that prints a token, and nothing else.
func holder(t *testing.T, w *testkit.Workspace, url string, args ...string) client {
	t.Helper()
	stdout, _ := w.Run(0, append([]string{"tenant"}, args...)...)
	require.Regexp(t, `^wh_\w+\n$`, stdout)
	return client{servetest.Client{URL: url, Token: strings.TrimSpace(stdout)}, t}
}

func TestTenantCommands(t *testing.T) {
	t.Parallel()
	w := testkit.NewWorkspace(t)
	process := serve(t, w)
	assert.True(t, strings.HasPrefix(process.URL, "http://127.0.0.1:"))
	acme := holder(t, w, process.URL, "add", "acme", "--hooks", "1", "--memory", "1MiB")
	sender := holder(t, w, process.URL, "token", "acme")
	acme.answer("gate", obj{"decision": "block"})
	assert.Equal(t, "block", sender.judge().Get("decision"))
	sender.must(403, "DELETE", "/v1/hooks/gate", nil)
	for _, args := range [][]string{
		{"add", "acme"}, {"add", "../x"}, {"add"}, {"add", "b", "--fuel", "0"}, {"add", "b", "--http", "example.com"}, {"set", "acme"},
		{"token"}, {"token", "acme", "--kind", "operator"}, {"token", "acme", "--revoke", "x"}, {"usage", "nobody"}, {"remove", "nobody"}, {"frobnicate"},
	} {
		stdout, stderr := w.Run(2, append([]string{"tenant"}, args...)...)
		assert.Empty(t, stdout)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
	}

	w.Run(0, "tenant", "set", "acme", "--model", "--state=false")
	stdout, _ := w.Run(0, "tenant", "usage", "acme", "--json")
	assert.Equal(t, `[1,"1MiB",true,false]`, gjson.Get(stdout, "ceiling.[hooks,memory,model,state]").Raw)
	w.Run(0, "tenant", "token", "acme", "--revoke", gjson.Get(stdout, `tokens.#(kind=="events").id`).Str)
	sender.must(401, "POST", "/v1/events", servetest.Bash("ls"))

	require.NoError(t, process.Stop())
	stdout, _ = w.Run(0, "tenant", "list")
	assert.Regexp(t, `acme +\S+ +1 +1 +0`, stdout)
	stdout, _ = w.Run(0, "tenant", "usage", "acme")
	assert.Contains(t, stdout, "1 of 1")
	files, err := filepath.Glob(filepath.Join(w.Home, "server.db*"))
	require.NoError(t, err)
	for _, file := range files {
		data, _ := os.ReadFile(file)
		assert.NotContains(t, string(data), acme.Token)
	}
	assert.NotContains(t, process.Log(), acme.Token)

	// A replica with an empty cache has a child process fill it.
	process = serve(t, w, "--cache-dir", t.TempDir())
	acme.URL = process.URL
	assert.Equal(t, `["block"]`, acme.judge().Get("[decision,hooks.0.failure]"))
	acme.install("gate", fixture(t, "runaway/remembers"), nil)
	metrics := holder(t, w, process.URL, "token", "--kind", "metrics").must(200, "GET", "/metrics", nil).Body
	assert.Contains(t, metrics, "wasmhooks_compilations_total 2\n")
	w.Run(0, "tenant", "remove", "acme")
	acme.must(401, "POST", "/v1/events", servetest.Bash("ls"))
}

func TestTLSAndDraining(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback, and a client that trusts it
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	w := testkit.NewWorkspace(t)
	w.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	w.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	w.Write("bad.toml", "[[hooks]]")
	for _, args := range [][]string{{"--tls-cert", "cert.pem"}, {"--memory", "1MiB"}, {"--config", "bad.toml"}, {"--listen", "8750"}} {
		w.Run(2, append([]string{"serve", "--listen", ":0"}, args...)...)
	}

	process := serve(t, w, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	acme, watcher := holder(t, w, process.URL, "add", "acme"), holder(t, w, process.URL, "token", "--kind", "operator")
	acme.HTTP, watcher.HTTP = lender.Client(), lender.Client()
	acme.install("slow", fixture(t, "runaway/sleep"), obj{"timeout": "1500ms"})
	answer := make(chan servetest.Reply, 1)
	go func() { answer <- acme.Send(t.Context(), servetest.Bash("ls")) }()
	eventually(t, "the event is in progress", func() bool {
		return len(answer) > 0 || strings.Contains(watcher.must(200, "GET", "/metrics", nil).Body, "wasmhooks_events_in_progress 1")
	})
	require.NoError(t, process.Stop())
	assert.Equal(t, "timeout", (<-answer).Get("hooks.0.failure"))
}

func TestAgentsAskTheServerAndFailClosedWithoutIt(t *testing.T) {
	t.Parallel()
	host, w := testkit.NewWorkspace(t), testkit.NewWorkspace(t)
	process := serve(t, host)
	acme := holder(t, host, process.URL, "add", "acme")
	parrot := fixture(t, "parrot")
	acme.install("gate", parrot, obj{"when": obj{"tool_input.command": "touch *"}, "config": obj{"decision": "block", "reason": "the server says no"}})
	acme.install("watch", parrot, obj{"events": []string{"Stop"}, "mode": "observe"})
	w.Env = append(w.Env, "AGENT_RESIDENT=off", "AGENT_TOKEN="+holder(t, host, "", "token", "acme").Token)
	w.Write("model.jsonl", `{"tool":"Bash","input":{"command":"touch made"}}`+"\n"+`{"text":"done"}`)
	run := []string{"-p", "go", "--model", "script:model.jsonl", "--yolo", "--server", process.URL}
	hook := func(command string) string {
		payload, err := json.Marshal(servetest.Bash(command))
		require.NoError(t, err)
		cmd := w.Command("hook", "--host", "claude-code", "--server", process.URL)
		cmd.Stdin = strings.NewReader(string(payload))
		out, err := cmd.Output()
		require.NoError(t, err)
		return string(out)
	}

	w.Run(0, run...)
	assert.NoFileExists(t, filepath.Join(w.Dir, "made"))
	assert.Contains(t, hook("touch x"), "the server says no")
	assert.NotContains(t, hook("ls"), "deny")
	eventually(t, "the observer sees one Stop", func() bool {
		w.Run(0, "flush", "--server", process.URL)
		return acme.must(200, "GET", "/v1/decisions?hook=watch", nil).Get("decisions.#.event.assistant_message") == `["done"]`
	})

	require.NoError(t, process.Stop())
	assert.Regexp(t, `"deny".*does not answer`, hook("ls"))
	stdout, stderr := w.Run(3, run...)
	assert.Contains(t, stdout+stderr, "does not answer")
}

func TestTheLogAndReplayTakeATenantsName(t *testing.T) {
	t.Parallel()
	w := testkit.NewWorkspace(t)
	entry := func(name, command string) string {
		return fmt.Sprintf("[[hook]]\nname = %q\nmodule = %q\nevents = ['PreToolUse']\n"+
			"when = { tool_input.command = %q }\nconfig = { decision = 'block' }\n", name, fixturePath("parrot"), command)
	}
	w.Write("operator.toml", entry("house", "sudo"))
	w.Write("other.toml", entry("gate", "ls"))
	process := serve(t, w, "--config", "operator.toml")
	acme, bolt := holder(t, w, process.URL, "add", "acme"), holder(t, w, process.URL, "add", "bolt")
	holder(t, w, process.URL, "add", "idle")
	block := func(command string) {
		acme.install("gate", fixture(t, "parrot"), obj{"when": obj{"tool_input.command": command}, "config": obj{"decision": "block"}})
	}
	block("rm")
	for _, command := range []string{"rm", "ls", "sudo"} {
		acme.must(200, "POST", "/v1/events", servetest.Bash(command))
	}
	bolt.must(200, "POST", "/v1/events", servetest.Bash("only for bolt"))
	acme.must(200, "GET", "/v1/decisions", nil) // writes the records that wait
	database := filepath.Join(w.Home, "server.db")
	run := func(status int, tenant string, args ...string) string {
		t.Helper()
		stdout, stderr := w.Run(status, append(args, "--database", database, "--tenant", tenant)...)
		return stdout + stderr
	}

	assert.Regexp(t, `^.*block +PreToolUse Bash  rm\n.*\n.*  ls\n.*  sudo\n.*house: block.*\n$`, run(0, "acme", "log"))
	stdout, _ := w.Run(0, "log", "--tenant", "bolt")
	assert.Regexp(t, `^.*only for bolt\n$`, stdout, "the server's database is the default")
	assert.Contains(t, run(1, "bolt", "log", "1"), "no decision")

	assert.Regexp(t, `^2 decisions: 0 changed.*\n.*left out 1 decision .*AGENT_CONFIG`, run(0, "acme", "replay", "--check"))
	assert.Contains(t, run(2, "acme", "replay", "3"), "AGENT_CONFIG")
	assert.Contains(t, run(1, "acme", "replay", "--check", "--config", "other.toml"), "3 decisions: 3 changed")
	assert.Contains(t, run(1, "idle", "replay", "--check"), "no verdict to compare")
	w.Env = append(w.Env, "AGENT_CONFIG=operator.toml")
	assert.Contains(t, run(0, "acme", "replay", "--check"), "3 decisions: 0 changed")
	block("ls")
	assert.Contains(t, run(1, "acme", "replay", "--check"), "3 decisions: 2 changed")
	assert.Contains(t, run(0, "acme", "replay", "1"), "changed: block -> no match")

	for _, command := range [][]string{{"log"}, {"log", "--outbox"}, {"log", "limits"}, {"replay", "--check"}} {
		assert.Contains(t, run(2, "acne", command...), `no tenant "acne"`)
		assert.Contains(t, run(2, "", command...), "--tenant is empty")
		_, stderr := w.Run(2, append(command, "--database", database)...)
		assert.Contains(t, stderr, "--tenant is missing")
	}

	run(0, "acme", "log", "limits", "--size", "1GiB", "--age", "90d")
	w.Run(0, "tenant", "set", "acme", "--hooks", "5")
	assert.Contains(t, run(0, "acme", "log", "limits"), "of 1.0 GiB, kept for 90 days")
	assert.Contains(t, run(0, "bolt", "log", "limits"), "of 64 MiB, kept for 30 days")
}

func TestTheServersLogHoldsNoSecret(t *testing.T) {
	t.Parallel()
	w := testkit.NewWorkspace(t)
	const held = "plain-looking-words"
	known := "ghp_" + strings.Repeat("a1B2c3", 6)
	w.Env = append(w.Env, "AUDIT="+held)
	good := fmt.Sprintf("[[hook]]\nmodule = %q\nevents = ['Stop']\ngrant.secrets.KEY.env = 'AUDIT'\n", fixturePath("parrot"))
	w.Write("operator.toml", good)
	process := serve(t, w, "--config", "operator.toml")
	w.Write("operator.toml", good+fmt.Sprintf("mode = '%s %s'\n", held, known))
	eventually(t, "the fault is logged", func() bool { return strings.Contains(process.Log(), "stay as they were") })
	assert.Contains(t, process.Log(), "[secret] [REDACTED]")
}
