// Package servetest drives agent serve, for tests and benchmarks.
package servetest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/proc"
)

// Process is a running server.
type Process struct {
	*exec.Cmd
	URL string

	mu     sync.Mutex
	log    proc.Bounded
	logged chan struct{}
}

// Start runs cmd, an agent serve, and returns once it listens.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Cmd: cmd, log: proc.Bounded{Limit: 64 << 10}, logged: make(chan struct{})}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.TeeReader(stderr, p))
	for listening := regexp.MustCompile(`msg=listening url=(\S+)`); p.URL == ""; {
		line, err := reader.ReadString('\n')
		if err != nil {
			return nil, fmt.Errorf("the server ended (%w): %s", cmd.Wait(), p.Log())
		} else if match := listening.FindStringSubmatch(line); match != nil {
			p.URL = match[1]
		}
	}
	go func() {
		defer close(p.logged)
		_, _ = io.Copy(io.Discard, reader)
	}()
	return p, nil
}

func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(text)
}

// Log returns the start and the end of what the server has logged.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// Stop drains the server, and returns an error unless it then exits with 0.
func (p *Process) Stop() error { return p.end(syscall.SIGTERM) }

// Kill ends the server at once, if it has not ended.
func (p *Process) Kill() { _ = p.end(os.Kill) }

func (p *Process) end(signal os.Signal) error {
	err := p.Process.Signal(signal)
	<-p.logged
	return errors.Join(err, p.Wait())
}

// Client holds one token for one server.
type Client struct {
	URL, Token string
	// HTTP may be nil.
	HTTP *http.Client
}

var shared = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// Reply is a server's answer. Status is zero if there was none, and Body then says why.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get returns the text at a gjson path in the body.
func (r Reply) Get(path string) string { return gjson.Get(r.Body, path).String() }

// Expect returns an error unless the status is one of statuses.
func (r Reply) Expect(statuses ...int) error {
	if slices.Contains(statuses, r.Status) {
		return nil
	}
	return fmt.Errorf("the server answered %d, not %v: %.1000s", r.Status, statuses, r.Body)
}

// Do makes a request. A body that is neither text, bytes nor a reader is sent as JSON.
func (c Client) Do(ctx context.Context, method, path string, body any) Reply {
	reply, err := c.do(ctx, method, path, body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	return reply
}

func (c Client) do(ctx context.Context, method, path string, body any) (Reply, error) {
	var content io.Reader
	switch body := body.(type) {
	case nil:
	case io.Reader:
		content = body
	case string:
		content = bytes.NewBufferString(body)
	case []byte:
		content = bytes.NewReader(body)
	default:
		data, err := json.Marshal(body)
		if err != nil {
			return Reply{}, err
		}
		content = bytes.NewReader(data)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, content)
	if err != nil {
		return Reply{}, err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if c.HTTP == nil {
		c.HTTP = shared
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return Reply{}, err
	}
	data, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(data)}, errors.Join(err, response.Body.Close())
}

// Object is a JSON object.
type Object = map[string]any

// AddTenant is for the operator's client. It returns a client with the new tenant's admin token.
func (c Client) AddTenant(ctx context.Context, name string, ceiling Object) (Client, error) {
	reply := c.Do(ctx, http.MethodPut, "/v1/tenants/"+name, Object{"ceiling": ceiling})
	c.Token = reply.Get("token")
	return c, reply.Expect(http.StatusCreated)
}

// Install uploads a module and puts a hook that runs it, on PreToolUse unless entry says otherwise.
func (c Client) Install(ctx context.Context, name string, wasm []byte, entry Object) error {
	upload := c.Do(ctx, http.MethodPost, "/v1/modules", wasm)
	if err := upload.Expect(http.StatusOK); err != nil {
		return err
	}
	return c.Put(ctx, name, upload.Get("digest"), entry).Expect(http.StatusOK)
}

// Put puts a hook that runs module, on PreToolUse unless entry says otherwise.
func (c Client) Put(ctx context.Context, name, module string, entry Object) Reply {
	whole := Object{"module": module, "events": []string{"PreToolUse"}}
	maps.Copy(whole, entry)
	return c.Do(ctx, http.MethodPut, "/v1/hooks/"+name, whole)
}

// Send posts an event.
func (c Client) Send(ctx context.Context, event any) Reply {
	return c.Do(ctx, http.MethodPost, "/v1/events", event)
}

// Bash returns the event for a shell command that is about to run.
func Bash(command string) Object {
	return Object{
		"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/p", "tool_name": "Bash",
		"tool_input": Object{"command": command},
	}
}
