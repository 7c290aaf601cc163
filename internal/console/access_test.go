package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

var (
	pages = []string{
		"/", "/?span=24h", "/decisions", "/decisions/1", "/decisions/1/case.toml", "/approvals", "/hooks",
		"/hook?name=guard", "/try", "/try?from=1", "/goals", "/outbox",
	}
	actions = []string{"/answer", "/try", "/goal", "/outbox/retry", "/hook/rollback"}
)

func TestEveryPageNeedsThisConsolesSecret(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	first, second := openConsole(t, w), openConsole(t, w)
	assert.Equal(t, "127.0.0.1", first.link.Hostname())
	secret, otherSecret := first.link.Query().Get("token"), second.link.Query().Get("token")
	assert.NotContains(t, first.base, secret)

	stranger := &browser{t: t, client: &http.Client{}, base: first.base}
	for _, path := range pages {
		shown := first.get(path)
		assert.Equal(t, http.StatusOK, shown.status, path)
		assert.NotContains(t, shown.body, secret)
		assert.Contains(t, shown.header.Get("Content-Security-Policy"), "default-src 'none'")
		assert.Equal(t, "no-store", shown.header.Get("Cache-Control"))
	}
	for _, headers := range [][]string{
		nil, {"Cookie", "wasmhooks_token=" + otherSecret}, {"Authorization", "Bearer " + secret[1:]},
	} {
		for _, path := range pages {
			refused := stranger.get(path, headers...)
			assert.Equal(t, http.StatusUnauthorized, refused.status, path)
			assert.NotContains(t, refused.body, "reset")
		}
		for _, path := range actions {
			assert.Equal(t, http.StatusUnauthorized, stranger.post(path, allowing("1"), headers...).status, path)
		}
	}
	assert.Equal(t, http.StatusUnauthorized, stranger.get("/?token="+otherSecret).status)
	assert.True(t, commandBlocked(t, w, "git reset --hard"))
}

func TestTwoConsolesShareABrowser(t *testing.T) {
	t.Parallel()
	first, second := openConsole(t, guarded(t)), openConsole(t, agenttest.New(t, ""))
	second.client = first.client
	assert.Equal(t, http.StatusOK, second.do(http.MethodGet, second.link.String(), nil).status)
	assert.Contains(t, first.get("/decisions").text(), "git reset --hard")
	assert.Contains(t, second.get("/decisions").text(), "No decisions yet")

	for _, path := range []string{"/", "/-/", "/-/guess/"} {
		assert.Empty(t, first.client.Jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1:3000", Path: path}))
	}
}

func TestAnotherSiteCannotReadOrAct(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	b := openConsole(t, w, "--hostname", "tunnel.example.com")
	bearer := "Bearer " + b.link.Query().Get("token")
	for host, status := range map[string]int{
		"example.com": http.StatusForbidden, "localhost.example.com": http.StatusForbidden,
		"localhost": http.StatusOK, "Tunnel.example.com": http.StatusOK,
	} {
		assert.Equal(t, status, b.get("/decisions", "Host", host+":"+b.link.Port(), "Authorization", bearer).status, host)
	}
	for _, headers := range [][]string{
		{"Origin", "http://127.0.0.1:3000"}, {"Origin", "null"},
		{"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"},
	} {
		for _, path := range append(actions, "/sign-in", "/sign-out", "/theme") {
			assert.Equal(t, http.StatusForbidden, b.post(path, allowing("1"), headers...).status, "%s %s", path, headers)
		}
	}
	assert.Equal(t, http.StatusNotFound, b.get("/answer?id=1&answer=allow").status)
	assert.True(t, commandBlocked(t, w, "git reset --hard"))

	planted := "wasmhooks_notice=" + strings.Repeat("0", 64) + "planted"
	assert.NotContains(t, b.get("/", "Cookie", planted).body, "planted")
	for _, back := range []string{"//example.com", `/\example.com`, "https://example.com", "/../../\\example.com"} {
		b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for _, base := range []string{b.base, "http://" + b.link.Host} {
			location := b.do(http.MethodPost, base+"/theme", url.Values{"back": {back}}).header.Get("Location")
			assert.Regexp(t, `^/[^/\\]`, location)
		}
	}
}

func TestAnAgentCannotStartAConsole(t *testing.T) {
	t.Parallel()
	// The second command hides the variable that marks an agent's commands.
	command := testkit.Agent(t) + " ui; env -i HOME=$PWD " + testkit.Agent(t) + " ui"
	w := agenttest.New(t, `{"tool": "Bash", "input": {"command": "`+command+`", "timeout": 60000}} "Done."`)
	run := w.Run("", "-p", "Go.", "--yolo", "--output-format", "stream-json")
	require.Zero(t, run.Status, run.Stderr)
	assert.Equal(t, 2, strings.Count(run.Stdout, "cannot answer in a person's place"), run.Stdout)
	assert.NotContains(t, run.Stdout, "token=")
}

func TestABadAddressIsExplained(t *testing.T) {
	t.Parallel()
	w := agenttest.New(t, "")
	taken := openConsole(t, w).link.Host
	for address, message := range map[string]string{"": "--listen is empty", "x": "HOST:PORT", taken: "pick another"} {
		run := w.Run("", "ui", "--listen", address)
		assert.NotZero(t, run.Status)
		assert.Contains(t, run.Stderr, message)
		assert.Empty(t, run.Stdout)
	}
}
