//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// runaways are the guests that go wrong in each call.
var runaways = []string{
	"spin", "bulk-fill", "grow-memory", "grow-table", "recursion", "sleep", "flood-stderr", "bad-pointer",
	"call-fan-out",
	"extism-heap", "free-moves", "thin-then-fat",
}

// flood is a hook that blocks every event, and the request that its tenant repeats.
type flood struct {
	name  string
	wasm  []byte
	entry obj
	request
}

func floods() (all []flood) {
	post := func(event string) request { return request{"POST", "/v1/events", []byte(event)} }
	with := func(value string) request { return post(`{"extra":` + value + "," + event[1:]) }
	for _, name := range runaways {
		all = append(all, flood{name, runaway(name), obj{"timeout": "1s"}, post(event)})
	}
	trap, nested := runaway("bad-pointer"), strings.Repeat(`{"a":`, 200)+"1"+strings.Repeat("}", 200)
	return append(all,
		flood{"large-events", trap, nil, with(`"` + strings.Repeat("some text ", 400_000) + `"`)},
		flood{"nested-events", trap, nil, with("[" + strings.Repeat(nested+",", 800) + "1]")},
		flood{"bad-events", trap, nil, post("{")},
		flood{
			"globs", trap, obj{
				"when": obj{"extra": "*" + strings.Repeat("a", 500) + "b"},
			}, with(`"` + strings.Repeat("a", 20_000) + `b"`),
		},
		flood{
			"matchers", trap, obj{"matcher": "(?:.*){1000}"},
			post(strings.Replace(event, "Bash", strings.Repeat("a", 250), 1)),
		},
		flood{
			"uploads", trap, nil, request{
				"POST", "/v1/modules", append(trap[:len(trap):len(trap)], "\x00\x06\x01nNNNN"...),
			},
		},
		flood{
			"reloads", trap, nil, request{
				"PUT", "/v1/hooks/guard", []byte(`{"module":"builtin:guard","fuel":1000000000,"when":{"cwd":"NNNN"}}`),
			},
		},
	)
}

func (b *bench) fairness() {
	fmt.Println("Fairness: a light tenant that sends an event every 2 ms, beside floods from 16 connections")
	s := b.start()
	defer s.Kill()
	light := s.tenant("light", nil)
	check(light.Install(ctx, "rule", b.guest("server/guest"), own("light")))
	check(light.Put(ctx, "guard", "builtin:guard", obj{"matcher": "Read"}).Expect(200)) // so that no flood is one long compilation
	const seconds = 2
	measure := func(name string) (p99 time.Duration) {
		var times []time.Duration
		for end := time.Now().Add(seconds * time.Second); time.Now().Before(end); {
			time.Sleep(2 * time.Millisecond)
			start := time.Now()
			check(expect(light, "light", len(times)%2 == 0))
			times = append(times, time.Since(start))
		}
		fmt.Printf("  %-16s p50 %8s  p90 %8s  p99 %8s", name, percentile(times, 50), percentile(times, 90),
			percentile(times, 99))
		return percentile(times, 99)
	}
	bound := 2*measure("alone") + 2*time.Millisecond
	fmt.Printf("  twice that and 2 ms is %s\n", bound)
	for _, f := range floods() {
		if !regexp.MustCompile(b.floods).MatchString(f.name) {
			continue
		}
		flooder := s.tenant(f.name, nil)
		check(flooder.Install(ctx, "runaway", f.wasm, f.entry))
		wrk := b.wrk(flooder, f.request, 16, seconds)
		check(wrk.Start())
		verdict := "within"
		if measure(f.name) > bound {
			verdict = "OVER"
		}
		check(wrk.Wait())
		fmt.Printf("  %-6s %s\n", verdict, blocked(flooder))
		check(s.operator.Do(ctx, "DELETE", "/v1/tenants/"+f.name, nil).Expect(204))
	}
}

// blocked checks that none of a tenant's events has passed.
func blocked(tenant servetest.Client) string {
	usage := tenant.Do(ctx, "GET", "/v1/usage", nil)
	check(usage.Expect(200))
	if usage.Get("usage.events") != usage.Get("usage.blocks") {
		panic("a runaway hook passed: " + usage.Body)
	}
	return fmt.Sprintf("(%s events blocked, %s refused)", usage.Get("usage.blocks"), usage.Get("usage.refusals"))
}
