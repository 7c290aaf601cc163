package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
)

const (
	// batchDelay is the time between two rounds of writing, in which records gather to share a
	// transaction. After a quiet spell, a record is written at once.
	batchDelay = 25 * time.Millisecond
	// retryDelay follows a write that failed.
	retryDelay = time.Second
	// writeTimeout bounds one round of writing, and closeTimeout the last.
	writeTimeout = 40 * time.Second
	closeTimeout = 10 * time.Second
	// maxQueuedBytes bounds the records in memory. Large ones may take only three quarters of
	// it, so that they cannot crowd out the rest.
	maxQueuedBytes = 96 << 20
	largeRecord    = 64 << 10
	// maxBatch and maxBatchBytes keep a transaction short, since other writers wait for it.
	maxBatch      = 1024
	maxBatchBytes = 4 << 20
	// rowsPerInsert weighs the cost of running a statement against that of compiling a long one.
	rowsPerInsert = 16
)

// recorder holds the records that are on their way to the database.
type recorder struct {
	// writing is held by whoever empties the queue, and guards encoded and nextSweep.
	writing   sync.Mutex
	encoded   []logRow
	nextSweep time.Time

	mu     sync.Mutex
	queue  []logRow
	bytes  int
	lost   map[string]int64 // by tenant, until it is stored
	timer  *time.Timer
	abort  context.CancelFunc // ends the background write that is running
	closed bool
	// lastRound is when the background write last ended.
	lastRound time.Time
}

type logRow struct {
	// record is set until the row is encoded.
	record *engine.Record
	tenant string
	at     int64
	// conversation is a hash of its key.
	conversation int64
	data, facts  []byte
	weight       int
}

// Record queues r for the decision log and returns at once. If the database falls too far
// behind, r is dropped and counted.
func (s *Store) Record(r *engine.Record) {
	s.queueRow(logRow{record: r, tenant: r.Tenant, weight: Weigh(r)})
}

// RecordNow is [Store.Record], but the caller does the work of masking and encoding r.
func (s *Store) RecordNow(r *engine.Record) {
	row := logRow{record: r, tenant: r.Tenant}
	encoded := s.log.encode(&row)
	if encoded {
		row.weight = len(row.data)
		s.queueRow(row)
	}
}

func (s *Store) queueRow(row logRow) {
	weight, limit := row.weight, maxQueuedBytes
	if weight > largeRecord {
		limit = limit / 4 * 3
	}
	l := &s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes > 0 && l.bytes+weight > limit || l.closed {
		l.lose(row.tenant, 1)
		return
	}
	l.queue = append(l.queue, row)
	l.bytes += weight
	s.scheduleLog(batchDelay - time.Since(l.lastRound))
}

// Weigh estimates the memory that r holds.
func Weigh(r *engine.Record) int {
	weight := 512 + len(r.Event) + len(r.Outcome.Reason) + len(r.Outcome.Context)
	for i := range r.Runs {
		run := &r.Runs[i]
		weight += 256 + 8*(len(run.Clock)+len(run.Monotonic))
		weight += len(run.Verdict.Reason) + len(run.Verdict.Context) + len(run.Verdict.UpdatedInput)
		if run.Verdict.UpdatedOutput != nil {
			weight += len(*run.Verdict.UpdatedOutput)
		}
		for _, line := range run.Logs {
			weight += 16 + len(line)
		}
		for _, c := range run.Calls {
			weight += 256 + len(c.Call.Body) + len(c.Call.Prompt) + len(c.Call.Value) + len(c.Reply.OK)
		}
	}
	return weight
}

// lose and scheduleLog need l.mu.
func (l *recorder) lose(tenant string, records int64) {
	if l.lost == nil {
		l.lost = map[string]int64{}
	}
	l.lost[tenant] += records
}

func (s *Store) scheduleLog(delay time.Duration) {
	if l := &s.log; l.timer == nil && !l.closed {
		l.timer = time.AfterFunc(delay, s.writeInBackground)
	}
}

func (s *Store) writeInBackground() {
	l := &s.log
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	l.mu.Lock()
	l.abort = cancel
	closed := l.closed
	l.mu.Unlock()
	if closed {
		return
	}
	delay := batchDelay
	if err := s.FlushLog(ctx); err != nil {
		delay = retryDelay
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer, l.lastRound = nil, time.Now()
	if l.bytes > 0 || len(l.lost) > 0 {
		s.scheduleLog(delay)
	}
}

// FlushLog writes the records that were queued before it was called. What it cannot write stays
// queued.
func (s *Store) FlushLog(ctx context.Context) error {
	l := &s.log
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	queue, idle := l.queue, l.bytes == 0 && len(l.lost) == 0
	l.queue = nil
	l.mu.Unlock()
	if idle {
		return nil
	}
	for i := range queue {
		row := &queue[i]
		encoded := row.record == nil || l.encode(row)
		if encoded {
			l.encoded = append(l.encoded, *row)
		}
	}
	for more := true; more; more = len(l.encoded) > 0 {
		if err := s.writeBatch(ctx); err != nil {
			return err
		}
	}
	if now := s.now(); now.After(l.nextSweep) || l.nextSweep.Sub(now) > sweepEvery {
		// The records are safe. A sweep that fails is tried again, and holds nothing up.
		l.nextSweep = now.Add(time.Minute)
		_ = s.sweepIfDue(ctx)
	}
	return nil
}

// encode reports false if the row's record is lost.
func (l *recorder) encode(row *logRow) bool {
	row.record.Mask()
	encoded, err := newRow(row.record)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.bytes -= row.weight
		l.lose(row.tenant, 1)
		return false
	}
	encoded.weight = row.weight
	*row = encoded
	return true
}

