package app

import (
	"cmp"
	"context"
	"sync"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/provider"
)

// NewModel returns the model that flag names, or else AGENT_MODEL, or else configured. It is
// opened at its first use, since most hooks need none.
func NewModel(getenv func(string) string, flag, configured string) engine.Model {
	return lazyModel(sync.OnceValues(func() (provider.Model, error) {
		return provider.Open(cmp.Or(flag, getenv("AGENT_MODEL"), configured), getenv)
	}))
}

type lazyModel func() (provider.Model, error)

func (open lazyModel) Complete(ctx context.Context, prompt string) (string, error) {
	model, err := open()
	if err != nil {
		return "", err
	}
	return provider.Completer{Model: model}.Complete(ctx, prompt)
}
