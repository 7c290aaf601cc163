// Package client talks to the resident process. It imports nothing that package os does not, so
// that it can run before the rest of the binary has initialised: no fmt, strings or net.
package client

import (
	"errors"
	"io"
	"os"
	"time"
)

// Kind is what a [Request] asks for.
type Kind byte

// The kinds of request.
const (
	Hook   Kind = 'h' // answer a host's payload
	Adopt  Kind = 'a' // deliver the events that wait for a configuration's observers
	Status Kind = '?'
	Stop   Kind = 'x'
)

// Request is one caller's invocation. Both ends are the same binary, so the format has no version.
type Request struct {
	Kind Kind
	// Start is when the caller started, from which its deadline counts.
	Start time.Time
	// Dir, Args and Env are the caller's working directory, flags and environment.
	Dir       string
	Args, Env []string
	Payload   []byte
	// Parent is the process that started the caller.
	Parent int
}

// Reply is what the caller prints and exits with.
type Reply struct {
	Stdout, Stderr string
	Exit           int
}

// Print writes the reply to this process's streams, and returns its exit status.
func (r Reply) Print() int {
	if r.Stderr != "" {
		_, _ = os.Stderr.WriteString(r.Stderr)
	}
	if r.Stdout != "" {
		if _, err := os.Stdout.WriteString(r.Stdout); err != nil {
			// The lost reply may have been a refusal, and every host takes this status for one.
			_, _ = os.Stderr.WriteString("agent: cannot write the answer: " + err.Error() + "\n")
			return 2 // claudehook.BlockStatus, which this package cannot import
		}
	}
	return r.Exit
}

// The resident process sends any number of beats, and then a reply or a refusal to answer.
const (
	Beat     = '.'
	Declined = '!'
	replied  = '='
)

const (
	// BeatEvery is how often a resident process that is at work says so.
	BeatEvery = 500 * time.Millisecond
	// silence is how long a client waits for that before it takes the process for dead.
	silence = 3 * time.Second
	// maxMessage is above any payload and environment together.
	maxMessage = 128 << 20
)

var errMalformed = errors.New("malformed message")

// A message is a byte that says what it is, a length, and that many bytes of fields. A field is a
// length and that many bytes. Lengths and numbers take four bytes.
const headBytes = 5

func appendNumber(out []byte, n int) []byte {
	return append(out, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
}

func appendField[T string | []byte](out []byte, field T) []byte {
	return append(appendNumber(out, len(field)), field...)
}

func appendList(out []byte, list []string) []byte {
	out = appendNumber(out, len(list))
	for _, item := range list {
		out = appendField(out, item)
	}
	return out
}

// sealed fills in the head for which message has left room.
func sealed(kind byte, message []byte) []byte {
	appendNumber(append(message[:0], kind), len(message)-headBytes)
	return message
}

// Encode returns the request as it is sent.
func (r *Request) Encode() []byte {
	size := len(r.Dir) + len(r.Payload) + 512
	for _, entry := range r.Env {
		size += 4 + len(entry)
	}
	start, _ := r.Start.UTC().MarshalBinary()
	out := appendField(appendField(make([]byte, headBytes, size), start), r.Dir)
	out = appendField(appendList(appendList(out, r.Args), r.Env), r.Payload)
	return sealed(byte(r.Kind), appendNumber(out, r.Parent))
}

// Encode returns the reply as it is sent.
func (r Reply) Encode() []byte {
	return sealed(replied, appendField(appendField(appendNumber(make([]byte, headBytes), r.Exit), r.Stdout), r.Stderr))
}

// fields reads a message's body. After the first fault it gives zero values.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) take(n int) (taken []byte) {
	if n < 0 || n > len(f.rest) {
		f.rest, f.err = nil, errMalformed
		return nil
	}
	taken, f.rest = f.rest[:n], f.rest[n:]
	return taken
}

func (f *fields) number() (n int) {
	for i, b := range f.take(4) {
		n |= int(b) << (8 * i)
	}
	return n
}

func (f *fields) bytes() []byte { return f.take(f.number()) }

func (f *fields) list() (list []string) {
	for n := f.number(); n > 0 && f.err == nil; n-- {
		list = append(list, string(f.bytes()))
	}
	return list
}

func readBody(from io.Reader) *fields {
	head := fields{rest: make([]byte, 4)}
	if _, err := io.ReadFull(from, head.rest); err != nil {
		return &fields{err: err}
	}
	size := head.number()
	if size < 0 || size > maxMessage {
		return &fields{err: errMalformed}
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(from, body); err != nil {
		return &fields{err: err}
	}
	return &fields{rest: body}
}

// ReadRequest is the other end of [Request.Encode].
func ReadRequest(from io.Reader) (*Request, error) {
	var kind [1]byte
	if _, err := io.ReadFull(from, kind[:]); err != nil {
		return nil, err
	}
	f := readBody(from)
	r := &Request{Kind: Kind(kind[0])}
	if err := r.Start.UnmarshalBinary(f.bytes()); err != nil {
		return nil, errMalformed
	}
	r.Dir, r.Args, r.Env, r.Payload = string(f.bytes()), f.list(), f.list(), f.bytes()
	r.Parent = f.number()
	return r, f.err
}

// ErrDeclined says that the resident process leaves a request to its caller.
var ErrDeclined = errors.New("the resident process declined")

func readReply(from io.Reader) (Reply, error) {
	kind := make([]byte, 1)
	for {
		_, err := io.ReadFull(from, kind)
		switch {
		case err != nil:
			return Reply{}, err
		case kind[0] == replied:
			f := readBody(from)
			reply := Reply{Exit: f.number(), Stdout: string(f.bytes()), Stderr: string(f.bytes())}
			return reply, f.err
		case kind[0] != Beat:
			return Reply{}, ErrDeclined
		}
	}
}
