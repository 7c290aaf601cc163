package resident

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	// maxApps is how many configurations stay loaded, beside one for each queue whose events wait.
	maxApps = 32
	// backlogLife is how soon an App that stays for its events is looked at again.
	backlogLife = 10 * time.Second
)

// pool keeps an App for each policy and environment. They share compiled code and the database.
type pool struct {
	runtime *engine.Runtime
	store   *store.Store
	starts  *remembered
	warn    func(string)
	// oneCall marks the pool of a process that answers one call, and leaves deliveries for after it.
	oneCall bool

	mu     sync.Mutex
	loaded []*loaded
}

type loaded struct {
	policy app.Policy
	env    []string
	// ready is closed once app or err is set.
	ready chan struct{}
	app   *app.App
	err   error
	// users, used and noted are guarded by the pool's lock.
	users int
	used  time.Time
	noted map[string]time.Time
	// backlog has the queues whose events waited at the time looked. Only trim uses them.
	backlog map[string]int
	looked  time.Time
}

func newPool(warn func(string)) (*pool, error) {
	path, err := app.DatabasePath(os.Getenv)
	if err != nil {
		return nil, err
	}
	runtime, err := app.NewRuntime(os.Getenv, engine.RuntimeOptions{KeepSnapshot: app.KeepSnapshot})
	if err != nil {
		return nil, err
	}
	database := store.Lazy(path)
	return &pool{runtime: runtime, store: database, starts: remember(database.Sessions("")), warn: warn}, nil
}

// acquire returns the App for a caller, who must release it. Observers run after their caller has
// gone, so callers whose secrets differ get an App each.
func (p *pool) acquire(ctx context.Context, policy app.Policy, env []string) (*loaded, error) {
	var passed []*loaded // those with other secrets
	for {
		l, isNew := p.claim(policy, env, passed)
		if isNew {
			p.open(ctx, l)
		}
		<-l.ready
		if l.err != nil {
			return nil, l.err
		}
		if sameValues(l.env, env, l.app.Config().SecretEnv()) {
			return l, nil
		}
		p.release(l)
		passed = append(passed, l)
	}
}

func (p *pool) claim(policy app.Policy, env []string, passed []*loaded) (l *loaded, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.loaded {
		if l.policy == policy && !slices.Contains(passed, l) && sameSettings(l.env, env) {
			l.users++
			return l, false
		}
	}
	l = &loaded{policy: policy, env: env, ready: make(chan struct{}), users: 1, noted: map[string]time.Time{}}
	p.loaded = append(p.loaded, l)
	return l, true
}

func (p *pool) open(ctx context.Context, l *loaded) {
	l.err = errors.New("internal error while loading the hooks")
	defer func() {
		if l.err != nil {
			p.mu.Lock()
			p.loaded = slices.DeleteFunc(p.loaded, func(other *loaded) bool { return other == l })
			p.mu.Unlock()
		}
		close(l.ready)
	}()
	// Others may be waiting for it, and a caller who gives up should find it loaded next time.
	l.app, l.err = app.Open(context.WithoutCancel(ctx), app.Options{
		Policy: l.policy, Environ: l.env, KeepBroken: true, HoldDeliveries: p.oneCall,
		Runtime: p.runtime, Store: p.store, Warn: p.warn,
	})
}

func (p *pool) release(l *loaded) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.users--
	l.used = time.Now()
}

// sameSettings compares the variables that an App reads for itself. Others may differ from call
// to call, and reach enforcing hooks' commands with each.
func sameSettings(a, b []string) bool {
	return slices.Equal(settingsIn(a), settingsIn(b))
}

func settingsIn(env []string) (settings []string) {
	for _, entry := range env {
		for _, prefix := range []string{"AGENT_", "ANTHROPIC_", "OPENAI_", "XDG_C", "HOME=", "PATH="} {
			if strings.HasPrefix(entry, prefix) && !strings.HasPrefix(entry, "AGENT_ID=") { // which is Letta Code's
				settings = append(settings, entry)
			}
		}
	}
	slices.Sort(settings)
	return settings
}

