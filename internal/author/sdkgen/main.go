// Command sdkgen writes the typed events and replies of the TypeScript, Rust, AssemblyScript and
// C SDKs from package abi. "go generate ./internal/author" runs it.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
)

const notice = "// Code generated from package abi by sdkgen. DO NOT EDIT.\n\n"

func main() {
	for name, text := range files() {
		if err := os.WriteFile(filepath.Join("sdk", name), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// files maps paths under author/sdk to their text.
func files() map[string]string {
	return map[string]string{
		"rust/src/types.rs":       notice + rust(),
		"assemblyscript/types.ts": notice + assemblyScript(),
		"typescript/types.d.ts":   notice + typeScript(),
		"c/types.h":               notice + cHeader(),
		"c/types.c":               notice + cSource(),
	}
}

// record is a struct that the engine sends. Its name is in snake case.
type record struct {
	name, doc string
	of        reflect.Type
}

// records has each struct before those that hold it, as C needs.
var records = []record{
	{"usage", "Tokens used. The input tokens include the cached ones.", reflect.TypeFor[abi.Usage]()},
	{"goal_state", "A goal as an event found it. A budget of zero is no budget.", reflect.TypeFor[abi.GoalState]()},
	{"tool_result", "One tool call of a turn, as a goal's judge sees it.", reflect.TypeFor[abi.ToolResult]()},
	{"gate_result", "One run of an operator's gate command.", reflect.TypeFor[abi.GateResult]()},
	{"file_change", "A file that differs from what it was when the goal was set.", reflect.TypeFor[abi.FileChange]()},
	{"judgement", "What the enforcing hooks decided, for an observer.", reflect.TypeFor[abi.Judgement]()},
	{"event", "The fields of every event. Those that an event lacks are empty or zero.", reflect.TypeFor[abi.Event]()},
	{"grants", "What a hook may reach, by name.", reflect.TypeFor[abi.Grants]()},
	{"identity", "Which hook this is, and what it was granted.", reflect.TypeFor[abi.Self]()},
	{"http_response", "The answer to a request. Header names are in lower case.", reflect.TypeFor[abi.HTTPResponse]()},
	{"run_result", "How a granted command ended.", reflect.TypeFor[abi.RunResult]()},
	{"file_access", "One use of a file by a program.", reflect.TypeFor[abi.FileAccess]()},
	{"program", "One program that a shell command would run.", reflect.TypeFor[abi.Program]()},
}

// shape is what a field holds.
type shape int

const (
	text shape = iota
	integer
	number
	optionalNumber
	boolean
	anyJSON
	eventName
	texts
	textMap
	nested
	nestedList
)

type field struct {
	key, name, doc string
	shape          shape
	record         string // for nested and nestedList
	omitted        bool   // when it is empty
}

func (r record) isEvent() bool { return r.name == "event" }

func (r record) fields() []field {
	var fields []field
	for source := range r.of.Fields() {
		key, options, _ := strings.Cut(source.Tag.Get("json"), ",")
		if key == "-" {
			continue
		}
		f := field{key: key, name: key, doc: source.Tag.Get("jsonschema"), omitted: strings.HasPrefix(options, "omit")}
		f.shape, f.record = shapeOf(source.Type)
		if f.shape == eventName {
			f.name = "name"
		}
		fields = append(fields, f)
	}
	return fields
}

func shapeOf(t reflect.Type) (shape, string) {
	for _, r := range records {
		switch t {
		case r.of, reflect.PointerTo(r.of):
			return nested, r.name
		case reflect.SliceOf(r.of):
			return nestedList, r.name
		}
	}
	found, known := map[reflect.Type]shape{
		reflect.TypeFor[string]():            text,
		reflect.TypeFor[abi.Decision]():      text,
		reflect.TypeFor[int]():               integer,
		reflect.TypeFor[int64]():             integer,
		reflect.TypeFor[float64]():           number,
		reflect.TypeFor[*float64]():          optionalNumber,
		reflect.TypeFor[bool]():              boolean,
		reflect.TypeFor[json.RawMessage]():   anyJSON,
		reflect.TypeFor[abi.EventName]():     eventName,
		reflect.TypeFor[[]string]():          texts,
		reflect.TypeFor[[]abi.EventName]():   texts,
		reflect.TypeFor[map[string]string](): textMap,
	}[t]
	if !known {
		panic(fmt.Sprintf("sdkgen has no shape for %v", t))
	}
	return found, ""
}

// source collects lines of code.
type source struct{ strings.Builder }

func (s *source) line(format string, args ...any) { fmt.Fprintf(&s.Builder, format+"\n", args...) }

// comment writes doc in a one-line comment's format, unless it is empty.
func (s *source) comment(format, doc string) {
	if doc != "" {
		s.line(format, doc)
	}
}

func ownFields(event abi.EventSpec) string {
	return "Has " + strings.Join(event.Fields, ", ") + "."
}

func pascal(snake string) string {
	words := strings.Split(snake, "_")
	for i, word := range words {
		if word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
