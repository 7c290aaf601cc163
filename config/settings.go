package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// checkSettings holds a hook's config table to the schema in its manifest.
func checkSettings(settings map[string]any, rawSchema json.RawMessage) error {
	if len(rawSchema) == 0 {
		return nil
	}
	var schema any
	if err := json.Unmarshal(rawSchema, &schema); err != nil {
		return fmt.Errorf("the config schema in the module's manifest is not JSON (%w): build the module again", err)
	}
	// The hook sees JSON, in which TOML's dates are text.
	data, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	var table map[string]any
	if err := json.Unmarshal(data, &table); err != nil {
		return err
	}
	return checkValue("config", table, schema)
}

// checkValue follows only what a schema says directly: types, keys, required keys and choices.
// A schema comes from a module that nobody has vouched for, and references and alternatives can
// keep a full validator busy for ever. The hook checks the rest, within its own limits.
func checkValue(name string, value, anySchema any) error {
	schema, _ := anySchema.(map[string]any)
	types := words(schema["type"])
	if len(types) > 0 && !slices.ContainsFunc(types, func(want string) bool { return hasType(value, want) }) {
		var wanted []string
		for _, want := range types {
			if phrase := typePhrases[want]; phrase != "" {
				wanted = append(wanted, phrase)
			}
		}
		return fmt.Errorf("%s must be %s, not %s", name, strings.Join(wanted, " or "), describe(value))
	}
	switch value := value.(type) {
	case string:
		if choices, ok := schema["enum"].([]any); ok && !slices.Contains(choices, any(value)) {
			return Unknown(name, value, words(choices))
		}
	case []any:
		for i, item := range value {
			if err := checkValue(name, item, schema["items"]); err != nil {
				return under(err, strconv.Itoa(i))
			}
		}
	case map[string]any:
		return checkTable(name, value, schema)
	}
	return nil
}

func checkTable(name string, table, schema map[string]any) error {
	properties, _ := schema["properties"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		property, known := properties[key]
		if !known && schema["patternProperties"] == nil {
			property = schema["additionalProperties"]
			if property == false {
				return under(Unknown(name+" key", key, slices.Sorted(maps.Keys(properties))), key)
			}
		}
		if err := checkValue(join(name, key), table[key], property); err != nil {
			return under(err, key)
		}
	}
	for _, key := range words(schema["required"]) {
		if _, ok := table[key]; !ok {
			return fmt.Errorf("%s is missing, and the hook needs it: add it", join(name, key))
		}
	}
	return nil
}

// words returns a string, or the strings in a list.
func words(value any) (found []string) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	for _, item := range list {
		if word, ok := item.(string); ok {
			found = append(found, word)
		}
	}
	return found
}

var typePhrases = map[string]string{
	"string": "text in quotes", "boolean": "true or false", "integer": "a whole number",
	"number": "a number", "array": "a list", "object": "a table",
}

func hasType(value any, want string) bool {
	switch value.(type) {
	case string:
		return want == "string"
	case bool:
		return want == "boolean"
	case float64:
		_, whole := wholeNumber(value)
		return want == "number" || want == "integer" && whole
	case []any:
		return want == "array"
	case map[string]any:
		return want == "object"
	}
	return want == "null"
}
