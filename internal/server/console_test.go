//go:build unix

package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
	"github.com/wasmhooks/wasmhooks/store"
)

// browser keeps cookies, and follows redirects.
type browser struct {
	*http.Client
	t    *testing.T
	root string
}

func (c client) browser() browser {
	jar, err := cookiejar.New(nil)
	require.NoError(c.t, err)
	return browser{&http.Client{Jar: jar}, c.t, c.URL + consoleRoot}
}

func (c client) signIn() browser {
	c.t.Helper()
	b := c.browser()
	b.post(200, "/sign-in", "token", c.Token)
	return b
}

func (b browser) do(status int, method, path, form string) string {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.root+path, strings.NewReader(form))
	require.NoError(b.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := b.Do(request)
	require.NoError(b.t, err)
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	require.NoError(b.t, err)
	require.Equal(b.t, status, response.StatusCode, "%s %s: %s", method, path, page)
	return string(page)
}

func (b browser) get(status int, path string) string {
	b.t.Helper()
	return b.do(status, "GET", path, "")
}

func (b browser) post(status int, path string, pairs ...string) string {
	b.t.Helper()
	return b.do(status, "POST", path, withQuery("", pairs...)[1:])
}

// token makes another token for a tenant, or with an empty name for the operator.
func (r *replica) token(tenant string, kind TokenKind) client {
	r.t.Helper()
	made, err := r.directory.AddToken(r.t.Context(), tenant, TokenRequest{Kind: kind})
	require.NoError(r.t, err)
	return r.operator.with(made.Token)
}

var (
	tenantPages   = []string{"/decisions", "/decisions/1", "/decisions/1/case.toml", "/approvals", "/hooks", "/hook?name=no", "/try"}
	commonPages   = []string{"", "/", "/outbox", "/usage", "/audit"}
	operatorPages = []string{"/tenants", "/tenants?name=acme"}
)

func TestEachTokenSeesThePagesThatTheAPIWouldAllow(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, globex := r.add("acme", nil), r.add("globex", nil)
	acme.answer("no", obj{"decision": "block", "reason": "acme's reason", "rule": "acmes-rule"})
	acme.must(200, "POST", "/v1/events", servetest.Bash("acmes-command"))
	globex.answer("globexs-hook", obj{"decision": "block"})
	globex.must(200, "POST", "/v1/events", servetest.Bash("globexs-command"))

	visit := func(b browser, status int, paths []string) (all string) {
		for _, path := range paths {
			all += b.get(status, path)
		}
		return all
	}
	acme.must(200, "GET", "/v1/decisions/1", nil) // which also writes the log
	for _, holder := range []client{acme, r.token("acme", readToken)} {
		b := holder.signIn()
		all := visit(b, 200, tenantPages) + visit(b, 200, commonPages) + visit(b, 403, operatorPages)
		all += b.get(404, "/decisions/2") + b.get(404, "/decisions/2/case.toml") + b.get(404, "/try?from=2")
		assert.Contains(t, all, "acmes-command")
		assert.NotContains(t, all, "globex")
		assert.NotContains(t, b.get(200, "/decisions?grep=globexs"), "globexs-command")
		assert.Contains(t, b.get(200, "/"), "acmes-rule")
		b.get(403, "/audit?tenant=globex")
		assert.Contains(t, b.get(404, "/goals"), "kept on the machine that runs it")
	}
	for _, holder := range []client{r.operator, r.token("", readToken)} {
		b := holder.signIn()
		all := visit(b, 403, tenantPages) + visit(b, 200, commonPages) + visit(b, 200, operatorPages)
		assert.NotContains(t, all, "acmes-command")
		for _, path := range []string{"/tenants", "/usage", "/audit"} {
			assert.Regexp(t, `(?s)acme.*globex|globex.*acme`, b.get(200, path), path)
		}
	}
	for _, holder := range []client{r.token("acme", EventsToken), r.token("", metricsToken)} {
		b := holder.browser()
		assert.Contains(t, b.post(401, "/sign-in", "token", holder.Token), "admin, read or operator token")
		visit(b, 401, tenantPages)
		holder.must(403, "GET", consoleRoot+"/decisions", nil)
	}
	acme.browser().post(401, "/sign-in", "token", acme.Token+"x")
}

func TestARevokedTokenLosesTheConsoleOnEveryReplica(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, second := r.add("acme", nil), startAt(t, r.dsn)
	made := r.operator.must(201, "POST", "/v1/tenants/acme/tokens", obj{"kind": "admin"})
	b := acme.with(made.Get("token")).on(second).signIn()
	r.operator.must(204, "DELETE", "/v1/tenants/acme/tokens/"+made.Get("id"), nil)
	b.get(401, "/decisions")

	b = acme.signIn()
	r.operator.must(204, "DELETE", "/v1/tenants/acme", nil)
	b.get(401, "/")
}

