// Package lock has a lock that a context can give up waiting for.
package lock

import "context"

// Lock admits a fixed number of holders, in the order in which they came.
type Lock struct{ holders chan struct{} }

// New returns a lock for one holder.
func New() Lock { return Shared(1) }

// Shared returns a lock for n holders.
func Shared(n int) Lock { return Lock{make(chan struct{}, n)} }

// Acquire waits for the lock, or returns ctx's error.
func (l Lock) Acquire(ctx context.Context) error {
	select {
	case l.holders <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TryAcquire takes the lock if that needs no wait.
func (l Lock) TryAcquire() bool {
	select {
	case l.holders <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release gives up the lock.
func (l Lock) Release() { <-l.holders }
