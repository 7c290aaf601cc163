package store

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxFilled is the longest run of periods in which empty ones are listed.
	maxFilled = 1000
	// quarter is 15 minutes in milliseconds. In every zone, an hour starts at a multiple of it.
	quarter = 15 * 60 * 1000
)

// Period counts the events of a day or an hour.
type Period struct {
	Start time.Time `json:"start"`
	Tally
}

// Periods says how [Store.Summary] divides time. The zero value is by day, in this machine's zone.
type Periods struct {
	Hourly bool
	Zone   *time.Location
}

// start returns the start of the period that t is in. It does not use time.Date, since a change of
// the clocks can repeat an hour, or leave out midnight.
func (by Periods) start(t time.Time) time.Time {
	start := t.Truncate(quarter * time.Millisecond).In(by.Zone)
	for {
		before := start.Add(-quarter * time.Millisecond)
		if before.Day() != start.Day() || by.Hourly && (before.Hour() != start.Hour() || start.Minute() == 0) {
			return start
		}
		start = before
	}
}

func (by Periods) next(start time.Time) time.Time {
	for t := start; ; {
		t = t.Add(30 * time.Minute)
		if !by.Hourly && t.Day() == start.Day() {
			continue
		}
		if next := by.start(t); next.After(start) {
			return next
		}
	}
}

// list returns the periods with the given starts in order, and the empty ones between those and the ends.
func (by Periods) list(tallies map[int64]Tally, ends ...int64) []Period {
	length := int64(24 * 60 * 60)
	if by.Hourly {
		length = 60 * 60
	}
	starts := slices.Collect(maps.Keys(tallies))
	ends = append(ends, starts...)
	if len(ends) > 0 && slices.Max(ends)-slices.Min(ends) <= maxFilled*length {
		last := slices.Max(ends)
		for t := time.Unix(slices.Min(ends), 0).In(by.Zone); t.Unix() <= last; t = by.next(t) {
			starts = append(starts, t.Unix())
		}
	}
	slices.Sort(starts)
	periods := []Period{}
	for _, start := range slices.Compact(starts) {
		periods = append(periods, Period{time.Unix(start, 0).In(by.Zone), tallies[start]})
	}
	return periods
}

// Days adds up hours to the days of a zone.
func Days(hours []Period, zone *time.Location) []Period {
	by, days := Periods{Zone: zone}, map[int64]Tally{}
	for _, hour := range hours {
		start := by.start(hour.Start).Unix()
		sum := days[start]
		days[start] = Tally{
			Total: sum.Total + hour.Total, Pass: sum.Pass + hour.Pass, Allow: sum.Allow + hour.Allow,
			Ask: sum.Ask + hour.Ask, Block: sum.Block + hour.Block, Failed: sum.Failed + hour.Failed,
		}
	}
	return by.list(days)
}
