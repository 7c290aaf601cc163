package store

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/engine"
)

const day = 24 * time.Hour

func forHooks(event []byte, hooks ...engine.HookID) (deliveries []engine.Delivery) {
	for _, hook := range hooks {
		deliveries = append(deliveries, engine.Delivery{Hook: hook, Event: event})
	}
	return deliveries
}

func leased(t *testing.T, s *Store, hook engine.HookID, owner string, d time.Duration) bool {
	t.Helper()
	held, err := s.Outbox().Lease(t.Context(), hook, "", owner, d)
	require.NoError(t, err)
	return held
}

func queueEvents(t *testing.T, s *Store, hook engine.HookID, events ...string) {
	t.Helper()
	for _, event := range events {
		require.NoError(t, s.Outbox().Add(t.Context(), forHooks([]byte(event), hook)))
	}
}

func next(t *testing.T, s *Store, hook engine.HookID) *engine.Delivery {
	t.Helper()
	d, err := s.Outbox().Next(t.Context(), hook, "")
	require.NoError(t, err)
	return d
}

func drain(t *testing.T, s *Store, hook engine.HookID) (events []string) {
	t.Helper()
	for d := next(t, s, hook); d != nil; d = next(t, s, hook) {
		events = append(events, string(d.Event))
		require.NoError(t, s.Outbox().Delivered(t.Context(), d))
	}
	return events
}

func queueOf(t *testing.T, s *Store, hook engine.HookID) Queue {
	t.Helper()
	queues, err := s.Queues(t.Context(), hook.Tenant)
	require.NoError(t, err)
	for _, q := range queues {
		if q.Hook == hook {
			return q
		}
	}
	return Queue{}
}

func TestOutboxKeepsOrderAndSetsAside(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	require.NoError(t, s.Outbox().Add(ctx, forHooks([]byte("1"), hookA, hookB)))
	queueEvents(t, s, hookA, "2", "3")

	d := next(t, s, hookA)
	d.Tries, d.Faults, d.Due, d.LastError = 2, 1, fromMillis(1e12), "refused\x00 with token=abcdef123456"
	require.NoError(t, s.Outbox().Failed(ctx, d))
	d.LastError = "refused\ufffd with token=[REDACTED]"
	assert.Equal(t, d, next(t, s, hookA))

	d.SetAside = true
	require.NoError(t, s.Outbox().Failed(ctx, d))
	waiting, err := s.Outbox().Waiting(ctx, hookA, "")
	require.NoError(t, err)
	assert.Equal(t, 2, waiting)
	assert.Equal(t, []string{"2", "3"}, drain(t, s, hookA))
	q := queueOf(t, s, hookA)
	assert.Equal(t, Queue{Hook: hookA, SetAside: 1, Dirs: []string{""}, Bytes: 1, Oldest: q.Oldest, Tries: 2, LastError: d.LastError}, q)

	queueEvents(t, s, hookA, "4")
	requeued, err := s.Requeue(ctx, hookA)
	require.NoError(t, err)
	assert.EqualValues(t, 1, requeued)
	assert.Equal(t, []string{"1", "4"}, drain(t, s, hookA))
	assert.Equal(t, []string{"1"}, drain(t, s, hookB))
	require.NoError(t, s.Outbox().Delivered(ctx, d), "a second delivery changes nothing")
	usage, err := s.Usage(ctx, "")
	require.NoError(t, err)
	assert.Zero(t, usage.OutboxBytes)
}

func TestEnqueueFailsWithItsTransaction(t *testing.T) {
	s := openTest(t)
	refused := errors.New("refused")
	require.ErrorIs(t, s.write(t.Context(), func(tx *txn) error {
		require.NoError(t, tx.enqueue(forHooks([]byte("1"), hookA)))
		return refused
	}), refused)
	assert.Empty(t, drain(t, s, hookA))
}

func TestOutboxAge(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	advance := movableClock(s)
	queueEvents(t, s, hookA, "tried")
	queueEvents(t, s, hookB, "left behind")
	failAfter := func(d time.Duration) Queue {
		advance(d)
		require.NoError(t, s.Sweep(ctx))
		require.NoError(t, s.Outbox().Failed(ctx, next(t, s, hookA)))
		return queueOf(t, s, hookA)
	}
	assert.EqualValues(t, 1, failAfter(day).Waiting, "a day's outage loses nothing")
	assert.EqualValues(t, 1, failAfter(DefaultOutboxAge).SetAside)

	advance(3650 * day)
	require.NoError(t, s.Sweep(ctx))
	assert.Equal(t, Queue{Hook: hookA, DroppedOld: 1}, queueOf(t, s, hookA))
	assert.EqualValues(t, 1, queueOf(t, s, hookB).SetAside, "a jump of the clock deletes nothing that waits")
	advance(SetAsideAge + day)
	require.NoError(t, s.Sweep(ctx))
	assert.Equal(t, Queue{Hook: hookB, DroppedOld: 1}, queueOf(t, s, hookB))
}

