package engine

import (
	"context"
	"errors"
	"time"
)

// ErrLeased says that another process is delivering a hook's events.
var ErrLeased = errors.New("another process holds the hook's lease")

// Delivery is one observed event that waits for one hook.
type Delivery struct {
	ID    int64
	Hook  HookID
	Event []byte
	// Tries counts failed tries, and Faults those among them that were the hook's own and not
	// a receiver's outage.
	Tries, Faults int
	// Due is when the next try should start.
	Due       time.Time
	LastError string
	// SetAside takes the event out of the queue, without losing it, so that later ones go on.
	SetAside bool
}

// Outbox keeps observed events, in order for each hook, until they are delivered. It applies
// its own bounds on age and size, and is safe for concurrent use.
type Outbox interface {
	// Add stores a copy of event for all of hooks, or for none.
	Add(ctx context.Context, event []byte, hooks []HookID) error
	// Lease takes or renews the right to deliver hook's events, or returns [ErrLeased]. A
	// duration of zero gives it up.
	Lease(ctx context.Context, hook HookID, owner string, d time.Duration) error
	// Next returns hook's oldest event that is not set aside, due or not, or nil.
	Next(ctx context.Context, hook HookID) (*Delivery, error)
	// Delivered removes an event.
	Delivered(ctx context.Context, d *Delivery) error
	// Failed stores the counts, due time, error and SetAside of d.
	Failed(ctx context.Context, d *Delivery) error
	// Waiting counts hook's events that are not set aside.
	Waiting(ctx context.Context, hook HookID) (int, error)
}
