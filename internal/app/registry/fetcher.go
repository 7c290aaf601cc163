package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// loadTimeout is short, since a call waits, and some hosts let it through when a hook takes too long.
const loadTimeout = 10 * time.Second

// WhileLoading returns the fetcher for a session.
func WhileLoading() config.Fetcher {
	return fetcher{begin: func() (context.Context, context.CancelFunc) {
		cause := fmt.Errorf("the transfer took over %s", loadTimeout)
		return context.WithTimeoutCause(context.Background(), loadTimeout, cause)
	}}
}

// Fetcher returns the fetcher for a command that a person waits for.
func (n Network) Fetcher(ctx context.Context) config.Fetcher {
	return fetcher{network: n, begin: func() (context.Context, context.CancelFunc) { return withTransferTimeout(ctx) }}
}

type fetcher struct {
	network Network
	begin   func() (context.Context, context.CancelFunc)
}

func (f fetcher) Bundle(reference, store string) (string, error) {
	ctx, cancel := f.begin()
	defer cancel()
	pinned, err := f.network.Bundle(ctx, reference, bundle.Store(store))
	return pinned.Digest, err
}

func (f fetcher) Module(source, digest string) (wasm []byte, err error) {
	ctx, cancel := f.begin()
	defer cancel()
	if bundle.IsReference(source) {
		wasm, err = f.network.pullPinned(ctx, source, digest)
	} else {
		wasm, err = f.network.download(ctx, source)
	}
	if found := bundle.Sum(wasm); err == nil && found != digest {
		return nil, fmt.Errorf("the module there has the digest %s, which is not its sha256 pin", found)
	}
	return wasm, err
}
