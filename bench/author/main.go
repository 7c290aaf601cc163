// Command author times the author's loop: from an edit of a Go hook to the result of its tests.
package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

const (
	edits  = 7
	target = 3 * time.Second
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: author PATH-OF-AGENT")
	}
	if err := measure(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

type timing struct{ wall, cpu time.Duration }

func measure(binary string) (err error) {
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "bench-author-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	agent := func(args ...string) (timing, error) {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = scratch, append(os.Environ(), "AGENT_HOME="+filepath.Join(scratch, "home"))
		started := time.Now()
		if out, err := cmd.CombinedOutput(); err != nil {
			return timing{}, fmt.Errorf("agent %s: %w\n%s", args, err, out)
		}
		return timing{time.Since(started), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
	}
	if _, err := agent("new", "hook", "--lang", "go"); err != nil {
		return err
	}
	first, err := agent("test", "hook")
	if err != nil {
		return err
	}
	source := filepath.Join(scratch, "hook", "main.go")
	original, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	var runs []timing
	for range edits {
		// New text each time, so that neither Go's cache nor the engine's has the result.
		edited := bytes.Replace(original, []byte("Ask the user"), fmt.Append(nil, "Ask user ", time.Now().UnixNano()), 1)
		if bytes.Equal(edited, original) {
			return errors.New("the scaffold no longer has the text that this program edits")
		}
		if err := os.WriteFile(source, edited, 0o644); err != nil {
			return err
		}
		run, err := agent("test", "hook")
		if err != nil {
			return err
		}
		runs = append(runs, run)
	}
	unchanged, err := agent("test", "hook")
	if err != nil {
		return err
	}
	slices.SortFunc(runs, func(a, b timing) int { return cmp.Compare(a.wall, b.wall) })
	fmt.Printf("%-44s %8s %8s\n", "agent test, Go hook", "wall", "CPU")
	row("first run in a new folder", first)
	row(fmt.Sprintf("after an edit, median of %d (target: %s)", edits, target), runs[edits/2])
	row("after an edit, slowest", runs[edits-1])
	row("without an edit", unchanged)
	return nil
}

func row(what string, t timing) {
	fmt.Printf("%-44s %7.2fs %7.2fs\n", what, t.wall.Seconds(), t.cpu.Seconds())
}
