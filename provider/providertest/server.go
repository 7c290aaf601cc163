// Package providertest is a strict model server on loopback, for tests. It speaks the Messages API,
// the Responses API and chat completions, and plays the replies that it is given. It signs its
// reasoning, and rejects what the real server of the model that a request names would reject.
package providertest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Dialect is one kind of server.
type Dialect struct {
	Name string
	// Model is a spec for provider.Open that brings out the dialect.
	Model string
}

const routedModel = "anthropic/claude-sonnet-5.6"

// Dialects lists every kind of server that a [Server] can be.
var Dialects = []Dialect{
	{"anthropic", "anthropic/claude-sonnet-5-6"},
	{"responses", "openai/gpt-6.2-sol"},
	{"chat", "openai/local"},
	{"gemini", "openai/gemini-3.1-pro-preview"},
	{"openrouter", "openai/" + routedModel},
	{"deepseek", "openai/deepseek-v4-pro"},
	{"mistral", "openai/magistral-medium-latest"},
}

// Reply is the answer to one request.
type Reply struct {
	Reasoning, Text string
	Calls           []Call
	// Usage replaces the usual counts. Its input includes the cached tokens.
	Usage abi.Usage

	// Status, Header and Body answer with exactly these instead, if Status or Body is set.
	Status int
	Header http.Header
	Body   string

	// Cut breaks the connection, and Stall leaves it silent, before the reply's end.
	Cut, Stall bool
}

// Call is a tool call. Input is its arguments, which need not be valid. In the Responses API, a Name
// can be NAMESPACE.NAME.
type Call struct{ Name, Input string }

// Request is a call to a model.
type Request struct {
	Path   string
	Header http.Header
	Body   string

	// InputBytes is the size of the tools, the system prompt and the messages. CachedBytes is how
	// much of their start the real server could have had in its cache from earlier requests.
	InputBytes, CachedBytes int
	// Rejection is the rule that the request broke, if any. Such a request takes no reply.
	Rejection string
}

// The usage that a reply reports, unless it has its own or the server has a window.
const InputTokens, OutputTokens = 10, 5

const bytesPerToken = 4

// Server is a model server.
type Server struct {
	URL string

	answer func(Request) Reply

	mu       sync.Mutex
	window   int
	cache    cache
	requests []Request
	// seen is how many requests there were at the last call of Rejections.
	seen int
}

// New starts a server that plays its replies in order, and then the last one for ever. It needs
// at least one reply.
func New(t testing.TB, replies ...Reply) *Server {
	var mu sync.Mutex
	return NewFunc(t, func(Request) Reply {
		mu.Lock()
		defer mu.Unlock()
		reply := replies[0]
		if len(replies) > 1 {
			replies = replies[1:]
		}
		return reply
	})
}

// NewFunc starts a server that asks answer for each reply, on the request's goroutine. The server
// stops with the test, and fails it for any rejection that [Server.Rejections] has not returned.
func NewFunc(t testing.TB, answer func(Request) Reply) *Server {
	s := &Server{answer: answer, cache: cache{}}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		for _, rejection := range rejections(s.requests[s.seen:]) {
			t.Errorf("the model server rejected a request: %s", rejection)
		}
	})
	s.URL = server.URL
	return s
}

// Environ returns the variables that point anthropic/NAME and openai/NAME at the server.
func (s *Server) Environ() []string {
	return []string{"ANTHROPIC_BASE_URL=" + s.URL, "OPENAI_BASE_URL=" + s.URL + "/v1"}
}

// SetWindow gives every model a window. The server tells it when asked, rejects longer requests,
// and reports usage at four bytes a token.
func (s *Server) SetWindow(tokens int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window = tokens
}

// Requests returns the calls to a model so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Rejections returns why requests were rejected so far, and takes those for expected.
func (s *Server) Rejections() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = len(s.requests)
	return rejections(s.requests)
}

func rejections(requests []Request) (reasons []string) {
	for _, request := range requests {
		if request.Rejection != "" {
			reasons = append(reasons, request.Rejection)
		}
	}
	return reasons
}

