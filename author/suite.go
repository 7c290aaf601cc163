package author

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/bridge"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/dirs"
)

// Suite runs cases in the real sandbox, and lets no host call reach the outside.
type Suite struct {
	// Dir is the hook's folder. It is built for each run, and its module on disk is left alone,
	// since that may be installed under a pin.
	Dir string
	// Module, a file or builtin:NAME, is tested in place of Dir's sources.
	Module string
	// Policy, an agent.toml, is tested whole in place of one hook.
	Policy string
	// Cases lists files and folders. The default is "tests" in Dir, or beside Policy.
	Cases []string
	// Only picks cases by name.
	Only    *regexp.Regexp
	Runtime *engine.Runtime
	// Diagnostics gets the compiler's messages.
	Diagnostics io.Writer

	policy *config.Config
}

// Result is how one case went.
type Result struct {
	Name, File string
	// Line is set only for a case that failed.
	Line     int
	Decision abi.Decision
	// Ran counts the hooks that the event reached.
	Ran int
	// Differences is empty if the case passed. Each may have several lines.
	Differences []string
	// Logs has what the hooks logged and printed, a panic's stack included.
	Logs    []string
	Fuel    int64
	Elapsed time.Duration
}

// Passed reports whether the case met its expectation.
func (r *Result) Passed() bool { return len(r.Differences) == 0 }

// ErrBuild marks a failure of the toolchain, as against a fault in the cases or the policy.
var ErrBuild = errors.New("cannot build the hook")

// subject is what the cases are run against: a module or a policy.
type subject struct {
	module *Module
	name   string
	policy *config.Config
}

// Choose sets Dir, Module and Cases from a command's arguments: a hook's folder, a .wasm file or
// builtin:NAME is the thing to test, and the rest are cases.
func (s *Suite) Choose(args []string) error {
	for _, arg := range args {
		isModule := strings.HasPrefix(arg, config.BuiltinPrefix) || strings.EqualFold(filepath.Ext(arg), ".wasm")
		isProject := s.Policy == "" && s.Module == "" && exists(filepath.Join(arg, manifestFile))
		switch {
		case !isModule && !isProject:
			s.Cases = append(s.Cases, arg)
		case s.Dir != "" || s.Module != "" || s.Policy != "":
			return fmt.Errorf("%s is a second thing to test: name one hook, or one policy with --config", arg)
		case isModule:
			s.Module = arg
		default:
			s.Dir = arg
		}
	}
	if s.Dir == "" && s.Module == "" && s.Policy == "" && !exists(manifestFile) {
		return fmt.Errorf("there is no %s here: name a hook's folder or a module, or test a policy with --config %s", manifestFile, config.FileName)
	}
	s.Dir = cmp.Or(s.Dir, ".")
	return nil
}

// Run reports each case as it ends. It runs none if any is malformed, and finding none is an error.
func (s *Suite) Run(ctx context.Context, report func(Result)) error {
	var tested subject
	var project *Project
	var err error
	place := imaginaryWorld
	switch {
	case s.Policy != "":
		s.policy, err = config.Load(config.Options{File: s.Policy})
		tested.policy, place = s.policy, world{project: s.policy.ProjectDir, home: dirs.Home(os.Getenv)}
	case s.Module != "":
		tested.module, err = Network{}.Fetch(ctx, s.Module)
	default:
		project, err = Open(s.Dir)
	}
	if err != nil {
		return err
	}
	cases, err := s.readCases(place)
	if err != nil {
		return err
	}
	if project != nil {
		if tested.module, err = project.Build(ctx, s.Diagnostics); err != nil {
			return fmt.Errorf("%w: %w", ErrBuild, err)
		}
	}
	if tested.module != nil {
		tested.name = tested.module.defaultName()
	}
	for _, c := range cases {
		if err := tested.admit(c); err != nil {
			return err
		}
	}
	for _, c := range cases {
		result, err := tested.run(ctx, s.Runtime, c)
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		report(result)
	}
	return nil
}

