package store

import (
	"context"

	"github.com/wasmhooks/wasmhooks/engine"
)

// A secret that was replaced and a second sender's look alike in the outbox. What tells them apart
// is kept in one counter for each queue: the id of its first event, or zero once it has had a backlog.
func firstEvent(queue string) string { return "first_event " + queue }

type hookQueue struct {
	hook  engine.HookID
	queue string
}

// hasHistory reports whether d's queue has such a counter. Only agent flush reads it.
func hasHistory(d *engine.Delivery) bool { return d.Sender.Queue != "" && d.Sender.Origin != "" }

// noteFirst is for an event that tx has just added.
func (tx *txn) noteFirst(d *engine.Delivery) error {
	if !hasHistory(d) {
		return nil
	}
	if _, noted := tx.store.notedQueues.Load(hookQueue{d.Hook, d.Sender.Queue}); noted {
		return nil
	}
	_, err := tx.exec(`INSERT INTO counters (tenant, source, hook, name, value)
		VALUES ($1, $2, $3, $4, (SELECT max(id) FROM outbox)) ON CONFLICT DO NOTHING`,
		hookArgs(d.Hook, firstEvent(d.Sender.Queue))...)
	return err
}

// noteBacklog records that a queue has events waiting, unless it has only adopted them.
func (tx *txn) noteBacklog(hook engine.HookID, queue string) error {
	_, err := tx.exec(`UPDATE counters SET value = 0 WHERE `+isHook+` AND name = $5 AND value > 0
		AND EXISTS (SELECT 1 FROM outbox WHERE `+isQueue+` AND id >= counters.value)`,
		hookArgs(hook, queue, firstEvent(queue))...)
	return err
}

// Replaces reports whether a queue's secrets seem to have replaced those of the events that from
// has left for hook. They have not if they were in use before the last of those events, or have had
// events waiting themselves, or if the project has events with yet other secrets.
func (s *Store) Replaces(ctx context.Context, hook engine.HookID, from engine.Sender, queue string) (bool, error) {
	var contested bool
	err := s.write(ctx, func(tx *txn) error {
		if err := tx.noteBacklog(hook, queue); err != nil {
			return err
		}
		return tx.get(`SELECT EXISTS (SELECT 1 FROM outbox WHERE `+isQueue+` AND dir = $5
				AND id > (SELECT value FROM counters WHERE `+isHook+` AND name = $7))
			OR EXISTS (SELECT 1 FROM outbox WHERE `+isHook+` AND dir = $5 AND queue NOT IN ($4, $6))`,
			hookArgs(hook, from.Queue, from.Dir, queue, firstEvent(queue))...).Scan(&contested)
	})
	return err == nil && !contested, err
}
