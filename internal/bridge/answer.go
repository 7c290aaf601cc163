package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
)

// Options are what an answer needs beside the hooks.
type Options struct {
	// Sessions is required.
	Sessions Sessions
	// Remembered, if set, is a quicker way to the same, for what every tool call asks about.
	Remembered Sessions
	// MaxStopBlocks is how often Stop hooks may send one turn back.
	MaxStopBlocks int
	// Machine is nil where the host runs elsewhere. No path is then looked up on this disk, and
	// events lack the fields that [Derive] fills in.
	Machine *Machine
	// Warning, if set, returns what to show the person beside the answer. It is not called for a request
	// that fails, since the refusal would not show it.
	Warning func() error
	// Ask, if set, waits for a person's answer, for an entry that has an AskTimeout.
	Ask func(context.Context, app.Question) abi.Outcome
}

// Machine describes a host that runs on this machine.
type Machine struct {
	// Getenv reads the host's environment.
	Getenv func(string) string
	// ProjectDir is the project around [Request.StartDir]. The default is the one around the event's cwd.
	ProjectDir string
	// Entry is what the host's settings told the bridge, and Config what that loaded.
	Entry  Entry
	Config *config.Config
	// Parent is the process that started the bridge: the host, or a shell of the host's.
	Parent int
}

func (o Options) getenv(name string) string {
	if o.Machine == nil {
		return ""
	}
	return o.Machine.Getenv(name)
}

// Handle answers one payload. Every fault, a panic included, gives a refusal.
func (h *Host) Handle(ctx context.Context, payload []byte, hooks engine.Dispatcher, opts Options) Reply {
	return h.Read(payload).Answer(ctx, hooks, opts)
}

// Answer is the second half of [Host.Handle], for a caller that picks the hooks by the request.
func (r *Request) Answer(ctx context.Context, hooks engine.Dispatcher, opts Options) (reply Reply) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = r.Refuse(fmt.Errorf("internal error: %v", cause))
		}
	}()
	if r.err != nil {
		return r.Refuse(r.err)
	}
	if r.skip {
		return r.host.reply(r, ruling{})
	}
	r.leaveReceipt(ctx, opts)
	r.joinConversation(opts.getenv(convkey.Variable))
	if r.firedByGoal(opts.Machine) {
		hooks = r.besideGoal(hooks, opts.Machine)
	}
	x := &exchange{Request: r, Options: opts, hooks: hooks}
	if x.leftToWaitingEntry(ctx) {
		return r.host.reply(r, ruling{})
	}
	v, err := x.ruleOnce(ctx)
	err = cmp.Or(context.Cause(ctx), err)
	if err != nil {
		return r.Refuse(err)
	}
	if opts.Warning != nil {
		v = v.noting(opts.Warning())
	}
	return r.host.reply(r, v)
}

// exchange is a request on its way through the hooks.
type exchange struct {
	*Request
	Options
	hooks engine.Dispatcher
	// brief is set by briefPayload.
	brief []byte
	// args is set by hostArgs.
	args []string
}

// unobserved is for a call that observers get through another event.
type unobserved struct{ engine.Dispatcher }

func (u unobserved) Dispatch(ctx context.Context, event []byte) (abi.Outcome, error) {
	return u.Judge(ctx, event)
}

func (x *exchange) rule(ctx context.Context) (ruling, error) {
	if !x.identifySubagent(ctx) {
		return ruling{}, nil
	}
	if x.host.rule != nil {
		return x.host.rule(ctx, x)
	}
	return x.judge(ctx)
}

func (x *exchange) judge(ctx context.Context) (ruling, error) {
	switch x.event.Name {
	case "":
		return ruling{}, nil
	case abi.SubagentStop:
		return x.subagentStop(ctx)
	case abi.PreToolUse, abi.PermissionRequest, abi.PostToolUse:
		return x.toolCall(ctx)
	case abi.PostToolUseFailure:
		return x.failedCall(ctx)
	case abi.UserPromptSubmit:
		return x.prompt(ctx)
	case abi.Stop:
		return x.stop(ctx)
	case abi.SessionEnd:
		return x.sessionEnd(ctx)
	}
	return x.dispatch(ctx, x.event, x.payload)
}

func (x *exchange) dispatch(ctx context.Context, event abi.Event, payload []byte) (ruling, error) {
	encoded, err := x.encode(&event, payload)
	if err != nil {
		return ruling{}, err
	}
	outcome, err := x.hooks.Dispatch(ctx, encoded)
	return x.ruleOn(ctx, &event, outcome), err
}

