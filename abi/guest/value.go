package guest

import (
	"encoding/json"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Value is a piece of JSON that is decoded only as far as it is read. The zero Value is absent,
// and reads as the zero of every type.
type Value struct{ raw string }

// Parse wraps text, which must be valid JSON, such as the body of an HTTP response.
func Parse(text string) Value { return Value{strings.Trim(text, " \t\r\n")} }

// Text returns text as a JSON string.
func Text(text string) Value { return Value{asString(AppendQuoted(reserve(quotedSize(text)), text))} }

// Exists reports whether the value is there and is not null.
func (v Value) Exists() bool { return v.raw != "" && v.raw != "null" }

// IsString reports whether the value is a JSON string.
func (v Value) IsString() bool { return len(v.raw) > 1 && v.raw[0] == '"' }

// Raw returns the value's JSON, or "" if it is absent.
func (v Value) Raw() string { return v.raw }

// String returns a string's text, "" for null, and the JSON of any other value.
func (v Value) String() string {
	if v.IsString() {
		return unescape(v.raw[1 : len(v.raw)-1])
	}
	if v.raw == "null" {
		return ""
	}
	return v.raw
}

// Bool reports whether the value is true.
func (v Value) Bool() bool { return v.raw == "true" }

// Int returns a number without its fraction, and 0 for any other value.
func (v Value) Int() int64 {
	if !v.isNumber() {
		return 0
	}
	if strings.ContainsAny(v.raw, ".eE") {
		return int64(v.Float())
	}
	n, _ := strconv.ParseInt(v.raw, 10, 64) // out of range gives the nearest
	return n
}

// Float returns a number, and 0 for any other value.
func (v Value) Float() float64 {
	if !v.isNumber() {
		return 0
	}
	f, _ := strconv.ParseFloat(v.raw, 64) // out of range gives an infinity
	return f
}

func (v Value) isNumber() bool { return v.raw != "" && (v.raw[0] == '-' || v.raw[0]-'0' < 10) }

func (v Value) opensWith(c byte) bool { return v.raw != "" && v.raw[0] == c }

// Decode stores the value in target with encoding/json, which is much slower than reading the
// fields that you need. An absent value leaves target as it is.
func (v Value) Decode(target any) error {
	if v.raw == "" {
		return nil
	}
	return json.Unmarshal([]byte(v.raw), target)
}

// Get returns an object's member. Without an exact match it takes a key in another letter case,
// as a tool that decodes with encoding/json would.
func (v Value) Get(key string) Value {
	var folded Value
	if !v.opensWith('{') {
		return folded
	}
	for name, start := nextKey(v.raw, 1); start != 0; {
		end := skipValue(v.raw, start)
		if name == key && !hasBackslash(key) {
			return Value{v.raw[start:end]}
		}
		if mayMatch(name, key) {
			name = unescape(name)
			if name == key {
				return Value{v.raw[start:end]}
			} else if strings.EqualFold(name, key) {
				folded = Value{v.raw[start:end]}
			}
		}
		name, start = nextKey(v.raw, end)
	}
	return folded
}

// hasBackslash finds the keys that differ from an escaped key with the same bytes.
func hasBackslash(key string) bool { return strings.IndexByte(key, '\\') >= 0 }

// mayMatch rules out most keys by their first byte, without decoding them.
func mayMatch(escaped, key string) bool {
	return escaped == "" || key == "" || escaped[0]|0x20 == key[0]|0x20 ||
		escaped[0] == '\\' || escaped[0]|key[0] >= utf8.RuneSelf
}

// Path follows keys and array indexes joined by dots, such as "tool_input.edits.0.old_string".
func (v Value) Path(path string) Value {
	for step := range strings.SplitSeq(path, ".") {
		if !v.opensWith('[') {
			v = v.Get(step)
			continue
		}
		left, err := strconv.Atoi(step)
		items := v.Items()
		v = Value{}
		for item := range items {
			if left == 0 && err == nil {
				v = item
				break
			}
			left--
		}
	}
	return v
}

// Members yields an object's keys and values in order.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !v.opensWith('{') {
			return
		}
		for name, start := nextKey(v.raw, 1); start != 0; {
			end := skipValue(v.raw, start)
			if !yield(unescape(name), Value{v.raw[start:end]}) {
				return
			}
			name, start = nextKey(v.raw, end)
		}
	}
}

// Items yields an array's values in order.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.opensWith('[') {
			return
		}
		for start := skipBlanks(v.raw, 1); start < len(v.raw) && v.raw[start] != ']'; {
			end := skipValue(v.raw, start)
			if !yield(Value{v.raw[start:end]}) {
				return
			}
			start = skipBlanks(v.raw, end)
		}
	}
}

// Strings yields the text of every string inside the value, at any depth, keys included.
func (v Value) Strings() iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := nextQuote(v.raw, 0); start < len(v.raw); {
			end := skipString(v.raw, start)
			if !yield(Value{v.raw[start:end]}.String()) {
				return
			}
			start = nextQuote(v.raw, end)
		}
	}
}

// With returns a copy of an object in which key, in any letter case, is set to value. An absent
// value removes the key.
func (v Value) With(key string, value Value) Value {
	o := newObject(len(v.raw) + len(value.raw) + quotedSize(key))
	for name, old := range v.Members() {
		if !strings.EqualFold(name, key) {
			o = o.raw(name, old.raw)
		}
	}
	return Value{asString(o.raw(key, value.raw).end())}
}
