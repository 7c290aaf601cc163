package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

// liftWait is how long a block waits for the database. It then stands, and cannot be allowed.
const liftWait = 2 * time.Second

// use is the call that took an allowance. A host may bring that call again, in another process: to a
// second entry in its settings, and as a PermissionRequest.
type use struct {
	// Call is the call as hooks rewrote it.
	Call      string `json:"call"`
	Session   string `json:"session"`
	ToolUseID string `json:"tool_use_id"`
	// Doors has each event and entry through which it has come, since it passes each only once.
	Doors []string `json:"doors"`
}

// admits reports whether next, which has one door, is the same call at another door.
func (u use) admits(next use) bool {
	sameID := u.ToolUseID == next.ToolUseID || u.ToolUseID == "" || next.ToolUseID == ""
	return u.Session == next.Session && sameID && !slices.Contains(u.Doors, next.Doors[0])
}

// Lift is for [engine.Options]. It takes the allowance for the record's call, if there is one that
// covers all that the hooks now object to.
func (s *Store) Lift(ctx context.Context, r *engine.Record) *abi.Answer {
	ctx, cancel := context.WithTimeout(ctx, liftWait)
	defer cancel()
	attempt := approval.AttemptOf(ctx)
	key, err := s.approvalKey(ctx)
	if err != nil {
		return nil
	}
	made, passed := approval.Call(r.Event, nil), approval.Call(r.Event, r.Rewritten())
	if attempt.Whole != nil {
		made, passed = attempt.Whole(), attempt.Whole()
	}
	call, objections := cmp.Or(attempt.Call, approval.Digest(key, made)), objectionsOf(r, key)
	if attempt.MayTakeAllowance() {
		next := use{
			Call: approval.Digest(key, passed), Session: approval.Digest(r.SessionID),
			Doors: []string{approval.Digest(r.EventName, attempt.Entry)},
		}
		if id := gjson.GetBytes(r.Event, "tool_use_id").String(); id != "" {
			next.ToolUseID = approval.Digest(id)
		}
		row, err := s.takeApproval(ctx, r, call, objections, next)
		if err != nil {
			return nil
		}
		attempt.Answered = ""
		if row.Answer != nil {
			attempt.Answer, attempt.Call, attempt.Objections = row.Answer, row.Call, row.Objections
		}
	}
	// A later block of the same attempt keeps what the person has allowed so far. Otherwise each answer
	// would be used up on the way to the other block.
	r.Call, r.Objections = cmp.Or(attempt.Call, call), slices.Concat(attempt.Objections, attempt.Pending, objections)
	slices.Sort(r.Objections)
	r.Objections = slices.Compact(r.Objections)
	if covers(attempt.Objections, objections) {
		return attempt.Answer
	}
	r.AlsoLifts = slices.Clone(attempt.Reasons)
	if attempt.Answer != nil {
		r.AlsoLifts = append(r.AlsoLifts, "those that "+attempt.Answer.By+" has just allowed")
	}
	if attempt.Whole != nil && !covers(attempt.Pending, objections) {
		reason := gjson.GetBytes(r.Event, "tool_input.file_path").Str + ": " + r.Outcome.Reason
		attempt.Pending = append(attempt.Pending, objections...)
		attempt.Reasons = append(attempt.Reasons, reason)
	}
	return nil
}

type cachedKey struct {
	key  string
	read time.Time
}

// approvalKey keys the digests, or one would let its reader test guesses at a masked password. It is kept for
// a moment, since on PostgreSQL making it takes a write that all tenants share.
func (s *Store) approvalKey(ctx context.Context) (string, error) {
	if cached := s.liftKey.Load(); cached != nil && time.Since(cached.read) < limitsLife {
		return cached.key, nil
	}
	key, err := s.Outbox().Fingerprint(ctx, "approvals")
	if err == nil {
		s.liftKey.Store(&cachedKey{key, time.Now()})
	}
	return key, err
}

// takeApproval returns the zero row if there is none to take.
func (s *Store) takeApproval(
	ctx context.Context, r *engine.Record, call string, objections []string, next use,
) (approvalRow, error) {
	for {
		rows, err := s.approvalRows(ctx, r.Tenant, `made = $2 OR passed = $2`, call)
		if err != nil {
			return approvalRow{}, err
		}
		if answered := approval.AttemptOf(ctx).Answered; answered != "" {
			rows = slices.DeleteFunc(rows, func(row approvalRow) bool { return row.EventID != answered })
		}
		i := slices.IndexFunc(rows, func(row approvalRow) bool {
			return row.State == ApprovalUsed && row.Use.admits(next)
		})
		if i < 0 {
			i = slices.IndexFunc(rows, func(row approvalRow) bool {
				return row.State == ApprovalAllowed && covers(row.Objections, objections)
			})
		}
		if i < 0 {
			return approvalRow{}, nil
		}
		row := rows[i]
		if row.State == ApprovalAllowed {
			row.State, row.Use = ApprovalUsed, next
		} else {
			row.Use.Doors = append(row.Use.Doors, next.Doors...)
		}
		saved, err := s.saveApproval(ctx, &row)
		if saved || err != nil {
			return row, err
		}
	}
}

func covers(seen, objections []string) bool {
	unseen := func(objection string) bool { return !slices.Contains(seen, objection) }
	return len(objections) > 0 && !slices.ContainsFunc(objections, unseen)
}

// objectionsOf names each objection by its hook, its rule and the file that it is about. A hook may join
// several rules' reasons, a line each, so each line counts. Its words count too, but for numbers, where
// nothing outside the sandbox had a say in them: a model or a program may word one objection in many ways.
func objectionsOf(r *engine.Record, key string) (objections []string) {
	file := gjson.GetBytes(r.Event, "real_path").Str
	outside := func(e engine.Exchange) bool {
		return e.Call.Op == abi.OpModel || e.Call.Op == abi.OpHTTP || e.Call.Op == abi.OpRun
	}
	for i, result := range r.Outcome.Hooks {
		if !result.Objects() {
			continue
		}
		run := &r.Runs[i]
		steady := result.Fuel > 0 && !slices.ContainsFunc(run.Calls, outside)
		for _, each := range append([]abi.HookResult{result}, result.Behind...) {
			for n, line := range strings.SplitN(each.Reason, "\n", maxObjections) {
				var words any = n
				if steady {
					words = strings.FieldsFunc(line, unicode.IsDigit)
				}
				objections = append(objections, approval.Digest(key, run.Hook, each.Name, each.Rule, file, words))
			}
		}
	}
	return objections
}

// maxObjections bounds the lines of one reason that are told apart.
const maxObjections = 16
