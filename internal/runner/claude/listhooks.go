package claude

import (
	"fmt"
	"os"
	"slices"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
)

// HookReport describes a hook in Claude Code's settings, as the runner would take it.
type HookReport struct {
	// Name is "" for a hook that is left out or refuses the start.
	Name    string            `json:"name,omitempty"`
	File    string            `json:"file"`
	Event   string            `json:"event"`
	Matcher string            `json:"matcher,omitempty"`
	Command string            `json:"command,omitempty"`
	Scripts map[string]string `json:"scripts,omitempty"`
	Error   string            `json:"error,omitempty"`
}

// ListHooks returns the hooks in the settings files that apply in policy.Dir, and runs none.
func ListHooks(policy app.Policy) []HookReport {
	peer := &Peer{Policy: policy}
	var sources []settingsSource
	for _, file := range hostsettings.ClaudeCode.Files(os.Getenv, project.Dir(policy.Dir), policy.Dir) {
		document, _ := hostsettings.Read(file.Path) // a run that reads a damaged file refuses to start
		sources = append(sources, settingsSource{
			File: file, document: document, trust: peer.trustFor(file, policy.Dir),
		})
	}
	found, reports := newSettingsHooks(peer), []HookReport{}
	for source, handler := range handlersIn(sources) {
		if hostsettings.IsBridgeCommand(handler.Command()) {
			continue
		}
		words := slices.Concat([]string{handler.Command()}, texts(handler.Get("args")))
		report := HookReport{File: source.Path, Event: handler.Event, Matcher: handler.Matcher}
		report.Command = redact.Text(fmt.Sprintf("%q", words))
		before := len(found.hooks)
		err := found.addCommand(source, handler)
		if len(found.hooks) > before {
			hook := found.hooks[before]
			report.Name, report.Scripts = hook.Name, hook.Launch.Scripts.Present()
			err = hook.Launch.Scripts.Fault
		}
		if err != nil {
			report.Error = err.Error()
		}
		if report.Name != "" || err != nil { // otherwise it repeats an earlier one
			reports = append(reports, report)
		}
	}
	return reports
}
