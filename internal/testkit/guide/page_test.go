package guide

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	page := strings.ReplaceAll(`Save 'a.toml':

'''toml
a = 1
'''

'''console
$ one \
  two
out
$ three
'''

Add this to 'a.toml':

'''toml
b = 2
'''

Only parsed, like 'run.sh':

'''sh
four
'''
`, "'", "`")
	assert.Equal(t, []step{
		{file: "a.toml", text: "a = 1\n"},
		{command: "one \\\n  two\n", text: "out\n"},
		{command: "three\n"},
		{file: "a.toml", appends: true, text: "b = 2\n"},
	}, parse(page))
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		shown, printed string
		want           bool
	}{
		{"", "", true},
		{"", "a warning\n", false},
		{"a\n", "a\nb\n", false},
		{"a\nb\n", "b\na\n", false},
		{"a\n...\nd\n", "a\nb\nc\nd\n", true},
		{"a\n...\nd\n", "a\nb\n", false},
		{"a ... d\n", "a b c d\n", true},
		{"a ... d\n", "a b\nc d\n", false},
		{"a.c\n", "abc\n", false},
		{"12 passed\n", "13 passed\n", false},
		{"HTTP 403\n", "HTTP 200\n", false},
		{"1  2027-01-02 19:43:21  block\n", "1 2028-11-30 08:00:00 block", true},
		{"(block, fuel 13,105) in 2m3s, 662 KiB\n", "(block, fuel 9) in 12 ms, 1.2 MiB\n", true},
		{"id 2a72adfe-ea5b-4882\n", "id 3b16e746-2922-4258\n", true},
	} {
		assert.Equal(t, c.want, matches(c.shown, c.printed), "%q and %q", c.shown, c.printed)
	}
}
