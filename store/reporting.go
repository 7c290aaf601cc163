package store

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
)

// What a report has of a hook's logs and of a rewritten input.
const (
	maxReportedLogs       = 32
	maxReportedInput      = 16 << 10
	maxReportedInputDepth = 64
)

// EncodeReport returns a masked record as one line for a server. It leaves out what only a replay needs,
// such as the files and the state that hooks have read. Unless answerable, nobody can allow it there.
func EncodeReport(r *engine.Record, answerable bool) ([]byte, error) {
	report := *r
	report.Objections = nil
	if !answerable {
		report.Call, report.Outcome.AllowID = "", ""
	}
	bound := func(input *json.RawMessage) {
		if len(*input) > maxReportedInput || jsonscan.Depth(*input) > maxReportedInputDepth {
			*input, report.Clipped = nil, true
		}
	}
	rewritten := r.Rewritten()
	report.Runs = make([]engine.Run, len(r.Runs))
	for i, run := range r.Runs {
		logs := run.Logs[:min(len(run.Logs), maxReportedLogs)]
		report.Runs[i] = engine.Run{Hook: run.Hook, Digest: run.Digest, Verdict: run.Verdict, Logs: logs}
		// Whoever allows a call must see how it is rewritten, and a block's outcome does not say.
		if input := &report.Runs[i].Verdict.UpdatedInput; bytes.Equal(*input, rewritten) {
			bound(input)
		} else {
			*input = nil
		}
	}
	bound(&report.Outcome.UpdatedInput)
	return encodeRecord(&report)
}

// ViaServer is the way of an answer that was given on a server.
const ViaServer = "server"

// Each has a key of state for every call that a person could allow. queuedCalls has the queues in which it
// was reported, and deliveredCalls says that a server has it.
var (
	queuedCalls    = engine.HookID{Source: "reported calls", Name: "queued"}
	deliveredCalls = engine.HookID{Source: "reported calls", Name: "delivered"}
)

const reportedCallLife = 7 * 24 * time.Hour

// NoteQueued remembers the queues in which a block of call was reported. Answers to it follow it there.
func (s *Store) NoteQueued(ctx context.Context, call string, queues []engine.Delivery) error {
	value, _ := json.Marshal(queues) // it always encodes
	return s.State().Set(ctx, queuedCalls, call, value, reportedCallLife)
}

// NoteDelivered remembers for some days that a server has a block of each call, and so may have an answer.
func (s *Store) NoteDelivered(ctx context.Context, server string, calls []string) error {
	if len(calls) == 0 {
		return nil
	}
	return s.write(ctx, func(tx *txn) (err error) {
		noted := stateEntry{[]byte("true"), state{s}.expiry(reportedCallLife)}
		for i := 0; err == nil && i < len(calls); i++ {
			err = tx.changeState(deliveredCalls, calls[i]+server, func(stateEntry) (stateEntry, error) { return noted, nil })
		}
		return err
	})
}

// WasDelivered reports whether [Store.NoteDelivered] is known to have been called.
func (s *Store) WasDelivered(ctx context.Context, server, call string) bool {
	value, _ := s.State().Get(ctx, deliveredCalls, call+server)
	return value != nil
}

// silentServers has a key for each server that has lately let a request run out of time.
var silentServers = engine.HookID{Source: "reported calls", Name: "silent"}

// NoteSilent makes [Store.IsSilent] true for a minute.
func (s *Store) NoteSilent(ctx context.Context, server string) error {
	return s.State().Set(ctx, silentServers, server, json.RawMessage("true"), time.Minute)
}

// IsSilent reports whether a server has just left a request without an answer.
func (s *Store) IsSilent(ctx context.Context, server string) bool {
	value, _ := s.State().Get(ctx, silentServers, server)
	return value != nil
}

// reportAnswer queues the masked record of an answer to a call. Whoever answers has no policy loaded.
func (s *Store) reportAnswer(ctx context.Context, call string, answer *engine.Record) error {
	if answer.Tenant != "" || answer.Outcome.Answer.Via == ViaServer {
		return nil // the server has logged it
	}
	value, err := s.State().Get(ctx, queuedCalls, call)
	if value == nil {
		return err
	}
	var queues []engine.Delivery
	if err := json.Unmarshal(value, &queues); err != nil {
		return err
	}
	report, err := EncodeReport(answer, false)
	if err != nil {
		return err
	}
	for i := range queues {
		queues[i].Event = report
	}
	return s.Outbox().Add(ctx, queues)
}
