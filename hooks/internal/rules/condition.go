package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
)

type test func(e *guest.Event, text string) bool

// A condition holds when the event has the field, and any of the tests accepts it.
type condition struct {
	field string
	tests []test
}

func (c condition) holds(e *guest.Event) bool {
	value := kit.Field(e, c.field)
	text := value.String()
	return value.Exists() && slices.ContainsFunc(c.tests, func(t test) bool { return t(e, text) })
}

// reachable refuses a condition on a field that none of the hook's events has.
func (c condition) reachable(events []abi.EventName) error {
	first, _, _ := strings.Cut(c.field, ".")
	var owner abi.EventName
	for _, spec := range slices.Backward(abi.Events()) {
		if slices.Contains(spec.Fields, first) {
			if len(events) == 0 || slices.Contains(events, spec.Name) {
				return nil
			}
			owner = spec.Name
		}
	}
	if owner == "" {
		return nil
	}
	return fmt.Errorf("this hook gets no event that has %s: add %q to its events", first, owner)
}

// conditions reads a table of patterns by field. TOML makes nested tables of dotted keys, so
// those are joined again.
func conditions(key string, table []byte, compile func(string) (test, error)) ([]condition, error) {
	var found []condition
	var visit func(field string, value guest.Value) error
	visit = func(field string, value guest.Value) error {
		if strings.HasPrefix(value.Raw(), "{") {
			for name, member := range value.Members() {
				if field != "" {
					name = field + "." + name
				}
				if err := visit(name, member); err != nil {
					return err
				}
			}
			return nil
		}
		c, err := newCondition(field, value, compile)
		if err != nil {
			return fmt.Errorf("%s: %w", strings.TrimSuffix(key+"."+field, "."), err)
		}
		found = append(found, c)
		return nil
	}
	if len(table) == 0 {
		return nil, nil
	}
	err := visit("", guest.Parse(string(table)))
	return found, err
}

func newCondition(field string, value guest.Value, compile func(string) (test, error)) (condition, error) {
	c := condition{field: field}
	if field == "" {
		return c, errors.New(`want a table of patterns by field, such as { tool_input.command = "..." }`)
	}
	patterns := []guest.Value{value}
	if strings.HasPrefix(value.Raw(), "[") {
		patterns = slices.Collect(value.Items())
	}
	for _, pattern := range patterns {
		text := pattern.String()
		t, err := compile(text)
		if err != nil {
			return c, err
		}
		if !pattern.IsString() {
			t = func(_ *guest.Event, got string) bool { return got == text }
		}
		c.tests = append(c.tests, t)
	}
	return c, kit.CheckField(field)
}

func regexpTest(pattern string) (test, error) {
	compiled, err := regexp.Compile(pattern)
	return matcher(compiled), err
}

func matcher(pattern *regexp.Regexp) test {
	return func(_ *guest.Event, text string) bool { return pattern.MatchString(text) }
}

// globTest also tries a path from the project's folder on, so that "docs/**" means what it says.
func globTest(pattern string) (test, error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("%q is not a valid glob", pattern)
	}
	fromProject := strings.TrimPrefix(pattern, "./")
	return func(e *guest.Event, text string) bool {
		relative, inside := kit.InProject(e, text)
		return doublestar.MatchUnvalidated(pattern, text) ||
			inside && doublestar.MatchUnvalidated(fromProject, relative)
	}, nil
}
