package store

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
)

const (
	// maxNames bounds each list of a summary, whatever names the records bring.
	maxNames = 10_000
	// maxFilled is the longest run of periods in which empty ones are listed.
	maxFilled = 1000
	// quarter is a length of time, in milliseconds, that no zone's hour or day divides.
	quarter = 15 * 60 * 1000
)

// verdict is a decision in its low bits, and whether a hook failed.
type verdict uint8

const (
	passed verdict = iota
	allowed
	asked
	blocked
	failed
)

func verdictOf(decision abi.Decision, failure bool) (v verdict) {
	switch decision {
	case abi.Allow:
		v = allowed
	case abi.Ask:
		v = asked
	case abi.Block:
		v = blocked
	}
	if failure {
		v |= failed
	}
	return v
}

func (t *Tally) add(v verdict) {
	t.Total++
	switch v &^ failed {
	case passed:
		t.Pass++
	case allowed:
		t.Allow++
	case asked:
		t.Ask++
	case blocked:
		t.Block++
	}
	if v >= failed {
		t.Failed++
	}
}

func (a *Answers) add(answer abi.Decision) {
	switch answer {
	case abi.Allow:
		a.Allowed++
	case abi.Block:
		a.Denied++
	default:
		a.Unanswered++
	}
}

// counting makes a summary from the rows of a scan.
type counting struct {
	by      Periods
	total   Tally
	answers Answers
	hooks   names[ruleName, hookSums]
	rules   names[ruleName, Tally]
	groups  [len(origin{}.names)]names[string, Tally]
	periods names[int64, Tally]
	// quarters leads from a time to its period, and lastQuarter and lastPeriod do so sooner.
	quarters    map[int64]*Tally
	lastQuarter int64
	lastPeriod  *Tally

	// An observer's entry may come before or after that of the enforcing hooks, or there may be none.
	// So these two are matched at the end.
	judged   []judgedEvent
	observed []observedEvent
}

type ruleName struct {
	hook, rule string
	observed   bool
}

type hookSums struct {
	Tally
	micros, maxMicros int64
}

// countedShape says where a shape's records are counted.
type countedShape struct {
	verdict  verdict
	delivery bool
	hooks    []countedHook
}

type countedHook struct {
	verdict verdict
	sums    *hookSums
	rule    *Tally // nil without a rule
}

type judgedEvent struct {
	key     uint64
	verdict verdict
	counted bool
}

type observedEvent struct {
	key    uint64
	shown  verdict
	origin *origin
	period *Tally
}

// names has a value for each of the first maxNames keys.
type names[K comparable, V any] struct {
	values map[K]*V
	full   bool
}

func (n *names[K, V]) get(key K) *V {
	value := n.values[key]
	if value != nil {
		return value
	}
	if n.values == nil {
		n.values = map[K]*V{}
	}
	value = new(V)
	n.full = len(n.values) == maxNames
	if !n.full {
		n.values[key] = value
	}
	return value
}

func (c *counting) add(rows []indexRow) {
	for i := range rows {
		row := &rows[i]
		s := row.shape
		if s.isAnswer() {
			if row.picked {
				c.answers.add(s.answer)
			}
			continue
		}
		if s.counted == nil {
			s.counted = &countedShape{verdict: verdictOf(s.decision, s.failed()), delivery: s.delivery()}
		}
		if !s.counted.delivery {
			c.judged = append(c.judged, judgedEvent{row.event, s.counted.verdict, row.picked})
		}
		if !row.picked {
			continue
		}
		c.addRuns(row)
		if s.counted.delivery {
			c.observed = append(c.observed, observedEvent{row.event, s.shown, row.origin, c.periodAt(row.at)})
		} else {
			c.addEvent(s.counted.verdict, row.origin, c.periodAt(row.at))
		}
	}
}

func (c *counting) addRuns(row *indexRow) {
	counted := row.shape.counted
	for _, h := range row.shape.hooks[len(counted.hooks):] {
		hook := countedHook{verdictOf(h.decision, h.failed), c.hooks.get(ruleName{h.name, "", h.observed}), nil}
		if h.observed && h.failed {
			hook.verdict = failed // it has said nothing about the event
		}
		if h.rule != "" {
			hook.rule = c.rules.get(ruleName{h.name, h.rule, h.observed})
		}
		counted.hooks = append(counted.hooks, hook)
	}
	for _, hook := range counted.hooks {
		micros := row.micros.number()
		hook.sums.add(hook.verdict)
		hook.sums.micros, hook.sums.maxMicros = hook.sums.micros+micros, max(hook.sums.maxMicros, micros)
		if hook.rule != nil {
			hook.rule.add(hook.verdict)
		}
	}
}

func (c *counting) addEvent(v verdict, from *origin, period *Tally) {
	for i := len(from.counted); i < len(from.names); i++ {
		from.counted = append(from.counted, c.groups[i].get(from.names[i]))
	}
	for _, group := range from.counted {
		group.add(v)
	}
	period.add(v)
	c.total.add(v)
}

