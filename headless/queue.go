package headless

import (
	"context"
	"fmt"
	"sync"
)

// maxQueuedBytes bounds the prompts that wait for their turn.
const maxQueuedBytes = 256 << 20

// Queue carries prompts and interrupts from a wire format's reader to [Session.Serve]. It is safe
// for concurrent use and never makes the reader wait, since that reader also brings the answers
// that a running turn needs.
type Queue struct {
	// changed holds a token whenever there may be something new to see.
	changed chan struct{}

	mu      sync.Mutex
	waiting []*request
	bytes   int
	closed  bool
	// cancel ends the work in progress, and is nil when there is none.
	cancel context.CancelCauseFunc
	// owed says that a prompt waits for the result of that work.
	owed bool
}

// request is a prompt that is owed a result.
type request struct {
	prompt Prompt
	// command is set in place of prompt by [Session.Do].
	command     Command
	size        int
	interrupted bool
	// settled says that answer and err are known without a turn.
	settled bool
	answer  Answer
	err     error
}

// NewQueue makes an empty queue.
func NewQueue() *Queue { return &Queue{changed: make(chan struct{}, 1)} }

// Push adds a prompt.
func (q *Queue) Push(prompt Prompt) {
	next := &request{prompt: prompt, size: len(prompt.Text) + len(prompt.Raw)}
	for _, image := range prompt.Images {
		next.size += len(image.Data)
	}
	for _, document := range prompt.Documents {
		next.size += len(document.Data)
	}
	q.change(func() {
		if q.bytes+next.size > maxQueuedBytes {
			next = &request{settled: true, err: fmt.Errorf(
				"over %d MiB of prompts are waiting: send this one again after their results", maxQueuedBytes>>20)}
		}
		q.bytes += next.size
		q.waiting = append(q.waiting, next)
	})
}

// Refuse adds a prompt that could not be read, so that it gets its result in its place.
func (q *Queue) Refuse(err error) {
	q.change(func() { q.waiting = append(q.waiting, &request{settled: true, err: err}) })
}

// Interrupt ends the work in progress, and the oldest prompt without a result even if it has not
// started. With all, it ends every waiting prompt too. It does nothing to an idle session.
func (q *Queue) Interrupt(all bool) {
	q.change(func() {
		if q.cancel != nil {
			q.cancel(ErrInterrupted)
		}
		for i, waiting := range q.waiting {
			if all || i == 0 && !q.owed {
				waiting.interrupted = true
			}
		}
	})
}

// Close says that no more prompts will come. Those that wait still run.
func (q *Queue) Close() { q.change(func() { q.closed = true }) }

func (q *Queue) change(apply func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	apply()
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// first returns the next prompt without taking it, and whether the input has ended.
func (q *Queue) first() (next *request, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) > 0 {
		next = q.waiting[0]
	}
	return next, q.closed
}

// take removes the first prompt, and returns the context that an interrupt will end.
func (q *Queue) take(ctx context.Context) context.Context {
	q.mu.Lock()
	defer q.mu.Unlock()
	next := q.waiting[0]
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	q.bytes -= next.size
	ctx, q.cancel = context.WithCancelCause(ctx)
	q.owed = true
	if next.interrupted {
		q.cancel(ErrInterrupted)
	}
	return ctx
}

// release ends the work that take began.
func (q *Queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.cancel != nil {
		q.cancel(nil)
		q.cancel, q.owed = nil, false
	}
}

// resume is take for work that no prompt began.
func (q *Queue) resume(ctx context.Context) context.Context {
	q.mu.Lock()
	defer q.mu.Unlock()
	ctx, q.cancel = context.WithCancelCause(ctx)
	return ctx
}
