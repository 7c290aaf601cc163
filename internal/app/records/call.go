package records

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/store"
)

// Input is one form of a tool call's input.
type Input struct {
	Title string
	// Value is usually an object of arguments.
	Value gjson.Result
}

// Inputs returns what a person has to read before allowing a tool call: its input, the host's whole call
// if hooks saw only a part of that, and the input as hooks rewrote it.
func Inputs(entry *store.Entry) (inputs []Input) {
	// A host's own spelling of the same input is about as long.
	const spellingSlack = 32
	add := func(title string, value gjson.Result) {
		if value.Exists() {
			inputs = append(inputs, Input{title, value})
		}
	}
	event := gjson.ParseBytes(entry.Event)
	input, whole := event.Get("tool_input"), event.Get("host_event.tool_input")
	if !event.IsObject() {
		input = event // the start of one that was too large for the log
	}
	add("input", input)
	if event.Get("host_event.tool_name").Str != entry.ToolName && len(whole.Raw) > len(input.Raw)+spellingSlack {
		add("it is part of this call, all of which is allowed", whole)
	}
	add("hooks rewrite it to", gjson.ParseBytes(entry.Rewritten()))
	if len(entry.AlsoLifts) > 0 {
		add("objections to its other parts, which are lifted too",
			gjson.Result{Type: gjson.String, Str: strings.Join(entry.AlsoLifts, "\n")})
	}
	return inputs
}
