//go:build interop

package author

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

const (
	registryUser, registryPassword = "publisher", "test-password"
	// registryHash is the bcrypt of registryPassword, at the least cost.
	registryHash = "$2b$04$kOfIe/8L7qHPHlX1nJaQ9eiRC8HtZvpkwJ4CzmURbxwqFouc7pOf."
)

func startRegistry(t *testing.T) (address string, stop func()) {
	return testkit.StartRegistry(t, registryUser+":"+registryHash)
}

func (u *user) logIn(registry, password string) {
	login := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + password))
	u.write("docker/config.json", fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, registry, login))
	u.Env = append(u.Env, "DOCKER_CONFIG="+filepath.Join(u.Dir, "docker"))
}

func get(t *testing.T, url string) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.SetBasicAuth(registryUser, registryPassword)
	request.Header.Set("Accept", "application/vnd.oci.image.manifest.v1+json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return body
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func TestInteropPublishAndInstallThroughARegistry(t *testing.T) {
	t.Parallel()
	registry, stop := startRegistry(t)
	reference, api := "oci://"+registry+"/team/gate", "http://"+registry+"/v2/team/gate"

	publisher := newUser(t)
	publisher.agent("new", "gate", "--lang", "c")
	publisher.agent("build", "gate")
	wasm := []byte(publisher.Read("gate/gate.wasm"))
	assert.Contains(t, publisher.run(1, "", "push", "gate/gate.wasm", reference), "run docker login "+registry)
	publisher.logIn(registry, "wrong")
	assert.Contains(t, publisher.run(1, "", "push", "gate/gate.wasm", reference), "run docker login "+registry)
	publisher.logIn(registry, registryPassword)
	assert.Contains(t, publisher.run(2, "", "push", "gate/gate.wasm", "team/gate:1"), "names no registry")
	pinned := strings.TrimSpace(publisher.agent("push", "gate", reference))

	manifest := get(t, api+"/manifests/0.1.0")
	assert.Equal(t, reference+":0.1.0@"+digestOf(manifest), pinned)
	assert.Equal(t, reference+":stable@"+digestOf(manifest)+"\n", publisher.agent("push", "gate/gate.wasm", reference+":stable"))
	var described struct{ Config struct{ Digest string } }
	require.NoError(t, json.Unmarshal(manifest, &described))
	settings := get(t, api+"/blobs/"+described.Config.Digest)
	assert.JSONEq(t, fmt.Sprintf(`{"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [%q]}`, digestOf(wasm)), string(settings))
	assert.JSONEq(t, fmt.Sprintf(`{
		"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
		"config": {"mediaType": "application/vnd.wasm.config.v0+json", "digest": %q, "size": %d},
		"layers": [{"mediaType": "application/wasm", "digest": %q, "size": %d, "annotations": {"org.opencontainers.image.title": "gate.wasm"}}],
		"annotations": {
			"org.opencontainers.image.title": "gate", "org.opencontainers.image.version": "0.1.0",
			"org.opencontainers.image.description": "Blocks shell commands that hold a forbidden phrase."
		}}`, digestOf(settings), len(settings), digestOf(wasm), len(wasm)), string(manifest))
	assert.Equal(t, wasm, get(t, api+"/blobs/"+digestOf(wasm)))

	publisher.write("other.wasm", append(slices.Clone(wasm), 0, 2, 1, 'x'))
	assert.Contains(t, publisher.run(1, "", "push", "other.wasm", reference), "published already")

	installer := newUser(t)
	assert.Contains(t, installer.run(1, "", "add", "--yes", pinned), "run docker login")
	installer.logIn(registry, registryPassword)
	assert.Contains(t, installer.run(1, "", "add", "--yes", reference+":9"), "the registry does not have it")
	assert.Contains(t, installer.agent("inspect", reference+":stable"), strings.TrimPrefix(digestOf(wasm), "sha256:"))
	installer.run(0, "y\n", "add", pinned)

	stop()
	const push = `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git push --force"}}`
	assert.Contains(t, installer.run(0, push, "eval"), "git push --force is not allowed here")

	stored := ".agent/hooks/gate-" + strings.TrimPrefix(digestOf(wasm), "sha256:")[:12] + ".wasm"
	require.Equal(t, wasm, []byte(installer.Read(stored)))
	installer.write(stored, append(wasm, 0, 2, 1, 'x'))
	assert.Contains(t, installer.run(2, push, "eval"), "does not match its sha256 pin")
}

func TestInteropShareAPolicyThroughARegistry(t *testing.T) {
	t.Parallel()
	registry, stop := startRegistry(t)
	reference := "oci://" + registry + "/team/policy"
	const commit = `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git commit --no-verify"}}`

	publisher := newUser(t)
	publisher.logIn(registry, registryPassword)
	publisher.write("agent.toml", []byte("[[hook]]\nmodule = 'builtin:secrets'\ngrant.rewrite = true\n"))
	first := strings.TrimSpace(publisher.agent("push", "agent.toml", reference+":1.9.0"))
	manifest := get(t, "http://"+registry+"/v2/team/policy/manifests/1.9.0")
	assert.Equal(t, reference+":1.9.0@"+digestOf(manifest), first)

	installer := newUser(t)
	assert.Contains(t, installer.run(1, "", "add", "--yes", first), "run docker login")
	installer.logIn(registry, registryPassword)
	installer.agent("add", "--yes", reference+":1.9.0")
	installer.run(0, commit, "hook", "--host", "claude-code")

	publisher.write("gate.ts", []byte(sample))
	publisher.agent("add", "--yes", "gate.ts")
	publisher.write("tests/policy.toml", fmt.Appendf(nil, "[[case]]\nname = 'no-verify'\nevent = '%s'\nexpect.decision = 'block'\n", commit))
	assert.Contains(t, publisher.run(1, "", "push", "agent.toml", reference+":1.9.0"), "published already")
	second := strings.TrimSpace(publisher.agent("push", "agent.toml", reference+":1.10.0"))
	assert.Contains(t, installer.agent("test", second), "1 passed, 0 failed")
	assert.Regexp(t, "(?s)Hook gate: added.*pass -> block", installer.run(0, "y\n", "update"))
	assert.Equal(t, "include = [\""+second+"\"]\n", installer.Read("agent.toml"))

	// A clone that lacks a module fetches it by its own digest.
	publisher.agent("push", "gate.ts", reference+"-gate:0.1.0")
	installer.agent("add", "--yes", reference+"-gate:0.1.0")
	clone := newUser(t)
	clone.logIn(registry, registryPassword)
	clone.write("agent.toml", []byte(installer.Read("agent.toml")))
	clone.agent("trust", "--yes")

	stop()
	assert.Contains(t, clone.run(0, commit, "eval"), "Run the git hooks.")
	assert.Contains(t, clone.run(1, "", "update"), "connection refused")
}
