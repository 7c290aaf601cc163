// Command bridge times agent hook from spawn to exit, with the default hooks on, beside two
// bash-and-jq hooks. The contenders take turns, so that a busy machine slows them alike.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

var (
	//go:embed grep.sh
	grep []byte
	//go:embed lean.sh
	lean []byte
)

type contender struct {
	name, event string
	argv, env   []string
	// every is how many rounds pass between its turns.
	every int
	times []time.Duration
}

// bench is a scratch home, which is also the project.
type bench struct {
	dir string
	env []string
}

func main() {
	agent, jq := flag.String("agent", "", "the agent binary"), flag.String("jq", "", "the jq binary")
	rounds := flag.Int("rounds", 500, "calls of each contender")
	flag.Parse()
	if err := compare(*agent, *jq, *rounds); err != nil {
		log.Fatal(err)
	}
}

func compare(agent, jq string, rounds int) error {
	dir, err := os.MkdirTemp("", "bench-bridge")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	b := bench{
		dir, []string{
			"HOME=" + dir, "AGENT_HOME=" + dir + "/home", "CLAUDE_PROJECT_DIR=" + dir,
			"PATH=" + filepath.Dir(jq) + ":/usr/bin:/bin",
		},
	}
	if err := errors.Join(os.WriteFile(dir+"/grep.sh", grep, 0o700),
		os.WriteFile(dir+"/lean.sh", lean, 0o700)); err != nil {
		return err
	}
	if out, _, err := b.spawn([]string{agent, "init"}, nil, ""); err != nil {
		return fmt.Errorf("agent init: %w: %s", err, out)
	}
	defer func() { _, _, _ = b.spawn([]string{agent, "resident", "stop"}, nil, "") }()
	version, _, err := b.spawn([]string{jq, "--version"}, nil, "")
	if err != nil {
		return err
	}
	const (
		tool   = `{"session_id":"s","transcript_path":"/t.jsonl","cwd":%q,"permission_mode":"default","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":%q},"tool_use_id":"t"}`
		notice = `{"session_id":"s","cwd":%q,"hook_event_name":"Notification","message":%q}`
		gemini = `{"session_id":"s","transcript_path":"/t.jsonl","cwd":%q,"hook_event_name":"BeforeTool","tool_name":"run_shell_command","tool_input":{"command":%q}}`
	)
	hook := func(host string) []string { return []string{agent, "hook", "--host", host, "--timeout", "55s"} }
	jqName := strings.TrimSpace(version)
	contenders := []*contender{
		{name: "grep.sh: bash, grep, " + jqName, event: tool, argv: []string{dir + "/grep.sh"}, every: 1},
		{name: "lean.sh: bash, " + jqName, event: tool, argv: []string{dir + "/lean.sh"}, every: 1},
		{name: "agent hook --host claude-code", event: tool, argv: hook("claude-code"), every: 1},
		{name: "agent hook --host codex", event: tool, argv: hook("codex"), every: 1},
		{name: "agent hook --host gemini", event: gemini, argv: hook("gemini"), every: 1},
		{
			name: "claude-code, with AGENT_RESIDENT=off", event: tool, argv: hook("claude-code"),
			env: []string{"AGENT_RESIDENT=off"}, every: 50,
		},
	}
	for _, c := range contenders {
		if _, refused := b.judge(c, "git reset --hard"); !refused {
			return errors.New(c.name + " let a destructive command through")
		}
	}
	if out, err := exec.Command("go", "build", "-o", dir+"/empty", "./bridge/empty").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w: %s", err, out)
	}
	contenders = append(contenders,
		&contender{
			name: "claude-code, an event that no hook takes", event: notice, argv: hook("claude-code"), every: 1,
		},
		&contender{
			name: "the floor: a Go program that does nothing", event: tool, argv: []string{dir + "/empty"}, every: 1,
		})
	order := rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		for _, i := range order.Perm(len(contenders)) {
			c := contenders[i]
			if round%c.every != 0 {
				continue
			}
			took, refused := b.judge(c, "go test ./... 2>&1 | tail -n 20")
			if refused {
				return errors.New(c.name + " refused a harmless command")
			}
			c.times = append(c.times, took)
		}
	}
	return report(contenders)
}

func (b bench) judge(c *contender, command string) (took time.Duration, refused bool) {
	out, took, err := b.spawn(c.argv, c.env, fmt.Sprintf(c.event, b.dir, command))
	return took, err != nil || strings.Contains(out, `"deny"`)
}

func (b bench) spawn(argv, env []string, stdin string) (output string, took time.Duration, err error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin = b.dir, slices.Concat(b.env, env), strings.NewReader(stdin)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	return string(out), time.Since(start), err
}

func report(contenders []*contender) error {
	quantile := func(c *contender, q float64) float64 {
		slices.Sort(c.times)
		return c.times[int(q*float64(len(c.times)-1))].Seconds() * 1000
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "spawn to exit\tcalls\tp5 ms\tmedian ms\tp95 ms\tagainst grep.sh\tagainst lean.sh")
	for _, c := range contenders {
		median := quantile(c, 0.5)
		_, _ = fmt.Fprintf(table, "%s\t%d\t%.2f\t%.2f\t%.2f\t%.2fx\t%.2fx\n", c.name, len(c.times),
			quantile(c, 0.05), median, quantile(c, 0.95),
			quantile(contenders[0], 0.5)/median, quantile(contenders[1], 0.5)/median)
	}
	return table.Flush()
}
