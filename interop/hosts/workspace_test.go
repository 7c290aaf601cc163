//go:build interop

package hosts_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

const (
	prompt       = "Do the task."
	plantedKey   = "ghp_" + "k9Qw3Zr7Lm2Xv8Bn4Tc6Yh1Pd5Sg0Fj3Ua7E"
	besideTheKey = "the deploy token is"
)

// workspace is a scratch home and repository in which one host has the bridge installed.
type workspace struct {
	*agenttest.Workspace
	t     *testing.T
	host  string
	stops *testkit.Receiver
	// unapproved leaves off the last flag of the host, which approves the tools.
	unapproved bool
	// flags are added to the host's.
	flags []string
	// openCodePermission is that key of OpenCode's settings.
	openCodePermission string
	// program is this binary, and wrapper the words before every command.
	program string
	wrapper []string
	// codexSettings are added to the user's. unreviewed leaves Codex's review of hooks on.
	codexSettings string
	unreviewed    bool
}

func peer(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	require.NotEmpty(t, path, "%s is not set: run make interop-hosts", variable)
	return path
}

func newWorkspace(t *testing.T, host string) *workspace {
	w := withoutEntries(t, host)
	w.agent("install", strings.TrimRight(host, "12"))
	return w
}

func withoutEntries(t *testing.T, host string) *workspace {
	w := &workspace{Workspace: agenttest.New(t, ""), t: t, host: host, stops: testkit.NewReceiver(t)}
	w.program = testkit.Agent(t)
	// The default folders and the resident process, as a user has them.
	w.Env = []string{
		"PATH=" + filepath.Dir(peer(t, "HOSTS_NODE")) + ":/usr/bin:/bin", "HOME=" + w.Home,
		"XDG_CACHE_HOME=" + filepath.Join(testkit.CacheDir(), "hosts"),
	}
	t.Cleanup(func() { w.agent("resident", "stop") })

	w.write(".config/wasmhooks/agent.toml", strings.Replace(w.read("testdata/agent.toml"), "RECEIVER", w.stops.URL, 1))
	w.write(".config/wasmhooks/crash.wasm", w.read(filepath.Join(testkit.Root(), "internal/bridge/testdata/crash.wasm")))
	w.write(".config/wasmhooks/rewrite.wasm", w.read("testdata/rewrite.wasm"))
	w.write(".gemini/settings.json", `{"security":{"auth":{"selectedType":"gemini-api-key"}},"privacy":{"usageStatisticsEnabled":false}}`)
	w.Write("notes.txt", besideTheKey+" "+plantedKey+"\n")
	w.output(w.Env, "", "git", "init", "-q")
	return w
}

func (w *workspace) read(path string) string {
	content, err := os.ReadFile(path)
	require.NoError(w.t, err)
	return string(content)
}

func (w *workspace) write(inHome, content string) { w.Write(filepath.Join(w.Home, inHome), content) }

func (w *workspace) output(env []string, stdin string, argv ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	cmd := proc.Command(ctx, slices.Concat(w.wrapper, argv)...)
	cmd.Dir, cmd.Env, cmd.Stdin = w.Dir, env, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(w.t, err, "%s\n%s", argv, out)
	return string(out)
}

func (w *workspace) agent(args ...string) string {
	return w.output(w.Env, "", append([]string{w.program}, args...)...)
}

// reasonFor returns why the hooks refuse a command, up to where a host's quoting could differ.
func (w *workspace) reasonFor(command string) string {
	event := fmt.Sprintf(`{"hook_event_name":"PreToolUse","cwd":%q,"tool_name":"Bash","tool_input":{"command":%q}}`, w.Dir, command)
	reason := gjson.Get(w.output(w.Env, event+"\n", testkit.Agent(w.t), "eval"), "reason").Str
	reason, _, _ = strings.Cut(reason, `"`)
	require.Greater(w.t, len(reason), 20)
	return strings.TrimSuffix(reason, ".")
}

func (w *workspace) observedStops() (stops []gjson.Result) {
	w.agent("flush")
	for _, body := range w.stops.Bodies() {
		stops = append(stops, gjson.Parse(body))
	}
	return stops
}

// unpackCopilot keeps two first starts from filling the shared cache at the same time.
var unpackCopilot sync.Once

