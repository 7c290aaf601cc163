// Package hookcmd describes a hook that is a program: the files that hold its code, and the contract
// that it keeps. The engine runs it.
package hookcmd

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
)

// ProjectVariable holds the project's root, as it does under Claude Code.
const ProjectVariable = "CLAUDE_PROJECT_DIR"

// Launch is how a hook's program is run. The zero value starts it in the project's root, in Claude
// Code's contract.
type Launch struct {
	// Scripts must be unchanged for the program to run.
	Scripts Scripts
	// Dir is the working directory.
	Dir string
	// Contract is that of the agent in whose settings the hook stands.
	Contract Contract
	// Once is for an observer that must never get an event twice. Its failure is only reported, and
	// it is left to finish if it is slow.
	Once bool
	// RootsOwn keeps the user's variables from the program, and from the commands of a run grant.
	RootsOwn bool
	// Bounds, if set, stand in for the run's.
	Bounds *confine.Bounds
}

// Contract says what a program is given, and what its answer means.
type Contract interface {
	// Request gets the environment that a program has by default. It returns nil if the hook does not
	// apply to the event.
	Request(event []byte, env []string) (*Request, error)
	Verdict(event []byte, exit claudehook.Exit) (abi.Verdict, error)
}

// Request is what a program is given.
type Request struct {
	Stdin []byte
	Env   []string
}

// WithoutSecrets returns env without the variables that hold one of secrets, or look like a credential.
func WithoutSecrets(env, secrets []string) []string {
	const shortest = 8 // a shorter text may be in any value
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		copied := func(secret string) bool { return len(secret) >= shortest && strings.Contains(value, secret) }
		if slices.ContainsFunc(secrets, copied) {
			return true
		}
		return !filepath.IsAbs(value) && (redact.NamesSecret(name) || len(redact.Find(value)) > 0)
	})
}
