package fair

import (
	"errors"
	"sync/atomic"
)

// ErrFull refuses memory.
var ErrFull = errors.New("too much memory is held by calls in progress")

// smallHold is what a tenant may hold even when others have used up the pool.
const smallHold = 16 << 20

// Memory bounds what requests hold while they are in progress. It refuses and never waits, so
// requests that hold some cannot deadlock over more.
type Memory struct {
	size    int64
	held    atomic.Int64
	changed func(bytes int64)
}

// NewMemory returns a pool of that size. Its last quarter is kept for tenants that hold little.
// changed hears of every hold that is granted, or given back.
func NewMemory(size int64, changed func(bytes int64)) *Memory {
	return &Memory{size: size, changed: changed}
}

// Held returns the bytes that are held now.
func (m *Memory) Held() int64 { return m.held.Load() }

// Account is one tenant's part of a [Memory].
type Account struct {
	pool *Memory
	held atomic.Int64
	// crowded is set by a refusal, and cleared when half of what was held then has been given back.
	crowded atomic.Int64
}

// NewAccount adds a tenant.
func (m *Memory) NewAccount() *Account { return &Account{pool: m} }

// Hold takes bytes, or gives them back if bytes is negative.
func (a *Account) Hold(bytes int64) error {
	m := a.pool
	own, all := a.held.Add(bytes), m.held.Add(bytes)
	if bytes <= 0 || all <= m.size/4*3 || own <= smallHold && all <= m.size {
		m.changed(bytes)
		if crowded := a.crowded.Load(); crowded > 0 && own <= crowded/2 {
			a.crowded.Store(0)
		}
		return nil
	}
	a.crowded.Store(a.held.Add(-bytes))
	m.held.Add(-bytes)
	return ErrFull
}

// Crowded reports whether the tenant's own requests have filled its room, so that starting
// another would only waste the work until it is refused too.
func (a *Account) Crowded() bool {
	crowded := a.crowded.Load()
	return crowded > smallHold && a.held.Load() > crowded/2
}
