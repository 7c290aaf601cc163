package records

import (
	"context"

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

// ReplayAll replays the entries that f picks and the policy covers, and counts each event once: the
// log has an entry for its enforcing hooks, and one for each try of each observer. It calls show
// for the events that changed or could not be compared.
func (p *Policy) ReplayAll(
	ctx context.Context, s *store.Store, f store.Filter, show func(*Comparison) error,
) (Tally, error) {
	tally, events := Tally{}, map[string]countedEvent{}
	for entry, err := range Read(ctx, s, f, false) {
		if err != nil {
			return nil, err
		}
		if !IsEvent(&entry.Record) {
			continue
		}
		c := &Comparison{Result: LeftOut}
		if p.Covers(entry) {
			c, err = p.Replay(ctx, entry)
			if err != nil {
				return nil, err
			}
		}
		key, delivery := store.EventKey(&entry.Record), IsDelivery(&entry.Outcome)
		event := events[key]
		if !delivery {
			if event.judged {
				event = countedEvent{} // the sender used an event_id twice
			}
			event.judged = true
		} else if !event.judged && c.Result != LeftOut {
			c, err = p.judgeObserved(ctx, s, f.Tenant, c)
			if err != nil {
				return nil, err
			}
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

// judgeObserved is for an event that only observers saw, and that therefore passed. If the enforcing
// hooks would now change that, it returns their comparison, and else the observer's.
func (p *Policy) judgeObserved(
	ctx context.Context, s *store.Store, tenant string, observer *Comparison,
) (*Comparison, error) {
	entry := observer.Entry
	passed := *entry
	passed.Outcome = abi.Outcome{Verdict: abi.Verdict{Decision: abi.Pass}}
	c, err := p.Replay(ctx, &passed)
	if err != nil || c.Result != Changed {
		return observer, err
	}
	// The entry of its enforcing hooks may come later, or be one that the caller's filter left out.
	siblings := store.Filter{Tenant: tenant, Event: entry.EventName, Session: entry.SessionID}
	if entry.EventName != abi.Stop {
		siblings.EventID = entry.EventID
	}
	for other, err := range Read(ctx, s, siblings, false) {
		if err != nil || !IsDelivery(&other.Outcome) && store.EventKey(&other.Record) == store.EventKey(&entry.Record) {
			return observer, err
		}
	}
	c.Recorded = entry.Outcome
	return c, nil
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
