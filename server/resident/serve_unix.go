//go:build linux || darwin

package resident

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/server/resident/client"
)

const (
	idleVariable = "AGENT_RESIDENT_IDLE"
	defaultIdle  = 10 * time.Minute
	// watchEvery is how often the process looks whether it is still needed.
	watchEvery  = 500 * time.Millisecond
	logName     = "resident.log"
	maxLogBytes = 1 << 20
	// maxTransfer is how long a request or a reply may take on the socket.
	maxTransfer = 10 * time.Second
)

type server struct {
	*pool
	parse    Parser
	socket   client.Socket
	listener *net.UnixListener
	// file is the socket as it was made, to tell it from a successor's.
	file fs.FileInfo
	// database is the file that this process has had open, once there is one.
	database fs.FileInfo
	stop     context.CancelFunc
	handlers sync.WaitGroup
	asked    atomic.Bool
}

// Serve is the resident process. It writes one line to ready once some such process listens, and
// returns when it is idle, is told to stop, or has lost its socket.
func Serve(ctx context.Context, parse Parser, ready io.Writer) error {
	idle := defaultIdle
	if text := os.Getenv(idleVariable); text != "" {
		var err error
		if idle, err = time.ParseDuration(text); err != nil {
			return fmt.Errorf("%s is %q: give a time such as 10m", idleVariable, text)
		}
	}
	// The client that started us may be gone before we say that we listen.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s := &server{parse: parse}
	ctx, s.stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer s.stop()
	var err error
	if s.pool, err = newPool(logLine); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	if s.listener == nil {
		_, err = fmt.Fprintln(ready, "another process listens on", s.socket.Path())
		return err
	}
	_, _ = fmt.Fprintln(ready, "listening on", s.socket.Path())
	s.handlers.Go(func() { s.accept(ctx) })
	wasIdle := s.watch(ctx, idle)
	s.withdraw()
	s.handlers.Wait()
	s.close(ctx, func(*loaded) time.Duration {
		if wasIdle { // and got one last call while leaving
			return engine.ExitWait
		}
		return 0
	})
	return nil
}

func logLine(message string) {
	if info, err := os.Stderr.Stat(); err == nil && info.Size() > maxLogBytes {
		_ = os.Stderr.Truncate(0)
	}
	_, _ = fmt.Fprintf(os.Stderr, "%s %q\n", time.Now().Format(time.RFC3339), message)
}

// locked runs f while no other process makes or removes a socket in the folder.
func (s *server) locked(f func() error) error {
	dir, err := os.Open(s.socket.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", s.socket.Dir, err)
	}
	return f()
}

// listen leaves the listener nil if another process has the socket.
func (s *server) listen() (err error) {
	if s.socket, err = client.Locate(); err != nil {
		return err
	}
	if err := os.MkdirAll(s.socket.Dir, 0o700); err != nil {
		return err
	}
	return s.locked(func() error {
		if conn, err := s.socket.Dial(); err == nil {
			conn.Close()
			return nil
		}
		s.removeDeadSockets()
		err := s.socket.Reach(func(address string) (err error) {
			s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
			return err
		})
		if err != nil {
			return err
		}
		s.listener.SetUnlinkOnClose(false)
		s.file, err = os.Stat(s.socket.Path())
		return errors.Join(err, os.Chmod(s.socket.Path(), 0o600))
	})
}

// removeDeadSockets clears up after processes of any version that were killed.
func (s *server) removeDeadSockets() {
	_ = os.Remove(s.socket.Path())
	entries, _ := os.ReadDir(s.socket.Dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".sock" {
			continue
		}
		other := client.Socket{Dir: s.socket.Dir, Name: entry.Name()}
		if conn, err := other.Dial(); err == nil {
			conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(other.Path())
		}
	}
}

func (s *server) ownsSocket() bool {
	now, err := os.Stat(s.socket.Path())
	return err == nil && os.SameFile(now, s.file)
}

// outdated reports whether the socket or the database is no longer the one that others find by its name.
func (s *server) outdated() bool {
	path, _ := app.DatabasePath(os.Getenv)
	database, _ := os.Stat(path)
	if s.database == nil {
		s.database = database
	}
	return !s.ownsSocket() || s.database != nil && !os.SameFile(s.database, database)
}

// withdraw takes no more requests. A client that was about to be accepted answers for itself.
func (s *server) withdraw() {
	_ = s.locked(func() error {
		if !s.ownsSocket() {
			return nil
		}
		return os.Remove(s.socket.Path())
	})
	_ = s.listener.Close()
}

// watch returns when the process should leave.
func (s *server) watch(ctx context.Context, idle time.Duration) (wasIdle bool) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
		if s.outdated() {
			return false
		}
		if s.asked.Swap(false) {
			last = time.Now()
		}
		if s.trim(ctx, idle) == 0 && time.Since(last) >= idle {
			return true
		}
	}
}

func (s *server) accept(ctx context.Context) {
	// A call in flight finishes when the process is told to stop.
	ctx = context.WithoutCancel(ctx)
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			s.stop()
			return
		}
		s.handlers.Go(func() { s.handle(ctx, conn) })
	}
}

func (s *server) handle(ctx context.Context, conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(maxTransfer))
	request, err := client.ReadRequest(bufio.NewReaderSize(conn, 16<<10))
	if err != nil {
		_ = conn.Close()
		return
	}
	if request.Kind == client.Stop {
		// The connection ends with the process, which is what the client waits for.
		s.stop()
		beat(conn, func() {})
		return
	}
	defer func() { _ = conn.Close() }()
	ctx, gone := context.WithCancel(ctx)
	defer gone()
	finish := beat(conn, gone)
	answer := []byte{client.Declined}
	if reply, ok := s.reply(ctx, request); ok {
		answer = reply.Encode()
	}
	finish(answer)
}

func (s *server) reply(ctx context.Context, request *client.Request) (reply client.Reply, ok bool) {
	switch request.Kind {
	case client.Hook:
		s.asked.Store(true)
		flags, err := s.parse(request.Args)
		if err != nil {
			return reply, false
		}
		return client.Reply(s.answer(ctx, flags, request)), true
	case client.Adopt:
		s.asked.Store(true)
		var setup Setup
		if json.Unmarshal(request.Payload, &setup) != nil {
			return reply, false
		}
		s.handlers.Go(func() { s.adopt(context.WithoutCancel(ctx), setup, anchored(request.Env, request.Dir)) })
		return reply, true
	default:
		return client.Reply{Stdout: fmt.Sprintf("process %d listens on %s", os.Getpid(), s.socket.Path())}, true
	}
}

func (s *server) adopt(ctx context.Context, setup Setup, env []string) {
	l, _, err := s.acquire(ctx, setup, env)
	if err != nil {
		s.warn(err.Error())
		return
	}
	defer s.release(l)
	l.app.Engine().Wake()
}

// beat shows the client that we are at work, until finish sends the answer. It calls gone when
// the client no longer listens.
func beat(conn net.Conn, gone func()) (finish func(answer []byte)) {
	var mu sync.Mutex
	var timer *time.Timer
	send := func(message []byte) error {
		_ = conn.SetWriteDeadline(time.Now().Add(maxTransfer))
		_, err := conn.Write(message)
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(client.BeatEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if send([]byte{client.Beat}) != nil {
			gone()
			return
		}
		timer.Reset(client.BeatEvery)
	})
	return func(answer []byte) {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		_ = send(answer)
	}
}
