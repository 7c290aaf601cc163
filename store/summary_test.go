package store

import (
	"cmp"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

var allDecisions = []abi.Decision{abi.Pass, abi.Allow, abi.Ask, abi.Block}

// dice makes records and filters from one small vocabulary, so that filters often match.
type dice struct {
	*rand.Rand
	now time.Time
}

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) name(prefix string, of int) string { return fmt.Sprint(prefix, d.IntN(of)) }

func (d dice) moment() time.Time { return d.now.Add(-time.Duration(d.IntN(96*60)) * time.Minute) }

func (d dice) hook(name string, observed bool) abi.HookResult {
	return abi.HookResult{
		Name: name, Observed: observed, Decision: oneOf(d, allDecisions...), Rule: oneOf(d, "", "r0", "r1"),
		Failure: oneOf(d, "", "", "", abi.FailFuel), Micros: d.Int64N(5000),
	}
}

// record is of an event, of an observer's try or of an answer. Several may be of one event.
func (d dice) record(tenant string) *engine.Record {
	var hooks []abi.HookResult
	var answer *abi.Answer
	fields := map[string]any{"conversation_id": d.name("c", 8), "tool_input": map[string]any{"command": d.name("run-", 5)}}
	switch kind := d.IntN(10); {
	case kind == 0:
		answer = oneOf(d, &abi.Answer{Decision: abi.Allow, By: "p0"}, &abi.Answer{Decision: abi.Block, By: "p1"},
			&abi.Answer{Decision: abi.Block})
	case kind < 4:
		hooks = []abi.HookResult{d.hook(d.name("h", 4), true)}
	default:
		for i := range d.IntN(3) {
			hooks = append(hooks, d.hook(fmt.Sprint("h", i), false))
		}
	}
	event := d.IntN(4000)
	r := bashRecord(fmt.Sprint("e", event), "", hooks...)
	if len(hooks) > 0 && hooks[0].Observed {
		fields["outcome"] = map[string]any{"decision": allDecisions[event%len(allDecisions)]}
	}
	r.Event, _ = plainjson.Marshal(fields)
	r.Tenant, r.Time, r.Outcome.Answer, r.SessionID = tenant, d.moment(), answer, d.name("s", 30)
	r.EventName, r.ToolName = oneOf(d, abi.PreToolUse, abi.PostToolUse), oneOf(d, "Bash", "Read")
	r.User, r.Machine, r.Repository, r.PolicyVersion = d.name("p", 4), d.name("m", 3), d.name("r", 3), d.name("v", 2)
	return r
}

func (d dice) filter(tenant string, lastID int64) Filter {
	f := Filter{Tenant: tenant, Oldest: d.IntN(2) == 0}
	for range d.IntN(4) {
		oneOf(d,
			func() { f.After = d.Int64N(lastID) }, func() { f.Before = d.Int64N(lastID) },
			func() { f.Since = d.moment() }, func() { f.Until = d.moment() },
			func() { f.Event = abi.PostToolUse }, func() { f.Tool = oneOf(d, "bash", "READ", "absent") },
			func() { f.EventID = d.name("e", 4000) }, func() { f.Session = d.name("s", 33) },
			func() { f.Conversation = d.name("c", 9) }, func() { f.Text = d.name("run-", 6) },
			func() { f.Hook = d.name("h", 5) }, func() { f.Rule = d.name("r", 3) },
			func() { f.Decision = oneOf(d, allDecisions...) }, func() { f.Failed = true },
			func() { f.Person = d.name("p", 5) }, func() { f.Machine = d.name("m", 4) },
			func() { f.Repository = d.name("r", 4) }, func() { f.Policy = d.name("v", 3) },
			func() { f.Observed = true }, func() { f.Applied = true }, func() { f.Answered = true },
		)()
	}
	return f
}

// plainLog reads a tenant's records without the index.
func plainLog(t *testing.T, s *Store, tenant string) (log []Entry) {
	t.Helper()
	require.NoError(t, s.each(t.Context(), func(rows *sql.Rows) error {
		var id int64
		var data []byte
		err := rows.Scan(&id, &data)
		log = append(log, Entry{ID: id, Record: decodeRecord(data)})
		return err
	}, `SELECT id, record FROM decisions WHERE tenant = $1 ORDER BY id`, tenant))
	return log
}

