package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/console"
)

const consoleRoot = "/console"

// consoleKey holds the browser's request in its context.
type consoleKey struct{}

func (s *Server) newConsole() http.Handler {
	pages := console.New(console.Options{Root: consoleRoot, Open: s.openConsole})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page := &request{server: s, Request: r, w: w, ctx: r.Context()}
		defer page.releaseBody()
		pages.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), consoleKey{}, page)))
	})
}

// consoleClient calls the API within the process, with the viewer's token. So rights, quotas and the
// audit trail have no second implementation.
type consoleClient struct {
	// page is the browser's request. It holds the memory for the form, and for the API's answers.
	page   *request
	token  string
	viewer console.Viewer
}

func (s *Server) openConsole(r *http.Request, token string) (console.Backend, error) {
	c := &consoleClient{page: r.Context().Value(consoleKey{}).(*request), token: token}
	if err := c.admit(r.Context()); err != nil {
		refusal := s.startRefusal(c.page.w, err)
		return nil, &console.Error{Status: refusal.Status, Message: refusal.Message}
	}
	return c, nil
}

func (c *consoleClient) admit(ctx context.Context) error {
	page := c.page
	probe, err := c.newRequest(ctx, http.MethodGet, consoleRoot, nil)
	if err != nil {
		return err
	}
	who, err := page.server.authenticate(probe, 0)
	if err != nil {
		return err
	}
	if who.kind != adminToken && who.kind != readToken && who.kind != operatorToken {
		return forbidden("the console needs an admin, read or operator token, and yours is of the kind %s", who.kind)
	}
	c.viewer = console.Viewer{
		Name: "operator", Kind: string(who.kind), Operator: who.tenant == nil, ReadOnly: who.kind == readToken,
	}
	if who.tenant == nil {
		return nil
	}
	page.tenant = who.tenant
	if err := who.tenant.pace(ctx, queryWork); err != nil {
		return err
	}
	stored, _, err := who.tenant.read(ctx)
	if err != nil {
		return err
	}
	c.viewer.Name = stored.Name
	if page.ContentLength < 0 {
		return page.makeRoom(console.MaxFormBytes, 0)
	}
	return page.makeRoom(min(page.ContentLength, console.MaxFormBytes), 0)
}

func (c *consoleClient) newRequest(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+c.token)
	r.RemoteAddr = c.page.RemoteAddr
	return r, nil
}

// get reads the answer at a path, or the member of it that has key.
func (c *consoleClient) get(ctx context.Context, path, key string, into any) error {
	answer, err := c.call(ctx, c.page.server.mux, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	if key != "" {
		answer = []byte(gjson.GetBytes(answer, key).Raw)
	}
	return json.Unmarshal(answer, into)
}

func (c *consoleClient) post(ctx context.Context, path string, body []byte) ([]byte, error) {
	return c.call(ctx, c.page.server.mux, http.MethodPost, path, body)
}

// readAs runs read for those who may GET path, for what a page needs in another form than the API's.
func (c *consoleClient) readAs(ctx context.Context, path string, read func(*request) error) error {
	s := c.page.server
	for _, route := range s.routes() {
		if route.pattern == "GET "+path {
			route.handle = read
			_, err := c.call(ctx, s.handler(route), http.MethodGet, path, nil)
			return err
		}
	}
	return errors.ErrUnsupported
}

func (c *consoleClient) call(ctx context.Context, api http.Handler, method, path string, body []byte) ([]byte, error) {
	r, err := c.newRequest(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	answer := &heldAnswer{header: http.Header{}, status: http.StatusOK}
	api.ServeHTTP(answer, r)
	if wait := answer.header.Get("Retry-After"); wait != "" {
		c.page.w.Header().Set("Retry-After", wait)
	}
	switch {
	case answer.status >= http.StatusBadRequest:
		message := gjson.GetBytes(answer.Bytes(), "error").Str
		return nil, &console.Error{Status: answer.status, Message: cmp.Or(message, http.StatusText(answer.status))}
	case answer.status >= http.StatusMultipleChoices: // a name such as ".." has led to another path
		return nil, &console.Error{Status: http.StatusNotFound, Message: "nothing here has that name"}
	case c.page.tenant != nil && answer.Len() > maxJSON:
		if err := c.page.hold(int64(answer.Len())); err != nil {
			return nil, &console.Error{Status: http.StatusServiceUnavailable, Message: err.Error()}
		}
	}
	return answer.Bytes(), nil
}

// heldAnswer is an [http.ResponseWriter] in memory.
type heldAnswer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *heldAnswer) Header() http.Header { return a.header }

func (a *heldAnswer) WriteHeader(status int) { a.status = status }
