package store

import (
	"cmp"
	"context"
	"time"
)

// Tally counts events, or a hook's runs, by their verdict.
type Tally struct {
	// Total is the sum of the next four.
	Total int64 `json:"total"`
	Pass  int64 `json:"pass"`
	Allow int64 `json:"allow"`
	Ask   int64 `json:"ask"`
	Block int64 `json:"block"`
	// Failed counts those in which a hook failed, whatever the verdict. An observer's failure is
	// not the event's.
	Failed int64 `json:"failed"`
}

// Summary sums up the entries that a filter picks. An event counts once, by the verdict that was
// applied, however many observers got it. Lists start with what blocked most.
type Summary struct {
	Tally
	Answers      Answers     `json:"answers"`
	Hooks        []HookCount `json:"by_hook"`
	Rules        []RuleCount `json:"by_rule"`
	People       []Group     `json:"by_person"`
	Machines     []Group     `json:"by_machine"`
	Repositories []Group     `json:"by_repository"`
	Policies     []Group     `json:"by_policy"`
	// Days or Hours is set, from the oldest. Within a span of 1,000, empty ones are included.
	Days  []Period `json:"by_day,omitzero"`
	Hours []Period `json:"by_hour,omitzero"`
	// Truncated says that a list lacks some names. The totals are still whole.
	Truncated bool `json:"truncated,omitempty"`
	// KeptSince is set if some entries before it have been trimmed from the log, and so are not counted.
	KeptSince time.Time `json:"kept_since,omitzero"`
}

// Answers counts what people said to blocks and asks. These are not events.
type Answers struct {
	Allowed int64 `json:"allowed"`
	Denied  int64 `json:"denied"`
	// Unanswered counts the asks that waited in vain.
	Unanswered int64 `json:"unanswered"`
}

// Group counts the events of one person, machine, repository or version of a policy. Name is empty
// for the events that have none.
type Group struct {
	Name string `json:"name"`
	Tally
}

// HookCount counts a hook's runs by its own verdicts.
type HookCount struct {
	Name string `json:"name"`
	// Observed marks an observer. Its Block is what it would have blocked, without its failures.
	Observed bool `json:"observed,omitempty"`
	Tally
	MeanMicros int64 `json:"mean_micros"`
	MaxMicros  int64 `json:"max_micros"`
}

// RuleCount counts the verdicts that one rule of a hook gave.
type RuleCount struct {
	Name     string `json:"name"`
	Hook     string `json:"hook"`
	Observed bool   `json:"observed,omitempty"`
	Tally
}

// Summary sums up what the log holds of the entries that f picks. f.Limit, unless it is zero, bounds
// each list of names. Only a filter on text has to read records.
func (s *Store) Summary(ctx context.Context, f Filter, by Periods) (*Summary, error) {
	tx, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	by.Zone = cmp.Or(by.Zone, time.Local)
	c := newCounting(by)
	f.Oldest = true
	picks := func(record []byte) bool {
		_, picked := f.open(record)
		return picked
	}
	err = newScan(tx, &f, timesColumn, microsColumn, eventsColumn).each(func(rows []indexRow) error {
		if err := tx.pickByText(&f, rows); err != nil {
			return err
		}
		// A short ID has too few bits to stand for its event, and SQL finds hidden text too.
		if f.EventID != "" || f.ShortID != "" || f.Text != "" && f.Hide != nil {
			if err := tx.narrow(rows, "record", picks, ""); err != nil {
				return err
			}
		}
		c.add(rows)
		return nil
	})
	if err != nil {
		return nil, err
	}
	summary := c.summary(&f, s.now())
	summary.KeptSince, err = tx.keptSince(&f)
	return summary, err
}

// keptSince returns the time from which the log is whole, if f asks for entries that have been trimmed.
func (tx *txn) keptSince(f *Filter) (time.Time, error) {
	counts, err := tx.counters(whole(f.Tenant))
	if err != nil || counts[logTrimmed] == 0 {
		return time.Time{}, err
	}
	at := counts[logWholeSince]
	if at == 0 { // an earlier version trimmed it
		at = millis(tx.store.now())
		err = tx.get(`SELECT at FROM decisions WHERE tenant = $1 ORDER BY id LIMIT 1`, f.Tenant).Scan(&at)
	}
	if err := unlessNone(err); err != nil || at <= millis(f.Since) {
		return time.Time{}, err
	}
	return fromMillis(at), nil
}
