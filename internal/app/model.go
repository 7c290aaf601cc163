package app

import (
	"cmp"
	"context"
	"sync"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/provider"
)

// NewModel returns the model that flag names, or else AGENT_MODEL, or else configured. It is
// opened at its first use, since most hooks need none.
func NewModel(getenv func(string) string, flag, configured string) *Model {
	return &Model{getenv: getenv, spec: func() string { return cmp.Or(flag, getenv("AGENT_MODEL"), configured) }}
}

// FollowModel returns the model that AGENT_MODEL names, or else what configured names at each call.
func FollowModel(getenv func(string) string, configured func() string) *Model {
	return &Model{getenv: getenv, spec: func() string { return cmp.Or(getenv("AGENT_MODEL"), configured()) }}
}

// Model is a model whose name may change. It is safe for concurrent use.
type Model struct {
	getenv func(string) string
	spec   func() string

	mu     sync.Mutex
	opened string
	model  provider.Model
}

// Named reports whether anything names a model now.
func (m *Model) Named() bool { return m.spec() != "" }

// open returns the model that is named now, and the same one for as long as the name stays.
func (m *Model) open() (provider.Model, error) {
	spec := m.spec()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.model == nil || spec != m.opened {
		model, err := provider.Open(spec, m.getenv)
		if err != nil {
			return nil, err
		}
		m.model, m.opened = model, spec
	}
	return m.model, nil
}

// Ask puts one message to the model that is named now.
func (m *Model) Ask(ctx context.Context, instructions, message string) (string, abi.Usage, error) {
	model, err := m.open()
	if err != nil {
		return "", abi.Usage{}, err
	}
	return provider.Completer{Model: model}.Ask(ctx, instructions, message)
}

// Complete answers a hook's model call.
func (m *Model) Complete(ctx context.Context, prompt string) (string, error) {
	reply, _, err := m.Ask(ctx, "", prompt)
	return reply, err
}
