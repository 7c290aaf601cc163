package records

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/store"
)

// filterFields gives the field of f for each key of a query. The flags of agent log, the API's
// parameters and the console's URLs have these names.
func filterFields(f *store.Filter) map[string]any {
	return map[string]any{
		"event": &f.Event, "event_id": &f.EventID, "session": &f.Session, "conversation": &f.Conversation,
		"tool": &f.Tool, "hook": &f.Hook, "rule": &f.Rule, "decision": &f.Decision, "grep": &f.Text,
		"person": &f.Person, "user": &f.Person, "machine": &f.Machine, "repository": &f.Repository, "policy": &f.Policy,
		"failed": &f.Failed, "observed": &f.Observed, "applied": &f.Applied, "answered": &f.Answered,
		"since": &f.Since, "until": &f.Until, "before": &f.Before, "after": &f.After, "limit": &f.Limit,
	}
}

// ParseFilter reads a filter from a query. With after, it starts from the oldest entry.
func ParseFilter(query url.Values) (f store.Filter, err error) {
	err = ParseQuery(query, filterFields(&f))
	f.Oldest = query.Get("after") != ""
	return f, err
}

// Query is the reverse of [ParseFilter].
func Query(f store.Filter) url.Values {
	query := url.Values{}
	for key, field := range filterFields(&f) {
		value := reflect.ValueOf(field).Elem()
		if moment, isTime := field.(*time.Time); isTime && !moment.IsZero() {
			query.Set(key, moment.UTC().Format(time.RFC3339Nano))
		} else if !isTime && (!value.IsZero() || key == "after" && f.Oldest) {
			query.Set(key, fmt.Sprint(value))
		}
	}
	query.Del("user") // another name for person
	return query
}

// ParseQuery stores each value of query in the field that has its key. An empty value is left out.
// An error starts with the key.
func ParseQuery(query url.Values, fields map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(query)) {
		field, known := fields[key]
		if !known {
			return fmt.Errorf("unknown parameter %.40q: use %s", key, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if text := query.Get(key); text != "" {
			if err := parseField(field, text); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return nil
}

func parseField(field any, text string) (err error) {
	expect := func(ok bool, what string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("%.40q is not %s", text, what)
	}
	switch field := field.(type) {
	case *string:
		*field = text
	case *bool:
		*field, err = strconv.ParseBool(text)
		return expect(err == nil, "true or false")
	case *int64:
		*field, err = strconv.ParseInt(text, 10, 64)
		return expect(err == nil, "a number")
	case *int:
		*field, err = strconv.Atoi(text)
		return expect(err == nil && *field > 0, "a number above 0")
	case *time.Time:
		*field, err = ParseMoment(text, -1)
	case *abi.EventName:
		*field, err = parseEvent(text)
	case *abi.Decision:
		*field = abi.Decision(strings.Replace(strings.ToLower(text), "deny", string(abi.Block), 1))
		return expect(field.Known(), "pass, allow, ask or block")
	default:
		return errors.ErrUnsupported
	}
	return err
}

func parseEvent(text string) (abi.EventName, error) {
	if spec, known := abi.LookupEvent(text); known {
		return spec.Name, nil
	}
	if strings.EqualFold(text, string(PermissionDenied)) {
		return PermissionDenied, nil
	}
	return "", config.Unknown("event", text, config.EventNames())
}

// MomentExamples shows what [ParseMoment] reads.
const MomentExamples = `90m, 7d, 2027-01-31 or "2027-01-31 14:00"`

var momentLayouts = []string{
	time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
}

// ParseMoment reads a local time, or a length of time that lies in the given direction from now.
// Empty text is the zero time.
func ParseMoment(text string, direction time.Duration) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if length, ok := ParseLength(text); ok {
		return time.Now().Add(direction * length), nil
	}
	for _, layout := range momentLayouts {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time: write %s", text, MomentExamples)
}

// ParseLength reads a positive duration, which may also be in days.
func ParseLength(text string) (time.Duration, bool) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err == nil && days > 0
	}
	length, err := time.ParseDuration(text)
	return length, err == nil && length > 0
}
