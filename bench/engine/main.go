// Engine times one rule in this engine, in the Extism SDK and on bare wazero. The contenders take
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
	"strings"
	"sync"
	"time"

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
	turn       time.Duration
	entries    []*entry
	cleanups   []func()
}

// entry is a contender with a worker for each core.
type entry struct {
	name    string
	workers []worker
}

// setting is one column of the results.
type setting struct {
	EventBytes int `json:"event_bytes"`
	Goroutines int `json:"goroutines"`
}

// The names of the contenders are a guest, ", " and one of these.
const (
	tracking = "Go API"
	copying  = "Go API, copying"
	eval     = "agent eval"
	reused   = "Extism reused"
	fresh    = "Extism fresh"
	bare     = "bare wazero"
	noMatch  = "no matching hook"
)

func main() {
	b := &bench{dir: must(os.MkdirTemp("", "bench-engine"))}
	flag.StringVar(&b.agent, "agent", "../bin/agent", "the agent binary")
	flag.IntVar(&b.rounds, "rounds", 7, "turns for each contender; the median counts")
	flag.DurationVar(&b.turn, "turn", 40*time.Millisecond, "the length of a turn")
	only := flag.String("only", "", "a regular expression for the contenders to run")
	size := flag.Int("size", 0, "run only this event size, on one goroutine")
	jsonFile := flag.String("json", "", "also write the results to this file")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	defer func() {
		for _, cleanup := range b.cleanups {
			cleanup()
		}
		check(os.RemoveAll(b.dir))
	}()

	b.buildGuests()
	r := report{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	r.Tracking = b.enter(regexp.MustCompile(*only))
	r.Settings = slices.Compact([]setting{{400, 1}, {400, r.Cores}, {64 << 10, 1}, {64 << 10, r.Cores}})
	if *size > 0 {
		r.Settings = []setting{{*size, 1}}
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

// enter adds the contenders, and reports whether this system tracks written pages.
func (b *bench) enter(only *regexp.Regexp) bool {
	options := engine.RuntimeOptions{CacheDir: filepath.Join(b.dir, "cache"), Extism: extism.New()}
	tracked := must(engine.NewRuntime(options))
	options.CopyMemory = true
	copied := must(engine.NewRuntime(options))
	add := func(name string, build func() contender) {
		if !only.MatchString(name) {
			return
		}
		e, newWorker := &entry{name: name}, build()
		for range runtime.GOMAXPROCS(0) {
			e.workers = append(e.workers, newWorker())
		}
		b.entries = append(b.entries, e)
	}
	for _, g := range []struct{ label, guest, plugin string }{
		{"C", cNative, cPlugin}, {"Go", goNative, goPlugin}, {"Go without warm-up", goCold, ""}, {"Go SDK", goSDK, ""},
		{"C plug-in", cPlugin, ""}, {"Go plug-in", goPlugin, ""}, {"Go command", goCommand, ""},
	} {
		add(g.label+", "+tracking, func() contender { return b.ours(tracked, g.guest, "Bash") })
		add(g.label+", "+copying, func() contender { return b.ours(copied, g.guest, "Bash") })
		add(g.label+", "+eval, func() contender { return b.eval(g.guest) })
		if g.plugin != "" {
			stock := sync.OnceValues(func() (contender, contender) { return b.stock(g.plugin) })
			add(g.label+", "+reused, func() contender { c, _ := stock(); return c })
			add(g.label+", "+fresh, func() contender { _, c := stock(); return c })
			add(g.label+", "+bare, func() contender { return b.bare(g.guest) })
		}
	}
	add(noMatch, func() contender { return b.ours(tracked, cNative, "Write|Edit") })
	return tracked.TracksPages()
}

// events returns an event that passes and one that is blocked, padded to size.
func events(size int) (both [2][]byte) {
	for i, command := range []string{"go test ./... && git status --short", "git push origin main --force"} {
		head := `{"hook_event_name":"PreToolUse","session_id":"00000000-0000-4000-8000-000000000001","cwd":"/home/user/project",` +
			`"permission_mode":"default","tool_name":"Bash","tool_use_id":"toolu_0001","tool_input":{"command":"` + command + `","description":"`
		const words, tail = "Run the checks and publish the branch. ", `"}}`
		both[i] = []byte(head + strings.Repeat(words, size/len(words))[:size-len(head)-len(tail)] + tail)
	}
	return both
}

// measure returns each entry's microseconds an event: wall time over the events of all goroutines.
func (b *bench) measure(s setting) []float64 {
	both := events(s.EventBytes)
	run := func(e *entry, n int) time.Duration {
		var group sync.WaitGroup
		start := time.Now()
		for _, work := range e.workers[:s.Goroutines] {
			group.Go(func() {
				want := n / 2
				if e.name == noMatch {
					want = 0
				}
				if blocked := work(both, n); blocked != want {
					check(fmt.Errorf("%s blocked %d of %d events, not %d", e.name, blocked, n, want))
				}
			})
		}
		group.Wait()
		return time.Since(start)
	}
	counts, samples := make([]int, len(b.entries)), make([][]float64, len(b.entries))
	for i, e := range b.entries {
		run(e, 2)
		for counts[i] = 2; run(e, counts[i]) < b.turn*2/3; {
			counts[i] *= 2
		}
	}
	for range b.rounds {
		for i, e := range b.entries {
			// Nobody pays for another's garbage, or for the caches that another emptied.
			runtime.GC()
			run(e, max(counts[i]/4, 2))
			samples[i] = append(samples[i], run(e, counts[i]).Seconds()*1e6/float64(counts[i]*s.Goroutines))
		}
	}
	medians := make([]float64, len(samples))
	for i := range samples {
		medians[i] = median(samples[i])
	}
	return medians
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}
