package author

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
)

const (
	transferTimeout = 10 * time.Minute
	answerTimeout   = 30 * time.Second
	maxRedirects    = 10
)

// Network says how to reach web servers and registries. The zero value insists on TLS, except
// with a registry on this machine.
type Network struct {
	// PlainHTTP allows http:// URLs, and speaks to registries without TLS.
	PlainHTTP bool
}

// Fetch gets a module from a file, a built hook's folder, an https URL, an oci:// reference or
// "builtin:NAME". It stores nothing and runs nothing.
func (n Network) Fetch(ctx context.Context, source string) (*Module, error) {
	if name, ok := strings.CutPrefix(source, config.BuiltinPrefix); ok {
		return builtinModule(name)
	}
	scheme, _, remote := strings.Cut(source, "://")
	if !remote {
		return localModule(source)
	}
	ctx, cancel := withTransferTimeout(ctx)
	defer cancel()
	var wasm []byte
	var err error
	switch strings.ToLower(scheme) {
	case "https", "http":
		wasm, err = n.download(ctx, source)
	case "oci":
		wasm, err = n.pull(ctx, source)
	default:
		err = errors.New("unknown kind of source: use " + sourceKinds)
	}
	source = WithoutCredentials(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	module, err := newModule(source, wasm)
	if err == nil {
		module.downloaded = true
	}
	return module, err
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
	transport.DisableKeepAlives = true // nothing would close them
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
	return readModule(response.Body, response.ContentLength)
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
