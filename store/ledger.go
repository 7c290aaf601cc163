package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/lock"
)

const (
	// usageDelay is the time between two rounds of writing usage. A round takes usageBatch parts,
	// the busiest first, and any others that have waited for usageMaxWait.
	usageDelay   = 20 * time.Millisecond
	usageBatch   = 16
	usageMaxWait = time.Second
	oneDay       = 24 * time.Hour
	// writerMemory is how long the row of a process that writes no usage is kept.
	writerMemory = 30 * oneDay
)

// ledger has this process's usage for today and yesterday, as totals. Writing a total again is
// harmless, so a write whose answer was lost is repeated, and so is all that the database has lost.
type ledger struct {
	// writing is held by whoever writes, and guards the next two fields.
	writing lock.Lock
	writer  string
	// writes is what the database should have as this writer's count, or -1 after a failure.
	writes int64

	mu      sync.Mutex
	parts   map[usageKey]*usagePart
	unsaved map[usageKey]*usagePart
	timer   *time.Timer
	closed  bool
	// lastRound is when the background write last ended.
	lastRound time.Time
}

type usageKey struct {
	tenant string
	day    int64 // since 1970
}

type usagePart struct {
	usageKey
	id, name string
	total    Consumption
	// additions counts the calls of Count, and saved those that are known to be stored.
	additions, saved int64
	// since is when the oldest addition that is not saved was made, or a little before.
	since time.Time
}

func newLedger() *ledger {
	return &ledger{writing: lock.New(), parts: map[usageKey]*usagePart{}, unsaved: map[usageKey]*usagePart{}}
}

func dayOf(t time.Time) int64 { return t.Unix() / int64(oneDay/time.Second) }

// Count adds to a tenant's usage for today and to its lifetime [Activity], and returns at once. name
// may be empty if it is not known.
func (s *Store) Count(tenant, name string, more *Consumption) {
	l, key := s.ledger, usageKey{tenant, dayOf(s.now())}
	l.mu.Lock()
	defer l.mu.Unlock()
	part := l.parts[key]
	if part == nil {
		part = &usagePart{usageKey: key, id: rand.Text()[:16]}
		l.parts[key] = part
	}
	part.name = cmp.Or(part.name, name)
	part.total.Add(more)
	l.touch(part)
	if l.timer == nil {
		s.scheduleUsage(usageDelay - time.Since(l.lastRound))
	}
}

// touch and scheduleUsage need l.mu.
func (l *ledger) touch(part *usagePart) {
	if part.additions == part.saved {
		l.unsaved[part.usageKey], part.since = part, time.Now()
	}
	part.additions++
}

func (s *Store) scheduleUsage(delay time.Duration) {
	if l := s.ledger; !l.closed {
		l.timer = time.AfterFunc(delay, s.writeUsageInBackground)
	}
}

func (s *Store) writeUsageInBackground() {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	delay := usageDelay
	if err := s.writeUsage(ctx, usageMaxWait); err != nil { // FlushUsage reports it
		delay = retryDelay
	}
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer, l.lastRound = nil, time.Now()
	if len(l.unsaved) > 0 {
		s.scheduleUsage(delay)
	}
}

// FlushUsage writes what was counted before it was called, and again what the database has lost of
// it. What it cannot write is kept.
func (s *Store) FlushUsage(ctx context.Context) error {
	if err := s.checkUsage(ctx); err != nil {
		return err
	}
	return s.writeUsage(ctx, 0)
}

// UsageLag returns how long the oldest count that is not stored has waited.
func (s *Store) UsageLag() (lag time.Duration) {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, part := range l.unsaved {
		lag = max(lag, time.Since(part.since))
	}
	return lag
}

// checkUsage forgets the days that are over, and finds a loss that no write has found.
func (s *Store) checkUsage(ctx context.Context) error {
	l, today := s.ledger, dayOf(s.now())
	if err := l.writing.Acquire(ctx); err != nil {
		return err
	}
	defer l.writing.Release()
	l.mu.Lock()
	maps.DeleteFunc(l.parts, func(key usageKey, _ *usagePart) bool {
		return key.day < today-1 && l.unsaved[key] == nil
	})
	idle := len(l.parts) > 0 && len(l.unsaved) == 0
	l.mu.Unlock()
	if !idle {
		return nil
	}
	var writes int64
	err := s.get(ctx, `SELECT coalesce(max(writes), 0) FROM usage_writers WHERE writer = $1`, l.writer).Scan(&writes)
	if err == nil && writes != l.writes {
		l.writes = writes
		l.touchAll()
	}
	return err
}

func (l *ledger) touchAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, part := range l.parts {
		l.touch(part)
	}
}

// due returns copies of the busiest parts, and of those that have waited for maxWait.
func (l *ledger) due(maxWait time.Duration) (due []usagePart) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busiestFirst := func(a, b *usagePart) int { return cmp.Compare(b.additions-b.saved, a.additions-a.saved) }
	now := time.Now()
	for i, part := range slices.SortedFunc(maps.Values(l.unsaved), busiestFirst) {
		if i < usageBatch || now.Sub(part.since) >= maxWait {
			due = append(due, *part)
		}
	}
	return due
}

