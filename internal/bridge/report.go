package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/store"
)

// Report says what a host is set up to run, and whether it has done so.
type Report struct {
	Name       string `json:"name"`
	Configured bool   `json:"configured"`
	// Managed says that the administrator's settings call the bridge.
	Managed bool `json:"managed,omitempty"`
	// Settings lists the files that call the bridge, and Flags what their entries say about the policy.
	Settings []string `json:"settings"`
	Flags    []string `json:"flags,omitempty"`
	// Hooks names the hooks that those entries run in this project.
	Hooks []string `json:"hooks"`
	// Warnings say what would keep hooks from firing as they should, and the remedy.
	Warnings []string `json:"warnings,omitempty"`
	// Seen says when each event last fired in this project, and SeenElsewhere when any did in another.
	Seen          map[string]time.Time `json:"seen"`
	SeenElsewhere time.Time            `json:"seen_elsewhere,omitzero"`
	// TrustSteps is what the host demands before it runs a hook, for as long as none has fired.
	TrustSteps []string `json:"trust_steps,omitempty"`
	Gaps       []string `json:"gaps"`
}

// Reports reports on each host as it would run in the folder and the environment of local. Each
// entry's own policy is loaded for this, which need not be local's.
func Reports(ctx context.Context, local *app.App) (reports []Report) {
	policies, logged := map[string]loadedPolicy{}, map[string]hostEvents{}
	for _, host := range Hosts() {
		r := reporter{
			Report: Report{
				Name: host.name, Settings: []string{}, Hooks: []string{}, Seen: map[string]time.Time{},
				Gaps: slices.Clone(host.gaps),
			},
			host: host, options: local.Options(), policies: policies, logged: logged,
		}
		r.fill(ctx, local.Config().ProjectDir)
		reports = append(reports, r.Report)
	}
	return reports
}

type reporter struct {
	Report
	host    *Host
	options app.Options
	session hostsettings.Session
	// env is the host's environment, as far as it can be known here.
	env []string
	// loaded are the hooks of the last entry that was reviewed.
	loaded []engine.HookInfo
	// database is where the host's entries log.
	database string
	// policies is shared by all hosts, whose entries are usually the same.
	policies map[string]loadedPolicy
	// logged is shared too, and has what was read of each database.
	logged map[string]hostEvents
}

type hostEvents struct {
	events []store.HostEvent
	err    error
}

type loadedPolicy struct {
	hooks    []engine.HookInfo
	problems []error
}

func (r *reporter) fill(ctx context.Context, projectDir string) {
	getenv := environ.Getenv(r.options.Environ)
	session, problems := r.host.Files().Load(r.options.Dir, getenv)
	for _, problem := range problems {
		r.warn("%v", problem)
	}
	r.session, r.env = session, slices.Concat(r.options.Environ, session.UserVariables())
	r.database, _ = app.DatabasePath(getenv)
	inProject, ownFiles := false, 0
	for _, document := range session.Documents {
		handlers := hostsettings.BridgeHandlers(document.Result)
		if len(handlers) == 0 {
			continue
		}
		r.Settings = append(r.Settings, document.File.Path)
		if document.Scope == hostsettings.Managed {
			r.Managed = true
		} else {
			ownFiles++
		}
		inProject = inProject || document.Scope == hostsettings.Project
		if document.Unread {
			r.warn("%s is not read when %s starts in this subfolder: start it at the project's root, or install "+
				"without --project", document.File.Path, r.host.title)
			continue
		}
		r.review(ctx, document.File, handlers)
	}
	r.Configured = len(r.Settings) > 0
	if ownFiles > 1 {
		r.warn("more than one file calls the hooks, so they may run twice: uninstall from one")
	}
	err := r.readHostEvents(ctx, projectDir)
	if r.Configured && len(r.Seen) == 0 {
		r.TrustSteps = r.host.TrustSteps(inProject)
		if r.Managed {
			r.TrustSteps = r.host.ManagedSteps()
		}
		if err != nil {
			r.warn("whether it has fired is unknown: %v", err)
		}
	}
}

