package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Config decodes the hook's config table into target, a pointer to a struct with json tags that
// holds the defaults. An unknown key or a value of the wrong type is an error that names the key.
// Call it from [Setup].
func Config(target any) error {
	table, err := send(request(abi.OpConfig, 0))
	if err != nil {
		return err
	}
	if err := checkKeys(table, reflect.TypeOf(target), "config"); err != nil {
		return err
	}
	err = table.Decode(target)
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) {
		return fmt.Errorf("config.%s: want %s, got %s", mismatch.Field, describe(mismatch.Type), mismatch.Value)
	}
	if err != nil {
		return fmt.Errorf("config: %w", err)
	}
	return nil
}

// checkKeys does what DisallowUnknownFields does, and also says where the key is and which keys
// there are.
func checkKeys(value Value, t reflect.Type, place string) error {
	if t == nil || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		return checkKeys(value, t.Elem(), place)
	case reflect.Slice, reflect.Array:
		for i, item := range list(value, func(v Value) Value { return v }) {
			if err := checkKeys(item, t.Elem(), fmt.Sprintf("%s[%d]", place, i+1)); err != nil {
				return err
			}
		}
	case reflect.Map, reflect.Struct:
		for key, member := range value.Members() {
			memberType, err := typeOfKey(t, key)
			if err != nil {
				return fmt.Errorf("%s: %w", place, err)
			}
			if err := checkKeys(member, memberType, place+"."+key); err != nil {
				return err
			}
		}
	}
	return nil
}

func typeOfKey(t reflect.Type, key string) (reflect.Type, error) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	var known []string
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" || field.Anonymous && name == "" {
			continue
		}
		if name == "" {
			name = strings.ToLower(field.Name)
		}
		if strings.EqualFold(name, key) {
			return field.Type, nil
		}
		known = append(known, name)
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("unknown key %q; this hook takes none", key)
	}
	return nil, fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(known, ", "))
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a table"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "a whole number"
}
