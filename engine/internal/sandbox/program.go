package sandbox

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/lock"
)

// Program is a module initialised for one hook. It is safe for concurrent use.
type Program struct {
	module   *module
	key      programKey
	how      convention
	keep     bool
	starting lock.Lock
	// resting is the footprint of an instance after the last call.
	resting atomic.Int64

	// The module's lock guards the rest.
	opens  int
	source Source
	init   func() Host
	warmUp WarmUp
	// state is nil until the program is initialised, and after an eviction.
	state    *state
	initHost Host
	lastUsed time.Duration
	heat     heat
	// borrowed counts the calls that took over another program's instance.
	borrowed int
}

type programKey struct {
	function, key, tenant string
	limits                Limits
}

func closed() error { return cannotLoad("the hook has been closed") }

// open finds or adds the program for spec, and says whether it has been initialised before.
func (r *Runtime) open(f *facts, how convention, spec Spec) (p *Program, ready bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, false, closed()
	}
	id := moduleKey{f.Digest, how.kind == Extism}
	m := r.modules[id]
	if m == nil {
		m = &module{runtime: r, key: id, facts: f, loading: lock.New(), programs: map[programKey]*Program{}}
		r.modules[id] = m
	}
	r.unused = slices.DeleteFunc(r.unused, func(other *module) bool { return other == m })
	m.mu.Lock()
	defer m.mu.Unlock()
	key := programKey{how.entry, spec.Key, spec.Owner.Tenant, spec.Limits}
	p = m.programs[key]
	if p == nil {
		p = &Program{module: m, key: key, how: how, keep: spec.Keep, starting: lock.New()}
		m.programs[key] = p
	}
	// The newest spec is the likeliest to stay valid.
	p.opens++
	p.source = spec.Source
	p.init = spec.Init
	p.warmUp = spec.WarmUp
	return p, p.initHost != nil, nil
}

// unusedModules is how many modules stay compiled without a program, in case one comes back.
const unusedModules = 2

// Close gives up one use of the program. Calls in flight finish.
func (p *Program) Close() {
	m, r := p.module, p.module.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	m.mu.Lock()
	p.opens--
	if p.opens == 0 {
		p.setState(nil)
		delete(m.programs, p.key)
		m.shed(len(m.programs) + 1)
	}
	unused, loaded := p.opens == 0 && len(m.programs) == 0 && !m.retired, m.code != nil
	m.mu.Unlock()
	switch {
	case unused && !loaded:
		r.retire(m)
	case unused:
		r.unused = append(r.unused, m)
		if len(r.unused) > unusedModules {
			r.retire(r.unused[0])
			r.unused = slices.Delete(r.unused, 0, 1)
		}
	}
}

// InitHost returns the Host that the current snapshot was initialised with.
func (p *Program) InitHost() Host {
	p.module.mu.Lock()
	defer p.module.mu.Unlock()
	return p.initHost
}

// Footprint is about the memory that a call on a small event holds.
func (p *Program) Footprint() int64 { return p.resting.Load() }

// setState needs the module's lock.
func (p *Program) setState(s *state) {
	if p.state != nil {
		p.module.runtime.discard(p.state.footprint())
	}
	p.state = s
	if s != nil {
		p.module.runtime.used.Add(s.footprint())
	}
}

// Call gives the guest one event, starting from the program's snapshot. An error is an [*Error].
// A cancelled ctx ends the call with its time slice.
func (p *Program) Call(ctx context.Context, owner Owner, event []byte, host Host) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, canceled(err)
	}
	in, err := p.acquire(ctx, now(), nil, owner, host)
	if err != nil {
		return Result{}, err
	}
	clean := false
	defer func() {
		if !clean {
			p.module.drop(in)
			in = nil
		}
		p.module.release(in)
	}()
	if err := beginSlice(ctx, host, in); err != nil {
		clean = true
		return Result{}, err
	}
	result, failed := in.begin(ctx, host, p.key.limits, in.lastUsed).handle(&p.how, event)
	in.cleaning = cleaning{ctx, host, result.Fuel}
	clean = !in.tainted() && in.restore() == nil
	in.cleaning = cleaning{}
	// Storing an equal value would still take the cache line from other processors.
	if clean && p.resting.Load() != in.footprint() {
		p.resting.Store(in.footprint())
	}
	if failed != nil {
		return result, failed
	}
	return result, nil
}

