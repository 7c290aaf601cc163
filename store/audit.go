package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

// AuditEntry is a change to a server's tenants, or one that was refused.
type AuditEntry struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	// Tenant is a name. It is empty for what concerns the operator alone.
	Tenant string `json:"tenant,omitempty"`
	By     Actor  `json:"by"`
	Action string `json:"action"`
	Target string `json:"target,omitempty"`
	// Refused has the HTTP status of the refusal, also for a command.
	Refused int `json:"refused,omitempty"`
	// Count is set in an entry that stands for so many refusals.
	Count int `json:"count,omitempty"`
	AuditDetail
}

// AuditDetail is the part of an entry that is erased with its tenant.
type AuditDetail struct {
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	Reason string          `json:"reason,omitempty"`
}

// Role is whose side an [Actor] is on.
type Role string

// The roles.
const (
	ByTenant   Role = "tenant"
	ByOperator Role = "operator"
	ByStranger Role = "unknown" // a request without a known token
)

// Actor is who asked for a change.
type Actor struct {
	Role Role `json:"role"`
	// Via is "api" or "cli".
	Via string `json:"via,omitempty"`
	// Token is a token's id.
	Token   string `json:"token,omitempty"`
	Kind    string `json:"kind,omitempty"`
	Label   string `json:"label,omitempty"`
	Address string `json:"address,omitempty"`
	// User is the login and the machine of a command.
	User string `json:"user,omitempty"`
}

// A tenant's trail has a part for the changes of each role, and one for its refusals. Each loses its own
// oldest entries, so none can push another's out.
const (
	maxAuditChanges  = 32 << 20
	maxAuditRefusals = 1 << 20
	// minAuditEntry is the least that an entry counts for, with its indexes.
	minAuditEntry = 512
	refusedPart   = " refused"
	maxAuditPage  = 4 << 20
)

// Audit adds an entry to the trail, together with the change that it describes.
func Audit(entry AuditEntry) Edit {
	return func(tx *txn, id string) error {
		detail, err := plainjson.Marshal(entry.AuditDetail)
		if err != nil {
			return err
		}
		summary := entry
		summary.AuditDetail = AuditDetail{}
		record, err := plainjson.Marshal(summary)
		if err != nil {
			return err
		}
		part, limit := string(entry.By.Role), int64(maxAuditChanges)
		if entry.Refused != 0 {
			part += refusedPart
			limit = maxAuditRefusals
		}
		if err := tx.lockTrail(); err != nil {
			return err
		}
		var name string
		err = tx.get(`SELECT coalesce(max(name), '') FROM tenants WHERE id = $1`, id).Scan(&name)
		if err != nil {
			return err
		} else if name == "" { // a refusal may come after its tenant has gone
			id = ""
		}
		total, err := tx.count(whole(id), "audit "+part, max(int64(len(record)+len(detail)), minAuditEntry))
		if err != nil {
			return err
		}
		_, err = tx.exec(`INSERT INTO audit (tenant, name, part, total, at, action, record, detail)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
			id, name, part, total, millis(tx.store.now()), entry.Action, record, detail)
		if err == nil {
			_, err = tx.exec(`DELETE FROM audit WHERE tenant = $1 AND part = $2 AND total <= $3`, id, part, total-limit)
		}
		return err
	}
}

// lockTrail makes entries commit in the order of their ids, or a reader that pages would miss some.
func (tx *txn) lockTrail() error {
	_, err := tx.count(whole(""), "audit_lock", 1)
	return err
}

// AddAudit adds an entry that goes with no change of a [Policy]. id is a tenant's, or "".
func (s *Store) AddAudit(ctx context.Context, id string, entry AuditEntry) error {
	return s.write(ctx, func(tx *txn) error { return Audit(entry)(tx, id) })
}

// AuditFilter picks entries. A field that is zero picks all.
type AuditFilter struct {
	// ReadBy is the id of a tenant that reads its own trail. It gets none of the operator's refusals,
	// and does not learn which of the operator's people made a change.
	ReadBy string
	// Tenant is a name, which removed tenants may have had too.
	Tenant string
	// After and Before are IDs, for paging. Neither is included.
	After, Before int64
	Since, Until  time.Time
	// Action is a whole action, or its part before the dot.
	Action string
	// Refused picks refusals, or changes.
	Refused *bool
	// Oldest starts from the oldest entry, and not the newest.
	Oldest bool
	// Limit is the most entries in a page. The default is 100.
	Limit int
}

// AuditTrail returns a page, which may be shorter than the limit before the end.
func (s *Store) AuditTrail(ctx context.Context, f AuditFilter) ([]AuditEntry, error) {
	var where conditions
	where.add(f.ReadBy != "", `tenant = ?`, f.ReadBy)
	where.add(f.ReadBy != "", `part <> ?`, string(ByOperator)+refusedPart)
	where.add(f.Tenant != "", `name = ?`, f.Tenant)
	where.add(f.After > 0, `id > ?`, f.After)
	where.add(f.Before > 0, `id < ?`, f.Before)
	where.add(!f.Since.IsZero(), `at >= ?`, millis(f.Since))
	where.add(!f.Until.IsZero(), `at <= ?`, millis(f.Until))
	where.add(f.Action != "", `(action = ? OR substr(action, 1, length(?) + 1) = ? || '.')`, f.Action)
	where.add(f.Refused != nil && *f.Refused, `part LIKE ?`, "%"+refusedPart)
	where.add(f.Refused != nil && !*f.Refused, `part NOT LIKE ?`, "%"+refusedPart)
	query := fmt.Sprintf(`SELECT id, at, name, record, detail FROM audit WHERE %s ORDER BY id %s LIMIT %d`,
		where.sql(), direction(f.Oldest), cmp.Or(max(f.Limit, 0), defaultPage))
	page, size := []AuditEntry{}, 0
	err := s.each(ctx, func(rows *sql.Rows) error {
		var entry AuditEntry
		var id, at int64
		var name string
		var record, detail []byte
		err := rows.Scan(&id, &at, &name, &record, &detail)
		if err == nil {
			err = json.Unmarshal(record, &entry)
		}
		if err == nil && len(detail) > 0 {
			err = json.Unmarshal(detail, &entry.AuditDetail)
		}
		entry.ID, entry.Time, entry.Tenant = id, fromMillis(at), name
		if f.ReadBy != "" && entry.By.Role == ByOperator {
			entry.By = Actor{Role: ByOperator, Via: entry.By.Via}
		}
		page = append(page, entry)
		size += len(record) + len(detail)
		if err == nil && size > maxAuditPage {
			return errEnough
		}
		return err
	}, query, where.args...)
	return page, unlessEnough(err)
}
