package console_test

import (
	"bufio"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

const guard = "[[hook]]\nmodule = \"builtin:guard\"\n"

// browser has opened the link of one agent ui.
type browser struct {
	t      *testing.T
	client *http.Client
	// link is what was printed, and base the URL of the first page without its last slash.
	link *url.URL
	base string
}

func openConsole(t *testing.T, w *agenttest.Workspace, args ...string) *browser {
	cmd := w.Command(testkit.Agent(t), append([]string{"ui"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	printed, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	b := &browser{t: t, client: &http.Client{Jar: jar}}
	b.link, err = url.Parse(strings.TrimSpace(printed))
	require.NoError(t, err)
	first := b.do(http.MethodGet, b.link.String(), nil)
	require.Equal(t, http.StatusOK, first.status, first.body)
	b.base = strings.TrimSuffix(first.url, "/")
	return b
}

type reply struct {
	status    int
	header    http.Header
	url, body string
}

var tags = regexp.MustCompile(`<[^>]*>`)

// text is what a person reads.
func (r reply) text() string { return html.UnescapeString(tags.ReplaceAllString(r.body, "")) }

// do takes headers as names and values by turns.
func (b *browser) do(method, address string, form url.Values, headers ...string) reply {
	request, err := http.NewRequestWithContext(b.t.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(b.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := b.client.Do(request)
	require.NoError(b.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(b.t, err)
	return reply{response.StatusCode, response.Header, response.Request.URL.String(), string(body)}
}

func (b *browser) get(path string, headers ...string) reply {
	return b.do(http.MethodGet, b.base+path, nil, headers...)
}

func (b *browser) post(path string, form url.Values, headers ...string) reply {
	return b.do(http.MethodPost, b.base+path, form, headers...)
}

func allowing(id string) url.Values { return url.Values{"id": {id}, "answer": {"allow"}} }

// blocked has hooks judge a call as they would for Claude Code. Nothing runs it.
func blocked(t *testing.T, w *agenttest.Workspace, tool string, input map[string]string) bool {
	payload, err := json.Marshal(map[string]any{
		"hook_event_name": "PreToolUse", "session_id": "s", "transcript_path": "/dev/null", "cwd": w.Dir,
		"tool_name": tool, "tool_input": input,
	})
	require.NoError(t, err)
	run := w.Run(string(payload), "hook", "--host", "claude-code")
	return run.Status == 2 || gjson.Get(run.Stdout, "hookSpecificOutput.permissionDecision").Str == "deny"
}

func commandBlocked(t *testing.T, w *agenttest.Workspace, command string) bool {
	return blocked(t, w, "Bash", map[string]string{"command": command})
}

// guarded returns a workspace whose log has one block, as decision 1.
func guarded(t *testing.T) *agenttest.Workspace {
	w := agenttest.New(t, "")
	w.Configure(guard)
	require.True(t, commandBlocked(t, w, "git reset --hard"))
	return w
}
