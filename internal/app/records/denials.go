package records

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/store"
)

// Folder makes one entry of a denied tool call, for people to read. The log has several: the hooks'
// verdicts, which a replay needs, and then the denial.
type Folder struct {
	store  *store.Store
	tenant string
	// denials holds those up to the ID readTo, by their call. One that has been shown is nil.
	denials map[string]*abi.Outcome
	readTo  int64
}

// NewFolder returns a folder for one reading of a tenant's log, from the oldest entry.
func NewFolder(s *store.Store, tenant string) *Folder {
	return &Folder{store: s, tenant: tenant, denials: map[string]*abi.Outcome{}}
}

// Fold gives the first entry of a denied call the denial as its outcome, and returns nil for the
// later ones. It returns any other entry as it is.
func (f *Folder) Fold(ctx context.Context, entry *store.Entry) (*store.Entry, error) {
	call := callOf(entry)
	if call == "" || IsDelivery(&entry.Outcome) {
		return entry, nil
	}
	if entry.ID > f.readTo {
		if err := f.readFrom(ctx, entry.ID); err != nil {
			return nil, err
		}
	}
	denial, denied := f.denials[call]
	switch {
	case !denied:
		return entry, nil
	case denial == nil:
		return nil, nil
	}
	entry.Outcome, f.denials[call] = *denial, nil
	return entry, nil
}

func (f *Folder) readFrom(ctx context.Context, id int64) error {
	newest, err := f.store.Decisions(ctx, store.Filter{Tenant: f.tenant, Limit: 1})
	if err != nil || len(newest) == 0 {
		return err
	}
	f.readTo = newest[0].ID
	filter := store.Filter{Tenant: f.tenant, Event: PermissionDenied, After: id - 1, Before: f.readTo + 1}
	return readRange(ctx, f.store, filter, 0, func(denial *store.Entry) bool {
		f.denials[callOf(denial)] = &denial.Outcome
		return true
	})
}

// callOf names the tool call that an entry admits or denies, or is empty.
func callOf(entry *store.Entry) string {
	name := entry.EventName
	admits := name == abi.PreToolUse || name == abi.PermissionRequest || name == PermissionDenied
	if !admits || gjson.GetBytes(entry.Event, "tool_use_id").Str == "" {
		return ""
	}
	return gjson.GetBytes(entry.Event, "[session_id,turn_id,tool_use_id]").Raw
}
