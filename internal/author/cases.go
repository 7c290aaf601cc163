package author

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
)

// caseDocument is the whole of one file of cases.
type caseDocument struct {
	Config map[string]any `json:"config,omitempty" toml:"config,omitempty" jsonschema:"The hook's config table, for the cases that have none."`
	Grant  *engine.Grant  `json:"grant,omitempty" toml:"grant,omitempty" jsonschema:"The hook's grant, for the cases that have none."`
	Cases  []testCase     `json:"case" toml:"case"`
}

type testCase struct {
	Name    string         `json:"name" toml:"name" jsonschema:"Unique in its file."`
	Event   any            `json:"event" toml:"event" jsonschema:"A table of event fields, or JSON text that is sent as it stands."`
	Before  []any          `json:"before,omitempty" toml:"before,omitempty" jsonschema:"Events to send first, for the state that they leave."`
	Events  []string       `json:"events,omitempty" toml:"events,omitempty" jsonschema:"The events that the hook handles, in place of its manifest's."`
	Matcher string         `json:"matcher,omitempty" toml:"matcher,omitempty" jsonschema:"The tools that the hook judges, in place of its manifest's."`
	Config  map[string]any `json:"config,omitempty" toml:"config,omitempty" jsonschema:"The hook's config table."`
	Grant   *engine.Grant  `json:"grant,omitempty" toml:"grant,omitempty" jsonschema:"The hook's grant. The default is all that its manifest asks for."`
	Replies []cannedReply  `json:"replies,omitempty" toml:"replies,omitempty" jsonschema:"Answers to host calls. A call takes the first unused one that matches."`
	Expect  expectation    `json:"expect" toml:"expect" jsonschema:"What must be true. At least one key is needed."`

	file string
	// place puts an error at a key of this case.
	place func(err error, keys ...string) *config.Problem
	// sent holds Before and then Event, as JSON.
	sent [][]byte
}

func readCases(file string, at folders) ([]*testCase, error) {
	var document caseDocument
	place, err := config.ReadTOML(file, maxCaseFileBytes, &document)
	if err != nil {
		return nil, err
	}
	if len(document.Cases) == 0 {
		return nil, place(errors.New("the file has no cases: start each with [[case]]"))
	}
	var cases []*testCase
	names := map[string]bool{}
	for i := range document.Cases {
		c := &document.Cases[i]
		c.file, c.Grant = file, cmp.Or(c.Grant, document.Grant)
		if c.Config == nil {
			c.Config = document.Config
		}
		c.place = func(err error, keys ...string) *config.Problem {
			return place(err, append([]string{"case", strconv.Itoa(i)}, keys...)...)
		}
		if c.Name == "" || names[c.Name] {
			err := errors.New(`each case needs a name of its own, such as name = "blocks a force push"`)
			return nil, c.place(err, "name")
		}
		if err := c.prepare(at); err != nil {
			return nil, err
		}
		names[c.Name] = true
		cases = append(cases, c)
	}
	return cases, nil
}

func (c *testCase) prepare(at folders) error {
	if err := (&config.Hook{Module: "hook", Events: c.Events, Matcher: c.Matcher}).Check(); err != nil {
		return c.place(err)
	}
	for i, written := range append(slices.Clip(c.Before), c.Event) {
		event, key, err := at.encodeEvent(written)
		if err != nil && i < len(c.Before) {
			return c.place(err, "before", strconv.Itoa(i), key)
		} else if err != nil {
			return c.place(err, "event", key)
		}
		c.sent = append(c.sent, event)
	}
	for i := range c.Replies {
		if err := c.Replies[i].prepare(); err != nil {
			return c.place(err, "replies", strconv.Itoa(i))
		}
	}
	if reflect.ValueOf(c.Expect).IsZero() {
		err := errors.New(`the case expects nothing, so it could never fail: add expect.decision = "pass" or another`)
		return c.place(err, "expect")
	}
	if key, err := c.Expect.prepare(); err != nil {
		return c.place(err, "expect", key)
	}
	return nil
}

// oneOf checks a value that may also be absent.
func oneOf[T ~string](kind string, value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return config.Unknown(kind, string(value), words)
}

// asJSON encodes a TOML value. A string is taken as JSON text, since TOML has no null.
func asJSON(value any) ([]byte, error) {
	text, ok := value.(string)
	if !ok {
		return plainjson.Marshal(value)
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the text is not JSON: %w", err)
	}
	return []byte(strings.TrimSpace(text)), nil
}

func eventNameOf(event []byte) (abi.EventSpec, error) {
	var named struct {
		Name string `json:"hook_event_name"`
	}
	if json.Unmarshal(event, &named) != nil || named.Name == "" {
		return abi.EventSpec{}, errors.New(`an event needs a name, such as event.hook_event_name = "PreToolUse"`)
	}
	spec, ok := abi.LookupEvent(named.Name)
	if !ok {
		return spec, config.Unknown("event", named.Name, config.EventNames())
	}
	return spec, nil
}
