package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
)

// WithToolchains puts the agent on PATH, and lets it build hooks with this machine's Go cache and no network.
func (w *Workspace) WithToolchains() *Workspace {
	w.t.Helper()
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	require.NoError(w.t, err)
	w.Env = append(w.Env, "PATH="+filepath.Dir(Agent(w.t))+string(os.PathListSeparator)+os.Getenv("PATH"),
		"GOCACHE="+strings.TrimSpace(string(goCache)), "GOPROXY=off", "GOTOOLCHAIN=local", "CARGO_NET_OFFLINE=true")
	return w
}

// Read returns a file of the project.
func (w *Workspace) Read(name string) string {
	w.t.Helper()
	content, err := os.ReadFile(filepath.Join(w.Dir, name))
	require.NoError(w.t, err)
	return string(content)
}
