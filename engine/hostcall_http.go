package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/egress"
)

// checkHTTPGrant leaves a prefix that holds a secret for later, when the value is known.
func (h *hook) checkHTTPGrant(prefix string) error {
	names := placeholders(prefix)
	for _, name := range names {
		if _, granted := h.Grant.Secrets[name]; !granted {
			return fmt.Errorf("%q uses a secret that grant.secrets does not have", prefix)
		}
	}
	if len(names) > 0 {
		return nil
	}
	_, err := egress.ParsePrefix(prefix)
	return err
}

func (c *call) authoriseHTTP(ctx context.Context, call abi.Call) (effect, error) {
	h := c.hook
	if len(h.Grant.HTTP) == 0 {
		return nil, httpNotGranted(call.URL)
	}
	secrets := c.newFiller(ctx)
	request := egress.Request{
		Method: call.Method, URL: secrets.fillURL(call.URL), Header: make(http.Header),
		PublicOnly: h.PublicOnly, PublicExcept: h.private, MaxBody: maxReplyBytes,
	}
	for name, value := range call.Headers {
		request.Header.Set(h.unescape(name), secrets.fill(value, nil))
	}
	request.Body = h.unescape(call.Body)
	if call.SecretsInBody {
		request.Body = secrets.fill(call.Body, bodyEscaper(request.Header.Get("Content-Type")))
	}
	request.HasSecrets = secrets.used
	for _, granted := range h.Grant.HTTP {
		prefix, err := egress.ParsePrefix(secrets.fillURL(granted))
		if err == nil {
			request.Allowed = append(request.Allowed, prefix)
		}
	}
	if secrets.err != nil {
		c.outage = secrets.unset
		return nil, secrets.err
	}
	if err := request.Check(); errors.Is(err, egress.ErrNotGranted) {
		return nil, httpNotGranted(call.URL)
	} else if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (any, error) {
		response, err := h.web.Do(ctx, &request)
		c.outage = c.outage || errors.Is(err, egress.ErrNoAnswer) ||
			response.Status == http.StatusTooManyRequests || response.Status >= http.StatusInternalServerError
		return response, err
	}, nil
}

func httpNotGranted(url string) error {
	url, _, _ = strings.Cut(url, "?")
	return notGranted(fmt.Sprintf("http to %.200q", url), fmt.Sprintf("http = [%.200q]", url))
}
