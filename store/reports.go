package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/engine"
)

// Report is a decision that was made elsewhere, ready for [Store.AddReports].
type Report struct {
	row                    logRow
	digest, token, machine int64
}

// NewReport encodes a masked record that has ReportedBy. sent is what it was read from, by which a
// repeat is known.
func NewReport(r *engine.Record, sent []byte) (Report, error) {
	row, err := newRow(r)
	return Report{
		row: row, digest: shortDigest(sent),
		token: shortDigest([]byte(r.ReportedBy)), machine: shortDigest([]byte(r.ReportedBy + "\n" + r.Machine)),
	}, err
}

func shortDigest(data []byte) int64 {
	sum := sha256.Sum256(data)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// AddReports writes those of one token's reports that its tenant's log lacks, in order, and all of them
// or none. It returns how many those were, and their size.
func (s *Store) AddReports(ctx context.Context, tenant string, reports []Report) (added, bytes int64, err error) {
	if len(reports) == 0 {
		return 0, 0, nil
	}
	err = s.write(ctx, func(tx *txn) error {
		// The counter's row makes replicas take turns.
		total, err := tx.count(whole(tenant), logBytes, 0)
		if err != nil {
			return err
		}
		fresh, err := tx.unseenReports(tenant, reports)
		if err != nil || len(fresh) == 0 {
			return err
		}
		rows, shares := make([]logRow, len(fresh)), map[int64]int64{}
		added, bytes = int64(len(fresh)), 0
		for i, report := range fresh {
			size := int64(len(report.row.data))
			rows[i] = report.row
			bytes += size
			shares[report.machine] += size
			shares[report.token] += size
		}
		if err := tx.makeRoomForReports(tenant, total+bytes, shares, fresh[0].token); err != nil {
			return err
		}
		if err := tx.addRows(rows, nil); err != nil {
			return err
		}
		return tx.noteReports(tenant, fresh)
	})
	return added, bytes, err
}

func (tx *txn) unseenReports(tenant string, reports []Report) ([]Report, error) {
	digests, seen := make([]int64, len(reports)), map[int64]bool{}
	for i, report := range reports {
		digests[i] = report.digest
	}
	err := tx.each(func(rows *sql.Rows) error {
		var digest int64
		err := rows.Scan(&digest)
		seen[digest] = true
		return err
	}, `SELECT digest FROM reports WHERE tenant = $1 AND digest IN `+numberList(digests), tenant)
	return slices.DeleteFunc(slices.Clone(reports), func(report Report) bool {
		repeats := seen[report.digest]
		seen[report.digest] = true
		return repeats
	}), err
}

// noteReports is for reports that are the newest in the log. A trim may have taken the first of them.
func (tx *txn) noteReports(tenant string, reports []Report) error {
	ids, values := make([]int64, len(reports)), make([]string, len(reports))
	next := len(ids)
	err := tx.each(func(rows *sql.Rows) error {
		next--
		return rows.Scan(&ids[next])
	}, `SELECT id FROM decisions WHERE tenant = $1 ORDER BY id DESC LIMIT $2`, tenant, len(reports))
	if err != nil {
		return err
	}
	for i, r := range reports {
		values[i] = fmt.Sprintf("(%d,%d,%d,%d,%d)", r.digest, ids[i], len(r.row.data), r.token, r.machine)
	}
	_, err = tx.exec(`INSERT INTO reports (tenant, digest, decision, size, token, machine)
		SELECT $1, fresh.* FROM (VALUES `+strings.Join(values, ",")+`) AS fresh`, tenant)
	return err
}

// shareOwner owns a counter for each token and each machine, of the bytes that it has in the log.
func shareOwner(tenant string) engine.HookID { return engine.HookID{Tenant: tenant, Source: "reports"} }

// addShare returns the sender's new share.
func (tx *txn) addShare(tenant string, sender, bytes int64) (int64, error) {
	owner, name := shareOwner(tenant), strconv.FormatInt(sender, 10)
	share, err := tx.count(owner, name, bytes)
	if err == nil && share <= 0 {
		_, err = tx.exec(`DELETE FROM counters WHERE `+isHook+` AND name = $4`, hookArgs(owner, name)...)
	}
	return share, err
}

// makeRoomForReports counts what senders are about to add, which brings the log to total bytes. If that
// is too much, a machine or else a token with over half of the log gives up its own oldest reports. So
// one sender's flood cannot push out the rest.
func (tx *txn) makeRoomForReports(tenant string, total int64, growth map[int64]int64, token int64) error {
	limits, err := tx.limits(tenant)
	if err != nil {
		return err
	}
	err = tx.forgetReports(tenant,
		`decision < coalesce((SELECT min(id) FROM decisions WHERE tenant = $1), 9223372036854775807)`)
	if err != nil {
		return err
	}
	var largest int64
	for sender, bytes := range growth {
		share, err := tx.addShare(tenant, sender, bytes)
		if err != nil {
			return err
		}
		if share > limits.LogBytes/2 && (largest == 0 || sender != token) {
			largest = sender
		}
	}
	if total <= limits.LogBytes || largest == 0 {
		return nil
	}
	return tx.dropOldestReports(tenant, largest, total-limits.LogBytes+trimMargin(limits.LogBytes))
}

func (tx *txn) dropOldestReports(tenant string, sender, bytes int64) error {
	var ids []int64
	var freed int64
	err := tx.each(func(rows *sql.Rows) error {
		var id, size int64
		if err := rows.Scan(&id, &size); err != nil {
			return err
		}
		ids = append(ids, id)
		freed += size
		if freed >= bytes {
			return errEnough
		}
		return nil
	}, `SELECT decision, size FROM reports WHERE tenant = $1 AND (token = $2 OR machine = $2)
		ORDER BY decision LIMIT $3`, tenant, sender, 4*maxTrim)
	err = unlessEnough(err)
	if err != nil || len(ids) == 0 {
		return err
	}
	var latest int64
	err = tx.each(func(rows *sql.Rows) error {
		var at int64
		err := rows.Scan(&at)
		latest = max(latest, at)
		return err
	}, `DELETE FROM decisions WHERE id IN `+numberList(ids)+` RETURNING at`)
	if err != nil {
		return err
	}
	if err := tx.forgetReports(tenant, `decision IN `+numberList(ids)); err != nil {
		return err
	}
	if err := tx.noteTrim(tenant, int64(len(ids)), freed, latest); err != nil {
		return err
	}
	return tx.reindex(tenant, ids)
}

// forgetReports is for reports whose decisions have gone.
func (tx *txn) forgetReports(tenant, condition string) error {
	freed := map[int64]int64{}
	err := tx.each(func(rows *sql.Rows) error {
		var token, machine, size int64
		err := rows.Scan(&token, &machine, &size)
		freed[token] += size
		freed[machine] += size
		return err
	}, `DELETE FROM reports WHERE tenant = $1 AND `+condition+` RETURNING token, machine, size`, tenant)
	for sender, bytes := range freed {
		if err == nil {
			_, err = tx.addShare(tenant, sender, -bytes)
		}
	}
	return err
}
