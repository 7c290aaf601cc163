package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/wasmhooks/wasmhooks/internal/base/disk"
)

const (
	// refusalMemory outlasts a retry, so that a small write that still fits does not hide a full disk.
	refusalMemory = 3 * retryDelay
	probeEvery    = time.Second
	probeWait     = 3 * time.Second
	minFreeBytes  = 1 << 20
	probedAt      = "probed_at"
)

// writeHealth is what is known about whether the database takes writes.
type writeHealth struct {
	probing singleflight.Group

	mu sync.Mutex
	// failure is the answer until expires.
	failure error
	expires time.Time
}

func (h *writeHealth) remember(failure error, d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if expires := time.Now().Add(d); expires.After(h.expires) {
		h.failure, h.expires = failure, expires
	}
}

var (
	errDiskFull   = errors.New("its disk is full")
	errSlowWrites = errors.New("it has taken no write for " + probeWait.String())
)

// Writable returns why the database cannot be written, or nil. It tries a write at most once a second.
func (s *Store) Writable(ctx context.Context) error {
	h := &s.health
	h.mu.Lock()
	failure, known := h.failure, time.Now().Before(h.expires)
	h.mu.Unlock()
	if known {
		return failure
	}
	// SQLite's wait for a lock does not end with a context, so the probe may outlast its callers.
	probed := h.probing.DoChan("", func() (any, error) {
		err := s.probe(context.WithoutCancel(ctx))
		h.remember(err, probeEvery)
		return nil, err
	})
	select {
	case result := <-probed:
		return result.Err
	case <-time.After(probeWait):
		return s.explain(errSlowWrites)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) probe(ctx context.Context) error {
	if file, ok := s.backend.(*sqliteFile); ok {
		// Small writes can go on for ever in the room that the write-ahead log has already.
		if free, known := disk.Free(file.path); known && free < minFreeBytes {
			return s.explain(errDiskFull)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*probeWait)
	defer cancel()
	return s.write(ctx, func(tx *txn) error { return tx.setCounter(whole(""), probedAt, millis(s.now())) })
}
