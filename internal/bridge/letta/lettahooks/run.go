package lettahooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/rule/claudehook"
	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
)

const (
	// maxFeedback bounds the words that a hook passes on.
	maxFeedback = 10_000

	// The shell's own statuses for a command that it could not start.
	exitNotExecutable, exitNotFound = 126, 127
)

// engineHook returns h without a Source. Its event must be one of [Events].
func (l loader) engineHook(h Hook) engine.Hook {
	hook := engine.Hook{Name: h.Name, Events: []abi.EventName{h.Event}, Timeout: h.Timeout, Mode: abi.Enforce}
	// The engine's matcher is looser than Letta's, so it only spares a call that could not match.
	if h.Matcher != "" && !strings.ContainsAny(h.Matcher, `\.+*?()[]{}^$, `) && strings.Trim(h.Matcher, "|") != "" {
		hook.Matcher = h.Matcher
	}
	hook.Grant.Rewrite = h.Event == abi.PreToolUse && h.Command != ""
	if h.Event == abi.PostToolUse { // Letta's fires on failures too
		hook.Events = append(hook.Events, abi.PostToolUseFailure)
	}
	call := &call{app: l.app, hook: h, dir: l.Dir, pattern: sync.OnceValue(h.pattern)}
	if spec, _ := abi.LookupEvent(string(h.Event)); spec.Power == abi.Observed {
		hook.Mode = abi.Observe
	}
	if h.Prompt != "" {
		hook.Func = call.judgeByModel
		return hook
	}
	hook.Command, hook.Unconfined = []string{shell(l.Getenv), "-c", h.Command}, true
	hook.Launch = hookcmd.Launch{Dir: l.Dir, Contract: call, Once: hook.Mode == abi.Observe}
	return hook
}

func shell(getenv func(string) string) string {
	path, err := exec.LookPath(getenv("SHELL"))
	// A service's account often has a shell that runs nothing.
	if err != nil || strings.HasSuffix(path, "/nologin") || strings.HasSuffix(path, "/false") {
		path, _ = proc.Shell() // without one, the hook fails when it starts
	}
	return cmp.Or(path, "sh")
}

// pattern is the matcher as a JavaScript expression, or nil for one that is only a name.
func (h Hook) pattern() *regexp2.Regexp {
	pattern, err := regexp2.Compile("^(?:"+h.Matcher+")$", regexp2.ECMAScript)
	if err != nil {
		return nil
	}
	pattern.MatchTimeout = time.Second
	return pattern
}

// call is Letta Code's contract with one hook. Without an App, the hook is only for listing.
type call struct {
	app     *app.App
	hook    Hook
	dir     string
	pattern func() *regexp2.Regexp
}

func (c *call) warn(format string, args ...any) string {
	warning := fmt.Sprintf("hook %q: ", c.hook.Name) + strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	if warn := c.app.Options().Warn; warn != nil {
		warn(warning)
	}
	return warning
}

// event returns nil for an event that the hook does not get.
func (c *call) event(raw []byte) (*abi.Event, error) {
	var event abi.Event
	if err := json.Unmarshal(raw, &event); err != nil {
		return nil, err
	}
	if applies, err := c.applies(&event); !applies {
		return nil, err
	}
	event.Cwd = cmp.Or(event.Cwd, c.dir)
	return &event, nil
}

func (c *call) judgeByModel(ctx context.Context, raw []byte) (abi.Verdict, error) {
	event, err := c.event(raw)
	if event == nil {
		return abi.Verdict{}, err
	}
	return c.askModel(ctx, input(c.hook.Event, event))
}

func (c *call) applies(event *abi.Event) (bool, error) {
	switch matcher := c.hook.Matcher; {
	case c.hook.Event == abi.Stop:
		return event.StopReason == "" || event.StopReason == "end_turn", nil
	case matcher == "" || matcher == "*":
		return true, nil
	case c.pattern() == nil:
		return matcher == event.ToolName, nil
	}
	return c.pattern().MatchString(event.ToolName)
}

// Request implements [hookcmd.Contract]. The command gets the whole environment, as in Letta Code.
func (c *call) Request(raw []byte, _ []string) (*hookcmd.Request, error) {
	event, err := c.event(raw)
	if event == nil {
		return nil, err
	}
	return &hookcmd.Request{Stdin: input(c.hook.Event, event), Env: c.environ(event)}, nil
}

