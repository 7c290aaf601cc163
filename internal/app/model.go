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
	spec := cmp.Or(flag, getenv("AGENT_MODEL"), configured)
	return &lazyModel{named: spec != "", open: sync.OnceValues(func() (provider.Model, error) { return provider.Open(spec, getenv) })}
}

type lazyModel struct {
	named bool
	open  func() (provider.Model, error)
}

func (m *lazyModel) Generate(ctx context.Context, request provider.Request) (*provider.Response, error) {
	model, err := m.open()
	if err != nil {
		return nil, err
	}
	return model.Generate(ctx, request)
}

func (m *lazyModel) Complete(ctx context.Context, prompt string) (string, error) {
	model, err := m.open()
	if err != nil {
		return "", err
	}
	return provider.Completer{Model: model}.Complete(ctx, prompt)
}
