package server

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// gate is a lock that a context can give up waiting for.
type gate struct{ *semaphore.Weighted }

func newGate() gate                           { return gate{semaphore.NewWeighted(1)} }
func (g gate) lock(ctx context.Context) error { return g.Acquire(ctx, 1) }
func (g gate) unlock()                        { g.Release(1) }
