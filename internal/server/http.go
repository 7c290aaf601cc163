package server

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/store"
)

//go:embed openapi.json
var openAPI []byte

// request is a request whose token has been checked.
type request struct {
	*http.Request
	server *Server
	w      http.ResponseWriter
	ctx    context.Context
	// tenant is nil for the operator.
	tenant *tenant
	token  *store.Token
	// attempt is nil in a request that changes nothing.
	attempt *attempt
}

// route is one operation. openapi.json describes each.
type route struct {
	pattern string
	// kinds are the tokens that may call it. With none, anybody may. A read token may GET what an admin
	// token of its tenant may, or else what an operator token may.
	kinds  []TokenKind
	handle func(*request) error
}

func (r *route) reads() bool { return strings.HasPrefix(r.pattern, "GET ") }

func (r *route) changes() bool {
	return !r.reads() && r.pattern != replayRoute && r.pattern != tryRoute
}

func (s *Server) routes() []route {
	admin, operator := []TokenKind{adminToken}, []TokenKind{operatorToken}
	adminOrOperator := []TokenKind{adminToken, operatorToken}
	return []route{
		{"GET /v1/modules", admin, s.listModules},
		{"POST /v1/modules", admin, s.postModule},
		{"DELETE /v1/modules", admin, s.deleteUnusedModules},
		{"DELETE /v1/modules/{digest}", admin, s.deleteModule},
		{"GET /v1/hooks", admin, s.listHooks},
		{"GET /v1/hooks/{name}", admin, s.getHook},
		{"PUT /v1/hooks/{name}", admin, s.putHook},
		{"DELETE /v1/hooks/{name}", admin, s.deleteHook},
		{"GET /v1/hooks/{name}/versions", admin, s.listVersions},
		{"DELETE /v1/hooks/{name}/versions", admin, s.deleteVersions},
		{"POST /v1/hooks/{name}/rollback", admin, s.rollBack},
		{replayRoute, admin, s.replayCandidate},
		{"GET /v1/audit", adminOrOperator, s.listAudit},
		{"GET /v1/secrets", admin, s.listSecrets},
		{"PUT /v1/secrets/{name}", admin, s.putSecret},
		{"DELETE /v1/secrets/{name}", admin, s.deleteSecret},
		{"GET /v1/decisions", admin, s.listDecisions},
		{"GET /v1/summary", admin, s.getSummary},
		{"GET /v1/decisions/{id}", admin, s.getDecision},
		{tryRoute, admin, s.tryEvent},
		{"GET /v1/approvals", admin, s.listApprovals},
		{"GET /v1/decisions/{id}/approval", admin, s.getApproval},
		{"POST /v1/decisions/{id}/allow", admin, s.answerRoute(abi.Allow)},
		{"POST /v1/decisions/{id}/deny", admin, s.answerRoute(abi.Block)},
		{"GET /v1/usage", admin, s.getUsage},
		{"GET /v1/usage/daily", adminOrOperator, s.getDailyUsage},
		{"GET /v1/outbox", adminOrOperator, s.outboxRoute(Outbox.Queues)},
		{"GET /v1/outbox/events", adminOrOperator, s.outboxRoute(Outbox.Events)},
		{"DELETE /v1/outbox/events", adminOrOperator, s.outboxRoute(Outbox.Discard)},
		{"POST /v1/outbox/requeue", adminOrOperator, s.outboxRoute(Outbox.Requeue)},
		{"GET /v1/tenants", operator, s.listTenants},
		{"GET /v1/tenants/{name}", operator, s.getTenant},
		{"PUT /v1/tenants/{name}", operator, s.putTenant},
		{"DELETE /v1/tenants/{name}", operator, s.deleteTenant},
		{"POST /v1/tenants/{name}/tokens", operator, s.postToken},
		{"DELETE /v1/tenants/{name}/tokens/{id}", operator, s.deleteToken},
		{"GET /metrics", []TokenKind{metricsToken, operatorToken}, s.metrics.serve},
		{"GET /healthz", nil, func(r *request) error { return r.reply(http.StatusOK, object{"status": "ok"}) }},
		{"GET /readyz", nil, s.ready},
		{"GET /openapi.json", nil, func(r *request) error { return r.reply(http.StatusOK, json.RawMessage(openAPI)) }},
	}
}

