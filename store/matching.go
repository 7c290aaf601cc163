package store

import "math/bits"

// An observer's entry may come before or after that of the enforcing hooks, several times, or alone. To
// count each event once, a summary matches entries by their event at its end. One map of a million keys
// would take half of its time in cache misses, so entries are split into parts that fit the cache.

const (
	partBits     = 8
	chunkEntries = 256
)

type entryKind uint8

const (
	judgedPicked entryKind = iota + 1
	judgedUnpicked
	observedPicked
)

// eventEntry has no pointers, so the collector skips it. origin and period are places in a [counting].
type eventEntry struct {
	key     uint64
	origin  uint32
	period  uint16
	verdict verdict
	kind    entryKind
}

type eventMatcher struct {
	parts [1 << partBits]eventPart
	// spread is random and odd. Keys are multiplied by it, so that no choice of ids can crowd one slot.
	spread uint64
}

// eventPart keeps its entries in chunks, so that growing copies nothing.
type eventPart struct {
	full     [][]eventEntry
	last     []eventEntry
	observed int
}

func (m *eventMatcher) add(entry eventEntry) {
	entry.key *= m.spread
	part := &m.parts[entry.key>>(64-partBits)]
	if len(part.last) == chunkEntries {
		part.full = append(part.full, part.last)
		part.last = make([]eventEntry, 0, chunkEntries)
	}
	part.last = append(part.last, entry)
	if entry.kind == observedPicked {
		part.observed++
	}
}

// eachOnlyObserved calls count with the first entry of each event of which only observers' entries were
// picked. It has the verdict of the enforcing hooks' entry, if there is one.
func (m *eventMatcher) eachOnlyObserved(count func(eventEntry)) {
	var table eventTable
	for i := range m.parts {
		part := &m.parts[i]
		if part.observed == 0 {
			continue
		}
		table.reset(part.observed)
		chunks := append(part.full, part.last)
		for _, chunk := range chunks {
			table.addObserved(chunk)
		}
		for _, chunk := range chunks {
			table.applyJudged(chunk)
		}
		for _, entry := range table {
			if entry.kind == observedPicked {
				count(entry)
			}
		}
	}
}

// eventTable is a hash table with open addressing, of which at least half stays free.
type eventTable []eventEntry

func (t *eventTable) reset(entries int) {
	*t = append((*t)[:0], make([]eventEntry, 2<<bits.Len(uint(entries)))...)
}

// slot returns the entry with key, or the free one in which it belongs.
func (t eventTable) slot(key uint64) *eventEntry {
	for i := key << partBits >> bits.LeadingZeros64(uint64(len(t)-1)); ; i++ {
		if entry := &t[i&uint64(len(t)-1)]; entry.kind == 0 || entry.key == key {
			return entry
		}
	}
}

func (t eventTable) addObserved(entries []eventEntry) {
	for _, entry := range entries {
		if entry.kind != observedPicked {
			continue
		}
		if slot := t.slot(entry.key); slot.kind == 0 {
			*slot = entry
		}
	}
}

func (t eventTable) applyJudged(entries []eventEntry) {
	for _, entry := range entries {
		if entry.kind == observedPicked {
			continue
		}
		if slot := t.slot(entry.key); slot.kind == observedPicked {
			slot.verdict = entry.verdict
			if entry.kind == judgedPicked {
				slot.kind = judgedPicked
			}
		}
	}
}
