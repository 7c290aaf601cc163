package engine

import (
	"context"
	"errors"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
)

// The limits of a hook that sets none.
const (
	DefaultTimeout      = 5 * time.Second
	DefaultMemory       = 128 << 20
	DefaultFuel         = 5_000_000_000
	DefaultModelTimeout = time.Minute
)

const defaultRunTimeout = 10 * time.Minute

// HookID is a hook's identity. State and waiting events belong to it.
type HookID struct {
	Tenant string `json:"tenant,omitempty"`
	// Source is the file that defines the hook.
	Source string `json:"source,omitempty"`
	Name   string `json:"name"`
}

// Func is a hook written in Go. It is not sandboxed, but its verdict follows the same rules and
// needs the same grants. It must not change event, and should return when ctx ends.
type Func func(ctx context.Context, event []byte) (abi.Verdict, error)

// ErrOutage, wrapped in the error of a [Func] that observes, says that the fault will pass. The
// event is then tried again until the outbox's age bound, and not set aside after five tries.
var ErrOutage = errors.New("the receiver is unavailable")

// Hook describes one hook. It needs a Name, and one of Wasm, Load, Func, Receive, Command and Broken.
type Hook struct {
	Name string
	// Tenant and Source complete the hook's [HookID].
	Tenant, Source string

	// Wasm is the module.
	Wasm []byte
	// Load fetches the module when it is needed, which may be never or more than once if SHA256
	// is set, since compiled code is cached by digest.
	Load func(context.Context) ([]byte, error)
	Func Func
	// Receive makes a hook that gets no events, but what [Engine.Send] has queued: in order, and many at a
	// time. It says why it refuses some, by their index. Those are set aside.
	Receive func(ctx context.Context, batch [][]byte) (refused map[int]string, err error)
	// RunsCommands marks a Func that uses its program's folder and environment. As with a run grant,
	// its observed events are then delivered only in the project that sent them.
	RunsCommands bool
	// Command is a program and its arguments. It starts in [Options.Dir] for each event, within
	// [Options.Sandbox], and keeps Claude Code's contract for stdin, stdout and the exit status. It gets
	// Grant.Secrets as variables, and may read Grant.Read.
	Command []string
	// Launch is set by package config, which finds the scripts of a Command.
	Launch hookcmd.Launch
	// Broken makes a hook that fails every event it matches, with this message, whatever OnFailure says.
	Broken error
	// Explain, if set, adds to the reason why the hook cannot load, such as where it is defined.
	Explain func(error) error
	// SHA256 pins the module's digest, in hex.
	SHA256 string
	// Entry picks one hook of a module that holds several.
	Entry string
	// Function is the export to call in an Extism plug-in. The default is "hook".
	Function string

	// Events, Matcher and Mode default to the manifest's.
	Events []abi.EventName
	// Matcher is a regular expression for the whole tool name, in any letter case.
	Matcher string
	// When maps event fields, such as "real_path" or "tool_input.command", to globs that must
	// all match.
	When map[string]string
	Mode abi.Mode
	// BySession lets an observer get different sessions' events side by side, each session's in order.
	BySession bool
	// OnFailure is [abi.Pass] to carry on when the hook fails. Otherwise the event table decides.
	OnFailure abi.Decision
	// Overridable lets a person lift the hook's block or ask for one call: see [Options.Lift].
	Overridable bool
	// Binding makes the hook's block of a Stop send the turn back even if another hook has failed.
	// See also [RuntimeOptions.BindingCacheDir].
	Binding bool
	// Labelled puts the hook's name before its reason and context, for a hook whose words the
	// user has not vouched for.
	Labelled bool
	// WarmUp says whether the snapshot is taken after made-up events, so that calls find the guest's
	// caches filled. The default is the manifest's, or else true for an Extism plug-in.
	WarmUp *bool

	// Zero limits take the defaults. RunTimeout and ModelTimeout bound those host calls, during
	// which Timeout stands still.
	Timeout, RunTimeout, ModelTimeout time.Duration
	Memory, Fuel                      int64

	// Config is what the config host call returns.
	Config map[string]any
	Grant  Grant
	// Unconfined runs Command, or the commands of the run grant, outside [Options.Sandbox].
	Unconfined bool
	// PublicOnly keeps the hook from private addresses even where its http grant names them,
	// but for the URL prefixes in PublicExcept.
	PublicOnly   bool
	PublicExcept []string
}

// ID returns the hook's identity.
func (h *Hook) ID() HookID { return HookID{Tenant: h.Tenant, Source: h.Source, Name: h.Name} }

// Grant is what a hook may reach. The zero value grants nothing.
type Grant struct {
	// HTTP lists URL prefixes: scheme, hostname, port and path.
	HTTP []string `json:"http,omitempty" toml:"http,omitempty"`
	// Read lists files and folders.
	Read []string `json:"read,omitempty" toml:"read,omitempty"`
	// Run maps a name to the argv that the hook may start by it.
	Run map[string][]string `json:"run,omitempty" toml:"run,omitempty"`
	// Secrets maps a placeholder's name to where its value comes from.
	Secrets map[string]Secret `json:"secrets,omitempty" toml:"secrets,omitempty"`
	State   bool              `json:"state,omitempty" toml:"state,omitempty"`
	Model   bool              `json:"model,omitempty" toml:"model,omitempty"`
	Approve bool              `json:"approve,omitempty" toml:"approve,omitempty"`
	Rewrite bool              `json:"rewrite,omitempty" toml:"rewrite,omitempty"`
}

// Secret is a value that the engine puts into a hook's requests and never shows to the hook. It
// has one source. Space around a variable's or a file's text is dropped.
type Secret struct {
	// Env names the environment variable that holds it.
	Env string `json:"env,omitempty" toml:"env,omitempty"`
	// File is the path of a file that holds it, which is read at each use. A relative path starts
	// at [Options.Dir].
	File string `json:"file,omitempty" toml:"file,omitempty"`
	// Value is the secret itself, for programs that keep their own.
	Value string `json:"-" toml:"-"`
}
