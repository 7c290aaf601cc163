//go:build linux

// Server measures agent serve: its throughput beside a pool of Extism instances, its fairness and
// its memory. With -soak it runs mixed tenants for that long instead.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

type obj = servetest.Object

var ctx = context.Background()

type bench struct {
	agent, dir string
	// scale divides counts and times, for a short run.
	scale int
	// floods picks those of the fairness part by name.
	floods string
}

func main() {
	b := bench{scale: 1}
	flag.StringVar(&b.agent, "agent", "../bin/agent", "the agent binary")
	short := flag.Bool("short", false, "run a tenth of the memory parts")
	only := flag.String("only", "throughput,fairness,tenants,modules,reloads,delivery", "the parts to run")
	flag.StringVar(&b.floods, "floods", "", "in the fairness part, only the floods that match this regular expression")
	soak := flag.Duration("soak", 0, "run mixed tenants for this long, and nothing else")
	flag.Parse()
	if *short {
		b.scale = 10
	}
	parts := map[string]func(){
		"throughput": b.throughput, "fairness": b.fairness, "tenants": b.tenants, "modules": b.modules,
		"reloads": b.reloads, "delivery": b.delivery,
	}
	b.agent, b.dir = must(filepath.Abs(b.agent)), must(os.MkdirTemp("", "bench-server"))
	defer func() {
		_ = os.RemoveAll(b.dir)
		if failure := recover(); failure != nil {
			log.Fatal(failure)
		}
	}()
	if *soak > 0 {
		b.soak(*soak)
		return
	}
	for name := range strings.SplitSeq(*only, ",") {
		if parts[name] == nil {
			panic("there is no part " + name)
		}
		start := time.Now()
		parts[name]()
		fmt.Printf("  (took %s)\n", time.Since(start).Round(time.Second))
	}
}

// check panics, so that deferred calls end the servers.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// guest builds the Go guest in a folder of the bench module.
func (b *bench) guest(dir string) []byte {
	path := filepath.Join(b.dir, filepath.Base(dir)+".wasm")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildmode=c-shared", "-o", path, "./"+dir)
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	cmd.Stderr = os.Stderr
	check(cmd.Run())
	return must(os.ReadFile(path))
}

func runaway(name string) []byte { return must(os.ReadFile("../testdata/runaway/" + name + ".wasm")) }

// variant adds a name section, which gives a module another digest and code of its own.
func variant(wasm []byte, n int) []byte {
	return binary.BigEndian.AppendUint32(append(slices.Clip(wasm), "\x00\x09\x04name"...), uint32(n))
}

type server struct {
	*servetest.Process
	operator servetest.Client
	home     string
}

// start runs a server on an empty database. All of them share one cache.
func (b *bench) start(args ...string) *server {
	return b.startAfter(":", append([]string{"--memory", "2GiB"}, args...)...)
}

// startAfter is start with the default budget, in a shell that has run a command.
func (b *bench) startAfter(command string, args ...string) *server {
	s := &server{home: must(os.MkdirTemp(b.dir, "home"))}
	agent := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "sh",
			append([]string{"-ec", command + `; exec "$@"`, "sh", b.agent}, args...)...)
		cmd.Env = []string{"AGENT_HOME=" + s.home}
		return cmd
	}
	token := strings.TrimSpace(string(must(agent("tenant", "token", "--kind", "operator").Output())))
	s.Process = must(servetest.Start(agent(append([]string{
		"serve", "--listen", ":0", "--cache-dir", filepath.Join(b.dir, "cache"),
	}, args...)...)))
	s.operator = servetest.Client{URL: s.URL, Token: token}
	return s
}

func (s *server) tenant(name string, ceiling obj) servetest.Client {
	return must(s.operator.AddTenant(ctx, name, ceiling))
}

type request struct {
	method, path string
	body         []byte
}

// wrk returns the command that repeats a request. An NNNN in its body counts up.
func (b *bench) wrk(target servetest.Client, r request, connections, seconds int) *exec.Cmd {
	script, body := filepath.Join(b.dir, "request.lua"), filepath.Join(b.dir, "body")
	check(os.WriteFile(body, r.body, 0o600))
	check(os.WriteFile(script, fmt.Appendf(nil,
		`wrk.method, wrk.headers.Authorization, wrk.body = %q, "Bearer %s", io.open(%q):read("*a")
local n, before, after = 0, wrk.body:match("^(.-)NNNN(.*)$")
if before then
  request = function() n = n + 1; return wrk.format(nil, nil, nil, before .. string.format("%%04x", n %% 65536) .. after) end
end`, r.method, target.Token, body), 0o600))
	return exec.CommandContext(ctx, "wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", seconds), "--timeout",
		"60", "-s", script, target.URL+r.path)
}

func number(text, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		panic(fmt.Sprintf("no %s in %s", pattern, text))
	}
	return must(strconv.ParseFloat(match[1], 64))
}

func (s *server) metric(name string) float64 {
	return number(s.operator.Do(ctx, "GET", "/metrics", nil).Body, `(?m)^`+name+` (\S+)`)
}

// pss is the server's proportional set size, in MiB.
func (s *server) pss() float64 {
	return number(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", s.Process.Process.Pid)))),
		`Pss: +(\d+)`) / 1024
}

// each calls work for 0 to n, from a few goroutines.
func each(n, goroutines int, work func(i int) error) {
	var group errgroup.Group
	group.SetLimit(goroutines)
	for i := range n {
		group.Go(func() error { return work(i) })
	}
	check(group.Wait())
}

func percentile(times []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(times))[(len(times)-1)*p/100].Round(time.Microsecond)
}

// own is the entry that gives the guest in ./guest a configuration that no other has.
func own(id string) obj {
	return obj{"config": obj{"pattern": `deploy\s+` + id + `\b`, "reason": id}}
}

// expect sends a command to a tenant whose entry is own(id), and checks the verdict.
func expect(tenant servetest.Client, id string, blocked bool) error {
	command, want := "deploy other", `["pass"]`
	if blocked {
		command, want = "deploy "+id, fmt.Sprintf(`["block",%q]`, id)
	}
	if reply := tenant.Send(ctx, servetest.Bash(command)); reply.Status != 200 ||
		reply.Get("[decision,reason]") != want {
		return fmt.Errorf("wanted %s, and the server answered %d %s", want, reply.Status, reply.Body)
	}
	return nil
}
