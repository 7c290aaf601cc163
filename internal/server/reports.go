package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/app/remote"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	// maxReports and maxReportsBytes bound one request.
	maxReports      = 1000
	maxReportsBytes = 2 << 20
	// maxReportValues bounds the JSON values of a report outside its event, each of which takes memory.
	maxReportValues = 30_000
	// maxReportedName is the length beyond which a user, machine, repository or version is cut.
	maxReportedName = 256
	// maxWait bounds how long an ask is listed on its machine's word. It then has to say so again.
	maxWait = 24 * time.Hour
)

// fromMachine makes a route for whoever may send events. Such a token is in many hands, so its requests
// share the limits of events, and can fill neither the admin's places nor the audit trail.
func (s *Server) fromMachine(handle func(*request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := &request{server: s, Request: r, w: w}
		s.writeError(w, s.admit(req, func(dispatcher) error { return handle(req) }))
	}
}

func (s *Server) postReports(r *request) error {
	body, err := r.body(maxReportsBytes)
	if err != nil {
		return err
	}
	if bytes.Count(bytes.TrimSpace(body), []byte("\n")) >= maxReports {
		return refuse(http.StatusRequestEntityTooLarge, "a request takes up to %d lines: send fewer at once", maxReports)
	}
	t := r.tenant
	// One at a time, or a tenant could keep all of the database's connections busy.
	if t.reporting.Acquire(r.ctx) != nil {
		return errTooSlow
	}
	defer t.reporting.Release()
	if err := t.pace(r.ctx, queryWork+time.Duration(len(body))*storedByteWork); err != nil {
		return err
	}
	reports, receipt := r.readReports(body)
	stored, size, err := s.store.AddReports(r.ctx, t.id, reports)
	if err != nil {
		return err
	}
	t.use(store.Consumption{Observed: stored, EventBytes: size})
	receipt.Stored, receipt.Repeated = stored, int64(len(reports))-stored
	return r.reply(http.StatusOK, receipt)
}

// readReports returns the good lines of body, and a receipt that lists the others.
func (r *request) readReports(body []byte) (reports []store.Report, receipt remote.Receipt) {
	receipt.Refused = []remote.Refused{}
	token := tokenInfo(*r.token).ID
	for i, line := range bytes.Split(bytes.TrimPrefix(body, []byte("\ufeff")), []byte("\n")) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 {
			continue
		}
		var report store.Report
		var err error
		r.tenant.share.Do(func() { report, err = newReport(line, r.tenant.id, token) })
		if err != nil {
			receipt.Refused = append(receipt.Refused, remote.Refused{Line: i + 1, Error: clip.Head(err.Error(), maxReasonBytes)})
			continue
		}
		reports = append(reports, report)
	}
	return reports, receipt
}

func newReport(line []byte, tenant, token string) (store.Report, error) {
	record, err := parseReport(line, time.Now())
	if err != nil {
		return store.Report{}, err
	}
	record.Tenant, record.ReportedBy = tenant, token
	return store.NewReport(record, line)
}

// parseReport returns a masked record that has nothing which only this server may say.
func parseReport(line []byte, now time.Time) (*engine.Record, error) {
	line = bytes.ToValidUTF8(line, []byte("\ufffd"))
	var outer struct {
		engine.Record
		// These are decoded once their size is known.
		Outcome   json.RawMessage `json:"outcome"`
		Runs      json.RawMessage `json:"runs"`
		AlsoLifts json.RawMessage `json:"also_lifts"`
		// Objections is left out, since only the machine can check them.
		Objections json.RawMessage `json:"objections"`
	}
	outer.Outcome, outer.Runs, outer.AlsoLifts = []byte("{}"), []byte("null"), []byte("null")
	if err := json.Unmarshal(line, &outer); err != nil {
		return nil, fmt.Errorf("it is not a decision in JSON: %w", err)
	}
	record := &outer.Record
	inner := slices.Concat([]byte(`{"outcome":`), outer.Outcome, []byte(`,"runs":`), outer.Runs,
		[]byte(`,"also_lifts":`), outer.AlsoLifts, []byte("}"))
	_, err := jsonscan.SmallObject(inner, "", nil, maxReportValues)
	if err == nil {
		err = json.Unmarshal(inner, record)
	}
	if err != nil {
		return nil, fmt.Errorf("its outcome or runs cannot be read: %w", err)
	}
	if err := checkReport(record); err != nil {
		return nil, err
	}
	tidyReport(record, now)
	record.Mask()
	return record, nil
}

