package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// senders are engines that share an outbox and one observer, which posts with a secret.
type senders struct {
	t      *testing.T
	outbox engine.Outbox
	hook   engine.Hook
	url    string
	got    *list[received]
}

func newSenders(t *testing.T) *senders {
	s := &senders{t: t, outbox: engine.NewMemoryOutbox(nil)}
	s.url, s.got = receiver(t)
	secrets := map[string]engine.Secret{"TOKEN": {Env: "TOKEN"}}
	s.hook = puppet(t, engine.Grant{HTTP: []string{s.url}, Secrets: secrets})
	relay := abi.Call{Op: abi.OpHTTP, Method: "POST", URL: s.url + "/", Body: "EVENT_TEXT"}
	relay.Headers = map[string]string{"X-Key": "{{TOKEN}}"}
	s.hook.Config = fields{"relay": relay}
	return s
}

// open returns an engine that delivers only in a flush.
func (s *senders) open(options engine.Options, token string) *engine.Engine {
	options.Outbox, options.HoldDeliveries = s.outbox, true
	options.Environ = func() []string { return []string{"TOKEN=" + token} }
	return open(s.t, options, s.hook)
}

func (s *senders) event(body string) []byte {
	return event(s.t, abi.SessionEnd, fields{"prompt": body})
}

func (s *senders) send(e *engine.Engine, body string) {
	require.NoError(s.t, e.Observe(s.t.Context(), s.event(body)))
}

// flush returns the bodies that it delivered.
func (s *senders) flush(e *engine.Engine) (bodies []string) {
	before := len(s.got.all())
	left, err := e.Flush(s.t.Context())
	require.NoError(s.t, err)
	require.Zero(s.t, left)
	for _, request := range s.got.all()[before:] {
		bodies = append(bodies, request.body)
	}
	return bodies
}

var here, there = engine.Options{Dir: "/here"}, engine.Options{Dir: "/there"}

func TestOnlyAnEngineWithTheSendersSecretsDelivers(t *testing.T) {
	s := newSenders(t)
	a, b := s.open(here, "token-a"), s.open(there, "token-b")
	s.send(a, "a1")
	s.send(b, "b1")
	deliveries, err := a.Observers(s.event("a2"))
	require.NoError(t, err)
	require.NoError(t, s.outbox.Add(t.Context(), deliveries))

	require.NoError(t, b.Stranded(t.Context()), "another project's events are not its concern")
	require.NoError(t, b.Adopt(t.Context(), nil))
	require.Equal(t, []string{"b1"}, s.flush(b))
	require.Equal(t, []string{"a1", "a2"}, s.flush(s.open(there, "token-a")), "it needs no folder")
}

func TestEventsOfASecretThatChangedWaitUntilTheyAreAdopted(t *testing.T) {
	s := newSenders(t)
	s.send(s.open(here, "token-old"), "old")

	unset := s.open(here, "")
	require.NoError(t, unset.Adopt(t.Context(), nil))
	require.Empty(t, s.flush(unset))

	changed := s.open(here, "token-new")
	s.send(changed, "new")
	require.NoError(t, changed.Adopt(t.Context(), func(engine.HookID, engine.Sender, string) bool { return false }))
	require.Equal(t, []string{"new"}, s.flush(changed))
	require.ErrorContains(t, changed.Stranded(t.Context()), "wait for agent flush: 1 that this project sent")

	require.NoError(t, changed.Adopt(t.Context(), nil))
	require.Equal(t, []string{"old"}, s.flush(changed))
	require.Equal(t, "token-new", s.got.all()[1].header)
}

