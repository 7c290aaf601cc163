package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/inuse"
	"github.com/wasmhooks/wasmhooks/internal/base/lock"
	"github.com/wasmhooks/wasmhooks/store"
)

// retryLoad is how soon hooks that failed to start are tried again.
const retryLoad = 5 * time.Second

// tenant is one customer on this replica. It outlives its policies.
type tenant struct {
	server *Server
	id     string
	share  share
	policy atomic.Pointer[policy]

	// loading is held to make a policy, changing to edit the stored one, compiling while a
	// child process works for this tenant, searching while its log is read, and writing while a
	// hook stores state.
	loading, changing, compiling, searching, writing lock.Lock
	// reporting is held to store what another machine has decided.
	reporting           lock.Lock
	refreshing, removed atomic.Bool
	// events and requests count those in progress.
	events, requests atomic.Int64
	// tokens has the hashes that the follower remembers, under its lock.
	tokens []string
}

// policy is one version of a tenant, ready to judge. It does not change.
type policy struct {
	*inuse.Count
	name       string
	generation int64
	ceiling    Ceiling
	operator   *operatorPolicy
	engine     *engine.Engine
	// expires is set if a hook failed to start, since the cause may have passed by then.
	expires time.Time
}

func (s *Server) newTenant(id string) *tenant {
	return &tenant{
		server: s, id: id, share: s.newShare(),
		loading: lock.New(), changing: lock.New(), compiling: lock.New(), searching: lock.New(), writing: lock.New(),
		reporting: lock.New(),
	}
}

// acquire returns the tenant's newest policy, which the caller releases.
func (t *tenant) acquire(ctx context.Context) (*policy, error) {
	s := t.server
	wanted := s.follower.generation(t.id)
	// current returns the policy, acquired, if it is up to date.
	current := func() *policy {
		p := t.policy.Load()
		if p == nil || p.generation < wanted || p.operator != s.operator.Load() || !p.Acquire() {
			return nil
		}
		return p
	}
	if p := current(); p != nil {
		if !p.expires.IsZero() && time.Now().After(p.expires) && t.loading.TryAcquire() {
			s.jobs.Go(func() {
				defer t.loading.Release()
				_ = t.reload() // the policy stays as it is, and is tried again
			})
		}
		return p, nil
	}
	for {
		if err := t.loading.Acquire(ctx); err != nil {
			return nil, errTooSlow
		}
		if p := current(); p != nil {
			t.loading.Release()
			return p, nil
		}
		// The load goes on if this caller gives up, or a tenant that loads slowly never would.
		loaded := make(chan error, 1)
		s.jobs.Go(func() {
			defer t.loading.Release()
			loaded <- t.reload()
		})
		select {
		case <-ctx.Done():
			return nil, errTooSlow
		case err := <-loaded:
			if err != nil {
				return nil, err
			}
		}
	}
}

// reload needs t.loading.
func (t *tenant) reload() error {
	s := t.server
	ctx, cancel := context.WithTimeout(s.life, changeTime)
	defer cancel()
	if t.removed.Load() { // if a restore brings it back, it is a new tenant
		return errNoToken
	}
	generation := s.follower.generation(t.id)
	stored, ceiling, err := t.read(ctx)
	if err != nil {
		return err
	}
	s.follower.loaded(t.id, stored.Version)
	p := &policy{name: stored.Name, generation: generation, ceiling: ceiling, operator: s.operator.Load()}
	options := t.engineOptions(p.operator, stored, &ceiling)
	options.State, options.Outbox = tenantState{s, t}, meteredOutbox{s.store.Outbox(), t}
	options.Recorder, options.Model = meteredRecorder{t}, meteredModel{t, p.operator.model}
	options.Lift = s.store.Lift
	p.engine, err = engine.New(ctx, options)
	if err != nil {
		return err
	}
	for i, info := range p.engine.Hooks() {
		if info.Broken != nil && options.Hooks[i].Broken == nil {
			p.expires = time.Now().Add(retryLoad)
		}
	}
	s.open.Add(1)
	p.Count = inuse.New(func() {
		defer s.open.Done()
		_ = p.engine.Close(context.Background()) // it fails only with an outbox or a runtime of its own
	})
	t.share.SetRate(ceiling.FuelPerSecond)
	if old := t.policy.Swap(p); old != nil {
		old.Release()
	}
	if t.removed.Load() { // since it was read
		t.unload()
	}
	return nil
}

// engineOptions has the operator's hooks and then the tenant's, with no storage.
func (t *tenant) engineOptions(operator *operatorPolicy, stored *store.Policy, ceiling *Ceiling) engine.Options {
	s, name := t.server, stored.Name
	options := engine.Options{
		Runtime: s.runtime, Scheduler: t.share, Tenant: t.id, Dir: operator.ProjectDir, KeepBroken: true, Remote: true,
		Environ: func() []string { return s.options.Environ }, HideEnv: app.HostSecrets(), Model: operator.model,
		Warn: func(message string) { s.log.Warn(message, "tenant", name) },
		Sandbox: func() engine.Sandbox {
			return operator.Bounds().With(engine.Sandbox{Hide: append(s.store.Files(), s.options.CacheDir)})
		},
	}
	for _, hook := range operator.Hooks() {
		hook.Tenant, hook.Source = t.id, operatorSource
		options.Hooks = append(options.Hooks, hook)
	}
	for _, row := range stored.Hooks {
		options.Hooks = append(options.Hooks, t.storedHook(row, stored, ceiling))
	}
	// The operator's guard does not stand in for a tenant's, since it may ask for less.
	config.ShareGuardRules(options.Hooks[len(options.Hooks)-len(stored.Hooks):])
	return options
}

