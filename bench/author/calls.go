package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/extism/go-sdk"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

var ctx = context.Background()

// The rule of engine/guests/rule/push.go, as a hook and as a script.
const (
	pushHook = `import { block, type Event } from "wasmhooks";
const forcedPush = /git\s+push\b.*--force/;
export default function (event: Event) {
  if (event.tool_name === "Bash" && forcedPush.test(event.tool_input.command)) return block("no forced pushes");
}`
	pushScript = `const event = JSON.parse(require("fs").readFileSync(0, "utf8"));
if (event.tool_name === "Bash" && /git\s+push\b.*--force/.test(event.tool_input.command)) {
  process.stderr.write("no forced pushes");
  process.exit(2);
}`
)

// events returns a command that passes and a forced push, in 400 bytes each.
func events() (both [][]byte) {
	for _, command := range []string{"go test ./... && git status --short", "git push origin main --force"} {
		head := `{"hook_event_name":"PreToolUse","session_id":"00000000-0000-4000-8000-000000000001",` +
			`"cwd":"/home/user/project","permission_mode":"default","tool_name":"Bash","tool_use_id":"toolu_0001",` +
			`"tool_input":{"command":"` + command + `","description":"`
		const tail = `"}}`
		both = append(both, []byte(head+strings.Repeat("Run the checks. ", 25)[:400-len(head)-len(tail)]+tail))
	}
	return both
}

func (b bench) build(file, source string) []byte {
	check(os.WriteFile(filepath.Join(b.dir, file), []byte(source), 0o644))
	b.agent("build", file, "-o", "built.wasm")
	return must(os.ReadFile(filepath.Join(b.dir, "built.wasm")))
}

func (b bench) calls() {
	contenders := []struct {
		name   string
		calls  int
		blocks func(event []byte) bool
	}{
		{"TypeScript hook", 2000, ours(b.build("push.ts", pushHook))},
		{"Node script, built", 400, ours(b.build("push.cjs", pushScript))},
		{"Go guest in reused Extism (target: 4x)", 400, b.extism()},
		{"Node script under Node (target: 500x)", 2, b.node("push.cjs")},
	}
	const rounds = 15
	both, best := events(), make([]time.Duration, len(contenders))
	for i := range best {
		best[i] = math.MaxInt64
	}
	for range rounds {
		for i, contender := range contenders {
			started := time.Now()
			for call := range contender.calls {
				if contender.blocks(both[call%2]) != (call%2 == 1) {
					panic(contender.name + " gave the wrong verdict")
				}
			}
			best[i] = min(best[i], time.Since(started)/time.Duration(contender.calls))
		}
	}
	fmt.Printf("One call on 400 bytes, in the best of %d rounds\n", rounds)
	for i, contender := range contenders {
		fmt.Printf("%-44s %9.1f µs %7.1fx\n", contender.name, float64(best[i])/1e3, float64(best[i])/float64(best[0]))
	}
	fmt.Println()
}

func ours(wasm []byte) func([]byte) bool {
	hook := engine.Hook{Name: "push", Wasm: wasm, Events: []abi.EventName{abi.PreToolUse}}
	hooks := must(engine.New(ctx, engine.Options{Hooks: []engine.Hook{hook}}))
	return func(event []byte) bool {
		outcome := must(hooks.Dispatch(ctx, event))
		return outcome.Decision == abi.Block && !outcome.Failed
	}
}

// extism is the stock SDK with its timeout on, and one instance for all calls.
func (b bench) extism() func([]byte) bool {
	path := filepath.Join(b.dir, "plugin.wasm")
	build := exec.Command("go", "build", "-trimpath", "-buildmode=c-shared", "-o", path,
		"-ldflags=-X github.com/wasmhooks/wasmhooks/bench/engine/guests/rule.name=push", "./engine/guests/plugin")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	build.Stderr = os.Stderr
	check(build.Run())
	manifest := sdk.Manifest{
		Wasm: []sdk.Wasm{sdk.WasmFile{Path: path}}, Timeout: uint64(engine.DefaultTimeout.Milliseconds()),
	}
	plugin := must(sdk.NewPlugin(ctx, manifest, sdk.PluginConfig{EnableWasi: true}, nil))
	return func(event []byte) bool {
		_, verdict, err := plugin.CallWithContext(ctx, "hook", event)
		check(err)
		return bytes.HasPrefix(verdict, []byte(`{"decision":"block"`))
	}
}

// node has an empty environment, since such variables as NODE_EXTRA_CA_CERTS slow its start.
func (b bench) node(script string) func([]byte) bool {
	return func(event []byte) bool {
		cmd := exec.Command("node", filepath.Join(b.dir, script))
		cmd.Stdin, cmd.Env = bytes.NewReader(event), []string{}
		_ = cmd.Run() // the status is the answer
		return cmd.ProcessState.ExitCode() == 2
	}
}