func isObservers(e *Entry) bool { return len(e.Outcome.Hooks) > 0 && e.Outcome.Hooks[0].Observed }

func plainlyInRange(f *Filter, e *Entry) bool {
	return e.ID > f.After && (f.Before == 0 || e.ID < f.Before) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || !e.Time.After(f.Until))
}

func is[T comparable](wanted, value T) bool { return cmp.Or(wanted, value) == value }

func plainlyPicks(f *Filter, e *Entry) bool {
	var byHook, byRule, byFailure bool
	decision := e.Outcome.Decision
	for _, h := range e.Outcome.Hooks {
		byHook = byHook || h.Name == f.Hook && is(f.Rule, h.Rule) && is(f.Decision, h.Decision) && (!f.Failed || h.Failure != "")
		byRule, byFailure = byRule || h.Rule == f.Rule, byFailure || h.Failure != ""
		if h.Observed {
			decision = h.Decision
		}
	}
	if f.Hook == "" {
		byHook = (f.Rule == "" || byRule) && (!f.Failed || byFailure) && is(f.Decision, decision)
	}
	return byHook && plainlyInRange(f, e) && is(f.Event, e.EventName) && is(f.EventID, e.EventID) &&
		is(f.Session, e.SessionID) && is(strings.ToLower(f.Tool), strings.ToLower(e.ToolName)) &&
		is(f.Person, e.User) && is(f.Machine, e.Machine) && is(f.Repository, e.Repository) && is(f.Policy, e.PolicyVersion) &&
		(!f.Observed || isObservers(e)) && (!f.Applied || !isObservers(e)) && (!f.Answered || e.Outcome.Answer != nil) &&
		is(f.Conversation, gjson.GetBytes(e.Event, "conversation_id").Str) && strings.Contains(string(e.Event), f.Text)
}

// sums has each number of a summary that is not zero, by a name such as "person p1 block".
type sums map[string]int64

func (s sums) add(name string, n int64) {
	if n != 0 {
		s[name] += n
	}
}

func (s sums) count(name string, decision abi.Decision, failed bool) {
	s.add(name+" total", 1)
	s.add(name+" "+string(decision), 1)
	if failed {
		s.add(name+" failed", 1)
	}
}

func sumsOf(summary *Summary) sums {
	s := sums{}
	tally := func(name string, t Tally) {
		for key, n := range map[string]int64{
			"total": t.Total, "pass": t.Pass, "allow": t.Allow, "ask": t.Ask, "block": t.Block, "failed": t.Failed,
		} {
			s.add(name+" "+key, n)
		}
	}
	tally("all", summary.Tally)
	s.add("allowed", summary.Answers.Allowed)
	s.add("denied", summary.Answers.Denied)
	s.add("unanswered", summary.Answers.Unanswered)
	for _, h := range summary.Hooks {
		name := fmt.Sprint("hook ", h.Name, h.Observed)
		tally(name, h.Tally)
		s.add(name+" mean", h.MeanMicros)
		s.add(name+" max", h.MaxMicros)
	}
	for _, r := range summary.Rules {
		tally(fmt.Sprint("rule ", r.Hook, r.Name, r.Observed), r.Tally)
	}
	for kind, groups := range map[string][]Group{
		"person ": summary.People, "machine ": summary.Machines, "repository ": summary.Repositories, "policy ": summary.Policies,
	} {
		for _, g := range groups {
			tally(kind+g.Name, g.Tally)
		}
	}
	for _, day := range summary.Days {
		tally(day.Start.Format(time.DateTime), day.Tally)
	}
	return s
}

func (s sums) countRuns(picked []*Entry) {
	micros := map[string][]int64{}
	for _, e := range picked {
		for _, h := range e.Outcome.Hooks {
			name, decision := fmt.Sprint("hook ", h.Name, h.Observed), h.Decision
			if h.Observed && h.Failure != "" {
				decision = abi.Pass
			}
			s.count(name, decision, h.Failure != "")
			if h.Rule != "" {
				s.count(fmt.Sprint("rule ", h.Name, h.Rule, h.Observed), decision, h.Failure != "")
			}
			micros[name] = append(micros[name], h.Micros)
		}
	}
	for name, all := range micros {
		var sum int64
		for _, n := range all {
			sum += n
		}
		s.add(name+" mean", sum/int64(len(all)))
		s.add(name+" max", slices.Max(all))
	}
}

