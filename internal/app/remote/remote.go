// Package remote is the client of a server, which judges a local agent's events or is told its decisions.
package remote

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
)

const (
	// timeout is a little over the time in which a server answers any event.
	timeout     = 35 * time.Second
	dialTimeout = 5 * time.Second
	// maxAnswer has room for a rewritten input and output as large as an event.
	maxAnswer = 3 * engine.MaxEventBytes
)

// Client sends events to one server as one tenant.
type Client struct {
	base, token string
	http        *http.Client
}

// New checks the address and the token, and makes no request.
func New(address, token string) (*Client, error) {
	base, plain := config.ServerURL(address)
	if !plain {
		return nil, errors.New("--server needs a plain URL, such as https://hooks.example.com, with the token in " +
			config.TokenVariable)
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 8, ForceAttemptHTTP2: true,
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		base: base, token: strings.TrimSpace(token),
		http: &http.Client{Transport: transport, CheckRedirect: noRedirects},
	}, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Judge is the server's enforcing hooks, as one hook of a local engine. The engine's own rules
// then hold between the two policies: the strictest verdict wins, each side judges what the other
// rewrote, and a server that is away is a hook that failed.
func (c *Client) Judge() engine.Hook {
	hook := engine.Hook{
		Name: "server", Source: c.base, Mode: abi.Enforce, Timeout: timeout, Func: c.judge,
		Grant:       engine.Grant{Approve: true, Rewrite: true},
		Overridable: true, // if the hooks behind it are
	}
	for _, spec := range abi.Events() {
		if spec.Power != abi.Observed {
			hook.Events = append(hook.Events, spec.Name)
		}
	}
	return hook
}

// Observer is the server's observers, as one local observer, so events wait in the local outbox
// while the server is away. The token is its secret, which gives each tenant a queue of its own.
func (c *Client) Observer() engine.Hook {
	token := engine.Secret{Value: c.token}
	if c.token == "" {
		token.Env = config.TokenVariable
	}
	hook := engine.Hook{
		Name: "server-observers", Source: c.base, Mode: abi.Observe, Timeout: timeout,
		Grant: engine.Grant{Secrets: map[string]engine.Secret{config.TokenVariable: token}},
	}
	hook.Func = func(ctx context.Context, event []byte) (abi.Verdict, error) {
		_, err := c.post(ctx, "observe", event)
		return abi.Verdict{}, err
	}
	for _, spec := range abi.Events() {
		hook.Events = append(hook.Events, spec.Name)
	}
	return hook
}

func (c *Client) judge(ctx context.Context, event []byte) (abi.Verdict, error) {
	outcome, err := c.post(ctx, "judge", event)
	if err == nil && outcome.Failed {
		err = errors.New(outcome.Reason)
	}
	// The server gives an id only to what a person may lift.
	outcome.Behind = outcome.Hooks
	if outcome.AllowID == "" && outcome.Decision.Stricter(abi.Allow) {
		outcome.Behind = append(outcome.Behind, abi.HookResult{Name: "server", Decision: outcome.Decision})
	}
	return outcome.Verdict, err
}

func (c *Client) post(ctx context.Context, only string, event []byte) (outcome abi.Outcome, err error) {
	status, err := c.do(ctx, http.MethodPost, "/v1/events?only="+only, event, &outcome)
	switch {
	case err == nil && (outcome.Decision == "" || outcome.Hooks == nil): // any web server can answer 200, even with JSON
		err = c.stranger("an outcome")
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		err = outage{err}
	}
	if err != nil {
		return abi.Outcome{}, err
	}
	return outcome, nil
}

// outage is a failure after which an observed event is tried again until the outbox's age bound.
type outage struct{ error }

func (outage) Is(target error) bool { return target == engine.ErrOutage }
