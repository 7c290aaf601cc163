package bridge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// settingsFormat is where and how a host is told about its hooks.
type settingsFormat struct {
	files *hostsettings.Host
	// unit is that of a handler's timeout.
	unit time.Duration
	// exitLimit, if set, is the longest timeout allowed on events that end a session or a turn early.
	exitLimit time.Duration
	// maxTimeout, if set, is the longest timeout allowed on any event.
	maxTimeout time.Duration
	// failClosed says how to have the host block when the hook of a blocking event crashes or is missing.
	failClosed func(hostEvent) onFailure
	// finish gives a handler its command, and what only this host has. The default is [inSystemsShell].
	finish   func(*handler, hostEvent, command) error
	quietKey bool
	// step and projectStep are what the person must do before the host runs a hook.
	step, projectStep string
	// managedSteps are for the administrator, and stand in for those.
	managedSteps []string
}

// handler is one command hook in a host's settings. Each host has some of the keys.
type handler struct {
	Type    string   `json:"type,omitempty"`
	Command string   `json:"command"`
	Args    []string `json:"args,omitempty"`
	// Bash and PowerShell are Copilot CLI's names for the command in each shell. Windows is VS Code's.
	Bash             string          `json:"bash,omitempty"`
	PowerShell       string          `json:"powershell,omitempty"`
	Windows          string          `json:"windows,omitempty"`
	Timeout          int64           `json:"timeout"`
	TimeoutSec       int64           `json:"timeoutSec,omitempty"`
	OnFailure        string          `json:"onFailure,omitempty"`
	CursorFailClosed bool            `json:"failClosed,omitempty"`
	HermesFailClosed bool            `json:"fail_closed,omitempty"`
	LoopLimit        json.RawMessage `json:"loop_limit,omitempty"`
	Quiet            bool            `json:"quiet,omitempty"`
}

// Found reports whether the host seems to be on this machine.
func (h *Host) Found(getenv func(string) string) bool {
	folder, _ := h.Files().UserFolder(getenv)
	if info, err := os.Stat(folder); err == nil && info.IsDir() {
		return true
	}
	return slices.ContainsFunc(h.programs, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
}

// Files says where the host keeps its settings.
func (h *Host) Files() *hostsettings.Host { return h.settings.files }

// TrustSteps lists what the person must do before the host runs installed hooks.
func (h *Host) TrustSteps(inProject bool) []string {
	var steps []string
	if h.settings.step != "" {
		steps = append(steps, h.settings.step)
	}
	if inProject && h.settings.projectStep != "" {
		steps = append(steps, h.settings.projectStep)
	}
	return steps
}

// Installation says how a host should call the bridge.
type Installation struct {
	// Program is this binary as the host's shell should name it.
	Program string
	// OS is the host's operating system, as [runtime.GOOS] names it.
	OS    string
	Entry Entry
	// Needs says how long the enforcing hooks of an event may take.
	Needs func(abi.EventName) time.Duration
}

// Install adds the bridge to the settings file at path, in place of an earlier installation. It
// keeps everything else, and reports whether the file changed.
func (h *Host) Install(path string, in Installation) (changed bool, err error) {
	hooks, err := h.hooks(in)
	if err != nil {
		return false, err
	}
	return hostsettings.Rewrite(path, h.withHooks(hooks))
}

func (h *Host) hooks(in Installation) ([]hostsettings.Hook, error) {
	hooks := make([]hostsettings.Hook, len(h.events))
	for i, event := range h.events {
		entry, err := h.handler(event, in)
		if err != nil {
			return nil, err
		}
		hooks[i] = hostsettings.Hook{Event: event.name, Handler: entry}
	}
	return hooks, nil
}

// Uninstall takes the bridge out of the settings file at path, and reports whether it was there.
func (h *Host) Uninstall(path string) (changed bool, err error) {
	return hostsettings.Rewrite(path, h.withHooks(nil))
}

// withHooks returns the change that makes hooks our only entries in a settings file.
func (h *Host) withHooks(hooks []hostsettings.Hook) func(old []byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) {
		if h.Files() == hostsettings.OpenCode {
			return openCodePlugin(old, hooks)
		}
		return h.Files().SetHooks(old, hooks)
	}
}

const (
	// startAllowance is for compiling modules on a slow machine.
	startAllowance = 30 * time.Second
	// timeoutStep rounds timeouts up, so that most changes to the hooks leave the settings, and
	// with them the host's trust, as they are.
	timeoutStep = time.Minute
)

// timeout is how long the host should wait for an event whose hooks may take need.
func (h *Host) timeout(event hostEvent, needs func(abi.EventName) time.Duration) time.Duration {
	if h.settings.exitLimit > 0 && (event.event == abi.SessionEnd || event.ending != "") {
		return h.settings.exitLimit
	}
	total := startAllowance + margin
	if event.ending == "" {
		total += needs(event.event)
		if event.event == abi.PostToolUse {
			total = max(total, startAllowance+margin+needs(abi.PostToolUseFailure))
		}
	}
	total = (total + timeoutStep - 1).Truncate(timeoutStep)
	return min(total, cmp.Or(h.settings.maxTimeout, total))
}

func (h *Host) handler(event hostEvent, in Installation) (handler, error) {
	needs := in.Needs
	if in.Entry.Managed {
		needs = func(event abi.EventName) time.Duration { return in.Needs(event) + managedAllowance }
	}
	timeout := h.timeout(event, needs)
	if wait := in.Entry.AskTimeout; wait > 0 { // an allowed call is judged twice
		timeout = 2*timeout + wait.Round(time.Second)
	}
	deadline := max(timeout-margin, timeout*2/3)
	words := []string{in.Program, "hook", "--host", h.name, "--timeout", fmt.Sprint(int64(deadline/time.Second), "s")}
	c := command{
		words: append(words, in.Entry.Flags()...), windows: in.OS == "windows",
		shared: !in.Entry.pinned() && !in.Entry.Managed, managed: in.Entry.Managed,
	}
	if event.blocking() && h.settings.failClosed != nil {
		c.onFailure = h.settings.failClosed(event)
	}
	entry := handler{Type: "command", Timeout: int64(timeout / h.settings.unit)}
	if c.onFailure.key {
		entry.OnFailure = "block"
	}
	// Letta Code shows nothing of a quiet Stop hook, not even why the turn ended.
	entry.Quiet = h.settings.quietKey && event.event != abi.Stop
	finish := h.settings.finish
	if finish == nil {
		finish = inSystemsShell
	}
	err := finish(&entry, event, c)
	return entry, err
}
