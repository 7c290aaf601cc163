package server

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// gate is a lock that a context can give up waiting for.
type gate struct{ *semaphore.Weighted }

func newGate() gate                           { return gate{semaphore.NewWeighted(1)} }
func (g gate) lock(ctx context.Context) error { return g.Acquire(ctx, 1) }
func (g gate) unlock()                        { g.Release(1) }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
