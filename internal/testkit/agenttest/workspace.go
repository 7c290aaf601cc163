// Package agenttest adds to testkit's workspace what tests of the runner need: a scripted model,
// hooks, and a driver for stream-json.
package agenttest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// Patience is how long a test waits for what must happen. Only a failure takes that long.
const Patience = 2 * time.Minute

// Workspace is a project folder, a home and the whole environment of the processes run in them.
type Workspace struct {
	Dir, Home string
	Env       []string
	t         *testing.T
}

// New returns a workspace whose model plays script.
func New(t *testing.T, script string) *Workspace {
	base := testkit.NewWorkspace(t)
	w := &Workspace{t: t, Dir: project.Resolve("", base.Dir), Home: base.Home}
	w.Env = append(slices.Clip(base.Env), "AGENT_MODEL=script:"+w.Write(filepath.Join(w.Home, "script.jsonl"), script))
	return w
}

// Another returns a workspace for another project of the same user.
func (w *Workspace) Another() *Workspace {
	return &Workspace{t: w.t, Dir: project.Resolve("", w.t.TempDir()), Home: w.Home, Env: slices.Clone(w.Env)}
}

// Write makes a file, whose name starts from the project unless it is absolute, and returns its path.
func (w *Workspace) Write(name, content string) string {
	path := project.Resolve(w.Dir, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// WriteSystem makes a file of root's, such as config.OrganisationFile(), at [Workspace.System].
func (w *Workspace) WriteSystem(name, content string) string {
	path := w.System(name)
	require.NoError(w.t, rootonly.Publish(path, []byte(content), 0o644))
	if filepath.Dir(name) == rootonly.PolicyDir() { // root shares the tests' cache too
		_ = os.Symlink(testkit.CacheDir(), filepath.Join(filepath.Dir(path), "cache"))
	}
	return path
}

// System returns where a path of the system's is for the processes that start from now on.
func (w *Workspace) System(name string) string {
	root := environ.Getenv(w.Env)(testkit.SystemVariable)
	if root == "" {
		root = project.Resolve("", w.t.TempDir())
		require.NoError(w.t, os.Chmod(root, 0o755))
		w.Env = append(w.Env, testkit.SystemVariable+"="+root)
	}
	return filepath.Join(root, strings.TrimPrefix(name, rootonly.Place("/")))
}

// Configure adds to the user's agent.toml.
func (w *Workspace) Configure(toml string) {
	name := filepath.Join(w.Home, "agent.toml")
	before, _ := os.ReadFile(name)
	w.Write(name, string(before)+toml+"\n")
}

// Rule configures a hook that decides on the events whose field matches pattern.
func (w *Workspace) Rule(event, field, pattern, decision, reason string) {
	w.Configure(fmt.Sprintf(`[[hook]]
name = "%s-%s"
module = "builtin:rules"
events = [%[1]q]
[[hook.config.rule]]
match = { %[3]q = %[4]q }
decision = %[2]q
reason = %[5]q`, event, decision, field, pattern, reason))
}

// Command returns a command that runs in the workspace, and is killed when the test ends.
func (w *Workspace) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.Dir, w.Env, time.Second
	return cmd
}

// Outcome is how a process ended.
type Outcome struct {
	Stdout, Stderr string
	Status         int
}

// Run runs the agent to its end.
func (w *Workspace) Run(stdin string, args ...string) Outcome {
	cmd := w.Command(testkit.Agent(w.t), args...)
	cmd.Stdin = strings.NewReader(stdin)
	return w.Finish(cmd)
}

// Finish runs cmd to its end.
func (w *Workspace) Finish(cmd *exec.Cmd) Outcome {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(w.t, cmd.Start())
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Lines is a list of JSON values.
type Lines []gjson.Result

// Lines reads stdout, every line of which must be JSON.
func (o Outcome) Lines(t *testing.T) (lines Lines) {
	for line := range strings.Lines(o.Stdout) {
		require.True(t, gjson.Valid(line), line)
		lines = append(lines, gjson.Parse(line))
	}
	return lines
}

// Where returns the lines that have value at path.
func (l Lines) Where(path, value string) Lines {
	return slices.DeleteFunc(slices.Clone(l), func(line gjson.Result) bool { return line.Get(path).String() != value })
}

// Column returns what is at path in the lines that have it.
func (l Lines) Column(path string) (values []string) {
	for _, line := range l {
		if value := line.Get(path); value.Exists() {
			values = append(values, value.String())
		}
	}
	return values
}

// Observe configures a webhook on events, and returns a function that lists what it has posted,
// each event once.
func (w *Workspace) Observe(events ...string) func() Lines {
	receiver := testkit.NewReceiver(w.t)
	w.Configure(fmt.Sprintf("[[hook]]\nmodule = \"builtin:webhook\"\nevents = [\"%s\"]\ngrant = { http = [%q] }",
		strings.Join(events, `", "`), receiver.URL))
	return func() (posted Lines) {
		// On a busy machine, the agent may have left before it had delivered everything.
		flush := w.Run("", "flush")
		require.Zero(w.t, flush.Status, flush.Stderr)
		for _, body := range receiver.Bodies() {
			posted = append(posted, gjson.Parse(body))
		}
		return posted
	}
}