func TestTheConsoleRollsBackAndTriesAsTheAPIDoes(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	acme.answer("no", obj{"decision": "block", "reason": "the first"})
	acme.answer("no", obj{"decision": "block", "reason": "the second"})
	admin, reader, stranger := acme.signIn(), r.token("acme", readToken).signIn(), r.add("globex", nil).signIn()

	assert.Contains(t, admin.get(200, "/hook?name=no"), "Roll back to version 1")
	assert.NotContains(t, reader.get(200, "/hook?name=no"), "Roll back to")
	reader.post(403, "/hook/rollback", "name", "no", "version", "1")
	stranger.post(404, "/hook/rollback", "name", "no", "version", "1")
	for _, name := range []string{"..", "../tenants/acme", "no/versions?", ""} {
		admin.post(404, "/hook/rollback", "name", name, "version", "1")
	}
	assert.Contains(t, admin.post(200, "/try", "command", "ls"), "the second")
	admin.post(200, "/hook/rollback", "name", "no", "version", "1")
	assert.Contains(t, admin.post(200, "/try", "command", "ls"), "the first")
	admin.post(400, "/try", "event", "{")
	reader.post(403, "/try", "command", "ls")
	assert.NotContains(t, stranger.post(200, "/try", "command", "ls"), "the first")
	assert.Equal(t, "0", acme.must(200, "GET", "/v1/summary", nil).Get("total"), "a try is not logged")

	trail := acme.must(200, "GET", "/v1/audit?action=hook.rollback", nil)
	assert.Equal(t, `["no","admin","127.0.0.1"]`, trail.Get("entries.0.[target,by.kind,by.address]"))
	assert.Equal(t, "read", trail.Get("entries.#(refused=403).by.kind"))
}

func TestTheConsoleKeepsToTheTenantsQuotas(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, globex := r.add("acme", nil).signIn(), r.add("globex", nil).signIn()
	stored, err := r.store.Tenant(t.Context(), "acme")
	require.NoError(t, err)
	r.tenant(stored.ID).requests.Add(maxRequests)
	acme.get(429, "/decisions")
	acme.get(429, "/hooks")
	globex.get(200, "/decisions")
}

func TestATenantCannotReadOrFindWhatTheOperatorsHooksSaw(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "operator.toml")
	entry := fmt.Sprintf("[[hook]]\nname = 'gate'\nmodule = %q\nevents = ['PreToolUse']\ntimeout = '1m'\ngrant.state = true\n"+
		"config.calls = [{op = 'set', key = 'operators-key', value = 1}]\n", testkit.GoGuest(t, "engine/testdata/puppet"))
	require.NoError(t, os.WriteFile(file, []byte(entry), 0o600))
	r := start(t, func(o *Options) { o.ConfigFile = file })
	acme := r.add("acme", nil)
	acme.judge()
	b := acme.signIn()
	assert.NotContains(t, b.get(200, "/decisions/1")+b.get(200, "/decisions/1/case.toml"), "operators-key")
	assert.NotContains(t, b.post(200, "/try", "command", "ls"), "gate")

	stored, err := r.store.Tenant(t.Context(), "acme")
	require.NoError(t, err)
	whole, err := r.store.Decisions(t.Context(), store.Filter{Tenant: stored.ID, Text: "operators-key"})
	require.NoError(t, err)
	require.Len(t, whole, 1, "the log has it")
	for text, found := range map[string]string{"operators-key": "0", "Bash": "1"} {
		assert.Equal(t, found, acme.must(200, "GET", "/v1/decisions?grep="+text, nil).Get("decisions.#"), text)
		assert.Equal(t, found, acme.must(200, "GET", "/v1/summary?grep="+text, nil).Get("total"), text)
	}
}

func TestTheConsoleRetriesOneTenantsQueue(t *testing.T) {
	t.Parallel()
	receiver := testkit.NewReceiver(t)
	receiver.Refusal.Store(404)
	r := start(t, func(o *Options) { o.ConfigFile = auditFile(t, receiver.URL) })
	acme, globex := r.add("acme", nil), r.add("globex", nil)
	acme.must(200, "POST", "/v1/events", paddedPrompt("a", 0))
	globex.must(200, "POST", "/v1/events", paddedPrompt("g", 0))
	setAside := func() string {
		return r.operator.must(200, "GET", "/v1/outbox/events?state=set_aside", nil).Get("events.#.tenant")
	}
	eventually(t, "set aside", func() bool { return setAside() == `["acme","globex"]` })
	b, operator := acme.signIn(), r.operator.signIn()
	assert.Contains(t, operator.get(200, "/outbox"), "404")
	assert.NotContains(t, b.get(200, "/outbox"), "Last error", "it names the operator's receiver")

	receiver.Refusal.Store(0)
	queue := url.Values{"source": {operatorSource}, "hook": {"audit"}}
	r.token("acme", readToken).signIn().post(403, "/outbox/retry", "queue", "?"+queue.Encode())
	assert.Contains(t, b.post(200, "/outbox/retry", "queue", "?"+queue.Encode()), "1 event is back in the queue")
	assert.Equal(t, `["globex"]`, setAside())
	queue.Set("tenant", "globex")
	b.post(404, "/outbox/retry", "queue", "?"+queue.Encode())
	operator.post(200, "/outbox/retry", "queue", "?"+queue.Encode())
	globex.awaitEmptyOutbox()
}

