package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
)

const (
	// warmUpFuel bounds all the calls of a warm-up together, and largeFuel one on the large event.
	warmUpFuel, largeFuel = 1_000_000_000, 100_000_000
	// warmUpRounds is how many snapshots are tried, in search of one that is not about to collect garbage.
	warmUpRounds = 4
	// fuelNoise is what an allocator may add to a call now and then. A collection takes far more.
	fuelNoise = 20_000
	// hashKeyBytes is the randomness that Rust draws for its first hash table, which no answer depends on.
	hashKeyBytes = 16
	// Go reads the date in a garbage collection, and the monotonic clock more often than this.
	collectionTicks = 8
)

// A warm-up reads no real clock, so it ends in the same state on every machine. Its answers are
// checked on another date, which shows up a guest that keeps the time.
var (
	warmingDate  = time.Date(2001, time.January, 7, 3, 0, 0, 0, time.UTC)
	checkingDate = time.Date(2037, time.July, 17, 14, 30, 0, 0, time.UTC)
)

// WarmUp is what came of giving a hook made-up events before its snapshot.
type WarmUp struct {
	// On says that the hook is set to warm up. Otherwise the rest is what a warm-up would do.
	On bool `json:"on"`
	// Dropped says why calls start from the snapshot that has seen no event.
	Dropped string `json:"dropped,omitempty"`
	// ColdFuel and WarmFuel are the mean for a made-up event, without the warm-up and with it.
	ColdFuel int64 `json:"cold_fuel,omitempty"`
	WarmFuel int64 `json:"warm_fuel,omitempty"`
}

// Gains reports whether the warm-up saves a third of a call's fuel, and enough to notice.
func (w WarmUp) Gains() bool {
	return w.Dropped == "" && w.ColdFuel-w.WarmFuel > max(w.ColdFuel/3, fuelNoise/4)
}

// WarmUp reports on a hook's warm-up. If the hook is not set to have one, it is tried on a copy. It
// returns false for a hook that runs no module, or whose entry or manifest turns warm-up off.
func (e *Engine) WarmUp(ctx context.Context, id HookID) (WarmUp, bool) {
	at := slices.IndexFunc(e.hooks, func(h *hook) bool { return h.ID() == id && h.program != nil })
	if at < 0 {
		return WarmUp{}, false
	}
	h := e.hooks[at]
	program, on := h.program, h.spec.WarmUp != nil
	if !on {
		if h.WarmUp != nil {
			return WarmUp{}, false
		}
		var err error
		program, err = h.sandbox.Start(ctx, h.withWarmUp(h.spec))
		if err != nil {
			return WarmUp{Dropped: err.Error()}, true
		}
		defer program.Close()
	}
	result := program.InitHost().(*initHost).warmUp
	result.On = on
	return result, true
}

// settleWarmUp leaves WarmUp nil only for a hook that nobody has decided for.
func (h *hook) settleWarmUp() {
	h.WarmUp = cmp.Or(h.WarmUp, h.manifest.WarmUp)
	if h.WarmUp == nil && h.kind == string(sandbox.Extism) {
		h.WarmUp = new(true)
	}
	if h.WarmUp != nil && *h.WarmUp {
		h.spec = h.withWarmUp(h.spec)
	}
}

// withWarmUp adds a warm-up to spec, whose key already has the events and the matcher.
func (h *hook) withWarmUp(spec sandbox.Spec) sandbox.Spec {
	spec.Key += " warm"
	spec.WarmUp = func(ctx context.Context, guest *sandbox.Rehearsal, host sandbox.Host) (bool, error) {
		w := warming{hook: h, guest: guest, init: host.(*initHost), fuel: warmUpFuel, started: time.Now()}
		calls := callsFor(h.Matcher, &h.filter)
		result, err := w.run(ctx, madeUpEvents(h.Events, calls, 1), madeUpEvents(h.Events, calls, 2))
		if failureKind(err) == abi.FailCanceled {
			return false, err // a busy moment must not decide which snapshot a hook has
		}
		if err != nil {
			result = WarmUp{Dropped: err.Error()}
		}
		w.init.warmUp = result
		return err == nil, nil
	}
	return spec
}

// warming is one warm-up under way.
type warming struct {
	hook    *hook
	guest   *sandbox.Rehearsal
	init    *initHost
	started time.Time
	// fuel is what is left.
	fuel int64
}

// sample is what a guest did with a made-up event.
type sample struct {
	event, verdict []byte
	fuel           int64
	asked
}

// asked counts a call's bytes of randomness, and its readings of the date and of the monotonic clock.
type asked struct{ randomBytes, dates, ticks int }

