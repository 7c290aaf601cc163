package config

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// DecodeJSON reads a JSON object into the struct at into, by the rules and with the messages of
// agent.toml: keys are exact, and an unknown one is an error. Keys that are absent keep their value.
func DecodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value map[string]any
	if err := decoder.Decode(&value); err != nil {
		return fmt.Errorf("expected one JSON object: %w", err)
	}
	if value == nil || len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("expected one JSON object and nothing else")
	}
	return assign("", value, reflect.ValueOf(into).Elem())
}

// checkEscapes refuses a backspace or a form feed in any text within value. They are what \b and \f
// become in double quotes, where a pattern or a Windows path was meant.
func checkEscapes(value any) error {
	switch value := reflect.ValueOf(value); value.Kind() {
	case reflect.String:
		if text := value.String(); strings.ContainsAny(text, "\b\f") {
			return fmt.Errorf(`%.80q holds a control character, which is what \b and \f mean in double quotes: `+
				`put the text in single quotes, or double the backslash`, text)
		}
	case reflect.Slice:
		for i := range value.Len() {
			if err := checkEscapes(value.Index(i).Interface()); err != nil {
				return under(err, strconv.Itoa(i))
			}
		}
	case reflect.Map:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			if err := checkEscapes(value.MapIndex(key).Interface()); err != nil {
				return under(err, key.String())
			}
		}
	default:
	}
	return nil
}

// assign stores a parsed value in a field named key. The libraries' own decoders do not serve:
// they match keys in any letter case, and do not say which entry of a list is at fault. It goes
// on after a fault and returns the first, so that a broken entry still says what it would judge.
func assign(key string, value any, dst reflect.Value) error {
	if value == nil {
		return nil
	}
	if dst.Kind() == reflect.Pointer {
		dst.Set(reflect.New(dst.Type().Elem()))
		dst = dst.Elem()
	}
	wrong := func(want string) error { return fmt.Errorf("%s must be %s, not %s", key, want, describe(value)) }
	if text, ok := dst.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := text.UnmarshalText(fmt.Append(nil, value)); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	}
	switch dst.Kind() {
	case reflect.String:
		text, ok := value.(string)
		if !ok {
			return wrong("text in quotes")
		}
		dst.SetString(text)
	case reflect.Bool:
		flag, ok := value.(bool)
		if !ok {
			return wrong("true or false")
		}
		dst.SetBool(flag)
	case reflect.Int, reflect.Int64:
		number, ok := wholeNumber(value)
		if dst.Type() == reflect.TypeFor[Fuel]() && (!ok || number <= 0) {
			return wrong("a whole number above zero")
		}
		if !ok || number < 0 || dst.OverflowInt(number) {
			return wrong("a whole number, zero or more")
		}
		dst.SetInt(number)
	case reflect.Slice:
		list := reflect.ValueOf(value)
		if text, ok := value.(string); ok && dst.Type().Elem().Kind() == reflect.String {
			if key == "command" {
				return wrong(`a list of words, such as ["python3", "hook.py"]`)
			}
			return wrong(fmt.Sprintf("a list, such as [%.80q]", text))
		} else if list.Kind() != reflect.Slice {
			return wrong("a list")
		}
		return assignList(key, list, dst)
	case reflect.Map, reflect.Struct:
		table, ok := value.(map[string]any)
		if !ok {
			return wrong("a table, such as { key = value }")
		}
		if dst.Kind() == reflect.Struct {
			return assignStruct(key, table, dst)
		}
		return assignMap(key, table, dst)
	default:
		dst.Set(reflect.ValueOf(value))
	}
	return nil
}

func assignList(key string, list, dst reflect.Value) error {
	filled := reflect.MakeSlice(dst.Type(), list.Len(), list.Len())
	for i := range list.Len() {
		name, item := "each item of "+key, list.Index(i).Interface()
		if _, isTable := item.(map[string]any); isTable && dst.Type().Elem().Kind() == reflect.Struct {
			name = key // which starts the names of its keys
		}
		if err := assign(name, item, filled.Index(i)); err != nil {
			return under(err, strconv.Itoa(i))
		}
	}
	dst.Set(filled)
	return nil
}

