package engine

import "context"

type (
	environKey  struct{}
	deliveryKey struct{}
)

// WithEnviron makes the calls under ctx take secrets and commands' environment from env: for a
// process that answers on behalf of others. The observers of those events get it too.
func WithEnviron(ctx context.Context, env []string) context.Context {
	return context.WithValue(ctx, environKey{}, env)
}

func (e *Engine) environ(ctx context.Context) []string {
	if env, ok := ctx.Value(environKey{}).([]string); ok {
		return env
	}
	return e.options.Environ()
}

// onBehalf is what a delivery takes from its event's sender, beside the environment.
type onBehalf struct {
	dir string
	// secrets has the hook's secrets by name, as they were when the event was queued.
	secrets map[string]string
}

func deliveringFor(ctx context.Context) onBehalf {
	sender, _ := ctx.Value(deliveryKey{}).(onBehalf)
	return sender
}

// dir is where the commands and relative paths of a call under ctx start.
func (e *Engine) dir(ctx context.Context) string {
	if dir := deliveringFor(ctx).dir; dir != "" {
		return dir
	}
	return e.options.Dir
}