func sameValues(a, b, names []string) bool {
	inA, inB := environ.Getenv(a), environ.Getenv(b)
	return !slices.ContainsFunc(names, func(name string) bool { return inA(name) != inB(name) })
}

// anchored returns env with the paths in it made absolute, since dir is not this process's folder.
func anchored(env []string, dir string) []string {
	getenv := environ.Getenv(env)
	for _, name := range []string{"AGENT_HOME", "AGENT_CONFIG"} {
		if path := getenv(name); absolute(dir, path) != path {
			env = append(environ.Without(env, name), name+"="+absolute(dir, path))
		}
	}
	return env
}

func absolute(dir, path string) string {
	if path == "" || filepath.IsAbs(path) || strings.HasPrefix(path, "~/") {
		return path
	}
	return filepath.Join(dir, path)
}

// trim closes the Apps that have not been used for idle, or are too many, unless events wait that
// only they can deliver. It returns how many are left.
func (p *pool) trim(ctx context.Context, idle time.Duration) (left int) {
	type candidate struct {
		*loaded
		used time.Time
	}
	var candidates []candidate
	p.mu.Lock()
	slices.SortFunc(p.loaded, func(a, b *loaded) int { return b.used.Compare(a.used) })
	for i, l := range p.loaded {
		if l.users == 0 && (i >= maxApps || time.Since(l.used) >= idle) {
			candidates = append(candidates, candidate{l, l.used})
		}
	}
	p.mu.Unlock()
	// One App stays for each queue. It is woken if another that could deliver that queue has closed.
	keepers, toWake := map[string]*loaded{}, map[*loaded]bool{}
	for _, c := range candidates {
		if c.looked.Before(c.used) || time.Since(c.looked) >= min(idle, backlogLife) {
			c.backlog, _ = c.app.Engine().Backlog(ctx)
			c.looked = time.Now()
		}
		needed := false
		for queue := range c.backlog {
			if keepers[queue] == nil {
				keepers[queue], needed = c.loaded, true
			}
		}
		if !needed && p.take(c.loaded, c.used) {
			p.closeApp(ctx, c.loaded, 0)
			for queue := range c.backlog {
				toWake[keepers[queue]] = true
			}
		}
	}
	for keeper := range toWake {
		keeper.app.Engine().Wake()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.loaded)
}

// take removes l from the pool if nobody has used it since then.
func (p *pool) take(l *loaded, since time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.users > 0 || !l.used.Equal(since) {
		return false
	}
	p.loaded = slices.DeleteFunc(p.loaded, func(other *loaded) bool { return other == l })
	return true
}

// waits reports whether events wait that l can deliver.
func (p *pool) waits(ctx context.Context, l *loaded) bool {
	count, _ := l.app.Engine().Waiting(ctx)
	return count > 0
}

// closeApp gives l's observers grace.
func (p *pool) closeApp(ctx context.Context, l *loaded, grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if p.oneCall && grace > 0 {
		_, _ = l.app.Engine().Flush(ctx)
	}
	if _, err := l.app.Close(ctx); err != nil {
		p.warn(err.Error())
	}
}

// close gives each App's observers the time that grace says. It leaves alone an App that is in
// use, which only a call past its deadline can be, and which ends with the process.
func (p *pool) close(ctx context.Context, grace func(*loaded) time.Duration) {
	p.mu.Lock()
	unused := slices.DeleteFunc(p.loaded, func(l *loaded) bool { return l.users > 0 })
	p.loaded = nil
	p.mu.Unlock()
	for _, l := range unused {
		p.closeApp(ctx, l, grace(l))
	}
	if err := p.store.Close(); err != nil {
		p.warn(err.Error())
	}
}
