package server

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// flood keeps n events of a tenant in progress, until the returned function is called.
func flood(t *testing.T, r *replica, tenant client, n int) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	for range n {
		senders.Go(func() { tenant.Send(ctx, servetest.Bash("ls")) })
	}
	eventually(t, "the events are in progress", func() bool { return r.events.Load() == int64(n) })
	return func() {
		cancel()
		senders.Wait()
		eventually(t, "the events have ended", func() bool { return r.events.Load() == 0 })
	}
}

var endless = obj{"timeout": "1m", "fuel": int64(1e15)}

func TestOverloadIsRefusedAndNeverAPass(t *testing.T) {
	t.Parallel()
	r := start(t)
	busy, quiet := r.add("busy", obj{"concurrency": 16, "timeout": "1m", "fuel": int64(1e15)}), r.add("quiet", nil)
	busy.install("spin", fixture(t, "runaway/spin"), endless)
	quiet.answer("gate", obj{"decision": "ask"})
	defer flood(t, r, busy, 16)()

	refused := busy.must(429, "POST", "/v1/events", servetest.Bash("ls"))
	assert.Equal(t, "block", refused.Get("decision"))
	assert.Equal(t, "1", refused.Header.Get("Retry-After"))
	// A host goes ahead after a 429, so it gets its own refusal instead; and at a Stop, no block.
	assert.Equal(t, "deny", busy.must(200, "POST", "/v1/hosts/claude-code", servetest.Bash("ls")).Get("hookSpecificOutput.permissionDecision"))
	assert.Empty(t, busy.must(200, "POST", "/v1/hosts/claude-code", obj{"hook_event_name": "Stop"}).Get("decision"))

	for range 20 {
		assert.Equal(t, "ask", quiet.judge().Get("decision"))
	}
	assert.EqualValues(t, 16, r.events.Load(), "the quiet tenant waited for none of the others")
	assert.Equal(t, "3", busy.must(200, "GET", "/v1/usage", nil).Get("usage.refusals"))
}

func TestPatternsThatAreTooMuchWorkFailTheirHook(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", nil)
	long := strings.Repeat("a", 1<<20)
	for _, c := range []struct{ entry, event obj }{
		{obj{"when": obj{"tool_input.command": "*" + long[:4000] + "b"}}, servetest.Bash(long)},
		{obj{"matcher": "(?:.*){1000}b"}, obj{"hook_event_name": "PreToolUse", "tool_name": long}},
	} {
		c.entry["config"] = obj{"decision": "allow"}
		acme.install("gate", fixture(t, "parrot"), c.entry)
		assert.Equal(t, `["block","fuel"]`, acme.Send(t.Context(), c.event).Get("[decision,hooks.0.failure]"))
		assert.Equal(t, `["pass",0]`, acme.judge().Get("[decision,hooks.#]"))
	}
	acme.install("gate", fixture(t, "parrot"), obj{"when": obj{"tool_input.command": "*rm -rf*"}, "config": obj{"decision": "ask"}})
	assert.Equal(t, "ask", acme.Send(t.Context(), servetest.Bash(long+"rm -rf x")).Get("decision"))
}

func TestALargeRecordIsMaskedAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", nil)
	acme.answer("gate", obj{"decision": "block"})
	token := "ghp_" + strings.Repeat("a1B2c3", 6)
	for _, command := range []string{"first", token + strings.Repeat(" x", largeRecord), "last"} {
		acme.must(200, "POST", "/v1/events", servetest.Bash(command))
	}
	log := acme.must(200, "GET", "/v1/decisions", nil)
	assert.NotContains(t, log.Body, token)
	assert.Equal(t, `["last",true,"first"]`, log.Get("decisions.[0.event.tool_input.command,1.masked,2.event.tool_input.command]"))
}

func TestFuelPerSecond(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", obj{"fuel_per_second": 100})
	acme.install("spin", fixture(t, "runaway/spin"), obj{"fuel": 100_000})
	assert.Equal(t, "fuel", acme.judge().Get("hooks.0.failure"))
	refused := acme.must(429, "POST", "/v1/events", servetest.Bash("ls"))
	wait, err := strconv.Atoi(refused.Header.Get("Retry-After"))
	require.NoError(t, err)
	assert.InDelta(t, 1000, wait, 100)
}

func TestRequestsInProgressKeepToTheMemoryBudget(t *testing.T) {
	t.Parallel()
	r := start(t, func(o *Options) { o.Memory = minMemory })
	acme := r.add("acme", nil)
	// Failing open is the tenant's choice for the hook's own faults, and not for the server's.
	acme.install("grow", fixture(t, "runaway/grow-memory"), obj{"on_failure": "pass"})
	assert.Equal(t, "block", acme.must(503, "POST", "/v1/events", servetest.Bash("ls")).Get("decision"))

	endlessBody := io.MultiReader(strings.NewReader(`{"a":"`), bytes.NewReader(make([]byte, 16<<20)))
	if reply := acme.Send(t.Context(), endlessBody); reply.Status != 0 { // the server may hang up first
		assert.Contains(t, reply.Body, "no memory")
	}
}

