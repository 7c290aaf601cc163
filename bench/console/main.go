//go:build unix

// Console times each page of agent ui and agent serve over HTTP, with a large log. Cold is the first
// request of a new process, with the database in the system's cache. Warm is the median of five more.
// CPU time is that of the agent and of PostgreSQL together.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/testkit/pgtest"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

var ctx = context.Background()

var pages = []string{
	"/", "/?span=24h", "/decisions", "/decisions?decision=block", "/decisions?hook=absent",
	"/decisions?person=user-1&repository=absent&since=7d", "/decisions?session=absent",
	"/decisions?grep=committed", "/decisions?grep=absent", "/decisions/1", "/decisions/" + eventID(1),
	"/hooks", "/hook?name=guard", "/hook?name=absent", "/approvals", "/outbox",
}

// commands read the log of agent ui.
var commands = []string{"log", "log --decision block", "log --summary", "log --summary --since 7d", "allow"}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// site is one way to serve the pages.
type site struct {
	agent, home, dsn string
	// tenant and token are empty for agent ui.
	tenant, token string
	// database has PostgreSQL's process, if that is used.
	database []int
}

func main() {
	agent := flag.String("agent", "../bin/agent", "the agent binary")
	size := flag.Int("decisions", 1_000_000, "the length of the log")
	only := flag.String("only", "ui,sqlite,postgres", "agent ui, and agent serve on each database")
	keep := flag.String("keep", "", "a folder that keeps the SQLite databases, for more runs on the same day")
	flag.Parse()
	defer func() {
		if failure := recover(); failure != nil {
			log.Fatal(failure)
		}
	}()
	for kind := range strings.SplitSeq(*only, ",") {
		measure(must(filepath.Abs(*agent)), kind, *size, *keep)
	}
}

func measure(agent, kind string, size int, keep string) {
	s := site{agent: agent, home: filepath.Join(keep, fmt.Sprint(kind, "-", size))}
	if keep == "" || kind == "postgres" {
		s.home = must(os.MkdirTemp("", "bench-console"))
		defer func() { _ = os.RemoveAll(s.home) }()
	}
	s.dsn = filepath.Join(s.home, "agent.db")
	if kind == "postgres" {
		server := must(pgtest.Start())
		defer func() { _ = server.Close() }()
		s.dsn, s.database = must(server.Database()), []int{must(server.PID())}
	}
	if kind != "ui" {
		s.tenant = "team"
	}
	s.prepare(size)
	const line = "%-52s %8v %8v %8v %8v\n"
	fmt.Printf("\n"+line, fmt.Sprintf("%s, %d decisions, in ms", kind, size), "cold", "its CPU", "warm", "its CPU")
	median := func(times []int64) int64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	for _, path := range pages {
		wall, cpu := s.time(path)
		fmt.Printf(line, path, wall[0], cpu[0], median(wall[1:]), median(cpu[1:]))
	}
	if kind == "ui" {
		for _, command := range commands {
			wall, cpu := s.timeCommand(command)
			fmt.Printf(line, "agent "+command, wall[0], cpu[0], median(wall[1:]), median(cpu[1:]))
		}
	}
}

// prepare fills the database, unless an earlier run has. The file of the token says that it is whole.
func (s *site) prepare(size int) {
	file := filepath.Join(s.home, "token")
	if token, err := os.ReadFile(file); err == nil {
		s.token = string(token)
		return
	}
	check(os.MkdirAll(s.home, 0o700))
	if s.tenant != "" {
		s.addTenant()
	}
	fill(s.dsn, s.tenant, size)
	check(os.WriteFile(file, []byte(s.token), 0o600))
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.agent, args...)
	cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "AGENT_HOME=" + s.home, "AGENT_DATABASE=" + s.dsn}
	return cmd
}

func (s *site) addTenant() {
	s.token = strings.TrimSpace(string(must(s.command("tenant", "add", s.tenant).Output())))
	client, _, stop := s.start()
	defer stop()
	client.URL = strings.TrimSuffix(client.URL, "/console")
	for _, name := range []string{"guard", "paths"} {
		check(client.Put(ctx, name, "builtin:"+name, servetest.Object{}).Expect(http.StatusOK))
	}
}

// start returns a client of a new process, at the root of its pages.
func (s *site) start() (client servetest.Client, pid int, stop func()) {
	if s.tenant != "" {
		server := must(servetest.Start(s.command("serve", "--listen", "127.0.0.1:0")))
		return servetest.Client{URL: server.URL + "/console", Token: s.token}, server.Process.Pid, server.Kill
	}
	ui := s.command("ui")
	output := bufio.NewReader(must(ui.StdoutPipe()))
	check(ui.Start())
	link := must(url.Parse(strings.TrimSpace(must(output.ReadString('\n')))))
	return servetest.Client{URL: "http://" + link.Host, Token: link.Query().Get("token")}, ui.Process.Pid, func() {
		_, _ = ui.Process.Kill(), ui.Wait()
	}
}

// time returns the milliseconds of a new process's first six answers.
func (s *site) time(path string) (wall, cpu []int64) {
	client, pid, stop := s.start()
	defer stop()
	processes := append([]int{pid}, s.database...)
	for range 6 {
		before, began := readThreads(processes...), time.Now()
		reply := client.Do(ctx, http.MethodGet, path, nil)
		wall = append(wall, time.Since(began).Milliseconds())
		cpu = append(cpu, readThreads(processes...).since(before).Milliseconds())
		check(reply.Expect(http.StatusOK))
	}
	return wall, cpu
}

// timeCommand returns the milliseconds of six runs, from spawn to exit.
func (s *site) timeCommand(args string) (wall, cpu []int64) {
	for range 6 {
		cmd, began := s.command(strings.Fields(args)...), time.Now()
		check(cmd.Run())
		wall = append(wall, time.Since(began).Milliseconds())
		cpu = append(cpu, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Milliseconds())
	}
	return wall, cpu
}
