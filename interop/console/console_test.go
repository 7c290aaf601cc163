//go:build interop

// Package console drives every page and action of agent ui and agent serve in Chromium. The Go side
// sets the scene, and testdata/*.mjs act in the browser.
package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// drive runs a file of testdata, which finds scene in its environment.
func drive(t *testing.T, w *testkit.Workspace, file string, scene map[string]any) {
	tools := os.Getenv("CONSOLE_TOOLS")
	require.DirExists(t, tools, "run make interop-console")
	chromium, err := exec.LookPath("chromium")
	require.NoError(t, err)
	scene["agent"], scene["env"], scene["dir"] = testkit.Agent(t), w.Env, w.Dir
	scene["policy"] = filepath.Join(w.Home, "agent.toml")
	scene["chromium"], scene["tools"], scene["shots"] = chromium, tools, os.Getenv("CONSOLE_SHOTS")
	encoded, err := json.Marshal(scene)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), filepath.Join(tools, "node", "bin", "node"), filepath.Join("testdata", file))
	cmd.Env = []string{"SCENE=" + string(encoded), "HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	t.Log(string(out))
	require.NoError(t, err)
}

// awayReceiver refuses events with status, until there is a request for returnURL.
func awayReceiver(t *testing.T, status int64) (receiver *testkit.Receiver, returnURL string) {
	receiver = testkit.NewReceiver(t)
	receiver.Refusal.Store(status)
	control := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		receiver.Refusal.Store(0)
	}))
	t.Cleanup(control.Close)
	return receiver, control.URL
}

func newProject(t *testing.T, receiver *testkit.Receiver) *testkit.Workspace {
	w := testkit.NewWorkspace(t)
	policy, err := os.ReadFile("testdata/policy.toml")
	require.NoError(t, err)
	filled := strings.NewReplacer("$RECEIVER", receiver.URL, "$ROOT", testkit.Root()).Replace(string(policy))
	require.NoError(t, os.WriteFile(filepath.Join(w.Home, "agent.toml"), []byte(filled), 0o600))
	return w
}

func TestAgentUI(t *testing.T) {
	t.Parallel()
	receiver, returnURL := awayReceiver(t, http.StatusServiceUnavailable)
	w := newProject(t, receiver)
	writeHistory(t, filepath.Join(w.Home, "agent.db"), "", judgeSamples(t, w))

	drive(t, w, "ui.mjs", map[string]any{"receiverReturns": returnURL, "emptyEnv": testkit.NewWorkspace(t).Env})
	require.Len(t, receiver.Bodies(), 1, "the retry delivers")
}

func serve(t *testing.T, w *testkit.Workspace) (url string) {
	server, err := servetest.Start(w.Command("serve", "--listen", ":0", "--cache-dir", testkit.CacheDir()))
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	return server.URL
}

func TestAgentServe(t *testing.T) {
	t.Parallel()
	// The server sets the event aside after this answer, so nothing but a retry delivers it.
	receiver, returnURL := awayReceiver(t, http.StatusNotFound)
	laptop, w := newProject(t, receiver), testkit.NewWorkspace(t)
	token := func(w *testkit.Workspace, args ...string) string {
		stdout, _ := w.Run(0, append([]string{"tenant"}, args...)...)
		return strings.TrimSpace(stdout)
	}
	tokens := map[string]string{
		"admin":     token(w, "add", "engineering", "--http", receiver.URL),
		"read":      token(w, "token", "engineering", "--kind", "read", "--label", "dashboard"),
		"events":    token(w, "token", "engineering", "--label", "laptops"),
		"neighbour": token(w, "add", "research"),
		"operator":  token(w, "token", "--kind", "operator"),
	}
	database := filepath.Join(w.Home, "server.db")
	writeHistory(t, database, tenantID(t, database, "engineering"), judgeSamples(t, laptop))

	server := serve(t, w)
	admin := servetest.Client{URL: server, Token: tokens["admin"]}
	put := func(name, module, entry string) {
		var fields servetest.Object
		require.NoError(t, json.Unmarshal([]byte(entry), &fields))
		require.NoError(t, admin.Put(t.Context(), name, module, fields).Expect(http.StatusOK))
	}
	put("guard", "builtin:guard", `{"overridable": true}`)
	put("guard", "builtin:guard", `{"overridable": true, "config": {"disable": ["git-reset-hard"]}}`)
	put("paths", "builtin:paths", `{}`)
	put("audit-feed", "builtin:webhook",
		fmt.Sprintf(`{"events": ["PostToolUse"], "grant": {"http": [%q]}}`, receiver.URL))

	empty := testkit.NewWorkspace(t)
	tokens["emptyOperator"] = token(empty, "token", "--kind", "operator")

	drive(t, laptop, "serve.mjs", map[string]any{
		"receiverReturns": returnURL, "server": server, "emptyServer": serve(t, empty), "tokens": tokens,
	})
	require.Len(t, receiver.Bodies(), 1, "the retry delivers")
}
