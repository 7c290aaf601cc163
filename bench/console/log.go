//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	people = 40
	// span lies within the overview's default, so that it counts every entry.
	span = 6 * 24 * time.Hour
	// Among the latest entries, so many wait for an answer, one in every so many.
	waiting, waitEvery = 20, 400
)

func eventID(i int) string { return fmt.Sprintf("0193a1b2-7c3d-7e4f-8a5b-%012d", i) }

// teamRecord is the i-th entry of a team's log. Of each four, two are judged by three hooks, one is an
// observer's of the last of those, and one is of an event that only an observer gets.
func teamRecord(i int, at time.Time, waits bool, dice *rand.Rand) *engine.Record {
	person, id := dice.IntN(people), eventID(i)
	r := &engine.Record{
		Time: at, EventName: abi.PreToolUse, SessionID: fmt.Sprintf("session-%d-%d", person, i/20_000),
		ToolName: []string{"Bash", "Read", "Edit", "Write", "Grep"}[dice.IntN(5)], Call: id,
		User: fmt.Sprint("user-", person), Machine: fmt.Sprint("laptop-", person), PolicyVersion: "1.4.0",
		Repository: fmt.Sprint("example.com/team/repository-", (person+dice.IntN(3))%12),
	}
	r.Outcome.Decision = abi.Pass
	names, observed := []string{"guard", "paths", "secrets"}, i%4 >= 2
	if observed {
		names = []string{"webhook"}
	}
	switch i % 4 {
	case 2:
		id = eventID(i - 1)
	case 3:
		r.EventName = abi.PostToolUse
	}
	for _, name := range names {
		hook := abi.HookResult{Name: name, Decision: abi.Pass, Observed: observed, Micros: 10 + dice.Int64N(400)}
		if !observed && (dice.IntN(100) == 0 || waits) {
			hook.Decision, hook.Overridable = abi.Block, true
			hook.Rule, hook.Reason = fmt.Sprint("rule-", dice.IntN(10)), "This would lose work that is not committed."
			r.Outcome.Verdict = abi.Verdict{Decision: hook.Decision, Rule: hook.Rule, Reason: hook.Reason}
		}
		r.Outcome.Hooks = append(r.Outcome.Hooks, hook)
		r.Runs = append(r.Runs, engine.Run{Hook: engine.HookID{Source: "tenant", Name: name}})
	}
	r.EventID = id
	r.Event = fmt.Appendf(nil, `{"hook_event_name":%q,"event_id":%q,"session_id":%q,"cwd":"/home/dev/project",`+
		`"tool_name":%q,"tool_input":{"command":"go test ./... && git status --short"}}`,
		r.EventName, id, r.SessionID, r.ToolName)
	return r
}

func fill(dsn, tenantName string, size int) {
	s := must(store.Open(ctx, dsn))
	defer func() { check(s.Close()) }()
	var tenant store.Tenant
	if tenantName != "" {
		tenant = must(s.Tenant(ctx, tenantName))
	}
	check(s.SetLimits(ctx, tenant.ID, store.Limits{LogBytes: 1 << 40}))
	dice, began := rand.New(rand.NewPCG(20, 0)), time.Now()
	for i := range size {
		waits := size-i <= waiting*waitEvery && i%waitEvery == 0
		r := teamRecord(i, began.Add(-span/time.Duration(size)*time.Duration(size-i)), waits, dice)
		r.Tenant = tenant.ID
		if waits {
			check(s.BeginWait(ctx, r, began.Add(24*time.Hour), false))
		}
		s.Record(r)
		if i%1000 == 999 {
			check(s.FlushLog(ctx))
		}
	}
}
