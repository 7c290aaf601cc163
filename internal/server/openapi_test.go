package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// operations maps the description's "METHOD /path" to its operation.
var operations = sync.OnceValue(func() map[string]gjson.Result {
	all := map[string]gjson.Result{}
	for path, item := range gjson.GetBytes(openAPI, "paths").ForEach {
		for method, operation := range item.ForEach {
			all[strings.ToUpper(method.Str)+" "+path.Str] = operation
		}
	}
	return all
})

// contract fails its test for an answer that the description does not allow.
type contract struct {
	t         *testing.T
	succeeded sync.Map
}

func newContract(t *testing.T) *contract { return &contract{t: t} }

func (c *contract) check(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if operation, ok := operations()[r.Pattern]; ok {
			c.checkAnswer(r.Pattern, operation, answer)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	})
}

func (c *contract) checkAnswer(pattern string, operation gjson.Result, answer *httptest.ResponseRecorder) {
	if answer.Code < http.StatusMultipleChoices {
		c.succeeded.Store(pattern, true)
	}
	response := operation.Get("responses." + strconv.Itoa(answer.Code))
	if ref := response.Get("$ref").Str; ref != "" {
		response = gjson.GetBytes(openAPI, strings.ReplaceAll(ref[len("#/"):], "/", "."))
	}
	if !assert.True(c.t, response.Exists(), "%s answered %d, which is not described: %s", pattern, answer.Code, answer.Body) {
		return
	}
	for name := range response.Get("headers").ForEach {
		assert.NotEmpty(c.t, answer.Header().Get(name.Str), "%s %d lacks %s", pattern, answer.Code, name.Str)
	}
	if schema := response.Get("content.application/json.schema"); schema.Exists() {
		assert.NoError(c.t, validate(schema.Raw, answer.Body.Bytes()), "%s %d: %s", pattern, answer.Code, answer.Body)
	} else if !response.Get("content").Exists() {
		assert.Empty(c.t, answer.Body.String())
	}
}

var resolvedSchemas sync.Map

func validate(schema string, body []byte) error {
	resolve, _ := resolvedSchemas.LoadOrStore(schema, sync.OnceValues(func() (*jsonschema.Resolved, error) {
		whole := `{"allOf":[` + schema + `],"$defs":` + gjson.GetBytes(openAPI, "components.schemas").Raw + `}`
		var root jsonschema.Schema
		if err := json.Unmarshal([]byte(strings.ReplaceAll(whole, "#/components/schemas/", "#/$defs/")), &root); err != nil {
			return nil, err
		}
		return root.Resolve(nil)
	}))
	resolved, err := resolve.(func() (*jsonschema.Resolved, error))()
	var value any
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	if err != nil {
		return err
	}
	return resolved.Validate(value)
}

func TestTheDescriptionHasEveryRouteAndKey(t *testing.T) {
	s := &Server{}
	served := slices.Collect(maps.Keys(s.eventRoutes()))
	for _, route := range s.routes() {
		served = append(served, route.pattern)
	}
	assert.ElementsMatch(t, served, slices.Collect(maps.Keys(operations())))

	for name, of := range map[string]reflect.Type{"Hook": reflect.TypeFor[config.Hook](), "Ceiling": reflect.TypeFor[Ceiling]()} {
		var keys []string
		for _, field := range reflect.VisibleFields(of) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
				keys = append(keys, key)
			}
		}
		described := gjson.GetBytes(openAPI, "components.schemas."+name+".properties").Map()
		assert.ElementsMatch(t, keys, slices.Collect(maps.Keys(described)), name)
	}
	require.Error(t, validate(`{"$ref":"#/components/schemas/Outcome"}`, []byte(`{"decision":"maybe","hooks":[]}`)), "the check can fail")
}

