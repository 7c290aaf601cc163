package store

import (
	"context"
	"database/sql"
)

// maxGoalTurns is how many turns of a conversation's goals are on record.
const maxGoalTurns = 1000

// SaveGoalTurn records a turn, in place of any with its number, and forgets the oldest.
func (s *Store) SaveGoalTurn(ctx context.Context, conversation string, sequence int64, data []byte) error {
	return s.write(ctx, func(tx *txn) error {
		_, err := tx.exec(`INSERT INTO goal_turns (conversation, sequence, data) VALUES ($1, $2, $3)
			ON CONFLICT (conversation, sequence) DO UPDATE SET data = $3`, conversation, sequence, data)
		if err == nil {
			_, err = tx.exec(`DELETE FROM goal_turns WHERE conversation = $1 AND sequence <= $2`,
				conversation, sequence-maxGoalTurns)
		}
		return err
	})
}

// GoalTurns returns a conversation's recorded turns, oldest first.
func (s *Store) GoalTurns(ctx context.Context, conversation string) (turns [][]byte, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		turns = append(turns, nil)
		return rows.Scan(&turns[len(turns)-1])
	}, `SELECT data FROM goal_turns WHERE conversation = $1 ORDER BY sequence`, conversation)
	return turns, err
}

// SaveGoalFiles stores what a goal knows of its project's files, under a new name.
func (s *Store) SaveGoalFiles(ctx context.Context, conversation, name string, data []byte) error {
	_, err := s.exec(ctx, `INSERT INTO goal_files (conversation, name, data) VALUES ($1, $2, $3)`,
		conversation, name, data)
	return err
}

// GoalFiles returns nil for a name that is absent.
func (s *Store) GoalFiles(ctx context.Context, conversation, name string) (data []byte, err error) {
	err = s.get(ctx, `SELECT data FROM goal_files WHERE conversation = $1 AND name = $2`, conversation, name).Scan(&data)
	return data, unlessNone(err)
}

// DeleteGoalFiles undoes [Store.SaveGoalFiles].
func (s *Store) DeleteGoalFiles(ctx context.Context, conversation, name string) error {
	_, err := s.exec(ctx, `DELETE FROM goal_files WHERE conversation = $1 AND name = $2`, conversation, name)
	return err
}
