package store

import (
	"cmp"
	"database/sql"
	"math"
	"strings"
	"sync"

	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

const (
	// firstRead and firstSegments keep a page of the newest entries cheap. Later reads are larger.
	firstRead     = 128
	firstSegments = 1
	maxSegments   = 32
	// maxRecordReads is how many reads of records show that the index is behind, as after an upgrade.
	maxRecordReads = 4
	// maxReadBytes bounds the segments in memory, and maxKnownBytes the decoded shapes or origins.
	maxReadBytes  = 4 << 20
	maxKnownBytes = 2 << 20
)

// scan reads a tenant's index for a filter, and the facts of the records that it does not have yet.
type scan struct {
	tx     *txn
	filter *Filter
	// after and before narrow as the scan goes on.
	after, before int64
	indexedTo     int64
	since, until  int64
	// segmentLimit and recordLimit bound the next read, and recordReads counts those of records.
	segmentLimit int
	recordLimit  int64
	recordReads  int
	// reads says which columns are needed, and keys what the filter wants in the columns of hashes.
	reads [columnCount]bool
	keys  map[int][]byte

	shapes  repeats[shape]
	origins repeats[origin]
	// rows, numbers and micros are reused for each segment.
	rows            []indexRow
	numbers, micros []int64
}

// indexRow is one record. Only the fields of the columns that are read are set.
type indexRow struct {
	id, at int64
	shape  *shape
	origin *origin
	// micros has one for each of the shape's hooks.
	micros  []int64
	event   uint64
	shortID shortKey
	picked  bool
}

func newScan(tx *txn, f *Filter, columns ...int) *scan {
	c := &scan{
		tx: tx, filter: f, after: f.After, before: cmp.Or(max(f.Before, 0), math.MaxInt64),
		since: cmp.Or(millis(f.Since), math.MinInt64), until: cmp.Or(millis(f.Until), math.MaxInt64),
		segmentLimit: firstSegments, recordLimit: firstRead, keys: map[int][]byte{},
	}
	c.reads[idsColumn], c.reads[shapesColumn], c.reads[originsColumn] = true, true, true
	c.reads[timesColumn] = !f.Since.IsZero() || !f.Until.IsZero()
	for _, column := range columns {
		c.reads[column] = true
	}
	shortID := f.ShortID
	if f.EventID != "" {
		shortID = approval.ShortID(f.EventID)
	}
	for column, id := range map[int]string{
		shortIDsColumn: shortID, sessionsColumn: f.Session, conversationsColumn: f.Conversation,
	} {
		if id != "" {
			c.reads[column], c.keys[column] = true, appendKey(nil, id)
		}
	}
	if shortID != "" {
		c.keys[shortIDsColumn] = c.keys[shortIDsColumn][:shortKeySize]
	}
	c.shapes.decode = func(cell []byte) *shape {
		s := decodeShape(cell)
		s.picked = f.picksShape(s)
		return s
	}
	c.origins.decode = func(cell []byte) *origin {
		o := decodeOrigin(cell)
		if f.Tenant == "" && o.names[0] == "" {
			o.names[0] = whoami.User() // a local record that names nobody
		}
		o.picked = f.picksOrigin(o)
		return o
	}
	return c
}

// batch is the result of one read. Only its rows between after and before belong to the scan.
type batch struct {
	segments      []*segment
	after, before int64
	// last says that nothing follows.
	last bool
	err  error
}

// each calls visit with runs of rows, in the filter's order, until it returns errEnough. visit may query.
func (c *scan) each(visit func([]indexRow) error) error {
	if err := c.readBounds(); err != nil {
		return err
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	next := c.readBatch()
	for next.err == nil {
		current := next
		// In a long scan, the database finds the next batch while this one is decoded.
		ahead := len(current.segments) == maxSegments
		if ahead {
			reading.Go(func() { next = c.readBatch() })
		}
		for _, g := range current.segments {
			if err := visit(c.decode(g, current.after, current.before)); err != nil {
				return unlessEnough(err)
			}
		}
		switch {
		case current.last:
			return nil
		case ahead:
			reading.Wait()
		default:
			next = c.readBatch()
		}
	}
	return next.err
}

// readBatch reads from the index or from the records, whichever come next, and moves beyond them.
func (c *scan) readBatch() batch {
	if c.recordReads == maxRecordReads {
		c.recordReads++
		if err := c.catchUp(); err != nil {
			return batch{err: err}
		}
	}
	b := batch{after: c.after, before: c.before}
	switch {
	case c.after >= c.before-1:
		b.last = true
	case c.filter.Oldest && c.after < c.indexedTo || c.before <= c.indexedTo+1:
		b.segments, b.err = c.readIndex(c.segmentLimit)
		c.segmentLimit = min(4*c.segmentLimit, maxSegments)
	default:
		b.segments, b.err = c.readRecords(c.recordLimit)
		c.recordLimit = segmentRecords
		c.recordReads++
	}
	for _, g := range b.segments {
		c.pass(g.firstID, g.lastID)
	}
	return b
}

func (c *scan) readBounds() error {
	counts, err := c.tx.counters(whole(c.filter.Tenant))
	c.after, c.indexedTo = max(c.after, counts[logTrimmedTo]), counts[logIndexedTo]
	return err
}

// catchUp completes the index, if the database takes writes. The scan is only slower without it.
func (c *scan) catchUp() error {
	for {
		more, err := c.tx.store.extendIndex(c.tx.ctx, c.filter.Tenant)
		if err != nil || !more {
			return c.readBounds()
		}
	}
}

// pass moves beyond the IDs from first to last.
func (c *scan) pass(first, last int64) {
	if c.filter.Oldest {
		c.after = last
	} else {
		c.before = first
	}
}

func (c *scan) readRecords(limit int64) ([]*segment, error) {
	g, err := c.tx.makeSegment(c.filter.Tenant, max(c.after, c.indexedTo), c.before, c.filter.Oldest, limit)
	if err != nil || g.records == 0 {
		c.pass(c.indexedTo+1, c.before-1)
		return nil, err
	}
	return []*segment{g}, nil
}

func (c *scan) readIndex(limit int) (read []*segment, err error) {
	names := []string{"first_id", "last_id", "earliest", "latest"}
	for column, name := range columnNames {
		if c.reads[column] {
			names = append(names, name)
		}
	}
	where := conditions{
		all:  []string{`tenant = $1 AND last_id > $2 AND first_id < $3 AND latest >= $4 AND earliest <= $5`},
		args: []any{c.filter.Tenant, c.after, min(c.before, c.indexedTo+1), c.since, c.until, limit},
	}
	for column, name := range columnNames {
		// A count needs the other rows too, for the verdicts of observed events.
		key := c.keys[column]
		where.add(key != nil && !c.reads[eventsColumn], c.tx.store.backend.contains(name, "?"), key)
	}
	size := 0
	err = c.tx.each(func(rows *sql.Rows) error {
		g := &segment{}
		into := []any{&g.firstID, &g.lastID, &g.earliest, &g.latest}
		for column := range g.columns {
			if c.reads[column] {
				into = append(into, &g.columns[column])
			}
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		read = append(read, g)
		size += len(g.columns[shapesColumn]) + len(g.columns[originsColumn])
		if size > maxReadBytes {
			return errEnough
		}
		return nil
	}, `SELECT `+strings.Join(names, ", ")+` FROM log_index WHERE `+where.sql()+`
		ORDER BY last_id `+direction(c.filter.Oldest)+` LIMIT $6`, where.args...)
	if len(read) == 0 {
		c.pass(0, c.indexedTo)
	}
	return read, unlessEnough(err)
}
