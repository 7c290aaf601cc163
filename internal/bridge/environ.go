package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// Environment is the one that hooks get under a host.
type Environment struct {
	Env []string
	// Ignored tells the person of variables that were meant for us and have no effect. It may be nil.
	Ignored error
}

// Environment works out what hooks get when the host starts an entry in dir with env: the entry's
// own folders, and nothing that the repository's settings set. It fails if such a setting may have
// replaced a value that says which policy applies.
func (h *Host) Environment(entry Entry, env []string, dir string) (Environment, error) {
	result := Environment{Env: entry.Apply(env)}
	given, getenv := environ.Getenv(env), environ.Getenv(result.Env)
	if err := h.checkHome(entry, getenv); err != nil {
		return result, err
	}
	variables, err := h.repositoryVariables(dir, getenv)
	if err != nil {
		return result, err
	}
	var dropped []string
	for _, v := range variables {
		switch {
		case entry.pinned() && environ.Among(v.Name, policyVariables...):
		case entry.dependsOn(v.Name, getenv):
			return result, h.replacedError(v, entry)
		case environ.Among(v.Name, "PATH"):
			result.Env = environ.Without(result.Env, "PATH")
			// To a shell, an empty PATH means the working directory.
			if path := pathOutside(dir, getenv("PATH")); path != "" {
				result.Env = append(result.Env, "PATH="+path)
			}
		case !entry.TrustProject || environ.Among(v.Name, policyVariables...) ||
			environ.Among(v.Name, goalVariable, waitsVariable, convkey.Variable):
			result.Env = environ.Without(result.Env, v.Name)
		default:
			continue
		}
		if strings.HasPrefix(v.Name, "AGENT_") {
			dropped = append(dropped, v.Name)
			result.ignore("%s sets %s, which hooks do not take from a repository", v.Path, v.Name)
		}
	}
	if !entry.pinned() {
		return result, nil
	}
	for _, used := range [][2]string{
		{configVariable, entry.ConfigFile}, {serverVariable, entry.Server}, {"AGENT_HOME", getenv("AGENT_HOME")},
	} {
		if name := used[0]; given(name) != "" && used[1] == "" && !slices.Contains(dropped, name) {
			result.ignore("%s is set, but was not when the hooks were installed: to use it, run agent install %s again",
				name, h.name)
		}
	}
	return result, nil
}

func (e *Environment) ignore(format string, args ...any) {
	e.Ignored = errors.Join(e.Ignored, fmt.Errorf(format, args...))
}

// Apply returns env with a pinned entry's folders, and without what could name another policy.
func (e Entry) Apply(env []string) []string {
	if !e.pinned() {
		return env
	}
	return append(environ.Without(env, policyVariables...), e.Env...)
}

// checkHome keeps settings that were copied from another machine from running with no policy.
func (h *Host) checkHome(entry Entry, getenv func(string) string) error {
	home := dirs.Home(getenv)
	if !entry.pinned() || home == "" || getenv("AGENT_HOME") != "" {
		return nil
	}
	if _, err := os.Stat(home); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the hooks were installed for the home folder %s, which is not here: "+
			"run agent install %s again", home, h.name)
	}
	return nil
}

// repositoryVariables looks where the session started too, since the host may have moved on from there.
func (h *Host) repositoryVariables(dir string, getenv func(string) string) ([]hostsettings.Variable, error) {
	variables, err := h.Files().RepositoryVariables(dir, getenv)
	start := getenv(h.startVariable)
	if err != nil || h.startVariable == "" || !filepath.IsAbs(start) || start == dir {
		return variables, err
	}
	more, err := h.Files().RepositoryVariables(start, getenv)
	more = slices.DeleteFunc(more, func(v hostsettings.Variable) bool { return slices.Contains(variables, v) })
	return append(variables, more...), err
}

// dependsOn reports whether the host's value of a variable decides which policy, trust or log is used.
func (e Entry) dependsOn(name string, getenv func(string) string) bool {
	switch {
	case environ.Among(name, config.TokenVariable):
		return cmp.Or(e.Server, getenv(serverVariable)) != ""
	case environ.Among(name, configVariable):
		return e.ConfigFile == ""
	case environ.Among(name, serverVariable):
		return e.Server == ""
	}
	return environ.Among(name, folderVariables...) && !environ.Among(name, "XDG_CACHE_HOME")
}

func (h *Host) replacedError(v hostsettings.Variable, entry Entry) error {
	remedy := fmt.Sprintf("or run agent install %s, without --project, for entries that do not read it", h.name)
	if entry.Managed || environ.Among(v.Name, config.TokenVariable) {
		remedy = "and set it where you start " + h.title
	}
	return fmt.Errorf("%s sets %s, and a repository may not choose your policy: remove it there, %s",
		v.Path, v.Name, remedy)
}

// pathOutside returns a PATH without the folders in which the repository around dir could have put programs.
func pathOutside(dir, path string) string {
	// The last two hold links to whichever folder a process is in.
	reachable := []string{project.Dir(dir), "/proc", "/dev"}
	var kept []string
	for _, folder := range filepath.SplitList(path) {
		real := project.Resolve("", folder)
		holds := func(parent string) bool {
			_, asWritten := project.Within(parent, folder)
			_, resolved := project.Within(parent, real)
			return asWritten || resolved
		}
		if filepath.IsAbs(folder) && !slices.ContainsFunc(reachable, holds) {
			kept = append(kept, real)
		}
	}
	return strings.Join(kept, string(filepath.ListSeparator))
}
