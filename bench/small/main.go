// Command small compares the agent with Letta Code's CLI as an SDK's subprocess: the time to the
// init message, and the memory that an idle process holds after one turn. It needs Linux.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

var (
	agent = flag.String("agent", "", "the agent's binary")
	node  = flag.String("node", "", "Node's binary")
	letta = flag.String("letta", "", "Letta Code's letta.js")
	runs  = flag.Int("runs", 7, "runs of each, after one that warms the caches")
)

// subject is one way to answer an SDK.
type subject struct {
	name string
	argv []string
	// hooked says that the turn must reach the webhook.
	hooked  bool
	samples []sample
}

// sample has times in milliseconds and memory in MiB.
type sample struct{ init, resident, private, peak float64 }

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	home, err := os.MkdirTemp("", "bench-small-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	stops := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/events" {
			http.NotFound(w, r)
			return
		}
		stops <- struct{}{}
	}))
	defer server.Close()
	b := bench{dir: home, env: testkit.LettaEnviron(*node, home, server.URL), stops: stops}
	subjects, err := b.setUp(server.URL)
	if err != nil {
		return err
	}
	// Taking turns spreads a noisy moment over all of them.
	for i := range *runs + 1 {
		for _, s := range subjects {
			measured, err := b.measure(s)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			if i > 0 {
				s.samples = append(s.samples, measured)
			}
		}
	}
	return report(subjects)
}

type bench struct {
	dir   string
	env   []string
	stops chan struct{}
}

func (b bench) setUp(url string) ([]*subject, error) {
	program, err := filepath.Abs(*agent)
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("[[hook]]\nmodule = \"builtin:webhook\"\nevents = [\"Stop\"]\ngrant = { http = [%q] }\n",
		url+"/events")
	own := []string{"--config", "hooks.toml", "--model", "script:script.jsonl"}
	err = errors.Join(
		os.WriteFile(filepath.Join(b.dir, "hooks.toml"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(b.dir, "script.jsonl"),
			[]byte(`{"tool":"Bash","input":{"command":"echo ok"}} "done"`), 0o600),
		b.command(slices.Concat([]string{program, "install", "letta-sdk", "--output", "launcher.cjs"}, own)).Run(),
	)
	sdk := []string{"--output-format", "stream-json", "--input-format", "stream-json", "--new", "--yolo"}
	cli := slices.Concat([]string{*node, *letta}, testkit.LettaOffline(), sdk)
	return []*subject{
		{name: "Letta Code", argv: cli},
		{name: "agent", argv: slices.Concat([]string{program}, own, sdk), hooked: true},
		{
			name: "agent, through the SDK's launcher", argv: slices.Concat([]string{*node, "launcher.cjs"}, sdk),
			hooked: true,
		},
		{
			name: "agent wrap (memory without Letta's)",
			argv: slices.Concat([]string{program, "wrap"}, own, []string{"--"}, cli), hooked: true,
		},
	}, err
}

func (b bench) command(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = b.dir, b.env
	if !slices.Contains(argv, *letta) { // it makes Node load a client that the launcher never uses
		cmd.Env = environ.Without(b.env, "NODE_USE_ENV_PROXY")
	}
	return cmd
}

func (b bench) measure(s *subject) (measured sample, err error) {
	cmd := b.command(s.argv)
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	start := time.Now()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return measured, err
	}
	defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	defer func() {
		_ = stdin.Close()
		_, _ = io.Copy(io.Discard, stdout)
		err = errors.Join(err, cmd.Wait())
	}()
	lines := bufio.NewScanner(stdout)
	exchange := func(send, awaited, subtype string) error {
		_, _ = io.WriteString(stdin, send+"\n")
		for lines.Scan() {
			if message := gjson.Parse(lines.Text()); message.Get("type").Str == awaited &&
				message.Get("subtype").Str == subtype {
				return nil
			}
		}
		return fmt.Errorf("no %s message of subtype %s", awaited, subtype)
	}
	if err := exchange(`{"type":"control_request","request_id":"init_1","request":{"subtype":"initialize"}}`, "system",
		"init"); err != nil {
		return measured, err
	}
	measured.init = time.Since(start).Seconds() * 1000
	if err := exchange(`{"type":"user","message":{"role":"user","content":"hello"}}`, "result", "success"); err != nil {
		return measured, err
	}
	if s.hooked {
		select {
		case <-b.stops:
		case <-time.After(time.Minute):
			return measured, errors.New("the webhook was not called")
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		if field := map[string]*float64{
			"VmRSS": &measured.resident, "RssAnon": &measured.private, "VmHWM": &measured.peak,
		}[name]; field != nil {
			_, scanErr := fmt.Sscan(value, field)
			*field /= 1024
			err = errors.Join(err, scanErr)
		}
	}
	return measured, err
}

func (s *subject) median(field func(sample) float64) float64 {
	var values []float64
	for _, one := range s.samples {
		values = append(values, field(one))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func report(subjects []*subject) error {
	fmt.Printf("Medians of %d runs with warm caches; in brackets, the share of Letta Code's figure.\n", *runs)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\tms to init\tresident MiB\tof it anonymous\tpeak MiB")
	for _, s := range subjects {
		row := s.name
		for _, field := range []func(sample) float64{
			func(s sample) float64 { return s.init }, func(s sample) float64 { return s.resident },
			func(s sample) float64 { return s.private }, func(s sample) float64 { return s.peak },
		} {
			row += fmt.Sprintf("\t%.0f (%.2f)", s.median(field), s.median(field)/subjects[0].median(field))
		}
		_, _ = fmt.Fprintln(table, row)
	}
	_, _ = fmt.Fprintln(table, "the aim for the agent\t(0.10)\t(0.33)\t\t")
	return table.Flush()
}
