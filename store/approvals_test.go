package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

var (
	sayYes = abi.Answer{Decision: abi.Allow, By: "developer", Via: "terminal"}
	sayNo  = abi.Answer{Decision: abi.Block, By: "developer", Via: "terminal"}
	blocks atomic.Int64
)

// blockOf returns the record of a new call that a hook has blocked under each of rules.
func blockOf(tenant, command string, rules ...string) *engine.Record {
	id := fmt.Sprint("event-", blocks.Add(1))
	r := &engine.Record{
		Time: time.Now(), Tenant: tenant, EventID: id, EventName: abi.PreToolUse, ToolName: "Bash",
		Event:   fmt.Appendf(nil, `{"tool_name":"Bash","tool_use_id":%q,"tool_input":{"command":%q}}`, id, command),
		Outcome: abi.Outcome{Verdict: abi.Verdict{Decision: abi.Block}},
	}
	for _, rule := range rules {
		result := abi.HookResult{Name: "guard", Decision: abi.Block, Rule: rule, Overridable: true}
		r.Outcome.Hooks, r.Runs = append(r.Outcome.Hooks, result), append(r.Runs, engine.Run{})
	}
	return r
}

func standingBlock(t *testing.T, s *Store, tenant string) *engine.Record {
	r := blockOf(tenant, "risky", "one")
	require.Nil(t, s.Lift(t.Context(), r))
	return r
}

func mustAnswer(t *testing.T, s *Store, r *engine.Record, answer abi.Answer) {
	_, err := s.Answer(t.Context(), r, answer)
	require.NoError(t, err)
}

func TestAnAllowanceCoversOneCallOfOneTenantAndWhatWasSeen(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	block := standingBlock(t, s, "a")
	mustAnswer(t, s, block, sayYes)
	assert.Nil(t, s.Lift(ctx, blockOf("b", "risky", "one")))
	assert.Nil(t, s.Lift(ctx, blockOf("a", "risky ", "one")))
	assert.Nil(t, s.Lift(ctx, blockOf("a", "risky", "one", "two")))

	answer := s.Lift(ctx, blockOf("a", "risky", "one"))
	require.NotNil(t, answer)
	assert.Equal(t, []string{block.EventID, "developer"}, []string{answer.EventID, answer.By})
	assert.Nil(t, s.Lift(ctx, blockOf("a", "risky", "one")))
}

func TestAnAllowanceExpires(t *testing.T) {
	s := openTest(t)
	advance := movableClock(s)
	mustAnswer(t, s, standingBlock(t, s, ""), sayYes)
	advance(AnswerLife)
	assert.Nil(t, s.Lift(t.Context(), blockOf("", "risky", "one")))
	open, err := s.Approvals(t.Context(), "")
	require.NoError(t, err)
	assert.Empty(t, open)
}

func TestOnlyOneConnectionTakesAnAllowance(t *testing.T) {
	dsn := newDSN(t)
	stores := []*Store{openAt(t, dsn), openAt(t, dsn)}
	for range 10 {
		mustAnswer(t, stores[0], standingBlock(t, stores[0], ""), sayYes)
		var passed atomic.Int64
		var racers sync.WaitGroup
		for i := range 6 {
			racers.Go(func() {
				if stores[i%2].Lift(t.Context(), blockOf("", "risky", "one")) != nil {
					passed.Add(1)
				}
			})
		}
		racers.Wait()
		require.EqualValues(t, 1, passed.Load())
	}
}

func TestAnAnswerOutranksTheEndOfItsWait(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	stateOf := func(r *engine.Record) ApprovalState {
		now, err := s.Approval(ctx, "", r.EventID)
		require.NoError(t, err)
		return now.State
	}
	answered, ignored := standingBlock(t, s, ""), standingBlock(t, s, "")
	_, err := s.Answer(ctx, answered, sayNo)
	require.ErrorIs(t, err, ErrCannotAnswer)
	for _, r := range []*engine.Record{answered, ignored} {
		require.NoError(t, s.BeginWait(ctx, r, time.Now().Add(time.Hour), true))
		assert.Equal(t, ApprovalWaiting, stateOf(r))
	}
	mustAnswer(t, s, answered, sayYes)
	require.NoError(t, s.EndWait(ctx, answered, "timeout"))
	require.NoError(t, s.EndWait(ctx, ignored, "timeout"))
	assert.Equal(t, ApprovalAllowed, stateOf(answered))
	assert.Equal(t, ApprovalDenied, stateOf(ignored))
}
