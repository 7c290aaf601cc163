// Package records is what an operator does with the store: find, follow and replay decisions,
// and flush the outbox.
package records

import (
	"context"
	"errors"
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
		for last := f.Limit; ; last = 0 {
			// Reading up to a known end spares a rare filter from searching the same entries again.
			newest, err := s.Decisions(ctx, store.Filter{Tenant: f.Tenant, Limit: 1})
			if err == nil && len(newest) > 0 && f.After < newest[0].ID {
				f.Before = newest[0].ID + 1
				err = readRange(ctx, s, f, last, func(entry *store.Entry) bool { return yield(entry, nil) })
				f.After = newest[0].ID
			}
			if errors.Is(err, errUnwanted) {
				return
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

var errUnwanted = errors.New("the reader wants no more")

// readRange yields the entries between f.After and f.Before: all, or the last so many.
func readRange(ctx context.Context, s *store.Store, f store.Filter, last int, yield func(*store.Entry) bool) error {
	if last > 0 {
		var err error
		if f.After, f.Before, err = spanOfLast(ctx, s, f, last); err != nil {
			return err
		}
	}
	for f.Oldest, f.Limit = true, pageSize; f.After+1 < f.Before; {
		page, err := s.Decisions(ctx, f)
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			if f.After = page[i].ID; !yield(&page[i]) {
				return errUnwanted
			}
		}
	}
	return nil
}

// spanOfLast returns the IDs between which the last entries lie, or zeros if there are none.
func spanOfLast(ctx context.Context, s *store.Store, f store.Filter, wanted int) (after, before int64, err error) {
	for wanted > 0 {
		f.Limit = min(wanted, pageSize)
		page, err := s.Decisions(ctx, f)
		if err != nil || len(page) == 0 {
			return after, before, err
		}
		f.Before, wanted = page[len(page)-1].ID, wanted-len(page)
		after, before = f.Before-1, max(before, page[0].ID+1)
	}
	return after, before, nil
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