// acquire returns an instance that holds the program's state, for the module to release. Its
// lastUsed is when it became ready, so that loading does not count toward a call's timeout.
func (p *Program) acquire(
	ctx context.Context, at time.Duration, wasm []byte, owner Owner, host Host,
) (*instance, error) {
	m := p.module
	m.mu.Lock()
	if p.opens <= 0 || m.retired {
		m.mu.Unlock()
		return nil, closed()
	}
	m.busy++
	p.lastUsed, m.lastUsed = at, at
	p.heat.uses++
	m.heat.uses++
	in := m.take(p, owner)
	ready := in != nil && in.readyFor(p.state, owner)
	slow := m.code == nil || p.state == nil || p.state.tainted
	m.mu.Unlock()
	if !ready {
		if slow {
			endSlice(host, 0)
			host = nil
		}
		var err error
		in, err = p.prepare(ctx, in, wasm, owner, host)
		if err != nil {
			m.drop(in)
			m.release(nil)
			return nil, err
		}
		at = now()
	}
	in.lastUsed, in.quota.Limit = at, p.key.limits.Memory
	return in, nil
}

// prepare makes whatever is missing of code, instance and state. in may be nil, and is returned
// also with an error. caller is nil unless it holds a time slice.
func (p *Program) prepare(ctx context.Context, in *instance, wasm []byte, owner Owner, caller Host) (*instance, error) {
	m, limits := p.module, p.key.limits
	m.mu.Lock()
	source, init, warmUp := p.source, p.init, p.warmUp
	mayResume := p.keep && p.state == nil
	m.mu.Unlock()
	var kept []byte
	if mayResume { // before the code, which another program may be loading
		kept, _ = m.runtime.cache.Read(p.stateEntry())
	}
	c, in, err := m.instance(ctx, in, source, wasm, limits.Memory)
	if err != nil {
		return in, err
	}
	in.quota.Limit = limits.Memory

	if err := p.starting.Acquire(ctx); err != nil {
		return in, canceled(err)
	}
	m.mu.Lock()
	s, like := p.state, m.base
	m.mu.Unlock()
	if s != nil {
		p.starting.Release()
	} else {
		defer p.starting.Release()
	}
	if s != nil && !s.tainted {
		in.cleaning = cleaning{ctx: ctx, host: caller}
		err := in.load(s, owner)
		in.cleaning = cleaning{}
		return in, unprepared(err)
	}

	host := init()
	if resumed := decodeState(kept, c.initial, host); resumed != nil {
		if err := in.load(resumed, owner); err != nil {
			return in, unprepared(err)
		}
		p.publish(in, host)
		return in, nil
	}
	if err := in.load(c.initial, owner); err != nil {
		return in, unprepared(err)
	}
	if err := in.initialiseScheduled(ctx, p.how, host, limits); err != nil {
		return in, err
	}
	if s != nil {
		// Its tables are now as they were in the first instance. The rest comes from the snapshot.
		if err := in.restore(); err != nil {
			return in, unprepared(err)
		}
		return in, unprepared(in.load(s, owner))
	}
	_, err = in.capture(like)
	if err != nil {
		return in, unprepared(err)
	}
	if warmUp != nil {
		in, err = p.warm(ctx, warmUp, c, in, like, host)
		if err != nil {
			return in, err
		}
	}
	if p.keep {
		p.keepState(in.state, c.initial, host)
	}
	p.publish(in, host)
	return in, nil
}

// publish makes the state that in holds the program's.
func (p *Program) publish(in *instance, host Host) {
	m, s := p.module, in.state
	p.resting.Store(in.Footprint())
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.opens > 0 {
		p.setState(s)
	}
	p.initHost = host
	if m.base == nil {
		m.base = s.memory
		m.runtime.used.Add(heapFactor * m.base.Footprint())
	}
}

func unprepared(err error) error {
	if err == nil {
		return nil
	}
	return cannotLoad("the module cannot be instantiated: %s", quote(err.Error()))
}
