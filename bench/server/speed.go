//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

const event = `{"hook_event_name":"PreToolUse","session_id":"0193a1b2-7c3d-7e4f-8a5b-1c2d3e4f5a6b","cwd":"/home/dev/projects/shop",` +
	`"project_dir":"/home/dev/projects/shop","git_branch":"main","agent_id":"agent-5d0c6f3e","turn_id":"turn-17","tool_name":"Bash",` +
	`"tool_input":{"command":"go test ./... && git status --short && git push origin main","description":"Run the tests and push"},"tool_use_id":"toolu_01A9bC"}`

// extismPool is the plain way to serve a plug-in: instances that are reused, with the timeout on.
func extismPool(wasm []byte) *httptest.Server {
	manifest := extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: wasm}}, Timeout: 5000}
	compiled := must(extism.NewCompiledPlugin(ctx, manifest, extism.PluginConfig{EnableWasi: true}, nil))
	pool := make(chan *extism.Plugin, 2*runtime.GOMAXPROCS(0))
	for range cap(pool) {
		pool <- must(compiled.Instance(ctx, extism.PluginInstanceConfig{ModuleConfig: wazero.NewModuleConfig()}))
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			plugin := <-pool
			_, body, err = plugin.Call("hook", body)
			pool <- plugin
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else if len(body) == 0 {
			body = []byte(`{"decision":"pass"}`)
		}
		_, _ = w.Write(body)
	}))
}

func ownCPU() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// wrk returns the requests a second, and the server's processor time for each.
func (b *bench) wrk(target servetest.Client, cpu func() float64) (float64, time.Duration) {
	if reply := target.Send(ctx, strings.Replace(event, "origin main", "--force", 1)); reply.Get("reason") != "no forced pushes" {
		panic("the rule does not work: " + reply.Body)
	}
	script := filepath.Join(b.dir, "post.lua")
	check(os.WriteFile(script, fmt.Appendf(nil, "wrk.method = 'POST'\nwrk.headers.Authorization = 'Bearer %s'\nwrk.body = [[%s]]\n", target.Token, event), 0o600))
	before := cpu()
	out := string(must(exec.CommandContext(ctx, "wrk", "-t1", "-c32", fmt.Sprintf("-d%ds", max(10/b.scale, 3)), "-s", script, target.URL+"/v1/events").Output()))
	if strings.Contains(out, "Non-2xx") {
		panic("some requests failed: " + out)
	}
	each := (cpu() - before) / number(out, `(\d+) requests in`)
	return number(out, `Requests/sec: +(\S+)`), time.Duration(each * float64(time.Second)).Round(time.Microsecond)
}

func (b *bench) throughput() {
	fmt.Println("Throughput: wrk, 32 connections, one Go rule")
	pool := extismPool(b.guest("engine/guests/plugin"))
	defer pool.Close()
	base, cpu := b.wrk(servetest.Client{URL: pool.URL}, ownCPU)
	fmt.Printf("  %-44s %7.0f/s  %7s of CPU each\n", "net/http and reused Extism instances", base, cpu)
	for _, guest := range [][2]string{{"native", "the same code"}, {"sdk", "the rule on the guest SDK"}} {
		func() {
			s := b.start()
			defer s.Kill()
			tenant := s.tenant("bench", nil)
			check(tenant.Install(ctx, "rule", b.guest("engine/guests/"+guest[0]), nil))
			rate, cpu := b.wrk(tenant, func() float64 {
				check(tenant.Do(ctx, "GET", "/v1/decisions?limit=1", nil).Expect(200)) // writes what the log still holds
				return s.metric("process_cpu_seconds_total")
			})
			lost := tenant.Do(ctx, "GET", "/v1/usage", nil).Get("usage.log_lost")
			fmt.Printf("  %-44s %7.0f/s  %7s of CPU each  %.1fx; log on, %s records lost\n", "agent serve, "+guest[1], rate, cpu, rate/base, lost)
		}()
	}
}

func (b *bench) fairness() {
	fmt.Println("Fairness: a light tenant that sends an event every 2 ms")
	s := b.start()
	defer s.Kill()
	light := s.tenant("light", nil)
	check(light.Install(ctx, "rule", b.guest("server/guest"), own("light")))
	measure := func() []time.Duration {
		times := make([]time.Duration, max(3000/b.scale, 1000))
		for i := range times {
			time.Sleep(2 * time.Millisecond)
			start := time.Now()
			check(expect(light, "light", i%2 == 0))
			times[i] = time.Since(start)
		}
		return times
	}
	alone := measure()
	bound := 2*percentile(alone, 99) + 2*time.Millisecond
	fmt.Printf("  %-44s p50 %7s  p99 %7s  (twice that and 2 ms is %s)\n", "alone", percentile(alone, 50), percentile(alone, 99), bound)
	for _, name := range []string{"spin", "bulk-fill", "grow-memory", "recursion"} {
		flooder := s.tenant(name, nil)
		check(flooder.Install(ctx, "runaway", runaway(name), obj{"timeout": "1s"}))
		flooding, stop := context.WithCancel(ctx)
		var senders sync.WaitGroup
		var passes atomic.Int64
		for range 16 {
			senders.Go(func() {
				for flooding.Err() == nil {
					if reply := flooder.Send(flooding, event); reply.Status != 0 && reply.Get("decision") != "block" {
						passes.Add(1)
					}
				}
			})
		}
		beside := measure()
		stop()
		if senders.Wait(); passes.Load() > 0 {
			panic("a runaway hook passed")
		}
		fmt.Printf("  %-44s p50 %7s  p99 %7s\n", "beside "+name+" from 16 connections", percentile(beside, 50), percentile(beside, 99))
	}
}
