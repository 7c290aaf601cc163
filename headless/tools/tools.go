// Package tools holds the agent's own tools: Bash, Read, Write, Edit, Glob and Grep. They are not
// sandboxed: they run with the user's rights, after hooks and approvals have had their say.
package tools

import (
	"context"
	"encoding/json"

	"github.com/wasmhooks/wasmhooks/provider"
)

// Options says where the tools work.
type Options struct {
	// Dir is the absolute folder where commands and relative paths start.
	Dir string
	// ProjectDir bounds [ReadsProject] and [EditsProject]. The default is Dir.
	ProjectDir string
	// Environ is the environment of commands, as from os.Environ.
	Environ []string
	// SecretEnv names the variables that commands must not see, besides providers' keys. It is
	// asked before each command, and may be nil.
	SecretEnv func() []string
}

// Access is how far a call reaches.
type Access int

// The kinds of access. Only ReadsProject needs no approval.
const (
	Anything     Access = iota // a command, a path outside the project, or bad input
	EditsProject               // changes one file inside the project
	ReadsProject               // only reads, and only inside the project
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
}

// tool is one entry of the set.
type tool struct {
	provider.Tool
	// parse checks the input and binds it.
	parse func(*Set, json.RawMessage) (call, error)
}

// call is a tool with input that has been checked.
type call interface {
	access() Access
	run(ctx context.Context) (Result, error)
}

// New returns the tools.
func New(options Options) *Set {
	if options.ProjectDir == "" {
		options.ProjectDir = options.Dir
	}
	return &Set{options: options}
}

// Specs describes the tools to a model.
func (*Set) Specs() []provider.Tool {
	var specs []provider.Tool
	for _, t := range all() {
		specs = append(specs, t.Tool)
	}
	return specs
}

// Has reports whether name, in exact case, is one of the tools.
func (*Set) Has(name string) bool {
	_, ok := find(name)
	return ok
}

// Check says why Run would refuse the input unseen, so that nobody is asked to approve it.
func (s *Set) Check(name string, input json.RawMessage) error {
	_, err := s.parse(name, input)
	return err
}

// Access says how far the call would reach, after following links.
func (s *Set) Access(name string, input json.RawMessage) Access {
	c, err := s.parse(name, input)
	if err != nil {
		return Anything
	}
	return c.access()
}

// Run makes the call. Every failure is a Result, and Run returns soon after ctx ends.
func (s *Set) Run(ctx context.Context, name string, input json.RawMessage) Result {
	c, err := s.parse(name, input)
	if err != nil {
		return Result{Text: err.Error(), IsError: true}
	}
	result, err := c.run(ctx)
	if err != nil {
		return Result{Text: err.Error(), IsError: true}
	}
	return result
}

// Close ends the processes that commands left running in the background.
func (s *Set) Close() {}

func (s *Set) parse(name string, input json.RawMessage) (call, error) {
	t, ok := find(name)
	if !ok {
		return nil, &unknownToolError{name}
	}
	return t.parse(s, input)
}

type unknownToolError struct{ name string }

func (e *unknownToolError) Error() string { return "there is no tool named " + e.name }

func find(name string) (tool, bool) {
	for _, t := range all() {
		if t.Name == name {
			return t, true
		}
	}
	return tool{}, false
}

func all() []tool { return nil }
