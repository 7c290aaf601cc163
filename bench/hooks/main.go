// Command hooks times the three default hooks, through the Go API, beside a bash-and-jq hook, and
// on large writes. The contenders take turns, so that a busy machine slows them alike.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/hooks"
)

// A contender reports whether it blocks an event.
type contender struct {
	name  string
	judge func(event []byte) (blocked bool, err error)
	// batch is how many calls it makes in a turn.
	batch int
}

// The hooks were tuned on the first three only.
var commands = []string{
	"go test -race ./... 2>&1 | tail -40",
	`git add -A && git commit -m "Fix the parser" && git push`,
	"cd web && rm -r dist && cat package.json",
	"npm run build",
	`rg -n "func New" internal --type go | head -20`,
	"python3 -m pytest tests/test_orders.py -x -q > /tmp/out.txt",
	"docker compose logs --tail 50 api",
	`for f in docs/*.md; do wc -l "$f"; done`,
	"curl -s http://localhost:8080/health | jq .status",
}

func main() {
	jq, script := flag.String("jq", "", "the jq binary"), flag.String("script", "", "the shell hook")
	rounds := flag.Int("rounds", 100, "turns of each contender")
	flag.Parse()
	version, err := exec.Command(*jq, "--version").Output()
	must(err)
	contenders := []contender{
		{"bash and " + strings.TrimSpace(string(version)), shellHook(*script, *jq), 1},
		{"guard, paths and secrets", defaultHooks(), 20},
	}
	for _, c := range contenders {
		if blocked, err := c.judge(encode(guesttest.Bash("git reset --hard"))); err != nil || !blocked {
			log.Fatalf("%s let a destructive command through: %v", c.name, err)
		}
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(out, "command\thook\tmedian\tfaster by")
	for _, command := range commands {
		times := medians(contenders, encode(guesttest.Bash(command)), *rounds)
		for i, c := range contenders {
			ratio := float64(times[0]) / float64(times[i])
			_, _ = fmt.Fprintf(out, "%s\t%s\t%v\t%.1fx\n", command, c.name, times[i].Round(time.Microsecond), ratio)
			command = ""
		}
	}
	_, _ = fmt.Fprintln(out, "\t\t\t\nlarge input\tsize\tmedian\tfor each MiB")
	ours := contenders[1]
	ours.batch = 1
	for _, kind := range []string{"Write", "Bash heredoc"} {
		for _, mebibytes := range []int{1, 10} {
			took := medians([]contender{ours}, largeWrite(kind, mebibytes), 3)[0]
			_, _ = fmt.Fprintf(out, "%s\t%d MiB\t%v\t%v\n", kind, mebibytes, took.Round(time.Millisecond),
				(took / time.Duration(mebibytes)).Round(100*time.Microsecond))
		}
	}
	must(out.Flush())
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func encode(event abi.Event) []byte {
	event.SessionID, event.ToolUseID, event.GitBranch = "session", "call", "main"
	event.Cwd, event.ProjectDir, event.HomeDir = "/home/user/project", "/home/user/project", "/home/user"
	encoded, err := event.MarshalJSON()
	must(err)
	return encoded
}

func largeWrite(kind string, mebibytes int) []byte {
	const code = "\tif err := store.Save(ctx, \"orders\", order.ID); " +
		"err != nil {\n\t\treturn fmt.Errorf(\"saving the order: %w\", err)\n\t}\n"
	content := strings.Repeat(code, mebibytes<<20/len(code))
	if kind == "Write" {
		return encode(guesttest.Tool("Write", map[string]any{"file_path": "big.go", "content": content}))
	}
	return encode(guesttest.Bash("cat > big.go <<'EOF'\n" + content + "EOF"))
}

func medians(contenders []contender, event []byte, rounds int) []time.Duration {
	times := make([][]time.Duration, len(contenders))
	for range rounds {
		for i, c := range contenders {
			for range c.batch {
				start := time.Now()
				blocked, err := c.judge(event)
				times[i] = append(times[i], time.Since(start))
				if err != nil || blocked {
					log.Fatalf("%s refused a harmless call: %v", c.name, err)
				}
			}
		}
	}
	result := make([]time.Duration, len(contenders))
	for i := range times {
		slices.Sort(times[i])
		result[i] = times[i][len(times[i])/2]
	}
	return result
}

func shellHook(script, jq string) func([]byte) (bool, error) {
	return func(event []byte) (bool, error) {
		cmd := exec.Command("bash", script)
		cmd.Env, cmd.Stdin = []string{"PATH=" + filepath.Dir(jq)}, bytes.NewReader(event)
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 2 {
			return false, err
		}
		return true, nil
	}
}

func defaultHooks() func([]byte) (bool, error) {
	ctx := context.Background()
	module, err := hooks.Module()
	must(err)
	runtime, err := engine.NewRuntime(engine.RuntimeOptions{})
	must(err)
	var list []engine.Hook
	for _, name := range []string{"guard", "paths", "secrets"} {
		list = append(list, engine.Hook{
			Name: name, Entry: name, Wasm: module, Grant: engine.Grant{Rewrite: name == "secrets"},
		})
	}
	e, err := engine.New(ctx, engine.Options{Hooks: list, Runtime: runtime})
	must(err)
	return func(event []byte) (bool, error) {
		outcome, err := e.Dispatch(ctx, event)
		if outcome.Failed {
			err = errors.New(outcome.Reason)
		}
		return outcome.Decision == abi.Block, err
	}
}
