package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
	"github.com/wasmhooks/wasmhooks/store"
)

const pastedKey = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"

var reportTime = time.Now()

// reportLine is a block that a person can lift, with changes.
func reportLine(id string, changes obj) string {
	report := obj{
		"time": reportTime, "event_id": id, "event_name": "PreToolUse", "tool_name": "Bash", "event": servetest.Bash("rm x"),
		"user": "ann", "machine": "laptop", "call": "call of " + id, "outcome": objection("block"),
	}
	maps.Copy(report, changes)
	line, _ := json.Marshal(report)
	return string(line) + "\n"
}

func objection(decision string) obj {
	return obj{"decision": decision, "hooks": []obj{{"name": "own", "decision": decision, "overridable": true}}}
}

func TestABadReportIsRefusedAloneAndByItsCause(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", nil)
	for cause, line := range map[string]string{
		"not a decision in JSON":  "[1]\n",
		"needs an event_id":       reportLine("", nil),
		"needs a time":            reportLine("e", obj{"time": nil}),
		"event_name cannot be":    reportLine("e", obj{"event_name": "pretooluse"}),
		"needs an event:":         reportLine("e", obj{"event": 1}),
		"needs an outcome":        reportLine("e", obj{"outcome": obj{}}),
		"maybe":                   reportLine("e", obj{"outcome": obj{"decision": "maybe"}}),
		"needs a name":            reportLine("e", obj{"outcome": obj{"decision": "pass", "hooks": []obj{{}}}}),
		"one element for each":    reportLine("e", obj{"runs": []obj{{}, {}}}),
		"runs cannot be read":     reportLine("e", obj{"also_lifts": make([]string, maxReportValues)}),
		"nests past":              reportLine("e", obj{"event": json.RawMessage(strings.Repeat(`{"a":`, 2000) + "1" + strings.Repeat("}", 2000))}),
		"only the server logs an": reportLine("e", obj{"outcome": obj{"decision": "pass", "answer": obj{"decision": "allow", "via": "server"}}}),
	} {
		receipt := acme.must(200, "POST", "/v1/reports", "\ufeff"+strings.ReplaceAll(reportLine(cause, nil)+"\n"+line, "\n", "\r\n"))
		assert.Equal(t, "[1,[3]]", receipt.Get("[stored,refused.#.line]"), cause)
		assert.Contains(t, receipt.Get("refused.0.error"), cause)
	}
	acme.must(413, "POST", "/v1/reports", strings.Repeat("{}\n", maxReports+1))
	acme.must(413, "POST", "/v1/reports", strings.Repeat(" ", maxReportsBytes+1))
}

func TestAReportSaysNothingThatOnlyTheServerMay(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, other := r.add("acme", nil), r.add("other", nil)
	theirs, err := r.directory.Find(t.Context(), "other")
	require.NoError(t, err)
	r.token("acme", EventsToken).must(200, "POST", "/v1/reports", reportLine("e", obj{
		"tenant": theirs.ID, "reported_by": "somebody", "time": "2999-01-01T00:00:00Z", "user": strings.Repeat("a", 1000),
		"event": servetest.Bash("echo " + pastedKey),
	}))
	assert.Equal(t, "[]", other.must(200, "GET", "/v1/decisions", nil).Get("decisions"))
	stored := acme.must(200, "GET", "/v1/decisions", nil)
	assert.Len(t, stored.Get("decisions.0.reported_by"), tokenIDLength)
	assert.Less(t, len(stored.Get("decisions.0.user")), 300)
	for _, text := range []string{"2999-", pastedKey, "call of e"} {
		assert.NotContains(t, stored.Body, text)
	}
	replay := acme.must(200, "POST", "/v1/hooks/guard/replay", obj{"module": "builtin:guard"})
	assert.Equal(t, "[0,0,1]", replay.Get("[changed,not_comparable,left_out]"), "other hooks made it")
}