func assignMap(key string, table map[string]any, dst reflect.Value) error {
	if dst.Type() == reflect.TypeFor[Globs]() {
		table = flatten("", table, map[string]any{})
	}
	filled := reflect.MakeMapWithSize(dst.Type(), len(table))
	for _, name := range slices.Sorted(maps.Keys(table)) {
		item := reflect.New(dst.Type().Elem()).Elem()
		if err := assign(join(key, name), table[name], item); err != nil {
			return under(err, name)
		}
		filled.SetMapIndex(reflect.ValueOf(name), item)
	}
	dst.Set(filled)
	return nil
}

// flatten undoes TOML's reading of tool_input.command as a table within a table. A field that is
// not text is matched as it is written, so true and 3 need no quotes.
func flatten(prefix string, table, into map[string]any) map[string]any {
	for name, value := range table {
		switch value := value.(type) {
		case map[string]any:
			flatten(join(prefix, name), value, into)
		case bool, int64, json.Number:
			into[join(prefix, name)] = fmt.Sprint(value)
		default:
			into[join(prefix, name)] = value
		}
	}
	return into
}

func assignStruct(key string, table map[string]any, dst reflect.Value) (first error) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		var err error
		if field, ok := fieldFor(dst.Type(), name); ok {
			err = assign(join(key, name), table[name], dst.FieldByIndex(field))
		} else {
			err = unknownKey(key, name, dst.Type())
		}
		if first == nil {
			first = under(err, name)
		}
	}
	return first
}

// unknownKey knows TOML's commonest slip: a key lands in whichever table was opened last.
func unknownKey(table, name string, in reflect.Type) error {
	homes := []struct {
		of    reflect.Type
		where string
	}{
		{reflect.TypeFor[Hook](), "directly under a [[hook]] line, before [hook.config] and [hook.grant]"},
		{reflect.TypeOf(Hook{}.Grant), "in the hook's grant table"},
		{reflect.TypeFor[Document](), "at the top of the file, before the first [[hook]]"},
	}
	inAHome := in == homes[0].of || in == homes[1].of || in == homes[2].of
	for _, home := range homes {
		if _, ok := fieldFor(home.of, name); ok && inAHome {
			return fmt.Errorf("unknown key %q here: it belongs %s", name, home.where)
		}
	}
	kind := "key"
	if table != "" {
		kind = table + " key"
	}
	var keys []string
	for _, field := range reflect.VisibleFields(in) {
		if key := keyOf(field); key != "" {
			keys = append(keys, key)
		}
	}
	return Unknown(kind, name, keys)
}

func fieldFor(in reflect.Type, name string) ([]int, bool) {
	for _, field := range reflect.VisibleFields(in) {
		if name != "" && keyOf(field) == name {
			return field.Index, true
		}
	}
	return nil, false
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(key, "-")
}

func join(prefix, name string) string { return strings.TrimPrefix(prefix+"."+name, ".") }

func wholeNumber(value any) (int64, bool) {
	switch number := value.(type) {
	case int64:
		return number, true
	case float64:
		return int64(number), number == math.Trunc(number) && math.Abs(number) < 1<<62
	case json.Number:
		if whole, err := number.Int64(); err == nil {
			return whole, true
		} else if real, err := number.Float64(); err == nil {
			return wholeNumber(real)
		}
	}
	return 0, false
}

func describe(value any) string {
	if text, ok := value.(string); ok {
		return fmt.Sprintf("%.80q", text)
	}
	switch reflect.ValueOf(value).Kind() {
	case reflect.Map:
		return "a table"
	case reflect.Slice:
		return "a list"
	}
	return fmt.Sprintf("%.80s", fmt.Sprint(value))
}