func plainSums(f *Filter, log []Entry, picked []*Entry, zone *time.Location) sums {
	s, counted, judged := sums{}, map[string]bool{}, map[string]*Entry{}
	s.countRuns(picked)
	event := func(e *Entry, decision abi.Decision, hooks []abi.HookResult) {
		counted[e.EventID] = true
		failed := slices.ContainsFunc(hooks, func(h abi.HookResult) bool { return h.Failure != "" })
		for _, name := range []string{
			"all", "person " + e.User, "machine " + e.Machine, "repository " + e.Repository, "policy " + e.PolicyVersion,
			e.Time.In(zone).Format(time.DateOnly) + " 00:00:00",
		} {
			s.count(name, decision, failed)
		}
	}
	for i := range log {
		if e := &log[i]; plainlyInRange(f, e) && !isObservers(e) && e.Outcome.Answer == nil {
			judged[e.EventID] = e
		}
	}
	for _, e := range picked {
		if answer := e.Outcome.Answer; answer != nil {
			s.add(map[string]string{"p0": "allowed", "p1": "denied", "": "unanswered"}[answer.By], 1)
		} else if !isObservers(e) {
			event(e, e.Outcome.Decision, e.Outcome.Hooks)
		}
	}
	for _, e := range picked {
		switch applied := judged[e.EventID]; {
		case !isObservers(e) || counted[e.EventID]:
		case applied != nil:
			event(e, applied.Outcome.Decision, applied.Outcome.Hooks)
		default:
			event(e, abi.Decision(gjson.GetBytes(e.Event, "outcome.decision").Str), nil)
		}
	}
	return s
}

func (d dice) assertAgreesWithPlainReading(t *testing.T, s *Store, tenant, stage string) {
	t.Helper()
	const pageLength = 15
	log := plainLog(t, s, tenant)
	require.NotEmpty(t, log, stage)
	for round := range 25 {
		f := d.filter(tenant, log[len(log)-1].ID)
		if round == 0 {
			f = Filter{Tenant: tenant}
		}
		var picked []*Entry
		for i := range log {
			if plainlyPicks(&f, &log[i]) {
				picked = append(picked, &log[i])
			}
		}
		zone := time.FixedZone("", oneOf(d, 0, -8*3600, 5*3600+45*60))
		summary, err := s.Summary(t.Context(), f, Periods{Zone: zone})
		require.NoError(t, err)
		require.Equal(t, plainSums(&f, log, picked, zone), sumsOf(summary), "%s: %+v", stage, f)

		if !f.Oldest {
			slices.Reverse(picked)
		}
		var want, got []int64
		for _, e := range picked[:min(len(picked), pageLength)] {
			want = append(want, e.ID)
		}
		f.Limit = pageLength
		for _, e := range entries(t, s, f) {
			got = append(got, e.ID)
		}
		require.Equal(t, want, got, "%s: %+v", stage, f)
	}
}

// splitIndex makes a tenant's index again, from segments of so many records.
func splitIndex(t *testing.T, s *Store, tenant string, records int64) {
	t.Helper()
	require.NoError(t, s.write(t.Context(), func(tx *txn) error {
		_, err := tx.exec(`DELETE FROM log_index WHERE tenant = $1`, tenant)
		for after := int64(0); err == nil; {
			g, readErr := tx.makeSegment(tenant, after, math.MaxInt64, true, records)
			if readErr != nil || g.records == 0 {
				return cmp.Or(readErr, tx.setCounter(whole(tenant), logIndexedTo, after))
			}
			after, err = g.lastID, tx.insertSegment(tenant, g)
		}
		return err
	}))
}

