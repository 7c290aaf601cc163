package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonl"
)

// ErrClosed says that the SDK can no longer answer.
var ErrClosed = errors.New("the SDK has closed its end")

// Handler answers the SDK's control requests with a payload or an error. It runs on the reader's
// goroutine, so it takes effect before the next line and must not wait for the SDK.
type Handler func(subtype string, request gjson.Result) (Object, error)

// Later is what a [Handler] returns in place of an error when its answer takes time. It runs on a
// goroutine of its own.
type Later func() (Object, error)

func (Later) Error() string { return "the answer comes later" }

// UnknownSubtype is a [Handler]'s refusal, in the words that Letta's SDK looks for.
func UnknownSubtype(subtype string) error {
	return fmt.Errorf("Unknown control request subtype: %.100s", subtype) //nolint:staticcheck // the SDK's words
}

// Conn is a conversation with an SDK.
type Conn struct {
	*Writer
	Queue *headless.Queue
	// Withdraws makes an abandoned request send control_cancel_request.
	Withdraws bool

	spoke, closed chan struct{}
	pending       sync.Map // request id to chan gjson.Result
}

// NewConn returns a connection that writes to out.
func NewConn(out *Writer) *Conn {
	return &Conn{Writer: out, Queue: headless.NewQueue(), spoke: make(chan struct{}), closed: make(chan struct{})}
}

// Spoke is closed once the SDK's first prompt or request has been dealt with, or its input has
// ended.
func (c *Conn) Spoke() <-chan struct{} { return c.spoke }

// Read serves input until it ends, and then closes the queue. Bad lines go to output.
func (c *Conn) Read(input io.Reader, handle Handler, output headless.Output) {
	spoke := sync.OnceFunc(func() { close(c.spoke) })
	number := 0
	err := jsonl.ReadLines(input, func(line []byte, whole bool) {
		number++
		var err error
		if !whole {
			err = c.refuseLong(line, number)
		} else if cause := c.route(line, handle); cause != nil {
			err = fmt.Errorf("message %d of the input was skipped: %w", number, cause)
		}
		if err != nil {
			output.Emit(headless.Problem{Err: err})
		} else {
			spoke()
		}
	})
	if err != nil {
		output.Emit(headless.Problem{Err: fmt.Errorf("cannot read the input: %w", err)})
	}
	close(c.closed)
	c.Queue.Close()
	spoke()
}

func (c *Conn) route(line []byte, handle Handler) error {
	if !json.Valid(line) {
		// The line is not quoted: it may be a prompt that a hook would have blocked.
		return errors.New("it is not valid JSON: send one JSON object a line, in UTF-8")
	}
	switch kind := gjson.GetBytes(line, "type").Str; kind {
	case "user":
		if prompt, err := ParsePrompt(line); err != nil {
			c.Queue.Refuse(err)
		} else {
			prompt.Raw = nil
			c.Queue.Push(prompt)
		}
	case "control_request":
		request := gjson.GetBytes(line, "request")
		payload, err := handle(request.Get("subtype").Str, request)
		id := gjson.GetBytes(line, "request_id")
		if later, ok := errors.AsType[Later](err); ok {
			go func() {
				payload, err := later()
				c.respond(id, payload, err)
			}()
		} else {
			c.respond(id, payload, err)
		}
	case "control_response":
		response := gjson.GetBytes(line, "response")
		c.deliver(response.Get("request_id").String(), response)
	case "control_cancel_request", "keep_alive":
	default:
		return fmt.Errorf("its type is %.40q: send user, control_request or control_response", kind)
	}
	return nil
}

// refuseLong makes sure that whoever waits on an oversized line hears of it. Its type and its id
// may lie beyond the start, which is all that is left of it.
func (c *Conn) refuseLong(start []byte, number int) error {
	err := fmt.Errorf("message %d of the input was skipped: it is over the limit of %d MiB", number, jsonl.MaxLine>>20)
	message := gjson.ParseBytes(start)
	switch kind := message.Get("type").Str; {
	case kind == "user" || kind == "" && message.Get("message").Exists():
		c.Queue.Refuse(err)
		return nil
	case message.Get("request_id").Exists():
		c.respond(message.Get("request_id"), nil, err)
	case message.Get("response").Exists():
		failure, _ := json.Marshal(Object{"subtype": "error", "error": err.Error()})
		for id := range c.pending.Range {
			if named := message.Get("response.request_id"); !named.Exists() || named.Str == id {
				c.deliver(id.(string), gjson.ParseBytes(failure))
			}
		}
	}
	return err
}

func (c *Conn) respond(id gjson.Result, payload Object, err error) {
	echo := json.RawMessage(id.Raw)
	if !json.Valid(echo) {
		echo = nil
	}
	response := Object{"subtype": "success", "request_id": echo, "response": payload}
	if err != nil {
		response = Object{"subtype": "error", "request_id": echo, "error": err.Error()}
	} else if payload == nil {
		response["response"] = Object{}
	}
	c.JSON(Object{"type": "control_response", "response": response})
}

// deliver drops an answer that nobody waits for, such as one that an interrupt overtook.
func (c *Conn) deliver(id string, response gjson.Result) {
	if waiter, ok := c.pending.LoadAndDelete(id); ok {
		waiter.(chan gjson.Result) <- response
	}
}

// Tell sends a control request whose answer does not matter.
func (c *Conn) Tell(request Object) { c.send(uuid.NewString(), request) }

func (c *Conn) send(id string, request Object) {
	c.JSON(Object{"type": "control_request", "request_id": id, "request": request})
}

// Ask sends a control request, and returns the "response" object of the SDK's answer.
func (c *Conn) Ask(ctx context.Context, request Object) (gjson.Result, error) {
	select {
	case <-c.closed:
		return gjson.Result{}, ErrClosed
	default:
	}
	id, answer := uuid.NewString(), make(chan gjson.Result, 1)
	c.pending.Store(id, answer)
	defer c.pending.Delete(id)
	c.send(id, request)

	var response gjson.Result
	select {
	case response = <-answer:
	case <-c.closed:
		if len(answer) == 0 {
			return response, ErrClosed
		}
		response = <-answer
	case <-ctx.Done():
		if c.Withdraws {
			c.JSON(Object{"type": "control_cancel_request", "request_id": id})
		}
		return response, ctx.Err()
	}
	if response.Get("subtype").Str == "error" {
		return response, errors.New(cmp.Or(response.Get("error").String(), "the SDK answered with an error"))
	}
	return response, nil
}
