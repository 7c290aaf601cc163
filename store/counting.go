package store

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
)

// maxNames bounds each list of a summary, whatever names the records bring.
const maxNames = 10_000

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

// verdicts has a count for each verdict.
type verdicts [2 * failed]int64

func (v *verdicts) add(one verdict) { v[one%(2*failed)]++ }

func (v *verdicts) merge(more *verdicts) {
	for i, n := range more {
		v[i] += n
	}
}

func (v *verdicts) tally() Tally {
	both := func(decision verdict) int64 { return v[decision] + v[decision|failed] }
	t := Tally{Pass: both(passed), Allow: both(allowed), Ask: both(asked), Block: both(blocked)}
	t.Total = t.Pass + t.Allow + t.Ask + t.Block
	for _, n := range v[failed:] {
		t.Failed += n
	}
	return t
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
	answers Answers
	hooks   names[ruleName, hookSums]
	rules   names[ruleName, verdicts]
	groups  [originNames]names[string, verdicts]
	// The first of origins is unused. The first of periods stands for those beyond the limit.
	origins []countedOrigin
	periods []verdicts
	// starts and quarters lead to a place in periods, and lastQuarter and lastPeriod do so sooner.
	starts, quarters map[int64]uint16
	lastQuarter      int64
	lastPeriod       uint16
	events           eventMatcher
}

func newCounting(by Periods) *counting {
	return &counting{
		by: by, origins: make([]countedOrigin, 1), periods: make([]verdicts, 1),
		starts: map[int64]uint16{}, quarters: map[int64]uint16{}, events: eventMatcher{spread: rand.Uint64() | 1},
	}
}

// countedOrigin does not hold the origin's names, since a log can have any number of long ones.
type countedOrigin struct {
	groups [originNames]*verdicts
	verdicts
}

type ruleName struct {
	hook, rule string
	observed   bool
}

type hookSums struct {
	verdicts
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
	rule    *verdicts // nil without a rule
}

// names has a value for each of the first maxNames keys.
type names[K comparable, V any] struct {
	values map[K]*V
	// full says that more keys came. They share rest, which nobody reads.
	full bool
	rest V
}

func (n *names[K, V]) get(key K) *V {
	value := n.values[key]
	if value != nil {
		return value
	}
	if n.values == nil {
		n.values = map[K]*V{}
	}
	if len(n.values) == maxNames {
		n.full = true
		return &n.rest
	}
	n.values[key] = new(V)
	return n.values[key]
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
		entry := eventEntry{key: row.event, verdict: s.counted.verdict, kind: judgedUnpicked}
		switch {
		case !row.picked && s.counted.delivery:
			continue
		case !row.picked:
			c.events.add(entry)
			continue
		}
		c.addRuns(row)
		entry.origin, entry.period = c.originPlace(row.origin), c.periodAt(row.at)
		if s.counted.delivery {
			entry.kind, entry.verdict = observedPicked, s.shown
		} else {
			entry.kind = judgedPicked
			c.addEvent(entry)
		}
		c.events.add(entry)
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
	for i, micros := range row.micros[:min(len(row.micros), len(counted.hooks))] {
		hook := &counted.hooks[i]
		hook.sums.add(hook.verdict)
		hook.sums.micros += micros
		hook.sums.maxMicros = max(hook.sums.maxMicros, micros)
		if hook.rule != nil {
			hook.rule.add(hook.verdict)
		}
	}
}

func (c *counting) addEvent(entry eventEntry) {
	c.origins[entry.origin].add(entry.verdict)
	c.periods[entry.period].add(entry.verdict)
}

func (c *counting) originPlace(o *origin) uint32 {
	if o.place == 0 {
		o.place = uint32(len(c.origins))
		var counted countedOrigin
		for i, name := range o.names {
			counted.groups[i] = c.groups[i].get(name)
		}
		c.origins = append(c.origins, counted)
	}
	return o.place
}

func (c *counting) periodAt(at int64) uint16 {
	if c.lastPeriod != 0 && at/quarter == c.lastQuarter {
		return c.lastPeriod
	}
	c.lastQuarter = at / quarter
	place, known := c.quarters[c.lastQuarter]
	if !known {
		start := c.by.start(time.UnixMilli(at)).Unix()
		if c.starts[start] == 0 && len(c.starts) < maxNames {
			c.starts[start] = uint16(len(c.periods))
			c.periods = append(c.periods, verdicts{})
		}
		place = c.starts[start]
		c.quarters[c.lastQuarter] = place
	}
	c.lastPeriod = place
	return place
}

// timeline lists the periods, with the empty ones between them and up to the ends that f gives.
func (c *counting) timeline(f *Filter, now time.Time) []Period {
	tallies := map[int64]Tally{}
	for start, place := range c.starts {
		tallies[start] = c.periods[place].tally()
	}
	if !f.Until.IsZero() && f.Until.Before(now) {
		now = f.Until
	}
	if f.Since.IsZero() || !f.Since.Before(now) {
		return c.by.list(tallies)
	}
	return c.by.list(tallies, c.by.start(f.Since).Unix(), now.Unix())
}

func (c *counting) summary(f *Filter, now time.Time) *Summary {
	c.events.eachOnlyObserved(c.addEvent)
	var total verdicts
	for _, from := range c.origins[1:] {
		total.merge(&from.verdicts)
		for _, group := range from.groups {
			group.merge(&from.verdicts)
		}
	}
	s := &Summary{Tally: total.tally(), Answers: c.answers, Truncated: c.periods[0] != verdicts{}}
	if c.by.Hourly {
		s.Hours = c.timeline(f, now)
	} else {
		s.Days = c.timeline(f, now)
	}
	s.Hooks = ranked(s, &c.hooks, f.Limit, func(name ruleName, sums *hookSums) HookCount {
		t := sums.tally()
		return HookCount{name.hook, name.observed, t, sums.micros / max(t.Total, 1), sums.maxMicros}
	})
	s.Rules = ranked(s, &c.rules, f.Limit, func(name ruleName, v *verdicts) RuleCount {
		return RuleCount{name.rule, name.hook, name.observed, v.tally()}
	})
	for i, list := range []*[]Group{&s.People, &s.Machines, &s.Repositories, &s.Policies} {
		*list = ranked(s, &c.groups[i], f.Limit, func(name string, v *verdicts) Group { return Group{name, v.tally()} })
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
		next := item(key, value)
		if tally, _ := next.rank(); tally.Total > 0 { // an observer's event may count for another origin
			list = append(list, next)
		}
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