func TestTheIndexAgreesWithAPlainReadingOfTheLog(t *testing.T) {
	dsn, ctx := newDSN(t), t.Context()
	s, now := openAt(t, dsn), time.Now().UTC().Truncate(time.Minute)
	writers, tenants := []*Store{s, openAt(t, dsn)}, []string{"", "acme"}
	d := dice{rand.New(rand.NewPCG(20, 1)), now}
	write := func(each int) {
		var group errgroup.Group
		for _, writer := range writers {
			own := dice{rand.New(rand.NewPCG(d.Uint64(), 2)), now}
			group.Go(func() error {
				for i := range each {
					writer.Record(own.record(oneOf(own, tenants...)))
					if own.IntN(300) == 0 || i == each-1 {
						if err := writer.FlushLog(ctx); err != nil {
							return err
						}
					}
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
	}
	check := func(stage string) {
		for _, tenant := range tenants {
			d.assertAgreesWithPlainReading(t, s, tenant, stage)
		}
	}
	segments := func() (n int) {
		require.NoError(t, s.get(ctx, `SELECT count(*) FROM log_index`).Scan(&n))
		return n
	}

	write(3*segmentRecords + 500)
	require.GreaterOrEqual(t, segments(), 4)
	check("written")

	for _, statement := range []string{
		`DELETE FROM log_index`, `UPDATE decisions SET facts = NULL`,
		`DELETE FROM counters WHERE name IN ('` + logIndexedTo + `', '` + logUnindexed + `')`,
	} {
		_, err := s.exec(ctx, statement)
		require.NoError(t, err)
	}
	check("as the released version stored it")
	require.GreaterOrEqual(t, segments(), 4, "reading has indexed it")

	splitIndex(t, s, "acme", 50)
	d.assertAgreesWithPlainReading(t, s, "acme", "in so many segments that a scan reads ahead")

	erased, err := s.DeleteConversations(ctx, "c3")
	require.NoError(t, err)
	require.NotZero(t, erased.Decisions)
	check("after an erasure")

	for _, tenant := range tenants {
		usage, err := s.Usage(ctx, tenant)
		require.NoError(t, err)
		require.NoError(t, s.SetLimits(ctx, tenant, Limits{LogBytes: usage.LogBytes / 2}))
	}
	require.NoError(t, s.Sweep(ctx))
	check("pruned")
	write(segmentRecords)
	check("written at the limit")

	require.NoError(t, s.EraseRecords(ctx, "acme"))
	write(100)
	check("after a tenant's erasure")
}

func TestCountsStayExactWhenAFloodOfLateReportsGivesWay(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	d := dice{rand.New(rand.NewPCG(20, 3)), time.Now().UTC().Truncate(time.Minute)}
	require.NoError(t, s.SetLimits(ctx, "acme", Limits{LogBytes: 2 << 20}))
	var sent []*engine.Record
	for range 16 {
		var reports []Report
		for range 500 {
			r := d.record("acme")
			r.ReportedBy, r.Machine = "token", oneOf(d, "m0", "m1", "m1", "m1", "m1", "m1")
			r.Call = fmt.Sprint(len(sent))
			report, err := NewReport(r, []byte(r.Call))
			require.NoError(t, err)
			reports, sent = append(reports, report), append(sent, r)
		}
		_, _, err := s.AddReports(ctx, "acme", append(reports, reports[0]))
		require.NoError(t, err)
	}
	d.assertAgreesWithPlainReading(t, s, "acme", "flooded")

	kept := map[string]Entry{}
	for _, entry := range plainLog(t, s, "acme") {
		kept[entry.Call] = entry
	}
	var calls []madeCall
	var latestGone time.Time
	want := map[madeCall]int64{}
	for _, r := range sent {
		made := madeCall{r.EventID, r.Call}
		calls = append(calls, made)
		if entry, found := kept[r.Call]; !found && r.Time.After(latestGone) {
			latestGone = r.Time
		} else if found && !isObservers(&entry) {
			want[made] = entry.ID
		}
	}
	found, err := s.findCalls(ctx, "acme", calls)
	require.NoError(t, err)
	assert.Equal(t, want, found)

	summary, err := s.Summary(ctx, Filter{Tenant: "acme", Since: latestGone}, Periods{})
	require.NoError(t, err)
	assert.Equal(t, latestGone.Add(time.Millisecond), summary.KeptSince)
	summary, err = s.Summary(ctx, Filter{Tenant: "acme", Since: summary.KeptSince}, Periods{})
	require.NoError(t, err)
	assert.Zero(t, summary.KeptSince)
}

func TestDaysAndHoursFollowChangesOfTheClocks(t *testing.T) {
	zone, err := time.LoadLocation("America/Havana") // its clocks change at midnight
	require.NoError(t, err)
	for day, hours := range map[string]int{"2025-03-09": 23, "2025-11-02": 25} {
		s := openTest(t)
		noon, err := time.ParseInLocation(time.DateTime, day+" 12:00:00", zone)
		require.NoError(t, err)
		s.now = func() time.Time { return noon }
		for hour := -48; hour < 48; hour++ {
			r := bashRecord(fmt.Sprint(hour), "ls")
			r.Time = noon.Add(time.Duration(hour) * time.Hour)
			s.Record(r)
		}
		require.NoError(t, s.FlushLog(t.Context()))
		byDay, err := s.Summary(t.Context(), Filter{}, Periods{Zone: zone})
		require.NoError(t, err)
		require.Len(t, byDay.Days, 5)
		assert.Equal(t, day, byDay.Days[2].Start.Format(time.DateOnly))
		assert.EqualValues(t, hours, byDay.Days[2].Total)

		byHour, err := s.Summary(t.Context(), Filter{}, Periods{Zone: zone, Hourly: true})
		require.NoError(t, err)
		assert.Len(t, byHour.Hours, 96)
		assert.Equal(t, byDay.Days, Days(byHour.Hours, zone))
	}
}

func TestSummaryListsEmptyDaysAndSaysWhatItLeavesOut(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	for i, person := range []string{"quiet", "busy", "busy", strings.Repeat("x", 300) + "1", strings.Repeat("x", 300) + "2"} {
		r := bashRecord(fmt.Sprint(i), "ls")
		r.User = person
		s.Record(r)
	}
	require.NoError(t, s.FlushLog(ctx))
	summary, err := s.Summary(ctx, Filter{Since: time.Now().Add(-72 * time.Hour)}, Periods{Zone: time.UTC})
	require.NoError(t, err)
	assert.GreaterOrEqual(t, len(summary.Days), 4)
	require.Len(t, summary.People, 4, "long names stay apart")
	assert.Len(t, entries(t, s, Filter{Person: summary.People[3].Name}), 1, "a name that was cut still filters")

	summary, err = s.Summary(ctx, Filter{Limit: 1}, Periods{})
	require.NoError(t, err)
	assert.Equal(t, []Group{{"busy", Tally{Total: 2, Pass: 2}}}, summary.People)
	assert.True(t, summary.Truncated)
	assert.EqualValues(t, 5, summary.Total)
	assert.Empty(t, entries(t, s, Filter{After: math.MaxInt64}))
}

func TestASlowSearchStopsAndGoesOnWhereItLeftOff(t *testing.T) {
	dsn := newDSN(t)
	s := openAt(t, dsn)
	var calls time.Duration
	for i := range 300 {
		s.Record(bashRecord(fmt.Sprint(i%100), fmt.Sprint("run-", i%100, ";")))
	}
	require.NoError(t, s.FlushLog(t.Context()))
	s = openAt(t, dsn)
	s.now = func() time.Time { // each look at the clock takes too long
		calls++
		return time.Unix(0, 0).Add(calls * time.Second)
	}
	found, pages := "", 0
	for f := (Filter{Text: "run-7;"}); pages == 0 || f.Before != 0; pages++ {
		page, err := s.Search(t.Context(), f)
		require.NoError(t, err)
		found, f.Before = found+eventIDs(page.Entries), page.Next
	}
	assert.Equal(t, "777", found)
	assert.Greater(t, pages, 3)
}

func FuzzDamagedIndex(f *testing.F) {
	f.Add(encodeFacts(bashRecord("a", "ls", abi.HookResult{Name: "guard", Rule: "r"}), "c"))
	f.Fuzz(func(t *testing.T, data []byte) {
		g := &segment{}
		for column := range g.columns {
			g.columns[column] = data
		}
		c := newCounting(Periods{Zone: time.UTC})
		rows := newScan(nil, &Filter{}, timesColumn, microsColumn, eventsColumn).decode(g, 0, math.MaxInt64)
		c.add(rows)
		assert.LessOrEqual(t, c.summary(&Filter{}, time.Now()).Total, int64(len(rows)))
	})
}
