package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/hooks"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/manual"
)

func TestTheManualsTables(t *testing.T) {
	judged, observed := eventRows()
	manual.Table(t, "events.md", "events", judged)
	manual.Table(t, "events.md", "observed", observed)
	manual.Table(t, "events.md", "tools", toolRows())
	manual.Table(t, "cli.md", "commands", commandRows())
	manual.Table(t, "hosting.md", "routes", routeRows(t))

	settings := printedSchema(t, "config")
	manual.Table(t, "configuration.md", "settings", keyRows(settings))
	manual.Table(t, "configuration.md", "entry", keyRows(settings.Get("properties.hook.items")))
	manual.Table(t, "writing-hooks.md", "manifest", keyRows(printedSchema(t, "manifest")))

	for _, name := range hooks.Names() {
		manifest, _ := hooks.Manifest(name)
		schema := gjson.ParseBytes(manifest.ConfigSchema)
		if name != "rules" { // its only setting is the list of rules
			manual.Table(t, "standard-hooks.md", name, keyRows(schema))
		}
		if rule := schema.Get("properties.rule.items"); rule.Exists() {
			manual.Table(t, "standard-hooks.md", name+"-rule", keyRows(rule))
		}
	}
}

func eventRows() (judged, observed [][]string) {
	judged = [][]string{{"event", "own fields", "`block` means", "a failed hook means"}}
	observed = [][]string{{"event", "own fields"}}
	for _, spec := range abi.Events() {
		name, fields := string(spec.Name), manual.Code(spec.Fields...)
		if spec.Power == abi.Observed {
			observed = append(observed, []string{name, fields})
		} else {
			judged = append(judged, []string{name, fields, spec.BlockMeans, spec.FailureMeans})
		}
	}
	return judged, observed
}

func toolRows() [][]string {
	rows := [][]string{{"tool", "`tool_input`", "other agents' names for it"}}
	for _, spec := range abi.Tools() {
		keys := append([]string{spec.Subject}, spec.Arguments...)
		rows = append(rows, []string{spec.Name, manual.Code(keys...), manual.Code(spec.Aliases...)})
	}
	return rows
}

func commandRows() [][]string {
	rows := [][]string{{"command", "does"}}
	for _, command := range newRoot().Commands() {
		if command.IsAvailableCommand() {
			rows = append(rows, []string{manual.Code(command.Name()), command.Short})
		}
	}
	return rows
}

func routeRows(t *testing.T) [][]string {
	api, err := os.ReadFile(filepath.Join(testkit.Root(), "internal", "server", "openapi.json"))
	require.NoError(t, err)
	rows := [][]string{{"path", "methods", "tokens"}}
	for path, operations := range gjson.GetBytes(api, "paths").ForEach {
		var methods, tokens []string
		for method, operation := range operations.ForEach {
			if method.Str != "parameters" {
				methods = append(methods, strings.ToUpper(method.Str))
			}
			for _, token := range operation.Get("security.#.@keys|@flatten").Array() {
				tokens = append(tokens, token.Str)
			}
		}
		// The page says once what a read token may do.
		tokens = slices.DeleteFunc(tokens, func(token string) bool { return token == "read" || token == "operatorRead" })
		if len(tokens) == 0 {
			tokens = []string{"none"}
		}
		slices.Sort(tokens)
		rows = append(rows, []string{
			manual.Code(path.Str), strings.Join(methods, ", "), strings.Join(slices.Compact(tokens), ", "),
		})
	}
	return rows
}

func printedSchema(t *testing.T, name string) gjson.Result {
	schema, err := author.Schema(name)
	require.NoError(t, err)
	text, err := json.Marshal(schema)
	require.NoError(t, err)
	return gjson.ParseBytes(text)
}

func keyRows(schema gjson.Result) [][]string {
	rows := [][]string{{"key", "meaning"}}
	for key, property := range schema.Get("properties").ForEach {
		meaning := property.Get("description").Str
		var choices []string
		for _, choice := range property.Get("enum").Array() {
			choices = append(choices, choice.Str)
		}
		if slices.ContainsFunc(choices, func(choice string) bool { return !strings.Contains(meaning, choice) }) {
			meaning += " One of " + manual.Code(choices...) + "."
		}
		if value := property.Get("default"); value.Exists() {
			meaning += " The default is " + manual.Code(value.String()) + "."
		}
		rows = append(rows, []string{manual.Code(key.Str), meaning})
	}
	return rows
}
