package author

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
)

// world is where a case's events happen, unless they say otherwise.
type world struct{ project, home string }

// imaginaryWorld gives a hook's cases the same result on every machine.
var imaginaryWorld = world{project: "/project", home: "/home/user"}

// mainInput is the key that no call of each standard tool lacks.
var mainInput = map[string]string{"Bash": "command", "Read": "file_path", "Write": "file_path", "Edit": "file_path"}

const verbatimRemedy = "to send it all the same, write the event as JSON text"

// encodeEvent completes a table as the runner would, and leaves JSON text as it is. With an error
// it returns the key at fault, if there is one.
func (w world) encodeEvent(written any) (event []byte, key string, err error) {
	if event, err = asJSON(written); err != nil {
		return nil, "", err
	}
	table, isTable := written.(map[string]any)
	spec, err := eventNameOf(event)
	if err != nil || !isTable {
		return event, "hook_event_name", err
	}
	fields := slices.Concat(spec.Fields, abi.CommonFields())
	for _, key := range sortedKeys(table) {
		if !slices.Contains(fields, key) {
			return nil, key, fmt.Errorf("%w (%s)", config.Unknown(string(spec.Name)+" field", key, fields), verbatimRemedy)
		}
	}
	var typed abi.Event
	if err := decodeEvent(event, &typed); err != nil {
		return nil, "", err
	}
	if spec.Tool && typed.ToolName == "" {
		return nil, "", errors.New(`the event needs a tool, such as event.tool_name = "Bash"`)
	}
	if input, ok := table["tool_input"].(map[string]any); !ok && table["tool_input"] != nil {
		return nil, "tool_input", errors.New(`tool_input must be a table, such as { command = "ls" }`)
	} else if needed := mainInput[typed.ToolName]; needed != "" && len(input) > 0 && input[needed] == nil {
		return nil, "tool_input", fmt.Errorf("a %s call has tool_input.%s: add it (%s)", typed.ToolName, needed, verbatimRemedy)
	}
	typed.Name = spec.Name
	typed.SessionID = cmp.Or(typed.SessionID, "test")
	typed.ProjectDir = cmp.Or(typed.ProjectDir, typed.Cwd, w.project)
	typed.Cwd = cmp.Or(typed.Cwd, typed.ProjectDir)
	typed.HomeDir = cmp.Or(typed.HomeDir, w.home)
	typed.RealPath = cmp.Or(typed.RealPath, derive.RealPath(typed.Cwd, typed.ToolName, typed.ToolInput))
	event, err = plainjson.Marshal(typed)
	return event, "", err
}

// decodeEvent also finds a misspelt key within a field, such as usage.
func decodeEvent(event []byte, into *abi.Event) error {
	decoder := json.NewDecoder(bytes.NewReader(event))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("event.%s cannot be a %s: agent schema %s shows its type", mismatch.Field, mismatch.Value, into.Name)
	} else if err != nil {
		return fmt.Errorf("the event has an %s: agent schema %s shows its fields", strings.TrimPrefix(err.Error(), "json: "), into.Name)
	}
	return nil
}
