package engine

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/lock"
)

// queueName is what a process must have in common with a sender to deliver its events. A part is
// empty if the hook does not depend on it.
type queueName struct{ tenant, fingerprint, dir string }

func (n queueName) String() string {
	if n == (queueName{}) {
		return ""
	}
	return url.PathEscape(n.tenant) + " " + n.fingerprint + " " + n.dir
}

func parseQueueName(text string) (n queueName) {
	n.tenant, text, _ = strings.Cut(text, " ")
	n.tenant, _ = url.PathUnescape(n.tenant)
	n.fingerprint, n.dir, _ = strings.Cut(text, " ")
	return n
}

// queueID tells an engine's queues apart without a look at the outbox.
type queueID struct {
	hook *hook
	// credentials is the text that the queue's fingerprint is made from.
	credentials string
}

// queue is one queue of the outbox that this engine can deliver, and what it needs for that.
type queue struct {
	queueID
	// secrets has the values of the hook's secrets by name, and unset says that one has none.
	secrets map[string]string
	unset   bool

	// running and woken are guarded by the courier's lock.
	running, woken bool
	// news cuts a back-off short.
	news  chan struct{}
	tried atomic.Bool
	// checkOthers has the next drain look for events that other queues hold for this one.
	checkOthers atomic.Bool

	// delivering is held by whoever in this process delivers, and guards the fields before lock.
	delivering lock.Lock
	// firstID is the event that was last seen at the front, and earlierTries its tries when this engine
	// first saw it. The back-off leaves those out, so that a restart begins with short waits.
	firstID      int64
	earlierTries int
	// lanes is for a hook that has [Hook.BySession].
	lanes lanes
	// foreignID is the last event that was left to its sender, and foreignSince since when.
	foreignID    int64
	foreignSince time.Time

	// lock guards the rest.
	lock        sync.Mutex
	fingerprint string
	// latest is the environment of the last sender, and latestPrint its fingerprint if it is known.
	latest      []string
	latestPrint string
	// environs has senders' environments by fingerprint. They hold secrets, so the outbox cannot.
	environs map[string]heldEnviron
}

type heldEnviron struct {
	env  []string
	used time.Time
}

// queueFor returns the queue in which the events that are sent under ctx wait for h.
func (c *courier) queueFor(ctx context.Context, h *hook) *queue {
	var env []string
	var secrets map[string]string
	id := queueID{hook: h}
	if c.needsSender(h) {
		env = c.engine.environ(ctx)
		secrets, id.credentials = c.credentials(h, environ.Getenv(env))
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	q := c.queues[id]
	if q == nil {
		q = &queue{queueID: id, secrets: secrets, latest: env, delivering: lock.New(), news: make(chan struct{}, 1)}
		q.unset = len(secrets) < len(h.Grant.Secrets) && !readsOwnSecrets(h)
		q.checkOthers.Store(true)
		c.queues[id] = q
	}
	return q
}

// needsSender reports whether h does different things for different senders. A remote sender's
// folder and secrets are not here, so all of those get the engine's own, as they are at the time.
func (c *courier) needsSender(h *hook) bool {
	return !c.engine.options.Remote && !readsOwnSecrets(h) && (len(h.Grant.Secrets) > 0 || needsDir(h))
}

// readsOwnSecrets picks out a hook with [Hook.Receive] whose secrets are in files. Those are the same for
// every sender, so a token that is replaced leaves nothing behind.
func readsOwnSecrets(h *hook) bool {
	for _, secret := range h.Grant.Secrets {
		if secret.File == "" {
			return false
		}
	}
	return h.Receive != nil
}

// needsDir counts the model, since the project chooses it.
func needsDir(h *hook) bool { return needsEnviron(h) || len(h.Grant.Read) > 0 || h.Grant.Model }

func needsEnviron(h *hook) bool { return len(h.Grant.Run) > 0 || h.Command != nil || h.RunsCommands }

// credentials returns the secrets of h that have a value, and a text that differs if any of them does.
func (c *courier) credentials(h *hook, getenv func(string) string) (map[string]string, string) {
	secrets := make(map[string]string)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(h.Grant.Secrets)) {
		secret := h.Grant.Secrets[name]
		value, err := secret.Read(getenv, c.engine.options.Dir)
		if err != nil {
			continue
		}
		secrets[name] = value
		if secret.Value == "" || h.Tenant == "" { // a tenant's own secret may change while its events wait
			text = fmt.Appendf(text, "%s=%q ", name, value)
		}
	}
	if h.Grant.Model {
		for _, name := range c.engine.options.HideEnv {
			if key := getenv(name); key != "" {
				text = fmt.Appendf(text, "$%s=%q ", name, key)
			}
		}
	}
	return secrets, string(text)
}

// name returns what the outbox calls q. The first call may wait for the outbox.
func (c *courier) name(ctx context.Context, q *queue) (name queueName, err error) {
	h, options := q.hook, &c.engine.options
	name.tenant = c.engine.queueTenant(h.ID())
	if options.Remote {
		return name, nil
	}
	q.lock.Lock()
	defer q.lock.Unlock()
	if q.credentials != "" && q.fingerprint == "" {
		q.fingerprint, err = c.outbox.Fingerprint(ctx, fmt.Sprintf("%q %s", h.ID(), q.credentials))
	}
	name.fingerprint = q.fingerprint
	// Events that lack their secrets, or their hook, stay in the project until it has them.
	if needsDir(h) || q.fingerprint == "" && (q.unset || h.Broken != nil) {
		name.dir = options.Dir
	}
	return name, err
}

