package author

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
)

const schemaDialect = "https://json-schema.org/draft/2020-12/schema"

// SchemaNames lists what [Schema] takes, beside the names of events.
func SchemaNames() []string {
	return []string{"event", "verdict", "outcome", "config", "manifest", "cases"}
}

// Schema returns a JSON Schema, made from the Go types and the event table. "config" is
// agent.toml, "manifest" is hook.toml and "cases" is a file for agent test.
func Schema(name string) (*jsonschema.Schema, error) {
	var schema *jsonschema.Schema
	switch strings.ToLower(name) {
	case "event":
		schema = anyEventSchema()
	case "verdict":
		schema = titled("A hook's verdict", schemaFor[abi.Verdict]())
	case "outcome":
		schema = titled("The combined verdict of an event's hooks", schemaFor[abi.Outcome]())
		schema.Defs = map[string]*jsonschema.Schema{"hook": schemaFor[abi.HookResult]()}
	case "config":
		schema = titled(config.FileName, schemaFor[config.Document]())
		hook := schema.Properties["hook"].Items.Properties
		hook["on_failure"].Enum = []any{abi.Block, abi.Pass}
		hook["events"].Items = eventSpellings()
	case "manifest":
		schema = titled(manifestFile, schemaFor[manifestDocument]())
		schema.Properties["events"].Items = eventSpellings()
	case "cases":
		schema = titled("Cases for agent test", schemaFor[caseDocument]())
	default:
		spec, ok := abi.LookupEvent(name)
		if !ok {
			return nil, config.Unknown("schema", name, append(SchemaNames(), config.EventNames()...))
		}
		schema = eventSchema(spec)
	}
	schema.Schema = schemaDialect
	return schema, nil
}

func titled(title string, schema *jsonschema.Schema) *jsonschema.Schema {
	schema.Title = title
	return schema
}

func schemaFor[T any]() *jsonschema.Schema {
	choice := func(values ...any) *jsonschema.Schema { return &jsonschema.Schema{Type: "string", Enum: values} }
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Type: "object"},
		reflect.TypeFor[abi.Decision]():    choice(abi.Pass, abi.Allow, abi.Ask, abi.Block, "deny"),
		reflect.TypeFor[abi.Mode]():        choice(abi.Enforce, abi.Observe),
		reflect.TypeFor[config.Duration](): {Type: "string", Pattern: `^ *([0-9.]+ *(ns|us|µs|ms|s|m|h) *)+$`},
		reflect.TypeFor[config.Size](): {
			Types: []string{"string", "integer"}, Pattern: `^[0-9][0-9.,]* *[A-Za-z]*$`,
		},
		reflect.TypeFor[config.Fuel](): {Type: "integer", Minimum: new(1.0)},
		// A hook's result can hold others, and the library follows no cycle.
		reflect.TypeFor[[]abi.HookResult](): {
			Types: []string{"null", "array"}, Items: &jsonschema.Schema{Ref: "#/$defs/hook"},
		},
		// TOML reads a dotted field as a table within a table.
		reflect.TypeFor[config.Globs](): {
			Type:                 "object",
			AdditionalProperties: &jsonschema.Schema{Types: []string{"string", "boolean", "integer", "object"}},
		},
	}})
	if err != nil {
		panic(fmt.Sprintf("no schema for %v: %v", reflect.TypeFor[T](), err))
	}
	return schema
}

// eventSpellings admits what [abi.LookupEvent] does, and offers editors the usual spellings.
func eventSpellings() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	var patterns []string
	for _, name := range config.EventNames() {
		schema.Examples = append(schema.Examples, name)
		var pattern strings.Builder
		for _, letter := range strings.Split(name, "") {
			fmt.Fprintf(&pattern, "[%s%s]_*", strings.ToUpper(letter), strings.ToLower(letter))
		}
		patterns = append(patterns, pattern.String())
	}
	schema.Pattern = "^([Oo][Nn]_)?_*(" + strings.Join(patterns, "|") + ")$"
	return schema
}

// eventSchema describes one event as the runner and the bridge send it. Other keys are allowed,
// since they reach hooks unchanged.
func eventSchema(spec abi.EventSpec) *jsonschema.Schema {
	all := schemaFor[abi.Event]().Properties
	common := slices.DeleteFunc(abi.CommonFields(), func(field string) bool { return slices.Contains(spec.Fields, field) })
	schema := &jsonschema.Schema{
		Title: string(spec.Name), Type: "object", Properties: map[string]*jsonschema.Schema{},
		Description:   fmt.Sprintf("Block: %s. A failed hook: %s.", spec.BlockMeans, spec.FailureMeans),
		PropertyOrder: slices.Concat(common, spec.Fields),
		Required:      append([]string{"hook_event_name", "session_id", "cwd"}, spec.Fields...),
	}
	for _, field := range schema.PropertyOrder {
		schema.Properties[field] = all[field]
	}
	schema.Properties["hook_event_name"].Enum = []any{spec.Name}
	return schema
}

func anyEventSchema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Title: "An event", Defs: map[string]*jsonschema.Schema{}}
	for _, spec := range abi.Events() {
		schema.Defs[string(spec.Name)] = eventSchema(spec)
		schema.OneOf = append(schema.OneOf, &jsonschema.Schema{Ref: "#/$defs/" + string(spec.Name)})
	}
	return schema
}
