package goal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

const patience = time.Minute

// rig is a session with a goal: a real store, engine and scripted judge around an agent that
// the test plays.
type rig struct {
	t       *testing.T
	db      string
	store   *store.Store
	engine  *engine.Engine
	session *headless.Session
	driver  *Driver
	// work plays the agent's nth turn. By default it gives a new reply.
	work func(ctx context.Context, n int, turn *headless.Turn) error

	mu                       sync.Mutex
	prompts, standing, asked []string
	events                   []abi.Event
	results                  chan headless.Result
}

const (
	done    = `{"judge": {"verdict": "done", "reason": "all there"}}`
	goOn    = `{"judge": {"verdict": "continue", "reason": "the docs are missing"}}`
	goOnAll = `{"judge": {"verdict": "continue", "reason": "the docs are missing"}, "repeat": true}`
)

// emptyDatabase spares each test the migrations.
var emptyDatabase struct {
	sync.Once
	data []byte
}

func newDatabase(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "agent.db")
	emptyDatabase.Do(func() {
		s, err := store.Open(t.Context(), path)
		require.NoError(t, err)
		require.NoError(t, s.Close())
		emptyDatabase.data, err = os.ReadFile(path)
		require.NoError(t, err)
	})
	require.NoError(t, os.WriteFile(path, emptyDatabase.data, 0o600))
	return path
}

// newRig takes the judge's script. With none, there is no model judge.
func newRig(t *testing.T, judge string, hooks ...engine.Hook) *rig {
	return newRigOn(t, newDatabase(t), "chat", judge, hooks...)
}

// newRigOn is what a second process would be.
func newRigOn(t *testing.T, db, conversation, judge string, hooks ...engine.Hook) *rig {
	r := &rig{t: t, db: db, store: store.Lazy(db), results: make(chan headless.Result, 100)}
	observer := engine.Hook{
		Name: "observer", Events: []abi.EventName{abi.GoalSet, abi.GoalPause, abi.GoalResume, abi.GoalComplete, abi.GoalProgress, abi.GoalClear},
		Func: func(_ context.Context, raw []byte) (abi.Verdict, error) {
			var event abi.Event
			err := json.Unmarshal(raw, &event)
			r.locked(func() { r.events = append(r.events, event) })
			return abi.Verdict{Decision: abi.Block}, err
		},
	}
	var err error
	r.engine, err = engine.New(t.Context(), engine.Options{Hooks: append(hooks, observer), Outbox: r.store.Outbox(), HoldDeliveries: true})
	require.NoError(t, err)
	r.session = headless.NewSession(headless.Options{
		Identity: headless.Identity{ConversationID: conversation, Cwd: t.TempDir()}, Hooks: r.engine, Agent: r, Output: r,
	})
	options := Options{Store: r.store, Hooks: r.engine}
	if judge != "" {
		path := filepath.Join(t.TempDir(), "judge.jsonl")
		require.NoError(t, os.WriteFile(path, []byte(judge), 0o600))
		model, err := provider.Open("script:"+path, func(name string) string { return map[string]string{"AGENT_MODEL_ATTEMPTS": "1"}[name] })
		require.NoError(t, err)
		options.Judge = provider.Completer{Model: overheard{model, r}}
	}
	r.driver = Attach(r.session, options)
	r.driver.retryDelay = 0
	t.Cleanup(func() {
		r.driver.Close()
		assert.NoError(t, r.engine.Close(context.Background()))
		assert.NoError(t, r.store.Close())
	})
	return r
}

type overheard struct {
	provider.Model
	rig *rig
}

func (o overheard) Generate(ctx context.Context, request provider.Request) (*provider.Response, error) {
	o.rig.locked(func() { o.rig.asked = append(o.rig.asked, request.Messages[0].Text()) })
	return o.Model.Generate(ctx, request)
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) Work(ctx context.Context, turn *headless.Turn, input headless.Prompt) error {
	var n int
	r.locked(func() {
		r.prompts, r.standing = append(r.prompts, input.Text), append(r.standing, turn.Standing)
		n = len(r.prompts)
	})
	turn.Text = fmt.Sprint("reply ", n)
	if r.work == nil {
		return nil
	}
	return r.work(ctx, n, turn)
}

