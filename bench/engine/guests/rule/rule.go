// Package rule is the rule of the Go guests, on encoding/json and regexp.
package rule

import (
	"encoding/json"
	"regexp"
)

var forcedPush = regexp.MustCompile(`git\s+push\b.*--force`)

// cold is set by the linker, for a guest that does not warm up.
var cold string

// encoding/json and regexp build their caches at first use. Every call starts from the snapshot,
// so unless that use comes during initialisation, every call builds them again.
func init() {
	if cold == "" {
		Judge([]byte(`{"tool_name":"Bash","tool_input":{"command":"git push origin --force"}}`))
	}
}

// Judge returns the verdict on an event, which is empty for a pass.
func Judge(event []byte) []byte {
	var e struct {
		ToolName  string `json:"tool_name"`
		ToolInput struct {
			Command string `json:"command"`
		} `json:"tool_input"`
	}
	if err := json.Unmarshal(event, &e); err != nil {
		panic(err)
	}
	if e.ToolName != "Bash" || !forcedPush.MatchString(e.ToolInput.Command) {
		return nil
	}
	return []byte(`{"decision":"block","reason":"no forced pushes"}`)
}
