package server

import (
	"errors"
	"io"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

func TestARevocationHoldsOnEveryReplicaWhenItReturns(t *testing.T) {
	t.Parallel()
	first := start(t)
	second := startAt(t, first.dsn)
	// Without its polling, the second replica keeps its view for as long as that is allowed.
	second.end()
	second.jobs.Wait()
	known := func(token string) error {
		request := httptest.NewRequestWithContext(t.Context(), "POST", "/v1/events", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		_, err := second.authenticate(request, maxStale)
		return err
	}
	for name, revoke := range map[string]func(name, id string){
		"token":   func(name, id string) { first.operator.must(204, "DELETE", "/v1/tenants/"+name+"/tokens/"+id, nil) },
		"tenant":  func(name, _ string) { first.operator.must(204, "DELETE", "/v1/tenants/"+name, nil) },
		"command": func(name, id string) { require.NoError(t, first.directory.Revoke(t.Context(), name, id)) },
	} {
		first.add(name, nil)
		made := first.operator.must(201, "POST", "/v1/tenants/"+name+"/tokens", nil)
		require.NoError(t, second.sync(t.Context(), 0))
		require.NoError(t, known(made.Get("token")))
		revoke(name, made.Get("id"))
		assert.ErrorIs(t, known(made.Get("token")), errNoToken, name)
	}
}

func TestABodyThatArrivesAfterItsTokenWasRevokedIsRefused(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.add("acme", nil)
	for _, c := range []struct{ method, path, body string }{
		{"PUT", "/v1/secrets/KEY", "late"}, {"POST", "/v1/events", `{"hook_event_name":"Stop"}`},
	} {
		made := r.operator.must(201, "POST", "/v1/tenants/acme/tokens", obj{"kind": "admin"})
		body, sender := io.Pipe()
		answer := make(chan servetest.Reply)
		go func() { answer <- r.operator.with(made.Get("token")).Do(t.Context(), c.method, c.path, body) }()
		eventually(t, "the request is let in", func() bool {
			tenants := r.loadedTenants()
			return len(tenants) == 1 && tenants[0].requests.Load()+tenants[0].events.Load() == 1
		})
		r.operator.must(204, "DELETE", "/v1/tenants/acme/tokens/"+made.Get("id"), nil)
		_, err := io.WriteString(sender, c.body)
		require.NoError(t, errors.Join(err, sender.Close()))
		assert.Equal(t, 401, (<-answer).Status, c.path)
	}
}
