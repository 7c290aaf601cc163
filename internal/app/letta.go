package app

import (
	"fmt"
	"slices"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
)

// Letta says how an App with these options loads the hooks in Letta Code's settings.
func (o Options) Letta() config.Letta {
	return config.Letta{Events: o.LettaEvents, Skip: bridge.IsBridgeCommand, Runner: func(loaded *config.Config) lettahooks.Runner {
		runner := lettahooks.Runner{Dir: o.Dir, Environ: o.Environ, Model: o.Model, Warn: o.Warn}
		if runner.Model == nil {
			runner.Model = NewModel(environ.Getenv(o.Environ), "", loaded.Model)
		}
		return runner
	}}
}

// PrepareWrap returns the variables that a wrapped Letta Code must not see. It warns of hooks on
// tool events if Letta Code is not set up to call them, since agent wrap fires none.
func (a *App) PrepareWrap() (secretEnv []string) {
	host, err := bridge.Lookup("letta")
	if err == nil && len(host.Status(a.options.Dir, a.getenv, bridge.Needs(nil)).Settings) > 0 {
		return nil // Letta Code starts the bridge, whose hooks need their secrets
	}
	for _, hook := range a.Engine().Hooks() {
		if slices.ContainsFunc(hook.Events, func(event abi.EventName) bool {
			spec, _ := abi.LookupEvent(string(event))
			return spec.Tool
		}) {
			a.options.Warn(fmt.Sprintf("hook %q does not see Letta Code's tool calls: run agent install letta, with any --config that is in use", hook.Name))
		}
	}
	return a.SecretEnv()
}
