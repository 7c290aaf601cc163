package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// noticeable is how long a wait lasts before it is shown, and how often its line is drawn again.
const noticeable = 500 * time.Millisecond

// statusLine is a terminal whose last line may say what the command is waiting for. Whatever is
// written to it takes that line's place.
type statusLine struct {
	out io.Writer

	mu      sync.Mutex
	width   int  // of the status that is showing
	midLine bool // the last write left its line open
}

// withStatusLine lets a writer to stderr show long waits, if that is a terminal.
func withStatusLine(stderr io.Writer) io.Writer {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return &statusLine{out: stderr}
	}
	return stderr
}

// showWait says what the command is doing, and for how long, until done is first called.
func showWait(cmd *cobra.Command, what string) (done func()) {
	line, ok := cmd.ErrOrStderr().(*statusLine)
	if !ok {
		return func() {}
	}
	started, ticker, ended := time.Now(), time.NewTicker(noticeable), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-ticker.C:
				line.show(fmt.Sprintf("%s... %.1f s", what, time.Since(started).Seconds()))
			case <-ended:
				line.show("")
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(ended)
		drawing.Wait()
	})
}

func (s *statusLine) show(status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if !s.midLine && status != "" {
		s.width, _ = io.WriteString(s.out, status)
	}
}

func (s *statusLine) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if len(p) > 0 {
		s.midLine = p[len(p)-1] != '\n'
	}
	return s.out.Write(p)
}

// erase uses spaces, which every terminal understands.
func (s *statusLine) erase() {
	if s.width > 0 {
		_, _ = fmt.Fprintf(s.out, "\r%*s\r", s.width, "")
		s.width = 0
	}
}