func TestEventsThatLackedTheirSecretOrHookWaitForTheirProject(t *testing.T) {
	s := newSenders(t)
	s.send(s.open(here, ""), "no secret")
	broken := engine.Hook{Name: s.hook.Name, Events: s.hook.Events, Broken: os.ErrNotExist}
	options := engine.Options{Dir: here.Dir, Outbox: s.outbox, HoldDeliveries: true}
	s.send(open(t, options, broken), "broken")
	deliveries, err := open(t, options).Observers(s.event("absent"), s.hook.ID())
	require.NoError(t, err)
	require.NoError(t, s.outbox.Add(t.Context(), deliveries))

	require.Empty(t, s.flush(s.open(there, "token-b")))
	require.Equal(t, []string{"no secret", "broken", "absent"}, s.flush(s.open(here, "token-a")))
}

func TestAHookThatNoLongerNeedsItsSecretKeepsItsEvents(t *testing.T) {
	s := newSenders(t)
	s.send(s.open(here, "token-a"), "first")
	edited, seen := collector("prompt")
	edited.Name = s.hook.Name
	open(t, engine.Options{Outbox: s.outbox}, edited)
	require.Equal(t, []string{"first"}, seen.await(t, 1))
}

func TestTenantsThatShareAnOutboxKeepTheirEvents(t *testing.T) {
	s := newSenders(t)
	s.send(s.open(engine.Options{Tenant: "acme inc"}, "token-a"), "acme's")
	other := s.open(engine.Options{Tenant: "acme"}, "token-a")
	require.NoError(t, other.Adopt(t.Context(), nil))
	require.Empty(t, s.flush(other))
	require.Equal(t, []string{"acme's"}, s.flush(s.open(engine.Options{Tenant: "acme inc"}, "token-a")))
}

func TestAServerDeliversWithTheSecretsThatItHasNow(t *testing.T) {
	s := newSenders(t)
	s.hook.Tenant = "acme"
	s.send(s.open(engine.Options{Remote: true}, "token-old"), "operator's")
	require.Equal(t, []string{"operator's"}, s.flush(s.open(engine.Options{Remote: true}, "token-new")))

	s.hook.Grant.Secrets = map[string]engine.Secret{"TOKEN": {Value: "stored-old"}}
	s.send(s.open(here, ""), "tenant's")
	s.hook.Grant.Secrets = map[string]engine.Secret{"TOKEN": {Value: "stored-new"}}
	require.Equal(t, []string{"tenant's"}, s.flush(s.open(here, "")))
	require.Equal(t, []received{{"/", "token-new", "operator's"}, {"/", "stored-new", "tenant's"}}, s.got.all())
}

func TestOneSendersOutageHoldsUpNoOther(t *testing.T) {
	hook, seen := collector("n")
	collect := hook.Func
	hook.Grant.Secrets = map[string]engine.Secret{"TOKEN": {Env: "TOKEN"}}
	hook.Func = func(ctx context.Context, raw []byte) (abi.Verdict, error) {
		if command(raw) == "down" {
			return abi.Verdict{}, engine.ErrOutage
		}
		return collect(ctx, raw)
	}
	e := open(t, engine.Options{}, hook)
	for n, token := range []string{"down", "up", "down", "up"} {
		raw := event(t, abi.Stop, fields{"n": n, "tool_input": fields{"command": token}})
		require.NoError(t, e.Observe(engine.WithEnviron(t.Context(), []string{"TOKEN=" + token}), raw))
	}
	require.Equal(t, []string{"1", "3"}, seen.await(t, 2))
}