// addObserved counts the events of which only observers' entries were picked.
func (c *counting) addObserved() {
	if len(c.observed) == 0 {
		return
	}
	uncounted := make(map[uint64]verdict, len(c.observed))
	for _, event := range c.observed {
		uncounted[event.key] = event.shown
	}
	for _, event := range c.judged {
		if event.counted {
			delete(uncounted, event.key)
		} else if _, found := uncounted[event.key]; found {
			uncounted[event.key] = event.verdict
		}
	}
	for _, event := range c.observed {
		if v, found := uncounted[event.key]; found {
			delete(uncounted, event.key)
			c.addEvent(v, event.origin, event.period)
		}
	}
}

func (c *counting) periodAt(at int64) *Tally {
	if c.lastPeriod != nil && at/quarter == c.lastQuarter {
		return c.lastPeriod
	}
	c.lastQuarter = at / quarter
	c.lastPeriod = c.quarters[c.lastQuarter]
	if c.lastPeriod == nil {
		c.lastPeriod = c.periods.get(c.by.start(time.UnixMilli(at)).Unix())
		c.quarters[c.lastQuarter] = c.lastPeriod
	}
	return c.lastPeriod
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

// timeline lists the periods, with the empty ones between them and up to the ends that f gives.
func (c *counting) timeline(f *Filter, now time.Time) []Period {
	length, tallies := 24*time.Hour, c.periods.values
	if c.by.Hourly {
		length = time.Hour
	}
	starts := slices.Collect(maps.Keys(tallies))
	ends := slices.Clone(starts)
	if !f.Until.IsZero() && f.Until.Before(now) {
		now = f.Until
	}
	if !f.Since.IsZero() && f.Since.Before(now) {
		ends = append(ends, c.by.start(f.Since).Unix(), now.Unix())
	}
	if len(ends) > 0 && slices.Max(ends)-slices.Min(ends) <= maxFilled*int64(length.Seconds()) {
		last := slices.Max(ends)
		for t := time.Unix(slices.Min(ends), 0).In(c.by.Zone); t.Unix() <= last; t = c.by.next(t) {
			starts = append(starts, t.Unix())
		}
	}
	slices.Sort(starts)
	periods := []Period{}
	for _, start := range slices.Compact(starts) {
		periods = append(periods, Period{time.Unix(start, 0).In(c.by.Zone), *cmp.Or(tallies[start], &Tally{})})
	}
	return periods
}

func (c *counting) summary(f *Filter, now time.Time) *Summary {
	c.addObserved()
	s := &Summary{Tally: c.total, Answers: c.answers, Truncated: c.periods.full}
	if c.by.Hourly {
		s.Hours = c.timeline(f, now)
	} else {
		s.Days = c.timeline(f, now)
	}
	s.Hooks = ranked(s, &c.hooks, f.Limit, func(name ruleName, sums *hookSums) HookCount {
		return HookCount{name.hook, name.observed, sums.Tally, sums.micros / sums.Total, sums.maxMicros}
	})
	s.Rules = ranked(s, &c.rules, f.Limit, func(name ruleName, t *Tally) RuleCount {
		return RuleCount{name.rule, name.hook, name.observed, *t}
	})
	for i, list := range []*[]Group{&s.People, &s.Machines, &s.Repositories, &s.Policies} {
		*list = ranked(s, &c.groups[i], f.Limit, func(name string, t *Tally) Group { return Group{name, *t} })
	}
	return s
}

// rankable is an item of a summary's list. Its rank's text orders those with equal counts.
type rankable interface{ rank() (Tally, string) }

func (g Group) rank() (Tally, string) { return g.Tally, g.Name }

func (h HookCount) rank() (Tally, string) { return h.Tally, rankText(h.Name, "", h.Observed) }

func (r RuleCount) rank() (Tally, string) { return r.Tally, rankText(r.Name, r.Hook, r.Observed) }

func rankText(name, hook string, observed bool) string {
	return string(appendFlags([]byte(name+"\x00"+hook+"\x00"), observed, false))
}

// ranked lists what blocked most first, and notes in s if it leaves any out.
func ranked[K comparable, V any, T rankable](s *Summary, from *names[K, V], limit int, item func(K, *V) T) []T {
	list := []T{}
	for key, value := range from.values {
		list = append(list, item(key, value))
	}
	slices.SortFunc(list, func(x, y T) int {
		a, aText := x.rank()
		b, bText := y.rank()
		return cmp.Or(cmp.Compare(b.Block, a.Block), cmp.Compare(b.Ask, a.Ask), cmp.Compare(b.Total, a.Total),
			cmp.Compare(aText, bText))
	})
	if limit > 0 && len(list) > limit {
		list, s.Truncated = list[:limit], true
	}
	s.Truncated = s.Truncated || from.full
	return list
}
