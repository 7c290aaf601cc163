package main

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
)

// toolArgumentTypes has the arguments of the standard tools that are not text.
var toolArgumentTypes = map[string]string{
	"timeout": "number", "offset": "number", "limit": "number", "head_limit": "number", "context": "number",
	"-A": "number", "-B": "number", "-C": "number", "-i": "boolean", "-n": "boolean", "multiline": "boolean",
	"run_in_background": "boolean", "dangerouslyDisableSandbox": "boolean", "replace_all": "boolean",
}

// requiredArguments are those that their tool always has, beside its subject.
var requiredArguments = []string{"content", "old_string", "new_string", "pattern"}

// fileInfo is only in this SDK, whose fs module needs it.
var fileInfo = record{"file_info", "What a path leads to.", reflect.TypeFor[abi.FileInfo]()}

func typeScript() string {
	var s source
	s.line("declare module \"wasmhooks\" {\n  /** Each event's own fields. */\n  export interface OwnFields {")
	for _, event := range abi.Events() {
		s.line("    %s: %s;", event.Name, union(event.Fields))
	}
	s.line("  }\n\n  /** The fields that any event may have. */\n  export type CommonField =")
	for _, key := range abi.CommonFields() {
		s.line("    | %q", key)
	}
	s.line("\n  /** The arguments of the standard tools. A call has only its own tool's. */")
	s.line("  export interface ToolInput {")
	typeScriptToolInput(&s)
	s.line("  }")
	for _, r := range append(slices.Clone(records), fileInfo) {
		name := pascal(r.name)
		if r.isEvent() {
			name, r.doc = "EventFields", "The fields of every event."
		}
		s.line("\n  /** %s */\n  export interface %s {", r.doc, name)
		for _, f := range r.fields() {
			s.comment("    /** %s */", f.doc)
			s.line("    %s%s: %s;", f.key, optionalMark(isOptional(r, f)), typeScriptType(f))
		}
		s.line("  }")
	}
	s.line("}")
	return s.String()
}

func typeScriptToolInput(s *source) {
	var keys []string
	tools, required := map[string][]string{}, map[string]bool{}
	for _, tool := range abi.Tools() {
		for _, key := range append([]string{tool.Subject}, tool.Arguments...) {
			if tools[key] == nil {
				keys = append(keys, key)
			}
			tools[key] = append(tools[key], tool.Name)
			alwaysGiven := key == tool.Subject && tool.Effect != abi.SearchesFolder
			required[key] = alwaysGiven || slices.Contains(requiredArguments, key)
		}
	}
	for _, key := range keys {
		s.line("    /** In %s. */", strings.Join(tools[key], ", "))
		s.line("    %q%s: %s;", key, optionalMark(!required[key]), cmp.Or(toolArgumentTypes[key], "string"))
	}
}

func optionalMark(optional bool) string {
	if optional {
		return "?"
	}
	return ""
}

func isOptional(r record, f field) bool {
	if !r.isEvent() {
		// The runtime gives a program the lists that it lacks.
		return f.omitted && (r.name != "program" || f.shape != texts && f.shape != nestedList)
	}
	const alwaysThere = 5
	own := func(event abi.EventSpec) bool { return slices.Contains(event.Fields, f.key) }
	return !slices.Contains(abi.CommonFields()[:alwaysThere], f.key) && !slices.ContainsFunc(abi.Events(), own)
}

func typeScriptType(f field) string {
	if f.key == "tool_input" {
		return "ToolInput"
	}
	return map[shape]string{
		text: "string", integer: "number", number: "number", optionalNumber: "number", boolean: "boolean",
		anyJSON: "unknown", eventName: "EventName", texts: "string[]", textMap: "Record<string, string>",
		nested: pascal(f.record), nestedList: pascal(f.record) + "[]",
	}[f.shape]
}

func union(keys []string) string {
	return cmp.Or(strings.ReplaceAll(strings.Trim(fmt.Sprintf("%q", keys), "[]"), " ", " | "), "never")
}
