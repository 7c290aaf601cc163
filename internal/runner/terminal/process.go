// Package terminal ties a session to its process: signals, standard output that may stall or
// close, and what a person reads on standard error.
package terminal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// The causes with which a console's context ends.
var (
	errSignal       = errors.New("interrupted by a signal")
	errOutputClosed = errors.New("standard output was closed")
)

// Console is the process's side of a session. As a headless.Output it writes to standard error.
type Console struct {
	// Stdout ends the console's context when a write fails.
	Stdout io.Writer
	// Stderr, like Stdout, gives up on a reader that stalls while the session is ending.
	Stderr io.Writer
	// StdoutIsTerminal says that text for Stdout must not hold control characters.
	StdoutIsTerminal bool
	// OneShot says that the command prints why a turn failed, so the console need not.
	OneShot bool

	stdout   *stream
	terminal bool
	warned   sync.Map
	masker   atomic.Pointer[func() mask.Masker]
}

// Attach takes over the process's signals for the rest of its life. The first SIGINT, SIGTERM or
// SIGHUP ends the returned context. Later ones do nothing, because an SDK may send one while
// SessionEnd is being delivered, and every step of the exit is bounded anyway.
func Attach(ctx context.Context) (context.Context, *Console) {
	ctx, end := context.WithCancelCause(ctx)
	// Ignoring SIGPIPE instead would make the tools inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() { end(fmt.Errorf("%w (%s)", errSignal, <-signals)) }()

	stdout := &stream{out: os.Stdout, ending: ctx.Done(), broke: func() { end(errOutputClosed) }}
	return ctx, &Console{
		Stdout:           stdout,
		stdout:           stdout,
		StdoutIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
		Stderr:           &stream{out: os.Stderr, ending: ctx.Done(), broke: func() {}},
		terminal:         term.IsTerminal(int(os.Stderr.Fd())),
	}
}

// Loading lets a person give up on a slow start, such as one that compiles hooks: until done is
// called, a second SIGINT ends the process. No session has begun, so no SessionEnd is owed.
func (c *Console) Loading() (done func()) {
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	go func() {
		if _, open := <-interrupts; open {
			c.Warn("the run ends once its hooks have loaded; interrupt again to leave now")
		}
		if _, open := <-interrupts; open {
			os.Exit(1)
		}
	}()
	return func() {
		signal.Stop(interrupts)
		close(interrupts)
	}
}

// OutputErr returns the error that ended writing to Stdout, if one did.
func (c *Console) OutputErr() error {
	c.stdout.mu.Lock()
	defer c.stdout.mu.Unlock()
	return c.stdout.err
}

// EndReason is the reason of SessionEnd for a session that ran under ctx, and ended for the
// usual reason unless ctx says otherwise.
func EndReason(ctx context.Context, usual string) string {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errSignal):
		return "signal"
	case errors.Is(cause, errOutputClosed):
		return "output_closed"
	}
	return usual
}

// maxStall is how long a write may stall once the session is ending.
const maxStall = time.Second

// stream is an output whose reader cannot hold up the exit by not reading.
type stream struct {
	out    io.Writer
	ending <-chan struct{}
	broke  func()

	mu  sync.Mutex
	err error
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = s.write(bytes.Clone(p))
	}
	if s.err != nil {
		s.broke()
		return 0, s.err
	}
	return len(p), nil
}

func (s *stream) write(p []byte) error {
	done := make(chan error, 1)
	go func() {
		_, err := s.out.Write(p)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-s.ending:
	}
	select {
	case err := <-done:
		return err
	case <-time.After(maxStall):
		return os.ErrDeadlineExceeded
	}
}