func (r *reporter) warn(format string, args ...any) {
	r.Warnings = appendNew(r.Warnings, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// review adds the hooks that a file's entries run, and the first fault that installing again would cure.
func (r *reporter) review(ctx context.Context, in hostsettings.File, handlers []hostsettings.Handler) {
	var faults []error
	for _, handler := range handlers {
		if off := r.session.SwitchedOff(in, handler); off != nil {
			remedy := "remove it"
			if off.Scope == hostsettings.Managed {
				remedy = "ask your administrator"
			}
			r.warn("%s: %s turns hooks off: %s", off.Path, off.Key, remedy)
		} else if err := r.reviewHandler(ctx, in, handler); err != nil {
			faults = append(faults, err)
		}
	}
	if missing := r.host.missingEvents(handlers, r.loaded); len(missing) > 0 {
		faults = append(faults, fmt.Errorf("there is no entry for %s", strings.Join(missing, ", ")))
	}
	if r.host.Files() == hostsettings.OpenCode && !isCurrentPlugin(in.Path) {
		faults = append(faults, errors.New("the plugin is not this version's, and OpenCode skips one that is broken"))
	}
	if len(faults) == 0 {
		return
	}
	target := r.Name
	if in.Scope == hostsettings.Project || in.Scope == hostsettings.Managed {
		target += " --" + string(in.Scope)
	}
	r.warn("%s: %v: run agent install %s again", in.Path, faults[0], target)
}

// reviewHandler adds the hooks that a handler runs, and returns its fault.
func (r *reporter) reviewHandler(ctx context.Context, in hostsettings.File, handler hostsettings.Handler) error {
	if err := checkProgram(handler.Program()); err != nil {
		return err
	}
	if in.Scope == hostsettings.Managed {
		if err := cmp.Or(checkManagedFile(in.Path), checkManagedFile(handler.Program())); err != nil {
			r.warn("%s does not hold for every user: %v", in.Path, err)
		}
	}
	entry, err := entryOf(handler)
	if err != nil {
		r.warn("%s: which hooks an entry runs is unknown: %v", in.Path, err)
		return nil
	}
	r.Flags = appendNew(r.Flags, strings.Join(entry.policyFlags(), " "))
	hooks := r.load(ctx, entry)
	r.loaded = hooks
	if r.session.AwaitsConsent(handler) {
		r.warn("%s skips the entries that you have not approved: %s", r.host.title, hermesConsent)
	}
	event, _ := r.host.event(handler.Event)
	for i := range hooks {
		if r.host.delivers(event, &hooks[i]) {
			r.Hooks = appendNew(r.Hooks, hooks[i].Name)
		}
	}
	if !matchesAll(handler.Matcher) {
		r.warn("%s: the matcher %q hides other calls from the %s entry: remove it",
			in.Path, handler.Matcher, event.name)
	}
	if in.Scope == hostsettings.User && !entry.pinned() {
		return errNotPinned
	}
	return r.host.checkTimeout(handler, hooks)
}

var errNotPinned = errors.New("the entries find your policy through variables that a repository could set")

// load returns the hooks of an entry's policy, and warns of what stands in their way.
func (r *reporter) load(ctx context.Context, entry Entry) []engine.HookInfo {
	environment, err := r.host.Environment(entry, r.env, r.options.Dir)
	if err != nil {
		r.warn("every call is refused: %v", err)
		return nil
	}
	if environment.Ignored != nil {
		for line := range strings.SplitSeq(environment.Ignored.Error(), "\n") {
			r.warn("%s", line)
		}
	}
	r.database, _ = app.DatabasePath(environ.Getenv(environment.Env))
	key := fmt.Sprintf("%q %q", entry.Flags(), environment.Env)
	if _, loaded := r.policies[key]; !loaded {
		entry.Dir = r.options.Dir
		r.policies[key] = loadPolicy(ctx, entry.Policy, environment.Env)
	}
	for _, problem := range r.policies[key].problems {
		r.warn("%v", problem)
	}
	return r.policies[key].hooks
}

func loadPolicy(ctx context.Context, policy app.Policy, env []string) loadedPolicy {
	opened, err := app.Open(ctx, app.Options{Policy: policy, Environ: env, Ephemeral: true, KeepBroken: true})
	if err != nil {
		return loadedPolicy{problems: []error{err}}
	}
	defer func() { _, _ = opened.Close(ctx) }()
	return loadedPolicy{opened.Engine().Hooks(), opened.Problems()}
}

// readHostEvents makes no database where there is none.
func (r *reporter) readHostEvents(ctx context.Context, projectDir string) error {
	if info, _ := os.Stat(r.database); info == nil {
		return nil
	}
	logged, known := r.logged[r.database]
	if !known {
		database := store.Lazy(r.database)
		logged.events, logged.err = database.HostEvents(ctx)
		_ = database.Close()
		r.logged[r.database] = logged
	}
	for _, seen := range logged.events {
		switch {
		case seen.Host != r.Name:
		case seen.Project == projectDir:
			r.Seen[seen.Event] = seen.Time
		case seen.Time.After(r.SeenElsewhere):
			r.SeenElsewhere = seen.Time
		}
	}
	return logged.err
}