// eventRoutes take an events token. Those that judge answer every failure with a block, in the caller's dialect.
func (s *Server) eventRoutes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"POST /v1/events": s.postEvent, "POST /v1/hosts/{host}": s.postHostEvent,
		"POST /v1/reports": s.fromMachine(s.postReports), "POST /v1/reports/answer": s.fromMachine(s.postQuestion),
	}
}

func (s *Server) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	add := func(pattern string, handler http.HandlerFunc) {
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
		mux.HandleFunc(pattern, handler)
	}
	for pattern, handler := range s.eventRoutes() {
		add(pattern, handler)
	}
	for _, route := range s.routes() {
		add(route.pattern, s.handler(route))
	}
	pages := s.newConsole()
	mux.Handle(consoleRoot, pages)
	mux.Handle(consoleRoot+"/", pages)
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			s.writeError(w, refuse(http.StatusMethodNotAllowed, "this path takes only %s", strings.Join(allowed, ", ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		s.writeError(w, notFound("there is no such path: GET /openapi.json lists them"))
	})
	return mux
}

func (s *Server) handler(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { s.writeError(w, s.serve(&route, w, r)) }
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// maxRequests bounds a tenant's requests in progress, other than events.
const maxRequests = 32

func (s *Server) serve(route *route, w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), changeTime)
	defer cancel()
	req := &request{server: s, Request: r, w: w, ctx: ctx}
	if route.kinds == nil {
		return route.handle(req)
	}
	who, err := s.authenticate(r, 0)
	req.tenant, req.token = who.tenant, who.token
	if route.changes() {
		req.attempt = newAPIAttempt(r, who)
		req.ctx = context.WithValue(ctx, attemptKey{}, req.attempt)
	}
	if err == nil {
		err = req.serveAs(who, route)
	}
	if req.attempt != nil {
		s.finishAttempt(req, err)
	}
	return err
}

func (r *request) serveAs(who caller, route *route) error {
	if !who.mayCall(route) {
		return forbidden("this needs a token of the kind %s, and yours is of the kind %s", route.kinds[0], who.kind)
	}
	if t := r.tenant; t != nil {
		defer r.releaseBody()
		inProgress := t.requests.Add(1)
		defer t.requests.Add(-1)
		if inProgress > maxRequests {
			return tooMany(0, "this tenant has %d requests in progress: wait for one", maxRequests)
		}
		if err := t.pace(r.ctx, queryWork); err != nil {
			return err
		}
	}
	return route.handle(r)
}

func (s *Server) ready(r *request) error {
	if s.draining.Load() {
		return unavailable("the server is shutting down")
	}
	if err := s.sync(r.ctx, maxStale); err != nil {
		return err
	}
	if err := s.writable(r.ctx); err != nil {
		return err
	}
	if s.store.KeyHealth().Missing {
		return errNoKey
	}
	return r.reply(http.StatusOK, object{"status": "ready"})
}

// object is a JSON object on its way out.
type object = map[string]any

func (r *request) reply(status int, value any) error {
	writeJSON(r.w, status, value)
	return nil
}

func (r *request) noContent(err error) error {
	if err == nil {
		r.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

var (
	buffers  = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	jsonType = []string{"application/json"}
)

func writeJSON(w http.ResponseWriter, status int, value any) {
	buffer := buffers.Get().(*bytes.Buffer)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		status = http.StatusInternalServerError
		buffer.WriteString(`{"decision":"block","error":"the answer cannot be written as JSON"}` + "\n")
	}
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_, _ = w.Write(buffer.Bytes()) // the caller has gone
	buffer.Reset()
	if buffer.Cap() <= maxJSON {
		buffers.Put(buffer)
	}
}

func (s *Server) writeError(w http.ResponseWriter, err error) {
	if err != nil {
		refusal := s.startRefusal(w, err)
		writeJSON(w, refusal.Status, object{"error": refusal.Message})
	}
}

// refusalDelay keeps a caller that ignores Retry-After, or has no token, from taking a processor
// for its refusals.
const refusalDelay = 10 * time.Millisecond

// startRefusal sets the headers that go with a refusal, and counts it.
func (s *Server) startRefusal(w http.ResponseWriter, err error) *Refusal {
	refusal := s.refusalFor(err)
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if refusal.RetryAfter > 0 || refusal.Status == http.StatusUnauthorized {
		time.Sleep(refusalDelay)
	}
	s.metrics.refusals.WithLabelValues(strconv.Itoa(refusal.Status)).Inc()
	return refusal
}
