// Package approval says what a person's answer is about: which block, and which call.
package approval

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval/shortid"
)

// ShortIDLength is the length of every [ShortID].
const ShortIDLength = shortid.Length

// ShortID names an event in a message. It starts with a letter, so it is never a number of the log.
func ShortID(eventID string) string {
	sum := sha256.Sum256([]byte(eventID))
	id := sum[:ShortIDLength]
	for i, b := range id {
		alphabet := shortid.Letters + shortid.Digits
		if i == 0 {
			alphabet = shortid.Letters
		}
		id[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(id)
}

// Retried reports whether a blocked event can be sent again and then go through.
func Retried(name abi.EventName) bool {
	return name == abi.PreToolUse || name == abi.PermissionRequest || name == abi.UserPromptSubmit
}

// incidental are the arguments of the standard tools, in any host, that explain a call or say how long
// to wait for it. A model words them anew when it tries again.
var incidental = []string{
	"description", "explanation", "justification", "instruction", "goal",
	"timeout", "timeout_ms", "yield_time_ms", "initial_wait", "max_output_tokens",
}

// Call returns a digest that is the same for two events only if they are the same prompt, or the same
// tool and input, in the same project, folder and branch. input, if not nil, stands for tool_input.
func Call(event, input []byte) string {
	fields := gjson.ParseBytes(event).Map()
	text := func(key string) string { return fields[key].Str }
	cwd := cmp.Or(text("real_cwd"), text("cwd"))
	place := []string{text("project_dir"), cwd, text("git_branch")}
	if text("hook_event_name") == string(abi.UserPromptSubmit) {
		return Digest(place, text("prompt"))
	}
	if input == nil {
		input = []byte(fields["tool_input"].Raw)
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		value = input
	}
	tool, standard := abi.LookupTool(text("tool_name"))
	if arguments, isObject := value.(map[string]any); standard && isObject {
		for key, argument := range arguments {
			isDefault := argument == false && slices.Contains(switches, key)
			if argument == nil || isDefault || slices.Contains(incidental, key) {
				delete(arguments, key)
			}
		}
		// Only "./" is dropped, since ".." after a link is not what it seems.
		if file, isText := arguments[tool.Subject].(string); isText && tool.Effect != abi.RunsCommand {
			arguments[tool.Subject] = absolute(cwd, file)
		}
	}
	return Digest(place, cmp.Or(tool.Name, text("tool_name")), text("shell"), text("patch_operation"), value)
}

// switches are the arguments that are false when absent.
var switches = []string{"run_in_background", "is_background", "dangerouslyDisableSandbox", "replace_all"}

func absolute(cwd, file string) string {
	if path.IsAbs(file) || file != path.Clean(file) && file != "./"+path.Clean(file) {
		return file
	}
	return cwd + "/" + path.Clean(file)
}

// Digest is a short name for values that JSON can hold.
func Digest(values ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(values)
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}
