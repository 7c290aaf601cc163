package records

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

// Flushed is what [Flush] did.
type Flushed struct {
	Delivered int64 `json:"delivered"`
	Remaining int64 `json:"remaining"`
	// Stuck are the queues whose hooks tried and failed. Orphaned are those whose hooks the
	// engine lacks: they were removed or renamed, or belong to another project.
	Stuck    []store.Queue `json:"stuck,omitempty"`
	Orphaned []store.Queue `json:"orphaned,omitempty"`
}

// Flush tries every event of e's observers now, those that were set aside included, until ctx
// ends. e should hold its deliveries, or some are made before they are counted.
func Flush(ctx context.Context, s *store.Store, e *engine.Engine) (f Flushed, err error) {
	hooks, lasting := e.Hooks(), context.WithoutCancel(ctx)
	loaded := func(id engine.HookID) bool {
		return slices.ContainsFunc(hooks, func(h engine.HookInfo) bool { return h.Observes && h.ID() == id })
	}
	before, err := s.Queues(lasting, "")
	if err != nil {
		return f, err
	}
	for _, q := range before {
		if loaded(q.Hook) {
			f.Delivered += q.Waiting + q.SetAside
			if _, err := s.Requeue(lasting, q.Hook); err != nil {
				return f, err
			}
		}
	}
	if _, err := e.Flush(ctx); err != nil {
		return f, err
	}
	after, err := s.Queues(lasting, "")
	for _, q := range after {
		left := q.Waiting + q.SetAside
		f.Remaining += left
		switch {
		case left == 0:
		case loaded(q.Hook):
			f.Stuck, f.Delivered = append(f.Stuck, q), max(f.Delivered-left, 0)
		default:
			f.Orphaned = append(f.Orphaned, q)
		}
	}
	return f, err
}

// Gone reports whether a hook is known to have left the file that defined it.
func Gone(hook engine.HookID) bool {
	if hook.Tenant != "" || !filepath.IsAbs(hook.Source) {
		return false
	}
	if _, err := os.Stat(hook.Source); err != nil || filepath.Ext(hook.Source) != ".toml" {
		return errors.Is(err, fs.ErrNotExist)
	}
	loaded, err := config.Load(config.Options{File: hook.Source, Dir: filepath.Dir(hook.Source), Getenv: os.Getenv})
	return err == nil && !slices.ContainsFunc(loaded.Entries, func(e *config.Entry) bool { return e.Hook.Name == hook.Name })
}

// Discard drops the events that wait for the hook with this name, or for the one named by
// FILE:NAME where several have it. It returns how many there were.
func Discard(ctx context.Context, s *store.Store, name string) (int64, error) {
	queues, err := s.Queues(ctx, "")
	if err != nil {
		return 0, err
	}
	queues = slices.DeleteFunc(queues, func(q store.Queue) bool {
		return q.Waiting+q.SetAside == 0 || name != q.Hook.Name && name != q.Hook.Source+":"+q.Hook.Name
	})
	switch len(queues) {
	case 0:
		return 0, fmt.Errorf("no event waits for a hook %q: agent log --outbox lists the queues", name)
	case 1:
		return s.Discard(ctx, queues[0].Hook)
	}
	return 0, fmt.Errorf("several hooks are named %q: add the file, as in %s:%s", name, queues[0].Hook.Source, name)
}
