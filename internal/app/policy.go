package app

import (
	"cmp"
	"path/filepath"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
)

// Policy says which hooks a run uses. Once it is resolved, it is all that another process needs to
// use the same ones: the resident process, a resumed goal, or agent flush. It holds no secret.
type Policy struct {
	// Dir is where the session started.
	Dir string `json:"dir,omitempty"`
	// ConfigFile replaces the user's and the project's files. The default is AGENT_CONFIG.
	ConfigFile string `json:"config_file,omitempty"`
	// UserFile is the user's own file. The default is the one in the user's configuration folder.
	UserFile string `json:"user_file,omitempty"`
	// Server is the URL of an agent serve whose policy applies too. The default is AGENT_SERVER.
	Server string `json:"server,omitempty"`
	// TrustProject trusts the project's files, and records nothing.
	TrustProject bool `json:"trust_project,omitempty"`
	// NoSandbox leaves commands unconfined.
	NoSandbox bool `json:"no_sandbox,omitempty"`
	// Resolved says that the defaults are filled in, so an empty field means none.
	Resolved bool `json:"resolved,omitempty"`
}

// Resolve returns p with absolute paths, and with the defaults from the environment unless it has them.
func (p Policy) Resolve(getenv func(string) string) (Policy, error) {
	if !p.Resolved {
		p.ConfigFile = cmp.Or(p.ConfigFile, getenv("AGENT_CONFIG"))
		p.Server = cmp.Or(p.Server, getenv("AGENT_SERVER"))
		p.UserFile, _ = config.UserFile(getenv) // config.Load reports a missing home
		p.Resolved = true
	}
	dir, err := filepath.Abs(p.Dir)
	if err != nil {
		return p, err
	}
	p.Dir = dir
	if p.ConfigFile != "" {
		p.ConfigFile = config.Locate(config.Options{Dir: dir, Getenv: getenv}, p.ConfigFile)
	}
	return p, nil
}

// configOptions returns the options that load exactly the files of p, which is resolved.
func (p Policy) configOptions(getenv func(string) string) config.Options {
	return config.Options{
		File: p.ConfigFile, UserFile: p.UserFile, Dir: p.Dir, TrustProject: p.TrustProject,
		Fetch: registry.WhileLoading(),
		Getenv: func(name string) string {
			if name == "AGENT_CONFIG" {
				return ""
			}
			return getenv(name)
		},
	}
}
