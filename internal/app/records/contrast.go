package records

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/store"
)

// Contrast is how two policies judge the same history.
type Contrast struct {
	// Changed has the first policy's outcome as the recorded one, in the order of the log.
	Changed             []*Comparison
	Same, NotComparable int
}

// ReplayBoth replays the entries that f picks under two policies, so that what an earlier edit changed
// is not laid to the second.
func ReplayBoth(ctx context.Context, s *store.Store, f store.Filter, first, second *Policy) (*Contrast, error) {
	f.Until = time.Now()
	var tally Tally
	// These hold only the events that are not judged as they were recorded.
	was, now := map[int64]*Comparison{}, map[int64]*Comparison{}
	for _, pass := range []struct {
		policy *Policy
		found  map[int64]*Comparison
	}{{first, was}, {second, now}} {
		var err error
		tally, err = pass.policy.ReplayAll(ctx, s, f, func(c *Comparison) error {
			pass.found[c.ID] = c
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	either := maps.Clone(was)
	maps.Copy(either, now)
	contrast := &Contrast{}
	for _, id := range slices.Sorted(maps.Keys(either)) {
		c := *either[id]
		if now[id] == nil {
			c.Replayed = &either[id].Recorded
		}
		if old := was[id]; old != nil && old.Result == Changed {
			c.Recorded = *old.Replayed
		}
		if now[id] != nil && now[id].Result == NotComparable {
			contrast.NotComparable++
			continue
		}
		c.Result = compare(Shown(&c.Recorded), Shown(c.Replayed))
		if c.Result == Changed {
			c.Rebuilt = nil // that is what the caller has changed
			contrast.Changed = append(contrast.Changed, &c)
		}
	}
	contrast.Same = max(0, tally.Compared()+tally[NotComparable]-contrast.NotComparable-len(contrast.Changed))
	return contrast, nil
}
