package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
)

// MaxEventBytes is the size of the largest event. A larger one is refused, never clipped.
const MaxEventBytes = 32 << 20

// Events up to smallEvent bytes are parsed without waiting for the scheduler.
const smallEvent = 8 << 10

// ErrBadEvent marks input that is not an event, or that could be read in two ways.
var ErrBadEvent = errors.New("not a valid event")

// event is checked JSON and the fields that routing needs, which share its memory.
type event struct {
	raw                       []byte
	route                     *route
	tool, id, session, issued []byte
	// blank says that event_id or timestamp is there but empty, and misspelt that the event's
	// name is not in its usual form.
	blank, misspelt bool
	// needsRealPath says that the event is from this machine, and states no real_path.
	needsRealPath bool
	// original is what the first hook saw.
	original []byte
	// stated is the outcome that the event came with, if any.
	stated []byte

	timeSlices engineSlices
	// unmatched is why the last filter could not be applied.
	unmatched error
}

// receive is parse for an event that a caller has sent, and whose work the scheduler must see.
func (e *Engine) receive(ctx context.Context, raw []byte) (v event, err error) {
	timeSlices := engineSlices{ctx, e.options.Scheduler}
	parse := func() { v, err = e.parse(raw) }
	if len(raw) <= smallEvent {
		parse()
	} else if refused := timeSlices.take(parse); refused != nil {
		parse() // the event's hooks report the refusal, in the way that its kind needs
	}
	v.timeSlices = timeSlices
	return v, err
}

func (e *Engine) parse(raw []byte) (event, error) {
	parsed, err := e.scan(bytes.TrimPrefix(raw, []byte("\ufeff")))
	if err != nil {
		return parsed, fmt.Errorf("%w: %w", ErrBadEvent, err)
	}
	return parsed, nil
}

func (e *Engine) scan(raw []byte) (event, error) {
	parsed := event{raw: raw, needsRealPath: !e.options.Remote}
	if len(raw) > MaxEventBytes {
		return parsed, fmt.Errorf("its %d bytes are over the limit of %d MiB", len(raw), MaxEventBytes>>20)
	}
	var room [16]jsonscan.Member
	members, err := jsonscan.Object(raw, "tool_input", room[:0])
	if err != nil {
		return parsed, err
	}
	var name []byte
	for i := range members {
		member := &members[i]
		var field *[]byte
		switch string(member.Key) {
		case "hook_event_name":
			field = &name
		case "tool_name":
			field = &parsed.tool
		case "event_id":
			field = &parsed.id
		case "session_id":
			field = &parsed.session
		case "timestamp":
			field = &parsed.issued
		case outcomeKey:
			parsed.stated = member.Value
			continue
		case "real_path":
			if member.Value[0] == '"' && len(member.Value) > len(`""`) {
				parsed.needsRealPath = false
			}
			continue
		case "cwd", "tool_input", "tool_use_id", "agent_id", "conversation_id", "turn_id",
			"project_dir", "home_dir", "git_branch":
			continue
		default:
			if err := checkSpelling(member.Key); err != nil {
				return parsed, err
			}
			continue
		}
		text, isText := jsonscan.Text(member.Value)
		if isNumber := member.Value[0]-'0' < 10; isNumber && field != &name && field != &parsed.tool {
			text = member.Value // no routing depends on an id or a time
		} else if !isText && string(member.Value) != "null" {
			return parsed, fmt.Errorf("%s must be a string", member.Key)
		}
		*field = text
		parsed.blank = parsed.blank || len(text) == 0 && (field == &parsed.id || field == &parsed.issued)
	}
	parsed.route = e.routes[string(name)]
	if parsed.route == nil {
		if len(name) == 0 {
			return parsed, errors.New("it has no hook_event_name")
		}
		spec, err := lookupEvent(string(name))
		if err != nil {
			return parsed, err
		}
		parsed.route, parsed.misspelt = e.routes[string(spec.Name)], true
	}
	if parsed.route.spec.Tool && len(parsed.tool) == 0 {
		return parsed, fmt.Errorf("%s needs a tool_name", parsed.route.spec.Name)
	}
	return parsed, nil
}

func lookupEvent(name string) (abi.EventSpec, error) {
	spec, known := abi.LookupEvent(name)
	if !known {
		var names []string
		for _, spec := range abi.Events() {
			names = append(names, string(spec.Name))
		}
		return spec, fmt.Errorf("unknown event %.64q: use one of %s", name, strings.Join(names, ", "))
	}
	return spec, nil
}

// checkSpelling refuses a known field in another letter case, which some hooks would read and
// others miss.
func checkSpelling(key []byte) error {
	if !slices.ContainsFunc(key, func(c byte) bool { return c-'A' < 26 || c >= 0x80 }) {
		return nil
	}
	for _, field := range knownFields() {
		if bytes.EqualFold(key, []byte(field)) {
			return fmt.Errorf("the key %q must be spelt %q", key, field)
		}
	}
	return nil
}

var knownFields = sync.OnceValue(func() []string {
	fields := abi.CommonFields()
	for _, spec := range abi.Events() {
		fields = append(fields, spec.Fields...)
	}
	slices.Sort(fields)
	return slices.Compact(fields)
})

// stamp gives the event its id, time and usual name, where it lacks them. It returns buffer,
// which may have grown and may now hold the event.
func (v *event) stamp(now time.Time, buffer []byte) []byte {
	if v.misspelt {
		v.raw, _ = sjson.SetBytes(v.raw, "hook_event_name", string(v.route.spec.Name))
		v.misspelt = false
	}
	if len(v.id) > 0 && len(v.issued) > 0 {
		return buffer
	}
	const room = len(`{"event_id":"","timestamp":"",`) + 36 + len(timeLayout)
	stamped := append(slices.Grow(buffer[:0], room+len(v.raw)), '{')
	if len(v.id) == 0 {
		v.dropBlank("event_id")
		stamped = appendID(append(stamped, `"event_id":"`...))
		v.id = stamped[len(`{"event_id":"`):]
		stamped = append(stamped, `",`...)
	}
	if len(v.issued) == 0 {
		v.dropBlank("timestamp")
		start := len(stamped) + len(`"timestamp":"`)
		stamped = now.UTC().AppendFormat(append(stamped, `"timestamp":"`...), timeLayout)
		v.issued = stamped[start:]
		stamped = append(stamped, `",`...)
	}
	v.raw = append(stamped, v.raw[bytes.IndexByte(v.raw, '{')+1:]...)
	return v.raw
}

const timeLayout = time.RFC3339Nano

func (v *event) dropBlank(key string) {
	if v.blank {
		v.raw, _ = sjson.DeleteBytes(v.raw, key)
	}
}

// appendID appends a random UUID from the runtime's generator, which needs no system call.
func appendID(out []byte) []byte {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()&^0xf000|0x4000)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()>>2|1<<63)
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		out = append(hex.AppendEncode(out, part), '-')
	}
	return hex.AppendEncode(out, id[10:])
}

func newID() string { return string(appendID(nil)) }
