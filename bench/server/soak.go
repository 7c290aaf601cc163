//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// The soak's server has so much memory and so many descriptors, and finds its own limits.
const (
	soakMemory = 1 << 30
	soakFiles  = 1024
)

// soak fails on any wrong verdict or lost event, if the kernel kills anything, and on growth between
// the second quarter of its time and the last.
func (b *bench) soak(length time.Duration) {
	cage := newCgroup(soakMemory)
	defer cage.remove()
	s := b.startAfter(fmt.Sprintf("ulimit -n %d; %s", soakFiles, cage.enter()))
	defer s.Kill()
	if budget := s.metric("wasmhooks_memory_budget_bytes"); cage != nil && budget >= soakMemory {
		panic(fmt.Sprintf("a budget of %.0f bytes does not fit the cgroup", budget))
	}
	wasm := b.guest("server/guest")
	steady, reloader := s.populate(wasm, 0, 20, 2), s.tenant("reloader", nil)
	module := reloader.Do(ctx, "POST", "/v1/modules", wasm).Get("digest")
	check(reloader.Put(ctx, "watch", module, obj{"mode": "observe", "config": obj{"pattern": "x"}}).Expect(200))
	var offenders []servetest.Client
	for _, name := range runaways {
		offenders = append(offenders, s.tenant(name, nil))
		check(offenders[len(offenders)-1].Install(ctx, "runaway", runaway(name),
			obj{"timeout": "200ms", "memory": "32MiB"}))
	}

	// Their modules do not fit in the budget together.
	cold := s.populate(wasm, 100, 120, 20)
	var bulky []servetest.Client
	for i := range 3 {
		bulky = append(bulky, s.tenant(fmt.Sprint("bulky", i), nil))
		check(bulky[i].Install(ctx, "rule", wasm, own(fmt.Sprint("t", i))))
	}
	slow := s.newSlowReceivers(20)
	defer slow.Close()
	idler := s.tenant("idler", nil)

	timed, stop := context.WithTimeout(ctx, length)
	defer stop()
	group, running := errgroup.WithContext(timed)
	repeat := func(goroutines int, work func(i int) error) *atomic.Int64 {
		var done atomic.Int64
		for range goroutines {
			group.Go(func() (err error) {
				for err == nil && running.Err() == nil {
					err = work(int(done.Add(1)))
				}
				return err
			})
		}
		return &done
	}
	verdicts := repeat(4, func(i int) error {
		return expect(steady[i%len(steady)], fmt.Sprint("t", i%len(steady)), i%3 == 0)
	})
	contained := repeat(8, func(i int) error {
		if reply := offenders[i%len(runaways)].Send(ctx, event); reply.Get("decision") != "block" {
			return fmt.Errorf("%s got %d %s", runaways[i%len(runaways)], reply.Status, reply.Body)
		}
		return nil
	})
	reloads := repeat(1, func(i int) error {
		id := fmt.Sprint("v", i)
		if err := reloader.Put(ctx, "rule", module, own(id)).Expect(200); err != nil {
			return err
		}
		return cmp.Or(reloader.Put(ctx, "rule", module, obj{"config": obj{"pattern": "("}}).Expect(400),
			expect(reloader, id, true))
	})
	turnover := repeat(1, func(i int) error {
		id := fmt.Sprint("guest", i)
		tenant, err := s.operator.AddTenant(ctx, id, nil)
		time.Sleep(200 * time.Millisecond)
		return cmp.Or(err, tenant.Install(ctx, "rule", wasm, own(id)), expect(tenant, id, true),
			s.operator.Do(ctx, "DELETE", "/v1/tenants/"+id, nil).Expect(204))
	})
	repeat(1, func(i int) error {
		time.Sleep(time.Second)
		return expect(cold[i%len(cold)], fmt.Sprint("t", 100+i%len(cold)), true)
	})
	// These may be refused for want of memory, but each tenant must get its share of the verdicts.
	var large [3]atomic.Int64
	var refused atomic.Int64
	repeat(len(large), func(i int) error {
		time.Sleep(time.Second)
		i %= len(large)
		event := servetest.Bash(fmt.Sprint("deploy t", i))
		event["padding"] = strings.Repeat("x", 4<<20)
		reply := bulky[i].Send(ctx, event)
		if reply.Get("reason") == fmt.Sprint("t", i) {
			large[i].Add(1)
			return nil
		}
		if reply.Status != 503 || !strings.Contains(reply.Get("reason"), "memory") {
			return fmt.Errorf("a large event got %d %s", reply.Status, reply.Body)
		}
		refused.Add(1)
		return nil
	})
	repeat(1, slow.send)
	left := repeat(1, func(i int) error { return leaveOpen(running, idler, i) })

	// Samples end with the load, since an idle server would hide growth.
	series := map[string][]float64{}
	for ticks := time.Tick(length / 40); ; {
		select {
		case <-running.Done():
		case <-ticks:
		}
		if running.Err() != nil {
			break
		}
		series["PSS in MiB"] = append(series["PSS in MiB"], s.pss())
		series["goroutines"] = append(series["goroutines"], s.metric("go_goroutines"))
		series["open files"] = append(series["open files"], s.metric("process_open_fds"))
	}
	check(group.Wait())
	fmt.Printf("Soak of %s: %d right verdicts, %d runaway calls blocked, %d reloads, %d tenants added and removed\n",
		length, verdicts.Load(), contained.Load(), reloads.Load(), turnover.Load())
	shares := []int64{large[0].Load(), large[1].Load(), large[2].Load()}
	fmt.Printf("  beside %v verdicts and %d refusals on 4 MiB, %d slow deliveries and %d connections left open\n",
		shares, refused.Load(), slow.await(), left.Load())
	if 2*slices.Min(shares) <= slices.Max(shares) {
		panic("a tenant did not get its share of the verdicts on large events")
	}
	cage.check()
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	var grown []string
	for _, name := range []string{"PSS in MiB", "goroutines", "open files"} {
		samples := len(series[name])
		early, late := median(series[name][samples/4:samples/2]), median(series[name][samples*3/4:])
		fmt.Printf("  %-11s %6.0f in the second quarter, %6.0f in the last\n", name, early, late)
		if late > early*1.15+16 {
			grown = append(grown, name)
		}
	}
	check(s.Stop())
	if len(grown) > 0 {
		panic("these grew: " + strings.Join(grown, ", "))
	}
}
