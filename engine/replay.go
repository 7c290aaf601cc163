package engine

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// Replay runs a recorded event through this engine's hooks, which get the recorded host
// replies, time and randomness, and so have no outside effects. A record of a delivery goes to
// the hook of that name, and any other to the enforcing hooks. The new record's Diverged says
// if a hook asked for something that the old one does not hold.
func (e *Engine) Replay(ctx context.Context, past *Record) (*Record, error) {
	return e.evaluateToRecord(ctx, past.Event, func(ev *evaluation) { ev.repeat(past) })
}

func (ev *evaluation) repeat(past *Record) {
	ev.event.needsRealPath = false // the disk may have changed, or be another machine's
	ev.replay = &replay{record: past, used: make([]bool, len(past.Runs))}
	if results := past.Outcome.Hooks; len(results) == 1 && results[0].Observed {
		r := ev.event.route
		listeners := ev.engine.matching(&ev.event, slices.Concat(r.rewriters, r.judges, r.observers))
		ev.observe(slices.DeleteFunc(listeners, func(h *hook) bool { return h.Name != results[0].Name }))
	} else {
		ev.judge()
		ev.liftAsRecorded(past)
	}
}

type replay struct {
	record   *Record
	used     []bool
	diverged string
}

// next finds the hook's next recorded run: by its identity, or else by its name alone, since a
// changed policy may stand in another file.
func (r *replay) next(h *hook) *playback {
	p := &playback{replay: r, name: h.Name, wall: r.record.Time.UnixNano(), started: time.Now()}
	for _, exact := range []bool{true, false} {
		for i, run := range r.record.Runs {
			if r.used[i] || run.Hook.Name != h.Name || exact && run.Hook != h.ID() {
				continue
			}
			r.used[i], p.Run, p.found = true, run, true
			p.Calls = slices.Clone(run.Calls)
			if i < len(r.record.Outcome.Hooks) {
				p.result = r.record.Outcome.Hooks[i]
			}
			return p
		}
	}
	return p
}

// playback hands out one recorded run, piece by piece.
type playback struct {
	Run
	replay *replay
	name   string
	found  bool
	result abi.HookResult
	// Past the end of the tape, time goes on from the last readings.
	wall, monotonic int64
	started         time.Time
}

func (p *playback) diverge(format string, args ...any) error {
	err := fmt.Errorf("hook %q "+format, append([]any{p.name}, args...)...)
	if p.replay.diverged == "" {
		p.replay.diverged = err.Error()
	}
	return err
}

func (p *playback) reply(call abi.Call) abi.Reply {
	// The record's calls are masked, and so this one must be to equal any.
	maskCall(mask.Masker{}, &call)
	wanted, _ := plainjson.Marshal(call)
	for i, exchange := range p.Calls {
		if recorded, _ := plainjson.Marshal(exchange.Call); plainjson.Same(recorded, wanted) {
			p.Calls = slices.Delete(p.Calls, i, i+1)
			if exchange.Reply.Error != "" {
				return exchange.Reply
			}
			return newReply(exchange.Reply.OK, nil)
		}
	}
	return newReply(nil, p.diverge("made a %s call that is not in the record", call.Op))
}

func (p *playback) clock(monotonic bool, origin time.Duration) int64 {
	readings, last := &p.Clock, &p.wall
	if monotonic {
		readings, last = &p.Monotonic, &p.monotonic
		*last = max(*last, int64(origin))
	}
	if len(*readings) == 0 {
		return *last + int64(time.Since(p.started))
	}
	*last, *readings = (*readings)[0], (*readings)[1:]
	return *last
}

// funcVerdict repeats what a hook outside the sandbox said, since running it could have effects.
func (p *playback) funcVerdict() (abi.Verdict, error) {
	switch {
	case !p.found:
		return abi.Verdict{}, p.diverge("is not sandboxed, so a replay cannot run it")
	case p.result.Failure != "":
		return abi.Verdict{}, &sandbox.Error{Kind: p.result.Failure, Message: "as recorded"}
	}
	return p.Verdict, nil
}

// runReplica runs the guest as it was initialised in the recorded process, since that seeded
// its own generator and hash tables.
func (c *call) runReplica() (abi.Verdict, error) {
	h, seed := c.hook, c.past.InitSeed
	h.replicaLock.Lock()
	defer h.replicaLock.Unlock()
	if h.replica == nil || !bytes.Equal(h.replicaSeed, seed) {
		spec := h.spec
		spec.Key += fmt.Sprintf(" %x", seed)
		spec.Init = func() sandbox.Host { return newInitHost(h.config, h.self, seed, h.scheduler) }
		replica, err := h.sandbox.Start(c.evaluation.ctx, spec)
		if err != nil {
			return abi.Verdict{}, &sandbox.Error{Kind: abi.FailLoad, Message: err.Error()}
		}
		if h.replica != nil {
			h.replica.Close()
		}
		h.replica, h.replicaSeed = replica, seed
	}
	return c.runGuest(h.replica)
}
