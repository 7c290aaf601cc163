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

// soak fails on any wrong verdict, and on growth between the second quarter of its time and the last.
func (b *bench) soak(length time.Duration) {
	s := b.start()
	defer s.Kill()
	wasm := b.guest("server/guest")
	steady, reloader := s.populate(wasm, 0, 20, 2), s.tenant("reloader", nil)
	module := reloader.Do(ctx, "POST", "/v1/modules", wasm).Get("digest")
	check(reloader.Put(ctx, "watch", module, obj{"mode": "observe", "config": obj{"pattern": "x"}}).Expect(200))
	var offenders []servetest.Client
	for _, name := range runaways {
		offenders = append(offenders, s.tenant(name, nil))
		check(offenders[len(offenders)-1].Install(ctx, "runaway", runaway(name), obj{"timeout": "200ms", "memory": "32MiB"}))
	}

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
	verdicts := repeat(4, func(i int) error { return expect(steady[i%len(steady)], fmt.Sprint("t", i%len(steady)), i%3 == 0) })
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
		return cmp.Or(reloader.Put(ctx, "rule", module, obj{"config": obj{"pattern": "("}}).Expect(400), expect(reloader, id, true))
	})
	turnover := repeat(1, func(i int) error {
		id := fmt.Sprint("guest", i)
		tenant, err := s.operator.AddTenant(ctx, id, nil)
		time.Sleep(200 * time.Millisecond)
		return cmp.Or(err, tenant.Install(ctx, "rule", wasm, own(id)), expect(tenant, id, true), s.operator.Do(ctx, "DELETE", "/v1/tenants/"+id, nil).Expect(204))
	})

	const samples = 40
	series := map[string][]float64{}
	for range samples {
		select {
		case <-running.Done():
		case <-time.After(length / (samples + 1)):
		}
		series["PSS in MiB"] = append(series["PSS in MiB"], s.pss())
		series["goroutines"] = append(series["goroutines"], s.metric("go_goroutines"))
		series["open files"] = append(series["open files"], s.metric("process_open_fds"))
	}
	check(group.Wait())
	fmt.Printf("Soak of %s: %d right verdicts, %d runaway calls blocked, %d reloads, %d tenants added and removed\n",
		length, verdicts.Load(), contained.Load(), reloads.Load(), turnover.Load())
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	var grown []string
	for _, name := range []string{"PSS in MiB", "goroutines", "open files"} {
		early, late := median(series[name][samples/4:samples/2]), median(series[name][samples*3/4:])
		fmt.Printf("  %-11s %6.0f in the second quarter, %6.0f in the last\n", name, early, late)
		if late > early*1.15+16 {
			grown = append(grown, name)
		}
	}
	if check(s.Stop()); len(grown) > 0 {
		panic("these grew: " + strings.Join(grown, ", "))
	}
}
