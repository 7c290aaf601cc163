//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// populate adds tenants, each with its own configuration of one of so many modules.
func (s *server) populate(wasm []byte, from, to, modules int) []servetest.Client {
	tenants := make([]servetest.Client, to-from)
	each(len(tenants), 2, func(i int) (err error) {
		id := fmt.Sprint("t", from+i)
		tenants[i], err = s.operator.AddTenant(ctx, id, nil)
		if err != nil {
			return err
		}
		return tenants[i].Install(ctx, "rule", variant(wasm, (from+i)%modules), own(id))
	})
	return tenants
}

func (b *bench) tenants() {
	count, modules := 1000/b.scale, 20/b.scale
	fmt.Printf("Memory: %d tenants on %d Go modules, each with its own configuration\n", count, modules)
	s := b.start()
	defer s.Kill()
	wasm := b.guest("server/guest")
	tenants := s.populate(wasm, 0, count/2, modules)
	half := s.metric("wasmhooks_memory_warm_bytes")
	tenants = append(tenants, s.populate(wasm, count/2, count, modules)...)
	perTenant := (s.metric("wasmhooks_memory_warm_bytes") - half) / float64(count/2) / 1024
	loads, peak := s.metric("wasmhooks_module_loads_total"), 0.0
	times := make([]time.Duration, count)
	for round := range 5 {
		each(count, 4, func(i int) error {
			defer func(start time.Time) { times[i] = time.Since(start) }(time.Now())
			return expect(tenants[i], fmt.Sprint("t", i), round%2 == 0)
		})
		peak = max(peak, s.pss())
	}
	fmt.Printf("  PSS %.0f MiB; each further tenant takes %.0f KiB of the budget\n", peak, perTenant)
	fmt.Printf("  %.0f evictions, %.0f modules loaded again; p50 %s, p99 %s\n",
		s.metric("wasmhooks_evictions_total"), s.metric("wasmhooks_module_loads_total")-loads, percentile(times, 50),
		percentile(times, 99))
}

func (b *bench) modules() {
	count, busiest, budget := 200/b.scale, 50/b.scale, max(2048/b.scale, 320)
	fmt.Printf("Memory: %d different Go modules, of which %d are busy, in a budget of %d MiB\n", count, busiest, budget)
	s := b.start("--memory", fmt.Sprint(budget, "MiB"))
	defer s.Kill()
	tenants := s.populate(b.guest("server/guest"), 0, count, count)
	// ask also reports whether the module had to come back from the disk.
	ask := func(from, to int) (times []time.Duration, reloaded bool) {
		loads := s.metric("wasmhooks_module_loads_total")
		for i := from; i < to; i++ {
			start := time.Now()
			check(expect(tenants[i], fmt.Sprint("t", i), true))
			times = append(times, time.Since(start))
		}
		return times, s.metric("wasmhooks_module_loads_total") > loads
	}
	ask(0, busiest)
	var warm, cold []time.Duration
	peak, disturbed := s.pss(), 0
	for i := busiest; i < count; i++ {
		if times, reloaded := ask(i, i+1); reloaded {
			cold = append(cold, times...)
		}
		times, reloaded := ask(0, busiest)
		warm = append(warm, times...)
		peak = max(peak, s.pss())
		if reloaded {
			disturbed++
		}
	}
	var disk int64
	check(filepath.Walk(filepath.Join(b.dir, "cache"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			disk += info.Size()
		}
		return err
	}))
	resident := s.metric("wasmhooks_modules_warm")
	fmt.Printf("  PSS at most %.0f MiB, with %.0f modules warm at %.1f MiB of the budget each; "+
		"%d MiB in the disk cache\n",
		peak, resident, s.metric("wasmhooks_memory_warm_bytes")/resident/(1<<20), disk>>20)
	fmt.Printf("  the busy: p50 %s, p99 %s; loaded again in %d of %d rounds\n",
		percentile(warm, 50), percentile(warm, 99), disturbed, count-busiest)
	if len(cold) > 0 {
		fmt.Printf("  the %d evicted: p50 %s, slowest %s\n", len(cold), percentile(cold, 50), percentile(cold, 100))
	}
}

func (b *bench) reloads() {
	count := 10_000 / b.scale
	fmt.Printf("Memory: PSS in MiB across %d reloads of a Go hook\n ", count)
	s := b.start()
	defer s.Kill()
	tenant := s.tenant("reloader", obj{"log_bytes": "1MiB"})
	module := tenant.Do(ctx, "POST", "/v1/modules", b.guest("server/guest")).Get("digest")
	for i := 1; i <= count; i++ {
		id := fmt.Sprint("v", i)
		check(tenant.Put(ctx, "rule", module, own(id)).Expect(200))
		check(expect(tenant, id, true))
		if i%(count/10) == 0 {
			fmt.Printf(" %.0f", s.pss())
		}
	}
	fmt.Println()
}
