package guide

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// NeedPeers lists the pages that need npm, a registry, curl or the Go proxy. make interop runs
// them, and make test the other guides.
var NeedPeers = []string{
	"README.md", "docs/embedding.md",
	"docs/guides/write-a-hook.md", "docs/guides/team.md", "docs/guides/bots.md", "docs/guides/hosting.md",
}

const patience = 5 * time.Minute

// Reader follows one page in a new home folder, which the page calls /home/me. It starts in the
// empty repository ~/shop, and ~/wasmhooks is the checkout.
type Reader struct {
	Home string
	// Env is the whole environment.
	Env []string
	// StandIns are pairs: a text on the page, and what is used in its place.
	StandIns []string

	t       *testing.T
	shell   io.Writer
	replies *bufio.Reader
	status  string
}

// NewReader makes a reader who has the agent on their PATH.
func NewReader(t *testing.T) *Reader {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	system := t.TempDir()
	for _, dir := range []string{home + "/shop", home + "/.cache", system + "/etc", testkit.CacheDir()} {
		require.NoError(t, os.MkdirAll(dir, 0o755))
	}
	require.NoError(t, exec.Command("git", "init", "--quiet", home+"/shop").Run())
	require.NoError(t, os.Symlink(testkit.CacheDir(), home+"/.cache/wasmhooks"))
	return &Reader{
		t: t, Home: home, status: "0",
		Env: []string{
			"HOME=" + home, "PATH=" + filepath.Dir(testkit.Agent(t)) + ":" + os.Getenv("PATH"), "TZ=UTC",
			"AGENT_RESIDENT=off", testkit.SystemVariable + "=" + system,
		},
		StandIns: []string{
			"~/wasmhooks", testkit.Root(), "/home/me", home, "/etc/wasmhooks", system + "/etc/wasmhooks", "sudo ", "",
		},
	}
}

// Follow runs a page, whose path starts from the checkout.
func (r *Reader) Follow(path string) {
	r.t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), path))
	require.NoError(r.t, err)
	r.useFreePorts(string(text))
	steps := parse(strings.NewReplacer(r.StandIns...).Replace(string(text)))
	require.NotEmpty(r.t, steps)

	r.startShell()
	for i, step := range steps {
		if step.file != "" {
			r.write(step)
			continue
		}
		mayFail := i+1 < len(steps) && steps[i+1].command == "echo $?\n"
		r.check(step, mayFail)
	}
}

// useFreePorts replaces the port of each loopback address on the page, wherever that number stands.
func (r *Reader) useFreePorts(page string) {
	for _, address := range regexp.MustCompile(`127\.0\.0\.1:(\d+)`).FindAllStringSubmatch(page, -1) {
		_, free, _ := strings.Cut(testkit.FreeAddress(r.t), ":")
		r.StandIns = append(r.StandIns, address[1], free) // the first pair for a port wins
	}
}

// startShell starts the one shell that runs all commands. It ends with the test, and so do its jobs.
func (r *Reader) startShell() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	shell := proc.Command(ctx, "sh")
	shell.Dir, shell.Env, shell.Stderr = r.Home+"/shop", r.Env, os.Stderr
	commands, err := shell.StdinPipe()
	require.NoError(r.t, err)
	replies, err := shell.StdoutPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, shell.Start())
	r.shell, r.replies = commands, bufio.NewReader(replies)
	r.t.Cleanup(func() {
		// The shell has a process group of its own. Waiting keeps a job from writing to a folder that is being removed.
		_, _ = fmt.Fprintln(commands, "trap '' TERM; kill 0; wait; exit")
		_ = shell.Wait()
		cancel()
	})
}

// run gives a command to the shell, and returns a function that reads what it has printed so far.
func (r *Reader) run(command string) (printed func() string) {
	output := filepath.Join(r.t.TempDir(), "output")
	_, _ = fmt.Fprintf(r.shell, "(exit %s); { %s\n} >'%s' 2>&1 </dev/null; echo $?\n", r.status, command, output)
	status, err := r.replies.ReadString('\n')
	require.NoError(r.t, err, "the shell ended at: %s", command)
	r.status = strings.TrimSpace(status)
	return func() string {
		text, _ := os.ReadFile(output)
		return string(text)
	}
}

func (r *Reader) write(file step) {
	redirect := ">"
	if file.appends {
		redirect = ">>"
	}
	printed := r.run(fmt.Sprintf("cat %s'%s' <<'END_OF_FILE'\n%sEND_OF_FILE", redirect, file.file, file.text))
	require.Equal(r.t, "0", r.status, printed())
}

func (r *Reader) check(command step, mayFail bool) {
	printed := r.run(command.command)
	if strings.HasSuffix(command.command, "&\n") {
		// A job is ready when it has printed what the page shows.
		deadline := time.Now().Add(time.Minute)
		for !matches(command.text, printed()) && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	output := printed()
	if !matches(command.text, output) {
		assert.Fail(r.t, "the page shows other output", "$ %s%s\nbut it printed:\n%s", command.command, command.text,
			output)
	}
	if !mayFail {
		require.Equal(r.t, "0", r.status, "the status of: %s%s", command.command, output)
	}
}
