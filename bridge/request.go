package bridge

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/textfile"
)

// MaxPayloadBytes bounds a host's payload. A larger one is refused.
const MaxPayloadBytes = 32 << 20

// Request is one payload from a host.
type Request struct {
	host    *Host
	payload []byte
	fields  object
	kind    hostEvent
	// event is all of our event but for the tool call, which may become several.
	event abi.Event
	// skip marks a payload that hooks have nothing to say about.
	skip bool
	// err says why the payload cannot be judged.
	err error
}

// Read takes in a payload. One that cannot be read still gives a Request, whose answer is a refusal.
func (h *Host) Read(payload []byte) *Request {
	r := &Request{host: h, payload: payload}
	r.err = r.parse()
	name := r.text(h.eventKey)
	if r.err != nil {
		// Hosts name the event early, so a payload that was cut short still shows how to refuse it.
		name = gjson.GetBytes(r.payload, h.eventKey).Str
	}
	var known bool
	r.kind, known = h.event(name)
	switch {
	case r.err != nil:
	case name == "":
		r.err = fmt.Errorf("the input has no %s: is --host %s the right host?", h.eventKey, h.name)
	case !known && r.get("tool_name").Exists() && name != "PermissionDenied":
		r.err = fmt.Errorf("%s has no tool event named %q: is --host %s the right host?", h.title, name, h.name)
	case !known:
		r.skip = true
	default:
		r.readCommon()
		h.read(r)
	}
	return r
}

func (r *Request) parse() (err error) {
	if len(r.payload) > MaxPayloadBytes {
		return fmt.Errorf("the input is over the limit of %d MiB: work in smaller pieces", MaxPayloadBytes>>20)
	}
	text, err := textfile.Decode(r.payload)
	if err != nil {
		return fmt.Errorf("the input is unreadable: %w", err)
	}
	r.payload = bytes.TrimSpace(text)
	if !json.Valid(r.payload) || r.payload[0] != '{' {
		return errors.New("the input is not one JSON object")
	}
	if tooDeep(r.payload) {
		return fmt.Errorf("the input nests deeper than the limit of %d levels", maxDepth)
	}
	r.fields, err = parseObject(gjson.ParseBytes(r.payload))
	return err
}

// maxDepth bounds nesting, since a walk through a result reads it once for each level.
const maxDepth = 100

func tooDeep(valid []byte) bool {
	if bytes.Count(valid, []byte("["))+bytes.Count(valid, []byte("{")) <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(valid) && depth <= maxDepth; i++ {
		switch c := valid[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}

func (r *Request) readCommon() {
	r.event = abi.Event{
		Name: r.kind.event, Host: r.host.name,
		SessionID: r.text("session_id"), Cwd: r.text(r.host.cwdKey), Model: r.text("model"),
		Source: r.text("source"), Prompt: r.text("prompt"), ToolUseID: r.text("tool_use_id"),
		Reason: r.text("reason"), Trigger: r.text("trigger"), DurationMS: r.get("duration_ms").Int(),
		Message: r.text("message"), NotificationType: r.text("notification_type"),
		AssistantMessage: r.text("last_assistant_message"), StopHookActive: r.get("stop_hook_active").Bool(),
	}
	if r.kind.event == abi.UserPromptSubmit && r.get("prompt").Type != gjson.String {
		r.err = errors.New("the input has no prompt")
	}
}

func (r *Request) get(key string) gjson.Result { return r.fields.get(key) }
func (r *Request) text(key string) string      { return r.get(key).Str }

// Event is our name for the payload's event, or "" if we have none.
func (r *Request) Event() abi.EventName { return r.kind.event }

// Deadline is how long an answer may take if the host's settings give the hook no timeout.
func (r *Request) Deadline() time.Duration {
	if r.kind.event == abi.UserPromptSubmit && r.host.promptPatience > 0 {
		return r.host.promptPatience - margin
	}
	return r.host.patience - margin
}

// margin is how long before a host gives up, and lets the action through, we refuse it.
const margin = 5 * time.Second

// object is a JSON object, in order.
type object []member

type member struct {
	key   string
	value gjson.Result
}

// parseObject refuses a key that is given twice, since the host may read the other one.
func parseObject(value gjson.Result) (object, error) {
	var members object
	seen := map[string]bool{}
	for key, item := range value.ForEach {
		folded := strings.ToLower(key.Str)
		if seen[folded] {
			return nil, fmt.Errorf("the input has the key %q twice", key.Str)
		}
		seen[folded] = true
		members = append(members, member{key.Str, item})
	}
	return members, nil
}

func (o object) get(key string) gjson.Result {
	for _, m := range o {
		if m.key == key {
			return m.value
		}
	}
	return gjson.Result{}
}

func (o object) without(key string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return strings.EqualFold(m.key, key) })
}

// with sets a key, or removes it if value does not exist.
func (o object) with(key string, value gjson.Result) object {
	if !value.Exists() {
		return o.without(key)
	}
	return append(o.without(key), member{key, value})
}

func (o object) withText(key, text string) object {
	return o.with(key, gjson.Result{Type: gjson.String, Str: text, Raw: string(encode(text))})
}

func (o object) json() json.RawMessage {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, encode(m.key)...), ':'), m.value.Raw...)
	}
	return append(out, '}')
}

// encode writes a value that is known to be encodable, and leaves <, > and & as they are.
func encode(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
