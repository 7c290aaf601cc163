// Package registry fetches and publishes modules and bundles, over https and in OCI registries.
package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// Registry is one reference in an OCI registry. It serves one push or pull at a time.
type Registry struct {
	*remote.Repository
	transport http.RoundTripper

	// mu guards the rest while several files travel.
	mu sync.Mutex
	// loginErr says why Docker's credentials could not be read.
	loginErr error
	// sent has the passwords and tokens that the registry was given, and so could quote.
	sent []string
	// reasons has what the registry last said with each status of refusal.
	reasons map[int]string
}

// Open reads a reference, and asks the registry nothing yet.
func (n Network) Open(reference string) (*Registry, error) {
	parsed, err := bundle.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	repository, err := remote.NewRepository(strings.TrimPrefix(parsed.String(), bundle.Scheme))
	if err != nil {
		return nil, fmt.Errorf("%w: write it as oci://ghcr.io/team/name:1.0.0, in lower case", err)
	}
	client := n.client()
	r := &Registry{Repository: repository, transport: retry.NewTransport(client.Transport)}
	client.Transport = r
	r.PlainHTTP = n.PlainHTTP
	r.Client = &auth.Client{Client: client, Cache: auth.NewCache(), Credential: r.credential}
	return r, nil
}

// credential reads Docker's file, only when the registry asks who we are. If that fails, as with
// a credsStore that is no longer installed, it goes on without: a public artifact needs no login.
func (r *Registry) credential(ctx context.Context, name string) (auth.Credential, error) {
	var login auth.Credential
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err == nil {
		login, err = credentials.Credential(store)(ctx, name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loginErr = err
	r.sent = append(r.sent, login.Password, login.RefreshToken, login.AccessToken)
	return login, nil
}

// RoundTrip notes the reason for a refusal, which oras drops for a 404, for a challenge that it
// has no password for, and when it is not JSON.
func (r *Registry) RoundTrip(request *http.Request) (*http.Response, error) {
	_, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	response, err := r.transport.RoundTrip(request)
	var reason string
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		reason = readReason(response)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.sent, token) {
		r.sent = append(r.sent, token)
	}
	if reason != "" {
		r.reasons[response.StatusCode] = reason
	}
	return response, err
}

// readReason leaves the body for oras to read too.
func readReason(response *http.Response) string {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10)) // the status is enough to go on with
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	var answer struct{ Errors errcode.Errors }
	if json.Unmarshal(body, &answer) == nil && len(answer.Errors) > 0 {
		return answer.Errors.Error()
	}
	if strings.Contains(response.Header.Get("Content-Type"), "html") {
		return ""
	}
	return string(body)
}

// reasonFor quotes what the registry said with a status, for a message.
func (r *Registry) reasonFor(status int) string {
	text := clip.Line(mask.New(r.sent...).Text(r.reasons[status]), 500)
	if text == "" {
		return ""
	}
	return fmt.Sprintf(" (it says %q)", text)
}

var errRefused = errors.New("the registry refused access")

// exchange runs requests, and explains their error. As with Docker, a registry on this machine
// need not have TLS.
func (r *Registry) exchange(requests func() error) error {
	r.reasons = map[int]string{}
	err := requests()
	if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(r.Reference.Registry) {
		r.PlainHTTP = true
		err = requests()
	}
	var status int
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		status = refusal.StatusCode
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		status = http.StatusUnauthorized
	}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		remedy := "check the name, and run docker login " + r.Reference.Registry
		if r.loginErr != nil {
			remedy = fmt.Sprintf("Docker's credentials cannot be read (%v): repair its config.json, "+
				"and run docker login %s", r.loginErr, r.Reference.Registry)
		}
		return fmt.Errorf("%w%s: %s", errRefused, r.reasonFor(status), remedy)
	case status != 0:
		return fmt.Errorf("the registry answered %d %s%s", status, http.StatusText(status), r.reasonFor(status))
	case errors.Is(err, errdef.ErrNotFound):
		return fmt.Errorf("the registry does not have it%s: check the name, and the tag or digest",
			r.reasonFor(http.StatusNotFound))
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the registry speaks plain http, and %w", errPlainHTTP)
	}
	return withoutURL(err)
}

// read is exchange for requests that change nothing.
func (r *Registry) read(requests func() error) error {
	err := r.exchange(requests)
	if errors.Is(err, errRefused) {
		// Docker's login may have expired, and a public artifact needs none.
		r.Client = &auth.Client{Client: r.Client.(*auth.Client).Client}
		if r.exchange(requests) == nil {
			return nil
		}
	}
	return err
}

func isLoopback(hostAndPort string) bool {
	name := (&url.URL{Host: hostAndPort}).Hostname()
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback()
}
