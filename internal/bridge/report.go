package bridge

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/store"
)

// Report tells whether another agent is set up to call the hooks from whether it has done so.
type Report struct {
	Name       string `json:"name"`
	Configured bool   `json:"configured"`
	Status
	// Seen says when each event last fired in this project, and SeenElsewhere when any did in another.
	Seen          map[string]time.Time `json:"seen"`
	SeenElsewhere time.Time            `json:"seen_elsewhere,omitzero"`
	// TrustSteps is what the host demands before it runs a hook, for as long as none has fired.
	TrustSteps []string `json:"trust_steps,omitempty"`
	Gaps       []string `json:"gaps"`
}

// Reports reports on each agent that the bridge serves.
func Reports(ctx context.Context, a *app.App) (reports []Report) {
	sightings, err := sightings(ctx, a)
	// Letta Code runs its own command hooks, and the bridge leaves them out.
	bridged := slices.DeleteFunc(a.Engine().Hooks(), func(hook engine.HookInfo) bool {
		return slices.ContainsFunc(a.Config().Entries, func(e *config.Entry) bool { return e.Command != "" && e.Hook.ID() == hook.ID() })
	})
	for _, host := range Hosts() {
		report := Report{
			Name: host.Name(), Seen: map[string]time.Time{}, Gaps: host.Gaps(),
			Status: host.Status(a.Options().Dir, environ.Getenv(a.Options().Environ), Needs(bridged)),
		}
		for _, seen := range sightings {
			switch {
			case seen.Host != host.Name():
			case seen.Project == a.Config().ProjectDir:
				report.Seen[seen.Event] = seen.Time
			case seen.Time.After(report.SeenElsewhere):
				report.SeenElsewhere = seen.Time
			}
		}
		if report.Configured = len(report.Settings) > 0; report.Configured && len(report.Seen) == 0 {
			report.TrustSteps = host.TrustSteps(slices.Contains(report.Settings, host.ProjectSettings(a.Options().Dir)))
			if err != nil {
				report.Warnings = append(report.Warnings, "whether it has fired is unknown: "+err.Error())
			}
		}
		reports = append(reports, report)
	}
	return reports
}

// sightings makes no database where there is none.
func sightings(ctx context.Context, a *app.App) ([]store.Sighting, error) {
	path, _ := app.DatabasePath(environ.Getenv(a.Options().Environ))
	if info, _ := os.Stat(path); info == nil {
		return nil, nil
	}
	return a.Store().Sightings(ctx)
}
