//go:build interop

package hosts_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

const releaseHook = `import { ask, block, type Event } from "wasmhooks";

export const manifest = { events: ["PreToolUse"], matcher: "Bash" };

export default function (event: Event) {
  if (event.tool_input.command.includes("released")) return ask("A release needs an admin.");
  if (event.tool_input.command.includes("tagged")) return block("No tags today.");
}
`

// publishPolicy builds the hook, and pushes it in a bundle.
func publishPolicy(t *testing.T, registry string) (reference string) {
	author := agenttest.New(t, "")
	author.Env = slices.Concat(author.Env, testkit.NpmSettings(),
		[]string{"PATH=" + filepath.Dir(peer(t, "HOSTS_NODE")) + ":/usr/bin:/bin"})
	author.Write("release.ts", releaseHook)
	author.Write("policy.toml", "[[hook]]\nmodule = 'release.wasm'\noverridable = true\n")
	reference = "oci://" + registry + "/acme/policy:1.0.0"
	for _, args := range [][]string{{"build", "release.ts"}, {"push", "policy.toml", reference}} {
		outcome := author.Run("", args...)
		require.Zero(t, outcome.Status, outcome.Stderr)
	}
	return reference
}

// admin is signed in to a server's console.
type admin struct {
	*http.Client
	t    *testing.T
	root string
}

func signIn(t *testing.T, server, token string) admin {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	a := admin{&http.Client{Jar: jar}, t, server + "/console"}
	a.send(http.MethodPost, "/sign-in", url.Values{"token": {token}})
	return a
}

func (a admin) send(method, path string, form url.Values) (page string) {
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.root+path, strings.NewReader(form.Encode()))
	require.NoError(a.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := a.Do(request)
	require.NoError(a.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(a.t, err)
	require.Equal(a.t, http.StatusOK, response.StatusCode, "%s: %s", path, body)
	return string(body)
}

// answerFirst waits for a page to link to a decision, and answers it.
func (a admin) answerFirst(path, answer string) {
	link := regexp.MustCompile(`/decisions/(\d+)"`)
	var found []string
	for start := time.Now(); found == nil; time.Sleep(100 * time.Millisecond) {
		require.Less(a.t, time.Since(start), agenttest.Patience, "%s stays empty", path)
		found = link.FindStringSubmatch(a.send(http.MethodGet, path, nil))
	}
	a.send(http.MethodPost, "/answer", url.Values{"id": {found[1]}, "answer": {answer}})
}

func TestInteropAnAdminAnswersTheOrganisationsHookInACodexGoal(t *testing.T) {
	t.Parallel()
	registry, stopRegistry := testkit.StartRegistry(t, "")
	bundle := publishPolicy(t, registry)

	office := testkit.NewWorkspace(t)
	adminToken, _ := office.Run(0, "tenant", "add", "acme")
	machineToken, _ := office.Run(0, "tenant", "token", "acme")
	server, err := servetest.Start(office.Command("serve", "--listen", ":0", "--cache-dir", testkit.CacheDir()))
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	console := signIn(t, server.URL, adminToken)

	s := &goalSite{workspace: managedWorkspace(t, "codex")}
	report := fmt.Sprintf("[report]\nserver = %q\ntoken_file = 'token'\n", server.URL)
	s.output(s.Env, report, "tee", "/etc/wasmhooks/agent.toml")
	s.output(s.Env, machineToken, "tee", "/etc/wasmhooks/token")
	s.agent("add", bundle, "--config", "/etc/wasmhooks/agent.toml", "--yes")
	stopRegistry()

	tag, release := s.shell("echo once >> tagged"), s.shell("echo once >> released")
	s.play(tag, release, tag, tag, release, say("Done."))
	args := s.goal("set", "Release it.", "--gate", "test -f released", "--ask-timeout", "10m")
	argv := slices.Concat(s.wrapper, []string{s.program}, args)
	goal := s.Command(argv[0], argv[1:]...)
	goal.Stderr = os.Stderr
	require.NoError(t, goal.Start())

	console.answerFirst("/decisions?decision=block", "allow")
	console.answerFirst("/approvals", "allow")
	console.answerFirst("/approvals", "deny")
	require.NoError(t, goal.Wait())
	assert.Equal(t, "once\n", s.read(filepath.Join(s.Dir, "tagged")))
	assert.Equal(t, "once\n", s.read(filepath.Join(s.Dir, "released")))

	s.agent("flush")
	summary, _ := office.Run(0, "log", "--tenant", "acme", "--summary", "--json")
	assert.JSONEq(t, `{"allowed": 2, "denied": 1}`, gjson.Get(summary, "answers.{allowed,denied}").Raw)
	assert.Contains(t, console.send(http.MethodGet, "/decisions?decision=block", nil), "No tags today.")
}
