package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	// replayRoute and tryRoute are the POSTs that change nothing.
	tryRoute    = "POST /v1/try"
	replayRoute = "POST /v1/hooks/{name}/replay"
	// maxListedBytes bounds the decisions that a replay lists. It counts all of them.
	maxListedBytes = 2 << 20
)

// replayReport is the answer to a replay.
type replayReport struct {
	Same          int `json:"same"`
	Reworded      int `json:"reworded"`
	Changed       int `json:"changed"`
	NotComparable int `json:"not_comparable"`
	LeftOut       int `json:"left_out"`
	// Decisions has those that changed or could not be compared.
	Decisions []json.RawMessage `json:"decisions"`
	Warnings  []string          `json:"warnings,omitempty"`
}

// replayCandidate runs the tenant's recent decisions through its hooks as a PUT or a rollback would leave
// them. The operator's hooks take no part, and their runs are taken out of each record first: a candidate
// with the name of one would be given its recorded replies.
func (s *Server) replayCandidate(r *request) error {
	entry, filter, earlier, err := r.candidate()
	if err != nil {
		return err
	}
	unlock, err := r.beginSearch()
	if err != nil {
		return err
	}
	defer unlock()
	t := r.tenant
	stored, ceiling, err := t.read(r.ctx)
	if err != nil {
		return err
	}
	if earlier {
		restoreModule(entry, stored)
	}
	if _, err := place(entry, stored, &ceiling); err != nil {
		return err
	}
	alone, err := t.startAlone(r.ctx, entry, stored, &ceiling)
	if err != nil {
		return err
	}
	defer func() { _ = alone.Close(r.ctx) }()
	options := t.ownOptions(stored, &ceiling)
	options.Hooks = append(options.Hooks, operatorsObserver())
	e, err := engine.New(r.ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = e.Close(r.ctx) }()
	report, err := t.replay(r.ctx, e, filter)
	if err != nil {
		return err
	}
	report.Warnings = t.warningsFor(entry, stored)
	return r.reply(http.StatusOK, report)
}

// ownOptions has the tenant's hooks without the operator's, and no storage.
func (t *tenant) ownOptions(stored *store.Policy, ceiling *Ceiling) engine.Options {
	options := t.engineOptions(t.server.operator.Load(), stored, ceiling)
	options.Hooks = slices.DeleteFunc(options.Hooks, func(hook engine.Hook) bool { return hook.Source != tenantSource })
	return options
}

// tryEvent leaves the operator's hooks out, or a tenant could probe them without a trace in the log.
func (s *Server) tryEvent(r *request) error {
	event, err := r.body(engine.MaxEventBytes)
	if err != nil {
		return err
	}
	t := r.tenant
	unlock, err := t.lockPaced(r.ctx, t.searching)
	if err != nil {
		return err
	}
	defer unlock()
	stored, ceiling, err := t.read(r.ctx)
	if err == nil {
		err = t.checkFuel(&ceiling)
	}
	if err != nil {
		return err
	}
	record, err := author.Try(r.ctx, t.ownOptions(stored, &ceiling), event)
	if errors.Is(err, engine.ErrBadEvent) {
		return invalid(err)
	} else if err != nil {
		return err
	}
	hideOperator(record)
	return r.reply(http.StatusOK, store.Entry{Record: *record})
}

// candidate reads the entry in the body, or the earlier version that the query names.
func (r *request) candidate() (entry *config.Hook, filter store.Filter, earlier bool, err error) {
	query := r.URL.Query()
	version, earlier := query.Get("version"), query.Has("version")
	query.Del("version")
	filter, err = r.logFilter(query)
	if err != nil {
		return nil, filter, earlier, err
	}
	filter.Limit = cmp.Or(filter.Limit, maxPage)
	body, err := r.text()
	number, notNumber := strconv.ParseInt(version, 10, 64)
	switch {
	case err != nil:
	case earlier == (len(bytes.TrimSpace(body)) > 0):
		err = badRequest("send the candidate's entry as the body, or else name a kept one with ?version=N")
	case !earlier:
		entry, err = parseEntry(r.PathValue("name"), body)
	case notNumber != nil:
		err = badRequest("version cannot be %.40q: it is a number", version)
	default:
		entry, err = r.earlierEntry(&number)
	}
	return entry, filter, earlier, err
}

