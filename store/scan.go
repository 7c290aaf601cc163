package store

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

const (
	// firstRead and firstSegments keep a page of the newest entries cheap. Later reads are larger.
	firstRead     = 128
	firstSegments = 1
	maxSegments   = 32
	// maxUnindexedReads is how many reads of records show that the index is behind, as after an upgrade.
	maxUnindexedReads = 4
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
		keys: map[int][]byte{},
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

// each calls visit with runs of rows, in the filter's order, until it returns errEnough. visit may query.
func (c *scan) each(visit func([]indexRow) error) error {
	if err := c.readBounds(); err != nil {
		return err
	}
	records, segments, unindexed := int64(firstRead), firstSegments, 0
	for c.after < c.before-1 {
		var read []*segment
		var err error
		if c.filter.Oldest && c.after < c.indexedTo || c.before <= c.indexedTo+1 {
			read, err = c.readIndex(segments)
			segments = min(4*segments, maxSegments)
		} else {
			read, err = c.readRecords(records)
			records = segmentRecords
			unindexed++
		}
		for i := 0; err == nil && i < len(read); i++ {
			err = visit(c.decode(read[i]))
			c.pass(read[i].firstID, read[i].lastID)
		}
		if err == nil && unindexed == maxUnindexedReads {
			unindexed++
			err = c.catchUp()
		}
		if err != nil {
			return unlessEnough(err)
		}
	}
	return nil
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
	where := `tenant = $1 AND last_id > $2 AND first_id < $3 AND latest >= $4 AND earliest <= $5`
	args := []any{c.filter.Tenant, c.after, min(c.before, c.indexedTo+1), c.since, c.until, limit}
	for column, name := range columnNames {
		// A count needs the other rows too, for the verdicts of observed events.
		if key := c.keys[column]; key != nil && !c.reads[eventsColumn] {
			args = append(args, key)
			where += ` AND ` + c.tx.store.backend.contains(name, fmt.Sprint("$", len(args)))
		}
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
		read, size = append(read, g), size+len(g.columns[shapesColumn])+len(g.columns[originsColumn])
		if size > maxReadBytes {
			return errEnough
		}
		return nil
	}, `SELECT `+strings.Join(names, ", ")+` FROM log_index WHERE `+where+`
		ORDER BY last_id `+direction(c.filter.Oldest)+` LIMIT $6`, args...)
	if len(read) == 0 {
		c.pass(0, c.indexedTo)
	}
	return read, unlessEnough(err)
}

// decode returns a segment's rows within the scan's IDs and times. They are valid until the next call.
func (c *scan) decode(g *segment) []indexRow {
	c.numbers = cursor(g.columns[idsColumn]).appendNumbers(c.numbers[:0])
	c.rows = slices.Grow(c.rows[:0], len(c.numbers))[:len(c.numbers)]
	shapes := c.shapes.read(g.columns[shapesColumn], len(c.rows))
	origins := c.origins.read(g.columns[originsColumn], len(c.rows))
	var id int64
	for i := range c.rows {
		row := &c.rows[i]
		id += c.numbers[i]
		row.id, row.shape, row.origin = id, shapes[i], origins[i]
		row.picked = row.shape.picked && row.origin.picked
	}
	if c.reads[timesColumn] {
		c.decodeTimes(g)
	}
	if c.reads[eventsColumn] {
		c.decodeEvents(g)
	}
	if c.reads[shortIDsColumn] {
		from := cursor(g.columns[shortIDsColumn])
		for i := range c.rows {
			copy(c.rows[i].shortID[:], from.take(shortKeySize))
		}
	}
	for column, key := range c.keys {
		c.pickByKey(column, g.columns[column], key)
	}
	if g.firstID <= c.after || g.lastID >= c.before || g.earliest < c.since || g.latest > c.until {
		c.rows = slices.DeleteFunc(c.rows, func(row indexRow) bool {
			return row.id <= c.after || row.id >= c.before || row.at < c.since || row.at > c.until
		})
	}
	if rising := len(c.rows) > 1 && c.rows[0].id < c.rows[1].id; rising != c.filter.Oldest {
		slices.Reverse(c.rows)
	}
	return c.rows
}

func (c *scan) decodeTimes(g *segment) {
	c.numbers = cursor(g.columns[timesColumn]).appendNumbers(c.numbers[:0])
	var at int64
	for i := range min(len(c.rows), len(c.numbers)) {
		at += c.numbers[i]
		c.rows[i].at = at
	}
}

func (c *scan) decodeEvents(g *segment) {
	c.micros = cursor(g.columns[microsColumn]).appendNumbers(c.micros[:0])
	micros, keys := c.micros, g.columns[eventsColumn]
	for i := range min(len(c.rows), len(keys)/keySize) {
		row := &c.rows[i]
		runs := min(len(row.shape.hooks), len(micros))
		row.micros, micros = micros[:runs], micros[runs:]
		row.event = binary.LittleEndian.Uint64(keys[i*keySize:])
	}
}

func (c *scan) pickByKey(column int, from cursor, key []byte) {
	if column == shortIDsColumn {
		for i := range c.rows {
			c.rows[i].picked = c.rows[i].picked && c.rows[i].shortID == shortKey(key)
		}
		return
	}
	matches := repeats[bool]{decode: func(cell []byte) *bool { return new(bytes.Equal(cell, key)) }}
	for i, match := range matches.read(from, len(c.rows)) {
		c.rows[i].picked = *match && c.rows[i].picked
	}
}

// repeats reads a column whose cells repeat, and decodes each only once for all segments.
type repeats[T any] struct {
	decode     func(cell []byte) *T
	known      map[string]*T
	knownBytes int
	// distinct and values are reused for each segment.
	distinct, values []*T
}

// read returns the value of each of so many rows.
func (r *repeats[T]) read(from cursor, rows int) []*T {
	distinct, values := r.distinct[:0], r.values[:0]
	for range rows {
		place := from.number()
		if place <= 0 || place > int64(len(distinct)) {
			distinct = append(distinct, r.valueOf(from.cell()))
			place = int64(len(distinct))
		}
		values = append(values, distinct[place-1])
	}
	r.distinct, r.values = distinct, values
	return values
}

func (r *repeats[T]) valueOf(cell []byte) *T {
	value := r.known[string(cell)]
	if value == nil {
		if r.known == nil || r.knownBytes > maxKnownBytes {
			r.known, r.knownBytes = map[string]*T{}, 0
		}
		value = r.decode(cell)
		r.known[string(cell)] = value
		r.knownBytes += len(cell)
	}
	return value
}
