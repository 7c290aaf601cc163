package store

import (
	"cmp"
	"context"
	"time"
)

// Limits bound what one tenant keeps. They are stored in the database, so that every process
// applies the same ones. Local use is the tenant "".
type Limits struct {
	// LogBytes and LogAge bound the decision log, whose oldest records go first.
	LogBytes int64
	LogAge   time.Duration
	// OutboxBytes bounds the events that wait. See [Store.Outbox] for what happens beyond it.
	OutboxBytes int64
	// OutboxAge is how long an event is retried. It is then set aside.
	OutboxAge time.Duration
	// ConversationAge is how long an unused conversation is kept. Zero is for ever.
	ConversationAge time.Duration
}

// The limits of a tenant that has set none.
const (
	DefaultLogBytes    = 256 << 20
	DefaultLogAge      = 30 * 24 * time.Hour
	DefaultOutboxBytes = 256 << 20
	DefaultOutboxAge   = 7 * 24 * time.Hour
)

// SetAsideAge is how long an event that was set aside is kept, unless it is a tenant's.
const SetAsideAge = 30 * 24 * time.Hour

// limitsLife is how soon another process's change of limits is seen.
const limitsLife = 500 * time.Millisecond

const (
	maxLogBytes    = "max_log_bytes"
	maxLogAge      = "max_log_age"
	maxOutboxBytes = "max_outbox_bytes"
	maxOutboxAge   = "max_outbox_age"

	maxConversationAge = "max_conversation_age"
)

type cachedLimits struct {
	Limits
	read time.Time
}

// Limits returns a tenant's limits, with the defaults filled in.
func (s *Store) Limits(ctx context.Context, tenant string) (Limits, error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return Limits{}, err
	}
	return tx.limits(tenant)
}

func (tx *txn) limits(tenant string) (Limits, error) {
	s := tx.store
	if cached, ok := s.limits.Load(tenant); ok && time.Since(cached.(cachedLimits).read) < limitsLife {
		return cached.(cachedLimits).Limits, nil
	}
	stored, err := tx.counters(whole(tenant))
	if err != nil {
		return Limits{}, err
	}
	limits := Limits{
		LogBytes:    cmp.Or(stored[maxLogBytes], DefaultLogBytes),
		LogAge:      cmp.Or(time.Duration(stored[maxLogAge]), DefaultLogAge),
		OutboxBytes: cmp.Or(stored[maxOutboxBytes], DefaultOutboxBytes),
		OutboxAge:   cmp.Or(time.Duration(stored[maxOutboxAge]), DefaultOutboxAge),

		ConversationAge: time.Duration(stored[maxConversationAge]),
	}
	s.limits.Store(tenant, cachedLimits{limits, time.Now()})
	return limits, nil
}

// SetLimits replaces a tenant's limits. A field that is zero takes its default.
func (s *Store) SetLimits(ctx context.Context, tenant string, limits Limits) error {
	defer s.limits.Delete(tenant)
	return s.write(ctx, func(tx *txn) error { return tx.setLimits(tenant, limits) })
}

func (tx *txn) setLimits(tenant string, limits Limits) error {
	tx.store.limits.Delete(tenant)
	return cmp.Or(
		tx.setCounter(whole(tenant), maxLogBytes, max(limits.LogBytes, 0)),
		tx.setCounter(whole(tenant), maxLogAge, int64(max(limits.LogAge, 0))),
		tx.setCounter(whole(tenant), maxOutboxBytes, max(limits.OutboxBytes, 0)),
		tx.setCounter(whole(tenant), maxOutboxAge, int64(max(limits.OutboxAge, 0))),
		tx.setCounter(whole(tenant), maxConversationAge, int64(max(limits.ConversationAge, 0))),
	)
}

// Usage is what one tenant keeps in the database.
type Usage struct {
	LogBytes int64 `json:"log_bytes"`
	// LogTrimmed counts records that the bounds on size and age removed, and LogLost those that
	// were never written because the database fell behind.
	LogTrimmed  int64 `json:"log_trimmed"`
	LogLost     int64 `json:"log_lost"`
	OutboxBytes int64 `json:"outbox_bytes"`
	StateBytes  int64 `json:"state_bytes"`
}

// Usage returns a tenant's sums, without reading what they count.
func (s *Store) Usage(ctx context.Context, tenant string) (usage Usage, err error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return usage, err
	}
	counts, err := tx.counters(whole(tenant))
	if err != nil {
		return usage, err
	}
	usage = Usage{
		LogBytes: counts[logBytes], LogTrimmed: counts[logTrimmed], LogLost: counts[logLost],
		OutboxBytes: counts[outboxBytes],
	}
	const sum = `SELECT coalesce(sum(value), 0) FROM counters WHERE tenant = $1 AND name = $2`
	err = tx.get(sum, tenant, stateBytes).Scan(&usage.StateBytes)
	return usage, err
}
