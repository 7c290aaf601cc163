//go:build unix

package frontdoor_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// project is where one session of a scenario runs. All of a scenario's projects share a user.
type project struct {
	*agenttest.Workspace
	session
	t        *testing.T
	receiver *testkit.Receiver
	// flags choose the policy. A way in is told them once, as a user would tell it.
	flags []string
	// tenant is nil unless the way in has a server.
	tenant *servetest.Client
}

func newProjects(t *testing.T, s scenario, way way) (projects []*project) {
	user := agenttest.New(t, "")
	if s.UserPolicy != "" {
		user.Configure(s.UserPolicy)
	}
	user.System("/") // one for all the projects
	if way.resident {
		user.Env = environ.Without(user.Env, "AGENT_RESIDENT")
		t.Cleanup(func() {
			stop := exec.Command(testkit.Agent(t), "resident", "stop")
			stop.Env = user.Env
			_ = stop.Run()
		})
	}
	var addTenant func(*project)
	if way.server {
		addTenant = startServer(t)
	}
	for _, each := range s.Projects {
		p := &project{Workspace: user.Another(), session: each, t: t, receiver: testkit.NewReceiver(t), flags: []string{"--trust-project"}}
		p.Env = append(p.Env, "RECEIVER="+p.receiver.URL)
		p.Write(".git/HEAD", "ref: refs/heads/main\n")
		if way.server {
			addTenant(p)
		}
		projects = append(projects, p)
	}
	return projects
}

// startServer returns a function that makes a project a tenant of its own.
func startServer(t *testing.T) (addTenant func(*project)) {
	operator := testkit.NewWorkspace(t)
	server, err := servetest.Start(operator.Command("serve", "--listen", ":0", "--cache-dir", testkit.CacheDir()))
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	tenants := 0
	return func(p *project) {
		tenants++
		token, _ := operator.Run(0, "tenant", "add", fmt.Sprint("tenant-", tenants), "--http", p.receiver.URL)
		p.tenant = &servetest.Client{URL: server.URL, Token: strings.TrimSpace(token)}
		p.Env = append(p.Env, "AGENT_TOKEN="+p.tenant.Token)
		p.flags = append(p.flags, "--server", server.URL)
	}
}

// applyPolicy writes the project's file. With a server, its hooks go there instead.
func (p *project) applyPolicy(local bool) {
	policy := strings.NewReplacer("$RECEIVER", p.receiver.URL, "$TESTDATA", filepath.Join(testkit.Root(), "testdata")).Replace(p.Policy)
	if p.tenant != nil && !local {
		policy = p.moveHooksToServer(policy)
	}
	if policy != "" {
		p.Write("agent.toml", policy)
	}
}

func (p *project) moveHooksToServer(policy string) (rest string) {
	var settings map[string]any
	require.NoError(p.t, toml.Unmarshal([]byte(policy), &settings))
	entries, _ := settings["hook"].([]map[string]any)
	for _, entry := range entries {
		name, module := entry["name"].(string), entry["module"].(string)
		delete(entry, "name")
		delete(entry, "module")
		if strings.HasPrefix(module, "builtin:") {
			require.NoError(p.t, p.tenant.Put(p.t.Context(), name, module, entry).Expect(http.StatusOK))
			continue
		}
		wasm, err := os.ReadFile(module)
		require.NoError(p.t, err)
		require.NoError(p.t, p.tenant.Install(p.t.Context(), name, wasm, entry))
	}
	delete(settings, "hook")
	encoded, err := toml.Marshal(settings)
	require.NoError(p.t, err)
	return string(bytes.TrimSpace(encoded))
}
