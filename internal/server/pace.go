package server

import (
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/lock"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/store"
)

// What a tenant is charged for the work that happens outside its time slices.
const (
	// eventWork is for an event, and queryWork for any other request, which also asks the database.
	eventWork = 100 * time.Microsecond
	queryWork = time.Millisecond
	// byteWork covers reading, copying and collecting a body.
	byteWork = 20 * time.Nanosecond
	// storedByteWork covers storing state or a large record, and deleting it again.
	storedByteWork = 100 * time.Nanosecond
	// failureWork is for input that is no event, and for a hook that failed, whose instance may be lost.
	failureWork = time.Millisecond
	// A change, or a search of the log, is charged changeFactor times what it took, up to maxChangeWork.
	changeFactor  = 4
	maxChangeWork = 100 * time.Millisecond
)

// pace waits until the tenant may bring the server so much more work.
func (t *tenant) pace(ctx context.Context, work time.Duration) error {
	delay, ok := t.share.Pace(work)
	if !ok {
		return tooMany(delay, "this tenant is sending more than its share of the server: try again")
	}
	if delay > 0 && !wait.Sleep(ctx, delay) {
		return errTooSlow
	}
	return nil
}

// charge makes the tenant's next request wait for work that is already done.
func (t *tenant) charge(work time.Duration) { t.share.Pace(work) }

// lockPaced takes one of the tenant's locks, for work whose cost is known only afterwards.
func (t *tenant) lockPaced(ctx context.Context, l lock.Lock) (unlock func(), _ error) {
	if l.Acquire(ctx) != nil {
		return nil, errTooSlow
	}
	if err := t.pace(ctx, 0); err != nil {
		l.Release()
		return nil, err
	}
	started := time.Now()
	return func() {
		t.charge(min(changeFactor*time.Since(started), maxChangeWork))
		l.Release()
	}, nil
}

// largeRecord is the weight from which a record is masked and encoded in its tenant's own time slice.
const largeRecord = 16 << 10

// Record is the tenant's [engine.Recorder]. All tenants share the log's writer, so the large
// records of one would otherwise hold up those of the rest, and take a processor to do it.
func (t *tenant) Record(record *engine.Record) {
	weight := store.Weigh(record)
	if weight < largeRecord {
		t.server.store.Record(record)
		return
	}
	t.charge(time.Duration(min(weight, store.MaxRecordBytes)) * storedByteWork)
	t.share.Do(func() { t.server.store.RecordNow(record) })
}