func TestEachOperationAdmitsOnlyTheDescribedTokens(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	metrics, err := r.directory.AddToken(t.Context(), "", TokenRequest{Kind: metricsToken})
	require.NoError(t, err)
	auditor, err := r.directory.AddToken(t.Context(), "", TokenRequest{Kind: readToken})
	require.NoError(t, err)
	tokens := map[string]string{
		"admin": acme.Token, "operator": r.operator.Token, "metrics": metrics.Token, "wrong": acme.Token + "x",
		"events":       r.operator.must(201, "POST", "/v1/tenants/acme/tokens", nil).Get("token"),
		"read":         r.operator.must(201, "POST", "/v1/tenants/acme/tokens", obj{"kind": "read"}).Get("token"),
		"operatorRead": auditor.Token,
	}
	for pattern, operation := range operations() {
		method, path, _ := strings.Cut(strings.NewReplacer("{host}", "codex", "{", "", "}", "").Replace(pattern), " ")
		if len(operation.Get("security").Array()) == 0 {
			acme.with("").must(200, method, path, nil)
			continue
		}
		acme.with("").must(401, method, path, nil)
		for kind, token := range tokens {
			described, refusal := len(operation.Get("security.#."+kind).Array()) > 0, 403
			if kind == "wrong" {
				refusal = 401
			}
			if path == "/v1/hosts/codex" { // a host would go ahead after a 401 or a 403
				reply := acme.with(token).must(200, method, path, servetest.Bash("ls"))
				assert.Equal(t, described, reply.Get("hookSpecificOutput.permissionDecision") != "deny", kind)
				continue
			}
			status := acme.with(token).Do(t.Context(), method, path, nil).Status
			assert.Equal(t, described, status != refusal, "%s with a token of the kind %s: %d", pattern, kind, status)
		}
	}
}

