package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestRepeatsAreFoundAmongFewKeysAndMany(t *testing.T) {
	for _, others := range []int{0, 15, 1000} {
		var filler strings.Builder
		for i := range others {
			fmt.Fprintf(&filler, `"f%d":0,`, i)
		}
		for _, second := range []string{`"task"`, `"TASK"`, `"t\u0061sk"`, `"taſk"`, "\"tas\u212a\""} {
			object := `{"task":1,` + filler.String() + second + `:2}`
			reversed := `{` + second + `:1,` + filler.String() + `"task":2,"padding":0}`
			for _, input := range []string{object, reversed, `{"in":` + object + `}`} {
				_, err := Object([]byte(input), "in", nil)
				require.ErrorContains(t, err, "given twice", second)
			}
			_, err := Object([]byte(`{"other":`+object+`}`), "in", nil)
			require.Equal(t, second == `"task"` || second == `"t\u0061sk"`, err != nil, second)
		}
	}
}

func TestAnErrorNamesThePlace(t *testing.T) {
	_, err := Object([]byte(`{"a": tru}`), "", nil)
	require.EqualError(t, err, `at byte 7: expected a value, found "tru}"`)
}

func TestAnOrdinaryEventAllocatesNothing(t *testing.T) {
	input := []byte(`{"hook_event_name":"PreToolUse","tool_input":{"command":"echo \"é\"","n":[1,-2.5e3,true]}}`)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		var room [4]Member
		if members, _ := Object(input, "tool_input", room[:0]); len(members) != 2 {
			t.Fail()
		}
	}))
}

// FuzzObject holds the scanner to encoding/json: it accepts nothing else, finds the same
// members, and refuses valid JSON only for a reason of its own.
func FuzzObject(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` {"a" : [1, -0.5E+3, true, null, {"b":"\u00e9\n\"x"}], "é":"12345678\\"} `, `{"a":01}`, `{"a":1,}`,
		`{"a":"\x"}`, "{\"a\":\"1234567\t\"}", "{\"a\":\"12345678\xff\"}", `{"a":1,"A":2}`, `{"a":-}`, `{"a":1.e3}`, `{"a":"\u12"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		members, err := Object(data, "a", nil)
		var want map[string]json.RawMessage
		valid := json.Unmarshal(data, &want) == nil && want != nil && utf8.Valid(data)
		if err != nil {
			if valid {
				require.Regexp(t, "given twice|nesting", err.Error())
			}
			return
		}
		require.True(t, valid)
		require.Len(t, members, len(want))
		for _, member := range members {
			require.True(t, bytes.Equal(want[string(member.Key)], member.Value))
		}
	})
}

func TestLongTextIsCheckedAtEveryPlace(t *testing.T) {
	for at := range 4500 {
		for odd, valid := range map[string]bool{`\n`: true, "é": true, `","b":"`: true, "\x1f": false, "\x80": false, `"`: false, `\x`: false} {
			data := `{"a":"` + strings.Repeat("x", at) + odd + strings.Repeat("x", 400) + `"}`
			if _, err := Object([]byte(data), "", nil); (err == nil) != valid {
				t.Fatalf("%q after %d bytes: %v", odd, at, err)
			}
		}
	}
}