func TestWhatIsNoEventBlocks(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", nil)
	for _, body := range []string{"", "[]", `{"hook_event_name":"Nope"}`, `{"hook_event_name":"Stop","hook_event_name":"Stop"}`} {
		assert.Equal(t, "block", acme.must(400, "POST", "/v1/events", body).Get("decision"))
	}
	acme.must(400, "POST", "/v1/events?only=both", servetest.Bash("ls"))
	acme.must(404, "POST", "/v1/hosts/emacs", servetest.Bash("ls"))
	assert.Equal(t, "block", acme.must(200, "POST", "/v1/hosts/codex", "{").Get("decision"))
	assert.Equal(t, "2", acme.must(200, "POST", "/v1/hosts/letta", "{").Get("exit"))
	if reply := acme.Send(t.Context(), make([]byte, engine.MaxEventBytes+1)); reply.Status != 0 {
		assert.Equal(t, 413, reply.Status)
	}
	large := fmt.Sprintf(`{"hook_event_name":"UserPromptSubmit","prompt":%q}`, strings.Repeat("x", 300_000))
	acme.must(200, "POST", "/v1/events", large)
	acme.must(200, "POST", "/v1/events", io.MultiReader(strings.NewReader(large))) // chunked
}

func TestUploadsCompileInALimitedChild(t *testing.T) {
	t.Parallel()
	fresh := func(o *Options) { o.CacheDir = t.TempDir() }
	acme := start(t).add("acme", obj{"stored_bytes": "1MiB"})
	for _, bad := range [][]byte{nil, []byte("#!/bin/sh"), fixture(t, "parrot")[:60], fixture(t, "runaway/many-locals")} {
		acme.must(400, "POST", "/v1/modules", bad)
	}
	assert.Contains(t, acme.must(403, "POST", "/v1/modules", puppet(t)).Body, "ceiling is 1MiB")
	acme.answer("gate", obj{"decision": "block"})

	for _, limit := range []func(*Options){
		func(o *Options) { o.CompileTime = config.Duration(time.Millisecond) },
		func(o *Options) { o.CompileMemory = 16 << 20 },
	} {
		tenant := start(t, fresh, limit).add("acme", nil)
		assert.Contains(t, tenant.must(400, "POST", "/v1/modules", puppet(t)).Body, "could not be compiled within")
		tenant.judge()
	}
}

func TestAChangeIsAtomicAndCallsInFlightFinish(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	acme.answer("gate", obj{"decision": "block", "reason": "0"})
	module := acme.upload(fixture(t, "parrot"))
	ctx, cancel := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	for range 3 {
		senders.Go(func() {
			for ctx.Err() == nil {
				reply := acme.Send(t.Context(), servetest.Bash("ls"))
				assert.Equal(t, `["block",1]`, reply.Get("[decision,hooks.#,hooks.0.failure]"), reply.Body)
			}
		})
	}
	for i := range 20 {
		reason := strconv.Itoa(i)
		require.NoError(t, acme.Put(t.Context(), "gate", module, obj{"config": obj{"decision": "block", "reason": reason}}).Expect(200))
		assert.Equal(t, reason, acme.judge().Get("reason"))
	}
	cancel()
	senders.Wait()
	eventually(t, "old versions are freed", func() bool { return r.runtime.Stats().Programs == 1 })
}

func TestReplicasFollowEachOtherAndFailClosed(t *testing.T) {
	t.Parallel()
	first := start(t)
	second := startAt(t, first.dsn)
	acme := first.add("acme", nil)
	assert.Equal(t, "pass", acme.on(second).judge().Get("decision"))
	acme.answer("gate", obj{"decision": "ask"})
	time.Sleep(maxStale) // a promise, however slow the machine
	assert.Equal(t, "ask", acme.on(second).judge().Get("decision"))

	require.NoError(t, second.store.Close())
	time.Sleep(maxStale)
	refused := acme.on(second).must(503, "POST", "/v1/events", servetest.Bash("ls"))
	assert.Equal(t, "block", refused.Get("decision"))
	assert.NotContains(t, refused.Body, "closed", "the server's own errors are for its log")
	acme.on(second).must(503, "GET", "/readyz", nil)
	acme.on(second).must(200, "GET", "/healthz", nil)
}

