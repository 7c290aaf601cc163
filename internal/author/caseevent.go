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
)

// folders are where a case's events happen, unless they say otherwise.
type folders struct{ project, home string }

// fixedFolders give a hook's cases the same result on every machine.
var fixedFolders = folders{project: "/project", home: "/home/user"}

const verbatimRemedy = "to send it all the same, write the event as JSON text"

// encodeEvent completes a table as the runner would, and leaves JSON text as it is. With an error
// it returns the key at fault, if there is one.
func (f folders) encodeEvent(written any) (event []byte, key string, err error) {
	event, err = asJSON(written)
	if err != nil {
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
			unknown := config.Unknown(string(spec.Name)+" field", key, fields)
			return nil, key, fmt.Errorf("%w (%s)", unknown, verbatimRemedy)
		}
	}
	var typed abi.Event
	if err := decodeEvent(event, &typed); err != nil {
		return nil, "", err
	}
	if spec.Tool && typed.ToolName == "" {
		return nil, "", errors.New(`the event needs a tool, such as event.tool_name = "Bash"`)
	}
	if err := checkToolInput(typed.ToolName, table["tool_input"]); err != nil {
		return nil, "tool_input", err
	}
	typed.Name = spec.Name
	typed.SessionID = cmp.Or(typed.SessionID, "test")
	typed.ProjectDir = cmp.Or(typed.ProjectDir, typed.Cwd, f.project)
	typed.Cwd = cmp.Or(typed.Cwd, typed.ProjectDir)
	typed.HomeDir = cmp.Or(typed.HomeDir, f.home)
	event, err = plainjson.Marshal(typed)
	return event, "", err
}

// checkToolInput finds a misspelt command or file_path in the input of a standard tool.
func checkToolInput(toolName string, written any) error {
	input, isTable := written.(map[string]any)
	if !isTable && written != nil {
		return errors.New(`tool_input must be a table, such as { command = "ls" }`)
	}
	tool, known := abi.LookupTool(toolName)
	required := known && tool.Name == toolName && tool.Effect != abi.SearchesFolder
	if required && len(input) > 0 && input[tool.Subject] == nil {
		return fmt.Errorf("a %s call has tool_input.%s: add it (%s)", toolName, tool.Subject, verbatimRemedy)
	}
	return nil
}

// decodeEvent also finds a misspelt key within a field, such as usage.
func decodeEvent(event []byte, into *abi.Event) error {
	decoder := json.NewDecoder(bytes.NewReader(event))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("event.%s cannot be a %s: agent schema %s shows its type",
			mismatch.Field, mismatch.Value, into.Name)
	}
	if err != nil {
		problem := strings.TrimPrefix(err.Error(), "json: ")
		return fmt.Errorf("the event has an %s: agent schema %s shows its fields", problem, into.Name)
	}
	return nil
}