func (t *tenant) unload() {
	if old := t.policy.Swap(nil); old != nil {
		old.Release()
	}
}

// read returns what is stored for the tenant now.
func (t *tenant) read(ctx context.Context) (*store.Policy, Ceiling, error) {
	stored, err := t.server.store.Policy(ctx, t.id)
	if errors.Is(err, store.ErrNoTenant) {
		t.server.forget(t)
		return nil, Ceiling{}, errNoToken
	} else if err != nil {
		return nil, Ceiling{}, err
	}
	ceiling, err := DefaultCeiling().with(stored.Ceiling)
	return stored, ceiling, err
}

// resolve has build make the hook for an entry, and holds that within the ceiling.
func (t *tenant) resolve(
	entry *config.Hook, build func(config.Module) (engine.Hook, error), stored *store.Policy, ceiling *Ceiling,
) (engine.Hook, abi.Manifest, error) {
	module, err := t.module(entry.Module, stored)
	if err := cmp.Or(ceiling.checkGrant(entry.Grant), err); err != nil {
		return engine.Hook{}, module.Manifest, err
	}
	hook, err := build(module)
	if err != nil {
		return hook, module.Manifest, invalid(err)
	}
	hook.Tenant, hook.Source = t.id, tenantSource
	hook.PublicOnly, hook.PublicExcept = true, ceiling.namedURLs()
	ceiling.Clamp(&hook)
	hook.Grant.Secrets = map[string]engine.Secret{}
	for name := range entry.Grant.Secrets {
		if stored.Secrets[name] == "" {
			return hook, module.Manifest, badRequest("there is no secret %q: PUT /v1/secrets/%[1]s first", name)
		}
		hook.Grant.Secrets[name] = engine.Secret{Value: stored.Secrets[name]}
	}
	return hook, module.Manifest, nil
}

// module finds a builtin, or one of this tenant's uploads. It never finds another tenant's.
func (t *tenant) module(name string, stored *store.Policy) (config.Module, error) {
	if builtin, ok := strings.CutPrefix(name, config.BuiltinPrefix); ok {
		module, err := config.Builtin(builtin)
		module.Load = t.compiled(module.Load)
		return module, invalid(err)
	}
	i := moduleIndex(stored, name)
	if i < 0 {
		return config.Module{}, badRequest(`module %.80q is neither "builtin:NAME" nor a digest `+
			`that this tenant has uploaded: POST the .wasm file to /v1/modules first`, name)
	}
	digest := stored.Modules[i].Digest
	load := func(ctx context.Context) ([]byte, error) { return t.server.store.ModuleCode(ctx, digest) }
	module := config.Module{Digest: digest, Load: t.compiled(load)}
	err := json.Unmarshal(stored.Modules[i].Manifest, &module.Manifest)
	return module, err
}

const digestPrefix = "sha256:"

func moduleIndex(stored *store.Policy, name string) int {
	digest := strings.TrimPrefix(strings.ToLower(name), digestPrefix)
	return slices.IndexFunc(stored.Modules, func(module store.TenantModule) bool { return module.Digest == digest })
}

type loader = func(context.Context) ([]byte, error)

// compiled wraps load, which is called when the disk cache lacks a module, so that a child process
// puts it there.
func (t *tenant) compiled(load loader) loader {
	return func(ctx context.Context) ([]byte, error) {
		wasm, err := load(ctx)
		if err == nil {
			_, err = t.compile(ctx, wasm)
		}
		if err != nil {
			return nil, t.server.refusalFor(err)
		}
		return wasm, nil
	}
}

// decideFunc returns the edits for a change. It also applies them to stored, whose size is then
// checked against the ceiling.
type decideFunc func(stored *store.Policy, ceiling *Ceiling) ([]store.Edit, error)

// change edits the stored tenant, and returns once this replica judges by the result. decide runs
// again if another replica or the operator changed the tenant first.
func (t *tenant) change(ctx context.Context, decide decideFunc) error {
	unlock, err := t.lockPaced(ctx, t.changing)
	if err != nil {
		return err
	}
	defer unlock()
	for {
		stored, ceiling, err := t.read(ctx)
		if err != nil {
			return err
		}
		before := storedBytes(stored)
		edits, err := decide(stored, &ceiling)
		if err != nil || len(edits) == 0 {
			return err
		}
		if err := ceiling.checkStored(before, storedBytes(stored)); err != nil {
			return err
		}
		err = t.server.store.EditTenant(ctx, stored.Tenant, edits...)
		if errors.Is(err, store.ErrTenantChanged) {
			continue
		}
		if err != nil {
			return err
		}
		if err := t.server.sync(ctx, 0); err != nil {
			return err
		}
		// The change is made. If it cannot be loaded now, the next event says so.
		if p, err := t.acquire(ctx); err == nil {
			p.Release()
		}
		return nil
	}
}

func (t *tenant) count(more store.Activity) { t.use(store.Consumption{Activity: more}) }

// name is for the log.
func (t *tenant) name() string {
	if p := t.policy.Load(); p != nil {
		return p.name
	}
	return t.id
}