func TestTwoReplicasStoreAReportOnceAndHandOutOneAllowance(t *testing.T) {
	t.Parallel()
	first := start(t)
	second := startAt(t, first.dsn)
	acme, other := first.add("acme", nil), first.add("other", nil)
	machine := first.token("acme", EventsToken)
	race := func(path string, body any, field string) (got []string) {
		got = make([]string, 6)
		var racers sync.WaitGroup
		for i := range got {
			racers.Go(func() {
				reply := machine.on([]*replica{first, second}[i%2]).Do(t.Context(), "POST", path, body)
				assert.NoError(t, reply.Expect(200))
				got[i] = reply.Get(field)
			})
		}
		racers.Wait()
		return got
	}
	batch := reportLine("a", nil) + reportLine("b", nil)
	assert.ElementsMatch(t, []string{"2", "0", "0", "0", "0", "0"}, race("/v1/reports", batch, "stored"))
	assert.Equal(t, "2", other.must(200, "POST", "/v1/reports", batch).Get("stored"))

	acme.must(200, "POST", "/v1/decisions/a/allow", nil)
	logged := acme.must(200, "GET", "/v1/decisions/a", nil).Get("decisions.0.call")
	assert.JSONEq(t, "{}", machine.must(200, "POST", "/v1/reports/answer", obj{"call": logged}).Body)
	assert.JSONEq(t, "{}", other.must(200, "POST", "/v1/reports/answer", obj{"call": "call of a"}).Body)
	assert.ElementsMatch(t, []string{"allow", "", "", "", "", ""},
		race("/v1/reports/answer", obj{"call": "call of a"}, "answer.decision"))
}

func TestOnlyAReportedAskCanWait(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	machine := r.token("acme", EventsToken)
	machine.must(200, "POST", "/v1/reports", reportLine("block", nil)+reportLine("ask", obj{"outcome": objection("ask")}))
	waiting := func(id, call string, seconds int) string {
		machine.must(200, "POST", "/v1/reports/answer", obj{"call": call, "event_id": id, "wait_seconds": seconds})
		return acme.must(200, "GET", "/v1/approvals", nil).Get("approvals.#.event_id")
	}
	assert.Equal(t, "[]", waiting("block", "call of block", 60))
	assert.Equal(t, "[]", waiting("unknown", "call of ask", 60))
	assert.Equal(t, "[]", waiting("ask", "another call", 60))
	assert.Equal(t, `["ask"]`, waiting("ask", "call of ask", 60))
	assert.Equal(t, `["ask"]`, waiting("ask", "another call", 0))
	assert.Equal(t, "[]", waiting("ask", "call of ask", 0))
	machine.must(400, "POST", "/v1/reports/answer", obj{"call": "c", "wait_seconds": -1})
}

func TestOneMachinesFloodDoesNotPushOutAnothersReports(t *testing.T) {
	t.Parallel()
	acme := start(t).add("acme", obj{"log_bytes": "1MiB"})
	acme.must(200, "POST", "/v1/reports", reportLine("quiet", nil))
	for round := range 30 {
		var batch strings.Builder
		for i := range 10 {
			large := obj{"machine": "noisy", "event": servetest.Bash(strings.Repeat("word ", 2000))}
			batch.WriteString(reportLine(fmt.Sprint("flood-", round, "-", i), large))
		}
		acme.must(200, "POST", "/v1/reports", batch.String())
	}
	acme.must(200, "GET", "/v1/decisions/quiet", nil)
	acme.must(404, "GET", "/v1/decisions/flood-0-0", nil)
	acme.must(200, "GET", "/v1/decisions/flood-29-9", nil)
	assert.Equal(t, acme.must(200, "GET", "/v1/decisions?limit=1000", nil).Get("decisions.#"),
		acme.must(200, "GET", "/v1/summary", nil).Get("by_hook.0.block"))
}

