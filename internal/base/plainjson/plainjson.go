// Package plainjson writes JSON in which <, > and & stand as themselves, and compares JSON by its value.
package plainjson

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Marshal is [json.Marshal] without the escapes for HTML, which would make a shell command
// unreadable to people and to hooks that search an event's text.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Escape returns text as it is written inside a JSON string.
func Escape(text string) string {
	quoted, _ := Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

// Same reports whether a and b are one value, whatever their spacing, escapes and order of keys.
// Numbers must have the same digits.
func Same(a, b []byte) bool {
	var values [2]any
	for i, text := range [][]byte{a, b} {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&values[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(values[0], values[1])
}
