// Command author times the author's loop, from an edit to the result of its tests, and measures
// what a TypeScript hook costs in a call and on a server. It runs from the root of the bench module.
package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

const edits = 7

type bench struct{ binary, dir string }

func main() {
	scripts := flag.Int("scripts", 1000, "how many different scripts the server gets")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: author [-scripts N] PATH-OF-AGENT")
	}
	b := bench{must(filepath.Abs(flag.Arg(0))), must(os.MkdirTemp("", "bench-author-"))}
	defer func() { check(os.RemoveAll(b.dir)) }()
	b.editing("go", "main.go", 3*time.Second)
	b.editing("typescript", "hook.ts", time.Second)
	b.calls()
	b.server(*scripts)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type timing struct{ wall, cpu time.Duration }

func (b bench) command(args ...string) *exec.Cmd {
	cmd := exec.Command(b.binary, args...)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(), "AGENT_HOME="+filepath.Join(b.dir, "home"))
	return cmd
}

func (b bench) agent(args ...string) timing {
	cmd, started := b.command(args...), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		check(fmt.Errorf("agent %s: %w\n%s", args, err, out))
	}
	return timing{time.Since(started), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
}

func (b bench) editing(language, file string, target time.Duration) {
	folder := language + "-hook"
	b.agent("new", folder, "--lang", language)
	first := b.agent("test", folder)
	source := filepath.Join(b.dir, folder, file)
	original := must(os.ReadFile(source))
	var runs []timing
	for range edits {
		// New text each time, so that no cache has the result.
		edited := bytes.Replace(original, []byte("Ask the user"), fmt.Append(nil, "Ask user ", time.Now().UnixNano()),
			1)
		if bytes.Equal(edited, original) {
			panic("the scaffold no longer has the text that this program edits")
		}
		check(os.WriteFile(source, edited, 0o644))
		runs = append(runs, b.agent("test", folder))
	}
	slices.SortFunc(runs, func(a, b timing) int { return cmp.Compare(a.wall, b.wall) })
	fmt.Printf("%-44s %8s %8s\n", "agent test, "+language, "wall", "CPU")
	row("first run, with an empty cache", first)
	row(fmt.Sprintf("after an edit, median of %d (target: %s)", edits, target), runs[edits/2])
	row("after an edit, slowest", runs[edits-1])
	row("without an edit", b.agent("test", folder))
	fmt.Println()
}

func row(what string, t timing) {
	fmt.Printf("%-44s %7.2fs %7.2fs\n", what, t.wall.Seconds(), t.cpu.Seconds())
}