func TestObservedEventsWaitInTheOutbox(t *testing.T) {
	t.Parallel()
	r := start(t)
	receiver := testkit.NewReceiver(t)
	acme := r.add("acme", obj{"http": []string{receiver.URL}})
	acme.install("watch", puppet(t), obj{
		"events": []string{"UserPromptSubmit"}, "mode": "observe", "grant": obj{"http": []string{receiver.URL}},
		"config": obj{"relay": obj{"op": "http", "method": "POST", "url": receiver.URL, "body": "EVENT_TEXT"}},
	})
	for _, only := range []string{"", "judge", "observe"} {
		acme.must(200, "POST", "/v1/events?only="+only, obj{"hook_event_name": "UserPromptSubmit", "prompt": "only=" + only})
	}
	// As a replica that died would have left it.
	tenant, err := r.store.Tenant(t.Context(), "acme")
	require.NoError(t, err)
	eventually(t, "delivery", func() bool { return len(receiver.Bodies()) == 2 })
	left := []byte(`{"hook_event_name":"UserPromptSubmit","prompt":"left behind"}`)
	watch := engine.HookID{Tenant: tenant.ID, Source: tenantSource, Name: "watch"}
	require.NoError(t, r.store.Outbox().Add(t.Context(), []engine.Delivery{{Hook: watch, Event: left}}))
	eventually(t, "delivery", func() bool { return len(receiver.Bodies()) == 3 })
	assert.Equal(t, []string{"only=", "only=observe", "left behind"}, receiver.Bodies())
}

func TestDecisionsArePaged(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", nil)
	acme.install("gate", fixture(t, "parrot"), obj{"when": obj{"tool_input.command": "3"}, "config": obj{"decision": "block"}})
	for i := range 5 {
		acme.must(200, "POST", "/v1/events", servetest.Bash(strconv.Itoa(i)))
	}
	pages := func(path string) (commands []string) {
		for path != "" {
			page := acme.must(200, "GET", path, nil)
			commands, path = append(commands, page.Get("decisions.#.event.tool_input.command")), page.Get("next")
		}
		return commands
	}
	assert.Equal(t, []string{`["4","3"]`, `["2","1"]`, `["0"]`, `[]`}, pages("/v1/decisions?limit=2"))
	assert.Equal(t, []string{`["0","1","2"]`, `["3","4"]`, `[]`}, pages("/v1/decisions?limit=3&after=0"))
	assert.Equal(t, []string{`["3"]`, `[]`}, pages("/v1/decisions?decision=block&event=pre_tool_use"))
	for _, query := range []string{"limit=0", "before=x", "decision=maybe", "event=Nope", "tenant=other"} {
		acme.must(400, "GET", "/v1/decisions?"+query, nil)
	}
}

func TestAHookThatShrugsOffAnOutageGivesNoPass(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	acme.install("counter", puppet(t), obj{"grant": obj{"state": true}, "config": obj{"calls": []obj{{"op": "add", "key": "n"}}}})
	assert.Equal(t, "pass", acme.judge().Get("decision"))

	db, err := sql.Open("sqlite", r.dsn+"?_busy_timeout=30000")
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "DROP TABLE state")
	require.NoError(t, errors.Join(err, db.Close()))
	assert.Equal(t, "block", acme.must(503, "POST", "/v1/events", servetest.Bash("ls")).Get("decision"))
	assert.NotContains(t, acme.must(200, "GET", "/v1/decisions", nil).Body, "server.db")
}

func TestADatabaseThatTakesNoWritesLosesNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	acme.answer("gate", obj{"decision": "block"})
	acme.install("watch", fixture(t, "parrot"), obj{"events": []string{"SessionEnd"}})
	db, err := sql.Open("sqlite", r.dsn+"?_busy_timeout=30000")
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	alter := func(statement string) {
		for _, table := range []string{"decisions", "outbox", "counters"} {
			_, err := db.ExecContext(t.Context(), fmt.Sprintf(statement, table))
			require.NoError(t, err)
		}
	}

	alter("CREATE TRIGGER full_%s BEFORE INSERT ON %[1]s BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
	assert.Equal(t, "block", acme.judge().Get("decision"))
	acme.must(503, "POST", "/v1/events", obj{"hook_event_name": "SessionEnd"})
	assert.Equal(t, "0", acme.must(200, "GET", "/v1/decisions", nil).Get("decisions.#"))
	r.operator.must(200, "GET", "/v1/tenants/acme", nil)

	alter("DROP TRIGGER full_%s")
	assert.Equal(t, "1", acme.must(200, "GET", "/v1/decisions", nil).Get("decisions.#"))
	eventually(t, "the usage is stored", func() bool { return acme.must(200, "GET", "/v1/usage", nil).Get("usage.blocks") == "1" })
}