// run gives the host one prompt, to which the model answers with the tool call that model
// describes. It returns the text of the fullest request that the model then got.
func (w *workspace) run(model ...string) string {
	log := filepath.Join(w.t.TempDir(), "requests")
	mock := exec.Command(peer(w.t, "HOSTS_NODE"), append([]string{"testdata/mock-model.mjs", "--log", log}, model...)...)
	mock.Env = w.Env
	stdout, err := mock.StdoutPipe()
	require.NoError(w.t, err)
	require.NoError(w.t, mock.Start())
	defer func() { _, _ = mock.Process.Kill(), mock.Wait() }()
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(w.t, err)
	url = strings.TrimSpace(url)

	env, argv := w.launch(url)
	if w.unapproved {
		argv = argv[:len(argv)-1]
	}
	argv = append(argv, w.flags...)
	// Whatever else the host would fetch ends at the mock as well.
	env = append(env, "HTTP_PROXY="+url, "HTTPS_PROXY="+url, "NO_PROXY=127.0.0.1", "NODE_USE_ENV_PROXY=1")
	env = append(env, w.Env...)
	if w.host == "copilot" {
		unpackCopilot.Do(func() { w.output(env, "", argv[0], "--no-auto-update", "--version") })
	}
	w.t.Log(w.output(env, "", argv...))

	var fullest string
	for request := range strings.Lines(w.read(log)) {
		if strings.Contains(request, plantedKey) {
			return strings.Join(texts(gjson.Parse(request)), "\n")
		}
		if len(request) > len(fullest) {
			fullest = request
		}
	}
	conversation := gjson.Get(fullest, "body.[messages,input,contents]")
	return strings.Join(texts(conversation), "\n")
}

func texts(value gjson.Result) (all []string) {
	if value.Type != gjson.JSON {
		return []string{value.String()}
	}
	for _, item := range value.ForEach {
		all = append(all, texts(item)...)
	}
	return all
}

func (w *workspace) launch(url string) (env, argv []string) {
	modules, node := peer(w.t, "HOSTS_MODULES"), peer(w.t, "HOSTS_NODE")
	platform := runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	switch w.host {
	case "copilot":
		return []string{
				"COPILOT_OFFLINE=true", "COPILOT_PROVIDER_TYPE=anthropic", "COPILOT_PROVIDER_BASE_URL=" + url,
				"COPILOT_PROVIDER_API_KEY=dummy", "COPILOT_MODEL=mock", "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS=true",
			},
			[]string{peer(w.t, "HOSTS_MORE_MODULES") + "/@github/copilot-" + platform + "/copilot", "-p", prompt, "--no-auto-update", "--allow-all-tools"}
	case "opencode1", "opencode2":
		w.write(".config/opencode/opencode.json", fmt.Sprintf(`{"permission":%s,"provider":{"mock":{"npm":"@ai-sdk/anthropic",
			"options":{"baseURL":"%s/v1","apiKey":"dummy"},"models":{"m":{}}}}}`, cmp.Or(w.openCodePermission, "{}"), url))
		argv = []string{peer(w.t, "HOSTS_MORE_MODULES") + "/opencode-" + platform + "/bin/opencode", "run"}
		if w.host == "opencode2" {
			argv = []string{peer(w.t, "HOSTS_MORE_MODULES") + "/@opencode/cli-" + platform + "/bin/opencode", "run", "--standalone"}
		}
		// OpenCode puts an argument that has spaces in quotes.
		return []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "npm_config_offline=true"},
			slices.Concat(argv, []string{"-m", "mock/m"}, strings.Fields(prompt))
	case "claude-code":
		return []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
			[]string{modules + "/@anthropic-ai/claude-code-" + platform + "/claude", "-p", prompt, "--permission-mode", "default", "--allowedTools=Bash,Grep,Skill,Agent"}
	case "codex":
		// Codex offers apply_patch only to a model that it knows.
		w.write(".codex/config.toml", fmt.Sprintf(`model = "gpt-5.5"
model_provider = "mock"
analytics = { enabled = false }
model_providers.mock = { name = "mock", base_url = "%s/v1", wire_api = "responses", env_key = "MOCK_KEY" }
`, url)+w.codexSettings)
		argv = []string{node, modules + "/@openai/codex/bin/codex.js", "exec"}
		if !w.unreviewed {
			argv = append(argv, "--dangerously-bypass-hook-trust")
		}
		return []string{"MOCK_KEY=dummy"}, append(argv, "-s", "danger-full-access", prompt)
	case "gemini":
		return []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=dummy", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true"},
			[]string{node, modules + "/@google/gemini-cli/bundle/gemini.js", "-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", prompt}
	}
	// Letta Code looks for local model servers on their usual ports unless it is told otherwise.
	none := url + "/none"
	return []string{
			"LMSTUDIO_BASE_URL=" + url + "/v1", "OLLAMA_BASE_URL=" + none, "LLAMA_CPP_BASE_URL=" + none, "LETTA_BASE_URL=" + none,
			"DO_NOT_TRACK=1", "DISABLE_AUTOUPDATER=1",
		},
		[]string{node, modules + "/@letta-ai/letta-code/letta.js", "--backend", "local", "-m", "lmstudio/mock", "-p", prompt, "--permission-mode=standard", "--yolo"}
}
