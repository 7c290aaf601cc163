package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// checkSettings holds a hook's config table to the schema in its manifest.
func checkSettings(settings map[string]any, rawSchema json.RawMessage) error {
	if len(rawSchema) == 0 {
		return nil
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(rawSchema, &schema); err != nil {
		return fmt.Errorf("the config schema in the module's manifest is not a JSON Schema (%w): build the module again", err)
	}
	// The hook sees JSON, in which TOML's dates are text.
	value := map[string]any{}
	if len(settings) > 0 {
		data, err := json.Marshal(settings)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &value); err != nil {
			return err
		}
	}
	return checkValue("config", value, &schema)
}

// checkValue follows only what a schema says directly: types, keys, required keys and choices.
// A schema comes from a module that nobody has vouched for, and references and alternatives can
// make a full validator run for ever. What is left, the hook checks within its own limits.
func checkValue(name string, value any, schema *jsonschema.Schema) error {
	if schema == nil {
		return nil
	}
	types := schema.Types
	if schema.Type != "" {
		types = []string{schema.Type}
	}
	if len(types) > 0 && !slices.ContainsFunc(types, func(want string) bool { return hasType(value, want) }) {
		var words []string
		for _, want := range types {
			if word := typeWords[want]; word != "" {
				words = append(words, word)
			}
		}
		return fmt.Errorf("%s must be %s, not %s", name, strings.Join(words, " or "), describe(value))
	}
	switch value := value.(type) {
	case string:
		if len(schema.Enum) > 0 && !slices.Contains(schema.Enum, any(value)) {
			var choices []string
			for _, choice := range schema.Enum {
				choices = append(choices, fmt.Sprint(choice))
			}
			return unknown(name, value, choices)
		}
	case []any:
		for i, item := range value {
			if err := checkValue(name, item, schema.Items); err != nil {
				return under(err, strconv.Itoa(i))
			}
		}
	case map[string]any:
		return checkTable(name, value, schema)
	}
	return nil
}

func checkTable(name string, table map[string]any, schema *jsonschema.Schema) error {
	others := schema.AdditionalProperties
	for _, key := range slices.Sorted(maps.Keys(table)) {
		property, known := schema.Properties[key]
		if !known && len(schema.PatternProperties) == 0 {
			// The library reads "additionalProperties": false as {"not": {}}.
			if property = others; others != nil && others.Not != nil {
				return under(unknown(name+" key", key, slices.Sorted(maps.Keys(schema.Properties))), key)
			}
		}
		if err := checkValue(join(name, key), table[key], property); err != nil {
			return under(err, key)
		}
	}
	for _, key := range schema.Required {
		if _, ok := table[key]; !ok {
			return fmt.Errorf("%s is missing, and the hook needs it: add it", join(name, key))
		}
	}
	return nil
}

var typeWords = map[string]string{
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
