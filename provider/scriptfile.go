package provider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

const maxScriptBytes = 64 << 20

// scriptReply is one entry of a script.
type scriptReply struct {
	purpose Purpose
	when    string
	// plays is how often the reply can still be played. Below one, it is for ever.
	plays int64
	delay time.Duration

	text, reasoning string
	calls           []Part
	stopReason      StopReason
	usage           abi.Usage
	failure         *Error
	// price is that of the whole script.
	price *price
}

func openScript(spec, path string, settings settings) (Model, error) {
	text, err := textfile.Read(path, maxScriptBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the model's script: %w", err)
	}
	replies, err := parseScript(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	s := &script{spec: spec, settings: settings, price: settings.price, checked: map[Purpose]checked{}}
	for _, reply := range replies {
		s.price = cmp.Or(s.price, reply.price)
		s.statesCosts = s.statesCosts || reply.usage.CostUSD != nil
		if reply.price == nil {
			s.replies = append(s.replies, reply)
		}
	}
	return s, nil
}

// parseScript reads JSON values one after another. An error starts with its line's number.
func parseScript(text string) ([]scriptReply, error) {
	var replies []scriptReply
	failAt := func(offset int, err error) error {
		return fmt.Errorf("%d: %w", 1+strings.Count(text[:min(offset, len(text))], "\n"), err)
	}
	for rest := skipFiller(text); rest != ""; rest = skipFiller(rest) {
		start := len(text) - len(rest)
		var raw json.RawMessage
		if err := json.NewDecoder(strings.NewReader(rest)).Decode(&raw); err != nil {
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				start += int(syntax.Offset) - 1
			} else if errors.Is(err, io.ErrUnexpectedEOF) {
				err = errors.New("this value never ends")
			}
			return nil, failAt(start, fmt.Errorf(`%w: write each reply as JSON, such as {"text": "Done."}`, err))
		}
		value := gjson.Parse(rest[:len(raw)])
		if list := value.Get("replies"); list.IsArray() {
			value = list
		}
		for _, entry := range listOf(value) {
			reply, err := parseReply(entry)
			if err != nil {
				return nil, failAt(start+entry.Index, err)
			}
			replies = append(replies, reply)
		}
		rest = rest[len(raw):]
	}
	if len(replies) == 0 {
		return nil, failAt(0, errors.New(`the script is empty: add a reply, such as {"text": "Done."}`))
	}
	return replies, nil
}

// skipFiller drops the blanks, commas and comments between values.
func skipFiller(text string) string {
	for {
		text = strings.TrimLeft(text, " \t\r\n,")
		if !strings.HasPrefix(text, "#") && !strings.HasPrefix(text, "//") {
			return text
		}
		_, text, _ = strings.Cut(text, "\n")
	}
}

// listOf returns an array's elements, or any other value alone.
func listOf(value gjson.Result) (list []gjson.Result) {
	if !value.IsArray() {
		return []gjson.Result{value}
	}
	for _, element := range value.ForEach {
		list = append(list, element)
	}
	return list
}

func parseReply(entry gjson.Result) (scriptReply, error) {
	reply := scriptReply{plays: 1}
	if entry.Type == gjson.String {
		reply.text = entry.Str
		return reply, nil
	}
	if !entry.IsObject() {
		return reply, fmt.Errorf("a reply is an object or a string, not %.40s", entry.Raw)
	}
	for key, value := range entry.ForEach {
		if value.Type == gjson.Null {
			continue
		}
		if err := reply.set(strings.ToLower(key.Str), value, entry); err != nil {
			return reply, fmt.Errorf("%q %w", key.Str, err)
		}
	}
	return reply, nil
}

