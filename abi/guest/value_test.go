package guest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// rebuild reads all of a value through the lazy accessors.
func rebuild(v Value) any {
	switch {
	case v.opensWith('{'):
		members := map[string]any{}
		for key, member := range v.Members() {
			members[key] = rebuild(member)
		}
		return members
	case v.opensWith('['):
		return append([]any{}, list(v, rebuild)...)
	case v.IsString():
		return v.String()
	case v.isNumber():
		return v.Float()
	case v.Exists():
		return v.Bool()
	}
	return nil
}

func FuzzReadsLikeEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"tool_name":"Bash","tool_input":{"command":"ls \"a\\\" \n"}}`,
		` { "\u0074ool_name" : "\ud83d\ude00\ud83d \udc00\ud83d\u0041\u00E9\/\b\f\r\t" , "" : [ 1 , -2.5e3 , true , null , { } , [ ] ] } `,
		"{\"a\xff\":\"\xc3\xa9\xc3 \xed\xa0\x80 \xef\xbf\xbd\x7f\"}",
		`{"a\\n":1,"a\n":2,"b":"` + strings.Repeat(`0123456\\\"]}`, 9) + `\\"}`,
		`{"a":`, `{"`, `["\u12`, `"\`, `{"a":"\\`, `[}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := rebuild(Parse(text))
		_ = slices.Collect(Parse(text).Strings())
		NewEvent(text).Get("absent")
		var want any
		if json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
		members, _ := want.(map[string]any)
		count := 0
		for range Parse(text).Members() {
			count++
		}
		if count != len(members) {
			return // the engine refuses a key that is given twice
		}
		event := NewEvent(text)
		for key, member := range members {
			if got := rebuild(Parse(text).Get(key)); !reflect.DeepEqual(got, member) {
				t.Fatalf("Value.Get(%q) = %#v, want %#v", key, got, member)
			}
			if got := rebuild(event.Get(key)); !reflect.DeepEqual(got, member) {
				t.Fatalf("Event.Get(%q) = %#v, want %#v", key, got, member)
			}
		}
	})
}

func FuzzWritesLikeEncodingJSON(f *testing.F) {
	f.Add("plain text that is longer than one block, \"quoted\" \\ \n\r\t\x00\x1f\x7f é😀 \xff\xc3")
	f.Fuzz(func(t *testing.T, text string) {
		var got string
		if err := json.Unmarshal(AppendQuoted(nil, text), &got); err != nil || got != string([]rune(text)) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestKeysInAnotherCaseAreFound(t *testing.T) {
	e := NewEvent(`{"Tool_Name":"Bash","tool_input":{"COMMAND":"ls"},"\u017fource":"resume"}`)
	if got := e.ToolName() + " " + e.Command() + " " + e.Source(); got != "Bash ls resume" {
		t.Errorf("got %q", got)
	}
}

func TestFieldsPastTheIndexAreFound(t *testing.T) {
	text := "{"
	for i := range 100 {
		text += fmt.Sprintf(`"k%d":%d,`, i, i)
	}
	e := NewEvent(text + `"cwd":"/p"}`)
	if e.Cwd() != "/p" || e.Get("k50").Int() != 50 || e.Get("k3").Int() != 3 || e.Get("none").Exists() {
		t.Error("a field was misread")
	}
}

func TestPathAndWith(t *testing.T) {
	v := Parse(`{"a":{"b":[{"c":1},{"c":2.9}]},"Command":"old","n":null}`)
	for path, want := range map[string]string{"a.b.1.c": "2.9", "a.b.2.c": "", "a.b.x": "", "a.b.0": `{"c":1}`, "n": "", "x.y": ""} {
		if got := v.Path(path).String(); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	if got := v.With("command", Text("new\n")).With("a", Value{}).Raw(); got != `{"n":null,"command":"new\n"}` {
		t.Errorf("got %s", got)
	}
}
