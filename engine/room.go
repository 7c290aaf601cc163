package engine

import "context"

// claimScheduler is a [Scheduler] at which guests wait for memory. Observers have memory of their own.
type claimScheduler interface {
	// Claim starts a claim that holds nothing. The context ends if its memory is taken away, or at Close.
	Claim(ctx context.Context, observer bool) (context.Context, claim)
}

// claim is the memory of one call or one delivery. It only grows.
type claim = interface {
	Hold(ctx context.Context, bytes int64) error
	TryHold(bytes int64) bool
	Most() int64
	Close()
}

// About so many copies of an event are in memory at once: outside the guest, and inside it.
const hostCopies, guestCopies = 4, 3

// room is a claim as a guest sees it. It travels in a context, so that a delivery, its call and an
// initialisation within that share one, and never wait for each other.
type room struct {
	claim
	// outside is the part of the claim that is not the guest's.
	outside int64
}

type roomKey struct{}

// claimRoom returns the room of ctx, or else a new one. Its claim is nil if the scheduler has none.
func claimRoom(ctx context.Context, scheduler Scheduler, observer bool) (_ context.Context, _ room, release func()) {
	claims, ok := scheduler.(claimScheduler)
	if !ok {
		return ctx, room{}, func() {}
	}
	if shared, ok := ctx.Value(roomKey{}).(room); ok {
		return ctx, shared, func() {}
	}
	ctx, c := claims.Claim(ctx, observer)
	return context.WithValue(ctx, roomKey{}, room{claim: c}), room{claim: c}, c.Close
}

// expectedSize is about what the guest of h will hold with an event of that size.
func (h *hook) expectedSize(eventBytes int) int64 {
	if h.program == nil {
		return 0
	}
	return h.program.Footprint() + min(guestCopies*int64(eventBytes), h.Memory)
}

// roomToDeliver waits until observers have the memory to give h an event of that size. The hook must
// run under the returned context. It fails only when ctx ends.
func (e *Engine) roomToDeliver(
	ctx context.Context, h *hook, eventBytes int,
) (_ context.Context, release func(), _ error) {
	ctx, r, release := claimRoom(ctx, e.options.Scheduler, true)
	if r.claim == nil {
		return ctx, release, nil
	}
	r.outside = min(hostCopies*int64(eventBytes), r.Most()/2)
	if err := r.Hold(ctx, min(r.outside+h.expectedSize(eventBytes), r.Most())); err != nil {
		release()
		return ctx, nil, err
	}
	return context.WithValue(ctx, roomKey{}, r), release, nil
}
