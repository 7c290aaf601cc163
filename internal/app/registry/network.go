package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

const (
	transferTimeout = 10 * time.Minute
	answerTimeout   = 30 * time.Second
	idleTimeout     = 5 * time.Second
	maxRedirects    = 10
)

// Network says how to reach web servers and registries. The zero value insists on TLS, except
// with a registry on this machine.
type Network struct {
	// PlainHTTP allows http:// URLs, and speaks to registries without TLS.
	PlainHTTP bool
}

// Module gets a module from an https URL or an oci:// reference. The error for a bundle is [ErrBundle].
func (n Network) Module(ctx context.Context, source string) ([]byte, error) {
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	if bundle.IsReference(source) {
		return n.pull(ctx, source)
	}
	return n.download(ctx, source)
}

func withTransferTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	cause := fmt.Errorf("the transfer took over %s", config.Duration(transferTimeout))
	return context.WithTimeoutCause(ctx, transferTimeout, cause)
}

// WithoutCredentials drops the parts of a URL that may be secret, so that it can be shown.
func WithoutCredentials(source string) string {
	parsed, err := url.Parse(source)
	if err != nil {
		return source
	}
	parsed.User, parsed.RawQuery = nil, ""
	return parsed.String()
}

var errPlainHTTP = errors.New("anyone on the way could change a module that comes without TLS: " +
	"use https, or pass --plain-http")

func (n Network) client() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerTimeout
	transport.MaxIdleConnsPerHost = bundle.Transfers
	transport.IdleConnTimeout = idleTimeout // nothing else closes them
	return &http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= maxRedirects {
			return errors.New("the server redirects without end")
		}
		if via[0].URL.Scheme == "https" && next.URL.Scheme != "https" && !n.PlainHTTP {
			return fmt.Errorf("the server redirects to plain http, and %w", errPlainHTTP)
		}
		return nil
	}}
}

func (n Network) download(ctx context.Context, source string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	if request.URL.Scheme != "https" && !n.PlainHTTP {
		return nil, errPlainHTTP
	}
	response, err := n.client().Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d %s: check the URL",
			response.StatusCode, http.StatusText(response.StatusCode))
	}
	return ReadModule(response.Body, response.ContentLength)
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

var errTooLarge = fmt.Errorf("a module may have at most %s, and this is larger", config.Size(engine.MaxModuleBytes))

// ReadModule refuses at once a size that is announced as too large, and does not rely on it.
func ReadModule(from io.Reader, announced int64) ([]byte, error) {
	if announced > engine.MaxModuleBytes {
		return nil, errTooLarge
	}
	wasm, err := io.ReadAll(io.LimitReader(from, engine.MaxModuleBytes+1))
	if len(wasm) > engine.MaxModuleBytes {
		return nil, errTooLarge
	}
	return wasm, err
}
