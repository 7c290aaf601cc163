// Package inuse closes a thing that has been replaced, once its last user has finished.
package inuse

import "sync/atomic"

// Count starts with one user: whoever holds the thing as the current one.
type Count struct {
	users atomic.Int64
	done  func()
}

// New returns a count that calls done, in a goroutine of its own, when no user is left.
func New(done func()) *Count {
	c := &Count{done: done}
	c.users.Store(1)
	return c
}

// Acquire adds a user, unless it is too late for that.
func (c *Count) Acquire() bool {
	for {
		users := c.users.Load()
		if users == 0 || c.users.CompareAndSwap(users, users+1) {
			return users > 0
		}
	}
}

// Release takes a user away.
func (c *Count) Release() {
	if c.users.Add(-1) == 0 {
		go c.done()
	}
}
