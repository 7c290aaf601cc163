package claude

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

// promptTimeout is Claude Code's default for a command on UserPromptSubmit.
const promptTimeout = 30 * time.Second

// command is a command hook in Claude Code's settings, and its [hookcmd.Contract].
type command struct {
	hostsettings.Handler
	spec    abi.EventSpec
	dir     string
	argv    []string
	scripts hookcmd.Scripts
	matcher fieldMatcher
	// only holds the rules of the handler's "if".
	only []permit.Rule
	peer *Peer
}

// newCommand reads a handler that starts in dir, and pins its scripts.
func newCommand(
	handler hostsettings.Handler, spec abi.EventSpec, dir string, reader *hookcmd.Reader,
) (*command, error) {
	c := &command{Handler: handler, spec: spec, dir: dir}
	switch kind, shell := handler.Get("type").Str, handler.Get("shell").Str; {
	case kind != "command":
		return nil, fmt.Errorf("its type is %.40q, and only a command runs here", kind)
	case strings.TrimSpace(handler.Command()) == "":
		return nil, errors.New("it has no command")
	case handler.Get("args").IsArray():
		expand := strings.NewReplacer("${"+hookcmd.ProjectVariable+"}", dir)
		c.argv = []string{expand.Replace(handler.Command())}
		for _, arg := range handler.Get("args").Array() {
			c.argv = append(c.argv, expand.Replace(arg.String()))
		}
	case shell != "" && shell != "bash":
		return nil, fmt.Errorf("its shell is %.40q, and only bash runs here", shell)
	default:
		shell, _ = proc.Shell() // without one, the hook fails when it starts
		c.argv = []string{cmp.Or(shell, "sh"), "-c", handler.Command()}
	}
	var matcherErr, scriptErr error
	c.matcher, matcherErr = newFieldMatcher(spec.Name, handler.Matcher)
	place := hookcmd.Place{Dir: dir, Project: dir, Home: dirs.Home(os.Getenv)}
	c.scripts, scriptErr = hookcmd.Pin(c.argv, place, reader.Read)
	return c, cmp.Or(matcherErr, scriptErr, addRules(&c.only, texts(handler.Get("if"))...))
}

// content is all that decides what the hook does.
func (c *command) content() []any {
	return []any{c.Event, c.Matcher, c.Get(`@pretty:{"sortKeys":true}|@ugly`).Raw, c.scripts.Present()}
}

func isAsync(handler hostsettings.Handler) bool {
	return handler.Get("async").Bool() || handler.Get("asyncRewake").Bool()
}

// hook returns the engine's hook, without its identity.
func (c *command) hook(p *Peer) engine.Hook {
	c.peer = p
	timeout := defaultCallbackTimeout
	if c.spec.Name == abi.UserPromptSubmit {
		timeout = promptTimeout
	}
	hook := newHook(c.spec, c.Matcher, c.Result, timeout)
	hook.Command = c.argv
	hook.Launch = hookcmd.Launch{
		Scripts: c.scripts, Dir: c.dir, Contract: c, Once: c.spec.Power == abi.Observed || isAsync(c.Handler),
	}
	if hook.Launch.Once {
		hook.Mode = abi.Observe
	}
	return hook
}

// Request implements [hookcmd.Contract].
func (c *command) Request(event []byte, env []string) (*hookcmd.Request, error) {
	settings := c.peer.Agent.Settings()
	if !c.matcher.matches(event) || !c.meetsCondition(gjson.ParseBytes(event), settings.Policy) {
		return nil, nil
	}
	input, err := c.peer.hookInput(event)
	if err != nil {
		return nil, err
	}
	env = slices.Concat(env, settings.Env, []string{hookcmd.ProjectVariable + "=" + c.dir})
	return &hookcmd.Request{Stdin: append(input, '\n'), Env: env}, nil
}

func (c *command) meetsCondition(event gjson.Result, policy permit.Policy) bool {
	if len(c.only) == 0 || !c.spec.Tool {
		return true
	}
	// A deny rule matches in doubt, as a filter for a guard must.
	filter := permit.Policy{Deny: c.only, Cwd: policy.Cwd, Home: policy.Home}
	ruling, _ := filter.Check(permit.Call{
		Tool: event.Get("tool_name").Str, Input: []byte(event.Get("tool_input").Raw), Dir: event.Get("cwd").Str,
	})
	return ruling == permit.Denied
}

// Verdict implements [hookcmd.Contract].
func (c *command) Verdict(_ []byte, exit claudehook.Exit) (abi.Verdict, error) {
	answer, err := claudehook.Read(c.spec.Name, exit)
	if err != nil {
		return abi.Verdict{}, err
	}
	if answer.Notice != "" {
		c.peer.Warn("a " + c.Event + " hook says: " + answer.Notice)
	}
	return c.peer.follow(answer), nil
}
