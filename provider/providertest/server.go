// Package providertest is a model server on loopback, for tests. It speaks both the Messages API
// and chat completions, and plays the replies that it is given.
package providertest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Reply is the answer to one request.
type Reply struct {
	Reasoning, Text string
	Calls           []Call

	// Status, Header and Body answer with exactly these instead, if Status or Body is set.
	Status int
	Header http.Header
	Body   string

	// Cut breaks the connection, and Stall leaves it silent, before the reply's end.
	Cut, Stall bool
}

// Call is a tool call. Input is its arguments, which need not be valid.
type Call struct{ Name, Input string }

// Request is what the server was sent.
type Request struct {
	Path   string
	Header http.Header
	Body   string
}

// The usage that every reply reports.
const InputTokens, OutputTokens = 10, 5

// Server plays its replies in order, and then the last one for ever.
type Server struct {
	URL string

	mu       sync.Mutex
	replies  []Reply
	requests []Request
}

// New starts a server, which stops with the test. It needs at least one reply.
func New(t testing.TB, replies ...Reply) *Server {
	s := &Server{replies: replies}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Environ returns the variables that point anthropic/NAME and openai/NAME at the server.
func (s *Server) Environ() []string {
	return []string{"ANTHROPIC_BASE_URL=" + s.URL, "OPENAI_BASE_URL=" + s.URL + "/v1"}
}

// Requests returns the requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	number := len(s.requests)
	s.requests = append(s.requests, Request{r.URL.Path, r.Header, string(body)})
	reply := s.replies[min(number, len(s.replies)-1)]
	s.mu.Unlock()

	maps.Copy(w.Header(), reply.Header)
	events := []string{reply.Body}
	if reply.Status == 0 && reply.Body == "" {
		w.Header().Set("Content-Type", "text/event-stream")
		events = chatEvents(reply, number)
		if strings.HasSuffix(r.URL.Path, "/messages") {
			events = messageEvents(reply, number)
		}
		if reply.Cut || reply.Stall {
			events = events[:len(events)-endEvents]
		}
	}
	w.WriteHeader(cmp.Or(reply.Status, http.StatusOK))
	for _, event := range events {
		_, _ = io.WriteString(w, event)
		_ = http.NewResponseController(w).Flush()
	}
	if reply.Stall {
		<-r.Context().Done()
	}
	if reply.Cut {
		panic(http.ErrAbortHandler)
	}
}

// endEvents is how many of a stream's last events say that it is whole.
const endEvents = 3

type object = map[string]any

func messageEvents(reply Reply, number int) (events []string) {
	add := func(name string, fields object) {
		fields["type"] = name
		events = append(events, "event: "+name+"\n"+data(fields))
	}
	index := 0
	block := func(start object, deltaType, field, text string, last ...object) {
		add("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range halves(text) {
			add("content_block_delta", object{"index": index, "delta": object{"type": deltaType, field: piece}})
		}
		for _, delta := range last {
			add("content_block_delta", object{"index": index, "delta": delta})
		}
		add("content_block_stop", object{"index": index})
		index++
	}
	add("message_start", object{"message": object{"role": "assistant", "content": []any{}, "usage": object{"input_tokens": InputTokens, "output_tokens": 1}}})
	if reply.Reasoning != "" {
		block(object{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", reply.Reasoning, object{"type": "signature_delta", "signature": "signed"})
	}
	if reply.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	stop := "end_turn"
	for i, call := range reply.Calls {
		stop = "tool_use"
		start := object{"type": "tool_use", "id": fmt.Sprintf("toolu_%d_%d", number, i), "name": call.Name, "input": object{}}
		block(start, "input_json_delta", "partial_json", call.Input)
	}
	add("ping", object{})
	add("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
	add("message_stop", object{})
	return events
}

func chatEvents(reply Reply, number int) (events []string) {
	add := func(delta object, finish any) {
		events = append(events, data(object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}))
	}
	for _, piece := range halves(reply.Reasoning) {
		add(object{"reasoning_content": piece}, nil)
	}
	for _, piece := range halves(reply.Text) {
		add(object{"content": piece}, nil)
	}
	stop := "stop"
	for i, call := range reply.Calls {
		stop = "tool_calls"
		add(object{"tool_calls": []object{{"index": i, "id": fmt.Sprintf("call_%d_%d", number, i), "type": "function", "function": object{"name": call.Name}}}}, nil)
		for _, piece := range halves(call.Input) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
	}
	add(object{}, stop)
	usage := object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens}
	return append(events, data(object{"choices": []any{}, "usage": usage}), "data: [DONE]\n\n")
}

func data(fields object) string {
	encoded, _ := json.Marshal(fields)
	return "data: " + string(encoded) + "\n\n"
}

func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
