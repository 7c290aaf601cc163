//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"syscall"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"

	"github.com/wasmhooks/wasmhooks/bench/internal/bare"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

const event = `{"hook_event_name":"PreToolUse","session_id":"0193a1b2-7c3d-7e4f-8a5b-1c2d3e4f5a6b","cwd":"/home/dev/projects/shop",` +
	`"project_dir":"/home/dev/projects/shop","git_branch":"main","agent_id":"agent-5d0c6f3e","turn_id":"turn-17","tool_name":"Bash",` +
	`"tool_input":{"command":"go test ./... && git status --short && git push origin main","description":"Run the tests and push"},"tool_use_id":"toolu_01A9bC"}`

// judge returns the verdict on an event, which is empty for a pass.
type judge func(event []byte) ([]byte, error)

// servePool is the plain way to serve a guest: net/http, and instances that are reused.
func servePool(instance func() judge) *httptest.Server {
	pool := make(chan judge, 2*runtime.GOMAXPROCS(0))
	for range cap(pool) {
		pool <- instance()
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			call := <-pool
			body, err = call(body)
			body = bytes.Clone(body)
			pool <- call
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else if len(body) == 0 {
			body = []byte(`{"decision":"pass"}`)
		}
		_, _ = w.Write(body)
	}))
}

// inExtism makes instances with the timeout on.
func inExtism(wasm []byte) func() judge {
	manifest := extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: wasm}}, Timeout: 5000}
	compiled := must(extism.NewCompiledPlugin(ctx, manifest, extism.PluginConfig{EnableWasi: true}, nil))
	return func() judge {
		plugin := must(compiled.Instance(ctx, extism.PluginInstanceConfig{ModuleConfig: wazero.NewModuleConfig()}))
		return func(event []byte) ([]byte, error) {
			_, verdict, err := plugin.Call("hook", event)
			return verdict, err
		}
	}
}

func onBareWazero(wasm []byte) func() judge {
	module := must(bare.Compile(ctx, wasm))
	return func() judge { return must(module.Instance(ctx)).Call }
}

func ownCPU() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// rate returns the requests a second, and the server's processor time for each.
func (b *bench) rate(target servetest.Client, cpu func() float64) (float64, time.Duration) {
	if reply := target.Send(ctx, strings.Replace(event, "origin main", "--force",
		1)); reply.Get("reason") != "no forced pushes" {
		panic("the rule does not work: " + reply.Body)
	}
	before := cpu()
	out := string(must(b.wrk(target, request{"POST", "/v1/events", []byte(event)}, 32, max(5/b.scale, 3)).Output()))
	if strings.Contains(out, "Non-2xx") {
		panic("some requests failed: " + out)
	}
	each := (cpu() - before) / number(out, `(\d+) requests in`)
	return number(out, `Requests/sec: +(\S+)`), time.Duration(each * float64(time.Second)).Round(time.Microsecond)
}

func (b *bench) throughput() {
	fmt.Println("Throughput: wrk, 32 connections, one Go rule")
	var base float64
	for _, peer := range []struct {
		name     string
		instance func() judge
	}{
		{"net/http and reused Extism instances", inExtism(b.guest("engine/guests/plugin"))},
		{"the floor: net/http and bare wazero, no log", onBareWazero(b.guest("engine/guests/native"))},
	} {
		pool := servePool(peer.instance)
		rate, cpu := b.rate(servetest.Client{URL: pool.URL}, ownCPU)
		pool.Close()
		base = cmp.Or(base, rate)
		fmt.Printf("  %-44s %7.0f/s  %7s of CPU each  %.1fx\n", peer.name, rate, cpu, rate/base)
	}
	for _, guest := range [][2]string{{"native", "the same code"}, {"sdk", "the rule on the guest SDK"}} {
		func() {
			s := b.start()
			defer s.Kill()
			tenant := s.tenant("bench", nil)
			check(tenant.Install(ctx, "rule", b.guest("engine/guests/"+guest[0]), obj{"warm_up": true}))
			rate, cpu := b.rate(tenant, func() float64 {
				check(tenant.Do(ctx, "GET", "/v1/decisions?limit=1", nil).Expect(200)) // writes what the log still holds
				return s.metric("process_cpu_seconds_total")
			})
			lost := tenant.Do(ctx, "GET", "/v1/usage", nil).Get("usage.log_lost")
			fmt.Printf("  %-44s %7.0f/s  %7s of CPU each  %.1fx; log on, %s records lost\n",
				"agent serve, "+guest[1], rate, cpu, rate/base, lost)
		}()
	}
}
