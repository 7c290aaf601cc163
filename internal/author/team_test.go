package author_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// team is a publisher and a registry, which can go away or lie.
type team struct {
	*user
	// policy and hook are references without tags.
	policy, hook string
	// blobs counts the requests for files.
	requests, blobs atomic.Int64
	offline         atomic.Bool
	// lieAbout is a kind of object, manifests or blobs, for which the registry sends other bytes.
	lieAbout atomic.Value
}

func startTeam(t *testing.T) *team {
	t.Helper()
	m := &team{user: startUser(t)}
	m.lieAbout.Store("nothing")
	m.hook = startRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
		m.requests.Add(1)
		if strings.Contains(r.URL.Path, "/blobs/") {
			m.blobs.Add(1)
		}
		switch {
		case m.offline.Load():
			http.Error(w, "closed today", http.StatusGone)
		case strings.Contains(r.URL.Path, m.lieAbout.Load().(string)):
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			_, _ = w.Write([]byte("hook = []"))
		default:
			return false
		}
		return true
	})
	m.policy = strings.TrimSuffix(m.hook, "hook") + "policy"
	return m
}

// mate is someone else, on another machine.
func (m *team) mate() *user { return &user{m.T, testkit.NewWorkspace(m.T)} }

// publish pushes a policy under a tag, and returns its pinned reference.
func (m *team) publish(tag, policy string) string {
	m.Helper()
	m.write("agent.toml", policy)
	pinned, _ := m.Workspace.Run(0, "push", "agent.toml", m.policy+":"+tag)
	return strings.TrimSpace(pinned)
}

// elsewhere is the same user in another project.
func (u *user) elsewhere() *user {
	other := *u.Workspace
	other.Dir = u.TempDir()
	return &user{u.T, &other}
}

// blocking is an entry that blocks the commands which hold word.
func blocking(name, word string) string {
	return fmt.Sprintf(`[[hook]]
name = %q
module = "builtin:rules"
events = ["PreToolUse"]
config.rule = [{ tool = "Bash", match = { "tool_input.command" = %q }, decision = "block", reason = "No %[2]s." }]
`, name, word)
}

func including(items ...string) string {
	return "include = ['" + strings.Join(items, "', '") + "']\n"
}

// answer is agent for a command that reads its input.
func (u *user) answer(wantStatus int, input string, args ...string) string {
	u.Helper()
	cmd := u.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	require.Equal(u, wantStatus, cmd.ProcessState.ExitCode(), "agent %s\n%s", args, out)
	return string(out)
}

// tries sends a command as Claude Code does, and returns why it is refused, or "".
func (u *user) tries(command string) string {
	u.Helper()
	id := fmt.Sprint(calls.Add(1))
	return u.send("session-"+id, "PreToolUse", "call-"+id, command)
}

var calls atomic.Int64

func (u *user) send(session, event, call, command string) (refusal string) {
	u.Helper()
	cmd := u.Command("hook", "--host", "claude-code")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name":%q,"session_id":%q,"tool_use_id":%q,"cwd":%q,`+
		`"transcript_path":"t.jsonl","tool_name":"Bash","tool_input":{"command":%q},"tool_response":{}}`,
		event, session, call, u.Dir, command))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	if cmd.ProcessState.ExitCode() == 2 {
		return stderr.String()
	}
	require.Zero(u, cmd.ProcessState.ExitCode(), stderr.String())
	if answer := gjson.GetBytes(out, "hookSpecificOutput"); answer.Get("permissionDecision").Str == "deny" {
		return answer.Get("permissionDecisionReason").Str
	}
	return ""
}

func (u *user) writeOwn(name, content string) {
	u.Helper()
	require.NoError(u, os.WriteFile(filepath.Join(u.Home, name), []byte(content), 0o600))
}
