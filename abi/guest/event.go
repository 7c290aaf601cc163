package guest

import "strings"

// Event is one event. Each method decodes one field, and gives the zero value if the event lacks
// it. The text is scanned once, and only as far as the fields that are read.
type Event struct {
	json Value
	// seen holds the first count members, and next is where the one after them starts.
	next, count int
	seen        [24]member
}

type member struct{ key, value string }

// NewEvent wraps an event's JSON. A hook needs it only to warm itself up or in tests.
func NewEvent(text string) *Event { return &Event{json: Parse(text), next: 1} }

// JSON returns the whole event.
func (e *Event) JSON() Value { return e.json }

// Get returns a top-level field by its JSON key, also one that the engine does not know.
func (e *Event) Get(key string) Value {
	for i := 0; i < e.count || e.scan(); i++ {
		if e.seen[i].key == key {
			if hasBackslash(key) {
				return e.json.Get(key)
			}
			return Value{e.seen[i].value}
		}
	}
	if e.count == len(e.seen) {
		return e.json.Get(key)
	}
	for _, m := range e.seen[:e.count] {
		if mayMatch(m.key, key) && strings.EqualFold(unescape(m.key), key) {
			return e.json.Get(key)
		}
	}
	return Value{}
}

// scan adds the next member to seen, if there is one and it has room.
func (e *Event) scan() bool {
	if e.count == len(e.seen) {
		return false
	}
	text := e.json.raw
	key, start := nextKey(text, e.next)
	if start == 0 {
		return false
	}
	e.next = skipValue(text, start)
	e.seen[e.count] = member{key, text[start:e.next]}
	e.count++
	return true
}
