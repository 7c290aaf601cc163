package bridge

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// Needs returns how long the enforcing hooks among hooks may take over an event.
func Needs(hooks []engine.HookInfo) func(abi.EventName) time.Duration {
	return func(event abi.EventName) (total time.Duration) {
		spec, _ := abi.LookupEvent(string(event))
		for i := range hooks {
			hook := &hooks[i]
			enforces := spec.Power != abi.Observed && hook.Mode != abi.Observe && hook.Broken == nil
			if !enforces || !slices.Contains(hook.Events, event) {
				continue
			}
			one := hook.Timeout + time.Duration(len(hook.Grant.Run))*hook.RunTimeout
			if hook.Grant.Model {
				one += hook.ModelTimeout
			}
			total += one
			if hook.Grant.Rewrite { // it may run twice
				total += one
			}
		}
		return total
	}
}

// installed is one settings file's calls of the bridge.
type installed struct {
	hostsettings.File
	unread   bool
	handlers []hostsettings.Handler
}

func installations(session hostsettings.Session) (all []installed) {
	for _, document := range session.Documents {
		if handlers := bridgeHandlers(hostsettings.Handlers(document.Result)); len(handlers) > 0 {
			all = append(all, installed{document.File, document.Unread, handlers})
		}
	}
	return all
}

// Installed reports whether the host, started in dir, has an entry for the bridge that is not switched off.
func (h *Host) Installed(dir string, getenv func(string) string) bool {
	session, _ := h.Files().Load(dir, getenv)
	return slices.ContainsFunc(installations(session), func(in installed) bool {
		return !in.unread && slices.ContainsFunc(in.handlers, func(handler hostsettings.Handler) bool {
			return session.SwitchedOff(in.File, handler) == nil
		})
	})
}

// missingEvents lists the host's events that a file has no entry for.
func (h *Host) missingEvents(in installed) (missing []string) {
	for _, event := range h.events {
		if !slices.ContainsFunc(in.handlers, func(h hostsettings.Handler) bool { return h.Event == event.name }) {
			missing = append(missing, event.name)
		}
	}
	return missing
}

// checkProgram passes a name that only the host's shell can work out.
func checkProgram(program string) error {
	_, err := exec.LookPath(program)
	if err != nil && !strings.ContainsAny(program, shell.Unknown+"~") {
		return fmt.Errorf("%s cannot be run", program)
	}
	return nil
}

func (h *Host) checkTimeout(handler hostsettings.Handler, hooks []engine.HookInfo) error {
	event, _ := h.event(handler.Event)
	has, want := time.Duration(handler.Get("timeout").Int())*h.settings.unit, h.timeout(event, Needs(hooks))
	if has > 0 && has < want {
		return fmt.Errorf("%s has %s, and its hooks may need %s", event.name, has, want)
	}
	return nil
}

// delivers reports whether a hook may be called for one of the host's events.
func (h *Host) delivers(event hostEvent, hook *engine.HookInfo) bool {
	if event.event == abi.PostToolUse && h.failuresAsResults && slices.Contains(hook.Events, abi.PostToolUseFailure) {
		return true
	}
	return slices.Contains(hook.Events, event.event)
}
