package bridge

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// Needs returns how long the enforcing hooks among hooks may take over an event.
func Needs(hooks []engine.HookInfo) func(abi.EventName) time.Duration {
	return func(event abi.EventName) (total time.Duration) {
		spec, _ := abi.LookupEvent(string(event))
		for i := range hooks {
			hook := &hooks[i]
			if spec.Power == abi.Observed || hook.Mode == abi.Observe || hook.Broken != nil || !slices.Contains(hook.Events, event) {
				continue
			}
			one := hook.Timeout + time.Duration(len(hook.Grant.Run))*hook.RunTimeout
			if hook.Grant.Model {
				one += hook.ModelTimeout
			}
			if total += one; hook.Grant.Rewrite { // it may run twice
				total += one
			}
		}
		return total
	}
}

// Status is what a host's settings say about the bridge.
type Status struct {
	// Settings lists the files that call it.
	Settings []string `json:"settings"`
	// Warnings say what would keep hooks from firing as they should, and the remedy.
	Warnings []string `json:"warnings,omitempty"`
}

// Status reads the settings that the host would load in dir.
func (h *Host) Status(dir string, getenv func(string) string, needs func(abi.EventName) time.Duration) Status {
	var paths []string
	if user, err := h.UserSettings(getenv); err == nil {
		paths = append(paths, project.Resolve("", user))
	}
	for _, folder := range []string{project.Dir(dir), dir} {
		for _, file := range []string{h.settings.file, h.settings.localFile} {
			if path := project.Resolve(folder, filepath.Join(h.settings.folder, file)); file != "" && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	status := Status{Settings: []string{}}
	var switchedOff []string
	for _, path := range paths {
		s, err := readSettings(path)
		if err != nil {
			status.Warnings = append(status.Warnings, err.Error())
			continue
		}
		if key := s.switchedOff(); key != "" {
			switchedOff = append(switchedOff, fmt.Sprintf("%s: %s turns hooks off: remove it", path, key))
		}
		if installed, fault := h.review(s, needs); installed {
			status.Settings = append(status.Settings, path)
			if fault != "" {
				status.Warnings = append(status.Warnings, fmt.Sprintf("%s: %s: run agent install %s again", path, fault, h.name))
			}
		}
	}
	if len(status.Settings) > 0 {
		status.Warnings = append(status.Warnings, switchedOff...)
	}
	if len(status.Settings) > 1 {
		status.Warnings = append(status.Warnings, "more than one file calls the hooks, so they may run twice: uninstall from one")
	}
	return status
}

// review returns the first fault of an installation.
func (h *Host) review(s *settings, needs func(abi.EventName) time.Duration) (installed bool, fault string) {
	var faults, missing []string
	for _, event := range h.events {
		entry := s.handler(event.name)
		if entry == nil {
			missing = append(missing, event.name)
			continue
		}
		installed = true
		program := bridgeWords(literal(find(entry.Value, "command")).String())[0]
		if _, err := exec.LookPath(program); err != nil && !strings.ContainsAny(program, "$~") {
			faults = append(faults, program+" cannot be run")
		}
		has, want := time.Duration(literal(find(entry.Value, "timeout")).Int())*h.settings.unit, h.timeout(event, needs)
		if has > 0 && has < want {
			faults = append(faults, fmt.Sprintf("%s has %s, and its hooks may need %s", event.name, has, want))
		}
	}
	if len(missing) > 0 {
		faults = append(faults, "there is no entry for "+strings.Join(missing, ", "))
	}
	return installed, append(faults, "")[0]
}

// switchedOff returns the key, of any host, with which the file turns off all hooks.
func (s *settings) switchedOff() string {
	for _, off := range [][2]string{{"disableAllHooks", "true"}, {"hooks.disabled", "true"}, {"hooksConfig.enabled", "false"}} {
		value := &s.root
		for name := range strings.SplitSeq(off[0], ".") {
			if value != nil {
				value = find(value.Value, name)
			}
		}
		if string(literal(value)) == off[1] {
			return off[0]
		}
	}
	return ""
}
