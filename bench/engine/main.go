// Engine times rules in this engine, in the Extism SDK and on bare wazero. The contenders take
// turns in short rounds, so that a noisy machine slows them alike, and every verdict is checked.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/bench/engine/guests/rule"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/engine/extism"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type bench struct {
	dir, agent string
	rounds     int
	quickest   bool
	turn       time.Duration
	entries    []*entry
	cleanups   []func()
}

// entry is a contender with a worker for each core.
type entry struct {
	name string
	// judge is the rule, run natively, which says what the workers must block.
	judge   func(event []byte) []byte
	workers []worker
}

// setting is one column of the results.
type setting struct {
	Events     string `json:"events"`
	Goroutines int    `json:"goroutines"`
}

// The names of the contenders are a guest, ", " and one of these.
const (
	goAPI    = "Go API"
	eval     = "agent eval"
	reused   = "Extism reused"
	fresh    = "Extism fresh"
	onWazero = "bare wazero"
	noMatch  = "no matching hook"
)

func main() {
	b := &bench{dir: must(os.MkdirTemp("", "bench-engine"))}
	flag.StringVar(&b.agent, "agent", "../bin/agent", "the agent binary")
	flag.IntVar(&b.rounds, "rounds", 7, "turns for each contender; the median counts")
	flag.BoolVar(&b.quickest, "quickest", false, "count the quickest turn, as suits a busy machine")
	flag.DurationVar(&b.turn, "turn", 40*time.Millisecond, "the length of a turn")
	only := flag.String("only", "", "a regular expression for the contenders to run")
	shape := flag.String("events", "", `run only "400 B", "64 KiB" or "varied", on one goroutine`)
	jsonFile := flag.String("json", "", "also write the results to this file")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	defer func() {
		for _, cleanup := range b.cleanups {
			cleanup()
		}
		check(os.RemoveAll(b.dir))
	}()

	r := report{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	b.enter(regexp.MustCompile(*only))
	r.Settings = slices.Compact([]setting{{small, 1}, {small, r.Cores}, {large, 1}, {varied, 1}})
	if *shape != "" {
		r.Settings = []setting{{*shape, 1}}
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
	}
	for _, e := range b.entries {
		r.Times = append(r.Times, row{Name: e.name})
	}
	for _, s := range r.Settings {
		for i, micros := range b.measure(s) {
			r.Times[i].Values = append(r.Times[i].Values, micros)
		}
	}
	pprof.StopCPUProfile()
	r.compare()
	if *only == "" {
		r.Loading = b.loading()
	}
	r.print()
	if *jsonFile != "" {
		check(os.WriteFile(*jsonFile, must(json.MarshalIndent(r, "", "  ")), 0o644))
	}
}

// enter adds the contenders.
func (b *bench) enter(only *regexp.Regexp) {
	shared := must(engine.NewRuntime(engine.RuntimeOptions{
		CacheDir: filepath.Join(b.dir, "cache"), Extism: extism.New(),
	}))
	add := func(name string, judge func([]byte) []byte, build func() contender) {
		if !only.MatchString(name) {
			return
		}
		e, newWorker := &entry{name: name, judge: judge}, build()
		for range runtime.GOMAXPROCS(0) {
			e.workers = append(e.workers, newWorker())
		}
		b.entries = append(b.entries, e)
	}
	on := new(true)
	for _, row := range []struct {
		label string
		guest
		warmUp *bool
		// plugin is the form of the same code that Extism runs.
		plugin string
	}{
		{"C", guest{cNative, "push"}, nil, cPlugin},
		{"C plug-in", guest{cPlugin, "push"}, nil, ""},
		{"Go", guest{goNative, "push"}, on, goPlugin},
		{"Go without warm-up", guest{goNative, "push"}, nil, ""},
		{"Go plug-in", guest{goPlugin, "push"}, nil, ""},
		{"Go SDK", guest{goSDK, "push"}, on, ""},
		{"Go command", guest{goCommand, "push"}, nil, ""},
		{"Go credentials", guest{goNative, "credentials"}, on, goPlugin},
		{"Go credentials plug-in", guest{goPlugin, "credentials"}, nil, ""},
		{"Go places", guest{goNative, "places"}, on, goPlugin},
		{"Go places plug-in", guest{goPlugin, "places"}, nil, ""},
	} {
		judge := rule.ByName[row.rule]
		add(row.label+", "+goAPI, judge, func() contender { return b.ours(shared, row.guest, row.warmUp, "") })
		add(row.label+", "+eval, judge, func() contender { return b.eval(row.guest, row.warmUp) })
		if row.plugin == "" {
			continue
		}
		stock := sync.OnceValues(func() (contender, contender) { return b.stock(guest{row.plugin, row.rule}) })
		add(row.label+", "+reused, judge, func() contender { c, _ := stock(); return c })
		if row.rule == "push" {
			add(row.label+", "+fresh, judge, func() contender { _, c := stock(); return c })
		}
		add(row.label+", "+onWazero, judge, func() contender { return b.bare(row.guest) })
	}
	passes := func([]byte) []byte { return nil }
	add(noMatch, passes, func() contender { return b.ours(shared, guest{cNative, "push"}, nil, "NotebookEdit") })
}

// measure returns each entry's microseconds an event: wall time over the events of all goroutines.
func (b *bench) measure(s setting) []float64 {
	events := eventsOf(s.Events)
	// run gives each worker all the events, passes times over.
	run := func(e *entry, passes int) time.Duration {
		n, want := passes*len(events), 0
		for _, event := range events {
			if e.judge(event) != nil {
				want += passes
			}
		}
		var group sync.WaitGroup
		start := time.Now()
		for _, work := range e.workers[:s.Goroutines] {
			group.Go(func() {
				if blocked := work(events, n); blocked != want {
					check(fmt.Errorf("%s blocked %d of %d events, not %d", e.name, blocked, n, want))
				}
			})
		}
		group.Wait()
		return time.Since(start)
	}
	counts, samples := make([]int, len(b.entries)), make([][]float64, len(b.entries))
	for i, e := range b.entries {
		run(e, 1)
		for counts[i] = 1; run(e, counts[i]) < b.turn*2/3; {
			counts[i] *= 2
		}
	}
	for range b.rounds {
		for i, e := range b.entries {
			// Nobody pays for another's garbage, or for the caches that another emptied.
			runtime.GC()
			run(e, max(counts[i]/4, 1))
			judged := counts[i] * len(events) * s.Goroutines
			samples[i] = append(samples[i], run(e, counts[i]).Seconds()*1e6/float64(judged))
		}
	}
	counted := make([]float64, len(samples))
	for i := range samples {
		counted[i] = median(samples[i])
		if b.quickest {
			counted[i] = slices.Min(samples[i])
		}
	}
	return counted
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}
