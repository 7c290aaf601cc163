// Package config finds, reads, checks and trusts agent.toml.
package config

import (
	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// FileName is the name of the user's file and of a project's.
const FileName = "agent.toml"

// BuiltinPrefix starts the module of a standard hook, as in "builtin:guard".
const BuiltinPrefix = "builtin:"

// DefaultMaxStopBlocks is how often Stop hooks may send one turn back, unless a file says otherwise.
const DefaultMaxStopBlocks = 8

const (
	maxFileBytes = 1 << 20
	maxFileHooks = 256
	maxNameRunes = 64
)

// Document is the whole of one agent.toml.
type Document struct {
	Include       []string `json:"include,omitempty" toml:"include,omitempty" jsonschema:"Files, relative to this one, and oci:// bundles. Their hooks run first, and this file's settings win."`
	MaxStopBlocks *int     `json:"max_stop_blocks,omitempty" toml:"max_stop_blocks,omitempty" jsonschema:"How often Stop hooks may send one turn back. The default is 8."`
	Model         string   `json:"model,omitempty" toml:"model,omitempty" jsonschema:"The model to use when neither --model nor AGENT_MODEL names one."`
	Ceiling       Limits   `json:"ceiling,omitzero" toml:"ceiling,omitempty" jsonschema:"The most that a project's hooks may have. A project cannot set it."`
	Sandbox       Sandbox  `json:"sandbox,omitzero" toml:"sandbox,omitempty" jsonschema:"What commands may reach. A project can widen it only with trust."`
	Report        *Report  `json:"report,omitempty" toml:"report,omitempty" jsonschema:"A server that is sent each decision. It adds to those of earlier files."`
	Hooks         []Hook   `json:"hook,omitempty" toml:"hook,omitempty" jsonschema:"The hooks, in the order in which they run."`
}

// Limits bound one call of a hook. Zero leaves a limit unset.
type Limits struct {
	Timeout Duration `json:"timeout,omitempty" toml:"timeout,omitzero" jsonschema:"Wall time, such as 5s."`
	Memory  Size     `json:"memory,omitempty" toml:"memory,omitzero" jsonschema:"Memory, such as 128MiB."`
	Fuel    Fuel     `json:"fuel,omitempty" toml:"fuel,omitzero" jsonschema:"Work done, in about one unit for each instruction."`
}

// Hook is one [[hook]] entry, as it is written in TOML or sent to the server in JSON.
type Hook struct {
	Name         string         `json:"name,omitempty" toml:"name,omitempty" jsonschema:"Unique in its file. The default is the module's base name."`
	Module       string         `json:"module,omitempty" toml:"module,omitempty" jsonschema:"A .wasm file, relative to this file, or builtin:NAME."`
	Command      []string       `json:"command,omitempty" toml:"command,omitempty" jsonschema:"In place of module, and only in a file: a program and its arguments, in Claude Code's hook contract."`
	SHA256       string         `json:"sha256,omitempty" toml:"sha256,omitempty" jsonschema:"Pins the module's digest."`
	Source       string         `json:"source,omitempty" toml:"source,omitempty" jsonschema:"The oci:// reference or https URL of the module, from which it is fetched if it is missing, and updated."`
	Version      string         `json:"version,omitempty" toml:"version,omitempty" jsonschema:"The version of the pinned module, for people to read."`
	Function     string         `json:"function,omitempty" toml:"function,omitempty" jsonschema:"The export to call in an Extism plug-in. The default is hook."`
	Events       []string       `json:"events,omitempty" toml:"events,omitempty" jsonschema:"The events to handle. The default is the manifest's."`
	Matcher      string         `json:"matcher,omitempty" toml:"matcher,omitempty" jsonschema:"A regular expression for the whole tool name, in any letter case."`
	When         Globs          `json:"when,omitempty" toml:"when,omitempty" jsonschema:"Globs on event fields, all of which must match."`
	Mode         abi.Mode       `json:"mode,omitempty" toml:"mode,omitempty" jsonschema:"enforce or observe. The default is the manifest's."`
	Order        string         `json:"order,omitempty" toml:"order,omitempty" jsonschema:"For an observer: all, the default, or session to get different sessions' events side by side."`
	OnFailure    abi.Decision   `json:"on_failure,omitempty" toml:"on_failure,omitempty" jsonschema:"block or pass. The default depends on the event."`
	Timeout      Duration       `json:"timeout,omitempty" toml:"timeout,omitzero" jsonschema:"Wall time for one call, http calls included. The default is 5s."`
	RunTimeout   Duration       `json:"run_timeout,omitempty" toml:"run_timeout,omitzero" jsonschema:"Wall time for a granted command. The default is 10m."`
	ModelTimeout Duration       `json:"model_timeout,omitempty" toml:"model_timeout,omitzero" jsonschema:"Wall time for a model call. The default is 1m."`
	Memory       Size           `json:"memory,omitempty" toml:"memory,omitzero" jsonschema:"The default is 128MiB."`
	Fuel         Fuel           `json:"fuel,omitempty" toml:"fuel,omitzero" jsonschema:"Work done in one call. The default is 5000000000."`
	WarmUp       *bool          `json:"warm_up,omitempty" toml:"warm_up,omitempty" jsonschema:"Take the snapshot after made-up events, so that calls find the guest's caches filled. The default is the manifest's, or else true for an Extism plug-in."`
	Sandbox      *bool          `json:"sandbox,omitempty" toml:"sandbox,omitempty" jsonschema:"false runs this hook's command, or those of its run grant, unconfined."`
	Overridable  *bool          `json:"overridable,omitempty" toml:"overridable,omitempty" jsonschema:"Whether a person may let through a call that this hook stops. The default is true, but false for an organisation's or a server's hook."`
	Config       map[string]any `json:"config,omitempty" toml:"config,omitempty" jsonschema:"The hook's own settings."`
	Grant        engine.Grant   `json:"grant,omitzero" toml:"grant,omitempty" jsonschema:"What the hook may reach. The default is nothing."`
}

// Globs maps event fields, such as "real_path" or "tool_input.command", to patterns.
type Globs map[string]string

// ProjectDir returns the root of the repository that holds dir, or dir itself outside one.
func ProjectDir(dir string) string { return project.Dir(dir) }
