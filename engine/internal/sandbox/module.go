package sandbox

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/engine/internal/memory"
	"github.com/wasmhooks/wasmhooks/internal/base/lock"
)

// moduleKey tells modules apart. The same bytes can run as a command and as a plug-in.
type moduleKey struct {
	digest string
	plugin bool
}

// module is the code of one digest, and the instances that its programs share.
type module struct {
	runtime *Runtime
	key     moduleKey
	facts   *facts
	loading lock.Lock

	mu sync.Mutex
	// code is nil until it is needed, and after an eviction. It stays while busy is above zero.
	code *code
	// base is the first snapshot that was taken. Later ones keep only the pages that differ.
	base     *memory.Snapshot
	programs map[programKey]*Program
	idle     []*instance // the longest idle first
	busy     int
	lastUsed time.Duration
	heat     heat
	retired  bool
}

// Taking over another program's instance costs the pages in which their snapshots differ, and
// another owner's costs all pages. A new instance costs about this many takeovers, and megabytes.
const takeoversPerInstance = 16

var maxIdle = sync.OnceValue(func() int { return max(16, 2*runtime.GOMAXPROCS(0)) })

// take removes the best idle instance for a call of p, or returns nil if it should get a new one.
// It needs the lock.
func (m *module) take(p *Program, owner Owner) *instance {
	at := -1
	for i, in := range slices.Backward(m.idle) {
		if in.readyFor(p.state, owner) {
			at = i
			break
		}
		// Tables and segments cannot be scrubbed, so code that can change them keeps to one owner.
		if !in.state.tainted && (in.owner == owner || !m.code.Taints) {
			at = i
		}
	}
	if at < 0 {
		return nil
	}
	in := m.idle[at]
	if !in.readyFor(p.state, owner) {
		p.borrowed++
		if p.borrowed > takeoversPerInstance && len(m.idle)+m.busy <= maxIdle() &&
			m.runtime.used.Load() < m.runtime.budget/2 {
			p.borrowed = 0
			return nil
		}
	}
	m.idle = slices.Delete(m.idle, at, at+1)
	return in
}

// instance returns the module's code, and in or else a new instance.
func (m *module) instance(
	ctx context.Context, in *instance, source Source, wasm []byte, limit int64,
) (*code, *instance, error) {
	if err := m.loading.Acquire(ctx); err != nil {
		return nil, in, canceled(err)
	}
	m.mu.Lock()
	c := m.code
	m.mu.Unlock()
	if c == nil {
		defer m.loading.Release()
		c, in, err := m.load(ctx, source, wasm, limit)
		if err != nil {
			return nil, nil, err
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.code = c
		m.runtime.used.Add(c.footprint())
		return c, in, nil
	}
	m.loading.Release()
	if in != nil {
		return c, in, nil
	}
	in, err := m.instantiate(ctx, c, limit)
	return c, in, unprepared(err)
}

// release ends a use of the module, and keeps in for the next one unless it is nil.
func (m *module) release(in *instance) {
	var grown int64
	if in != nil {
		grown = in.footprint() - in.accounted
		if grown != 0 {
			in.accounted += grown
			m.runtime.used.Add(grown)
		}
	}
	m.mu.Lock()
	m.busy--
	if in != nil {
		m.idle = append(m.idle, in)
	}
	if m.retired {
		m.unload()
	}
	m.shed(maxIdle())
	m.mu.Unlock()
	if m.runtime.used.Load() > m.runtime.budget {
		m.runtime.trim(m)
	}
}

// drop closes an instance that is not idle. in may be nil.
func (m *module) drop(in *instance) {
	if in != nil {
		m.runtime.used.Add(-in.accounted)
		in.close()
	}
}

// shed closes idle instances until keep are left. It needs the lock.
func (m *module) shed(keep int) {
	for len(m.idle) > keep {
		m.drop(m.idle[0])
		m.idle = slices.Delete(m.idle, 0, 1)
	}
}

// footprint is what the module's programs share, apart from instances. It needs the lock.
func (m *module) footprint() (bytes int64) {
	if m.code != nil {
		bytes = m.code.footprint()
	}
	if m.base != nil {
		bytes += heapFactor * m.base.Footprint()
	}
	return bytes
}

// unload frees all that the module holds, unless it is in use. It needs the lock.
func (m *module) unload() {
	if m.busy > 0 || m.code == nil {
		return
	}
	m.shed(0)
	for _, p := range m.programs {
		p.setState(nil)
	}
	freed := m.footprint()
	m.code.close()
	m.code, m.base = nil, nil
	m.runtime.discard(freed)
}

// retire forgets a module, and frees it once its calls have finished. It needs r.mu.
func (r *Runtime) retire(m *module) {
	delete(r.modules, m.key)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retired = true
	m.unload()
}
