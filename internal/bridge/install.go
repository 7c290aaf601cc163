package bridge

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// settingsFormat is where and how a host is told about its hooks.
type settingsFormat struct {
	// folder is in the home folder and in a project. localFile is a project's unshared settings.
	folder, file, localFile string
	// folderVariable moves the user's folder, and homeVariable the home folder above it.
	folderVariable, homeVariable string
	unit                         time.Duration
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

// UserSettings returns the path of the user's settings file for the host.
func (h *Host) UserSettings(getenv func(string) string) (string, error) {
	f := h.settings
	if folder := getenv(f.folderVariable); f.folderVariable != "" && folder != "" {
		return filepath.Abs(filepath.Join(folder, f.file))
	}
	home := dirs.Home(getenv)
	if f.homeVariable != "" {
		home = cmp.Or(getenv(f.homeVariable), home)
	}
	if home == "" {
		return "", errors.New("there is no home folder: set HOME, or use --project")
	}
	return filepath.Abs(filepath.Join(home, f.folder, f.file))
}

// ProjectSettings returns the path of the host's settings file for the project around dir.
func (h *Host) ProjectSettings(dir string) string {
	return filepath.Join(project.Dir(dir), h.settings.folder, h.settings.file)
}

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
	// Flags go to agent hook, beside --host and --timeout.
	Flags []string
	// Needs says how long the enforcing hooks of an event may take.
	Needs func(abi.EventName) time.Duration
}

// Install adds the bridge to the settings file at path, in place of an earlier installation. It
// keeps everything else, and reports whether the file changed.
func (h *Host) Install(path string, in Installation) (changed bool, err error) {
	return editSettings(path, func(s *settings) error {
		if !h.settings.comments && !s.root.IsStandard() {
			return fmt.Errorf("the file has comments, which are not JSON, so %s may not read it: remove them first", h.title)
		}
		for _, event := range h.events {
			entry, err := h.handler(event, in)
			if err == nil {
				err = s.put(event.name, entry)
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
	return editSettings(path, func(s *settings) error {
		s.remove()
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
	words := append([]string{in.Program, "hook", "--host", h.name, "--timeout", fmt.Sprint(int64(deadline/time.Second), "s")}, in.Flags...)
	command, err := shellCommand(words)
	entry := handler{Type: "command", Command: command, Timeout: int64(timeout / h.settings.unit), Quiet: h.settings.quietKey}
	switch {
	case !event.gated():
	case h.settings.failClosedKey:
		entry.OnFailure = "block"
	// Letta Code asks the person after a failure of PermissionRequest, which is how we pass.
	case event.event != abi.PermissionRequest && runtime.GOOS != "windows":
		entry.Command += h.settings.onCrash
	}
	// Letta Code shows nothing of a quiet Stop hook, not even why the turn ended.
	entry.Quiet = entry.Quiet && event.event != abi.Stop
	return entry, err
}

// maxSettingsBytes bounds a host's settings file.
const maxSettingsBytes = 8 << 20

// readSettings takes a file that does not exist for an empty one.
func readSettings(path string) (*settings, error) {
	var data []byte
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxSettingsBytes:
		return nil, fmt.Errorf("%s: not a settings file of at most %d MiB", path, maxSettingsBytes>>20)
	default:
		if data, err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	s, err := parseSettings(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func editSettings(path string, edit func(*settings) error) (changed bool, err error) {
	s, err := readSettings(path)
	if err != nil {
		return false, err
	}
	before := s.bytes()
	if err := edit(s); err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	after := s.bytes()
	if bytes.Equal(before, after) {
		return false, nil
	}
	// A link into a folder of dotfiles stays a link.
	target := project.Resolve("", path)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return false, err
	}
	// The mode is for a new file, which may come to hold keys. An old one keeps its own.
	if err := maybe.WriteFile(target, after, 0o600); err != nil {
		return false, fmt.Errorf("writing %s: %w", path, err)
	}
	return true, nil
}
