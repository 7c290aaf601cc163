package engine

import (
	"context"
	"errors"
	"fmt"
)

// takeOver moves to q the events of other queues that it delivers as their senders would: those
// from before the hook was edited or mended, or before the project had the secrets at all. It
// returns the rest.
func (c *courier) takeOver(ctx context.Context, q *queue) (map[Sender]int, error) {
	// A server's hook has only one queue, since its identity has the tenant.
	if q.hook.Broken != nil || c.engine.options.Remote && c.engine.queueTenant(q.hook.ID()) == "" {
		return nil, nil
	}
	own, err := c.name(ctx, q)
	if err != nil {
		return nil, err
	}
	others, err := c.outbox.Elsewhere(ctx, q.hook.ID(), own.String())
	if err != nil {
		return nil, err
	}
	for sender := range others {
		theirs, here := parseQueueName(sender.Queue), sender.Dir == c.engine.options.Dir
		sameSecrets := theirs.fingerprint == own.fingerprint || theirs.fingerprint == "" && here ||
			own.fingerprint == "" && !q.unset && !q.hook.Grant.Model
		// An earlier version recorded no tenant, so its engines shared a hook's events.
		sameTenant := theirs.tenant == own.tenant || sender.Dir == "" && !c.needsSender(q.hook)
		if !sameTenant || !sameSecrets || own.dir != "" && !here {
			continue
		}
		if err := c.outbox.Move(ctx, q.hook.ID(), sender, own.String()); err != nil {
			return nil, err
		}
		delete(others, sender)
	}
	return others, nil
}

// stranded counts the events for q's hook that no running sender may ever come for: those whose
// sender was not recorded, and those that this project sent with other secrets.
func (c *courier) stranded(ctx context.Context, q *queue) (map[Sender]int, error) {
	others, err := c.takeOver(ctx, q)
	if len(others) == 0 {
		return nil, err
	}
	own, err := c.name(ctx, q)
	for sender := range others {
		ours := sender.Dir == c.engine.options.Dir && parseQueueName(sender.Queue).tenant == own.tenant
		if sender.Dir != "" && !ours {
			delete(others, sender)
		}
	}
	return others, err
}

// Stranded returns an error that describes the events which wait for [Engine.Adopt], or nil if
// there are none or the outbox cannot say.
func (e *Engine) Stranded(ctx context.Context) error {
	var notes []error
	for _, q := range e.courier.ownQueues(ctx) {
		senders, _ := e.courier.stranded(ctx, q) // a delivery reports an outbox that fails
		var unrecorded, changed int
		for sender, count := range senders {
			if sender.Dir == "" {
				unrecorded += count
			} else {
				changed += count
			}
		}
		note := func(count int, which string) {
			if count > 0 {
				err := fmt.Errorf("events for hook %q wait for agent flush: %d %s", q.hook.Name, count, which)
				notes = append(notes, err)
			}
		}
		note(unrecorded, "from an earlier version, which did not record their folder and secrets")
		note(changed, "that this project sent with other secrets. Flush with those, or with the ones that replaced them")
	}
	return errors.Join(notes...)
}

// Adopt makes this engine the sender of the events that wait for its hooks, if their sender was not
// recorded, or was in this project and had other secrets. They are then delivered in its folder and
// with its secrets, even if they are another sender's, so it is for a person to ask for. It leaves a
// hook's events alone if one of its secrets has no value.
//
// If accept is not nil, it says whether a sender's events may move to the engine's queue.
func (e *Engine) Adopt(ctx context.Context, accept func(hook HookID, from Sender, queue string) bool) error {
	c := e.courier
	for _, q := range c.ownQueues(ctx) {
		if q.unset {
			continue
		}
		own, err := c.name(ctx, q)
		if err != nil {
			return err
		}
		senders, err := c.stranded(ctx, q)
		if err != nil {
			return err
		}
		for sender := range senders {
			if accept != nil && !accept(q.hook.ID(), sender, own.String()) {
				continue
			}
			if err := c.outbox.Move(ctx, q.hook.ID(), sender, own.String()); err != nil {
				return err
			}
		}
		c.wake(q)
	}
	return nil
}