func (s *Store) writeUsage(ctx context.Context, maxWait time.Duration) error {
	l := s.ledger
	if err := l.writing.Acquire(ctx); err != nil {
		return err
	}
	defer l.writing.Release()
	for {
		lost, err := s.writeParts(ctx, maxWait)
		if err != nil || !lost {
			return err
		}
		l.touchAll()
	}
}

// writeParts reports whether the database may have lost earlier writes. It needs l.writing.
func (s *Store) writeParts(ctx context.Context, maxWait time.Duration) (lost bool, err error) {
	l := s.ledger
	if l.writer == "" {
		l.writer = rand.Text()
	}
	// In short transactions, since an event that has observers may be waiting to write.
	for batch := range slices.Chunk(l.due(maxWait), usageBatch) {
		writes, err := s.storeParts(ctx, batch)
		if err != nil {
			l.writes = -1
			return false, err
		}
		lost = lost || l.writes < 0 || writes != l.writes+1
		l.writes = writes
		l.mu.Lock()
		for i := range batch {
			part := l.parts[batch[i].usageKey]
			part.saved, part.since = batch[i].additions, batch[i].since
			if part.saved == part.additions {
				delete(l.unsaved, part.usageKey)
			}
		}
		l.mu.Unlock()
	}
	return lost, nil
}

const (
	countWrite = `INSERT INTO usage_writers (writer, writes, at) VALUES ($1, 1, $2)
		ON CONFLICT (writer) DO UPDATE SET writes = usage_writers.writes + 1, at = $2 RETURNING writes`
	// addToLifetime adds what a part has grown by since it was last stored.
	addToLifetime = `UPDATE tenants SET (events, blocks, refusals, fuel) = (SELECT
			tenants.events + $4 - coalesce(max(u.events), 0), tenants.blocks + $5 - coalesce(max(u.blocks), 0),
			tenants.refusals + $6 - coalesce(max(u.refusals), 0), tenants.fuel + $7 - coalesce(max(u.fuel), 0)
			FROM daily_usage AS u WHERE u.tenant = $1 AND u.day = $2 AND u.part = $3)
		WHERE id = $1 AND name IS NOT NULL`
)

var putPart = sync.OnceValue(func() string {
	return `INSERT INTO daily_usage (tenant, day, part, name, ` + eachColumn("#", 0) + `) VALUES ($1, $2, $3,
		coalesce(nullif($4, ''), (SELECT name FROM tenants WHERE id = $1),
			(SELECT max(name) FROM daily_usage WHERE tenant = $1), ''), ` + eachColumn("$?", 5) + `)
		ON CONFLICT (tenant, day, part) DO UPDATE SET ` + eachColumn("# = excluded.#", 0)
})

func (s *Store) storeParts(ctx context.Context, parts []usagePart) (writes int64, err error) {
	// In one order, or two replicas could each wait for the other.
	slices.SortFunc(parts, func(a, b usagePart) int { return cmp.Compare(a.tenant, b.tenant) })
	for _, query := range []string{countWrite, addToLifetime, putPart()} {
		s.keep(ctx, query)
	}
	err = s.write(ctx, func(tx *txn) error {
		// This also waits for an earlier write of ours that timed out and is still committing.
		err := tx.get(countWrite, s.ledger.writer, millis(s.now())).Scan(&writes)
		if err == nil && writes == 1 {
			_, err = tx.exec(`DELETE FROM usage_writers WHERE at < $1`, millis(s.now().Add(-writerMemory)))
		}
		s.ledger.refresh(parts)
		for i := 0; err == nil && i < len(parts); i++ {
			err = tx.storePart(&parts[i])
		}
		return err
	})
	return writes, err
}

// refresh takes into copies what was counted while they waited for the database. Their since is now.
func (l *ledger) refresh(copies []usagePart) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range copies {
		copies[i] = *l.parts[copies[i].usageKey]
		copies[i].since = time.Now()
	}
}

func (tx *txn) storePart(part *usagePart) error {
	date := time.Unix(part.day*int64(oneDay/time.Second), 0).UTC().Format(time.DateOnly)
	total := &part.total
	_, err := tx.exec(addToLifetime, part.tenant, date, part.id, total.Events, total.Blocks, total.Refusals, total.Fuel)
	if err != nil {
		return err
	}
	args := []any{part.tenant, date, part.id, part.name}
	for _, count := range total.counts() {
		args = append(args, *count)
	}
	_, err = tx.exec(putPart(), args...)
	return err
}

func (s *Store) closeLedger() error {
	l := s.ledger
	l.mu.Lock()
	done := l.closed || len(l.unsaved) == 0
	l.closed = true
	if l.timer != nil {
		l.timer.Stop()
	}
	l.mu.Unlock()
	if done {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := s.FlushUsage(ctx); err != nil {
		return fmt.Errorf("the usage of the last %s was not stored: %w", s.UsageLag().Round(time.Second), err)
	}
	return nil
}