func (t *tenant) replay(ctx context.Context, e *engine.Engine, filter store.Filter) (*replayReport, error) {
	s := t.server
	if err := s.store.FlushLog(ctx); err != nil {
		s.logFault("cannot write the log", err) // what is stored can still be read
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	policy := records.Policy{Engine: e, Covers: func(entry *store.Entry) bool {
		// Guests run in the tenant's time slices. Reading the record is paid for as an event is.
		if err := t.pace(ctx, eventWork+time.Duration(store.Weigh(&entry.Record))*byteWork); err != nil {
			stop(err)
		}
		// A reported decision was made by other hooks than this server's.
		return entry.ReportedBy == "" && keepTenantsPart(&entry.Record)
	}}
	report, listed := &replayReport{Decisions: []json.RawMessage{}}, 0
	tally, err := policy.ReplayAll(ctx, s.store, filter, func(c *records.Comparison) error {
		line, err := json.Marshal(c)
		if listed+len(line) <= maxListedBytes {
			report.Decisions = append(report.Decisions, line)
			listed += len(line)
		}
		return err
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, unavailable("the replay did not finish within " + changeTime.String() + ": lower limit")
	}
	report.Same, report.Reworded, report.Changed = tally[records.Same], tally[records.Reworded], tally[records.Changed]
	report.NotComparable, report.LeftOut = tally[records.NotComparable], tally[records.LeftOut]
	return report, cmp.Or(context.Cause(ctx), err)
}

// operatorsObserver stands in for all of them, since theirs may be an event's only record. It says nothing,
// and no tenant's hook can have its name.
func operatorsObserver() engine.Hook {
	hook := engine.Hook{Name: standInName, Source: operatorSource, Mode: abi.Observe}
	hook.Func = func(context.Context, []byte) (abi.Verdict, error) { return abi.Verdict{}, nil }
	for _, spec := range abi.Events() {
		hook.Events = append(hook.Events, spec.Name)
	}
	return hook
}

const standInName = "(operator)"

// keepTenantsPart makes a record what it would have been without the operator's hooks. It reports false
// for one that they settled, by a block or a failure, or whose event they rewrote.
func keepTenantsPart(record *engine.Record) bool {
	past := record.Outcome
	if len(record.Runs) != len(past.Hooks) {
		return false
	}
	if records.IsDelivery(&past) && record.Runs[0].Hook.Source == operatorSource {
		record.Runs = []engine.Run{{Hook: engine.HookID{Name: standInName}}}
		record.Outcome = abi.Outcome{
			Verdict: abi.Verdict{Decision: abi.Pass},
			Hooks:   []abi.HookResult{{Name: standInName, Decision: abi.Pass, Observed: true}},
		}
		return true
	}
	own := abi.Outcome{Hooks: []abi.HookResult{}}
	var runs []engine.Run
	var contexts []string
	var decided []abi.Verdict
	spoke := false
	for i, run := range record.Runs {
		result := past.Hooks[i]
		if run.Hook.Source != operatorSource {
			runs = append(runs, run)
			own.Hooks = append(own.Hooks, result)
			contexts = append(contexts, run.Verdict.Context)
			decided = append(decided, abi.Verdict{Decision: result.Decision, Reason: result.Reason, Rule: result.Rule})
			continue
		}
		rewrote := run.Verdict.UpdatedInput != nil || run.Verdict.UpdatedOutput != nil
		if rewrote || result.Decision == abi.Block || result.Failure != "" && past.Failed {
			return false
		}
		spoke = spoke || result.Decision.Stricter(abi.Pass) || run.Verdict.Context != ""
	}
	record.Runs, record.Outcome.Hooks = runs, own.Hooks
	if spoke {
		record.Outcome.Context = strings.Join(slices.DeleteFunc(contexts, func(text string) bool { return text == "" }), "\n")
	}
	if spoke && !past.Failed {
		record.Outcome.Decision, record.Outcome.Reason, record.Outcome.Rule = abi.Strictest(decided)
	}
	return true
}
