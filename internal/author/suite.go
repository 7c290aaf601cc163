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
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
)

// Suite runs cases in the real sandbox, and lets no host call reach the outside.
type Suite struct {
	// Dir is the hook's folder, or its JavaScript file. It is built for each run, and its module on
	// disk is left alone, since that may be installed under a pin.
	Dir string
	// Module, a file, builtin:NAME or the reference of a module or a bundle, is tested in place of Dir's sources.
	Module string
	// Policy, an agent.toml, is tested whole in place of one hook.
	Policy string
	// Cases lists files and folders. The default is "tests" in Dir, or beside Policy.
	Cases []string
	// Only picks cases by name.
	Only *regexp.Regexp
	// Diagnostics gets the compiler's messages, and the warnings about a policy.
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

// Choose sets Dir, Module and Cases from a command's arguments: a hook's folder, a .wasm file or
// builtin:NAME is the thing to test, and the rest are cases.
func (s *Suite) Choose(args []string) error {
	if bundle.IsReference(s.Policy) {
		args = append([]string{s.Policy}, args...)
		s.Policy = ""
	}
	for _, arg := range args {
		isModule := strings.HasPrefix(arg, config.BuiltinPrefix) || strings.EqualFold(filepath.Ext(arg), ".wasm") ||
			bundle.IsReference(arg)
		isProject := s.Policy == "" && s.Module == "" && exists(filepath.Join(arg, manifestFile)) || IsSource(arg)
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
		if len(s.Cases) > 0 {
			s.Dir = folderOf(s.Cases[0])
		}
		if s.Dir == "" {
			return fmt.Errorf("there is no %s here: name a hook's folder, its .ts or .js file or a module, "+
				"or test a policy with --config %s", manifestFile, config.FileName)
		}
	}
	if beside := filepath.Dir(s.Module); s.Module != "" && exists(filepath.Join(beside, manifestFile)) {
		s.Dir = beside // a module that lies in its hook's folder has its cases there
	}
	s.Dir = cmp.Or(s.Dir, ".")
	return nil
}

// draftCacheBytes holds the last few builds of a Go hook.
const draftCacheBytes = 128 << 20

// newDraftRuntime keeps the code of drafts apart, so that a day of edits neither fills the disk nor
// pushes the hooks that are in use out of their cache.
func newDraftRuntime() (*engine.Runtime, error) {
	var options engine.RuntimeOptions
	if home, err := dirs.Find(os.Getenv); err == nil {
		options.CacheDir, options.CacheBudget = filepath.Join(home.Cache, "drafts"), draftCacheBytes
	}
	return app.NewRuntime(os.Getenv, options)
}

func (s *Suite) newRuntime() (*engine.Runtime, error) {
	if s.Module == "" && s.Policy == "" {
		return newDraftRuntime()
	}
	return app.NewRuntime(os.Getenv, engine.RuntimeOptions{})
}

// Run reports each case as it ends. It runs none if any is malformed, and finding none is an error.
func (s *Suite) Run(ctx context.Context, report func(Result)) error {
	var tested subject
	var project *Project
	var err error
	at := fixedFolders
	switch {
	case s.Policy != "":
		// With the organisation's hooks, a case could pass for a rule that the policy lacks.
		s.policy, err = config.LoadAlone(config.Options{Fetch: registry.Network{}.Fetcher(ctx)}, s.Policy)
	case s.Module != "":
		tested.module, err = Fetch(ctx, registry.Network{}, s.Module)
		if errors.Is(err, registry.ErrBundle) {
			err = s.useBundle(ctx)
		}
	default:
		project, err = Open(s.Dir)
	}
	if s.policy != nil {
		for _, warning := range s.policy.Warnings {
			_, _ = fmt.Fprintln(s.Diagnostics, termtext.Text(masked(warning)))
		}
		tested.policy = s.policy
		at = folders{project: s.policy.ProjectDir, home: dirs.Home(os.Getenv)}
	}
	if err != nil {
		return err
	}
	cases, err := s.readCases(at)
	if err != nil {
		return err
	}
	if project != nil {
		tested.module, err = project.Build(ctx, s.Diagnostics)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrBuild, err)
		}
	}
	if tested.module != nil {
		tested.name = tested.module.defaultName()
	}
	for _, c := range cases {
		if err := tested.check(c); err != nil {
			return err
		}
	}
	runtime, err := s.newRuntime()
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close(context.WithoutCancel(ctx)) }()
	defer tested.unload(ctx)
	for _, c := range cases {
		result, err := tested.run(ctx, runtime, c)
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		report(result)
	}
	return nil
}

// useBundle makes the bundle that Module names the policy, by default with its own cases.
func (s *Suite) useBundle(ctx context.Context) error {
	fetched, err := FetchBundle(ctx, registry.Network{}, s.Module)
	if err != nil {
		return err
	}
	s.policy = fetched.Policy
	if len(s.Cases) == 0 {
		s.Cases = fetched.cases()
	}
	if len(s.Cases) == 0 {
		return fmt.Errorf("%s has no cases: name some of your own after it", fetched.Reference.Unpinned())
	}
	return fetched.checkTestable()
}

func (s *Suite) casePaths() []string {
	switch {
	case len(s.Cases) > 0:
		return slices.Clip(s.Cases)
	case s.Policy != "":
		return []string{filepath.Join(filepath.Dir(s.Policy), casesDir)}
	}
	return []string{filepath.Join(s.folder(), casesDir)}
}

func (s *Suite) folder() string {
	if IsSource(s.Dir) {
		return filepath.Dir(s.Dir)
	}
	return s.Dir
}

func (s *Suite) readCases(at folders) ([]*testCase, error) {
	files, err := findCaseFiles(s.casePaths())
	if err != nil {
		return nil, err
	}
	var cases []*testCase
	for _, file := range files {
		more, err := readCases(file, at)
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