func checkReport(r *engine.Record) error {
	spec, known := abi.LookupEvent(string(r.EventName))
	outcome := &r.Outcome
	switch {
	case r.EventID == "":
		return errors.New("it needs an event_id")
	case r.Time.Unix() <= 0:
		return errors.New("it needs a time, such as 2027-01-31T14:00:00Z")
	case (!known || spec.Name != r.EventName) && r.EventName != records.PermissionDenied:
		return fmt.Errorf("event_name cannot be %.40q: if the sender is newer, upgrade this server", r.EventName)
	case len(r.Event) == 0 || r.Event[0] != '{' && r.Event[0] != '"':
		return errors.New("it needs an event: an object, or text if that was too large")
	case jsonscan.Depth(r.Event) > jsonscan.MaxDepth:
		return fmt.Errorf("its event nests past the limit of %d levels", jsonscan.MaxDepth)
	case !outcome.Decision.Known():
		return fmt.Errorf("it needs an outcome whose decision is pass, allow, ask or block, not %.40q", outcome.Decision)
	case slices.ContainsFunc(outcome.Hooks, func(h abi.HookResult) bool { return h.Name == "" || !h.Decision.Known() }):
		return errors.New("each of outcome.hooks needs a name and a decision")
	case len(r.Runs) > 0 && len(r.Runs) != len(outcome.Hooks):
		return errors.New("runs needs one element for each of outcome.hooks")
	case records.IsAnswer(outcome) && outcome.Answer.Via == store.ViaServer:
		return errors.New("only the server logs an answer that was given on it")
	}
	return nil
}

func tidyReport(r *engine.Record, now time.Time) {
	// A time in the future would keep all later decisions from ageing out.
	if r.Time.After(now) {
		r.Time = now
	}
	r.Time = r.Time.UTC()
	for _, name := range []*string{&r.User, &r.Machine, &r.Repository, &r.PolicyVersion} {
		*name = clip.Head(*name, maxReportedName)
	}
	r.Call, r.Diverged, r.Outcome.AllowID = reportedCall(r.Call), "", ""
	if store.Answerable(r) == nil {
		r.Outcome.AllowID = approval.ShortID(r.EventID)
	}
	if r.Outcome.Hooks == nil {
		r.Outcome.Hooks = []abi.HookResult{}
	}
	runs := make([]engine.Run, len(r.Outcome.Hooks))
	for i := range runs {
		if len(r.Runs) > 0 {
			sent := &r.Runs[i]
			runs[i] = engine.Run{Hook: sent.Hook, Digest: sent.Digest, Verdict: sent.Verdict, Logs: sent.Logs}
		}
		runs[i].Hook.Tenant, runs[i].Hook.Name = "", r.Outcome.Hooks[i].Name
	}
	r.Runs = runs
}

// reportedCall is what the log has in place of a machine's name for a call. Its readers then cannot
// collect that machine's answers, and no report can stand for a call that this server has judged.
func reportedCall(call string) string {
	if call == "" {
		return ""
	}
	return approval.Digest("reported", call)
}

// postQuestion tells a machine what a person has said about a call that it has reported.
func (s *Server) postQuestion(r *request) error {
	var q remote.Question
	if err := r.decode(&q); err != nil {
		return err
	}
	if q.Call == "" || q.WaitSeconds < 0 {
		return badRequest("a question needs the call of a reported decision, and wait_seconds cannot be negative")
	}
	t, call := r.tenant, reportedCall(q.Call)
	if err := t.pace(r.ctx, queryWork); err != nil {
		return err
	}
	var reply remote.Reply
	var err error
	if q.EventID != "" && q.WaitSeconds == 0 {
		err = s.store.DropWait(r.ctx, t.id, call, q.EventID)
	} else {
		reply.Answer, err = s.store.HandOutAnswer(r.ctx, t.id, call, q.EventID)
	}
	if err == nil && reply.Answer == nil && q.EventID != "" && q.WaitSeconds > 0 {
		err = r.noteWait(call, q.EventID, time.Duration(min(q.WaitSeconds, int64(maxWait.Seconds())))*time.Second)
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, reply)
}

func (r *request) noteWait(call, eventID string, length time.Duration) error {
	unlock, err := r.tenant.lockPaced(r.ctx, r.tenant.reporting)
	if err != nil {
		return err
	}
	defer unlock()
	err = r.server.store.NoteWait(r.ctx, r.tenant.id, call, eventID, time.Now().Add(length))
	if errors.Is(err, store.ErrTooManyWaits) {
		return tooMany(0, "%v: try again", err)
	}
	return err
}
