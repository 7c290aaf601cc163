package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/wasmhooks/wasmhooks/config"
)

// Get reads the JSON at a path of the server's API.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.Call(ctx, http.MethodGet, path, into)
}

// Call is [Client.Get] for any request that has no body.
func (c *Client) Call(ctx context.Context, method, path string, into any) error {
	_, err := c.do(ctx, method, path, nil, into)
	return err
}

// do returns the status too, which is zero if there was no answer.
func (c *Client) do(ctx context.Context, method, path string, body []byte, into any) (status int, err error) {
	if c.token == "" {
		return 0, fmt.Errorf("there is no token for the server %s: set %s to one from agent tenant token",
			c.base, config.TokenVariable)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		// Lets the transport send again when the server had closed an idle connection. It is not sent.
		request.Header["Idempotency-Key"] = nil
	}
	response, err := c.http.Do(request)
	if err != nil {
		return 0, outage{fmt.Errorf("the server %s does not answer (%w): check that it is up and that its URL is right",
			c.base, errors.Unwrap(err))}
	}
	defer func() { _ = response.Body.Close() }()
	status, answer := response.StatusCode, json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	if status != http.StatusOK {
		var refusal struct{ Error string }
		_ = answer.Decode(&refusal) // the status stands in
		return status, fmt.Errorf("the server %s answered %d: %.500q", c.base, status,
			cmp.Or(refusal.Error, http.StatusText(status)))
	}
	if err := answer.Decode(into); err != nil {
		return status, c.stranger(fmt.Sprintf("the JSON that was expected (%v)", err))
	}
	return status, nil
}

func (c *Client) stranger(expected string) error {
	return fmt.Errorf("the answer from %s is not %s: check that it is an agent serve", c.base, expected)
}
