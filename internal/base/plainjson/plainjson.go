// Package plainjson writes JSON in which <, > and & stand as themselves.
package plainjson

import (
	"bytes"
	"encoding/json"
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