func TestTheConsoleAllowsABlockOnce(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	acme.install("no", fixture(t, "parrot"), obj{"overridable": true, "config": obj{"decision": "block"}})
	assert.Equal(t, "block", acme.judge().Get("decision"))
	admin := acme.signIn()
	assert.Contains(t, admin.get(200, "/decisions/1"), "Allow once")

	r.token("acme", readToken).signIn().post(403, "/answer", "id", "1", "answer", "allow")
	r.add("globex", nil).signIn().post(404, "/answer", "id", "1", "answer", "allow")
	r.operator.signIn().post(403, "/answer", "id", "1", "answer", "allow")
	admin.post(409, "/answer", "id", "1", "answer", "deny")
	admin.post(200, "/answer", "id", "1", "answer", "allow")
	assert.Contains(t, admin.get(200, "/decisions/1"), "Take it back")
	assert.NotEqual(t, "block", acme.judge().Get("decision"))
	assert.Equal(t, "block", acme.judge().Get("decision"))
	assert.Equal(t, "1", acme.must(200, "GET", "/v1/summary", nil).Get("answers.allowed"))
}

func TestTheSummaryOfAServerIsTheSameByAPIAndDatabase(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, globex := r.add("acme", nil), r.add("globex", nil)
	acme.answer("no", obj{"decision": "block", "rule": "never"})
	globex.answer("fine", obj{})
	acme.judge()
	acme.judge()
	globex.judge()

	// These arrive late. By one offset for the whole year, one of them would count for the wrong day.
	for _, late := range []string{"2026-01-10T03:00:00Z", "2026-07-10T03:00:00Z"} {
		acme.must(200, "POST", "/v1/reports", obj{
			"time": late, "event_id": late, "event_name": "Stop", "event": obj{}, "outcome": obj{"decision": "pass"},
		})
	}

	w := testkit.NewWorkspace(t)
	w.Env = append(w.Env, "TZ=America/St_Johns", "AGENT_TOKEN="+r.token("acme", readToken).Token)
	for _, flags := range []string{"--json", "--hook no --since 2d", "--person absent --json", "--failed"} {
		args := strings.Fields("log --summary " + flags)
		remote, _ := w.Run(0, append(args, "--server", acme.URL)...)
		direct, _ := w.Run(0, append(args, "--database", r.dsn, "--tenant", "acme")...)
		assert.Equal(t, direct, remote, flags)
	}
	text, _ := w.Run(0, "log", "--summary", "--server", acme.URL)
	assert.Regexp(t, `(?s)^4 decisions: 2 blocked.*\nno: never +2 +0 +0 +0 +2 +0\n.*\n2026-01-09 +1 .*\n2026-07-10 +1 `, text)

	assert.Equal(t, "2", acme.must(200, "GET", "/v1/summary?by=hour&zone=Europe/Paris", nil).Get("block"))
	for _, query := range []string{"by=week", "zone=Mars", "zone=../../etc/passwd", "zone=-01:07", "limit=0", "persn=x"} {
		key, _, _ := strings.Cut(query, "=")
		assert.Contains(t, acme.must(400, "GET", "/v1/summary?"+query, nil).Get("error"), key)
	}
}

func TestAWaitingAskIsShownWithItsOwnCallWhateverSharesItsEventID(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, globex := r.add("acme", nil), r.add("globex", nil)
	for _, machine := range []string{"first", "second"} {
		acme.must(200, "POST", "/v1/reports", obj{
			"time": "2026-01-02T03:04:05Z", "event_id": "same", "event_name": "PreToolUse", "tool_name": "Bash",
			"machine": machine, "call": machine, "event": servetest.Bash(machine + "-command"),
			"outcome": obj{"decision": "ask", "hooks": []obj{{"name": "careful", "decision": "ask", "overridable": true}}},
		})
	}
	question := obj{"call": "first", "event_id": "same", "wait_seconds": 600}
	acme.must(200, "POST", "/v1/reports/answer", question)

	admin := acme.signIn()
	waiting := admin.get(200, "/approvals")
	assert.Contains(t, waiting, "first-command")
	assert.NotContains(t, waiting, "second-command")
	assert.NotContains(t, admin.get(200, "/decisions/2"), "waits for an answer")
	assert.NotContains(t, globex.signIn().get(200, "/approvals"), "first-command")

	admin.post(200, "/answer", "id", "1", "answer", "deny")
	assert.Equal(t, "block", acme.must(200, "POST", "/v1/reports/answer", question).Get("answer.decision"))
	assert.NotContains(t, admin.get(200, "/approvals"), "first-command")
}
