package app

import (
	"github.com/wasmhooks/wasmhooks/bridge"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/environ"
	"github.com/wasmhooks/wasmhooks/internal/lettahooks"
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
