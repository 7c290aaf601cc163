package guest_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

func Example() {
	judge := func(e *guest.Event) (guest.Verdict, error) {
		if strings.Contains(e.Command(), "npm publish") {
			return guest.Block("Releases go through CI. Push a tag instead."), nil
		}
		return guest.Pass(), nil
	}
	var host guesttest.Host
	verdict, _ := host.Run(judge, guesttest.Bash("npm publish"))
	fmt.Println(verdict.Decision, verdict.Reason)
	// Output: block Releases go through CI. Push a tag instead.
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// fill gives every field a value of its own, so that reading the wrong key shows.
func fill(v reflect.Value, n *int64) {
	*n++
	switch {
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes(fmt.Appendf(nil, `{"n":%d}`, *n))
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("text\n", *n))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(*n)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("json") != "-" {
				fill(v.Field(i), n)
			}
		}
	}
}

func TestEveryEventFieldHasAMethod(t *testing.T) {
	var event abi.Event
	fields := reflect.ValueOf(&event).Elem()
	fill(fields, new(int64))
	text, err := json.Marshal(event)
	equal(t, err, nil)
	renamed := map[string]string{"EventID": "ID", "Error": "ErrorText"}
	for field, value := range fields.Fields() {
		name := field.Name
		if other, ok := renamed[name]; ok {
			name = other
		} else if name == "Extra" {
			continue
		}
		method := reflect.ValueOf(guest.NewEvent(string(text))).MethodByName(name)
		if !method.IsValid() {
			t.Fatalf("guest.Event lacks %s", name)
		}
		got := method.Call(nil)[0].Interface()
		if raw, ok := got.(guest.Value); ok {
			got = json.RawMessage(raw.Raw())
		}
		equal(t, got, reflect.Indirect(value).Interface())
	}
}

func TestEveryVerdictFieldIsWritten(t *testing.T) {
	var want abi.Verdict
	fill(reflect.ValueOf(&want).Elem(), new(int64))
	got, err := new(guesttest.Host).Run(func(*guest.Event) (guest.Verdict, error) { return want, nil }, "{}")
	equal(t, err, nil)
	equal(t, got, want)
}

func TestHostCalls(t *testing.T) {
	response := abi.HTTPResponse{Status: 201, Headers: map[string]string{"etag": `"1"`}, Body: "made"}
	host := guesttest.Host{
		Files: map[string]string{"a.md": "é\n"},
		Runs:  map[string]abi.RunResult{"tests": {Exit: 1, Stdout: "out", Stderr: "err"}},
		HTTP:  func(abi.Call) (abi.HTTPResponse, error) { return response, nil },
		Model: func(prompt string) (string, error) { return prompt + "!", nil },
	}
	fill(reflect.ValueOf(&host.Self).Elem(), new(int64))
	headers := map[string]string{"A": "{{KEY}}", "B": ""}
	_, err := host.Run(func(*guest.Event) (guest.Verdict, error) {
		ok := func(value any, err error) any { equal(t, err, nil); return value }
		equal(t, ok(guest.HTTP(guest.Request{URL: "http://h/", Headers: headers, Body: "b", SecretsInBody: true})), response)
		equal(t, ok(guest.Add("n", 2, 1500*time.Millisecond)), int64(2))
		equal(t, ok(guest.Add("n", -5, 0)), int64(-3))
		equal(t, ok(guest.Self()), host.Self)
		equal(t, ok(guest.ReadFile("a.md")), "é\n")
		equal(t, ok(guest.Run("tests")), host.Runs["tests"])
		equal(t, ok(guest.Model("hi")), "hi!")
		equal(t, guest.Set("k", []int{1}, 0), nil)
		equal(t, ok(guest.Get("k")), guest.Parse("[1]"))
		equal(t, guest.Set("k", nil, 0), nil)
		equal(t, ok(guest.Get("k")), guest.Parse("null"))
		_, err := guest.Run("other")
		return guest.Pass(), err
	}, "{}")
	equal(t, fmt.Sprint(err), `guesttest.Host has no reply for {"op":"run","name":"other"}`)
	equal(t, host.Calls[:2], []abi.Call{
		{Op: abi.OpHTTP, Method: "GET", URL: "http://h/", Headers: headers, Body: "b", SecretsInBody: true},
		{Op: abi.OpAdd, Key: "n", Value: json.RawMessage("2"), TTL: 1.5},
	})
}

func TestConfigNamesTheMistake(t *testing.T) {
	for config, want := range map[string]string{
		`null`:                       "<nil>",
		`{"limit":2}`:                "<nil>",
		`{"limt":2}`:                 `config: unknown key "limt"; the keys are limit, rule`,
		`{"limit":"2"}`:              "config.limit: want a whole number, got string",
		`{"rule":[{},{"mach":"x"}]}`: `config.rule[2]: unknown key "mach"; the keys are match`,
		`{"rule":[{"match":"x"}]}`:   "config.rule.match: want a list, got string",
	} {
		host := guesttest.Host{Config: config}
		_, err := host.Load(func() (guest.Hook, error) {
			var target struct {
				Limit int `json:"limit"`
				Rule  []struct {
					Match []string `json:"match"`
				} `json:"rule"`
			}
			return nil, guest.Config(&target)
		})
		equal(t, fmt.Sprint(err), want)
	}
}
