package store

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
)

// The log's index is a row of log_index for each segment, a run of one tenant's records. It takes about
// 30 bytes a record, so a search or a count can read all of it. Unlike stored sums, it is exact under any
// mix of filters and in any time zone, and unlike an SQL index, writing it only appends.

const (
	// segmentRecords is the most in a segment. A record counts once more for each largeFacts bytes, so
	// that large ones are indexed sooner.
	segmentRecords = 2048
	largeFacts     = 8 << 10
)

// The columns of a segment.
const (
	idsColumn = iota
	shapesColumn
	originsColumn
	timesColumn
	microsColumn
	eventsColumn
	shortIDsColumn
	sessionsColumn
	conversationsColumn
	columnCount
)

var columnNames = [columnCount]string{
	"ids", "shapes", "origins", "times", "micros", "events", "short_ids", "sessions", "conversations",
}

// segment has its records' facts by column. An id or a time is the difference from the one before.
// A shape, an origin, a session or a conversation is 0 and the cell when it first occurs, and then its
// place among those cells.
type segment struct {
	firstID, lastID  int64
	earliest, latest int64
	columns          [columnCount][]byte
	// records is set only in a segment that was just made.
	records int64
}

func indexWeight(size int64) int64 { return 1 + size/largeFacts }

// makeSegment indexes up to limit records with IDs between after and before, from the given end.
func (tx *txn) makeSegment(tenant string, after, before int64, oldest bool, limit int64) (*segment, error) {
	g := &segment{firstID: math.MaxInt64, earliest: math.MaxInt64, latest: math.MinInt64}
	places := map[int]map[string]int64{shapesColumn: {}, originsColumn: {}, sessionsColumn: {}, conversationsColumn: {}}
	var lastID, lastAt, weight int64
	err := tx.each(func(rows *sql.Rows) error {
		var id, at, size int64
		var facts, record sql.RawBytes
		if err := rows.Scan(&id, &at, &size, &facts, &record); err != nil {
			return err
		}
		if len(facts) == 0 {
			r := decodeRecord(record)
			facts = encodeFacts(&r, convkey.OfEvent(r.Event))
		}
		from := cursor(facts)
		for column, to := range g.columns {
			switch column {
			case idsColumn:
				to = binary.AppendVarint(to, id-lastID)
			case timesColumn:
				to = binary.AppendVarint(to, at-lastAt)
			case shapesColumn, originsColumn, sessionsColumn, conversationsColumn:
				to = appendRepeated(to, from.cell(), places[column])
			default:
				to = append(to, from.cell()...)
			}
			g.columns[column] = to
		}
		g.firstID, g.lastID = min(g.firstID, id), max(g.lastID, id)
		g.earliest, g.latest = min(g.earliest, at), max(g.latest, at)
		g.records++
		lastID = id
		lastAt = at
		weight += indexWeight(size)
		if weight >= segmentRecords {
			return errEnough
		}
		return nil
	}, `SELECT id, at, size, facts, CASE WHEN facts IS NULL THEN record END FROM decisions
		WHERE tenant = $1 AND id > $2 AND id < $3 ORDER BY id `+direction(oldest)+` LIMIT $4`, tenant, after, before, limit)
	return g, unlessEnough(err)
}

func appendRepeated(to, cell []byte, places map[string]int64) []byte {
	place := places[string(cell)]
	to = binary.AppendVarint(to, place)
	if place == 0 {
		places[string(cell)] = int64(len(places) + 1)
		to = appendCell(to, cell)
	}
	return to
}

func (tx *txn) insertSegment(tenant string, g *segment) error {
	args := []any{tenant, g.lastID, g.firstID, g.earliest, g.latest}
	for _, column := range g.columns {
		args = append(args, column)
	}
	_, err := tx.exec(`INSERT INTO log_index (tenant, last_id, first_id, earliest, latest, `+
		strings.Join(columnNames[:], ", ")+`)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`, args...)
	return err
}

var errLogChanged = errors.New("the log has changed")

// extendIndex adds one segment, and reports whether another is due. It reads outside the transaction,
// since records of an earlier version take long to parse.
func (s *Store) extendIndex(ctx context.Context, tenant string) (more bool, err error) {
	reader, err := s.reader(ctx)
	if err != nil {
		return false, err
	}
	counts, err := reader.counters(whole(tenant))
	if err != nil {
		return false, err
	}
	after := counts[logIndexedTo]
	g, err := reader.makeSegment(tenant, after, math.MaxInt64, true, segmentRecords)
	if err != nil || g.records == 0 {
		return false, err
	}
	err = s.write(ctx, func(tx *txn) error {
		if _, err := tx.count(whole(tenant), logBytes, 0); err != nil {
			return err
		}
		indexedTo, err := tx.count(whole(tenant), logIndexedTo, g.lastID-after)
		if err != nil {
			return err
		}
		var kept, backlog int64
		err = tx.get(`SELECT count(CASE WHEN id <= $3 THEN 1 END),
				coalesce(sum(CASE WHEN id > $3 THEN 1 + size / $4 END), 0)
			FROM (SELECT id, size FROM decisions WHERE tenant = $1 AND id > $2 ORDER BY id LIMIT $5) AS next`,
			tenant, after, g.lastID, largeFacts, 2*segmentRecords).Scan(&kept, &backlog)
		if err != nil {
			return err
		}
		if indexedTo != g.lastID || kept != g.records {
			return errLogChanged // another process has indexed or removed some of them
		}
		more = backlog >= segmentRecords
		if err := tx.setCounter(whole(tenant), logUnindexed, backlog); err != nil {
			return err
		}
		return tx.insertSegment(tenant, g)
	})
	if errors.Is(err, errLogChanged) {
		return true, nil
	}
	return more, err
}

// trimIndex follows the removal of the records up to an ID. Readers skip those that a segment still has.
func (tx *txn) trimIndex(tenant string, last int64) error {
	if _, err := tx.exec(`DELETE FROM log_index WHERE tenant = $1 AND last_id <= $2`, tenant, last); err != nil {
		return err
	}
	return tx.setCounter(whole(tenant), logTrimmedTo, last)
}

// reindex makes the segments again from which the records with these IDs have been deleted.
func (tx *txn) reindex(tenant string, ids []int64) error {
	slices.Sort(ids)
	var stale []segment
	err := tx.each(func(rows *sql.Rows) error {
		var g segment
		err := rows.Scan(&g.firstID, &g.lastID)
		if i, _ := slices.BinarySearch(ids, g.firstID); i < len(ids) && ids[i] <= g.lastID {
			stale = append(stale, g)
		}
		return err
	}, `SELECT first_id, last_id FROM log_index WHERE tenant = $1`, tenant)
	if err != nil {
		return err
	}
	for _, old := range stale {
		if _, err := tx.exec(`DELETE FROM log_index WHERE tenant = $1 AND last_id = $2`, tenant, old.lastID); err != nil {
			return err
		}
		g, err := tx.makeSegment(tenant, old.firstID-1, old.lastID+1, true, segmentRecords)
		if err == nil && g.records > 0 {
			err = tx.insertSegment(tenant, g)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
