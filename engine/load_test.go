package engine_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// silent is the smallest native guest: it passes everything.
const silent = "\x00asm\x01\x00\x00\x00\x01\x05\x01\x60\x01\x7f\x00\x03\x02\x01\x00\x05\x03\x01\x00\x01" +
	"\x07\x19\x02\x06memory\x02\x00\x0cwasmhooks_v1\x00\x00\x0a\x04\x01\x02\x00\x0b"

func withManifest(manifest string) []byte {
	body := slices.Concat([]byte{byte(len(abi.ManifestSection))}, []byte(abi.ManifestSection), []byte(manifest))
	return slices.Concat(binary.AppendUvarint([]byte(silent+"\x00"), uint64(len(body))), body)
}

func TestAManifestGivesDefaultsButNoGrants(t *testing.T) {
	wasm := withManifest(`[{"name":"one"},{"name":"two","events":["on_goal_set"],"matcher":"Bash","mode":"observe","grants":{"state":true}}]`)
	loaded := open(t, engine.Options{}, engine.Hook{Name: "h", Wasm: wasm, Entry: "two"}).Hooks()[0]
	require.Equal(t, []abi.EventName{abi.GoalSet}, loaded.Events)
	require.Equal(t, "Bash", loaded.Matcher)
	require.Equal(t, abi.Observe, loaded.Mode)
	require.Equal(t, engine.DefaultTimeout, loaded.Timeout)
	require.Equal(t, engine.Grant{}, loaded.Grant)
}

func TestABadHookStopsTheLoadWithItsCause(t *testing.T) {
	for want, spoil := range map[string]func(*engine.Hook){
		"it has no module":       func(h *engine.Hook) { h.Wasm = nil },
		"WebAssembly":            func(h *engine.Hook) { h.Wasm = []byte("#!/bin/sh\n") },
		"not the pinned":         func(h *engine.Hook) { h.SHA256 = strings.Repeat("0", 64) },
		"names no events":        func(h *engine.Hook) { h.Events = nil },
		`unknown event "Stopp"`:  func(h *engine.Hook) { h.Events = []abi.EventName{"Stopp"} },
		"regular expression":     func(h *engine.Hook) { h.Matcher = "Bash)|(x" },
		"not a valid glob":       func(h *engine.Hook) { h.When = map[string]string{"cwd": "[a"} },
		"1024 combinations":      func(h *engine.Hook) { h.When = map[string]string{"cwd": strings.Repeat("{,,,,,[}]}", 4)} },
		"repeats too much":       func(h *engine.Hook) { h.Matcher = strings.Repeat("(?:.*){1000}", 5) },
		`mode is "watch"`:        func(h *engine.Hook) { h.Mode = "watch" },
		"on_failure":             func(h *engine.Hook) { h.OnFailure = abi.Allow },
		"negative":               func(h *engine.Hook) { h.Fuel = -1 },
		"not a URL prefix":       func(h *engine.Hook) { h.Grant.HTTP = []string{"example.com"} },
		"grant.secrets does not": func(h *engine.Hook) { h.Grant.HTTP = []string{"{{URL}}"} },
		"it has no source":       func(h *engine.Hook) { h.Grant.Secrets = map[string]engine.Secret{"A": {}} },
		"an argument of its own": func(h *engine.Hook) { h.Grant.Run = map[string][]string{"a": {"sh", "-c", "fmt {file}"}} },
		"the command is empty":   func(h *engine.Hook) { h.Grant.Run = map[string][]string{"a": {}} },
		"manifest is malformed":  func(h *engine.Hook) { h.Wasm = withManifest(`{`) },
		"it holds one, two":      func(h *engine.Hook) { h.Wasm = withManifest(`[{"name":"one"},{"name":"two"}]`) },
	} {
		hook := engine.Hook{Name: "h", Source: "agent.toml", Wasm: []byte(silent), Events: []abi.EventName{abi.PreToolUse}}
		spoil(&hook)
		_, err := tryOpen(t, engine.Options{}, hook)
		require.ErrorContains(t, err, `agent.toml: hook "h": `, want)
		require.ErrorContains(t, err, want)

		outcome := dispatch(t, open(t, engine.Options{KeepBroken: true}, hook), abi.PreToolUse, nil)
		require.Equal(t, abi.Block, outcome.Decision, want)
		require.Equal(t, abi.FailLoad, outcome.Hooks[0].Failure, want)
	}
}

func TestAMissingModuleRefusesOnlyTheCallsItWouldJudge(t *testing.T) {
	e := open(t, engine.Options{KeepBroken: true}, engine.Hook{
		Name: "h", Events: []abi.EventName{abi.PreToolUse}, Matcher: "Bash",
		Load: func(context.Context) ([]byte, error) { return nil, errors.New("h.wasm is missing: build it") },
	})
	require.Contains(t, dispatch(t, e, abi.PreToolUse, nil).Reason, "h.wasm is missing: build it")
	require.Equal(t, abi.Pass, dispatch(t, e, abi.PreToolUse, fields{"tool_name": "Write"}).Decision)
	require.Equal(t, abi.Pass, dispatch(t, e, abi.UserPromptSubmit, nil).Decision)
}

func TestTwoHooksCannotShareAnIdentity(t *testing.T) {
	_, err := tryOpen(t, engine.Options{}, says("a", abi.Verdict{}), says("a", abi.Verdict{}))
	require.ErrorContains(t, err, "another hook has this name")
}

func TestImportingTheEngineBringsNothingHeavy(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(imports), "wazero")
	for _, heavy := range []string{"sqlite", "pgx", "anthropic", "openai", "cobra", "extism"} {
		require.NotContains(t, string(imports), heavy)
	}
}

// The module's instances never change owner, so their number is that of the owners.
func TestTwoProjectsAreTwoOwners(t *testing.T) {
	wasm, err := os.ReadFile("internal/sandbox/testdata/may-change-a-table.wasm")
	require.NoError(t, err)
	runtime, err := engine.NewRuntime(engine.RuntimeOptions{})
	require.NoError(t, err)
	defer func() { _ = runtime.Close(t.Context()) }()
	for _, options := range []engine.Options{{Dir: "/one"}, {Dir: "/two"}, {Dir: "/one", Tenant: "other"}, {Dir: "/one"}} {
		options.Runtime, options.Hooks = runtime, []engine.Hook{{Name: "shared", Wasm: wasm, Events: everyEvent()}}
		e, err := engine.New(t.Context(), options)
		require.NoError(t, err)
		defer func() { _ = e.Close(t.Context()) }()
		require.Equal(t, abi.Pass, dispatch(t, e, abi.PreToolUse, nil).Decision)
	}
	require.Equal(t, 3, runtime.Stats().Instances)
}

func TestABrokenHookRefusesAllThatItMayHaveJudged(t *testing.T) {
	e := open(t, engine.Options{KeepBroken: true}, engine.Hook{
		Name: "h", Wasm: []byte(silent), Events: []abi.EventName{"PreToolUze"}, Matcher: "(", Mode: "obsrve",
		OnFailure: abi.Pass, Explain: func(err error) error { return fmt.Errorf("line 3: %w", err) },
	})
	for _, name := range []abi.EventName{abi.PreToolUse, abi.UserPromptSubmit, abi.PostToolUse, abi.Stop} {
		outcome := dispatch(t, e, name, nil)
		require.True(t, outcome.Failed, name)
		require.Contains(t, outcome.Hooks[0].Reason, "line 3: ", name)
	}
}
