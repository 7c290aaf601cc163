package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
)

// ErrStale refuses a write that was based on a copy which is no longer the latest.
var ErrStale = errors.New("it was changed by someone else meanwhile")

// GoalRow is a conversation's goal. Version counts its writes, and is zero if there is none.
type GoalRow struct {
	Conversation string
	Version      int64
	Data         []byte
}

// Observed is an event and the hooks that observe it.
type Observed struct {
	Event []byte
	Hooks []engine.HookID
}

// Goal returns a conversation's goal.
func (s *Store) Goal(ctx context.Context, conversation string) (GoalRow, error) {
	row := GoalRow{Conversation: conversation}
	err := s.get(ctx, `SELECT version, data FROM goals WHERE conversation = $1`, conversation).Scan(&row.Version, &row.Data)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return row, err
}

// Goals returns every goal, from the one that changed last.
func (s *Store) Goals(ctx context.Context) (goals []GoalRow, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		var row GoalRow
		err := rows.Scan(&row.Conversation, &row.Version, &row.Data)
		goals = append(goals, row)
		return err
	}, `SELECT conversation, version, data FROM goals ORDER BY updated DESC, conversation`)
	return goals, err
}

// SaveGoal stores row.Data and queues events, all or nothing. It returns [ErrStale] unless
// row.Version is still the stored one.
func (s *Store) SaveGoal(ctx context.Context, row GoalRow, events []Observed) error {
	return s.write(ctx, func(tx *txn) error {
		changed, err := tx.exec(`INSERT INTO goals (conversation, version, updated, data) VALUES ($1, $2, $3, $4)
			ON CONFLICT (conversation) DO UPDATE SET version = $2, updated = $3, data = $4 WHERE goals.version = $5`,
			row.Conversation, row.Version+1, millis(s.now()), row.Data, row.Version)
		if err == nil && changed == 0 {
			err = ErrStale
		}
		for i := 0; err == nil && i < len(events); i++ {
			err = tx.enqueue(events[i].Event, events[i].Hooks)
		}
		return err
	})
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