func TestFullOutboxDropsFromTheLongestQueue(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	require.NoError(t, s.SetLimits(ctx, "", Limits{OutboxBytes: 20}))
	other := engine.HookID{Tenant: "other", Name: "webhook"}
	queueEvents(t, s, other, "an event that is over another tenant's limit")
	queueEvents(t, s, hookB, "keep")
	for i := range 7 {
		queueEvents(t, s, hookA, fmt.Sprint("no.", i))
	}
	require.ErrorContains(t, s.Outbox().Add(ctx, forHooks(make([]byte, 21), hookA)), "larger than the outbox")
	assert.EqualValues(t, 3, queueOf(t, s, hookA).DroppedFull)
	assert.Equal(t, []string{"no.3", "no.4", "no.5", "no.6"}, drain(t, s, hookA))
	assert.Equal(t, []string{"keep"}, drain(t, s, hookB))

	dropped, err := s.Discard(ctx, other)
	require.NoError(t, err)
	assert.EqualValues(t, 1, dropped)
	assert.Equal(t, Queue{Hook: other, Discarded: 1}, queueOf(t, s, other))
}

func TestLease(t *testing.T) {
	s := openTest(t)
	advance := movableClock(s)
	require.True(t, leased(t, s, hookA, "one", time.Hour))
	require.True(t, leased(t, s, hookA, "one", time.Hour))
	require.True(t, leased(t, s, hookB, "two", time.Hour))
	require.False(t, leased(t, s, hookA, "two", 0))
	require.False(t, leased(t, s, hookA, "two", time.Hour))

	advance(2 * time.Hour)
	require.True(t, leased(t, s, hookA, "two", time.Hour), "it ran out")
	require.False(t, leased(t, s, hookA, "one", time.Hour))
	advance(-day)
	require.True(t, leased(t, s, hookA, "one", time.Hour), "the clock went back")
	require.False(t, leased(t, s, hookA, "one", 0))
	require.True(t, leased(t, s, hookA, "two", time.Hour), "it was given up")
}

func TestEachQueueOfAHookHasItsOwnOrderLeaseAndRoom(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	require.NoError(t, s.SetLimits(ctx, "", Limits{OutboxBytes: 6}))
	box := s.Outbox()
	here := engine.Sender{Queue: "a", Dir: "/here", Origin: "first", Environ: "env"}
	there, busy := engine.Sender{Queue: "a", Dir: "/there"}, engine.Sender{Queue: "c", Dir: "/here", Origin: "second"}
	for i, sender := range []engine.Sender{here, {}, there, busy, busy, busy, busy} {
		require.NoError(t, box.Add(ctx, []engine.Delivery{{Hook: hookA, Sender: sender, Event: fmt.Append(nil, i)}}))
	}
	d, err := box.Next(ctx, hookA, "a")
	require.NoError(t, err)
	assert.Equal(t, here, d.Sender)
	for _, queue := range []string{"a", "c"} {
		held, err := box.Lease(ctx, hookA, queue, "owner of "+queue, time.Hour)
		require.NoError(t, err)
		assert.True(t, held)
	}
	origins, err := s.Origins(ctx, "/here")
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "second"}, origins)

	require.NoError(t, box.Move(ctx, hookA, here, ""))
	others, err := box.Elsewhere(ctx, hookA, "")
	require.NoError(t, err)
	assert.Equal(t, map[engine.Sender]int{there: 1, {Queue: "c", Dir: "/here"}: 3}, others)
	assert.Equal(t, []string{"0", "1"}, drain(t, s, hookA))
}

func TestAFingerprintHoldsOnlyWithinOneDatabase(t *testing.T) {
	fingerprint := func(s *Store, text string) string {
		word, err := s.Outbox().Fingerprint(t.Context(), text)
		require.NoError(t, err)
		return word
	}
	dsn := newDSN(t)
	first := fingerprint(openAt(t, dsn), "a secret")
	assert.Equal(t, first, fingerprint(openAt(t, dsn), "a secret"))
	assert.NotEqual(t, first, fingerprint(openAt(t, dsn), "another"))
	assert.NotEqual(t, first, fingerprint(openTest(t), "a secret"))
	if !isPostgres(dsn) {
		info, err := os.Stat(dsn + "-key")
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077)
		require.NoError(t, os.Truncate(dsn+"-key", 0))
		assert.NotEqual(t, first, fingerprint(openAt(t, dsn), "a secret"), "the database alone does not give it")
	}
}

func TestSecretsReplaceOthersOnlyIfTheyAreNewerAndHaveHadNoBacklog(t *testing.T) {
	s, ctx := openTest(t), t.Context()
	advance, box := movableClock(s), s.Outbox()
	sender := func(queue string) engine.Sender { return engine.Sender{Queue: queue, Dir: "/here", Origin: "run"} }
	add := func(queue string) {
		require.NoError(t, box.Add(ctx, []engine.Delivery{{Hook: hookA, Sender: sender(queue), Event: []byte("{}")}}))
	}
	deliver := func(queue string, after time.Duration) {
		add(queue)
		advance(after)
		d, err := box.Next(ctx, hookA, queue)
		require.NoError(t, err)
		require.NoError(t, box.Delivered(ctx, d))
	}
	deliver("earlier", 0)
	add("old")
	deliver("later", 0)
	deliver("behind", time.Minute)
	for queue, want := range map[string]bool{"earlier": false, "later": true, "behind": false, "unused": true} {
		replaces, err := s.Replaces(ctx, hookA, sender("old"), queue)
		require.NoError(t, err)
		assert.Equal(t, want, replaces, queue)
	}
}
