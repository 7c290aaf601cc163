package bridge

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// managedAllowance is for each user's own hooks and later versions of the organisation's, which a
// managed entry runs too. Every hook has a limit of its own, so it is seldom used up.
const managedAllowance = time.Hour

// ManagedProgram returns how managed settings should name this binary. If a user could replace it or
// could not run it, that is a copy, which it makes or brings up to date.
func ManagedProgram() (path string, copied bool, err error) {
	path, err = Program(false)
	if err != nil || checkManagedFile(path) == nil {
		return path, false, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return "", false, err
	}
	path = filepath.Join(rootonly.PolicyDir(), "bin", hostsettings.ProgramName)
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if err := rootonly.Check(path); err != nil {
		return "", false, err
	}
	// Writing the same bytes again would start every user's resident process afresh.
	if old, _ := os.ReadFile(path); !bytes.Equal(old, binary) {
		err = rootonly.Publish(path, binary, 0o755)
	}
	if err == nil {
		err = checkManagedFile(path)
	}
	return path, true, err
}

// checkManagedFile fails unless every user can read the file, and none can change it.
func checkManagedFile(path string) error {
	if !filepath.IsAbs(path) {
		return fmt.Errorf("%s is found through each user's PATH", path)
	}
	if err := rootonly.Check(path); err != nil {
		return err
	}
	return rootonly.CheckPublic(path)
}

// InstallManaged is [Host.Install] for the host's managed settings.
func (h *Host) InstallManaged(in Installation) (changed bool, err error) {
	if file := in.Entry.ConfigFile; file != "" {
		if err := checkManagedFile(file); err != nil {
			return false, fmt.Errorf("every user's hooks would come from %s, but %w", file, err)
		}
	}
	hooks, err := h.hooks(in)
	if err != nil {
		return false, err
	}
	path := h.Files().ManagedFile()
	// A trial, so that a file which cannot be edited leaves the others as they are.
	_, err = hostsettings.Rewrite(path, func(old []byte) ([]byte, error) {
		_, err := h.withHooks(hooks)(old)
		return old, err
	})
	if err != nil {
		return false, err
	}
	enforced, err := h.Files().Enforce(true)
	if err != nil {
		return false, err
	}
	changed, err = hostsettings.RewriteManaged(path, h.withHooks(hooks))
	if err == nil {
		err = checkManagedFile(path)
	}
	return changed || enforced, err
}

// UninstallManaged is [Host.Uninstall] for the host's managed settings.
func (h *Host) UninstallManaged() (changed bool, err error) {
	changed, err = hostsettings.RewriteManaged(h.Files().ManagedFile(), h.withHooks(nil))
	if changed && err == nil {
		_, err = h.Files().Enforce(false)
	}
	return changed, err
}

// ManagedSteps lists what the administrator should know of the host's managed entries.
func (h *Host) ManagedSteps() []string { return h.settings.managedSteps }

// mayHaveTwoEntries reports whether the host may give this payload to another of our entries too.
func (x *exchange) mayHaveTwoEntries() bool {
	return x.host.sent != nil || x.Machine.Entry.Managed || x.host.Files().HasManagedEntries()
}

// besideGoal returns the hooks for an event that a goal is said to fire itself. Anyone can set the
// variable that says so, and it must not get an event past the organisation's hooks.
func (r *Request) besideGoal(hooks engine.Dispatcher, machine *Machine) engine.Dispatcher {
	if machine.organisationJudges(r.kind.event) {
		return unobserved{hooks}
	}
	return noHooks{}
}

func (m *Machine) organisationJudges(event abi.EventName) bool {
	return m != nil && m.Config != nil && m.Config.OrganisationJudges(event)
}