func (r *rig) Emit(message headless.Message) {
	if result, ok := message.(headless.Result); ok {
		r.results <- result
	}
}

// say sends one prompt, as agent -p does.
func (r *rig) say(text string) headless.Result {
	r.session.Once(r.t.Context(), headless.Prompt{Text: text})
	return <-r.results
}

// run does what agent goal set does.
func (r *rig) run(spec Spec) headless.Result {
	spec.Text = cmp.Or(spec.Text, "ship it")
	r.session.Do(r.t.Context(), func(ctx context.Context, _ string) (headless.Answer, error) {
		_, err := r.driver.Set(ctx, spec)
		return started("", err)
	})
	return <-r.results
}

// serve starts the bidirectional mode, and returns its input.
func (r *rig) serve() *headless.Queue {
	queue := headless.NewQueue()
	ctx, cancel := context.WithCancel(r.t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { r.session.Serve(ctx, queue) })
	r.t.Cleanup(func() { cancel(); serving.Wait() })
	return queue
}

func (r *rig) result() headless.Result {
	r.t.Helper()
	select {
	case result := <-r.results:
		return result
	case <-time.After(patience):
		require.FailNow(r.t, "no result came")
		return headless.Result{}
	}
}

func (r *rig) goal() Goal {
	g, err := Load(context.Background(), r.store, r.driver.Conversation)
	assert.NoError(r.t, err)
	return g
}

func (r *rig) until(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, func() (met bool) {
		r.locked(func() { met = condition() })
		return met
	}, patience, 5*time.Millisecond)
}

// heard delivers the outbox, and lists what the observer has got so far.
func (r *rig) heard() string {
	_, err := r.engine.Flush(r.t.Context())
	require.NoError(r.t, err)
	var names []string
	for _, event := range r.events {
		name := strings.TrimPrefix(string(event.Name), "Goal")
		if event.Name == abi.GoalProgress {
			name = event.Verdict
		} else if event.Reason != "" {
			name += ":" + event.Reason
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

// paused checks how a run ended.
func (r *rig) paused(result headless.Result, reason PauseReason, turns int) Goal {
	r.t.Helper()
	g := r.goal()
	assert.Equal(r.t, headless.GoalPaused, result.Stop, "%v", result.Err)
	assert.Equal(r.t, reason, g.PauseReason, g.Message)
	assert.Len(r.t, r.prompts, turns)
	assert.ErrorContains(r.t, result.Err, g.Message)
	return g
}

func (r *rig) completed(result headless.Result, turns int) {
	r.t.Helper()
	assert.NoError(r.t, result.Err)
	assert.Equal(r.t, Complete, r.goal().Status)
	assert.Len(r.t, r.prompts, turns)
}

func hook(name string, event abi.EventName, f func(ctx context.Context, event abi.Event) (abi.Verdict, error)) engine.Hook {
	return engine.Hook{
		Name: name, Events: []abi.EventName{event}, Grant: engine.Grant{Approve: true},
		Func: func(ctx context.Context, raw []byte) (abi.Verdict, error) {
			var event abi.Event
			if err := json.Unmarshal(raw, &event); err != nil {
				return abi.Verdict{}, err
			}
			return f(ctx, event)
		},
	}
}

func always(event abi.EventName, decision abi.Decision) engine.Hook {
	return hook("always-"+string(decision), event, func(context.Context, abi.Event) (abi.Verdict, error) {
		return abi.Verdict{Decision: decision, Reason: "the hook says so"}, nil
	})
}

// hangOn makes the agent's nth turn last until it is ended.
func hangOn(at int) func(context.Context, int, *headless.Turn) error {
	return func(ctx context.Context, n int, _ *headless.Turn) error {
		if n == at {
			<-ctx.Done()
		}
		return ctx.Err()
	}
}

func push(queue *headless.Queue, texts ...string) {
	for _, text := range texts {
		queue.Push(headless.Prompt{Text: text})
	}
}
