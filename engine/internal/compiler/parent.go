package compiler

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/wasmhooks/wasmhooks/engine/internal/meter"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
)

// What a child may use follows the size of the module, so a small one cannot ask for much. Real
// modules need a fraction of it, also on a slow machine. docs/reference/sandbox.md states these.
const (
	baseMemory                       = 512 << 20
	memoryPerByte, memoryPerCodeByte = 4, 64
	baseTime                         = 5 * time.Second
	timePerMiB                       = 20 * time.Second

	defaultMemory = 2 << 30
	defaultTime   = 2 * time.Minute
)

// Child says how modules are compiled in a child process, which is this same program.
type Child struct {
	// Timeout and Memory are the most that any module gets: by default 2 minutes and 2 GiB. A small
	// module gets less.
	Timeout time.Duration
	Memory  int64
	// Processes, if set, lowers the number of children at once from one for every four processors, or two.
	Processes int
	// LowPriority puts the child behind running guests in the queue for processors, and makes it the
	// first that Linux kills when memory runs out.
	LowPriority bool
}

// ErrTooMuch marks a module that went past a child's limit of memory or processor time, as it would again.
var ErrTooMuch = errors.New("make it smaller, split its largest functions, or build with optimisation")

// Compile is the function of that name, in a child process. codeBytes is the size of the module's
// function bodies. If no child can be started, the error is an [*exec.Error].
func (c Child) Compile(ctx context.Context, wasm []byte, codeBytes int, options meter.Options) (*Output, error) {
	timeout := cmp.Or(c.Timeout, defaultTime)
	o := order{
		Version: meter.Version, Options: options, Size: len(wasm), LowPriority: c.LowPriority,
		Memory: min(baseMemory+memoryPerByte*int64(len(wasm))+memoryPerCodeByte*int64(codeBytes),
			cmp.Or(c.Memory, defaultMemory)),
		ProcessorTime: (baseTime + timePerMiB*time.Duration(codeBytes)>>20).Round(time.Second),
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	child := proc.Command(bounded, self())
	child.Args = []string{childName}
	child.Env = append(childEnviron(), "GOTRACEBACK=none",
		fmt.Sprint("GOMAXPROCS=", min(max(runtime.GOMAXPROCS(0), 2), maxWorkers)))
	stderr := &proc.Bounded{Limit: 1 << 10}
	child.Stderr = stderr

	out, err := converse(child, o, wasm)
	if _, exited := errors.AsType[*exec.ExitError](err); !exited && (err == nil || bounded.Err() == nil) {
		return out, err
	}
	switch said := stderr.String(); {
	case bounded.Err() != nil:
		return nil, fmt.Errorf("the module could not be compiled within %s; "+
			"make it smaller, or try when the machine is less busy", timeout)
	case ranOutOfMemory(said):
		return nil, tooMuch(humanize.IBytes(uint64(o.Memory)) + " of memory")
	case child.ProcessState.UserTime()+child.ProcessState.SystemTime() >= o.ProcessorTime/2:
		// The kernel's limit counts clock ticks, which on a virtual machine can run well ahead of the time used.
		return nil, tooMuch(o.ProcessorTime.String() + " of processor time")
	case said == "":
		return nil, fmt.Errorf("the compiler was ended from outside (%w); "+
			"look at the machine's free memory and at ulimit", err)
	default:
		return nil, crashed(said)
	}
}

// childEnviron has only what loading and running a program can need. The child works on untrusted
// input, and the rest may hold secrets.
func childEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains([]string{
			"PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "QEMU_LD_PREFIX", "QEMU_CPU", "GODEBUG", "GORACE",
			"GOCOVERDIR",
		}, strings.ToUpper(name))
	})
}

func tooMuch(limit string) error {
	return fmt.Errorf("the module could not be compiled within %s; %w", limit, ErrTooMuch)
}

// ranOutOfMemory knows the last words of Go's runtime when the kernel refuses it memory.
func ranOutOfMemory(stderr string) bool {
	return strings.Contains(stderr, outOfMemory) || strings.Contains(stderr, "allocate") ||
		strings.Contains(stderr, "pthread_create")
}

func self() string {
	path, err := os.Executable()
	switch {
	case err != nil:
		return os.Args[0]
	case runtime.GOOS == "linux":
		return "/proc/self/exe" // stays this version when an upgrade replaces the file
	}
	return path
}

// converse runs the child to its end. It keeps the child's input open until then, since the child
// takes the end of it for the death of its parent.
func converse(child *exec.Cmd, o order, wasm []byte) (*Output, error) {
	stdin, stdinErr := child.StdinPipe()
	stdout, stdoutErr := child.StdoutPipe()
	err := errors.Join(stdinErr, stdoutErr)
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return nil, &exec.Error{Name: childName, Err: err}
	}
	var out *Output
	err = send(stdin, o, wasm)
	if err == nil {
		out, err = readAnswer(stdout)
	}
	if err != nil {
		_ = stdin.Close()
	}
	return out, cmp.Or(child.Wait(), err)
}

func readAnswer(stdout io.Reader) (*Output, error) {
	// What the program's other packages printed as they initialised comes first.
	buffered := bufio.NewReader(stdout)
	_, _ = buffered.ReadString(answerMark)
	var a answer
	rest, err := receive(buffered, &a)
	if err != nil {
		return nil, fmt.Errorf("reading the compiler's answer: %w", err)
	}
	if a.Refused != "" {
		return nil, errors.New(a.Refused)
	}
	out := &Output{Index: a.Index, Module: make([]byte, a.Module), Machine: make([]byte, a.Machine)}
	for _, part := range [][]byte{out.Module, out.Machine} {
		if _, err := io.ReadFull(rest, part); err != nil {
			return nil, fmt.Errorf("reading the compiler's answer: %w", err)
		}
	}
	return out, nil
}

// order goes to the child, followed by the module.
type order struct {
	Version, Size int
	Options       meter.Options
	Memory        int64
	ProcessorTime time.Duration
	LowPriority   bool
}

const answerMark = 0

// answer comes back after answerMark, followed by the parts whose sizes it gives.
type answer struct {
	Index
	Module, Machine int
	Refused         string
}

func send(w io.Writer, header any, parts ...[]byte) error {
	encoded, err := json.Marshal(header)
	for _, part := range append([][]byte{encoded}, parts...) {
		if err == nil {
			_, err = w.Write(part)
		}
	}
	return err
}

// receive reads a header, and returns what follows it.
func receive(r io.Reader, header any) (io.Reader, error) {
	decoder := json.NewDecoder(r)
	err := decoder.Decode(header)
	return io.MultiReader(decoder.Buffered(), r), err
}