// run feeds events to the guest, takes a snapshot, and checks it with probes, which are the same
// events from another user. An error says why the warm-up is dropped.
func (w *warming) run(ctx context.Context, events, probes [][]byte) (WarmUp, error) {
	if len(events) == 0 {
		return WarmUp{}, errors.New("no made-up event fits its matcher")
	}
	cold, err := w.tryEach(ctx, probes)
	if err != nil {
		return WarmUp{}, err
	}
	// This check comes first, since the blank events overwrite what a guest has kept.
	if err := w.checkInARow(ctx, cold); err != nil {
		return WarmUp{}, err
	}
	blanks, err := w.accepted(ctx, blanked(events))
	if err != nil {
		return WarmUp{}, err
	}
	// A hook with a small buffer or a low limit is checked on small events alone.
	large, err := w.give(ctx, enlarged(probes[len(probes)-1]), false)
	w.guest.Undo()
	switch {
	case err == nil:
		cold = append(cold, large)
	case failureKind(err) == abi.FailCanceled:
		return WarmUp{}, err
	}

	warm, err := w.feed(ctx, events, blanks, cold)
	if err != nil {
		return WarmUp{}, err
	}
	for i := range cold {
		if err := compareSamples(cold[i], warm[i]); err != nil {
			return WarmUp{}, err
		}
	}
	if err := w.checkInARow(ctx, cold[:len(events)]); err != nil {
		return WarmUp{}, err
	}
	result := WarmUp{ColdFuel: meanFuel(cold[:len(events)]), WarmFuel: meanFuel(warm[:len(events)])}
	if dearer(result.WarmFuel, result.ColdFuel) {
		return WarmUp{}, fmt.Errorf("it uses more fuel after one: %d, from %d", result.WarmFuel, result.ColdFuel)
	}
	return result, nil
}

// checkInARow repeats samples with no clean state between them, which shows up what a guest counts or keeps.
func (w *warming) checkInARow(ctx context.Context, cold []sample) error {
	for _, before := range cold {
		again, err := w.give(ctx, before.event, false)
		if err := cmp.Or(err, compareSamples(before, again)); err != nil {
			return err
		}
	}
	return nil
}

// accepted returns the events that the guest takes without failing, and undoes them.
func (w *warming) accepted(ctx context.Context, events [][]byte) (taken [][]byte, _ error) {
	for _, event := range events {
		switch _, err := w.give(ctx, event, false); {
		case err == nil:
			taken = append(taken, event)
		case failureKind(err) == abi.FailCanceled:
			return nil, err
		default:
			w.guest.Undo()
		}
	}
	w.guest.Undo()
	return taken, nil
}

// feed leaves the guest at a warm snapshot, and returns what it does from there with the events of
// cold. A snapshot just short of a garbage collection would collect in every call, so if one is dear,
// feed goes on for a few events and takes another.
func (w *warming) feed(ctx context.Context, events, blanks [][]byte, cold []sample) (best []sample, err error) {
	probes, least := make([][]byte, len(cold)), make([]int64, len(cold))
	for i := range cold {
		probes[i], least[i] = cold[i].event, cold[i].fuel
	}
	more := events[max(0, len(events)-3):]
	if len(cold) > len(events) {
		more = slices.Insert(slices.Clone(more), 0, enlarged(more[0])) // for its garbage
	}
	var chosen sandbox.Saved
	for round := range warmUpRounds {
		for i, event := range slices.Concat(events, blanks) {
			fed, err := w.give(ctx, event, true)
			if err != nil {
				return nil, err
			}
			if round == 0 && i < len(events) {
				least[i] = min(least[i], fed.fuel)
			}
		}
		saved := w.guest.Save()
		warm, err := w.tryEach(ctx, probes)
		if err != nil {
			return nil, err
		}
		if best == nil || meanFuel(warm) < meanFuel(best) {
			best, chosen = warm, saved
		}
		if !collects(warm, least) {
			break
		}
		events = more
	}
	w.guest.Load(chosen)
	return best, nil
}

// tryEach gives each event to the guest as a real call would find it.
func (w *warming) tryEach(ctx context.Context, events [][]byte) ([]sample, error) {
	samples := make([]sample, len(events))
	for i, event := range events {
		var err error
		samples[i], err = w.give(ctx, event, false)
		if err != nil {
			return nil, err
		}
		w.guest.Undo()
	}
	return samples, nil
}

