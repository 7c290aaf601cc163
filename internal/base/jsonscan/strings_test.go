package jsonscan_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/jsonscan"
)

func TestReplaceStringsFindsEachStringAndNothingElse(t *testing.T) {
	for data, want := range map[string]string{
		`{"a": ["b\"c", true, "d\\", null]}`: `{"A": ["B\"C", true, "D\\", null]}`,
		`[false, ""]`:                        `[false, ""]`,
		`null "cut short\`:                   `null "CUT SHORT\`,
		`true"`:                              `true"`,
	} {
		assert.Equal(t, want, string(jsonscan.ReplaceStrings([]byte(data), bytes.ToUpper)))
	}
}

func TestDepthIgnoresBracketsInStrings(t *testing.T) {
	for data, want := range map[string]int{`1`: 0, `{}`: 1, `[[],[{"a":"\"[[["}],{}]`: 3, `["]]\\",[0]]`: 2} {
		assert.Equal(t, want, jsonscan.Depth([]byte(data)), data)
	}
}

func TestMembersRefusesRepeatsOnlyAtTheTop(t *testing.T) {
	members, err := jsonscan.Members([]byte(` {"a": {"k":1,"k":2}, "\u0062": [{"k":1,"k":2}]}`))
	require.NoError(t, err)
	assert.Equal(t, []jsonscan.Member{
		{Key: []byte("a"), Value: []byte(`{"k":1,"k":2}`)},
		{Key: []byte("b"), Value: []byte(`[{"k":1,"k":2}]`)},
	}, members)
	for _, data := range []string{`{"a":1,"a":2}`, `{"a":1,"A":2}`, `{"a":1,"\u0061":2}`} {
		_, err := jsonscan.Members([]byte(data))
		assert.ErrorContains(t, err, "given twice", data)
	}
}
