//go:build linux || darwin

package resident_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

// longWait bounds what should happen at once, on however busy a machine.
const longWait = time.Minute

// user has a scratch home and a repository, and runs the built binary.
type user struct {
	t                 *testing.T
	binary, home, dir string
	env               []string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	// Longer than a socket's address may be.
	u := &user{t: t, binary: testkit.Agent(t), home: filepath.Join(t.TempDir(), strings.Repeat("long", 30))}
	u.env = []string{"HOME=" + u.home, "AGENT_HOME=" + u.home, "PATH=/usr/bin:/bin"}
	require.NoError(t, os.MkdirAll(u.home, 0o700))
	require.NoError(t, os.MkdirAll(testkit.CacheDir(), 0o700))
	require.NoError(t, os.Symlink(testkit.CacheDir(), filepath.Join(u.home, "cache")))
	u.dir = u.newProject()
	t.Cleanup(func() { u.run("", "resident", "stop") })
	return u
}

func (u *user) newProject() string {
	dir, err := filepath.EvalSymlinks(u.t.TempDir())
	require.NoError(u.t, err)
	u.write(filepath.Join(dir, ".git", "HEAD"), "ref: refs/heads/main\n")
	return dir
}

func (u *user) with(env ...string) *user {
	other := *u
	other.env = append(append([]string{}, u.env...), env...)
	return &other
}

func (u *user) in(dir string) *user {
	other := *u
	other.dir = dir
	return &other
}

func (u *user) write(path, content string) {
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(u.t, os.WriteFile(path, []byte(content), 0o700))
}

func (u *user) read(path string) string {
	content, err := os.ReadFile(path)
	require.NoError(u.t, err)
	return string(content)
}

func (u *user) configure(toml string) { u.write(filepath.Join(u.home, "agent.toml"), toml) }

// blocking is a hook that blocks every such event.
func blocking(event, reason string) string {
	return fmt.Sprintf("[[hook]]\nname = %[1]q\nmodule = 'builtin:rules'\nevents = [%[1]q]\n"+
		"config.rule = [{ match = { host = '.' }, decision = 'block', reason = %[2]q }]\n", event, reason)
}

// checking is a hook that runs a script at Stop, and blocks with its output if it fails.
func checking(script string) string {
	return fmt.Sprintf("[[hook]]\nmodule = 'builtin:check'\nevents = ['Stop']\ngrant.run.it = ['sh', '-c', %q]\n", script)
}

type result struct {
	stdout, stderr string
	exit           int
}

func (r result) get(path string) string { return gjson.Get(r.stdout, path).String() }

// denial is the reason of Claude Code's or Codex's refusal of a tool.
// denial is the hooks' reason, without the hint on how to lift the block.
func (r result) denial() string {
	reason := r.get("hookSpecificOutput.permissionDecisionReason")
	return strings.TrimSuffix(reason, "\n"+approval.ForModel(agenttest.AllowID(reason)))
}

var passed = result{stdout: "{}\n"}

func (u *user) start(stdin io.Reader, args ...string) (wait func() result) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*longWait)
	cmd := exec.CommandContext(ctx, u.binary, args...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = u.dir, u.env, stdin, &stdout, &stderr
	require.NoError(u.t, cmd.Start())
	return func() result {
		defer cancel()
		_ = cmd.Wait()
		return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

func (u *user) run(stdin string, args ...string) result {
	return u.start(strings.NewReader(stdin), args...)()
}

// payload is a captured one, from the user's folder, with pairs of a key and its text laid over it.
func (u *user) payload(host, event string, changes ...string) string {
	payload := u.read(filepath.Join(testkit.Root(), "internal", "bridge", "testdata", "payloads", host, event+".json"))
	payload = strings.ReplaceAll(payload, "/home/user/project", u.dir)
	for i := 0; i < len(changes); i += 2 {
		var err error
		payload, err = sjson.Set(payload, changes[i], changes[i+1])
		require.NoError(u.t, err)
	}
	return payload
}

func (u *user) hook(host, event string, flags ...string) result {
	return u.run(u.payload(host, event), append([]string{"hook", "--host", host}, flags...)...)
}

// resident returns the process's id, or zero.
func (u *user) resident() (pid int) {
	_, _ = fmt.Sscanf(u.run("", "resident", "status").stdout, "process %d", &pid)
	return pid
}

func (u *user) eventually(what string, holds func() bool) {
	u.t.Helper()
	require.Eventually(u.t, holds, longWait, 25*time.Millisecond, what)
}

// ended counts a process that nobody has reaped as gone.
func ended(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return strings.Contains(string(stat), ") Z ")
	}
	return exec.Command("sh", "-c", fmt.Sprint("kill -0 ", pid)).Run() != nil
}

// receiver is an observer's service, which starts out down.
type receiver struct {
	url     string
	up      atomic.Bool
	refused atomic.Int64
	got     chan delivery
}

type delivery struct {
	token string
	event gjson.Result
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{got: make(chan delivery, 16)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !r.up.Load() {
			r.refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(request.Body)
		r.got <- delivery{request.Header.Get("X-Token"), gjson.ParseBytes(body)}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) hook(event string) string {
	return fmt.Sprintf("[[hook]]\nmodule = 'builtin:webhook'\nevents = [%q]\nconfig.headers.X-Token = '{{TOKEN}}'\n"+
		"grant = { http = [%q], secrets.TOKEN.env = 'TOKEN' }\n", event, r.url)
}

func (r *receiver) next(t *testing.T) delivery {
	t.Helper()
	select {
	case d := <-r.got:
		return d
	case <-time.After(longWait):
		require.FailNow(t, "nothing was delivered")
		return delivery{}
	}
}
