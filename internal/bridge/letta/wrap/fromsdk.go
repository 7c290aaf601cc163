package wrap

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonl"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// readSDK queues prompts for their turns, and passes the rest on at once.
func (r *relay) readSDK() {
	prompted := false
	err := jsonl.ReadLines(os.Stdin, func(line []byte, whole bool) {
		kind := gjson.GetBytes(line, "type").Str
		switch err := checkLine(line, whole); {
		case kind == "user" && (err == nil || !whole || json.Valid(line)):
			prompted = true
			r.queuePrompt(line, err)
		case err != nil:
			r.Emit(headless.Problem{Err: fmt.Errorf("a line of the input was skipped: %w", err)})
		default:
			r.forward(kind, line)
		}
	})
	if err != nil {
		r.Emit(headless.Problem{Err: fmt.Errorf("cannot read the input: %w", err)})
	}
	close(r.inputEnded)
	// The CLI's input stays open for the prompts that wait, and for what Stop hooks may add.
	r.queue.Close()
	r.requests.close(r.child.Writer)
	if !prompted && !isClosed(r.ready) {
		_ = r.child.stdin.Close()
	}
}

// checkLine refuses what the CLI might read as a prompt that hooks have not seen.
func checkLine(line []byte, whole bool) error {
	switch {
	case !whole:
		return fmt.Errorf("it is over the limit of %d MiB", jsonl.MaxLine>>20)
	case !json.Valid(line):
		return errors.New("it is not valid JSON: send one JSON object a line")
	}
	message := gjson.ParseBytes(line)
	objects := []gjson.Result{message}
	if message.Get("type").Str == "user" {
		objects = append(append(objects, message.Get("message")), message.Get("message.content").Array()...)
	}
	for _, object := range objects {
		if !object.IsObject() {
			continue
		}
		if _, err := jsonscan.Members([]byte(object.Raw)); err != nil {
			return err
		}
	}
	return nil
}

// oneLine rewrites, without changing the JSON, the characters at which Node also ends a line.
func oneLine(line []byte) []byte {
	if !bytes.ContainsAny(line, "\r\u2028\u2029") {
		return line
	}
	return []byte(strings.NewReplacer("\r", " ", "\u2028", `\u2028`, "\u2029", `\u2029`).Replace(string(line)))
}

func (r *relay) queuePrompt(line []byte, problem error) {
	content := gjson.GetBytes(line, "message.content")
	// Parts that we do not know are the CLI's to judge.
	text, _, _ := wire.ParseContent(content)
	if problem == nil && strings.TrimSpace(text) == "" &&
		(!content.IsArray() || !content.Get(`#(type!="text")`).Exists()) {
		problem = errors.New("it is empty: put the text in message.content") // the CLI might never answer it
	}
	if problem != nil {
		r.queue.Refuse(fmt.Errorf("the prompt was not sent: %w", problem))
		return
	}
	r.queue.Push(headless.Prompt{Text: text, Raw: line})
}

func (r *relay) forward(kind string, line []byte) {
	r.sending.Lock()
	defer r.sending.Unlock()
	if kind == "control_request" && gjson.GetBytes(line, "request.subtype").Str == "interrupt" {
		r.queue.Interrupt(false)
	}
	if kind == "control_response" {
		r.requests.answered(gjson.GetBytes(line, "response.request_id").String())
	}
	r.child.Line(oneLine(line))
}

// requests are the CLI's questions to the SDK. Once the SDK's input has ended they are refused,
// or the CLI would wait for ever on an input that we hold open.
type requests struct {
	mu       sync.Mutex
	refusals map[string]wire.Object
	closed   bool
}

func (q *requests) asked(message gjson.Result, child *wire.Writer) {
	const why = "the SDK has closed its end"
	id := message.Get("request_id").String()
	response := wire.Object{"request_id": id, "subtype": "error", "error": why}
	switch message.Get("request.subtype").Str {
	case "can_use_tool":
		response = wire.Object{
			"request_id": id, "subtype": "success", "response": wire.Object{"behavior": "deny", "message": why},
		}
	case "execute_external_tool":
		response = wire.Object{
			"request_id": id, "subtype": "external_tool_result",
			"tool_call_id": message.Get("request.tool_call_id").Str,
			"content":      []wire.Object{{"type": "text", "text": why}}, "is_error": true,
		}
	}
	refusal := wire.Object{"type": "control_response", "response": response}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		go child.JSON(refusal) // the CLI may not read until its output has been read
		return
	}
	if q.refusals == nil {
		q.refusals = map[string]wire.Object{}
	}
	q.refusals[id] = refusal
}

func (q *requests) answered(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.refusals, id)
}

func (q *requests) close(child *wire.Writer) {
	q.mu.Lock()
	refusals := q.refusals
	q.refusals, q.closed = nil, true
	q.mu.Unlock()
	for _, refusal := range refusals {
		child.JSON(refusal)
	}
}
