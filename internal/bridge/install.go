package bridge

import (
	"fmt"
	"runtime"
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
	// failClosedKey says that the host has onFailure. Otherwise onCrash, after the command, turns
	// a crash into a block.
	failClosedKey bool
	onCrash       string
	quietKey      bool
	// comments says that the host reads a file that has them.
	comments bool
	// step and projectStep are what the person must do before the host runs a hook.
	step, projectStep string
}

// handler is one command hook in a host's settings.
type handler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	Timeout   int64  `json:"timeout"`
	OnFailure string `json:"onFailure,omitempty"`
	Quiet     bool   `json:"quiet,omitempty"`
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
	Entry   Entry
	// Needs says how long the enforcing hooks of an event may take.
	Needs func(abi.EventName) time.Duration
}

// Install adds the bridge to the settings file at path, in place of an earlier installation. It
// keeps everything else, and reports whether the file changed.
func (h *Host) Install(path string, in Installation) (changed bool, err error) {
	return hostsettings.Edit(path, func(s *hostsettings.Editor) error {
		if !h.settings.comments && s.HasComments() {
			return fmt.Errorf("the file has comments, so %s may not read it: remove them first", h.title)
		}
		for _, event := range h.events {
			entry, err := h.handler(event, in)
			if err == nil {
				err = s.Put(event.name, entry)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Uninstall takes the bridge out of the settings file at path, and reports whether it was there.
func Uninstall(path string) (changed bool, err error) {
	return hostsettings.Edit(path, func(s *hostsettings.Editor) error {
		s.Remove()
		return nil
	})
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
	return (total + timeoutStep - 1).Truncate(timeoutStep)
}

func (h *Host) handler(event hostEvent, in Installation) (handler, error) {
	timeout := h.timeout(event, in.Needs)
	deadline := max(timeout-margin, timeout*2/3)
	words := []string{in.Program, "hook", "--host", h.name, "--timeout", fmt.Sprint(int64(deadline/time.Second), "s")}
	command, err := shellCommand(append(words, in.Entry.Flags()...))
	entry := handler{Type: "command", Command: command, Timeout: int64(timeout / h.settings.unit)}
	switch {
	case !event.blocking():
	case h.settings.failClosedKey:
		entry.OnFailure = "block"
	// Letta Code asks the person after a failure of PermissionRequest, which is how we pass.
	case event.event != abi.PermissionRequest && runtime.GOOS != "windows":
		entry.Command += h.settings.onCrash
	}
	// Letta Code shows nothing of a quiet Stop hook, not even why the turn ended.
	entry.Quiet = h.settings.quietKey && event.event != abi.Stop
	return entry, err
}
