package engine

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	// maxLanes is how many sessions of one queue are delivered at once.
	maxLanes = 64
	// Once outageLanes sessions have failed and none has succeeded, the receiver gets one try at a time.
	outageLanes = 4
	listPage    = 1024
	// The queue is listed anew, for events that were queued again, after relistTime and relistFactor
	// times what listing it took.
	relistTime   = time.Second
	relistFactor = 20
)

// lane is the events of one session that have been listed. Only its first may be tried.
type lane struct {
	session int64
	ids     []int64
	// tried and due are set once the first has failed.
	tried, due time.Time
}

// lanes is what a courier knows of a queue that it delivers by session. The holder of the queue's lease
// delivers all of its sessions, which keeps each in order however many processes add events.
type lanes struct {
	bySession map[int64]*lane
	// Each lane is in ready, in failed or in running.
	ready, failed []*lane
	running       map[int64]*lane

	// lastID is the last event that was listed, and more says that others may follow.
	lastID  int64
	more    bool
	expires time.Time

	// failing has the first sessions that failed since the last success, and probes counts the single
	// tries since they became too many.
	failing []int64
	probes  int
}

// forget starts the listing again.
func (l *lanes) forget() {
	l.bySession, l.ready, l.failed = map[int64]*lane{}, nil, nil
	for session, running := range l.running {
		running.ids, l.bySession[session] = nil, running
	}
	l.lastID, l.more, l.expires = 0, true, time.Now().Add(relistTime)
}

// add puts events in their lanes. One whose session is not known may be of any, so it is never
// listed together with one whose session is.
func (l *lanes) add(page []Delivery) {
	l.more = len(page) == listPage
	for _, d := range page {
		_, hasUnknown := l.bySession[0]
		if len(l.bySession) > 0 && hasUnknown != (d.Session == 0) {
			l.more = false
			return
		}
		to := l.bySession[d.Session]
		if to == nil {
			to = &lane{session: d.Session}
			l.bySession[d.Session] = to
			if d.Tries == 0 {
				l.ready = append(l.ready, to)
			} else {
				to.due = d.Due
				l.failed = append(l.failed, to)
			}
		}
		to.ids = append(to.ids, d.ID)
		l.lastID = d.ID
	}
}

// wait is the time until a failed lane may be tried. More than any back-off means that the clock was set back.
func (a *lane) wait(hurried bool) time.Duration {
	left := time.Until(a.due)
	if hurried {
		left = min(left, time.Until(a.tried.Add(hurriedRetry)))
	}
	if left > lastRetry {
		return 0
	}
	return left
}

// take removes a lane that may be tried now. Those that have not failed go first while the receiver
// seems to be down, since it may refuse only some sessions.
func (l *lanes) take(hurried bool) *lane {
	due := slices.IndexFunc(l.failed, func(a *lane) bool { return a.wait(hurried) <= 0 })
	var next *lane
	switch {
	case due >= 0 && (len(l.ready) == 0 || !l.inOutage()):
		next = l.failed[due]
		l.failed = slices.Delete(l.failed, due, due+1)
	case len(l.ready) > 0:
		next, l.ready = l.ready[0], l.ready[1:]
	}
	return next
}

func (l *lanes) inOutage() bool { return len(l.failing) >= outageLanes }

// finish gives a lane its next place, once a try is settled.
func (l *lanes) finish(tried attempt) (settled bool) {
	a := l.running[tried.Session]
	delete(l.running, a.session)
	if tried.failure == "" {
		l.failing, l.probes = nil, 0
	} else if !l.inOutage() && !slices.Contains(l.failing, a.session) {
		l.failing = append(l.failing, a.session)
	}
	settled = tried.failure == "" || tried.SetAside
	if settled && len(a.ids) > 0 && a.ids[0] == tried.ID {
		a.ids = a.ids[1:]
	}
	switch {
	case len(a.ids) == 0:
		delete(l.bySession, a.session)
		l.more = true
	case settled:
		l.ready = append(l.ready, a)
	default:
		a.tried, a.due = time.Now(), tried.Due
		l.failed = append(l.failed, a)
	}
	return settled
}

// drainSessions is the rest of drain for a hook with [Hook.BySession], under the lease. It returns once
// no try is running and none can start.
func (c *courier) drainSessions(ctx context.Context, q *queue, name string, hurried bool) (done drained, err error) {
	l := &q.lanes
	l.running, l.more = map[int64]*lane{}, true
	results := make(chan attempt, maxLanes)
	// Other processes' events come with no news.
	poll := time.NewTicker(leasePoll)
	defer poll.Stop()
	for probed := false; ; {
		for err == nil && c.waiting.Err() == nil && len(l.running) < maxLanes && (!l.inOutage() || !probed) {
			var d *Delivery
			d, err = c.nextInLanes(ctx, q, name, hurried)
			if d == nil {
				break
			}
			probed = true
			go func() { results <- c.try(ctx, q, d) }()
		}
		if len(l.running) == 0 {
			break
		}
		select {
		case <-q.news:
			l.more, hurried = true, true
		case <-poll.C:
			l.more = true
		case first := <-results:
			tries := []attempt{first}
			for len(results) > 0 {
				tries = append(tries, <-results)
			}
			// One write for all, so that a queue takes one place in the line for the database.
			err = cmp.Or(err, c.settle(ctx, func(d *Delivery) int { return d.Tries }, tries...))
			for _, tried := range tries {
				if l.finish(tried) {
					done.settled++
				}
			}
		}
	}
	switch {
	case err != nil || len(l.bySession) == 0:
		l.expires = time.Time{}
	case l.inOutage():
		l.probes++
		done.delay = backoff(l.probes)
	default:
		done.delay, done.open = l.nextDue(hurried), true
	}
	return done, err
}

func (l *lanes) nextDue(hurried bool) time.Duration {
	delay := lastRetry
	for _, a := range l.failed {
		delay = min(delay, a.wait(hurried))
	}
	return max(delay, time.Millisecond)
}

// nextInLanes returns an event that may be tried now, with its lane marked as running, or nil.
func (c *courier) nextInLanes(ctx context.Context, q *queue, name string, hurried bool) (*Delivery, error) {
	l, id := &q.lanes, q.hook.ID()
	for {
		if time.Now().After(l.expires) {
			l.forget()
		}
		for len(l.ready) == 0 && l.more {
			started := time.Now()
			page, err := c.outbox.List(ctx, id, name, l.lastID, listPage)
			if err != nil {
				return nil, err
			}
			l.add(page)
			if len(page) == listPage {
				l.expires = l.expires.Add(relistFactor * time.Since(started))
			}
		}
		next := l.take(hurried)
		if next == nil {
			return nil, nil
		}
		found, err := c.outbox.List(ctx, id, name, next.ids[0]-1, 1)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 || found[0].ID != next.ids[0] || found[0].Session != next.session {
			l.forget() // somebody else has delivered or discarded it
			continue
		}
		if left, err := c.leftToSender(ctx, q, &found[0]); left || err != nil {
			return nil, cmp.Or(err, errTaken)
		}
		l.running[next.session] = next
		return &found[0], nil
	}
}
