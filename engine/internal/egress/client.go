package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/wasmhooks/wasmhooks/abi"
)

const (
	maxRedirects   = 5
	maxHeaderBytes = 64 << 10
	// maxIdle is enough for an observer that delivers many sessions side by side.
	maxIdle = 64
)

var (
	// ErrNotGranted marks a URL outside the request's prefixes.
	ErrNotGranted = errors.New("no http grant covers it")
	// ErrNoAnswer marks a request that may work if it is tried again.
	ErrNoAnswer = errors.New("no answer")
)

// Request is one request and the rules that it must keep to.
type Request struct {
	Method, URL, Body string
	Header            http.Header
	Allowed           []Prefix
	// PublicOnly refuses private addresses even where Allowed names them, but for PublicExcept.
	PublicOnly   bool
	PublicExcept []Prefix
	// HasSecrets keeps the request from following a redirect to another origin.
	HasSecrets bool
	// MaxBody bounds the response.
	MaxBody int64
}

// Check reports what [Client.Do] would refuse before it sends anything. It leaves Method and URL
// as they will be sent.
func (r *Request) Check() error {
	r.Method = strings.ToUpper(cmp.Or(r.Method, http.MethodGet))
	if !slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, r.Method) {
		return fmt.Errorf("the method %.16q is not allowed: use GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS",
			r.Method)
	}
	size := len(r.URL)
	for name, values := range r.Header {
		size += len(name) + len(values[0])
		switch {
		case slices.Contains([]string{"Host", "Connection", "Upgrade", "Transfer-Encoding"}, name):
			return fmt.Errorf("a hook may not set the header %s", name)
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]):
			return fmt.Errorf("the header %.64q has a character that HTTP does not allow", name)
		}
	}
	if size > maxHeaderBytes {
		return fmt.Errorf("the URL and headers are over the limit of %d KiB", maxHeaderBytes>>10)
	}
	parsed, err := url.Parse(r.URL)
	if err != nil {
		return errors.New("the URL is malformed")
	}
	if _, err := r.checkURL(parsed); err != nil {
		return err
	}
	r.URL = parsed.String()
	return nil
}

func (r *Request) checkURL(u *url.URL) (Prefix, error) {
	target, err := place(u)
	covers := func(p Prefix) bool { return p.Covers(target) }
	excepted := func(p Prefix) bool { return p.host == target.host && p.port == target.port }
	switch {
	case err != nil:
	case !slices.ContainsFunc(r.Allowed, covers):
		err = ErrNotGranted
	case r.PublicOnly && slices.ContainsFunc(r.PublicExcept, excepted) && !slices.ContainsFunc(r.PublicExcept, covers):
		err = errors.New("the operator does not allow this path on that address")
	}
	return target, err
}

func (r *Request) checkRedirect(next *http.Request, via []*http.Request) error {
	// Following would turn the request into a GET, and pass off a lost body as a success.
	if next.Method != via[0].Method && next.Response.StatusCode != http.StatusSeeOther {
		return http.ErrUseLastResponse
	}
	first, _ := place(via[0].URL)
	switch target, err := r.checkURL(next.URL); {
	case err != nil:
		return refusal{fmt.Errorf("a redirect to %s://%s is refused: %w", next.URL.Scheme, next.URL.Host, err)}
	case len(via) > maxRedirects:
		return refusal{fmt.Errorf("more than %d redirects", maxRedirects)}
	case r.HasSecrets && !first.sameOrigin(target):
		return refusal{fmt.Errorf("a redirect to %s is refused, since the request holds a secret", next.URL.Host)}
	}
	next.Host = next.URL.Host
	next.Header.Del("Referer")
	return nil
}

// Client keeps one hook's connections. The zero value uses the system's resolver and no proxy.
type Client struct {
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)

	setUp     sync.Once
	transport *http.Transport
}

type requestKey struct{}

// underWay gives a dial its request, and the context that ends with that. The transport's own would let
// dials and handshakes that nobody waits for use up the descriptors.
type underWay struct {
	*Request
	ctx context.Context
}

func (c *Client) roundTripper() *http.Transport {
	c.setUp.Do(func() {
		if c.Resolve == nil {
			c.Resolve = net.DefaultResolver.LookupNetIP
		}
		if c.Dial == nil {
			c.Dial = new(net.Dialer).DialContext
		}
		c.transport = &http.Transport{
			DialContext: c.dial, DialTLSContext: c.dialTLS, ForceAttemptHTTP2: true,
			MaxResponseHeaderBytes: maxHeaderBytes,
			MaxIdleConns:           maxIdle, MaxIdleConnsPerHost: maxIdle,
			IdleConnTimeout: 30 * time.Second,
		}
	})
	return c.transport
}

// Do sends r and reads the whole response. Its errors never hold the URL, which may be secret.
func (c *Client) Do(ctx context.Context, r *Request) (abi.HTTPResponse, error) {
	if err := r.Check(); err != nil {
		return abi.HTTPResponse{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx = context.WithValue(ctx, requestKey{}, underWay{r, ctx})
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, strings.NewReader(r.Body))
	if err != nil {
		return abi.HTTPResponse{}, explain(err)
	}
	if r.Header != nil {
		request.Header = r.Header.Clone()
	}
	// The transport then undoes compression itself, so the body can be bounded and masked.
	request.Header.Del("Accept-Encoding")
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "wasmhooks")
	}
	request.Close = tooManyOpen()
	response, err := (&http.Client{Transport: c.roundTripper(), CheckRedirect: r.checkRedirect}).Do(request)
	if err != nil {
		return abi.HTTPResponse{}, explain(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, r.MaxBody+1))
	if err != nil {
		return abi.HTTPResponse{}, explain(err)
	}
	if int64(len(body)) > r.MaxBody {
		tooLarge := fmt.Errorf("the response is over the limit of %d MiB", r.MaxBody>>20)
		return abi.HTTPResponse{Status: response.StatusCode}, tooLarge
	}
	headers := make(map[string]string, len(response.Header))
	for name, values := range response.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return abi.HTTPResponse{Status: response.StatusCode, Headers: headers, Body: string(body)}, nil
}

func explain(err error) error {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.error
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return fmt.Errorf("%w: %w", ErrNoAnswer, err)
}

// Close drops idle connections.
func (c *Client) Close() { c.roundTripper().CloseIdleConnections() }
