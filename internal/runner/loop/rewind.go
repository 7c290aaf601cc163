package loop

import (
	"context"
	"fmt"
	"slices"

	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// Rewind makes the conversation go on from the message with the UUID at. The store keeps the later
// ones, and the model no longer sees them. If onlyTurn is set, it refuses to drop any prompt but
// the one with that UUID. It must come before the first turn.
func (c *Conversation) Rewind(ctx context.Context, at, onlyTurn string) error {
	entries, err := c.live(ctx)
	if err != nil {
		return err
	}
	kept := len(entries)
	for kept > 0 && entries[kept-1].UUID != at {
		kept--
	}
	isOtherPrompt := func(e Entry) bool {
		return e.Role == provider.User && !e.FromHook && !isResult(e.Message) && e.UUID != onlyTurn
	}
	switch {
	case kept == 0:
		return fmt.Errorf("the conversation has no message %.100q since its last compaction: resume it whole", at)
	case onlyTurn != "" && slices.ContainsFunc(entries[kept:], isOtherPrompt):
		//nolint:staticcheck // clients of the Claude Agent SDK look for these first words
		return fmt.Errorf("Resume rejected by --resume-drops-turn: another prompt than %.100q would be dropped", onlyTurn)
	case kept < len(entries):
		if _, err := c.save(ctx, Entry{Drops: len(entries) - kept}); err != nil {
			return err
		}
	}
	c.restore(entries[:kept])
	return nil
}

// live reads the messages that the model sees after the summary.
func (c *Conversation) live(ctx context.Context) (entries []Entry, err error) {
	stored, err := c.History(ctx, "", store.Page{After: c.record.Summarised})
	if err != nil {
		return nil, fmt.Errorf("cannot read the conversation: %w", err)
	}
	for _, entry := range stored {
		if entry.Drops > 0 {
			entries = entries[:max(0, len(entries)-entry.Drops)]
		} else {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}
