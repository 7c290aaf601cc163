package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// neverFires collects the parts of a hook that would never apply.
type neverFires struct {
	hook  *engine.Hook
	tools toolSet
	// refusal is the first that cannot be meant, and warnings are those that might be.
	refusal  error
	warnings []error
}

// Warnings lists the parts of a resolved hook that may never apply.
func Warnings(hook *engine.Hook) []error { return findNeverFires(hook).warnings }

// findNeverFires looks at a hook whose defaults are filled in, and whose config fits its schema.
func findNeverFires(hook *engine.Hook) *neverFires {
	n := &neverFires{hook: hook, tools: newToolSet(hook.Matcher)}
	for _, slip := range n.tools.slips("matcher") {
		n.warn(slip, "matcher")
	}
	for _, field := range slices.Sorted(maps.Keys(hook.When)) {
		n.eventField(field, "when", field)
		n.field(field, n.tools, "when", field)
		n.fieldGlob(field, hook.When[field], "when", field)
	}
	for _, path := range hook.Grant.Read {
		if strings.HasPrefix(path, "$") {
			n.warn(unexpanded(path), "grant", "read")
		}
	}
	n.standardHook(standardName(hook))
	return n
}

func (n *neverFires) refuse(err error, path ...string) {
	if n.refusal == nil {
		n.refusal = under(err, path...)
	}
}

func (n *neverFires) warn(err error, path ...string) {
	n.warnings = append(n.warnings, under(err, path...))
}

func (n *neverFires) getsEvent(test func(abi.EventSpec) bool) bool {
	return slices.ContainsFunc(abi.Events(), func(spec abi.EventSpec) bool {
		return slices.Contains(n.hook.Events, spec.Name) && test(spec)
	})
}

// eventField checks that the hook gets an event with the field. builtin:rules checks its own.
func (n *neverFires) eventField(field string, path ...string) {
	top, _, _ := strings.Cut(field, ".")
	owns := func(spec abi.EventSpec) bool { return slices.Contains(spec.Fields, top) }
	events := abi.Events()
	if owner := slices.IndexFunc(events, owns); owner >= 0 && !n.getsEvent(owns) {
		n.warn(fmt.Errorf("this hook gets no event that has %s: add %q to its events", top, events[owner].Name), path...)
	}
}

// field checks a condition on a field, in calls of tools.
func (n *neverFires) field(field string, tools toolSet, path ...string) {
	top, rest, _ := strings.Cut(field, ".")
	takesFile := func(spec abi.ToolSpec) bool { return spec.Effect != abi.RunsCommand }
	switch {
	case top == "tool_input" && rest != "":
		key, _, _ := strings.Cut(rest, ".")
		n.argument(key, tools, path)
	case top == "real_path" && tools.onlyStandard() && !tools.has(takesFile):
		n.warn(fmt.Errorf("only file tools have %s: for Bash, test tool_input.command", top), path...)
	case slices.Contains(arguments(abi.Tools()), top) && !slices.Contains(eventFields(), top):
		n.warn(fmt.Errorf("no event has the field %q: write tool_input.%[1]s for a tool's argument", top), path...)
	}
}

// argument checks a key of tool_input. A tool that is not standard may have any.
func (n *neverFires) argument(key string, tools toolSet, path []string) {
	known := arguments(tools.standard)
	if len(tools.names) == 0 || tools.names[0] == "*" {
		known = arguments(abi.Tools())
	}
	if slices.Contains(known, key) {
		return
	}
	meant := slices.IndexFunc(known, func(argument string) bool { return len(argument) > 3 && isTypo(key, argument) })
	switch {
	case meant >= 0 && tools.onlyStandard():
		n.refuse(Unknown("tool_input field", key, known[meant:meant+1]), path...)
	case meant >= 0:
		n.warn(fmt.Errorf("no standard tool has tool_input.%s: did you mean tool_input.%s?", key, known[meant]), path...)
	case tools.onlyStandard():
		n.warn(fmt.Errorf("the input of %s has no %.80q, unless a host adds it: use one of %s",
			strings.Join(tools.names, " and "), key, strings.Join(known, ", ")), path...)
	}
}

func arguments(tools []abi.ToolSpec) (keys []string) {
	for _, spec := range tools {
		for _, key := range append([]string{spec.Subject}, spec.Arguments...) {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// fieldGlob checks a glob on a field that holds a name. Other text may hold anything.
func (n *neverFires) fieldGlob(field, glob string, path ...string) {
	isPath := field == "cwd" || strings.HasSuffix(field, "path") || strings.HasSuffix(field, "_dir")
	isAbsolute := isPath && !strings.HasPrefix(field, "tool_input.")
	switch parts := splitJoined(glob); {
	case len(parts) > 1 && (isPath || field == "git_branch" || field == "tool_name"):
		n.warn(fmt.Errorf("%.80q is read as one name: for any of several, write %q",
			glob, "{"+strings.Join(parts, ",")+"}"), path...)
	case isAbsolute && (strings.HasPrefix(glob, "~/") || strings.HasPrefix(glob, "$")):
		n.warn(fmt.Errorf("~ and $NAME are not expanded in %.80q: write the whole path", glob), path...)
	case isAbsolute && len(glob) > 1 && strings.HasSuffix(glob, "/"):
		n.warn(fmt.Errorf("%s never ends in a slash: for all in the folder, write %.80q", field, glob+"**"), path...)
	}
}

// splitJoined splits a glob at each comma or bar that stands outside braces and brackets.
func splitJoined(glob string) (parts []string) {
	depth, start := 0, 0
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case depth == 0 && (c == ',' || c == '|'):
			parts = append(parts, strings.TrimSpace(glob[start:i]))
			start = i + 1
		}
	}
	return append(parts, strings.TrimSpace(glob[start:]))
}

// quotedList writes words as a TOML array.
func quotedList(words []string) string {
	var quoted []string
	for _, word := range words {
		if word != "" {
			quoted = append(quoted, strconv.Quote(word))
		}
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func unexpanded(path string) error {
	return fmt.Errorf("variables are not expanded in %.80q: write the path out, with ~/ for home", path)
}
