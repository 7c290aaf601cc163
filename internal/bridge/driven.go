package bridge

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// goalVariable holds the project in which a goal has started the host. The goal fires the
// [Lifecycle] events there, so the host's entries do not. It has no say over tool events, and a
// repository cannot set it: see [Host.Environment].
const goalVariable = "AGENT_GOAL_PROJECT"

// Lifecycle lists the events that we fire ourselves around a host that we start.
func Lifecycle() []abi.EventName {
	return []abi.EventName{abi.SessionStart, abi.UserPromptSubmit, abi.Stop, abi.SessionEnd}
}

// firedByGoal reports whether a goal that drives the host fires the events of this request.
func (r *Request) firedByGoal(machine *Machine) bool {
	if machine == nil || machine.ProjectDir == "" || machine.Getenv(goalVariable) != machine.ProjectDir {
		return false
	}
	return r.kind.name == toolBatch || slices.Contains(Lifecycle(), r.kind.event) && r.event.Source != "compact"
}

// ReceiptVariable names one run of a host by a goal, which wants proof that the host calls its hooks.
const ReceiptVariable = "AGENT_GOAL_RECEIPT"

func receiptKey(receipt string) string { return "receipt/" + digest(receipt) }

// leaveReceipt notes that a tool call has reached the hooks. If that fails, the goal pauses.
func (r *Request) leaveReceipt(ctx context.Context, opts Options) {
	if receipt := opts.getenv(ReceiptVariable); receipt != "" && r.event.Name == abi.PreToolUse {
		_ = opts.Sessions.Save(ctx, receiptKey(receipt), []byte("true"))
	}
}

// HasReceipt reports whether a tool call of a run has reached the hooks.
func HasReceipt(ctx context.Context, sessions Sessions, receipt string) (bool, error) {
	value, err := sessions.Load(ctx, receiptKey(receipt))
	return value != nil, err
}

// noHooks is the dispatcher that has no opinion and no observers.
type noHooks struct{}

func (noHooks) Dispatch(context.Context, []byte) (abi.Outcome, error) { return abi.Outcome{}, nil }
func (noHooks) Judge(context.Context, []byte) (abi.Outcome, error)    { return abi.Outcome{}, nil }
func (noHooks) Observe(context.Context, []byte) error                 { return nil }

// ToolHooks names the hooks of a that are for the events of tools, or of the subagents that tools start.
func ToolHooks(a *app.App) (names []string) {
	isToolEvent := func(event abi.EventName) bool {
		spec, _ := abi.LookupEvent(string(event))
		return spec.Tool || event == abi.SubagentStart || event == abi.SubagentStop
	}
	for _, hook := range a.Engine().Hooks() {
		if slices.ContainsFunc(hook.Events, isToolEvent) {
			names = append(names, hook.Name)
		}
	}
	return names
}

// WithoutSecrets returns env for a host that does not start the bridge, and so needs none of the
// hooks' secrets. Providers' keys stay, and so do the host's own variables.
func (h *Host) WithoutSecrets(a *app.App, env []string) []string {
	secrets := slices.DeleteFunc(slices.Clone(a.SecretEnv()), func(name string) bool {
		isKey := name != config.TokenVariable && slices.Contains(app.HostSecrets(), name)
		return isKey || strings.HasPrefix(name, h.ownVariables)
	})
	return environ.Without(env, secrets...)
}

// Loading is what a host's command line does to the hooks in its settings.
type Loading struct {
	// Skipped lists the settings that it does not read.
	Skipped []hostsettings.Scope
	// Off is a flag that turns all hooks off, or "".
	Off string
	// TrustsAll says that entries run without the user's review.
	TrustsAll bool
	// AskTimeout is how long an ask about a tool call waits for a person.
	AskTimeout time.Duration
}

// Launch is how a goal starts a host, so that each event reaches the goal's hooks once.
type Launch struct {
	Args, Env []string
	// Foreign is a settings file whose entries run another policy beside the goal's, or "".
	Foreign string
}

