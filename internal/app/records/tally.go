package records

import (
	"context"
	"iter"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

// Tally counts events by the result of their replay.
type Tally map[Result]int

// Compared returns how many events had a verdict to compare.
func (t Tally) Compared() int { return t[Same] + t[Reworded] + t[Changed] }

// Policy is the hooks that entries are replayed through.
type Policy struct {
	Engine *engine.Engine
	// Covers reports whether an entry is one for these hooks.
	Covers func(*store.Entry) bool
	Close  func()
}

// ReplayAll replays the entries that the policy covers, and counts each event once: the log has an
// entry for its enforcing hooks, and one for each try of each observer. It calls show for the
// events that changed or could not be compared.
func (p *Policy) ReplayAll(
	ctx context.Context, entries iter.Seq2[*store.Entry, error], show func(*Comparison) error,
) (Tally, error) {
	tally, events := Tally{}, map[string]countedEvent{}
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		if entry.EventName == PermissionDenied {
			continue
		}
		c := &Comparison{Result: LeftOut}
		if p.Covers(entry) {
			if c, err = p.Replay(ctx, entry); err != nil {
				return nil, err
			}
		}
		key, delivery := eventKey(entry), IsDelivery(&entry.Outcome)
		event := events[key]
		if !delivery {
			if event.judged {
				event = countedEvent{} // the sender used an event_id twice
			}
			event.judged = true
		} else if !event.judged && c.Replayed != nil {
			c.applyIfEnforced(p.Engine)
		}
		if rank := c.rank(delivery); rank > event.rank {
			if event.rank > 0 {
				tally[event.result]--
			}
			tally[c.Result]++
			event.result, event.rank = c.Result, rank
			if c.Result == Changed || c.Result == NotComparable {
				if err := show(c); err != nil {
					return nil, err
				}
			}
		}
		events[key] = event
	}
	return tally, nil
}

// countedEvent is what the entries of one event have shown so far.
type countedEvent struct {
	result Result
	rank   int
	judged bool // its enforcing entry has been seen
}

// applyIfEnforced is for an event that only an observer saw. If that hook now enforces, its
// verdict is applied, and anything but a pass is a change.
func (c *Comparison) applyIfEnforced(e *engine.Engine) {
	spec, _ := abi.LookupEvent(string(c.EventName))
	now := Shown(c.Replayed)
	enforces := func(h engine.HookInfo) bool { return h.Name == now.Hooks[0].Name && h.Mode != abi.Observe }
	if spec.Power != abi.Observed && now.Decision != abi.Pass && slices.ContainsFunc(e.Hooks(), enforces) {
		now.Hooks[0].Observed = false
		c.Result, c.Replayed = Changed, &now
	}
}

// rank decides which of an event's entries gives the event its result: the highest. An observer
// that cannot be replayed, for instance because it was removed, says nothing about the verdict.
func (c *Comparison) rank(delivery bool) int {
	switch {
	case c.Result == Changed:
		return 5
	case c.Result == Reworded:
		return 3
	case c.Result == Same:
		return 2
	case delivery && !c.diverged:
		return 1
	}
	return 4
}

// eventKey is the same for all entries of one event. A Stop is judged first and observed later,
// and the two halves need not share an event_id.
func eventKey(entry *store.Entry) string {
	if entry.EventName == abi.Stop && gjson.GetBytes(entry.Event, "turn_id").Str != "" {
		return gjson.GetBytes(entry.Event, "[session_id,turn_id,stop_blocks]").Raw
	}
	return entry.EventID
}