func TestAServersBlockIsLiftedOnceAndOnlyIfOverridable(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme, other := r.add("acme", nil), r.add("other", nil)
	blocks := obj{"config": obj{"decision": "block", "reason": "No."}}
	acme.install("no", fixture(t, "parrot"), blocks)
	assert.Empty(t, acme.judge().Get("allow_id"))
	assert.Contains(t, acme.must(409, "POST", "/v1/decisions/1/allow", nil).Body, "is not overridable")

	blocks["overridable"] = true
	acme.install("no", fixture(t, "parrot"), blocks)
	other.install("no", fixture(t, "parrot"), blocks)
	allow := "/v1/decisions/" + acme.judge().Get("allow_id") + "/allow"
	other.must(404, "POST", allow, nil)
	r.token("acme", EventsToken).must(403, "POST", allow, nil)
	acme.must(200, "POST", allow, nil)
	assert.Equal(t, "block", other.judge().Get("decision"))
	assert.Equal(t, "block", acme.must(200, "POST", "/v1/try", servetest.Bash("ls")).Get("outcome.decision"))
	assert.Equal(t, `["pass","server"]`, acme.judge().Get("[decision,answer.via]"))
	assert.Equal(t, "block", acme.judge().Get("decision"))
	assert.Equal(t, "[403,409]", acme.must(200, "GET", "/v1/audit?action=decision.allow", nil).Get("entries.#.refused"))

	acme.must(200, "POST", allow, nil)
	acme.install("no", fixture(t, "runaway/spin"), obj{"overridable": true, "fuel": 100_000})
	assert.Equal(t, `["block",true]`, acme.judge().Get("[decision,failed,allow_id]"))
	failed := acme.must(200, "GET", "/v1/decisions", nil).Get("decisions.0.id")
	assert.Contains(t, acme.must(409, "POST", "/v1/decisions/"+failed+"/allow", nil).Body, "a hook failed")
}

func TestAReadTokenSeesNoSecretThatWasPastedIntoAnEntry(t *testing.T) {
	t.Parallel()
	r := start(t)
	acme := r.add("acme", nil)
	acme.must(204, "PUT", "/v1/secrets/KEY", "stored-later")
	acme.install("own", fixture(t, "parrot"), obj{
		"config": obj{"context": pastedKey}, "grant": obj{"http": []string{"https://example.com/stored-later/" + pastedKey}},
	})
	reader := r.token("acme", readToken)
	for _, path := range []string{"/v1/hooks", "/v1/hooks/own", "/v1/hooks/own/versions", "/v1/audit"} {
		shown := reader.must(200, "GET", path, nil).Body
		assert.Contains(t, shown, "https://example.com/", path)
		assert.NotContains(t, shown, pastedKey, path)
		assert.NotContains(t, shown, "stored-later", path)
	}
	assert.Equal(t, pastedKey, acme.must(200, "GET", "/v1/hooks/own", nil).Get("config.context"), "it can be put back")
}

func TestAHostWithoutATokenIsRefusedInItsOwnDialect(t *testing.T) {
	t.Parallel()
	reply := start(t).operator.with("").must(200, "POST", "/v1/hosts/claude-code", servetest.Bash("ls"))
	assert.Equal(t, "deny", reply.Get("hookSpecificOutput.permissionDecision"))
	assert.Contains(t, reply.Body, "no valid token")
}

func FuzzParseReport(f *testing.F) {
	f.Add(reportLine("e", nil))
	f.Add(reportLine("e", obj{"runs": []obj{{"logs": []string{pastedKey}}}, "event": "clipped", "also_lifts": []string{"x"}}))
	f.Fuzz(func(t *testing.T, line string) {
		record, err := parseReport([]byte(line), reportTime)
		if err != nil {
			return
		}
		require.Len(t, record.Runs, len(record.Outcome.Hooks))
		require.False(t, record.Time.After(reportTime))
		encoded, err := store.EncodeReport(record, true)
		require.NoError(t, err)
		require.True(t, json.Valid(encoded))
		_, err = store.NewReport(record, []byte(line))
		require.NoError(t, err)
	})
}