// api is one wire format.
type api struct {
	// read parses a request, and checks the rules of this API.
	read func(body gjson.Result) (*input, error)
	// write returns a reply's events, and the same reply for a client that does not stream.
	write func(in *input, reply Reply) (events []string, whole object)
}

var apis = map[string]api{
	"messages":    {readMessages, writeMessages},
	"completions": {readChat, writeChat},
	"responses":   {readResponses, writeResponses},
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has gone, which is no fault in its request
	}
	api, ok := apis[path.Base(r.URL.Path)]
	if !ok || r.Method != http.MethodPost {
		s.describe(w, r.URL.Path, len(body))
		return
	}
	request := Request{Path: r.URL.Path, Header: r.Header, Body: string(body)}
	in, err := s.admit(api, &request)
	if err != nil {
		refuse(w, err)
		return
	}
	reply := s.answer(request)
	reply.Usage = cmp.Or(reply.Usage, in.usage(request, reply))

	maps.Copy(w.Header(), reply.Header)
	if reply.Status != 0 || reply.Body != "" {
		w.WriteHeader(cmp.Or(reply.Status, http.StatusOK))
		flush(w, reply.Body)
	} else {
		in.play(w, api, reply)
	}
	if reply.Stall {
		<-r.Context().Done()
	}
	if reply.Cut {
		panic(http.ErrAbortHandler)
	}
}

// admit checks a request, measures it and records it.
func (s *Server) admit(api api, request *Request) (*input, error) {
	in, err := api.read(gjson.Parse(request.Body))
	if !gjson.Valid(request.Body) {
		err = errors.New("the body is not JSON")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	in.number, in.window = len(s.requests), s.window
	request.InputBytes = in.size()
	err = cmp.Or(err, in.check())
	if err != nil {
		request.Rejection = err.Error()
	} else {
		request.CachedBytes = s.cache.use(in)
	}
	s.requests = append(s.requests, *request)
	return in, err
}

// describe answers what is not a call to a model.
func (s *Server) describe(w http.ResponseWriter, urlPath string, size int) {
	s.mu.Lock()
	window := s.window
	s.mu.Unlock()
	switch {
	case urlPath == "/v1/messages/count_tokens":
		send(w, http.StatusOK, object{"input_tokens": size / bytesPerToken})
	case urlPath == "/v1/models":
		routed := object{
			"id": routedModel, "context_length": cmp.Or(window, largeWindow),
			"pricing": object{"prompt": "0.000002", "completion": "0.00001"},
		}
		send(w, http.StatusOK, object{"object": "list", "data": []object{routed}})
	case window > 0 && strings.HasPrefix(urlPath, "/v1/models/"):
		send(w, http.StatusOK, object{"type": "model", "id": path.Base(urlPath), "max_input_tokens": window})
	case window > 0 && urlPath == "/props":
		send(w, http.StatusOK, object{"default_generation_settings": object{"n_ctx": window}})
	default:
		send(w, http.StatusNotFound, object{"error": object{"type": "not_found_error", "message": "Not found"}})
	}
}

// rejection is a broken rule with a status or a code of its own.
type rejection struct {
	status        int
	code, message string
}

func (r rejection) Error() string { return r.message }

func refuse(w http.ResponseWriter, err error) {
	detail := object{"type": "invalid_request_error", "message": err.Error()}
	special, _ := errors.AsType[rejection](err)
	if special.code != "" {
		detail["code"] = special.code
	}
	send(w, cmp.Or(special.status, http.StatusBadRequest), object{"type": "error", "error": detail})
}

type object = map[string]any

func send(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func data(fields object) string {
	encoded, _ := json.Marshal(fields)
	return "data: " + string(encoded) + "\n\n"
}

func event(name string, fields object) string {
	fields["type"] = name
	return "event: " + name + "\n" + data(fields)
}

// halves splits text as a stream would. Empty text has no pieces.
func halves(text string) []string {
	if text == "" {
		return nil
	}
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