func (r *scriptReply) set(key string, value, entry gjson.Result) (err error) {
	switch key {
	case "text", "content":
		r.text = value.String()
	case "reasoning", "thinking":
		r.reasoning = value.String()
	case "judge", "summary":
		r.purpose = Purpose(key)
		if value.Type != gjson.True {
			r.text = value.String()
		}
	case "tool":
		if value.Type == gjson.String {
			value = entry
		}
		return r.addCalls(value)
	case "tool_calls", "tool_call", "tools":
		return r.addCalls(value)
	case "input", "arguments", "id":
		if field(entry, "tool").Type != gjson.String {
			return errors.New(`needs a "tool" beside it`)
		}
	case "when":
		r.when = value.String()
	case "repeat":
		r.plays = value.Int()
		if value.Type == gjson.True {
			r.plays = 0
		} else if value.Type == gjson.False {
			r.plays = 1
		} else if value.Type != gjson.Number || r.plays < 1 {
			return errors.New("must be true or a count")
		}
	case "delay", "delay_ms":
		r.delay, err = scriptDuration(value)
	case "stop_reason":
		r.stopReason = StopReason(value.Str)
		if r.stopReason != EndTurn && r.stopReason != ToolUse && r.stopReason != MaxTokens && r.stopReason != Refusal {
			return errors.New("must be end_turn, tool_use, max_tokens or refusal")
		}
	case "usage":
		decoder := json.NewDecoder(bytes.NewReader([]byte(value.Raw)))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&r.usage) != nil {
			return errors.New(`must look like {"input_tokens": 10, "output_tokens": 5}`)
		}
	case "price":
		r.price, err = parsePrice(strings.Trim(value.String(), "[]"))
		if err != nil || len(entry.Map()) > 1 {
			return errors.New(`must be an entry of its own, such as {"price": "3,15"}`)
		}
	case "error":
		r.failure, err = scriptFailure(value)
	case "comment", "role":
	default:
		return errors.New("is not a key of a reply: use text, reasoning, tool, input, tool_calls, judge, summary, " +
			"when, repeat, delay, usage, price, stop_reason or error")
	}
	return err
}

func (r *scriptReply) addCalls(value gjson.Result) error {
	for _, call := range listOf(value) {
		id := field(call, "id").Str
		if function := field(call, "function"); function.IsObject() {
			call = function
		}
		name := field(call, "name", "tool").Str
		if name == "" {
			return errors.New(`holds a call without a name: write {"name": "Bash", "input": {"command": "ls"}}`)
		}
		input := field(call, "input", "arguments").String()
		r.calls = append(r.calls, Part{Kind: ToolCall, ID: id, Name: name, Input: []byte(input)})
	}
	return nil
}

// field returns the value of the first key that has one of the names, in any letter case.
func field(object gjson.Result, names ...string) gjson.Result {
	for key, value := range object.ForEach {
		for _, name := range names {
			if strings.EqualFold(key.Str, name) {
				return value
			}
		}
	}
	return gjson.Result{}
}

func scriptDuration(value gjson.Result) (time.Duration, error) {
	text := value.String()
	if value.Type == gjson.Number {
		text += "ms"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New(`must be milliseconds, or a duration such as "2s"`)
	}
	return d, nil
}

// scriptFailure reads a kind's name, an HTTP status, a message, or an object with any of them.
func scriptFailure(value gjson.Result) (*Error, error) {
	kinds := map[string]*Error{
		"auth": {Kind: ErrAuth, Status: 401}, "quota": {Kind: ErrQuota, Status: 402},
		"no_model": {Kind: ErrNoModel, Status: 404}, "overflow": {Kind: ErrOverflow, Status: 400},
		"passing": {Kind: ErrPassing, Status: 503}, "cut": {Kind: ErrCut, Status: 200},
		"bound": {Kind: ErrBound, Status: 400}, "rejected": {Kind: ErrRejected, Status: 400},
	}
	name, status, message := field(value, "kind").Str, int(field(value, "status").Int()), field(value, "message").Str
	switch {
	case value.Type == gjson.Number:
		status = int(value.Int())
	case kinds[value.Str] != nil:
		name = value.Str
	case !value.IsObject():
		message = value.String()
	}
	failure := kinds[cmp.Or(name, "rejected")]
	if failure == nil {
		return nil, errors.New("has an unknown kind: " +
			"use auth, quota, no_model, overflow, passing, cut, bound or rejected")
	}
	if name == "" {
		failure.Kind = classify(status, "", message)
	}
	failure.Status = cmp.Or(status, failure.Status)
	failure.Message = cmp.Or(oneLine(message), failure.Kind.Error())
	failure.Message += " (HTTP " + strconv.Itoa(failure.Status) + ", as scripted)"
	failure.scripted, failure.overload = true, isOverload(failure.Status, message)
	var err error
	if after := field(value, "retry_after"); after.Exists() {
		failure.retryAfter, err = scriptDuration(after)
	}
	return failure, err
}
