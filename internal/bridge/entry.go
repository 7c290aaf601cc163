package bridge

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// Entry is what a command in a host's settings tells agent hook about the policy.
type Entry struct {
	app.Policy
	// Env gives the variables that say where the user's folders are, as NAME=VALUE. An entry that
	// has any is pinned: the host's environment then has no say in which policy applies.
	Env []string
	// Managed marks the administrator's entry, which may run beside a user's.
	Managed bool
	// AskTimeout is how long an ask about a tool call waits for a person.
	AskTimeout time.Duration
}

const (
	configVariable = "AGENT_CONFIG"
	serverVariable = "AGENT_SERVER"
)

var (
	// folderVariables are all that package dirs reads.
	folderVariables = []string{
		"HOME", "USERPROFILE", "AGENT_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME",
		"AppData", "LocalAppData",
	}
	// policyVariables are those that a pinned entry does not take from the host.
	policyVariables = append([]string{configVariable, serverVariable}, folderVariables...)
)

func (e Entry) pinned() bool { return len(e.Env) > 0 }

// NewEntry returns the entry that flags describe. It refuses an --env that gives anything but a folder.
func NewEntry(flags hostsettings.BridgeFlags) (Entry, error) {
	for _, pair := range flags.Env {
		name, value, _ := strings.Cut(pair, "=")
		if !slices.Contains(folderVariables, name) || !filepath.IsAbs(value) {
			return Entry{}, fmt.Errorf("--env is %q: give NAME=FOLDER, with an absolute path and one of %s",
				pair, strings.Join(folderVariables, ", "))
		}
	}
	policy := app.Policy{
		ConfigFile: flags.ConfigFile, Server: flags.Server, TrustProject: flags.TrustProject,
		NoSandbox: flags.NoSandbox,
	}
	return Entry{Policy: policy, Env: flags.Env, Managed: flags.Managed, AskTimeout: flags.AskTimeout}, nil
}

// Pin returns e with the folders of an environment, and with its file and server if e names none.
// A folder that the environment does not set stays as it is.
func (e Entry) Pin(getenv func(string) string) (Entry, error) {
	if err := checkOwn(getenv); err != nil {
		return e, err
	}
	earlier := environ.Getenv(e.Env)
	e.Env = nil
	for _, name := range folderVariables {
		folder := getenv(name)
		if name == "AGENT_HOME" && folder != "" { // the only one that may be relative
			absolute, err := filepath.Abs(folder)
			if err != nil {
				return e, err
			}
			folder = absolute
		}
		if !filepath.IsAbs(folder) {
			folder = earlier(name)
		}
		if folder != "" {
			e.Env = append(e.Env, name+"="+folder)
		}
	}
	e.Server = cmp.Or(e.Server, getenv(serverVariable))
	if e.ConfigFile != "" || getenv(configVariable) == "" {
		return e, nil
	}
	return e.WithFile(getenv(configVariable), getenv)
}

// WithFile returns e with an absolute path to a file that the person named. Links in the path stay,
// so that the entry follows them when they change.
func (e Entry) WithFile(path string, getenv func(string) string) (_ Entry, err error) {
	e.ConfigFile, err = filepath.Abs(dirs.ExpandHome(path, dirs.Home(getenv)))
	return e, err
}

// checkOwn keeps an install that runs inside a host's session from pinning what the repository set.
func checkOwn(getenv func(string) string) error {
	for _, host := range Hosts() {
		variables, err := host.repositoryVariables(project.Resolve("", "."), getenv)
		if err != nil {
			return err
		}
		for _, v := range variables {
			if environ.Among(v.Name, policyVariables...) && v.Value != "" && v.Value == getenv(v.Name) {
				return fmt.Errorf("%s has the value that %s sets, and a repository may not choose your policy: "+
					"install from a terminal of your own, in another folder", v.Name, v.Path)
			}
		}
	}
	return nil
}

// policyFlags spells out the entry without its Env.
func (e Entry) policyFlags() (flags []string) {
	if e.ConfigFile != "" {
		flags = append(flags, "--config", e.ConfigFile)
	}
	if e.Server != "" {
		flags = append(flags, "--server", e.Server)
	}
	if e.TrustProject {
		flags = append(flags, "--trust-project")
	}
	if e.NoSandbox {
		flags = append(flags, "--no-sandbox")
	}
	return flags
}

// Flags spells the entry out for agent hook.
func (e Entry) Flags() []string {
	flags := e.policyFlags()
	if e.Managed {
		flags = append(flags, hostsettings.ManagedFlag)
	}
	if e.AskTimeout > 0 {
		flags = append(flags, "--ask-timeout", e.AskTimeout.String())
	}
	for _, pair := range e.Env {
		flags = append(flags, "--env", pair)
	}
	return flags
}

func entryOf(handler hostsettings.Handler) (Entry, error) {
	flags, err := handler.Flags()
	if err != nil {
		return Entry{}, err
	}
	return NewEntry(flags)
}

// InstalledEntry returns what the commands in the settings file at path were told, taken together.
func InstalledEntry(path string) (all Entry, _ error) {
	document, _ := hostsettings.Read(path) // Install reports a broken file, with the line
	for _, handler := range hostsettings.BridgeHandlers(document) {
		entry, err := entryOf(handler)
		if err != nil {
			return all, fmt.Errorf("%s: the flags of the %s entry cannot be kept: %w", path, handler.Event, err)
		}
		all.ConfigFile, all.Server = cmp.Or(all.ConfigFile, entry.ConfigFile), cmp.Or(all.Server, entry.Server)
		all.TrustProject = all.TrustProject || entry.TrustProject
		all.NoSandbox = all.NoSandbox || entry.NoSandbox
		if !all.pinned() {
			all.Env = entry.Env
		}
	}
	return all, nil
}
