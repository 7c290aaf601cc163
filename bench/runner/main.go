// Command runner holds one long conversation with the agent, as an SDK would, with a webhook on
// Stop. It prints the agent's memory and the cost of a turn as the conversation grows. It needs
// Linux.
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
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/tidwall/gjson"
)

var (
	agent = flag.String("agent", "", "the agent's binary, by its absolute path")
	turns = flag.Int("turns", 10_000, "the conversation's length")
)

// window is how many turns each median covers.
const window = 100

// The reply is as long as a chat bot's, so the conversation is compacted every two thousand turns
// or so.
var script = fmt.Sprintf(`{"summary":"We talked.","repeat":true} {"reasoning":"A greeting.","text":%q,"repeat":true}`,
	strings.Repeat("Hello there. ", 20))

func main() {
	flag.Parse()
	home, err := os.MkdirTemp("", "bench-runner-")
	if err == nil {
		err = run(home)
		_ = os.RemoveAll(home)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(home string) error {
	var stops, compactions atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); gjson.GetBytes(body, "hook_event_name").Str == "Stop" {
			stops.Add(1)
		} else {
			compactions.Add(1)
		}
	}))
	defer server.Close()
	config := fmt.Sprintf("[[hook]]\nmodule = \"builtin:webhook\"\nevents = [\"Stop\", "+
		"\"PreCompact\"]\ngrant = { http = [%q] }\n", server.URL)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(*agent, args...)
		cmd.Dir, cmd.Stderr, cmd.Env = home, os.Stderr, []string{
			"HOME=" + home, "AGENT_HOME=" + home, "AGENT_RESIDENT=off",
		}
		return cmd
	}
	err := errors.Join(
		os.WriteFile(filepath.Join(home, "agent.toml"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(home, "script.jsonl"), []byte(script), 0o600),
		// This compiles the hook, so that the compiler's memory is not counted.
		command("check").Run(),
	)
	if err == nil {
		err = converse(command("--input-format", "stream-json", "--model", "script:script.jsonl"))
	}
	if err == nil {
		err = command("flush").Run()
	}
	fmt.Printf("The webhook got %d Stop and %d PreCompact events.\n", stops.Load(), compactions.Load())
	if err == nil && stops.Load() < int64(*turns) {
		err = errors.New("events were lost")
	}
	return err
}

func converse(cmd *exec.Cmd) (err error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stdin.Close(), cmd.Wait()) }()
	lines := bufio.NewScanner(stdout)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintf(table, "turn\tµs a turn (median of %d)\tresident MiB\tof it anonymous\t\n", window)
	var costs []time.Duration
	for turn := 1; turn <= *turns; turn++ {
		start := time.Now()
		_, _ = fmt.Fprintf(stdin, `{"type":"user","message":{"role":"user","content":"This is message %d of a long chat."}}`+"\n", turn)
		for lines.Scan() && gjson.GetBytes(lines.Bytes(), "type").Str != "result" {
		}
		if gjson.GetBytes(lines.Bytes(), "subtype").Str != "success" {
			return fmt.Errorf("turn %d failed: %s", turn, lines.Bytes())
		}
		costs = append(costs, time.Since(start))
		if turn != window && turn%(*turns/10) != 0 {
			continue
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		if err != nil {
			return err
		}
		recent := slices.Sorted(slices.Values(costs[max(0, turn-window):]))
		_, _ = fmt.Fprintf(table, "%d\t%d\t%.1f\t%.1f\t\n", turn, recent[len(recent)/2].Microseconds(),
			mebibytes(status, "VmRSS:"), mebibytes(status, "RssAnon:"))
	}
	return table.Flush()
}

func mebibytes(status []byte, field string) (kibibytes float64) {
	_, rest, _ := strings.Cut(string(status), field)
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}