func TestEveryOperationWorksAsDescribed(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", obj{"hooks": 5, "memory": "64MiB"})
	for _, path := range []string{"/healthz", "/readyz", "/openapi.json", "/v1/hooks", "/v1/modules", "/v1/secrets", "/v1/decisions"} {
		acme.must(200, "GET", path, nil)
	}

	digest := acme.upload(fixture(t, "parrot"))
	assert.Equal(t, digest, acme.upload(fixture(t, "parrot")))
	unused := acme.upload(fixture(t, "runaway/spin"))
	acme.must(204, "PUT", "/v1/secrets/TOKEN", "hunter2-hunter2\n")
	entry := `{"name":"no","module":"` + digest + `","events":["PreToolUse"],"timeout":"2s","memory":"1MiB","overridable":true,
		"config":{"decision":"block","reason":"not today"},"grant":{"secrets":{"TOKEN":{}}}}`
	assert.JSONEq(t, entry, acme.must(200, "PUT", "/v1/hooks/no", entry).Body)
	assert.JSONEq(t, entry, acme.must(200, "GET", "/v1/hooks/no", nil).Body)
	assert.JSONEq(t, entry, acme.must(200, "GET", "/v1/hooks", nil).Get("hooks.0"))
	assert.JSONEq(t, `{"secrets":["TOKEN"]}`, acme.must(200, "GET", "/v1/secrets", nil).Body)
	acme.must(405, "GET", "/v1/secrets/TOKEN", nil)
	acme.must(404, "GET", "/v1/nothing", nil)

	assert.Equal(t, "not today", acme.judge().Get("reason"))
	assert.Equal(t, "deny", acme.must(200, "POST", "/v1/hosts/claude-code", servetest.Bash("ls")).Get("hookSpecificOutput.permissionDecision"))
	assert.Equal(t, `["block","block"]`, acme.must(200, "GET", "/v1/decisions", nil).Get("decisions.#.outcome.decision"))
	assert.Equal(t, "2", acme.must(200, "GET", "/v1/summary", nil).Get("by_hook.0.block"))
	assert.Equal(t, "not today", acme.must(200, "GET", "/v1/decisions/1", nil).Get("decisions.0.outcome.reason"))
	assert.Equal(t, "not today", acme.must(200, "POST", "/v1/try", servetest.Bash("ls")).Get("outcome.reason"))
	assert.Equal(t, "2", acme.must(200, "GET", "/v1/usage/daily", nil).Get("total.blocks"))
	assert.Equal(t, "2", acme.must(200, "GET", "/v1/usage", nil).Get("usage.blocks"))
	assert.Contains(t, r.operator.must(200, "GET", "/metrics", nil).Body, `wasmhooks_events_total{decision="block",tenant="acme"} 2`)

	acme.must(200, "GET", "/v1/outbox", nil)
	acme.must(200, "GET", "/v1/outbox/events", nil)
	acme.must(200, "POST", "/v1/outbox/requeue", nil)
	acme.must(200, "DELETE", "/v1/outbox/events?hook=no", nil)

	assert.Equal(t, "2", acme.must(200, "POST", "/v1/hooks/no/replay", entry).Get("same"))
	assert.JSONEq(t, entry, acme.must(200, "POST", "/v1/hooks/no/rollback", obj{"version": 1}).Body)
	assert.JSONEq(t, entry, acme.must(200, "GET", "/v1/hooks/no/versions", nil).Get("versions.0.entry"))
	acme.must(204, "DELETE", "/v1/hooks/no/versions", nil)
	assert.Equal(t, "hook.forget", acme.must(200, "GET", "/v1/audit", nil).Get("entries.0.action"))

	assert.Equal(t, "allowed", acme.must(200, "POST", "/v1/decisions/1/allow", nil).Get("state"))
	assert.Equal(t, "[1]", acme.must(200, "GET", "/v1/approvals", nil).Get("approvals.#.decision"))
	acme.must(200, "POST", "/v1/decisions/1/deny", nil)
	assert.Equal(t, "denied", acme.must(200, "GET", "/v1/decisions/1/approval", nil).Get("state"))
	report := `{"time":"2027-01-01T00:00:00Z","event_id":"e","event_name":"Stop","event":{},"outcome":{"decision":"pass"}}`
	assert.Equal(t, "[1,1,[3]]", acme.must(200, "POST", "/v1/reports", report+"\n"+report+"\n{").Get("[stored,repeated,refused.#.line]"))
	assert.JSONEq(t, "{}", acme.must(200, "POST", "/v1/reports/answer", obj{"call": "c"}).Body)

	acme.must(409, "DELETE", "/v1/modules/"+digest, nil)
	acme.must(409, "DELETE", "/v1/secrets/TOKEN", nil)
	assert.Equal(t, `["`+unused+`"]`, acme.must(200, "DELETE", "/v1/modules", nil).Get("deleted"))
	assert.Equal(t, `["`+digest+`"]`, acme.must(200, "GET", "/v1/modules", nil).Get("modules.#.digest"))
	for _, path := range []string{"/v1/hooks/no", "/v1/modules/" + digest, "/v1/secrets/TOKEN"} {
		acme.must(204, "DELETE", path, nil)
		acme.must(404, "DELETE", path, nil)
	}
	assert.Equal(t, "pass", acme.judge().Get("decision"))

	changed := r.operator.must(200, "PUT", "/v1/tenants/acme", `{"ceiling":{"model":true}}`)
	assert.Equal(t, `[true,5,"64MiB"]`, changed.Get("ceiling.[model,hooks,memory]"))
	assert.Empty(t, changed.Get("token"))
	token := r.operator.must(201, "POST", "/v1/tenants/acme/tokens", `{"kind":"events"}`)
	acme.with(token.Get("token")).judge()
	assert.NotContains(t, r.operator.must(200, "GET", "/v1/tenants/acme", nil).Body, token.Get("token"))
	r.operator.must(204, "DELETE", "/v1/tenants/acme/tokens/"+token.Get("id"), nil)
	acme.with(token.Get("token")).must(401, "POST", "/v1/events", servetest.Bash("ls"))
	assert.Equal(t, `["acme"]`, r.operator.must(200, "GET", "/v1/tenants", nil).Get("tenants.#.name"))
	r.operator.must(204, "DELETE", "/v1/tenants/acme", nil)
	acme.must(401, "POST", "/v1/events", servetest.Bash("ls"))

	for pattern := range operations() {
		_, succeeded := r.contract.succeeded.Load(pattern)
		assert.True(t, succeeded, "%s was not tried", pattern)
	}
}
