package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/store"
)

// dispatcher serves one admitted event. It is an [engine.Dispatcher] whose errors the tenant may read.
type dispatcher struct {
	server *Server
	tenant *tenant
	policy *policy
	// refused, if set, gets the error of a call, which a host's reply does not carry.
	refused *error
}

// admit lets an event in if its tenant and the server have room, and runs work on it.
func (s *Server) admit(r *request, work func(dispatcher) error) (err error) {
	who, err := s.authenticate(r.Request, maxStale)
	if err != nil {
		return err
	}
	t := who.tenant
	if !who.sendsEvents() {
		return forbidden("events need a tenant's events or admin token, and yours is of the kind %s", who.kind)
	}
	own, all := t.events.Add(1), s.events.Add(1)
	ctx, cancel := context.WithTimeout(r.Context(), eventTime)
	r.tenant, r.token, r.ctx = t, who.token, ctx
	defer func() {
		cancel()
		r.releaseBody()
		t.events.Add(-1)
		s.events.Add(-1)
		if err != nil {
			t.count(store.Activity{Refusals: 1})
		}
	}()
	// A tenant's first event always gets in, so busy tenants cannot shut out a quiet one.
	if all > maxEvents && own > 1 {
		return unavailable("the server has too many events in progress: try again")
	}
	p, err := t.acquire(ctx)
	if err != nil {
		return err
	}
	defer p.Release()
	if own > int64(p.ceiling.Concurrency) {
		return tooMany(0, "this tenant has %d events in progress, which is its ceiling: try again",
			p.ceiling.Concurrency)
	}
	if err := t.checkFuel(&p.ceiling); err != nil {
		return err
	}
	// The rest of a larger body is charged as it arrives.
	bytes := min(max(r.ContentLength, 0), maxJSON)
	if err := t.pace(ctx, eventWork+time.Duration(bytes)*byteWork); err != nil {
		return err
	}
	return work(dispatcher{server: s, tenant: t, policy: p})
}

// checkFuel refuses a tenant that has spent more than its ceiling allows so far.
func (t *tenant) checkFuel(ceiling *Ceiling) error {
	if ceiling.FuelPerSecond == 0 {
		return nil
	}
	if debt := t.share.Debt(); debt > 0 {
		return tooMany(debt, "this tenant is over its ceiling of %d fuel a second: try again", ceiling.FuelPerSecond)
	}
	return nil
}

func (d dispatcher) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	return d.ask(ctx, event, d.policy.engine.Dispatch)
}

func (d dispatcher) Judge(ctx context.Context, event []byte) (abi.Outcome, error) {
	return d.ask(ctx, event, d.policy.engine.Judge)
}

func (d dispatcher) Observe(ctx context.Context, event []byte) error {
	if err := d.policy.engine.Observe(ctx, event); err != nil {
		return d.explain(err)
	}
	d.tenant.use(store.Consumption{Observed: 1, EventBytes: int64(len(event))})
	return nil
}

type judgeFunc func(context.Context, []byte) (abi.Outcome, error)

func (d dispatcher) ask(ctx context.Context, event []byte, judge judgeFunc) (abi.Outcome, error) {
	started := time.Now()
	ctx, outage := watchStorage(ctx)
	outcome, err := judge(ctx, event)
	if outage.Load() {
		err = errStorage
	}
	for i := range outcome.Hooks {
		hook := &outcome.Hooks[i]
		if hook.Failure == "" {
			continue
		}
		d.tenant.charge(failureWork)
		d.server.metrics.failures.WithLabelValues(string(hook.Failure)).Inc()
		// These are the server's failures, which on_failure = "pass" must not turn into a pass.
		unloaded := hook.Failure == abi.FailLoad && outcome.Decision != abi.Block
		if err == nil && (hook.Failure == abi.FailCanceled || unloaded) {
			err = unavailable(hook.Reason)
		}
	}
	if err != nil {
		err = d.explain(err)
		return engine.Refusal(err), err
	}
	count := store.Activity{Events: 1}
	if outcome.Decision == abi.Block {
		count.Blocks = 1
	}
	d.tenant.use(store.Consumption{Activity: count, EventBytes: int64(len(event))})
	d.server.metrics.judged(d.policy.name, outcome.Decision, time.Since(started))
	return outcome, nil
}

