//go:build interop

package extism_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/extism/go-sdk"
	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func shipped(t *testing.T, name string) string {
	return filepath.Join(testkit.ModuleDir(t, "github.com/extism/go-sdk"), "wasm", name+".wasm")
}

// inStockSDK runs a plug-in as it is, in a new instance.
func inStockSDK(t *testing.T, path, function, input string, config map[string]string) (output, printed string, failed bool) {
	var streams strings.Builder
	manifest := sdk.Manifest{Wasm: []sdk.Wasm{sdk.WasmFile{Path: path}}, Config: config}
	plugin, err := sdk.NewPlugin(t.Context(), manifest, sdk.PluginConfig{
		EnableWasi: true, ModuleConfig: wazero.NewModuleConfig().WithStdout(&streams).WithStderr(&streams),
	}, nil)
	require.NoError(t, err)
	defer func() { _ = plugin.Close(t.Context()) }()
	plugin.SetLogger(func(sdk.LogLevel, string) {})
	status, answer, err := plugin.Call(function, []byte(input))
	return string(answer), streams.String(), err != nil || status != 0
}

// The plug-ins that the SDK ships come from Rust, Go, TinyGo, C and Haskell.
func TestInteropPluginsAnswerAsInTheStockSDK(t *testing.T) {
	for _, c := range []struct {
		name, function, input string
		config                map[string]string
		fails                 bool
	}{
		{name: "alloc", function: "run_test"},
		{name: "config", function: "run_test", config: map[string]string{"thing": "hello"}},
		{name: "config", function: "run_test"},
		{name: "count_vowels", function: "count_vowels", input: strings.Repeat("hello world ", 20_000)},
		{name: "count_vowels_std", function: "_start", input: "hello world"},
		{name: "exit", function: "_start", config: map[string]string{"code": "0"}},
		{name: "exit", function: "_start", config: map[string]string{"code": "2"}, fails: true},
		{name: "fail", function: "run_test", fails: true},
		{name: "hello", function: "run_test"},
		{name: "hello_haskell", function: "testing", input: "John", config: map[string]string{"greeting": "Howdy"}},
		{name: "input_offset", function: "input_offset_length", input: "hello world"},
		{name: "log", function: "run_test"},
		{name: "noop", function: "run_test"},
		{name: "println", function: "run_test"},
		{name: "read_write", function: "try_read", config: map[string]string{"path": "/mnt/test.txt"}, fails: true},
		{name: "replace", function: "run_test", input: "a needle in hay"},
		{name: "sleep", function: "run_test", config: map[string]string{"duration": "0"}},
		{name: "std_command", function: "_start", input: "ben"},
		{name: "var", function: "run_test"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			path := shipped(t, c.name)
			want, printed, failed := inStockSDK(t, path, c.function, c.input, c.config)
			require.Equal(t, c.fails, failed)
			w := &world{config: map[string]any{}}
			for key, value := range c.config {
				w.config[key] = value
			}
			p, err := w.start(t, path, c.function)
			require.NoError(t, err)
			for range 3 {
				result, err := p.Call(t.Context(), sandbox.Owner{}, []byte(c.input), w.host())
				require.Equal(t, c.fails, err != nil, "%v", err)
				require.Equal(t, want, string(result.Verdict))
				require.Equal(t, printed, string(result.Output))
			}
		})
	}
}

func TestInteropARustPluginsRequestIsAHostCall(t *testing.T) {
	const url = "http://example.test/"
	path, request := shipped(t, "http_headers"), fmt.Sprintf(`{"url":%q}`, url)
	w := &world{response: abi.HTTPResponse{Status: 200, Headers: map[string]string{"etag": "1"}, Body: "pong"}}
	p, err := w.start(t, path, "http_get")
	require.NoError(t, err)
	require.JSONEq(t, `{"etag":"1"}`, testhost.Answer(t, p, request, w.host()))
	require.Contains(t, w.calls, abi.Call{Op: abi.OpHTTP, Method: "GET", URL: url})
}

func TestInteropPluginsThatNeedMoreAreRefused(t *testing.T) {
	w := &world{response: fmt.Errorf("no http grant")}
	for name, words := range map[string]string{"host": "extism:host/user", "host_memory": `from "host"`, "main": `from "lib"`, "nested.c.instr": "dylibso_observe"} {
		testhost.Fails(t, w.failure(t, shipped(t, name), "run_test", ""), abi.FailLoad, words)
	}
	testhost.Fails(t, w.failure(t, shipped(t, "http"), "run_test", ""), abi.FailTrap, "no http grant")
}
