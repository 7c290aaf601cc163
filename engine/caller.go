package engine

import (
	"context"
	"strings"
	"sync"
	"unique"

	"github.com/tidwall/gjson"
)

type (
	environKey struct{}
	dirKey     struct{}
)

// WithEnviron makes the calls under ctx take secrets and commands' environment from env: for a
// process that answers on behalf of others. The observers of those events get it too, as long as
// an engine of the same [Runtime] delivers them.
func WithEnviron(ctx context.Context, env []string) context.Context {
	return context.WithValue(ctx, environKey{}, env)
}

func (e *Engine) environ(ctx context.Context) []string {
	if env, ok := ctx.Value(environKey{}).([]string); ok {
		return env
	}
	return e.options.Environ()
}

// dir is where the commands and relative paths of a call under ctx start.
func (e *Engine) dir(ctx context.Context) string {
	if dir, ok := ctx.Value(dirKey{}).(string); ok {
		return dir
	}
	return e.options.Dir
}

// maxCallers bounds the deliveries whose caller is remembered.
const maxCallers = 1 << 16

// callers remembers on whose behalf events were queued. Every project that has a hook shares its
// queue, so the engine that delivers an event may be another project's. An environment holds
// secrets, and so stays out of the outbox.
type callers struct {
	lock    sync.Mutex
	waiting map[deliveryKey]caller
}

type deliveryKey struct {
	hook    HookID
	eventID string
}

type caller struct {
	dir string
	// env is joined by NUL, and held once for all of a caller's events.
	env unique.Handle[string]
}

func keyOf(hook HookID, event []byte) deliveryKey {
	return deliveryKey{hook, gjson.GetBytes(event, "event_id").Str}
}

func (c *callers) remember(ctx context.Context, dir string, event []byte, hooks []HookID) {
	env, onBehalf := ctx.Value(environKey{}).([]string)
	if !onBehalf {
		return
	}
	who := caller{dir, unique.Make(strings.Join(env, "\x00"))}
	c.lock.Lock()
	defer c.lock.Unlock()
	// Only events that another process delivered, or that the outbox dropped, pile up.
	if c.waiting == nil || len(c.waiting) >= maxCallers {
		c.waiting = make(map[deliveryKey]caller)
	}
	for _, hook := range hooks {
		c.waiting[keyOf(hook, event)] = who
	}
}

// recall returns ctx with the environment and folder of d's caller, if that is known.
func (c *callers) recall(ctx context.Context, d *Delivery) context.Context {
	c.lock.Lock()
	defer c.lock.Unlock()
	who, known := c.waiting[keyOf(d.Hook, d.Event)]
	if !known {
		return ctx
	}
	return WithEnviron(context.WithValue(ctx, dirKey{}, who.dir), strings.Split(who.env.Value(), "\x00"))
}

func (c *callers) forget(d *Delivery) {
	c.lock.Lock()
	defer c.lock.Unlock()
	delete(c.waiting, keyOf(d.Hook, d.Event))
}
