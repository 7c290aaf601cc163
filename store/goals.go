package store

import (
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
)

// Goal returns a conversation's goal. Its version counts its writes, and is zero if there is none.
func (s *Store) Goal(ctx context.Context, conversation string) (data []byte, version int64, err error) {
	err = s.get(ctx, `SELECT version, data FROM goals WHERE conversation = $1`, conversation).Scan(&version, &data)
	return data, version, unlessNone(err)
}

// GoalConversations lists the conversations that have a goal, from the one that changed last.
func (s *Store) GoalConversations(ctx context.Context) ([]string, error) {
	return s.texts(ctx, `SELECT conversation FROM goals ORDER BY updated DESC, conversation`)
}

// SaveGoal stores a goal and queues its events, all or nothing. It does nothing unless version is
// still the stored one.
func (s *Store) SaveGoal(
	ctx context.Context, conversation string, data []byte, version int64, events []engine.Delivery,
) (saved bool, err error) {
	err = s.write(ctx, func(tx *txn) error {
		changed, err := tx.exec(`INSERT INTO goals (conversation, version, updated, data) VALUES ($1, $2, $3, $4)
			ON CONFLICT (conversation) DO UPDATE SET version = $2, updated = $3, data = $4 WHERE goals.version = $5`,
			conversation, version+1, millis(s.now()), data, version)
		saved = changed > 0
		if err != nil || !saved {
			return err
		}
		return tx.enqueue(events, nil)
	})
	return saved && err == nil, err
}

// LeaseGoal takes or renews owner's sole right to drive a goal, and reports whether it has it.
// A duration of zero gives it up. On SQLite it also ends with its holder's process.
func (s *Store) LeaseGoal(ctx context.Context, id, owner string, d time.Duration) (bool, error) {
	return s.lease(ctx, "", "goal "+id, owner, d)
}

// GoalLeased reports whether anyone drives a goal.
func (s *Store) GoalLeased(ctx context.Context, id string) (bool, error) {
	_, live, err := s.leaseHolder(ctx, "", "goal "+id)
	return live, err
}
