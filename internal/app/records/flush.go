package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

// Flushed is what [Flush] did.
type Flushed struct {
	Delivered int64 `json:"delivered"`
	Remaining int64 `json:"remaining"`
	// Stuck are the hooks that have events left: they failed, or another sender must deliver them.
	// Orphaned are those that no engine has: they were removed or renamed, or are another project's.
	Stuck    []store.Queue `json:"stuck,omitempty"`
	Orphaned []store.Queue `json:"orphaned,omitempty"`
	// Withheld says that events which the project sent with other secrets were not tried.
	Withheld bool `json:"withheld,omitempty"`
}

func observes(engines []*engine.Engine, id engine.HookID) bool {
	return slices.ContainsFunc(engines, func(e *engine.Engine) bool { return e.Delivers(id) })
}

// Covers reports whether the engines have all the hooks that events wait for.
func Covers(ctx context.Context, s *store.Store, engines []*engine.Engine) (bool, error) {
	queues, err := s.Queues(ctx, "")
	orphaned := func(q store.Queue) bool { return q.Waiting+q.SetAside > 0 && !observes(engines, q.Hook) }
	return !slices.ContainsFunc(queues, orphaned), err
}

// Flush tries every event that the engines can deliver or adopt, those that were set aside
// included, until ctx ends. They should hold their deliveries, or some are made before they are counted.
// Without adoptAll, events that may be a second sender's are left to that sender.
func Flush(ctx context.Context, s *store.Store, engines []*engine.Engine, adoptAll bool) (f Flushed, err error) {
	lasting := context.WithoutCancel(ctx)
	before, err := s.Queues(lasting, "")
	if err != nil {
		return f, err
	}
	for _, q := range before {
		if observes(engines, q.Hook) {
			f.Delivered += q.Waiting + q.SetAside
			if _, err := s.Requeue(lasting, q.Hook); err != nil {
				return f, err
			}
		}
	}
	var undecided error
	accept := func(hook engine.HookID, from engine.Sender, queue string) bool {
		if adoptAll || from.Dir == "" {
			return true
		}
		replaced, err := s.Replaces(lasting, hook, from, queue)
		undecided = cmp.Or(undecided, err)
		return replaced
	}
	// All adopt before any delivers, since Replaces goes by what waits.
	for _, e := range engines {
		if err := e.Adopt(lasting, accept); err != nil || undecided != nil {
			return f, cmp.Or(err, undecided)
		}
		f.Withheld = f.Withheld || e.Stranded(lasting) != nil
	}
	var flushing errgroup.Group
	for _, e := range engines {
		flushing.Go(func() error {
			_, err := e.Flush(ctx)
			return err
		})
	}
	if err := flushing.Wait(); err != nil {
		return f, err
	}
	after, err := s.Queues(lasting, "")
	for _, q := range after {
		left := q.Waiting + q.SetAside
		f.Remaining += left
		switch {
		case left == 0:
		case observes(engines, q.Hook):
			f.Stuck = append(f.Stuck, q)
			f.Delivered = max(f.Delivered-left, 0)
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
	file := config.FileOf(hook.Source)
	if _, err := os.Stat(file); err != nil || filepath.Ext(file) != ".toml" {
		return errors.Is(err, fs.ErrNotExist)
	}
	loaded, err := config.Load(config.Options{File: file, Dir: filepath.Dir(file), Getenv: os.Getenv})
	named := func(e *config.Entry) bool { return e.Hook.Name == hook.Name }
	return err == nil && !slices.ContainsFunc(loaded.Entries, named)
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