// give makes one call. kept says that what it leaves goes into the snapshot.
func (w *warming) give(ctx context.Context, event []byte, kept bool) (sample, error) {
	if time.Since(w.started) > max(w.hook.Timeout, DefaultTimeout) {
		return sample{}, errors.New("the made-up events took too long")
	}
	host := &warmHost{guestSlices: guestSlices{scheduler: w.init.scheduler}, init: w.init, event: event}
	host.maySleep = w.hook.Timeout/2 - w.init.elapsed
	if kept {
		host.date, host.elapsed, host.random = warmingDate, &w.init.elapsed, &w.init.random
	} else {
		host.date, host.elapsed, host.random = checkingDate, new(w.hook.Timeout), &generator{seed: make([]byte, 32)}
	}
	fuel := w.fuel
	if len(event) > smallEvent {
		fuel = min(fuel, largeFuel)
	}
	result, err := w.guest.Call(ctx, w.hook.guestInput(event), host, max(fuel, 1))
	w.fuel -= result.Fuel
	w.started = w.started.Add(host.waited)
	switch {
	case host.tooLarge:
		return sample{}, errors.New("a made-up event needs more memory than a call can have")
	case host.refused != nil:
		return sample{}, canceled(host.refused)
	case err == nil:
		_, err = w.hook.guestVerdict(routed(event), result.Verdict)
	}
	if err := cmp.Or(host.forbidden, err); err != nil {
		return sample{}, fmt.Errorf("on a made-up %s: %w", describeEvent(event), err)
	}
	return sample{event, result.Verdict, result.Fuel, host.asked}, nil
}

func compareSamples(cold, warm sample) error {
	switch seed := cold.randomBytes - warm.randomBytes; {
	case !bytes.Equal(cold.verdict, warm.verdict):
		return fmt.Errorf("it changed the answer to a made-up %s: the hook keeps something from one event to the next",
			describeEvent(cold.event))
	case seed > 0 && seed != hashKeyBytes:
		return errors.New("the hook seeds a generator at first use, which would then give every call the same numbers")
	case cold.dates > warm.dates && cold.ticks-warm.ticks < collectionTicks:
		return errors.New("the hook reads the date at first use, and would then keep a made-up one")
	}
	return nil
}

// collects reports whether some call costs much more from the snapshot than it has been seen to.
func collects(warm []sample, least []int64) bool {
	for i := range warm {
		if dearer(warm[i].fuel, least[i]) {
			return true
		}
	}
	return false
}

func dearer(fuel, than int64) bool { return fuel > than+max(than/4, fuelNoise) }

func meanFuel(samples []sample) (sum int64) {
	for _, t := range samples {
		sum += t.fuel
	}
	return sum / int64(len(samples))
}

// warmHost is the world of a made-up event. Nothing real is in it, and nothing leaves it.
type warmHost struct {
	guestSlices
	init     *initHost
	event    []byte
	date     time.Time
	elapsed  *time.Duration
	maySleep time.Duration
	random   *generator
	asked
	// waited is the time spent in line for the processor.
	waited time.Duration
	// forbidden is the first thing that the guest did and a warm-up must not.
	forbidden error
}

func (h *warmHost) Call(ctx context.Context, deadline time.Time, request []byte) ([]byte, time.Duration) {
	call, err := decodeCall(request)
	if err != nil || call.Op == abi.OpConfig || call.Op == abi.OpSelf || call.Op == abi.OpLog {
		return h.init.Call(ctx, deadline, request)
	}
	if call.Op == abi.OpShell {
		return briefShellReply(h.event, call), 0
	}
	// Also a read is refused: a real reply must not enter a snapshot, and the guest may keep a made-up one.
	h.forbidden = cmp.Or(h.forbidden, fmt.Errorf("made the host call %.32q, which was not carried out", call.Op))
	return encodeReply(newReply(nil, errors.New("this event is made up, for a warm-up"))), 0
}

func (h *warmHost) Begin(ctx context.Context, instance sandbox.Sized) (time.Duration, error) {
	waited, err := h.guestSlices.Begin(ctx, instance)
	h.waited += waited
	return waited, err
}

// Yield ends a call that is known to be of no use, which may be retrying what was refused.
func (h *warmHost) Yield(ctx context.Context, fuel int64) (time.Duration, error) {
	if h.forbidden != nil {
		return 0, &sandbox.Error{Kind: abi.FailError, Message: h.forbidden.Error()}
	}
	waited, err := h.guestSlices.Yield(ctx, fuel)
	h.waited += waited
	return waited, err
}

func (h *warmHost) Clock(monotonic bool) int64 {
	if monotonic {
		h.ticks++
		*h.elapsed += clockTick
		return int64(*h.elapsed)
	}
	h.dates++
	return h.date.UnixNano()
}

func (h *warmHost) Random(p []byte) {
	h.randomBytes += len(p)
	h.random.read(p)
}

// Sleep only moves the clock, which must not pass the point at which a real call's starts.
func (h *warmHost) Sleep(_ context.Context, d time.Duration) {
	*h.elapsed += d
	h.maySleep -= d
	if h.maySleep <= 0 {
		h.forbidden = cmp.Or(h.forbidden, errors.New("slept for too long"))
	}
}