// encode completes event.
func (x *exchange) encode(event *abi.Event, payload []byte) ([]byte, error) {
	if x.Machine != nil {
		event.Cwd = cmp.Or(event.Cwd, x.Machine.ProjectDir)
		event.ProjectDir = x.Machine.ProjectDir
		derive.Fields(event, dirs.Home(x.Machine.Getenv))
	}
	if len(payload) <= maxHostEventBytes {
		event.HostEvent = payload
	}
	return event.MarshalJSON()
}

// maxHostEventBytes keeps the copy of a payload from pushing its event over the engine's limit.
const maxHostEventBytes = 8 << 20

// toolCall judges each call that the host's one stands for. The strictest decision wins, and
// allow needs every call allowed.
func (x *exchange) toolCall(ctx context.Context) (ruling, error) {
	calls, err := x.calls()
	if err != nil {
		return ruling{}, err
	}
	if x.event.Name == abi.PreToolUse || x.event.Name == abi.PermissionRequest {
		x.event.AddedDirs = x.addedDirs(ctx)
		x.event.AskWaits = x.askTimeout(ctx) > 0
		x.event.CannotAsk = !x.event.AskWaits && (x.host.asks == nil || !x.host.asks(x))
		ctx = x.attempt(ctx, calls)
	}
	all := ruling{decision: abi.Allow, getenv: x.getenv}
	var contexts []string
	objected := 0
	for i, c := range calls {
		v, err := x.dispatchCall(ctx, i, c, all.output)
		if err == nil {
			v, err = x.confirmApproval(ctx, c, v)
		}
		if err != nil {
			return ruling{}, err
		}
		if v.input != nil && v.decision != abi.Block {
			all.input = c.restored(v.input)
			if all.input == nil || len(calls) > 1 {
				v = x.cannotRewrite(v.input)
			}
		}
		if v.context != "" && !slices.Contains(contexts, v.context) {
			contexts = append(contexts, v.context)
		}
		all.output = cmp.Or(v.output, all.output)
		all.lifted = all.lifted || v.lifted
		if v.decision.Stricter(abi.Allow) {
			if objected == 0 || all.hints != (hints{}) {
				all.hints = v.hints
			}
			objected++
		}
		if weight(v.decision) > weight(all.decision) || i == 0 {
			all.decision, all.reason = v.decision, v.reason
			if c.operation != "" && v.reason != "" {
				all.reason = c.input.get("file_path").Str + ": " + v.reason
			}
		}
		// A block that can be lifted goes on to the other calls, so that one answer covers them all.
		if all.decision == abi.Block && (all.hints == hints{} || x.event.AskWaits || objected >= maxObjectedCalls) {
			break
		}
	}
	if all.decision == abi.Block {
		all.input = nil
	}
	all.context = strings.Join(contexts, "\n")
	return all, nil
}

func weight(d abi.Decision) int {
	return slices.Index([]abi.Decision{abi.Allow, abi.Pass, abi.Ask, abi.Block}, d)
}

// shell returns the language of the host's commands. The payload says where it runs, since a server
// may be on another system.
func (x *exchange) shell() string {
	if onWindows(x.event.Cwd) || x.Machine != nil && runtime.GOOS == "windows" {
		return cmp.Or(x.event.Shell, x.host.windowsShell)
	}
	return x.event.Shell
}

// onWindows reports whether a path starts with a drive or a server.
func onWindows(path string) bool {
	return strings.HasPrefix(path, `\\`) || len(path) > 2 && path[0] != '/' && (path[1:3] == `:\` || path[1:3] == ":/")
}

// callEvent returns the event for c. masked is what hooks have made of the result so far.
func (x *exchange) callEvent(c call, masked *string) abi.Event {
	event := x.event
	event.ToolName, event.ToolInput = c.name, c.input.json()
	if c.name == "Bash" {
		event.Shell = cmp.Or(c.shell, x.shell())
	} else {
		event.Shell = ""
	}
	if filepath.IsAbs(c.dir) || onWindows(c.dir) {
		event.Cwd = c.dir
	} else if c.dir != "" {
		event.Cwd = filepath.Join(event.Cwd, c.dir)
	}
	if c.operation != "" {
		event.Extra = map[string]json.RawMessage{"patch_operation": encode(c.operation)}
	}
	if masked != nil && event.Name == abi.PostToolUse {
		event.ToolResponse = *masked
	} else if masked != nil {
		event.Error = *masked
	}
	return event
}
