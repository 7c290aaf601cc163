package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
)

// AnswerLife is how long an allowed call has to be made again.
const AnswerLife = 10 * time.Minute

// ApprovalState is how far an [Approval] has come.
type ApprovalState string

// The states of an [Approval].
const (
	ApprovalWaiting ApprovalState = "waiting" // an ask waits for a person
	ApprovalAllowed ApprovalState = "allowed" // the call passes when it is next made
	ApprovalUsed    ApprovalState = "used"    // it has passed
	ApprovalDenied  ApprovalState = "denied"  // a person said no, or nobody answered
)

// Approval is an ask that waits, or a recent answer.
type Approval struct {
	// EventID finds the block or the ask in the log.
	EventID string        `json:"event_id"`
	State   ApprovalState `json:"state"`
	Expires time.Time     `json:"expires"`
	// Answer is nil while the ask waits.
	Answer *abi.Answer `json:"answer,omitempty"`
}

// approvalRow is an [Approval] as it is stored.
type approvalRow struct {
	Approval
	// Call and Objections are those of the record that was answered.
	Call       string   `json:"call"`
	Objections []string `json:"objections"`
	// Process is the waiter, if it shares the database.
	Process string `json:"process,omitempty"`
	Use     use    `json:"use,omitzero"`

	tenant string
	// version is zero for a row that is not stored, and random otherwise.
	version int64
}

// ErrCannotAnswer is in every refusal of an answer, as opposed to a failure of the database.
var ErrCannotAnswer = errors.New("cannot be answered")

func cannotAnswer(r *engine.Record, why any) error {
	return fmt.Errorf("%s %w: %v", approval.ShortID(r.EventID), ErrCannotAnswer, why)
}

// Answerable returns why a person cannot allow the call of a record from the log, or nil.
func Answerable(r *engine.Record) error {
	if err := r.Liftable(); err != nil {
		return cannotAnswer(r, err)
	}
	if r.Call == "" {
		return cannotAnswer(r, "its record does not identify the call: have it made again, and allow that")
	}
	return nil
}

// Answer stores and logs what a person says about a record from the log, and returns the result. Allow
// lets that call pass once within [AnswerLife]. Block ends a waiting ask, or takes back an unused
// allowance. answer needs Decision, By and Via.
func (s *Store) Answer(ctx context.Context, r *engine.Record, answer abi.Answer) (Approval, error) {
	if err := Answerable(r); err != nil {
		return Approval{}, err
	}
	return s.answer(ctx, r, answer, func(now ApprovalState) error {
		switch {
		case answer.Decision == abi.Allow:
			return nil
		case answer.Decision != abi.Block:
			return cannotAnswer(r, "the answer must be allow or block")
		case now == ApprovalUsed:
			return cannotAnswer(r, "it was allowed, and the call has been made")
		case now != ApprovalWaiting && now != ApprovalAllowed:
			return cannotAnswer(r, "it is neither waiting nor allowed, so it stays blocked")
		}
		return nil
	})
}

// answer changes the record's row if check accepts its state, which is empty if there is none.
func (s *Store) answer(
	ctx context.Context, r *engine.Record, answer abi.Answer, check func(ApprovalState) error,
) (Approval, error) {
	answer.EventID, answer.Time = r.EventID, cmp.Or(answer.Time, s.now().UTC())
	next := Approval{EventID: r.EventID, State: ApprovalDenied, Expires: s.now().Add(AnswerLife).UTC(), Answer: &answer}
	if answer.Decision == abi.Allow {
		next.State = ApprovalAllowed
	}
	if err := s.replaceApproval(ctx, r, approvalRow{Approval: next}, check); err != nil {
		return Approval{}, err
	}
	record := answerRecord(r, &answer)
	s.RecordNow(record)
	_ = s.reportAnswer(ctx, r.Call, record) // the call that uses an allowance is reported with it too
	_ = s.FlushLog(ctx)                     // the answer stands, and what is not written now stays queued
	return next, nil
}

func (s *Store) replaceApproval(
	ctx context.Context, r *engine.Record, next approvalRow, check func(ApprovalState) error,
) error {
	next.tenant, next.Call, next.Objections = r.Tenant, r.Call, r.Objections
	for {
		old, err := s.approvalRow(ctx, r.Tenant, r.EventID)
		if err == nil {
			err = check(old.State)
		}
		if err != nil {
			return err
		}
		next.version = old.version
		saved, err := s.saveApproval(ctx, &next)
		if saved || err != nil {
			return err
		}
	}
}

