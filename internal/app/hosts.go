package app

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/store"
)

// HostReport tells whether another agent is set up to call the hooks from whether it has done so.
type HostReport struct {
	Name       string `json:"name"`
	Configured bool   `json:"configured"`
	bridge.Status
	// Seen says when each event last fired in this project, and SeenElsewhere when any did in another.
	Seen          map[string]time.Time `json:"seen"`
	SeenElsewhere time.Time            `json:"seen_elsewhere,omitzero"`
	// TrustSteps is what the host demands before it runs a hook, for as long as none has fired.
	TrustSteps []string `json:"trust_steps,omitempty"`
	Gaps       []string `json:"gaps"`
}

// Hosts reports on each agent that the bridge serves.
func (a *App) Hosts(ctx context.Context) (reports []HostReport) {
	current := a.latest()
	sightings, err := a.sightings(ctx)
	// Letta Code runs its own command hooks, and the bridge leaves them out.
	bridged := slices.DeleteFunc(current.engine.Hooks(), func(hook engine.HookInfo) bool {
		return slices.ContainsFunc(current.config.Entries, func(e *config.Entry) bool { return e.Command != "" && e.Hook.ID() == hook.ID() })
	})
	for _, host := range bridge.Hosts() {
		report := HostReport{
			Name: host.Name(), Seen: map[string]time.Time{}, Gaps: host.Gaps(),
			Status: host.Status(a.options.Dir, a.getenv, bridge.Needs(bridged)),
		}
		for _, seen := range sightings {
			switch {
			case seen.Host != host.Name():
			case seen.Project == current.config.ProjectDir:
				report.Seen[seen.Event] = seen.Time
			case seen.Time.After(report.SeenElsewhere):
				report.SeenElsewhere = seen.Time
			}
		}
		if report.Configured = len(report.Settings) > 0; report.Configured && len(report.Seen) == 0 {
			report.TrustSteps = host.TrustSteps(slices.Contains(report.Settings, host.ProjectSettings(a.options.Dir)))
			if err != nil {
				report.Warnings = append(report.Warnings, "whether it has fired is unknown: "+err.Error())
			}
		}
		reports = append(reports, report)
	}
	return reports
}

// sightings makes no database where there is none.
func (a *App) sightings(ctx context.Context) ([]store.Sighting, error) {
	path, _ := DatabasePath(a.getenv)
	if info, _ := os.Stat(path); info == nil {
		return nil, nil
	}
	return a.store.Sightings(ctx)
}
