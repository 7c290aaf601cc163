package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

// This file is a server's part in answering calls that other machines judge. Those choose their own
// event ids, so a decision is known by its event id and its call together.

// LoggedApproval is an [Approval] with the number of its decision in the log.
type LoggedApproval struct {
	Approval
	Decision int64 `json:"decision"`
}

// maxWaits bounds the asks of one tenant that wait on other machines.
const maxWaits = 500

// ErrTooManyWaits refuses one more.
var ErrTooManyWaits = fmt.Errorf("%d approvals are open already", maxWaits)

// ApprovalOf returns what waits or has lately been answered for an entry. Its State is empty if nothing.
func (s *Store) ApprovalOf(ctx context.Context, entry *Entry) (LoggedApproval, error) {
	row, err := s.approvalRow(ctx, entry.Tenant, entry.EventID)
	if row.State == "" || row.Call != entry.Call {
		row.Approval = Approval{EventID: entry.EventID}
	}
	return LoggedApproval{row.Approval, entry.ID}, err
}

// LoggedApprovals is [Store.Approvals] for those whose decisions are in the log.
func (s *Store) LoggedApprovals(ctx context.Context, tenant string) ([]LoggedApproval, error) {
	rows, err := s.openApprovals(ctx, tenant)
	if err != nil {
		return nil, err
	}
	calls := make([]madeCall, len(rows))
	for i, row := range rows {
		calls[i] = madeCall{row.EventID, row.Call}
	}
	ids, err := s.findCalls(ctx, tenant, calls)
	open := []LoggedApproval{}
	for i, row := range rows {
		if id := ids[calls[i]]; id != 0 {
			open = append(open, LoggedApproval{row.Approval, id})
		}
	}
	return open, err
}

type madeCall struct{ eventID, call string }

// findCalls returns the ID of the newest entry of each call that has one. It reads the index once for all.
func (s *Store) findCalls(ctx context.Context, tenant string, calls []madeCall) (map[madeCall]int64, error) {
	tx, err := s.reader(ctx)
	if err != nil || len(calls) == 0 {
		return nil, err
	}
	ids, missing, keys := map[madeCall]int64{}, map[madeCall]bool{}, map[shortKey]bool{}
	for _, made := range calls {
		missing[made], keys[shortKeyOf(approval.ShortID(made.eventID))] = true, true
	}
	note := func(rows *sql.Rows) error {
		var id int64
		var record sql.RawBytes
		err := rows.Scan(&id, &record)
		made := madeCall{gjson.GetBytes(record, "event_id").Str, gjson.GetBytes(record, "call").Str}
		if err == nil && missing[made] {
			ids[made] = id
			delete(missing, made)
		}
		return err
	}
	err = newScan(tx, &Filter{Tenant: tenant, Applied: true}, shortIDsColumn).each(func(rows []indexRow) error {
		for i := range rows {
			rows[i].picked = rows[i].picked && keys[rows[i].shortID]
		}
		err := tx.eachListed(note, "id, record", pickedIDs(rows), ` ORDER BY id DESC`)
		if err == nil && len(missing) == 0 {
			return errEnough
		}
		return err
	})
	return ids, err
}

// FindCall returns the newest entry in which an event made a call, or nil.
func (s *Store) FindCall(ctx context.Context, tenant, eventID, call string) (*Entry, error) {
	if eventID == "" || call == "" {
		return nil, nil
	}
	made := madeCall{eventID, call}
	ids, err := s.findCalls(ctx, tenant, []madeCall{made})
	if err != nil || ids[made] == 0 {
		return nil, err
	}
	page, err := s.Decisions(ctx, Filter{Tenant: tenant, After: ids[made] - 1, Before: ids[made] + 1})
	if err != nil || len(page) == 0 {
		return nil, err
	}
	return &page[0], nil
}

// HandOutAnswer returns a tenant's answer to a call, or nil. An allowance is returned once. With eventID,
// the refusal of that ask is returned too.
func (s *Store) HandOutAnswer(ctx context.Context, tenant, call, eventID string) (*abi.Answer, error) {
	for {
		rows, err := s.approvalRows(ctx, tenant, `made = $2`, call)
		i := slices.IndexFunc(rows, func(row approvalRow) bool {
			if eventID == "" {
				return row.State == ApprovalAllowed
			}
			return row.EventID == eventID && (row.State == ApprovalAllowed || row.State == ApprovalDenied)
		})
		if err != nil || i < 0 {
			return nil, err
		}
		row := rows[i]
		if row.State == ApprovalDenied {
			return row.Answer, nil
		}
		row.State = ApprovalUsed
		saved, err := s.saveApproval(ctx, &row)
		if err != nil {
			return nil, err
		}
		if saved {
			return row.Answer, nil
		}
	}
}

// NoteWait shows that an ask waits on another machine until a time. It does nothing if that is known,
// or if the log has no such ask that a person could answer.
func (s *Store) NoteWait(ctx context.Context, tenant, call, eventID string, until time.Time) error {
	if row, err := s.approvalRow(ctx, tenant, eventID); err != nil || row.State != "" {
		return err
	}
	entry, err := s.FindCall(ctx, tenant, eventID, call)
	if entry == nil || entry.Outcome.Decision != abi.Ask {
		return err
	}
	open, err := s.Approvals(ctx, tenant)
	if err != nil {
		return err
	}
	if len(open) >= maxWaits {
		return ErrTooManyWaits
	}
	err = s.BeginWait(ctx, &entry.Record, until, false)
	if errors.Is(err, ErrCannotAnswer) {
		return nil
	}
	return err
}

// DropWait forgets that an ask waits on another machine, which reports for itself how the wait ended.
func (s *Store) DropWait(ctx context.Context, tenant, call, eventID string) error {
	row, err := s.approvalRow(ctx, tenant, eventID)
	if err == nil && row.State == ApprovalWaiting && row.Call == call {
		row.Expires = s.now()
		_, err = s.saveApproval(ctx, &row) // if the row has changed, it has an answer
	}
	return err
}
