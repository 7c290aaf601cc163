package store

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// decode returns a segment's rows between two IDs, within the scan's times. They are valid until the next call.
func (c *scan) decode(g *segment, after, before int64) []indexRow {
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
	if g.firstID <= after || g.lastID >= before || g.earliest < c.since || g.latest > c.until {
		c.rows = slices.DeleteFunc(c.rows, func(row indexRow) bool {
			return row.id <= after || row.id >= before || row.at < c.since || row.at > c.until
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