func (d dispatcher) explain(err error) error {
	switch noRoom := outboxRefusal(err); {
	case noRoom != nil:
		err = noRoom
		if d.refused == nil || *d.refused == nil { // once a request
			d.server.metrics.outbox.noRoom(d.policy.name, err)
		}
	case errors.Is(err, engine.ErrBadEvent):
		d.tenant.charge(failureWork)
		err = invalid(err)
	default:
		err = d.server.refusalFor(err)
	}
	if d.refused != nil {
		*d.refused = err
	}
	return err
}

func (s *Server) postEvent(w http.ResponseWriter, r *http.Request) {
	req := &request{server: s, Request: r, w: w}
	err := s.admit(req, func(d dispatcher) error {
		event, err := req.body(engine.MaxEventBytes)
		if err != nil {
			return err
		}
		var only string
		if r.URL.RawQuery != "" {
			only = r.URL.Query().Get("only")
		}
		var outcome abi.Outcome
		switch only {
		case "":
			outcome, err = d.Dispatch(req.ctx, event)
		case "judge":
			outcome, err = d.Judge(req.ctx, event)
		case "observe":
			outcome = abi.Outcome{Verdict: abi.Verdict{Decision: abi.Pass}, Hooks: []abi.HookResult{}}
			err = d.Observe(req.ctx, event)
		default:
			err = badRequest("only must be judge or observe, or be left out")
		}
		if err != nil {
			return err
		}
		return req.reply(http.StatusOK, &outcome)
	})
	if err != nil {
		refusal := s.startRefusal(w, err)
		writeJSON(w, refusal.Status, engine.Refusal(refusal))
	}
}

// postHostEvent answers overload and a wrong or missing token with 200 and a refusal in the host's dialect,
// because hosts go ahead after any other status.
func (s *Server) postHostEvent(w http.ResponseWriter, r *http.Request) {
	req := &request{server: s, Request: r, w: w}
	host, unknownHost := bridge.Lookup(r.PathValue("host"))
	var payload []byte
	err := s.admit(req, func(d dispatcher) (err error) {
		if unknownHost != nil {
			return notFound("%v", unknownHost)
		}
		payload, err = req.body(bridge.MaxPayloadBytes)
		if err != nil {
			return err
		}
		options := bridge.Options{
			Sessions: tenantSessions{s, d.tenant.id}, MaxStopBlocks: d.policy.operator.MaxStopBlocks,
		}
		// One payload may be several events, or be judged first and observed afterwards.
		ctx, done := d.policy.engine.Together(req.ctx, len(payload))
		defer done()
		d.refused = new(error)
		reply := host.Handle(ctx, payload, d, options)
		if *d.refused != nil {
			d.tenant.count(store.Activity{Refusals: 1})
			_ = s.startRefusal(w, *d.refused) // the reply has it
		}
		return req.reply(http.StatusOK, hostBody(host, reply))
	})
	if err == nil || unknownHost != nil {
		s.writeError(w, err)
		return
	}
	refusal := s.startRefusal(w, err)
	status := http.StatusOK
	if _, tried := r.Header["Authorization"]; !tried && r.ContentLength == 0 { // no host sends that
		status = refusal.Status
	} else if payload == nil {
		// Its start says which event it is, and so how to refuse it.
		payload, _ = io.ReadAll(io.LimitReader(r.Body, maxJSON))
	}
	writeJSON(w, status, hostBody(host, host.Read(payload).Refuse(refusal)))
}

// hostBody is what the host's command hook would print. Letta Code reads the exit status too.
func hostBody(host *bridge.Host, reply bridge.Reply) any {
	if host.Name() == "letta" {
		return object{"exit": reply.Exit, "stdout": reply.Stdout, "stderr": reply.Stderr}
	}
	return json.RawMessage(cmp.Or(reply.Stdout, "{}"))
}
