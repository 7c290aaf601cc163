package lettahooks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const (
	// maxFeedback bounds the words that a hook passes on, and maxStdout its whole answer.
	maxFeedback = 10_000
	maxStdout   = 8 << 20

	// observerWait is well within the time that an exiting process gives observers.
	observerWait = engine.ExitWait * 2 / 3

	exitBlock = 2
	// The shell's own statuses for a command that it could not start.
	exitNotExecutable, exitNotFound = 126, 127
)

// forEngine returns h without a Source. Its event must be one of [Events]. Without an App, it is
// only for listing.
func (h Hook) forEngine(a *app.App) engine.Hook {
	hook := engine.Hook{Name: h.Name, Events: []abi.EventName{h.Event}, Timeout: h.Timeout, Mode: abi.Enforce}
	// The engine's matcher is looser than Letta's, so it only spares a call that could not match.
	if h.Matcher != "" && !strings.ContainsAny(h.Matcher, `\.+*?()[]{}^$, `) && strings.Trim(h.Matcher, "|") != "" {
		hook.Matcher = h.Matcher
	}
	hook.Grant.Rewrite = h.Event == abi.PreToolUse && h.Command != ""
	if h.Event == abi.PostToolUse { // Letta's fires on failures too
		hook.Events = append(hook.Events, abi.PostToolUseFailure)
	}
	call := &call{app: a, hook: h, pattern: sync.OnceValue(h.pattern)}
	hook.Func = call.judge
	if spec, _ := abi.LookupEvent(string(h.Event)); spec.Power == abi.Observed {
		hook.Func, hook.Mode, hook.Timeout = call.observe, abi.Observe, max(h.Timeout, engine.ExitWait)
		hook.RunsCommands, call.observed = true, true
	}
	return hook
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

type call struct {
	app      *app.App
	hook     Hook
	pattern  func() *regexp2.Regexp
	observed bool
}

func (c *call) warn(format string, args ...any) string {
	warning := fmt.Sprintf("hook %q: ", c.hook.Name) + strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	if warn := c.app.Options().Warn; warn != nil {
		warn(warning)
	}
	return warning
}

// observe starts the command exactly once. The engine would start it again after a failure, or
// after an exit that cut it short, so a failure is only reported and a slow one is left to finish.
func (c *call) observe(ctx context.Context, event []byte) (abi.Verdict, error) {
	done := make(chan abi.Verdict, 1)
	go func() {
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.hook.Timeout)
		defer cancel()
		verdict, err := c.judge(limited, event)
		if err != nil {
			verdict.Reason = c.warn("%v", err)
		}
		done <- verdict
	}()
	select {
	case verdict := <-done:
		return verdict, nil
	case <-time.After(observerWait):
		return abi.Verdict{Reason: "it was left to finish"}, nil
	}
}

func (c *call) judge(ctx context.Context, raw []byte) (abi.Verdict, error) {
	var event abi.Event
	if err := json.Unmarshal(raw, &event); err != nil {
		return abi.Verdict{}, err
	}
	if applies, err := c.applies(&event); !applies {
		return abi.Verdict{}, err
	}
	event.Cwd = cmp.Or(event.Cwd, c.app.Options().Dir)
	if c.hook.Prompt != "" {
		return c.askModel(ctx, input(c.hook.Event, &event))
	}
	return c.runCommand(ctx, &event)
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

func (c *call) runCommand(ctx context.Context, event *abi.Event) (abi.Verdict, error) {
	shell, err := c.shell()
	if err != nil {
		return abi.Verdict{}, err
	}
	cmd := proc.Command(ctx, shell, "-c", c.hook.Command)
	cmd.Dir, cmd.Env, cmd.Stdin = event.Cwd, c.environ(event), bytes.NewReader(input(c.hook.Event, event))
	stdout, stderr := &proc.Bounded{Limit: maxStdout}, &mask.Output{Limit: maxFeedback}
	if !c.observed { // a pipe would break if the command outlived us
		cmd.Stdout, cmd.Stderr = stdout, stderr
	}
	err = cmd.Run()
	said := strings.TrimSpace(stderr.Text(c.mask))
	switch status := cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return abi.Verdict{}, fmt.Errorf("it ran past its timeout of %s", c.hook.Timeout)
	case cmd.ProcessState == nil:
		return abi.Verdict{}, fmt.Errorf("the command could not start: %w", err)
	case status == exitNotFound || status == exitNotExecutable:
		return abi.Verdict{}, fmt.Errorf("the command could not start (%.300s): check its path, and that it is executable", cmp.Or(said, cmd.ProcessState.String()))
	case status < 0:
		return abi.Verdict{}, fmt.Errorf("the command was killed (%s)", cmd.ProcessState)
	case c.hook.Event == abi.SessionStart: // its output counts whatever the status
		verdict := abi.Verdict{Context: c.feedback(stdout.String())}
		if status != 0 {
			verdict.Reason = c.warn("exit status %d does not block. %.300s", status, said)
		}
		return verdict, nil
	case status == exitBlock:
		return c.block(said), nil
	case status != 0:
		return abi.Verdict{Reason: c.warn("exit status %d does not block. %.300s", status, said)}, nil
	case stdout.Clipped() && c.hook.Event == abi.PreToolUse && strings.HasPrefix(stdout.String(), "{"):
		return abi.Verdict{}, errors.New("its answer is over 8 MiB")
	}
	return c.answer(event, strings.TrimSpace(stdout.String()))
}

func (c *call) shell() (string, error) {
	shell, err := exec.LookPath(environ.Getenv(c.app.Options().Environ)("SHELL"))
	// A service's account often has a shell that runs nothing.
	if err != nil || strings.HasSuffix(shell, "/nologin") || strings.HasSuffix(shell, "/false") {
		return proc.Shell()
	}
	return shell, nil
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
func (c *call) answer(event *abi.Event, stdout string) (verdict abi.Verdict, err error) {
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
			verdict.UpdatedInput, err = merge(event.ToolInput, []byte(update.Raw))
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
