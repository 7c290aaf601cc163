package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// paramType is a JSON Schema type.
type paramType string

const (
	text    paramType = "string"
	count   paramType = "integer"
	boolean paramType = "boolean"
)

// param is one key of a tool's input. The schema and the checks both come from it.
type param struct {
	name        string
	kind        paramType
	required    bool
	description string
}

func schema(params []param) json.RawMessage {
	properties, required := map[string]any{}, []string{}
	for _, p := range params {
		properties[p.name] = map[string]any{"type": p.kind, "description": p.description}
		if p.required {
			required = append(required, p.name)
		}
	}
	raw, _ := json.Marshal(map[string]any{"type": "object", "properties": properties, "required": required})
	return raw
}

// input is a call's arguments, each of its param's type. One that is absent reads as zero.
type input struct {
	raw    []byte
	values map[string]gjson.Result
}

func (in input) text(name string) string { return in.values[name].Str }
func (in input) count(name string) int   { return int(in.values[name].Int()) }
func (in input) flag(name string) bool   { return in.values[name].Bool() }

// readInput refuses an object that JSON decoders would read in different ways: they disagree on
// which of two equal keys counts, and on letter case. So a tool reads what the policy read.
func readInput(raw []byte, params []param) (in input, ignored []string, err error) {
	object := gjson.ParseBytes(raw)
	if !json.Valid(raw) || !object.IsObject() {
		return in, nil, errors.New("its input must be a JSON object")
	}
	in = input{raw: raw, values: map[string]gjson.Result{}}
	seen := map[string]bool{}
	for key, value := range object.ForEach {
		if seen[key.Str] {
			return in, nil, fmt.Errorf("the key %q is given twice: give it once", key.Str)
		}
		seen[key.Str] = true
		i := slices.IndexFunc(params, func(p param) bool { return strings.EqualFold(p.name, key.Str) })
		switch {
		case i < 0:
			ignored = append(ignored, key.Str)
		case params[i].name != key.Str:
			return in, nil, fmt.Errorf("the key %q must be written %q", key.Str, params[i].name)
		case value.Type == gjson.Null:
		case !params[i].kind.suits(value):
			return in, nil, fmt.Errorf("%q must be %s", key.Str, params[i].kind.inWords())
		default:
			in.values[key.Str] = value
		}
	}
	for _, p := range params {
		if _, given := in.values[p.name]; p.required && !given {
			return in, nil, fmt.Errorf("%q is missing", p.name)
		}
	}
	return in, ignored, nil
}

// suits lets numbers and booleans be quoted, as small models often write them.
func (t paramType) suits(value gjson.Result) bool {
	switch t {
	case count:
		_, err := strconv.ParseUint(value.String(), 10, 31)
		return err == nil
	case boolean:
		return value.String() == "true" || value.String() == "false"
	default:
		return value.Type == gjson.String
	}
}

func (t paramType) inWords() string {
	switch t {
	case count:
		return "a whole number from 0 to 2147483647"
	case boolean:
		return "true or false"
	default:
		return "a string"
	}
}
