// Package tools holds the agent's own tools: Bash, Read, Write, Edit, Glob and Grep. The kernel confines
// commands, and the file tools keep to the same bounds unless a person approves the call.
package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/provider"
)

const (
	// maxOutput bounds what Read, Glob and Grep return.
	maxOutput = 64 << 10
	// fileTimeout bounds every tool but Bash, whose calls carry their own.
	fileTimeout = time.Minute
)

// Options says where the tools work.
type Options struct {
	// Dir is the absolute folder where commands and relative paths start.
	Dir string
	// ProjectDir bounds [ReadsProject] and [EditsProject]. The default is Dir.
	ProjectDir string
	// Environ is the environment of commands, as from os.Environ.
	Environ []string
	// SecretEnv names the variables that commands must not see, and Masker knows the secrets that
	// no result may hold. Each is asked for every call, and may be nil.
	SecretEnv func() []string
	Masker    func() mask.Masker
	// Hidden reports whether Glob and Grep must leave out a path that they come upon. It may be nil.
	Hidden func(path string) bool
	// Env returns variables to add for commands, and Dirs the folders that count as the project too.
	// Each may be nil.
	Env, Dirs func() []string
	// Sandbox returns the bounds of a call. The default is the project's.
	Sandbox func() confine.Bounds
	// Warn tells the person what the sandbox has refused, or cannot do. It may be nil.
	Warn func(message string)
}

// Access is how far a call reaches.
type Access int

// The kinds of access. Only ReadsProject needs no approval.
const (
	Anything     Access = iota // a command, a path outside the project, or bad input
	EditsProject               // changes one file inside the project
	ReadsProject               // only reads, and only inside the project
	OutOfBounds                // a file that no command could reach so: only a person can approve it
)

// Result is what the model is told. Text is bounded and valid UTF-8.
type Result struct {
	Text    string
	IsError bool
	// Images is for [provider.Part.Images].
	Images []provider.Part
}

// Set is the six tools. It is safe for concurrent use.
type Set struct {
	options Options
	// moved is where commands have gone with cd.
	moved      atomic.Pointer[string]
	approved   approvals
	background background
}

// tool is one entry of the set.
type tool struct {
	name, description string
	params            []param
	// bind makes a call from input that suits params.
	bind func(*Set, input) (call, error)
}

// call is a tool with input that has been checked.
type call struct {
	access Access
	// run masks whatever it clips. [Set.Run] masks the rest.
	run func(ctx context.Context, masker mask.Masker) (Result, error)
}

// New returns the tools.
func New(options Options) *Set {
	if options.ProjectDir == "" {
		options.ProjectDir = options.Dir
	}
	for _, list := range []*func() []string{&options.SecretEnv, &options.Env, &options.Dirs} {
		if *list == nil {
			*list = func() []string { return nil }
		}
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	if options.Masker == nil {
		options.Masker = func() mask.Masker { return mask.Masker{} }
	}
	options.ProjectDir = project.Resolve(options.Dir, options.ProjectDir)
	if options.Sandbox == nil {
		options.Sandbox = func() confine.Bounds { return confine.Bounds{Project: options.ProjectDir} }
	}
	return &Set{options: options}
}

// Dir returns where commands and relative paths start now.
func (s *Set) Dir() string {
	if dir := s.moved.Load(); dir != nil {
		return *dir
	}
	return s.options.Dir
}

// Specs describes the tools to a model.
func (*Set) Specs() []provider.Tool {
	var specs []provider.Tool
	for _, t := range all() {
		specs = append(specs, provider.Tool{Name: t.name, Description: t.description, Schema: schema(t.params)})
	}
	return specs
}

// Access says how far the call would reach, after following links. An error says that Run would
// refuse the input unseen, so nobody need be asked to approve it.
func (s *Set) Access(name string, input json.RawMessage) (Access, error) {
	c, _, err := s.parse(name, input)
	return c.access, err
}

// Run makes the call. Every failure is a Result, and Run returns soon after ctx ends.
func (s *Set) Run(ctx context.Context, name string, input json.RawMessage) Result {
	masker := s.Masker()
	ctx = s.withApproval(ctx, name, input)
	c, ignored, err := s.parse(name, input)
	if err != nil {
		return failure(err, masker)
	}
	if ctx.Err() != nil {
		return failure(errInterrupted, masker)
	}
	if name != "Bash" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, fileTimeout)
		defer cancel()
	}
	wipeStartingEnviron(s.options.SecretEnv())
	result, err := c.run(ctx, masker)
	if err != nil {
		result = failure(cmp.Or(stopped(ctx), err), masker)
	}
	if len(ignored) > 0 {
		result.Text += fmt.Sprintf("\n[%s has no such input, so it was ignored: %.200s]",
			name, strings.Join(ignored, ", "))
	}
	result.Text = strings.ToValidUTF8(masker.Held(result.Text), "\uFFFD")
	return result
}

// Masker returns the masker for a result.
func (s *Set) Masker() mask.Masker { return s.options.Masker() }

// Close ends the processes that commands left running in the background.
func (s *Set) Close() { s.background.close() }

var errInterrupted = errors.New("the call was interrupted")

// stopped says why a file tool's ctx has ended, or is nil.
func stopped(ctx context.Context) error {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errors.New("the call ran out of time: name a smaller file or folder")
	case ctx.Err() != nil:
		return errInterrupted
	}
	return nil
}

func failure(err error, masker mask.Masker) Result {
	const limit = 2000 // a message may quote the input
	return Result{Text: clip.Start(masker.Held(err.Error()), limit), IsError: true}
}

func (s *Set) parse(name string, raw json.RawMessage) (c call, ignored []string, err error) {
	tools := all()
	i := slices.IndexFunc(tools, func(t tool) bool { return t.name == name })
	if i < 0 {
		return call{}, nil, fmt.Errorf("there is no tool named %q", name)
	}
	t := tools[i]
	in, ignored, err := readInput(raw, t.params)
	if err == nil {
		c, err = t.bind(s, in)
	}
	if err != nil {
		return call{}, nil, fmt.Errorf("%s did not run: %w", name, err)
	}
	return c, ignored, nil
}

func all() []tool {
	return []tool{bashTool(), readTool(), writeTool(), editTool(), globTool(), grepTool()}
}
