// Package records is what an operator does with the store: find, follow and replay decisions,
// and flush the outbox.
package records

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/store"
)

const (
	pageSize     = 500
	followPeriod = 200 * time.Millisecond
)

// Find returns the entry with an ID, or the first entry of the event with that event_id.
func Find(ctx context.Context, s *store.Store, tenant, id string) (*store.Entry, error) {
	var filters []store.Filter
	if number, err := strconv.ParseInt(strings.TrimPrefix(id, "#"), 10, 63); err == nil && number > 0 {
		filters = append(filters, store.Filter{After: number - 1, Before: number + 1})
	}
	if id != "" {
		filters = append(filters, store.Filter{EventID: id})
	}
	for _, f := range filters {
		f.Tenant, f.Oldest, f.Limit = tenant, true, 1
		found, err := s.Decisions(ctx, f)
		if err != nil {
			return nil, err
		} else if len(found) > 0 {
			return &found[0], nil
		}
	}
	return nil, fmt.Errorf("the log has no decision %q: agent log lists those that it keeps", id)
}

// Read yields the entries that f picks, from the oldest. With a limit in f, it starts that many
// from the end. With follow it then waits for new ones, until ctx ends.
func Read(ctx context.Context, s *store.Store, f store.Filter, follow bool) iter.Seq2[*store.Entry, error] {
	return func(yield func(*store.Entry, error) bool) {
		var err error
		if f.After, err = startOfLast(ctx, s, f); err != nil {
			yield(nil, err)
			return
		}
		f.Oldest, f.Limit = true, pageSize
		for {
			// Reading up to a known end spares a rare filter from searching the same entries again.
			newest, err := s.Decisions(ctx, store.Filter{Tenant: f.Tenant, Limit: 1})
			for err == nil && len(newest) > 0 && f.After < newest[0].ID {
				f.Before = newest[0].ID + 1
				var page []store.Entry
				page, err = s.Decisions(ctx, f)
				f.After = newest[0].ID
				for i := range page {
					if f.After = page[i].ID; !yield(&page[i], nil) {
						return
					}
				}
			}
			if err != nil && ctx.Err() == nil {
				yield(nil, err)
			}
			if err != nil || !follow {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(followPeriod):
			}
		}
	}
}

// startOfLast returns the ID after which the last f.Limit entries come.
func startOfLast(ctx context.Context, s *store.Store, f store.Filter) (int64, error) {
	for wanted := f.Limit; wanted > 0; {
		f.Limit = min(wanted, pageSize)
		page, err := s.Decisions(ctx, f)
		if err != nil {
			return 0, err
		} else if len(page) == 0 {
			break
		}
		f.Before, wanted = page[len(page)-1].ID, wanted-len(page)
	}
	return max(f.Before-1, 0), nil
}

// sources lists the files whose hooks made an entry.
func sources(entry *store.Entry) []string {
	var files []string
	for _, run := range entry.Runs {
		if filepath.IsAbs(run.Hook.Source) && !slices.Contains(files, run.Hook.Source) {
			files = append(files, run.Hook.Source)
		}
	}
	return files
}
