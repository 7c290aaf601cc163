package app

import (
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
)

// followAsk runs while the ask of r waits, for an answer that is given elsewhere.
func (a *App) followAsk(context.Context, *engine.Record, time.Time) {}
