package author

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
)

// subject is what the cases are run against: a module or a policy.
type subject struct {
	module *Module
	name   string
	policy *config.Config
	// loaded is the last case's engine. It stays open until the next is made, which can then
	// reuse its initialised modules.
	loaded *engine.Engine
	// cold is the same without warm-ups.
	cold *engine.Engine
}

func (t *subject) unload(ctx context.Context) {
	closeEngine(ctx, t.loaded)
	closeEngine(ctx, t.cold)
}

func closeEngine(ctx context.Context, e *engine.Engine) {
	if e != nil {
		_ = e.Close(ctx) // nothing was queued, so nothing can be lost
	}
}

// check refuses a case that does not suit the subject.
func (t *subject) check(c *testCase) error {
	names := []string{t.name}
	if t.policy != nil {
		if c.Config != nil || c.Grant != nil || c.Events != nil || c.Matcher != "" {
			return c.place(errors.New("a policy's hooks have their config, grant, events and matcher in the policy: " +
				"remove them from the case"))
		}
		names = nil
		for _, hook := range t.policy.Hooks() {
			names = append(names, hook.Name)
		}
	}
	for _, name := range sortedKeys(c.Expect.Hooks) {
		if err := oneOf("hook", name, names...); err != nil {
			return c.place(err, "expect", "hooks")
		}
	}
	return nil
}

func (t *subject) run(ctx context.Context, runtime *engine.Runtime, c *testCase) (Result, error) {
	started := time.Now()
	options := engine.Options{Hooks: t.hooksFor(c), Runtime: runtime, KeepBroken: true, HoldDeliveries: true}
	if t.policy != nil {
		options.Dir = t.policy.ProjectDir
	}
	running, err := engine.New(ctx, options)
	if err != nil {
		return Result{}, c.place(err)
	}
	// The last engine stays open to the end, so that this case's replays reuse its modules.
	defer closeEngine(ctx, t.loaded)
	t.loaded = running

	calls := &cannedCalls{replies: c.Replies, used: map[int]bool{}, state: engine.NewMemoryState()}
	var record *engine.Record
	var earlier differenceList
	for i, event := range c.sent {
		record, err = running.Evaluate(ctx, event, calls.answer)
		if err != nil {
			return Result{}, c.place(err, "event")
		}
		if i < len(c.Before) {
			earlier.failures(record, "")
		}
	}
	whenCold, err := t.compareCold(ctx, options, record)
	if err != nil {
		return Result{}, c.place(err)
	}
	verdict := record.Outcome.Verdict
	if last := len(record.Runs) - 1; t.policy == nil && last >= 0 {
		verdict = ownVerdict(record, last)
	}
	result := Result{
		Name: c.Name, File: c.file, Decision: cmp.Or(verdict.Decision, abi.Pass), Ran: len(record.Runs),
		Differences: slices.Concat(calls.unanswered, earlier, c.Expect.differences(record, verdict), whenCold),
		Logs:        logsOf(record, t.policy != nil), Fuel: fuelOf(record), Elapsed: time.Since(started),
	}
	for i, log := range result.Logs {
		result.Logs[i] = masked(log)
	}
	if !result.Passed() {
		result.Line = c.place(nil).Line
	}
	return result, nil
}

// ownVerdict is the verdict of a record with one hook. The outcome does not show an observer's,
// nor what went wrong where a failure does not block.
func ownVerdict(record *engine.Record, run int) abi.Verdict {
	verdict, result := record.Outcome.Verdict, record.Outcome.Hooks[run]
	if result.Observed {
		verdict = record.Runs[run].Verdict
		verdict.Decision = result.Decision
	}
	verdict.Reason, verdict.Rule = cmp.Or(result.Reason, verdict.Reason), cmp.Or(result.Rule, verdict.Rule)
	return verdict
}

// hooksFor gives every secret a value, since no request leaves and a test needs no real one.
func (t *subject) hooksFor(c *testCase) []engine.Hook {
	var hooks []engine.Hook
	if t.policy != nil {
		hooks = t.policy.Hooks()
	} else {
		hooks = []engine.Hook{t.hookFor(c)}
	}
	for i := range hooks {
		secrets := map[string]engine.Secret{}
		for name := range hooks[i].Grant.Secrets {
			value := "secret-for-the-test"
			startsURL := func(url string) bool { return strings.HasPrefix(url, "{{"+name+"}}") }
			if slices.ContainsFunc(hooks[i].Grant.HTTP, startsURL) {
				value = "https://" + value + ".invalid"
			}
			secrets[name] = engine.Secret{Value: value}
		}
		hooks[i].Grant.Secrets = secrets
	}
	return hooks
}

func (t *subject) hookFor(c *testCase) engine.Hook {
	manifest := t.module.Manifest()
	entry := config.Hook{
		Name: t.name, Module: t.module.Source, Events: c.Events, Matcher: c.Matcher,
		Config: c.Config, Grant: testGrant(manifest.Grants),
	}
	if c.Grant != nil {
		entry.Grant = *c.Grant
	}
	if len(manifest.Events) == 0 && c.Events == nil {
		entry.Events = config.EventNames()
	}
	hook, err := t.module.resolve(entry)
	if err != nil {
		// This is reported as a failure to load, so that a case can expect a config to be refused.
		spec, _ := eventNameOf(c.sent[len(c.Before)])
		return engine.Hook{Name: t.name, Events: []abi.EventName{spec.Name}, Broken: err}
	}
	return hook
}

// testGrant is all that a manifest wants, with made-up commands and variables that nothing uses.
func testGrant(want abi.Grants) engine.Grant {
	grant := plainGrant(want)
	grant.Run, grant.Secrets = map[string][]string{}, map[string]engine.Secret{}
	for _, name := range want.Run {
		grant.Run[name] = []string{name}
	}
	for _, name := range want.Secrets {
		grant.Secrets[name] = engine.Secret{Env: name}
	}
	return grant
}
