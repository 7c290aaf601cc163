package extism_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/extism"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

const plugin = "testdata/plugin.wasm"

// world answers host calls, and keeps those that reach outside.
type world struct {
	config map[string]any
	// state is nil unless it is granted.
	state    map[string]json.RawMessage
	response any
	calls    []abi.Call
}

func (w *world) host() *testhost.Host {
	return &testhost.Host{Serve: func(call abi.Call) any {
		switch call.Op {
		case abi.OpSelf:
			return abi.Self{Grant: abi.Grants{State: w.state != nil}}
		case abi.OpConfig:
			return w.config
		case abi.OpGet:
			return w.state[call.Key]
		case abi.OpSet:
			w.state[call.Key] = call.Value
			return call.Value
		}
		w.calls = append(w.calls, call)
		return w.response
	}}
}

func (w *world) start(t *testing.T, path, function string) (*sandbox.Program, error) {
	spec := testhost.Spec(path, w.host())
	spec.Function, spec.Memory = function, 64<<20
	if function == "spin" {
		spec.Fuel = 1_000_000
	}
	return testhost.Runtime(t, sandbox.Options{Plugins: extism.New(), CacheDir: testkit.CacheDir()}).Start(t.Context(), spec)
}

// caller returns a function that calls one export of the test plug-in.
func (w *world) caller(t *testing.T, function string) func(input string) string {
	p, err := w.start(t, plugin, function)
	require.NoError(t, err)
	return func(input string) string { return testhost.Answer(t, p, input, w.host()) }
}

func (w *world) failure(t *testing.T, path, function, input string) error {
	p, err := w.start(t, path, function)
	if err == nil {
		_, err = p.Call(t.Context(), sandbox.Owner{}, []byte(input), w.host())
	}
	return err
}

func TestInputBecomesOutput(t *testing.T) {
	echo := new(world).caller(t, "")
	for _, input := range []string{"event", strings.Repeat("long ", 30_000), "", "short again"} {
		require.Equal(t, input, echo(input))
	}
}

func TestConfigIsText(t *testing.T) {
	setting := (&world{config: map[string]any{"name": "a \"b\"", "limit": 3, "list": []string{"x"}}}).caller(t, "setting")
	require.Equal(t, []string{`a "b"`, "3", `["x"]`, ""}, []string{setting("name"), setting("limit"), setting("list"), setting("absent")})
}

func TestVariablesLastOneCallUnlessStateIsGranted(t *testing.T) {
	swap := new(world).caller(t, "swap")
	require.Equal(t, []string{"initial", "initial"}, []string{swap("first"), swap("second")})

	w := &world{state: map[string]json.RawMessage{}}
	swap = w.caller(t, "swap")
	require.Equal(t, []string{"initial", "first", "\xff\x00", "last"}, []string{swap("first"), swap("\xff\x00"), swap("last"), swap("")})
	require.JSONEq(t, "null", string(w.state["v"]))
}

func TestHTTPAndLogsAreHostCalls(t *testing.T) {
	const request = `{"url":"http://example.test/x","method":"post","headers":{"a":"b"}}`
	w := &world{response: abi.HTTPResponse{Status: 201, Body: "pong"}}
	fetch := w.caller(t, "fetch")
	require.Equal(t, "pong", fetch(request))
	require.Equal(t, []abi.Call{
		{Op: abi.OpLog, Message: "warn: fetching"},
		{Op: abi.OpHTTP, Method: "POST", URL: "http://example.test/x", Headers: map[string]string{"a": "b"}, Body: "ping"},
	}, w.calls)
	w.response = abi.HTTPResponse{Status: 404, Headers: map[string]string{"etag": "1"}}
	require.JSONEq(t, `{"etag":"1"}`, fetch(request))
	w.response = errors.New("no http grant")
	testhost.Fails(t, w.failure(t, plugin, "fetch", request), abi.FailTrap, "no http grant")
}

func TestBlocksAreCleanAndReused(t *testing.T) {
	leftovers := new(world).caller(t, "leftovers")
	for range 3 {
		require.Empty(t, leftovers("event"))
	}
	require.Empty(t, new(world).caller(t, "churn")(""))
}

func TestPluginsAreContained(t *testing.T) {
	w := new(world)
	testhost.Fails(t, w.failure(t, testhost.Runaway("extism-heap"), "", "{}"), abi.FailTrap, "outside its blocks")
	testhost.Fails(t, w.failure(t, plugin, "hoard", ""), abi.FailMemory, "limit of 64 MiB")
	testhost.Fails(t, w.failure(t, plugin, "crumbs", ""), abi.FailMemory, "blocks")
	testhost.Fails(t, w.failure(t, plugin, "spin", ""), abi.FailFuel, "fuel")
	testhost.Fails(t, w.failure(t, plugin, "complain", "bad\nrule"), abi.FailExit, `reported an error: bad\nrule`)
	testhost.Fails(t, w.failure(t, plugin, "hoook", ""), abi.FailLoad, "hoard, hook")
}
