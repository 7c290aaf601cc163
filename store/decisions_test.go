package store

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

func bashRecord(id, command string, hooks ...abi.HookResult) *engine.Record {
	event, _ := plainjson.Marshal(abi.Event{Name: abi.PreToolUse, EventID: id, ToolName: "Bash", ToolInput: fmt.Appendf(nil, `{"command":%q}`, command)})
	r := &engine.Record{
		Time: time.Now().UTC(), EventID: id, EventName: abi.PreToolUse, SessionID: "s1", ToolName: "Bash", Event: event,
		Outcome: abi.Outcome{Verdict: abi.Verdict{Decision: abi.Pass}, Hooks: hooks},
	}
	for _, h := range hooks {
		r.Runs = append(r.Runs, engine.Run{Hook: engine.HookID{Name: h.Name}, Digest: "sha256:00", Verdict: abi.Verdict{Decision: h.Decision}})
		if !h.Observed && h.Decision.Stricter(r.Outcome.Decision) {
			r.Outcome.Decision = h.Decision
		}
	}
	return r
}

func entries(t *testing.T, s *Store, f Filter) []Entry {
	t.Helper()
	require.NoError(t, s.FlushLog(t.Context()))
	found, err := s.Decisions(t.Context(), f)
	require.NoError(t, err)
	return found
}

func eventIDs(found []Entry) (ids string) {
	for _, entry := range found {
		ids += entry.EventID
	}
	return ids
}

func TestFiltersAndPages(t *testing.T) {
	s := openTest(t)
	a := bashRecord("a", "ls", abi.HookResult{Name: "guard", Decision: abi.Pass})
	a.Time = a.Time.Add(-time.Hour)
	b := bashRecord("b", `echo "<hi>"`, abi.HookResult{Name: "guard", Decision: abi.Block}, abi.HookResult{Name: "lint", Decision: abi.Ask})
	c := bashRecord("c", "ls", abi.HookResult{Name: "guard", Decision: abi.Pass}, abi.HookResult{Name: "lint", Decision: abi.Block, Failure: abi.FailFuel})
	d := bashRecord("d", "ls", abi.HookResult{Name: "trial", Decision: abi.Block, Observed: true})
	e := bashRecord("e", "ls")
	e.EventName, e.ToolName, e.SessionID = abi.Stop, "", "s2\x00"
	other := bashRecord("x", "ls")
	other.Tenant = "other"
	for _, r := range []*engine.Record{a, b, other, c, d, e} {
		s.Record(r)
	}
	all := entries(t, s, Filter{Oldest: true})
	require.Equal(t, "abcde", eventIDs(all))
	assert.Equal(t, *b, all[1].Record)

	halfHourAgo := time.Now().Add(-30 * time.Minute)
	for _, test := range []struct {
		Filter
		want string
	}{
		{Filter{}, "edcba"},
		{Filter{Tenant: "other"}, "x"},
		{Filter{Limit: 2}, "ed"},
		{Filter{Limit: 2, Before: all[3].ID}, "cb"},
		{Filter{Limit: 2, After: all[0].ID, Oldest: true}, "bc"},
		{Filter{Since: halfHourAgo}, "edcb"},
		{Filter{Until: halfHourAgo}, "a"},
		{Filter{Event: abi.Stop}, "e"},
		{Filter{EventID: "c"}, "c"},
		{Filter{Session: "s2\x00"}, "e"},
		{Filter{Tool: "bash"}, "dcba"},
		{Filter{Hook: "lint"}, "cb"},
		{Filter{Decision: abi.Block}, "dcb"},
		{Filter{Decision: abi.Pass}, "ea"},
		{Filter{Decision: abi.Ask}, ""},
		{Filter{Decision: abi.Ask, Hook: "lint"}, "b"},
		{Filter{Decision: abi.Block, Hook: "guard"}, "b"},
		{Filter{Failed: true}, "c"},
		{Filter{Failed: true, Hook: "guard"}, ""},
		{Filter{Text: `"<hi>"`, Limit: 1}, "b"},
	} {
		assert.Equal(t, test.want, eventIDs(entries(t, s, test.Filter)), "%+v", test.Filter)
	}
}

func TestHugeRecordsAreClippedAndSaySo(t *testing.T) {
	long := bashRecord("a", strings.Repeat("é\n\"", MaxRecordBytes/5))
	wide := bashRecord("b", "ls", abi.HookResult{Name: "guard", Decision: abi.Block})
	wide.Event = json.RawMessage("[" + strings.Repeat("1234567,", MaxRecordBytes/8) + "1]")
	broken := bashRecord("c", "ls")
	broken.Event = json.RawMessage("{not json")
	for _, r := range []*engine.Record{long, wide, broken} {
		data, err := encodeRecord(r)
		require.NoError(t, err)
		assert.Less(t, len(data), 20<<10)
		var got engine.Record
		require.NoError(t, json.Unmarshal(data, &got))
		assert.True(t, got.Clipped)
		assert.Equal(t, r.Outcome, got.Outcome)
		assert.NotContains(t, string(got.Event), "\ufffd")
	}
}

