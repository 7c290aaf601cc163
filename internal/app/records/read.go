// Package records is what an operator does with the store: find, follow and replay decisions,
// and flush the outbox.
package records

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	pageSize     = 500
	followPeriod = 200 * time.Millisecond
)

// PermissionDenied names the entry for a tool call that permissions denied. No hook gets it.
const PermissionDenied abi.EventName = "PermissionDenied"

// ErrNotFound is in the error of [Find] for an ID that names no event, or more than one.
var ErrNotFound = errors.New("the log has no decision")

// Find returns the entry with a number, or the entries of the event with an event_id or its short
// form. The entry of the enforcing hooks comes before those of observers.
func Find(ctx context.Context, s *store.Store, tenant, id string) ([]store.Entry, error) {
	var filters []store.Filter
	if number, err := strconv.ParseInt(strings.TrimPrefix(id, "#"), 10, 63); err == nil && number > 0 {
		filters = append(filters, store.Filter{After: number - 1, Before: number + 1})
	}
	if id != "" {
		filters = append(filters, store.Filter{EventID: id})
	}
	if len(id) == approval.ShortIDLength {
		filters = append(filters, store.Filter{ShortID: strings.ToLower(id)})
	}
	for _, f := range filters {
		f.Tenant, f.Oldest = tenant, true
		found, err := s.Decisions(ctx, f)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(found, func(e store.Entry) bool { return e.EventID != found[0].EventID }) {
			return nil, fmt.Errorf("%w %q alone, but several: give its number or its event_id", ErrNotFound, id)
		}
		if i := slices.IndexFunc(found, func(e store.Entry) bool { return !IsDelivery(&e.Outcome) }); i > 0 {
			found[0], found[i] = found[i], found[0]
		}
		if len(found) > 0 {
			return found, nil
		}
	}
	return nil, fmt.Errorf("%w %q: agent log lists those that it keeps", ErrNotFound, id)
}

// Last returns the entries of the user's newest event, as [Find] does.
func Last(ctx context.Context, s *store.Store) ([]store.Entry, error) {
	newest, err := s.Decisions(ctx, store.Filter{})
	if err != nil {
		return nil, err
	}
	for _, entry := range newest {
		if IsEvent(&entry.Record) {
			return Find(ctx, s, "", entry.EventID)
		}
	}
	return nil, errors.New("the log is empty: a session with hooks fills it, and agent eval does not")
}

// Read yields the entries that f picks, from the oldest. With a limit in f, it starts that many
// from the end. With follow it then waits for new ones, until ctx ends.
func Read(ctx context.Context, s *store.Store, f store.Filter, follow bool) iter.Seq2[*store.Entry, error] {
	return func(yield func(*store.Entry, error) bool) {
		for last := f.Limit; ; last = 0 {
			// Each round stops at the newest entry, so the next need not search the same ones again.
			newest, err := s.Decisions(ctx, store.Filter{Tenant: f.Tenant, Limit: 1})
			if err == nil && len(newest) > 0 && f.After < newest[0].ID {
				f.Before = newest[0].ID + 1
				err = readRange(ctx, s, f, last, func(entry *store.Entry) bool { return yield(entry, nil) })
				f.After = newest[0].ID
			}
			if errors.Is(err, errStopped) {
				return
			}
			if err != nil && ctx.Err() == nil {
				yield(nil, err)
			}
			again := err == nil && follow && wait.Sleep(ctx, followPeriod)
			if !again {
				return
			}
		}
	}
}

var errStopped = errors.New("the reader has stopped")

// readRange yields the entries between f.After and f.Before: all, or the last so many.
func readRange(ctx context.Context, s *store.Store, f store.Filter, last int, yield func(*store.Entry) bool) error {
	if last > 0 {
		var err error
		f.After, f.Before, err = spanOfLast(ctx, s, f, last)
		if err != nil {
			return err
		}
	}
	f.Oldest, f.Limit = true, pageSize
	for f.After+1 < f.Before {
		page, err := s.Decisions(ctx, f)
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			f.After = page[i].ID
			if !yield(&page[i]) {
				return errStopped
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
		wanted -= len(page)
		f.Before = page[len(page)-1].ID
		after, before = f.Before-1, max(before, page[0].ID+1)
	}
	return after, before, nil
}
