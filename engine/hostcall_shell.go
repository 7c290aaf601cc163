package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const (
	// fuelPerWork makes a unit of fuel last about as long in the analysis as in a guest.
	fuelPerWork = 4
	// leastShellMemory is what the analysis may use for a hook whose own limit is lower.
	leastShellMemory = 16 << 20
)

// shellOfEvent is the request that the SDKs send for the event's own command. It skips the decoder.
const shellOfEvent = `{"op":"shell"}`

// analysis is an answer to [abi.OpShell] that no limit of a hook has cut short.
type analysis struct {
	reply []byte
	cost  shell.Cost
}

// shellState is what an evaluation keeps for [abi.OpShell].
type shellState struct {
	// raw is the event that event and own were made from. A rewrite replaces it.
	raw   []byte
	event *guest.Event
	own   analysis
	// spent is the fuel for the call at hand.
	spent int
}

// shell depends only on the event and the call, so it is not recorded: a replay works it out again.
// A hook pays for it, and is held to its own limits, whether or not another hook has asked before.
func (c *call) shell(ctx context.Context, deadline time.Time, call abi.Call) ([]byte, time.Duration) {
	state, raw := &c.evaluation.shell, c.evaluation.event.raw
	if len(state.raw) != len(raw) || &state.raw[0] != &raw[0] {
		*state = shellState{raw: raw, event: guest.NewEvent(string(raw))}
	}
	if call.Command != nil {
		*call.Command = c.hook.unescape(*call.Command)
	}
	ofEvent := call.Command == nil && call.Shell == ""
	result, m := state.own, shellMeter{call: c, ctx: ctx, deadline: deadline}
	if !ofEvent || result.reply == nil {
		result = analyse(call, state.event, m.report)
		if ofEvent && m.err == nil {
			state.own = result
		}
	}
	c.room.outside -= m.held
	if err := c.checkShellCost(result.cost); err != nil {
		// Where it stopped depends on who asked first, so the price is that of the limit.
		result.reply, result.cost.Work = encodeReply(newReply(nil, err)), int(c.shellMemory())
	}
	c.evaluation.shell.spent = int(min(int64(result.cost.Work)*fuelPerWork, c.hook.Fuel+1, 1<<30))
	return c.hook.escapeJSON(result.reply), m.waited
}

// Spent implements sandbox.Spender.
func (c *call) Spent() int {
	spent := c.evaluation.shell.spent
	c.evaluation.shell.spent = 0
	return spent
}

// briefShellReply serves a warm-up, which pays no fuel, and so gets only a short analysis.
func briefShellReply(event []byte, call abi.Call) []byte {
	refuse := func(shell.Cost) error { return errors.New("the command is too long for a warm-up") }
	return analyse(call, guest.NewEvent(string(event)), refuse).reply
}

func analyse(call abi.Call, event *guest.Event, meter shell.Meter) analysis {
	if call.Command != nil && len(*call.Command) > MaxEventBytes {
		err := fmt.Errorf("the command is over the limit of %d MiB", MaxEventBytes>>20)
		return analysis{reply: encodeReply(newReply(nil, err))}
	}
	programs, cost, err := shell.Answer(call, event, meter)
	if err != nil {
		err = errors.New(clip.Start(err.Error(), 256))
	}
	return analysis{encodeReply(newReply(programs, err)), cost}
}

func (c *call) shellMemory() int64 { return min(max(c.hook.Memory, leastShellMemory), 1<<30) }

func (c *call) checkShellCost(cost shell.Cost) error {
	if limit := c.shellMemory(); int64(cost.Memory) > limit {
		return fmt.Errorf("its analysis needs more than the hook's memory of %d MiB", limit>>20)
	}
	return nil
}

// shellMeter holds a long analysis to the hook's limits, and to the scheduler's.
type shellMeter struct {
	call     *call
	ctx      context.Context
	deadline time.Time
	waited   time.Duration
	// work and held are what the scheduler knows of.
	work int
	held int64
	err  error
}

func (m *shellMeter) report(cost shell.Cost) error {
	m.err = m.check(cost)
	return m.err
}

// check leaves it to the sandbox to fail a call that is out of fuel or time, once it has the reply.
func (m *shellMeter) check(cost shell.Cost) error {
	c := m.call
	if err := errors.Join(c.checkShellCost(cost), m.ctx.Err()); err != nil {
		return err
	}
	if int64(cost.Work)*fuelPerWork > c.hook.Fuel || time.Now().After(m.deadline.Add(m.waited)) {
		return errors.New("its analysis went past the hook's fuel or timeout")
	}
	c.room.outside += int64(cost.Memory) - m.held
	waited, err := c.Yield(m.ctx, c.fuel+int64(cost.Work-m.work)*fuelPerWork)
	m.work = cost.Work
	m.held = int64(cost.Memory)
	m.waited += waited
	return err
}
