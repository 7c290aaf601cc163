//go:build linux || darwin

package resident

import (
	"context"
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
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
)

const (
	idleVariable = "AGENT_RESIDENT_IDLE"
	defaultIdle  = 10 * time.Minute
	// watchEvery is how often the process looks whether it is still needed.
	watchEvery  = 500 * time.Millisecond
	logName     = "resident.log"
	maxLogBytes = 1 << 20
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
	// lastFlags spares nearly every call the parsing of its flags.
	lastFlags atomic.Pointer[parsedFlags]
}

// Serve is the resident process. It writes one line to ready once some such process listens, and
// returns when it is idle, is told to stop, or has lost its socket.
func Serve(ctx context.Context, parse Parser, ready io.Writer) error {
	idle := defaultIdle
	if text := os.Getenv(idleVariable); text != "" {
		var err error
		idle, err = time.ParseDuration(text)
		if err != nil {
			return fmt.Errorf("%s is %q: give a time such as 10m", idleVariable, text)
		}
	}
	// The client that started us may be gone before we say that we listen.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s := &server{parse: parse}
	ctx, s.stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer s.stop()
	var err error
	s.pool, err = newPool(logLine)
	if err != nil {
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
	s.socket, err = client.Locate()
	if err != nil {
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
	last := time.Now()
	for {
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
