package server

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
	"github.com/wasmhooks/wasmhooks/store"
)

func TestTheTrailHasEveryChangeAndRefusalAndNoSecret(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, bolt := r.add("acme", nil), r.add("bolt", nil)
	const secret = "plain&simple-words"
	made := r.operator.must(201, "POST", "/v1/tenants/acme/tokens", obj{"label": "the build bot"})
	agent := acme.with(made.Get("token"))
	acme.must(204, "PUT", "/v1/secrets/KEY", "the-first-value")
	acme.must(204, "PUT", "/v1/secrets/KEY", secret)
	acme.answer("gate", obj{"decision": "block", "reason": "pasted " + secret})
	acme.answer("gate", obj{"decision": "ask"})
	agent.must(403, "DELETE", "/v1/hooks/gate", nil)
	acme.must(400, "PUT", "/v1/hooks/gate", obj{"module": secret})
	acme.must(403, "DELETE", "/v1/tenants/bolt", nil)
	acme.with("wrong").must(401, "DELETE", "/v1/hooks/gate", nil)
	r.operator.must(404, "DELETE", "/v1/tenants/acme/tokens/"+agent.Token, nil)
	r.operator.must(200, "PUT", "/v1/tenants/acme", obj{"ceiling": obj{"http": []string{"https://example.com"}}})
	acme.must(204, "DELETE", "/v1/hooks/gate", nil)
	acme.must(204, "DELETE", "/v1/secrets/KEY", nil)

	own := acme.must(200, "GET", "/v1/audit?after=0", nil)
	assert.JSONEq(t, `[["tenant.add"],["token.add"],["secret.put"],["secret.put"],["module.add"],["hook.put"],["module.add"],
		["hook.put"],["hook.delete",403],["hook.put",400],["tenant.remove",403],["tenant.set"],["hook.delete"],["secret.delete"]]`,
		own.Get("entries.#.[action,refused]"))
	assert.Equal(t, `["pasted [secret]","ask"]`, own.Get("entries.7.[before.config.reason,after.config.decision]"))
	assert.Equal(t, `["gate","tenant","events","the build bot","`+made.Get("id")+`","127.0.0.1"]`,
		own.Get("entries.8.[target,by.role,by.kind,by.label,by.token,by.address]"))
	assert.Equal(t, `[["*"],["https://example.com"],{"role":"operator","via":"api"}]`, own.Get("entries.11.[before.http,after.http,by]"))
	assert.Equal(t, "[]", acme.must(200, "GET", own.Get("next"), nil).Get("entries"))
	assert.Equal(t, `["tenant.add"]`, bolt.must(200, "GET", "/v1/audit", nil).Get("entries.#.action"))
	bolt.must(403, "GET", "/v1/audit?tenant=acme", nil)
	bolt.must(400, "POST", "/v1/outbox/requeue?tenant=acme", nil)
	assert.Equal(t, `["bolt"]`, r.operator.must(200, "GET", "/v1/audit?action=outbox", nil).Get("entries.#.tenant"))
	bolt.must(400, "GET", "/v1/audit?limit=0", nil)

	all := r.operator.must(200, "GET", "/v1/audit", nil)
	assert.Equal(t, `["unknown","hook.delete"]`, all.Get("entries.#(refused==401).[by.role,action]"))
	assert.Equal(t, `["acme","token.revoke"]`, all.Get("entries.#(refused==404).[tenant,action]"))
	for _, hidden := range []string{"simple-words", "the-first-value", acme.Token, agent.Token, r.operator.Token} {
		assert.NotContains(t, all.Body, hidden)
	}

	r.operator.must(204, "DELETE", "/v1/tenants/acme", nil)
	left := r.operator.must(200, "GET", "/v1/audit?tenant=acme&refused=false", nil)
	assert.Equal(t, `["tenant.remove","secret.delete"]`, left.Get("entries.[0.action,1.action]"))
	assert.NotContains(t, left.Body, "pasted")
	assert.Equal(t, `["tenant.add"]`, r.add("acme", nil).must(200, "GET", "/v1/audit", nil).Get("entries.#.action"))
}

func TestEveryChangingRouteHasAnAction(t *testing.T) {
	for _, route := range (&Server{}).routes() {
		if route.changes() {
			assert.Contains(t, actions, route.pattern)
		}
	}
}

func TestAFloodOfRefusalsIsCountedAndHidesNobodyElses(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, bolt := r.add("acme", nil), r.add("bolt", nil)
	const flood = 3 * maxRefusals
	for range flood {
		acme.must(404, "DELETE", "/v1/hooks/none", nil)
	}
	bolt.must(404, "DELETE", "/v1/hooks/none", nil)
	require.NoError(t, r.sumUpRefusals(t.Context()))
	assert.Equal(t, "1", bolt.must(200, "GET", "/v1/audit?refused=true", nil).Get("entries.#"))
	eventually(t, "each refusal is listed or counted", func() bool {
		entries, err := r.store.AuditTrail(t.Context(), store.AuditFilter{Tenant: "acme", Refused: new(true), Limit: flood})
		total := 0
		for _, entry := range entries {
			total += max(entry.Count, 1)
		}
		return err == nil && total == flood && len(entries) < flood
	})
}

func TestATokenExpiresOnAReplicaThatRemembersIt(t *testing.T) {
	t.Parallel()
	first := start(t)
	second := startAt(t, first.dsn)
	acme := first.add("acme", nil)
	for _, bad := range []obj{
		{"expires": "2001-01-01T00:00:00Z"}, {"expires": "soon"}, {"expires": "0d"},
		{"label": "a\nb"}, {"label": strings.Repeat("x", 201)}, {"label": acme.Token},
	} {
		first.operator.must(400, "POST", "/v1/tenants/acme/tokens", bad)
	}
	made := first.operator.must(201, "POST", "/v1/tenants/acme/tokens", obj{"kind": "admin", "label": "ci", "expires": "3s"})
	holder := acme.on(second).with(made.Get("token"))
	holder.judge()
	expires, err := time.Parse(time.RFC3339, made.Get("expires"))
	require.NoError(t, err)
	time.Sleep(time.Until(expires))
	assert.Contains(t, holder.must(401, "POST", "/v1/events", servetest.Bash("ls")).Get("error"), "expired")
	holder.on(first).must(401, "PUT", "/v1/secrets/KEY", "late")
	assert.Equal(t, `[401,"ci"]`, acme.must(200, "GET", "/v1/audit", nil).Get("entries.0.[refused,by.label]"))

	for range maxTokens - 1 { // the last takes the expired one's place
		_, err := first.directory.AddToken(t.Context(), "acme", TokenRequest{Kind: "read-only"})
		require.NoError(t, err)
	}
	first.operator.must(409, "POST", "/v1/tenants/acme/tokens", nil)
}

func TestAValueThatBecomesASecretLeavesTheTrailAndTheVersions(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", nil)
	acme.answer("gate", obj{"reason": "pasted plain-words"})
	acme.must(204, "PUT", "/v1/secrets/KEY", "plain-words")
	acme.answer("gate", obj{"reason": "mended"})
	for _, path := range []string{"/v1/audit?action=hook", "/v1/hooks/gate/versions"} {
		body := acme.must(200, "GET", path, nil).Body
		assert.Contains(t, body, "pasted [secret]")
		assert.NotContains(t, body, "plain-words")
	}
	assert.Equal(t, "[]", acme.must(200, "GET", "/v1/audit?action=%25", nil).Get("entries"))
}