// Verdict implements [hookcmd.Contract].
func (c *call) Verdict(raw []byte, exit claudehook.Exit) (verdict abi.Verdict, err error) {
	said := c.feedback(exit.Stderr)
	switch {
	case exit.Status == exitNotFound || exit.Status == exitNotExecutable:
		return verdict, fmt.Errorf("the command could not start (exit status %d%s): "+
			"check its path, and that it is executable", exit.Status, claudehook.LastWords(said))
	case exit.Status == claudehook.BlockStatus && c.hook.Event != abi.SessionStart:
		return c.block(said), nil
	case exit.Status != 0:
		verdict.Reason = c.warn("exit status %d does not block. %.300s", exit.Status, said)
	default:
		verdict, err = c.answer(raw, strings.TrimSpace(exit.Stdout))
	}
	if c.hook.Event == abi.SessionStart { // its output counts whatever the status
		verdict.Context = c.feedback(exit.Stdout)
	}
	return verdict, err
}

func (c *call) environ(event *abi.Event) []string {
	env := environ.Without(c.app.Options().Environ,
		"AGENT_ID", "LETTA_AGENT_ID", "CONVERSATION_ID", "LETTA_CONVERSATION_ID", "MEMORY_DIR", "LETTA_MEMORY_DIR")
	env = append(env, "LETTA_HOOK_EVENT="+string(c.hook.Event), "LETTA_WORKING_DIR="+event.Cwd, "USER_CWD="+event.Cwd)
	if event.AgentID != "" {
		env = append(env, "LETTA_AGENT_ID="+event.AgentID, "AGENT_ID="+event.AgentID)
	}
	return env
}

func (c *call) block(reason string) abi.Verdict {
	reason = cmp.Or(reason, "Blocked by hook")
	if c.hook.Command != "" && c.hook.Event != abi.Stop {
		reason = fmt.Sprintf("[%.200s]: %s", c.hook.Command, reason)
	}
	return abi.Verdict{Decision: abi.Block, Reason: reason}
}

// answer reads the output of a command that succeeded, which never approves anything.
func (c *call) answer(event []byte, stdout string) (verdict abi.Verdict, err error) {
	var reply gjson.Result
	if gjson.Valid(stdout) {
		reply = gjson.Parse(stdout)
	}
	switch c.hook.Event {
	case abi.UserPromptSubmit:
		verdict.Context = c.feedback(stdout)
	case abi.PostToolUse, abi.PostToolUseFailure:
		specific := reply.Get("hookSpecificOutput.additionalContext").Str
		verdict.Context = c.feedback(cmp.Or(specific, reply.Get("additionalContext").Str))
	case abi.PreToolUse:
		if update := reply.Get("hookSpecificOutput.updatedInput"); update.IsObject() {
			verdict.UpdatedInput, err = merge([]byte(cmp.Or(gjson.GetBytes(event, "tool_input").Raw, "{}")),
				[]byte(update.Raw))
		}
	default:
	}
	return verdict, err
}

// merge lays the keys of update over those of input.
func merge(input, update []byte) (json.RawMessage, error) {
	merged := map[string]json.RawMessage{}
	for _, layer := range [][]byte{input, update} {
		var keys map[string]json.RawMessage
		if err := json.Unmarshal(layer, &keys); err != nil {
			return nil, fmt.Errorf("the tool's input cannot be updated: %w", err)
		}
		maps.Copy(merged, keys)
	}
	return plainjson.Marshal(merged)
}

func (c *call) feedback(text string) string {
	return clip.Ends(strings.TrimSpace(c.mask(text)), maxFeedback)
}

func (c *call) mask(text string) string {
	if text == "" {
		return ""
	}
	return c.app.Masker().Text(text)
}

func (c *call) askModel(ctx context.Context, input []byte) (abi.Verdict, error) {
	model := c.app.Options().Model
	if model == nil {
		getenv := environ.Getenv(c.app.Options().Environ)
		model = app.FollowModel(getenv, func() string { return c.app.Config().Model })
	}
	prompt := c.hook.Prompt
	if !strings.Contains(prompt, "$ARGUMENTS") {
		prompt += "\n\n$ARGUMENTS"
	}
	reply, err := model.Complete(ctx, strings.ReplaceAll(prompt, "$ARGUMENTS", string(input))+
		"\n\n"+`Reply with only {"ok": true}, or {"ok": false, "reason": "why"}.`)
	if err != nil {
		return abi.Verdict{}, err
	}
	switch verdict := gjson.Parse(reply[max(strings.IndexByte(reply, '{'), 0):]); verdict.Get("ok").Type {
	case gjson.True:
		return abi.Verdict{}, nil
	case gjson.False:
		return c.block(c.feedback(verdict.Get("reason").Str)), nil
	default:
		return abi.Verdict{}, fmt.Errorf("the model's reply is not a verdict: %.200q", reply)
	}
}
