package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/lock"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/store"
)

// maxStale is how old a replica's view of the database may be. One that cannot renew its view
// refuses every event, since the policy that it knows may have been replaced.
const maxStale = 750 * time.Millisecond

// awaitReplicas returns once every replica knows of the changes that are committed now. It needs
// no word from them: a view that was read before those changes has expired by then.
func awaitReplicas(ctx context.Context) error {
	if !wait.Sleep(ctx, maxStale) {
		return fmt.Errorf("the change is stored, but a replica may not have it yet: %w", ctx.Err())
	}
	return nil
}

const (
	pollEvery = 100 * time.Millisecond
	// syncTime is how long a request waits for a database that neither answers nor refuses.
	syncTime = 5 * time.Second
)

// follower is what this replica knows of the tenants.
type follower struct {
	syncing lock.Lock
	started time.Time
	// synced is when the last successful read of the database began, as the time since started.
	synced atomic.Int64

	mu sync.RWMutex
	// clock is the greatest of versions, which has that of every tenant, removed ones too.
	clock    int64
	versions map[string]int64
	tenants  map[string]*tenant
	tokens   map[string]caller // by hash
}

func (f *follower) init() {
	f.syncing, f.started = lock.New(), time.Now().Add(-time.Hour)
	f.versions, f.tenants, f.tokens = map[string]int64{}, map[string]*tenant{}, map[string]caller{}
}

func (f *follower) now() int64 { return int64(time.Since(f.started)) }

// version is the latest of a tenant's that this replica has heard of.
func (f *follower) version(id string) int64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.versions[id]
}

// sync returns once this replica knows of every change that is older than age.
func (s *Server) sync(ctx context.Context, age time.Duration) error {
	f := &s.follower
	wanted := f.now() - int64(age)
	if f.synced.Load() >= wanted {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncTime)
	defer cancel()
	if err := f.syncing.Acquire(ctx); err != nil {
		return fmt.Errorf("waiting for the database: %w", err)
	}
	defer f.syncing.Release()
	if f.synced.Load() >= wanted {
		return nil
	}
	began := f.now()
	changed, err := s.store.TenantVersions(ctx, f.clock)
	if err != nil {
		return err
	}
	if len(changed) > 0 {
		s.noteChanges(changed)
	}
	f.synced.Store(began)
	return nil
}

func (s *Server) noteChanges(changed map[string]int64) {
	f := &s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, version := range changed {
		f.versions[id] = version
		f.clock = max(f.clock, version)
		if t := f.tenants[id]; t != nil {
			f.forgetTokens(t)
			// This cannot wait for its next event: its observers are running, and it may have been removed.
			s.refreshSoon(t)
		}
	}
}

// forgetTokens needs f.mu.
func (f *follower) forgetTokens(t *tenant) {
	for _, hash := range t.tokens {
		delete(f.tokens, hash)
	}
	t.tokens = nil
}

func (s *Server) tenant(id string) *tenant {
	f := &s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tenants[id] == nil {
		f.tenants[id] = s.newTenant(id)
	}
	return f.tenants[id]
}

func (s *Server) loadedTenants() []*tenant {
	s.follower.mu.RLock()
	defer s.follower.mu.RUnlock()
	return slices.Collect(maps.Values(s.follower.tenants))
}

// forget drops a tenant that has been removed.
func (s *Server) forget(t *tenant) {
	s.follower.mu.Lock()
	t.removed.Store(true)
	s.follower.forgetTokens(t)
	delete(s.follower.tenants, t.id)
	s.follower.mu.Unlock()
	if p := t.policy.Load(); p != nil {
		s.metrics.forget(p.name)
	}
	t.unload()
}

// refreshSoon brings a tenant up to date in the background, and sets its observers to work.
func (s *Server) refreshSoon(t *tenant) {
	if s.life.Err() != nil {
		return
	}
	running := t.refreshing.Swap(true)
	if running {
		return
	}
	s.jobs.Go(func() {
		for !running {
			version := s.follower.version(t.id)
			p, err := t.acquire(s.life)
			if err == nil {
				p.engine.Wake()
				p.Release()
			} else if !errors.Is(err, errNoToken) && s.life.Err() == nil {
				s.logFault("cannot load a tenant", err)
			}
			t.refreshing.Store(false)
			if s.follower.version(t.id) == version {
				return
			}
			running = t.refreshing.Swap(true)
		}
	})
}

// wakeObservers finds the events that an earlier process, or a replica that died, left waiting.
func (s *Server) wakeObservers(ctx context.Context) error {
	ids, err := s.store.TenantsWaiting(ctx)
	for _, id := range ids {
		s.refreshSoon(s.tenant(id))
	}
	return err
}

// storeActivity adds this replica's counts to the tenants' usage.
func (s *Server) storeActivity(ctx context.Context) error {
	tenants := s.loadedTenants()
	counts := map[string]store.Activity{}
	for _, t := range tenants {
		if count := t.takeActivity(); count != (store.Activity{}) {
			counts[t.id] = count
		}
	}
	if len(counts) == 0 {
		return nil
	}
	err := s.store.AddActivity(ctx, counts)
	if err != nil {
		for _, t := range tenants {
			t.count(counts[t.id])
		}
	}
	return err
}