// Launch works out one start of the host under the policy of a. It fails if that has hooks on tool
// events, and the host would not run them.
func (h *Host) Launch(a *app.App, loading Loading) (Launch, error) {
	options := a.Options()
	launch := Launch{Env: environ.Without(options.Environ, goalVariable, waitsVariable)}
	session, _ := h.Files().Load(options.Dir, environ.Getenv(launch.Env))
	var own []installed
	for _, entry := range activeEntries(session, loading.Skipped) {
		if h.hasPolicy(entry.Handler, options) {
			own = append(own, entry)
		} else {
			launch.Foreign = entry.file.Path
		}
	}
	if launch.Foreign == "" {
		launch.Env = append(launch.Env, goalVariable+"="+a.Config().ProjectDir)
	}
	toolHooks := ToolHooks(a)
	if len(toolHooks) == 0 {
		if len(own) == 0 && launch.Foreign == "" {
			launch.Env = h.WithoutSecrets(a, launch.Env)
		}
		return launch, nil
	}

	off := loading.Off
	if found := session.SwitchedOff(hostsettings.File{Scope: hostsettings.User}, hostsettings.Handler{}); found != nil {
		off = found.Key + " in " + found.Path
	}
	isManaged := func(entry installed) bool { return entry.file.Scope == hostsettings.Managed }
	// Lent entries would not run, but the administrator's do, and they have the goal's policy.
	if off != "" && slices.ContainsFunc(own, isManaged) {
		if loading.AskTimeout > 0 {
			return launch, fmt.Errorf("%s leaves %s only its managed hooks, which cannot wait for a person: "+
				"pass --ask-timeout 0", off, h.title)
		}
		return launch, nil
	}
	if off != "" {
		return launch, fmt.Errorf("%s turns hooks off in %s, so hook %q would not see its tool calls: "+
			"remove it, or give the goal a --config without such hooks", off, h.title, toolHooks[0])
	}
	if loading.AskTimeout > 0 && len(own) > 0 {
		launch.Env = append(launch.Env, waitsVariable+"=1")
	}
	handlers, err := h.handlersInATurn(a, loading.AskTimeout)
	if err == nil {
		launch.Args, err = h.lend(loan{loading, handlers, own, session, environ.Getenv(launch.Env)})
	}
	return launch, err
}

// installed is an entry for the bridge in a settings file.
type installed struct {
	hostsettings.Handler
	file hostsettings.File
}

func activeEntries(session hostsettings.Session, skipped []hostsettings.Scope) (entries []installed) {
	for _, document := range session.Documents {
		for _, handler := range hostsettings.BridgeHandlers(document.Result) {
			read := !document.Unread && !slices.Contains(skipped, document.Scope)
			if read && session.SwitchedOff(document.File, handler) == nil {
				entries = append(entries, installed{handler, document.File})
			}
		}
	}
	return entries
}

// hasPolicy reports whether an entry uses the files, the database and the server that options name.
func (h *Host) hasPolicy(handler hostsettings.Handler, options app.Options) bool {
	entry, err := entryOf(handler)
	if err != nil {
		return false
	}
	entry.Dir = options.Dir
	getenv := environ.Getenv(entry.Apply(options.Environ))
	theirs, err := entry.Resolve(getenv)
	theirLog, _ := app.DatabasePath(getenv)
	ourLog, _ := app.DatabasePath(environ.Getenv(options.Environ))
	sameFiles := cmp.Or(theirs.ConfigFile, theirs.UserFile) == cmp.Or(options.ConfigFile, options.UserFile)
	return err == nil && sameFiles && theirLog == ourLog && theirs.Server == options.Server
}

// handlersInATurn returns what agent install would write for a's policy, less the [Lifecycle].
func (h *Host) handlersInATurn(a *app.App, askTimeout time.Duration) (map[string]handler, error) {
	options := a.Options()
	getenv := environ.Getenv(environ.Without(options.Environ, configVariable, serverVariable))
	entry, err := Entry{Policy: options.Policy}.Pin(getenv)
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	in := Installation{Program: program, Entry: entry, Needs: Needs(a.Engine().Hooks()), OS: runtime.GOOS}
	handlers := map[string]handler{}
	for _, event := range h.events {
		if err == nil && !slices.Contains(Lifecycle(), event.event) {
			in.Entry.AskTimeout = 0
			if canWaitAt(event.event) {
				in.Entry.AskTimeout = askTimeout
			}
			handlers[event.name], err = h.handler(event, in)
		}
	}
	return handlers, err
}