// queueTenant keeps tenants' events apart where the hook's identity does not.
func (e *Engine) queueTenant(id HookID) string {
	if id.Tenant != "" {
		return ""
	}
	return e.options.Tenant
}

// address returns a delivery of v for each observer, and the queues that they go to.
func (c *courier) address(ctx context.Context, v *event, observers []*hook) ([]Delivery, []*queue, error) {
	deliveries, queues := make([]Delivery, len(observers)), make([]*queue, len(observers))
	for i, h := range observers {
		queues[i] = c.queueFor(ctx, h)
		sender, err := c.sender(ctx, queues[i])
		if err != nil {
			return nil, nil, err
		}
		deliveries[i] = Delivery{Hook: h.ID(), Sender: sender, Event: v.raw, Session: v.sessionHash()}
	}
	return deliveries, queues, nil
}

// sessionHash is never zero. Two sessions with the same one merely wait for each other.
func (v *event) sessionHash() int64 { return int64(crc32.ChecksumIEEE(v.session)) + 1 }

// sender describes the caller under ctx for the outbox.
func (c *courier) sender(ctx context.Context, q *queue) (Sender, error) {
	options := &c.engine.options
	name, err := c.name(ctx, q)
	sender := Sender{Queue: name.String(), Dir: options.Dir, Origin: options.Origin}
	if err == nil && c.needsSender(q.hook) && needsEnviron(q.hook) {
		sender.Environ, err = c.holdEnviron(ctx, q, c.engine.environ(ctx))
	}
	return sender, err
}

// holdEnviron keeps a sender's environment for its commands, and returns its fingerprint.
func (c *courier) holdEnviron(ctx context.Context, q *queue, env []string) (string, error) {
	q.lock.Lock()
	defer q.lock.Unlock()
	if q.latestPrint == "" || !slices.Equal(env, q.latest) {
		fingerprint, err := c.outbox.Fingerprint(ctx, strings.Join(slices.Sorted(slices.Values(env)), "\x00"))
		if err != nil {
			return "", err
		}
		q.latest, q.latestPrint = env, fingerprint
	}
	q.hold(q.latestPrint, q.latest)
	return q.latestPrint, nil
}

// hold needs the lock.
func (q *queue) hold(fingerprint string, env []string) {
	if q.environs == nil {
		q.environs = make(map[string]heldEnviron)
	}
	q.environs[fingerprint] = heldEnviron{env, time.Now()}
}

// dropEnvirons is for an empty queue. It spares recent ones, whose events may not be stored yet.
func (q *queue) dropEnvirons() {
	q.lock.Lock()
	defer q.lock.Unlock()
	maps.DeleteFunc(q.environs, func(_ string, held heldEnviron) bool { return time.Since(held.used) > time.Minute })
}

// senderGrace is how long an event is left to a sender whose environment this engine lacks. One
// that still runs asks for the lease several times in that while.
const senderGrace = 8 * leasePoll

// leftToSender reports whether d should wait a little for the process that sent it.
func (c *courier) leftToSender(ctx context.Context, q *queue, d *Delivery) (bool, error) {
	if d.Sender.Environ == "" {
		return false, nil
	}
	q.lock.Lock()
	_, known := q.environs[d.Sender.Environ]
	latest := q.latest
	q.lock.Unlock()
	if known {
		return false, nil
	}
	// After a restart, the sender's environment may be this engine's own.
	if own, err := c.holdEnviron(ctx, q, latest); err != nil || own == d.Sender.Environ {
		return false, err
	}
	if q.foreignID != d.ID || d.Due.After(q.foreignSince) && time.Now().After(d.Due) {
		q.foreignID, q.foreignSince = d.ID, time.Now()
	}
	return time.Since(q.foreignSince) < senderGrace, nil
}

// actFor returns the context in which d is delivered. If its sender has gone, the environment of
// the queue's last sender stands in, which has the same project and the same secrets.
func (c *courier) actFor(ctx context.Context, q *queue, d *Delivery) context.Context {
	if c.engine.options.Remote {
		return ctx
	}
	ctx = context.WithValue(ctx, deliveryKey{}, onBehalf{dir: d.Sender.Dir, secrets: q.secrets})
	if !c.needsSender(q.hook) {
		return ctx
	}
	q.lock.Lock()
	defer q.lock.Unlock()
	if held, known := q.environs[d.Sender.Environ]; known {
		return WithEnviron(ctx, held.env)
	}
	if d.Sender.Environ != "" {
		q.hold(d.Sender.Environ, q.latest) // so that its other events do not wait for it again
	}
	return WithEnviron(ctx, q.latest)
}

// failures counts the tries of d, which is at the front, since this engine first saw it there.
func (q *queue) failures(d *Delivery) int {
	if q.firstID != d.ID || d.Tries < q.earlierTries {
		q.firstID, q.earlierTries = d.ID, d.Tries
	}
	return d.Tries - q.earlierTries
}
