package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/lock"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
)

const (
	defaultStartTimeout = 30 * time.Second
	// defaultCallTimeout does not bound an SDK's own tools, which may wait for a person.
	defaultCallTimeout = 5 * time.Minute
)

// Options ties a set to its run.
type Options struct {
	Place
	// Configure is [loop.Agent.Configure].
	Configure func(func(*loop.Settings) error) error
	// Warn tells the person.
	Warn func(string)
	// Masker knows the run's secrets, and AddSecrets adds a server's to them.
	Masker     func() mask.Masker
	AddSecrets func(...string)
}

// Set is a run's servers. It is safe for concurrent use.
type Set struct {
	options                   Options
	startTimeout, callTimeout time.Duration
	ctx                       context.Context
	cancel                    context.CancelCauseFunc
	links                     sync.WaitGroup

	mu      sync.Mutex
	servers []*server
	// restrictions say why a server may not start, or return nil.
	restrictions []func(*Config) error
	// news is what the model has yet to be told.
	news []string

	// publishing guards published, which is what the agent's settings have from this set.
	publishing sync.Mutex
	published  offer
}

// NewSet returns a set without servers. The caller closes it.
func NewSet(options Options) *Set {
	s := &Set{options: options}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.startTimeout = cmp.Or(s.limit("MCP_TIMEOUT"), defaultStartTimeout)
	s.callTimeout = s.limit("MCP_TOOL_TIMEOUT")
	return s
}

func (s *Set) limit(variable string) time.Duration {
	text := strings.TrimSpace(s.options.Getenv(variable))
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil && text != "" {
		s.options.Warn(variable + " is ignored: give a number of milliseconds")
		return 0
	}
	return milliseconds(float64(n))
}

// Parse reads an SDK's object of entries by name.
func (s *Set) Parse(servers gjson.Result) ([]Config, error) {
	return s.options.Parse([]byte(servers.Raw))
}

// Add adds servers, in place of those with the same names. [Set.Settle] starts them.
func (s *Set) Add(configs ...Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range configs {
		s.add(c)
	}
}

func (s *Set) add(c Config) *server {
	s.remove(c.Name)
	added := &server{
		Config: c, set: s, secrets: c.masker(), busy: lock.New(), state: pending, replaceable: c.InProcess(),
	}
	if c.written.Disabled {
		added.state = disabled
	}
	for _, restriction := range s.restrictions {
		added.Err = cmp.Or(restriction(&added.Config), added.Err)
	}
	s.servers = append(s.servers, added)
	return added
}

func (s *Set) find(name string) *server {
	i := slices.IndexFunc(s.servers, func(server *server) bool { return server.Name == name })
	if i < 0 {
		return nil
	}
	return s.servers[i]
}

func (s *Set) remove(name string) {
	if old := s.find(name); old != nil {
		old.enter(disabled)
		s.servers = slices.DeleteFunc(s.servers, func(server *server) bool { return server == old })
	}
}

// enter ends the server's link and changes its state. The caller holds the set's mutex.
func (s *server) enter(state string) {
	s.state, s.failure = state, nil
	if s.link != nil {
		s.link.fail(errClosed)
	}
}

// Settle starts the servers that wait, side by side, looks at the changes that others have announced,
// and gives the agent the tools. If ctx ends first, the starts go on without it.
func (s *Set) Settle(ctx context.Context) {
	var waiting sync.WaitGroup
	s.mu.Lock()
	for _, server := range s.servers {
		if server.state == pending && server.isLeftOut() {
			server.leaveOut()
		} else if server.state == pending || server.state == connected && server.stale.Load() {
			waiting.Go(server.settle)
		}
	}
	s.mu.Unlock()
	done := make(chan struct{})
	go func() {
		waiting.Wait()
		close(done)
	}()
	select {
	case <-done:
		s.publish(false)
	case <-ctx.Done():
	}
}

func (s *server) leaveOut() {
	s.state, s.failure = failed, s.Err
	if !errors.Is(s.Err, errDisabled) {
		s.set.options.Warn(fmt.Sprintf("%s is not started, because %v", s.about(), s.Err))
	}
}

// BeforeStep is [loop.Settings.BeforeStep].
func (s *Set) BeforeStep(ctx context.Context) string {
	s.Settle(ctx)
	s.publish(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	news := strings.Join(s.news, "\n")
	s.news = nil
	return news
}

// tell keeps text, as a sentence, for the model's next step. The caller holds the mutex.
func (s *Set) tell(text string) { s.news = append(s.news, strings.ToUpper(text[:1])+text[1:]) }

// Replace makes configs the servers that an SDK manages while it runs: they stand in for those of an
// earlier call, and for all in its own process. A server whose entry is as before goes on.
func (s *Set) Replace(configs []Config) (added, removed []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	added, removed = []string{}, []string{}
	for _, old := range slices.Clone(s.servers) {
		if old.replaceable && !slices.ContainsFunc(configs, func(c Config) bool { return c.Name == old.Name }) {
			s.remove(old.Name)
			removed = append(removed, old.Name)
		}
	}
	for _, c := range configs {
		server := s.find(c.Name)
		switch {
		case server != nil && server.InProcess() && c.InProcess():
			server.written.Tools = c.written.Tools
		case server == nil || server.state != connected || !bytes.Equal(server.raw, c.raw):
			server = s.add(c)
			added = append(added, c.Name)
		}
		server.replaceable = true
	}
	return added, removed
}

// Switch stops a server. If on is true, the next [Set.Settle] starts it again, with the tools it had.
// Unless restart is true, one that is on stays as it is.
func (s *Set) Switch(name string, on, restart bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	server := s.find(name)
	switch {
	case server == nil:
		return fmt.Errorf("there is no MCP server named %.100q", name)
	case server.isLeftOut():
		return fmt.Errorf("%s is not started, because %w", server.about(), server.Err)
	case restart && server.state == disabled:
		return fmt.Errorf("%s is disabled: enable it first", server.about())
	case !on:
		server.enter(disabled)
	case server.state != pending && (restart || server.state != connected):
		server.enter(pending)
	}
	return nil
}

// Notified takes a message that a server inside an SDK has sent of its own accord.
func (s *Set) Notified(name string, message gjson.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	server := s.find(name)
	if server == nil || !server.InProcess() || server.link == nil {
		return
	}
	if message.Get("id").Exists() {
		go server.link.receive([]byte(message.Raw))
	} else {
		server.link.screen([]byte(message.Raw))
	}
}

// Close stops every server, and waits until their processes are gone.
func (s *Set) Close() {
	s.mu.Lock()
	s.cancel(errClosed)
	s.mu.Unlock()
	s.links.Wait()
}