// newRow encodes a record that has been masked.
func newRow(r *engine.Record) (logRow, error) {
	data, err := encodeRecord(r)
	conversation := convkey.OfEvent(r.Event)
	return logRow{
		tenant: r.Tenant, at: millis(r.Time), conversation: conversationHash(conversation),
		data: data, facts: encodeFacts(r, conversation),
	}, err
}

func (s *Store) writeBatch(ctx context.Context) error {
	l := &s.log
	rows, weight := 0, 0
	for ; rows < min(len(l.encoded), maxBatch) && weight < maxBatchBytes; rows++ {
		weight += l.encoded[rows].weight
	}
	l.mu.Lock()
	lost := maps.Clone(l.lost)
	l.mu.Unlock()
	err := s.write(ctx, func(tx *txn) error { return tx.addRows(l.encoded[:rows], lost) })
	if err != nil {
		return err
	}
	clear(l.encoded[:rows])
	l.encoded = l.encoded[rows:]
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes -= weight
	for tenant, stored := range lost {
		l.lost[tenant] -= stored
		if l.lost[tenant] <= 0 {
			delete(l.lost, tenant)
		}
	}
	return nil
}

// addRows adds to the log within its bounds. lost counts each tenant's records that were dropped.
func (tx *txn) addRows(rows []logRow, lost map[string]int64) error {
	rows, err := tx.withoutErased(rows)
	if err != nil {
		return err
	}
	growth, unindexed := map[string]int64{}, map[string]int64{}
	for i := range rows {
		size := int64(len(rows[i].data))
		growth[rows[i].tenant] += size
		unindexed[rows[i].tenant] += indexWeight(size)
	}
	for tenant := range lost {
		growth[tenant] += 0
	}
	// In one order, or two replicas could each wait for the other. Counting before inserting
	// keeps a tenant's ids in the order of their commits, which paging and the index rely on.
	excess := map[string]int64{}
	for _, tenant := range slices.Sorted(maps.Keys(growth)) {
		excess[tenant], err = tx.growLog(tenant, growth[tenant], lost[tenant])
		if err != nil {
			return err
		}
		backlog, err := tx.count(whole(tenant), logUnindexed, unindexed[tenant])
		if err != nil {
			return err
		}
		if backlog >= segmentRecords {
			tx.indexDue = append(tx.indexDue, tenant)
		}
	}
	err = tx.insertRecords(rows)
	for tenant, bytes := range excess {
		if err == nil && bytes > 0 {
			_, err = tx.trimLog(tenant, bytes, 0)
		}
	}
	return err
}

// growLog accounts for bytes that are about to be added, and returns how many must then go.
func (tx *txn) growLog(tenant string, bytes, lost int64) (excess int64, err error) {
	total, err := tx.count(whole(tenant), logBytes, bytes)
	if err == nil && lost > 0 {
		_, err = tx.count(whole(tenant), logLost, lost)
	}
	if err != nil {
		return 0, err
	}
	limits, err := tx.limits(tenant)
	if err != nil || total <= limits.LogBytes {
		return 0, err
	}
	return total - limits.LogBytes + trimMargin(limits.LogBytes), nil
}

// trimMargin is a little extra to remove from a full log, so that the next batch does not pay for that again.
func trimMargin(limit int64) int64 { return min(limit/64, 256<<10) }

func (tx *txn) insertRecords(rows []logRow) error {
	const columns = 6
	placeholder := func(n int) string { return fmt.Sprint("$", n) }
	if _, isSQLite := tx.store.backend.(*sqliteFile); isSQLite {
		placeholder = func(int) string { return "?" } // it would search the statement for each name
	}
	statement := func(n int) string {
		var values strings.Builder
		for i := range n * columns {
			separator := ","
			if i%columns == 0 {
				separator = "),(0,0,0,0,0,"
			}
			values.WriteString(separator + placeholder(i+1))
		}
		return `INSERT INTO decisions
			(traits, hooks, tool, session, event_id, tenant, at, size, conversation, record, facts)
			VALUES ` + values.String()[len("),"):] + ")"
	}
	args := make([]any, 0, rowsPerInsert*columns)
	var insert preparedQuery
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		if len(args) != len(chunk)*columns {
			var err error
			insert, err = tx.prepare(statement(len(chunk)))
			if err != nil {
				return err
			}
		}
		args = args[:0]
		for _, r := range chunk {
			args = append(args, r.tenant, r.at, int64(len(r.data)), r.conversation, r.data, r.facts)
		}
		if err := insert(args...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) closeLog() error {
	l := &s.log
	l.mu.Lock()
	again := l.closed
	l.closed = true
	if l.timer != nil {
		l.timer.Stop()
	}
	abort := l.abort
	l.mu.Unlock()
	if again {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if abort != nil {
		defer context.AfterFunc(ctx, abort)()
	}
	err := s.FlushLog(ctx)
	if err == nil {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	return fmt.Errorf("%s not recorded: %w", english.Plural(len(l.encoded), "decision was", "decisions were"), err)
}
