package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	sdk "github.com/extism/go-sdk"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/bench/internal/bare"
	"github.com/wasmhooks/wasmhooks/engine"
)

// worker judges n events, taking them in turn, and returns how many it blocked.
type worker func(events [][]byte, n int) (blocked int)

// contender makes the worker for one goroutine.
type contender func() worker

func oneByOne(blocks func(event []byte) bool) worker {
	return func(events [][]byte, n int) (blocked int) {
		for i := range n {
			if blocks(events[i%len(events)]) {
				blocked++
			}
		}
		return blocked
	}
}

var (
	ctx       = context.Background()
	blockMark = []byte(`{"decision":"block"`)
)

// ours goes through the Go API with the default limits, all of which are on.
func (b *bench) ours(runtime *engine.Runtime, g guest, warmUp *bool, matcher string) contender {
	hook := engine.Hook{
		Name: g.form, Wasm: b.wasm(g), Events: []abi.EventName{abi.PreToolUse}, Matcher: matcher, WarmUp: warmUp,
	}
	hooks := must(engine.New(ctx, engine.Options{Runtime: runtime, Hooks: []engine.Hook{hook}}))
	return func() worker {
		return oneByOne(func(event []byte) bool {
			outcome := must(hooks.Dispatch(ctx, event))
			if outcome.Failed {
				check(fmt.Errorf("%v: %s", g, outcome.Reason))
			}
			return outcome.Decision == abi.Block
		})
	}
}

// eval streams events through one `agent eval` for each worker.
func (b *bench) eval(g guest, warmUp *bool) contender {
	entry := fmt.Sprintf("[[hook]]\nmodule = %q\nevents = [\"PreToolUse\"]\n", b.path(g))
	if warmUp != nil {
		entry += fmt.Sprintln("warm_up =", *warmUp)
	}
	config := filepath.Join(b.dir, fmt.Sprint(len(b.entries), ".toml"))
	check(os.WriteFile(config, []byte(entry), 0o600))
	return func() worker {
		cmd := exec.Command(b.agent, "eval", "--config", config)
		cmd.Env = append(os.Environ(), "AGENT_HOME="+b.dir)
		cmd.Stderr = os.Stderr
		stdin, outcomes := must(cmd.StdinPipe()), bufio.NewReaderSize(must(cmd.StdoutPipe()), 64<<10)
		check(cmd.Start())
		b.cleanups = append(b.cleanups, func() { _, _ = stdin.Close(), cmd.Wait() })
		lines := bufio.NewWriterSize(stdin, 64<<10)
		return func(events [][]byte, n int) (blocked int) {
			sent := make(chan error)
			go func() {
				for i := range n {
					_, _ = lines.Write(events[i%len(events)])
					_ = lines.WriteByte('\n')
				}
				sent <- lines.Flush()
			}()
			for range n {
				if bytes.HasPrefix(must(outcomes.ReadSlice('\n')), blockMark) {
					blocked++
				}
			}
			check(<-sent)
			return blocked
		}
	}
}

// stock returns the Extism SDK with its timeout on: an instance for each worker, whose state leaks
// from call to call, and a new instance for each call.
func (b *bench) stock(g guest) (reused, fresh contender) {
	manifest := sdk.Manifest{
		Wasm: []sdk.Wasm{sdk.WasmData{Data: b.wasm(g)}}, Timeout: uint64(engine.DefaultTimeout.Milliseconds()),
	}
	compiled := must(sdk.NewCompiledPlugin(ctx, manifest, sdk.PluginConfig{EnableWasi: true}, nil))
	instance := func() *sdk.Plugin { return must(compiled.Instance(ctx, sdk.PluginInstanceConfig{})) }
	blocks := func(plugin *sdk.Plugin, event []byte) bool {
		_, verdict, err := plugin.CallWithContext(ctx, "hook", event)
		check(err)
		return bytes.HasPrefix(verdict, blockMark)
	}
	reused = func() worker {
		plugin := instance()
		return oneByOne(func(event []byte) bool { return blocks(plugin, event) })
	}
	fresh = func() worker {
		return oneByOne(func(event []byte) bool {
			plugin := instance()
			defer func() { check(plugin.Close(ctx)) }()
			return blocks(plugin, event)
		})
	}
	return reused, fresh
}

func (b *bench) bare(g guest) contender {
	module := must(bare.Compile(ctx, b.wasm(g)))
	return func() worker {
		instance := must(module.Instance(ctx))
		return oneByOne(func(event []byte) bool { return bytes.HasPrefix(must(instance.Call(event)), blockMark) })
	}
}
