//go:build interop

// Package mcp runs the agent against the reference MCP servers, the conformance suite and the Claude Agent SDK.
package mcp

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/provider/providertest"
)

func installed(t *testing.T, path string) string {
	path = filepath.Join(os.Getenv("MCP_TOOLS"), path)
	_, err := os.Stat(path)
	require.NoError(t, err, "run make interop-mcp")
	return path
}

func node(t *testing.T) string { return installed(t, "node/bin/node") }

func program(t *testing.T, name string) string {
	return installed(t, "mcp/node_modules/@modelcontextprotocol/"+name+"/dist/index.js")
}

func stdio(t *testing.T, name, argument string) string {
	return fmt.Sprintf(`{"command":%q,"args":[%q,%q]}`, node(t), program(t, name), argument)
}

// run has the strict mock make calls, each a tool of the server and its input. It returns their results,
// and the last request to the model.
func run(t *testing.T, w *agenttest.Workspace, entry string, calls ...string) (results []string, request string) {
	var replies []providertest.Reply
	for _, call := range calls {
		name, input, _ := strings.Cut(call, " ")
		reply := providertest.Reply{Calls: []providertest.Call{{Name: "mcp__s__" + name, Input: input}}}
		replies = append(replies, reply)
	}
	model := providertest.New(t, append(replies, providertest.Reply{Text: "done"})...)
	w.Env = append(append(w.Env, model.Environ()...), "ANTHROPIC_API_KEY=dummy", "AGENT_MODEL=anthropic/mock")
	outcome := w.Run("", "-p", "go", "--verbose", "--output-format", "stream-json", "--allowedTools", "mcp__s",
		"--mcp-config", `{"mcpServers":{"s":`+entry+`}}`)
	require.Zero(t, outcome.Status, outcome.Stderr)
	assert.NotContains(t, outcome.Stderr, "MCP")
	requests := model.Requests()
	results = outcome.Lines(t).Where("type", "user").Column("message.content.0.content")
	require.Len(t, results, len(calls))
	return results, requests[len(requests)-1].Body
}

func TestFilesystem(t *testing.T) {
	w := agenttest.New(t, "")
	w.Rule("PreToolUse", "tool_input.path", "guarded", "block", "hands off")
	w.Rule("PostToolUse", "tool_response", "poison", "block", "tainted")
	w.Write("bad.txt", "poison")
	path := func(name string) string {
		return fmt.Sprintf(`{"path":%q,"content":"hello"}`, filepath.Join(w.Dir, name))
	}
	results, request := run(t, w, stdio(t, "server-filesystem", w.Dir), "write_file "+path("a.txt"),
		"read_text_file "+path("a.txt"), "write_file "+path("guarded"), "read_text_file "+path("bad.txt"),
		"read_text_file "+path("../outside"))
	assert.Equal(t, "hello", results[1])
	assert.Contains(t, results[2], "hands off")
	assert.NoFileExists(t, filepath.Join(w.Dir, "guarded"))
	assert.Contains(t, results[3], "tainted")
	assert.NotContains(t, request, "poison")
	assert.Contains(t, results[4], "Access denied")
	assert.Len(t, gjson.Get(request, `tools.#(name%"mcp__s__*")#`).Array(), 14)
}

// listen starts the everything server on a free port, and returns its address.
func listen(t *testing.T, w *agenttest.Workspace, transport string) string {
	address := testkit.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	cmd := w.Command(node(t), program(t, "server-everything"), transport)
	cmd.Env = []string{"PORT=" + port}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, agenttest.Patience, 50*time.Millisecond)
	return "http://" + address
}

