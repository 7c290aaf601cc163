//go:build interop

// Package llama runs the agent on llama.cpp's own server.
package llama

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/provider"
)

// window is neither a default of ours nor the model's own.
const window = 12288

// serve starts the server, and returns the variables that point at it.
func serve(t *testing.T) []string {
	program := os.Getenv("LLAMA_SERVER")
	require.FileExists(t, program, "run make interop-llama")
	dir := t.TempDir()
	model := filepath.Join(dir, "tiny.gguf")
	require.NoError(t, os.WriteFile(model, tinyModel(), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	address := testkit.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)

	server := exec.CommandContext(t.Context(), program, "--model", model, "--host", host, "--port", port, "--offline",
		"--ctx-size", fmt.Sprint(window), "--parallel", "1", "--threads", "1", "--n-predict", "8", "--jinja")
	server.Env, server.Stdout, server.Stderr = []string{"HOME=" + dir}, log, log
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait()
		_ = log.Close()
		if t.Failed() {
			said, _ := os.ReadFile(log.Name())
			t.Logf("the server said:\n%s", said[max(len(said)-4000, 0):])
		}
	})
	require.Eventually(t, func() bool {
		response, err := http.Get("http://" + address + "/health")
		if err != nil {
			return false
		}
		_ = response.Body.Close()
		return response.StatusCode == http.StatusOK
	}, time.Minute, 50*time.Millisecond)
	return []string{"OPENAI_BASE_URL=http://" + address + "/v1", "ANTHROPIC_BASE_URL=http://" + address}
}

func TestLlamaCpp(t *testing.T) {
	server := serve(t)
	for api, env := range map[string][]string{
		"chat":      {"AGENT_MODEL=openai/local"},
		"responses": {"AGENT_MODEL=openai/local", "AGENT_OPENAI_API=responses"},
		"messages":  {"AGENT_MODEL=anthropic/local"},
	} {
		env = append(env, server...)
		workspace := func(t *testing.T) *agenttest.Workspace {
			w := agenttest.New(t, "")
			w.Env = append(w.Env, env...)
			w.Write("note.txt", "the note's words")
			return w
		}

		t.Run(api+"/a reply without tools", func(t *testing.T) {
			model, err := provider.Open("", environ.Getenv(env))
			require.NoError(t, err)
			reply, usage, err := provider.Completer{Model: model}.Ask(t.Context(), "be brief", strings.Repeat("x", 400))
			require.NoError(t, err)
			assert.Equal(t, greeting, reply)
			assert.Greater(t, usage.InputTokens, int64(400), "the server's count, and not an estimate")
			assert.Nil(t, usage.CostUSD)
		})

		t.Run(api+"/a turn with a tool", func(t *testing.T) {
			run := workspace(t).Run("", "-p", "Read the note.", "--output-format=stream-json", "--verbose")
			require.Zero(t, run.Status, "%s\n%s", run.Stdout, run.Stderr)
			lines := run.Lines(t)
			assert.Equal(t, []string{"note.txt"}, lines.Column(`message.content.#(name=="Read").input.file_path`))
			assert.Contains(t, lines.Where("type", "user").Column("message.content.0.content")[0], "the note's words")
			result := lines.Where("type", "result")[0]
			assert.Equal(t, answer, result.Get("result").Str)
			assert.EqualValues(t, window, result.Get("modelUsage.*.contextWindow").Int())
			assert.Greater(t, result.Get("usage.cache_read_input_tokens").Int(), int64(2000), "the second step's prefix")
		})

		// Our estimate of four bytes a token lets these through, so it is the server that refuses.
		t.Run(api+"/a prompt over the window", func(t *testing.T) {
			run := workspace(t).Run("", "-p", strings.Repeat("x", window))
			assert.NotZero(t, run.Status)
			assert.Regexp(t, "exceeds the available context size.*shorten the prompt", run.Stderr)
		})

		t.Run(api+"/a conversation over the window", func(t *testing.T) {
			p := workspace(t).Start("--input-format=stream-json", "--output-format=stream-json", "--verbose")
			compactions := 0
			for range 5 {
				result, lines := p.Say(strings.Repeat("word ", window/25))
				require.Equal(t, answer, result.Get("result").Str, result.Raw)
				compactions += len(lines.Where("subtype", "compact_boundary"))
			}
			assert.Positive(t, compactions)
			assert.Zero(t, p.Close().Status)
		})
	}
}