func (s *Suite) casePaths() []string {
	switch {
	case len(s.Cases) > 0:
		return slices.Clip(s.Cases)
	case s.Policy != "":
		return []string{filepath.Join(filepath.Dir(s.Policy), casesDir)}
	}
	return []string{filepath.Join(s.Dir, casesDir)}
}

func (s *Suite) readCases(place world) ([]*testCase, error) {
	files, err := findCaseFiles(s.casePaths())
	if err != nil {
		return nil, err
	}
	var cases []*testCase
	for _, file := range files {
		more, err := readCases(file, place)
		if err != nil {
			return nil, err
		}
		cases = append(cases, more...)
	}
	cases = slices.DeleteFunc(cases, func(c *testCase) bool { return s.Only != nil && !s.Only.MatchString(c.Name) })
	if len(cases) == 0 {
		return nil, fmt.Errorf("no case has a name that matches %q", s.Only)
	}
	return cases, nil
}

// admit refuses a case that does not suit the subject.
func (t *subject) admit(c *testCase) error {
	names := []string{t.name}
	if t.policy != nil {
		if c.Config != nil || c.Grant != nil || c.Events != nil || c.Matcher != "" {
			return c.place(errors.New("a policy's hooks have their config, grant, events and matcher in the policy: remove them from the case"))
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
	options := engine.Options{Hooks: t.hooksFor(c), Runtime: runtime, RealPath: bridge.RealPath, KeepBroken: true, HoldDeliveries: true}
	if t.policy != nil {
		options.Dir = t.policy.ProjectDir
	}
	running, err := engine.New(ctx, options)
	if err != nil {
		return Result{}, c.place(err)
	}
	defer func() { _ = running.Close(ctx) }()

	host := &script{replies: c.Replies, used: map[int]bool{}, state: engine.NewMemoryState()}
	var record *engine.Record
	var earlier differenceList
	for i, event := range c.sent {
		if record, err = running.Evaluate(ctx, event, host.answer); err != nil {
			return Result{}, c.place(err, "event")
		}
		if i < len(c.Before) {
			earlier.failures(record, "")
		}
	}
	verdict := record.Outcome.Verdict
	if last := len(record.Runs) - 1; t.policy == nil && last >= 0 {
		verdict = ownVerdict(record, last)
	}
	result := Result{
		Name: c.Name, File: c.file, Decision: cmp.Or(verdict.Decision, abi.Pass), Ran: len(record.Runs),
		Differences: slices.Concat(host.unanswered, earlier, c.Expect.differences(record, verdict)),
		Logs:        logsOf(record, t.policy != nil), Fuel: fuelOf(record), Elapsed: time.Since(started),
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
	verdict.Reason = cmp.Or(result.Reason, verdict.Reason)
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
			if slices.ContainsFunc(hooks[i].Grant.HTTP, func(url string) bool { return strings.HasPrefix(url, "{{"+name+"}}") }) {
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
	entry := config.Hook{Name: t.name, Module: t.module.Source, Events: c.Events, Matcher: c.Matcher, Config: c.Config, Grant: plainGrant(manifest.Grants)}
	entry.Grant.Run, entry.Grant.Secrets = map[string][]string{}, map[string]engine.Secret{}
	for _, name := range manifest.Grants.Run {
		entry.Grant.Run[name] = []string{name}
	}
	for _, name := range manifest.Grants.Secrets {
		entry.Grant.Secrets[name] = engine.Secret{}
	}
	if c.Grant != nil {
		entry.Grant = *c.Grant
	}
	if len(manifest.Events) == 0 && c.Events == nil {
		entry.Events = eventNames()
	}
	hook, err := t.module.resolve(entry)
	if err != nil {
		// As a failure to load, a config that must be refused can be a case.
		spec, _ := eventNameOf(c.sent[len(c.Before)])
		return engine.Hook{Name: t.name, Events: []abi.EventName{spec.Name}, Broken: err}
	}
	return hook
}