func TestACommandGetsItsSendersEnvironmentOrElseItsProjects(t *testing.T) {
	log, project := filepath.Join(t.TempDir(), "log"), t.TempDir()
	hook := puppet(t, engine.Grant{Run: map[string][]string{"it": {"/bin/sh", "-c", `echo $WHO >> "$0"`, log}}})
	outbox := engine.NewMemoryOutbox(nil)
	sender := func(dir, who string) *engine.Engine {
		environ := func() []string { return []string{"WHO=" + who} }
		return open(t, engine.Options{Dir: dir, Environ: environ, Outbox: outbox, HoldDeliveries: true}, hook)
	}
	send := func(e *engine.Engine) {
		dispatch(t, e, abi.SessionEnd, fields{"act": fields{"calls": []abi.Call{{Op: abi.OpRun, Name: "it"}}}})
	}
	flush := func(e *engine.Engine) string {
		_, err := e.Flush(t.Context())
		require.NoError(t, err)
		text, _ := os.ReadFile(log)
		return string(text)
	}
	first, second := sender(project, "first"), sender(project, "second")
	for range 2 {
		send(first)
		send(second)
	}
	require.Empty(t, flush(sender(t.TempDir(), "another project")))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = second.Flush(t.Context())
	}()
	flush(first)
	<-done
	require.Equal(t, "first\nsecond\nfirst\nsecond\n", flush(first))

	send(first)
	require.NoError(t, first.Close(t.Context()))
	require.Equal(t, "first\nsecond\nfirst\nsecond\nsecond\n", flush(second))
}

func TestASecretCanComeFromAFile(t *testing.T) {
	s, dir := newSenders(t), t.TempDir()
	s.hook.Grant.Secrets = map[string]engine.Secret{"TOKEN": {File: "token"}}
	call := abi.Call{Op: abi.OpHTTP, URL: s.url + "/", Headers: map[string]string{"X-Key": "{{TOKEN}}"}}
	s.hook.Config = fields{"calls": []abi.Call{call}}
	e := open(t, engine.Options{Dir: dir}, s.hook)
	reply := func() abi.Reply { return replies(t, dispatch(t, e, abi.Stop, nil))[0] }
	path := filepath.Join(dir, "token")
	require.Contains(t, reply().Error, path)
	for content, want := range map[string]string{"opaque-one\n": "opaque-one", "\ufeffopaque-two\r\n": "opaque-two"} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		require.NotContains(t, string(reply().OK), want, "the echo is masked")
		require.Equal(t, want, s.got.all()[len(s.got.all())-1].header)
		require.Equal(t, []string{want}, e.Secrets(t.Context()))
	}
	require.NoError(t, os.WriteFile(path, []byte(" \n"), 0o600))
	require.Contains(t, reply().Error, "is empty")

	s.hook.Grant.Secrets = map[string]engine.Secret{"TOKEN": {File: "token", Env: "TOKEN"}}
	_, err := tryOpen(t, engine.Options{}, s.hook)
	require.ErrorContains(t, err, "two sources")
}

func TestAFuncThatRunsCommandsGetsOnlyItsProjectsEvents(t *testing.T) {
	outbox := engine.NewMemoryOutbox(nil)
	sender := func(options engine.Options) (*engine.Engine, *list[string]) {
		hook, seen := collector("n")
		hook.RunsCommands, options.Outbox, options.HoldDeliveries = true, outbox, true
		e := open(t, options, hook)
		dispatch(t, e, abi.Stop, fields{"n": options.Dir})
		return e, seen
	}
	sender(here)
	e, seen := sender(there)
	_, err := e.Flush(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{there.Dir}, seen.all())
}

func TestATenantsEngineDeliversWhatAnEarlierVersionLeftIfItNeedsNoSecret(t *testing.T) {
	for _, remote := range []bool{false, true} {
		s := newSenders(t)
		plain, seen := collector("prompt")
		left := []engine.Delivery{{Hook: plain.ID(), Event: s.event("plain")}, {Hook: s.hook.ID(), Event: s.event("secret")}}
		require.NoError(t, s.outbox.Add(t.Context(), left))
		open(t, engine.Options{Tenant: "acme", Outbox: s.outbox, Remote: remote}, plain)
		require.Equal(t, []string{"plain"}, seen.await(t, 1))
		if !remote {
			e := s.open(engine.Options{Tenant: "acme"}, "token-a")
			require.Empty(t, s.flush(e))
			require.NoError(t, e.Adopt(t.Context(), nil))
			require.Equal(t, []string{"secret"}, s.flush(e))
		}
	}
}
