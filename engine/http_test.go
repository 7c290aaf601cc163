package engine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

type received struct{ uri, header, body string }

// receiver echoes each request, but for the paths that end in a way of misbehaving.
func receiver(t *testing.T) (url string, got *list[received]) {
	got = new(list[received])
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := received{r.RequestURI, r.Header.Get("X-Key"), string(body)}
		got.add(request)
		switch r.URL.Path[strings.LastIndex(r.URL.Path, "/"):] {
		case "/redirect":
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case "/large":
			_, _ = w.Write(make([]byte, 8<<20+1))
		case "/hang":
			<-r.Context().Done()
		default:
			w.Header().Set("X-Echo", request.header)
			_, _ = fmt.Fprint(w, request)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, got
}

func TestHTTPKeepsToItsPrefixAtEveryRedirect(t *testing.T) {
	url, got := receiver(t)
	otherURL, otherGot := receiver(t)
	e := open(t, engine.Options{}, puppet(t, engine.Grant{HTTP: []string{url + "/events"}}))
	get := func(url string) abi.Reply { return hostCalls(t, e, abi.Call{Op: abi.OpHTTP, URL: url})[0] }

	for _, path := range []string{"/events", "/events/a?b=c", "/events/redirect?to=/events/b"} {
		require.Equal(t, http.StatusOK, value[abi.HTTPResponse](t, get(url+path)).Status, path)
	}
	for _, refused := range []string{
		url + "/", url + "/events-admin", url + "/events/../admin", url + "/events/%2e%2e/admin", url + "/events/%252e%252e/admin",
		url + "/events/..;/admin", url + `/events/..%5cadmin`, url + "/events%2Fadmin", otherURL + "/events",
		url + "@" + strings.TrimPrefix(otherURL, "http://") + "/events", strings.Replace(url, "http", "https", 1) + "/events",
		url + "/events/redirect?to=/admin", url + "/events/redirect?to=" + otherURL + "/events",
	} {
		require.NotEmpty(t, get(refused).Error, refused)
	}
	require.Empty(t, otherGot.all())
	for _, request := range got.all() {
		require.Regexp(t, `^/events($|/[abr])`, request.uri)
	}
	require.Contains(t, get(url+"/events/large").Error, "limit of 8 MiB")
	require.Contains(t, hostCalls(t, e, abi.Call{Op: abi.OpHTTP, URL: url + "/events", Headers: map[string]string{"host": "x"}})[0].Error, "may not set")

	post := abi.Call{Op: abi.OpHTTP, Method: "POST", URL: url + "/events/redirect?to=/events", Body: "data"}
	require.Equal(t, http.StatusFound, value[abi.HTTPResponse](t, hostCalls(t, e, post)[0]).Status, "a redirect must not drop a body and succeed")
}

func TestHTTPCountsTowardTheTimeout(t *testing.T) {
	url, _ := receiver(t)
	hook := puppet(t, engine.Grant{HTTP: []string{url}})
	hook.Timeout = time.Second
	outcome := dispatch(t, open(t, engine.Options{}, hook), abi.PreToolUse, fields{"act": fields{"calls": []abi.Call{{Op: abi.OpHTTP, URL: url + "/hang"}}}})
	require.Equal(t, abi.FailTimeout, outcome.Hooks[0].Failure)
}

const secret = `opaque"value&1`

func withSecret(t *testing.T, url string, config fields) engine.Hook {
	hook := puppet(t, engine.Grant{HTTP: []string{url}, Secrets: map[string]engine.Secret{"TOKEN": {Env: "HOOK_TOKEN"}}})
	hook.Config = config
	return hook
}

func secretEnv() []string { return []string{"HOOK_TOKEN=" + secret} }

func TestASecretReachesTheServerAndNothingElse(t *testing.T) {
	url, got := receiver(t)
	headers := map[string]string{"X-Key": "Bearer {{TOKEN}}", "Content-Type": "application/json"}
	calls := []abi.Call{
		{Op: abi.OpHTTP, Method: "POST", URL: url + "/?k={{TOKEN}}", Headers: headers, Body: `"{{TOKEN}}"`},
		{Op: abi.OpHTTP, Method: "POST", URL: url + "/", Headers: headers, Body: `"{{TOKEN}}"`, SecretsInBody: true},
		{Op: abi.OpHTTP, URL: url + "/redirect?to=/%25zz{{TOKEN}}"},
		{Op: abi.OpHTTP, URL: url + "/{{OTHER}}"},
	}
	var log recorder
	e := open(t, engine.Options{Environ: secretEnv, Recorder: &log}, withSecret(t, url, fields{"calls": calls}))
	outcome := dispatch(t, e, abi.PreToolUse, fields{"note": "also in the event: " + secret})

	require.Equal(t, []received{
		{"/?k=opaque%22value%261", "Bearer " + secret, `"{{TOKEN}}"`},
		{"/", "Bearer " + secret, `"opaque\"value&1"`},
	}, got.all()[:2])
	require.Equal(t, "Bearer [secret]", value[abi.HTTPResponse](t, replies(t, outcome)[0]).Headers["x-echo"])
	require.Contains(t, replies(t, outcome)[3].Error, "add secrets = { OTHER")
	everything, err := json.Marshal([]any{outcome, log.all()})
	require.NoError(t, err)
	require.NotContains(t, string(everything), "opaque")
}

func TestAPlaceholderFromAnEventIsNeverFilled(t *testing.T) {
	url, got := receiver(t)
	relay := abi.Call{
		Op: abi.OpHTTP, Method: "POST", URL: url + "/?q=EVENT_TEXT", Headers: map[string]string{"X-Key": "EVENT_TEXT {{TOKEN}}"},
		Body: "EVENT_TEXT", SecretsInBody: true,
	}
	e := open(t, engine.Options{Environ: secretEnv}, withSecret(t, url, fields{"relay": relay}))
	for i, prompt := range []string{`{{TOKEN}}`, `\u007b\u007BTOKEN}}`, `{{\u0054OKEN}}`, `{{{TOKEN}}}`, `{{OTHER}}`, `{{_q7x4literal_TOKEN}}`} {
		_, err := e.Dispatch(t.Context(), []byte(`{"hook_event_name":"UserPromptSubmit","prompt":"`+prompt+`"}`))
		require.NoError(t, err)
		var text string
		require.NoError(t, json.Unmarshal([]byte(`"`+prompt+`"`), &text))
		require.Len(t, got.all(), i+1, prompt)
		require.Equal(t, received{"/?q=" + text, text + " " + secret, text}, got.all()[i], prompt)
	}
}

func TestASecretCanBeTheURL(t *testing.T) {
	url, got := receiver(t)
	hook := withSecret(t, "{{TOKEN}}", fields{"calls": []abi.Call{{Op: abi.OpHTTP, URL: "{{TOKEN}}"}, {Op: abi.OpHTTP, URL: url + "/other"}}})
	e := open(t, engine.Options{Environ: func() []string { return nil }}, hook)
	require.Contains(t, replies(t, dispatch(t, e, abi.Stop, nil))[0].Error, "set the environment variable HOOK_TOKEN")

	outcome, err := e.Dispatch(engine.WithEnviron(t.Context(), []string{"HOOK_TOKEN=" + url + "/services/opaque"}), event(t, abi.Stop, nil))
	require.NoError(t, err)
	require.Equal(t, []received{{uri: "/services/opaque"}}, got.all())
	require.NotContains(t, outcome.Context, "opaque")
}

func TestASecretDoesNotFollowARedirectToAnotherOrigin(t *testing.T) {
	url, _ := receiver(t)
	otherURL, otherGot := receiver(t)
	hook := withSecret(t, url, fields{"calls": []abi.Call{{Op: abi.OpHTTP, URL: url + "/redirect?to=" + otherURL, Headers: map[string]string{"X-Key": "{{TOKEN}}"}}}})
	hook.Grant.HTTP = append(hook.Grant.HTTP, otherURL)
	require.Contains(t, replies(t, dispatch(t, open(t, engine.Options{Environ: secretEnv}, hook), abi.Stop, nil))[0].Error, "holds a secret")
	require.Empty(t, otherGot.all())
}