// answerRecord is the log's entry for an answer: a Notification that repeats the call.
func answerRecord(r *engine.Record, answer *abi.Answer) *engine.Record {
	id := approval.ShortID(r.EventID)
	event := abi.Event{
		Name: abi.Notification, EventID: approval.Digest(r.EventID, rand.Uint64()), SessionID: r.SessionID,
		Timestamp: answer.Time.Format(time.RFC3339Nano), ToolName: r.ToolName,
		NotificationType: "call_denied", Message: fmt.Sprintf("%s denied %s (%s)", answer.By, id, answer.Via),
		Extra: map[string]json.RawMessage{},
	}
	if answer.Decision == abi.Allow {
		event.NotificationType, event.Message = "call_allowed", fmt.Sprintf("%s allowed %s (%s)", answer.By, id, answer.Via)
	} else if answer.By == "" {
		event.Message = fmt.Sprintf("nobody answered %s (%s)", id, answer.Via)
	}
	for _, key := range []string{"cwd", "project_dir", "agent_id", "conversation_id", "tool_input", "prompt"} {
		if value := gjson.GetBytes(r.Event, key); value.Exists() {
			event.Extra[key] = json.RawMessage(value.Raw)
		}
	}
	encoded, _ := event.MarshalJSON() // it holds only JSON and text
	return &engine.Record{
		Time: answer.Time, Tenant: r.Tenant, EventID: event.EventID, EventName: event.Name, SessionID: r.SessionID,
		ToolName: r.ToolName, Event: encoded, Runs: []engine.Run{}, Masked: r.Masked, Clipped: r.Clipped,
		User: r.User, Machine: r.Machine, Repository: r.Repository, PolicyVersion: r.PolicyVersion,
		Outcome: abi.Outcome{
			Verdict: abi.Verdict{Decision: abi.Pass, Reason: event.Message}, Hooks: []abi.HookResult{}, Answer: answer,
		},
	}
}

// BeginWait notes that the ask of a record from the log waits until a time, unless it has an answer
// already. here says that the waiter is this process: on SQLite, the wait then ends with it.
func (s *Store) BeginWait(ctx context.Context, r *engine.Record, until time.Time, here bool) (err error) {
	if err := Answerable(r); err != nil {
		return err
	}
	next := approvalRow{Approval: Approval{EventID: r.EventID, State: ApprovalWaiting, Expires: until.UTC()}}
	if here {
		next.Process, err = s.backend.process()
		if err != nil {
			return s.explain(err)
		}
	}
	return unlessEnough(s.replaceApproval(ctx, r, next, unanswered))
}

// EndWait logs that nobody answered, for a reason such as "timeout", unless somebody just has.
func (s *Store) EndWait(ctx context.Context, r *engine.Record, why string) error {
	_, err := s.answer(ctx, r, abi.Answer{Decision: abi.Block, Via: why}, unanswered)
	return unlessEnough(err)
}

func unanswered(now ApprovalState) error {
	if now != "" && now != ApprovalWaiting {
		return errEnough
	}
	return nil
}

// Approval returns what waits or has lately been answered for an event. Its State is empty if nothing.
func (s *Store) Approval(ctx context.Context, tenant, eventID string) (Approval, error) {
	row, err := s.approvalRow(ctx, tenant, eventID)
	return row.Approval, err
}

// Approvals lists a tenant's waiting asks and unused allowances, from the one that expires first.
func (s *Store) Approvals(ctx context.Context, tenant string) (open []Approval, err error) {
	rows, err := s.openApprovals(ctx, tenant)
	for _, row := range rows {
		open = append(open, row.Approval)
	}
	return open, err
}

func (s *Store) openApprovals(ctx context.Context, tenant string) ([]approvalRow, error) {
	rows, err := s.approvalRows(ctx, tenant, `expires > $2`, millis(s.now()))
	closed := func(row approvalRow) bool { return row.State != ApprovalWaiting && row.State != ApprovalAllowed }
	return slices.DeleteFunc(rows, closed), err
}

func (s *Store) approvalRow(ctx context.Context, tenant, eventID string) (approvalRow, error) {
	rows, err := s.approvalRows(ctx, tenant, `event_id = $2`, eventID)
	if len(rows) == 0 {
		return approvalRow{}, err
	}
	return rows[0], err
}

// approvalRows leaves nothing but the version of a row that has expired or lost its waiter.
func (s *Store) approvalRows(ctx context.Context, tenant, condition string, arg any) (all []approvalRow, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		row := approvalRow{tenant: tenant}
		var data []byte
		if err := rows.Scan(&row.version, &data); err != nil {
			return err
		}
		damaged := json.Unmarshal(data, &row) != nil
		if damaged || !s.now().Before(row.Expires) || row.Process != "" && s.backend.dead(row.Process) {
			row = approvalRow{version: row.version}
		}
		all = append(all, row)
		return nil
	}, `SELECT version, data FROM approvals WHERE tenant = $1 AND (`+condition+`) ORDER BY expires`, tenant, arg)
	return all, err
}

// saveApproval does nothing if the row has changed since it was read.
func (s *Store) saveApproval(ctx context.Context, row *approvalRow) (saved bool, err error) {
	data, err := plainjson.Marshal(row)
	if err != nil {
		return false, err
	}
	version := rand.Int64() | 1
	err = s.write(ctx, func(tx *txn) error {
		changed, err := tx.exec(`INSERT INTO approvals (tenant, event_id, made, passed, expires, version, data)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (tenant, event_id)
			DO UPDATE SET made = $3, passed = $4, expires = $5, version = $6, data = $7 WHERE approvals.version = $8`,
			row.tenant, row.EventID, row.Call, row.Use.Call, millis(row.Expires), version, data, row.version)
		saved = changed > 0
		return err
	})
	if !saved || err != nil {
		return false, err
	}
	row.version = version
	return true, nil
}
