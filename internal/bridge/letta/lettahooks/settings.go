// Package lettahooks reads the hooks in Letta Code's settings files, and has the engine run them in
// Letta's contract. They are shell commands, and are not confined.
package lettahooks

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

const (
	commandTimeout = time.Minute
	promptTimeout  = 30 * time.Second
	longestTimeout = 24 * time.Hour
	maxHooks       = 256
)

// Events lists Letta's events that also fire here.
func Events() []abi.EventName {
	return []abi.EventName{
		abi.SessionStart, abi.UserPromptSubmit, abi.PreToolUse, abi.PermissionRequest, abi.PostToolUse,
		abi.PostToolUseFailure, abi.Stop, abi.Notification, abi.PreCompact, abi.SessionEnd,
	}
}

// Settings is the "hooks" of one file.
type Settings struct {
	// Disabled is nil if the file does not say.
	Disabled *bool
	Hooks    []Hook
}

// Hook is one handler. Its JSON form holds all that decides what it does.
type Hook struct {
	// Event is as the file spells it, and need not be one of [Events].
	Event   abi.EventName
	Matcher string
	// One of Command and Prompt is set.
	Command, Prompt string
	Timeout         time.Duration

	// Name is unique in the file.
	Name string `json:"-"`
	Line int    `json:"-"`
}

// String says what the hook does, for a person.
func (h Hook) String() string {
	what := fmt.Sprintf("command %q", h.Command)
	if h.Prompt != "" {
		what = fmt.Sprintf("prompt %q", h.Prompt)
	}
	if h.Matcher != "" {
		what += fmt.Sprintf(" for tools %q", h.Matcher)
	}
	return what
}

// Error is a fault in a settings file.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Parse reads a settings file. Its error is an [*Error].
func Parse(text string) (Settings, error) {
	p := parser{text: text, seen: map[abi.EventName]int{}}
	if strings.TrimSpace(text) == "" {
		return p.Settings, nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return p.Settings, &Error{p.line(int(syntax.Offset) - 1), syntax.Error() + ": correct the JSON"}
	}
	top, err := p.object(gjson.Parse(text), "the file")
	if err != nil || top["hooks"].Type == gjson.Null {
		return p.Settings, err
	}
	events, err := p.object(top["hooks"], `"hooks"`)
	if err != nil {
		return p.Settings, err
	}
	for key, value := range top["hooks"].ForEach {
		switch {
		case value.Index != events[key.Str].Index: // a later value has replaced it
		case key.Str == "disabled":
			p.Disabled = new(value.Type == gjson.True)
		default:
			if err := p.each(value, key.Str, func(group gjson.Result) error {
				return p.group(abi.EventName(key.Str), group)
			}); err != nil {
				return Settings{}, err
			}
		}
	}
	return p.Settings, nil
}

type parser struct {
	Settings
	text string
	seen map[abi.EventName]int
}

func (p *parser) line(offset int) int { return 1 + strings.Count(p.text[:max(offset, 0)], "\n") }

func (p *parser) fault(at gjson.Result, format string, args ...any) error {
	return &Error{p.line(at.Index), fmt.Sprintf(format, args...)}
}

// object keeps the last value of a repeated key, as Letta Code does.
func (p *parser) object(value gjson.Result, what string) (map[string]gjson.Result, error) {
	if !value.IsObject() {
		return nil, p.fault(value, "%s must be a JSON object", what)
	}
	members := map[string]gjson.Result{}
	for key, member := range value.ForEach {
		for _, known := range []string{"hooks", "matcher", "timeout"} {
			if key.Str != known && strings.EqualFold(strings.TrimSpace(key.Str), known) {
				return nil, p.fault(member, "the key %q would be ignored: write %q", key.Str, known)
			}
		}
		members[key.Str] = member
	}
	return members, nil
}

func (p *parser) each(list gjson.Result, name string, visit func(gjson.Result) error) error {
	if list.Type == gjson.Null {
		return nil
	}
	if !list.IsArray() {
		return p.fault(list, "%.80q must be a list", name)
	}
	for _, element := range list.ForEach {
		if err := visit(element); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) group(event abi.EventName, value gjson.Result) error {
	group, err := p.object(value, "an event's entry")
	if err != nil {
		return err
	}
	if !group["hooks"].Exists() {
		return p.fault(value, `the entry has no "hooks": write {"hooks": [{"type": "command", "command": "..."}]}`)
	}
	hook := Hook{Event: event}
	if spec, _ := abi.LookupEvent(string(event)); spec.Tool {
		if matcher := group["matcher"]; matcher.Type != gjson.String && matcher.Type != gjson.Null {
			return p.fault(matcher, `"matcher" must be a string, such as "Edit|Write"`)
		}
		hook.Matcher = group["matcher"].Str
	}
	return p.each(group["hooks"], "hooks", func(handler gjson.Result) error { return p.handler(hook, handler) })
}

func (p *parser) handler(hook Hook, value gjson.Result) error {
	handler, err := p.object(value, "a hook")
	if err != nil {
		return err
	}
	switch kind := handler["type"].Str; {
	case len(p.Hooks) == maxHooks:
		return p.fault(value, "the file has more than %d hooks: remove some", maxHooks)
	case kind != "command" && kind != "prompt":
		return p.fault(value, `the hook's "type" is %.40q: write "command" or "prompt"`, kind)
	case strings.TrimSpace(handler[kind].Str) == "":
		return p.fault(value, "the hook has no %q: add one", kind)
	case kind == "command":
		hook.Command, hook.Timeout = handler[kind].Str, commandTimeout
	default:
		hook.Prompt, hook.Timeout = handler[kind].Str, promptTimeout
	}
	if timeout := handler["timeout"]; timeout.Type != gjson.Null {
		milliseconds := timeout.Float()
		if !(milliseconds >= 1) {
			return p.fault(timeout, `"timeout" must be a number of milliseconds, such as 5000`)
		}
		hook.Timeout = time.Duration(min(milliseconds*float64(time.Millisecond), float64(longestTimeout)))
	}
	p.seen[hook.Event]++
	hook.Name, hook.Line = fmt.Sprintf("letta-%s-%d", hook.Event, p.seen[hook.Event]), p.line(value.Index)
	p.Hooks = append(p.Hooks, hook)
	return nil
}