func TestLogKeepsToItsSizeAndAge(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	advance := movableClock(s)
	const limit = 4000
	require.NoError(t, s.SetLimits(ctx, "", Limits{LogBytes: limit}))
	other := bashRecord("x", "ls")
	other.Tenant = "other"
	s.Record(other)
	for i := range 40 {
		if s.Record(bashRecord(fmt.Sprint(i), "ls")); i == 30 || i%3 == 0 && i > 30 {
			require.NoError(t, s.FlushLog(ctx))
			usage, err := s.Usage(ctx, "")
			require.NoError(t, err)
			assert.LessOrEqual(t, usage.LogBytes, int64(limit))
		}
	}
	kept := entries(t, s, Filter{})
	require.Greater(t, len(kept), 5)
	assert.Equal(t, "39", kept[0].EventID)
	usage, err := s.Usage(ctx, "")
	require.NoError(t, err)
	assert.EqualValues(t, 40-len(kept), usage.LogTrimmed)
	assert.Len(t, entries(t, s, Filter{Tenant: "other"}), 1, "one tenant's flood costs another nothing")

	advance(DefaultLogAge + day)
	require.NoError(t, s.Sweep(ctx))
	usage, err = s.Usage(ctx, "")
	require.NoError(t, err)
	assert.Equal(t, Usage{LogTrimmed: 40}, usage)
}

func TestAJumpOfTheClockDoesNotEmptyTheLog(t *testing.T) {
	s := openTest(t)
	advance := movableClock(s)
	kept := func(id string) string {
		record := bashRecord(id, "ls")
		record.Time = s.now()
		s.Record(record)
		return eventIDs(entries(t, s, Filter{}))
	}
	kept("a")
	advance(365 * day)
	assert.Equal(t, "ba", kept("b"))
	advance(2 * sweepEvery)
	assert.Equal(t, "cb", kept("c"), "once the new time has lasted, it counts")
}

func TestRecordNeverWaitsAndCountsWhatItDrops(t *testing.T) {
	s := openTest(t)
	s.log.writing.Lock() // as if the disk hung
	s.Record(bashRecord("a", "ls"))
	huge := bashRecord("b", "ls")
	huge.Event = make([]byte, maxQueuedBytes)
	s.Record(huge)
	s.Record(bashRecord("c", "ls"))
	s.log.writing.Unlock()
	assert.Equal(t, "ca", eventIDs(entries(t, s, Filter{})))
	usage, err := s.Usage(t.Context(), "")
	require.NoError(t, err)
	assert.EqualValues(t, 1, usage.LogLost)
}

func TestRecordsAreWrittenInTheBackgroundAndAtClose(t *testing.T) {
	dsn := newDSN(t)
	reader, s := openAt(t, dsn), Lazy(dsn)
	s.Record(bashRecord("a", "ls"))
	require.Eventually(t, func() bool { return len(entries(t, reader, Filter{})) == 1 }, time.Minute, 5*time.Millisecond)
	s.Record(bashRecord("b", "ls"))
	require.NoError(t, s.Close())
	assert.Equal(t, "ba", eventIDs(entries(t, reader, Filter{})))
}

func TestRecordsOutlastAnOutage(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "home")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	s, doomed := Lazy(filepath.Join(obstacle, "agent.db")), Lazy(filepath.Join(obstacle, "agent.db"))
	s.Record(bashRecord("a", "ls"))
	doomed.Record(bashRecord("b", "ls"))
	require.ErrorContains(t, s.FlushLog(t.Context()), "set AGENT_HOME")
	require.ErrorContains(t, doomed.Close(), "1 decision was not recorded")
	require.NoError(t, os.Remove(obstacle))
	assert.Equal(t, "a", eventIDs(entries(t, s, Filter{})))
	require.NoError(t, s.Close())
}

func TestDamagedRecordHidesNoOther(t *testing.T) {
	s := openTest(t)
	s.Record(bashRecord("a", "ls"))
	s.Record(bashRecord("b", "ls"))
	_, err := s.exec(t.Context(), `UPDATE decisions SET record = $1 WHERE id = $2`, []byte("{torn"), entries(t, s, Filter{})[0].ID)
	require.NoError(t, err)
	found := entries(t, s, Filter{})
	require.Len(t, found, 2)
	assert.Contains(t, found[0].Outcome.Error, "damaged")
	assert.Equal(t, "a", found[1].EventID)
}

func TestEraseRecordsTakesOneTenant(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	for _, tenant := range []string{"gone", "kept"} {
		hook, r := engine.HookID{Tenant: tenant, Name: "h"}, bashRecord("a", "ls")
		r.Tenant = tenant
		s.Record(r)
		queueEvents(t, s, hook, "1")
		require.NoError(t, s.State().Set(ctx, hook, "k", []byte("1"), 0))
	}
	require.NoError(t, s.EraseRecords(ctx, "gone"))
	for _, table := range []string{"decisions", "outbox", "state", "counters"} {
		var tenants string
		require.NoError(t, s.get(ctx, `SELECT min(tenant) FROM `+table+` WHERE tenant <> ''`).Scan(&tenants))
		assert.Equal(t, "kept", tenants, table)
	}
}

func TestSecretsNeverReachTheDatabase(t *testing.T) {
	s := openTest(t)
	key := "ghp_" + strings.Repeat("a1B2", 9)
	r := bashRecord("a", "git clone https://"+key+"@example.test/repo", abi.HookResult{Name: "guard", Decision: abi.Block, Reason: "it has " + key})
	r.Runs[0].Logs = []string{"saw " + key}
	s.Record(r)
	assert.True(t, entries(t, s, Filter{Text: "example.test"})[0].Masked)
	assert.Empty(t, entries(t, s, Filter{Text: key}))
}
