package testkit

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Workspace is a project folder and an empty home, in which to run the agent binary.
type Workspace struct {
	Dir, Home string
	// Env is the whole environment.
	Env []string
	t   testing.TB
}

// NewWorkspace makes a workspace that shares only the compilation cache with other tests.
func NewWorkspace(t testing.TB) *Workspace {
	t.Helper()
	w := &Workspace{Dir: t.TempDir(), Home: t.TempDir(), t: t}
	w.Env = []string{"AGENT_HOME=" + w.Home, "HOME=" + w.Home, "PATH=" + os.Getenv("PATH"), "AGENT_RESIDENT=off"}
	require.NoError(t, os.MkdirAll(CacheDir(), 0o700))
	require.NoError(t, os.Symlink(CacheDir(), filepath.Join(w.Home, "cache")))
	return w
}

// Write makes a file in the project.
func (w *Workspace) Write(name, text string) {
	w.t.Helper()
	require.NoError(w.t, os.WriteFile(filepath.Join(w.Dir, name), []byte(text), 0o600))
}

// Command returns the agent, not yet started. It is killed when the test ends.
func (w *Workspace) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.t.Context(), Agent(w.t), args...)
	cmd.Dir, cmd.Env = w.Dir, w.Env
	return cmd
}

// Run runs the agent, and requires that it exits with status.
func (w *Workspace) Run(status int, args ...string) (stdout, stderr string) {
	w.t.Helper()
	return w.Start(args...).Wait(status)
}

// Shell runs a script with the agent on its PATH, requires that each command succeeds, and
// returns all that they print.
func (w *Workspace) Shell(script string) string {
	w.t.Helper()
	cmd := exec.CommandContext(w.t.Context(), "sh", "-e", "-c", script)
	cmd.Dir = w.Dir
	cmd.Env = append(slices.Clone(w.Env),
		"PATH="+filepath.Dir(Agent(w.t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	require.NoError(w.t, err, "%s", out)
	return string(out)
}

// Started is an agent that is running.
type Started struct {
	*exec.Cmd
	t              testing.TB
	stdout, stderr bytes.Buffer
}

// Start runs the agent in the background.
func (w *Workspace) Start(args ...string) *Started {
	w.t.Helper()
	s := &Started{Cmd: w.Command(args...), t: w.t}
	s.Stdout, s.Stderr = &s.stdout, &s.stderr
	require.NoError(w.t, s.Start())
	w.t.Cleanup(func() { _ = s.Cmd.Wait() })
	return s
}

// Wait requires that the agent exits with status, which is -1 for a signal.
func (s *Started) Wait(status int) (stdout, stderr string) {
	s.t.Helper()
	_ = s.Cmd.Wait()
	require.Equal(s.t, status, s.ProcessState.ExitCode(), "%q\n%s\n%s", s.Args[1:], &s.stdout, &s.stderr)
	return s.stdout.String(), s.stderr.String()
}

// Receiver is a webhook's other end, on loopback.
type Receiver struct {
	URL string
	// Refusal, unless it is zero, is the status of every answer, and no body is kept.
	Refusal atomic.Int64
	// Requests counts those that were refused too.
	Requests atomic.Int64

	mu     sync.Mutex
	bodies []string
}

// NewReceiver starts a receiver that lasts as long as the test.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		defer r.Requests.Add(1)
		if status := r.Refusal.Load(); status != 0 {
			w.WriteHeader(int(status))
		} else if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.bodies = append(r.bodies, string(body))
		}
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Bodies returns what was accepted, in order. A body that came again at once is listed once.
func (r *Receiver) Bodies() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Clone(r.bodies))
}