func TestEverything(t *testing.T) {
	for _, transport := range []string{"stdio", "streamableHttp", "sse"} {
		t.Run(transport, func(t *testing.T) {
			w := agenttest.New(t, "")
			entry := stdio(t, "server-everything", transport)
			switch transport {
			case "streamableHttp":
				entry = fmt.Sprintf(`{"type":"http","url":"%s/mcp"}`, listen(t, w, transport))
			case "sse":
				entry = fmt.Sprintf(`{"type":"sse","url":"%s/sse"}`, listen(t, w, transport))
			}
			results, request := run(t, w, entry, `echo {"message":"hi"}`, "get-tiny-image {}",
				`get-structured-content {"location":"Chicago"}`, `get-resource-links {"count":1}`,
				`get-resource-reference {"resourceType":"Blob"}`, "get-env {}", `get-sum {"a":"x"}`,
				`trigger-long-running-operation {"duration":0.2,"steps":2}`)
			for i, want := range []string{
				"Echo: hi", "[image/png, ", `"temperature"`, "[Resource link] demo://",
				"Resource 1: ", "{", "Invalid", "completed",
			} {
				assert.Contains(t, results[i], want)
			}
			assert.Equal(t, 1, strings.Count(results[2], "temperature"))
			assert.NotContains(t, results[5], "ANTHROPIC")
			assert.Contains(t, request, `"media_type":"image/png"`)
			assert.Len(t, gjson.Get(request, `tools.#(name%"mcp__s__*")#`).Array(), 13)
		})
	}
}

// The suite's other client scenarios need OAuth or elicitation, which need a person.
func TestConformance(t *testing.T) {
	for scenario, script := range map[string]string{
		"initialize": "",
		"tools_call": `{"tool":"mcp__s__add_numbers","input":{"a":2,"b":3}}`,
		"sse-retry":  `{"tool":"mcp__s__test_reconnection","input":{}}`,
	} {
		t.Run(scenario, func(t *testing.T) {
			w := agenttest.New(t, script+`"done"`)
			w.Env = append(w.Env, "AGENT="+testkit.Agent(t))
			w.Write("servers.json", `{"mcpServers":{"s":{"url":"${URL}"}}}`)
			w.Write("client.sh", `URL=$1 "$AGENT" -p go --yolo --mcp-config servers.json >stdout 2>stderr`)
			outcome := w.Finish(w.Command(node(t), program(t, "conformance"),
				"client", "--command", "sh client.sh", "--scenario", scenario))
			require.Zero(t, outcome.Status, "%s\n%s", outcome.Stdout, outcome.Stderr)
			assert.Regexp(t, `Passed: [1-9]\d*/\d+, 0 failed`, outcome.Stdout+outcome.Stderr)
			stdout, err := os.ReadFile(filepath.Join(w.Dir, "stdout"))
			require.NoError(t, err)
			assert.Equal(t, "done\n", string(stdout), "without a warning")
		})
	}
}

func TestClaudeSDK(t *testing.T) {
	for name, delivery := range map[string]string{"initialize": "", "argv": "argv"} {
		t.Run(name, func(t *testing.T) {
			const echo = `{"tool":"mcp__real__echo","input":{"message":"hi"}}`
			add := func(server string) string { return `{"tool":"mcp__` + server + `__add","input":{"a":2,"b":3}}` }
			w := agenttest.New(t, echo+add("calc")+`"one"`+echo+add("later")+`"two"`)
			outcome := w.Finish(w.Command(node(t), filepath.Join(testkit.Root(), "interop/mcp/testdata/claude.mjs"),
				installed(t, "sdks/node_modules"), testkit.Agent(t), program(t, "server-everything"), delivery))
			require.Zero(t, outcome.Status, "%s\n%s", outcome.Stdout, outcome.Stderr)
			lines := outcome.Lines(t)
			assert.Equal(t, []string{"Echo: hi", "calc 5", "Echo: hi", "later 5"},
				lines.Where("type", "user").Column("message.content.0.content"))
			assert.Equal(t, []string{
				`[["broken","failed"],["real","connected"],["calc","connected"]]`,
				`[["broken","failed"],["real","disabled"],["later","connected"]]`,
			}, lines.Where("type", "status").Column("servers.#.[name,status]"))
			assert.JSONEq(t, `{"type":"set","added":["later"],"removed":["calc"],"errors":{}}`,
				lines.Where("type", "set")[0].Raw)
			assert.Contains(t, lines.Where("type", "thrown")[0].Get("message").Str, "not on the PATH")
			assert.Contains(t, lines.Where("type", "result")[0].Get("warnings").Raw, "broken")
		})
	}
}
