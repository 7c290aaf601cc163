package registry

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNewestTag(t *testing.T) {
	for _, c := range []struct{ current, tags, want string }{
		{"1.9.0", "1.10.0 1.9.0 1.2.0 latest", "1.10.0"},
		{"1.9.0", "2.0.0-rc1 20270101 2 1.9.0", "1.9.0"},
		{"2.0.0-rc1", "1.9.0 2.0.0-rc1 2.0.0", "2.0.0"},
		{"2.0.0-rc1", "1.9.0 2.0.0-rc1", "2.0.0-rc1"},
		{"v1", "v1 v2 v2.1", "v2"},
		{"1.0.0_7", "1.0.0 1.0.1_8", "1.0.1_8"},
		{"2026.12.01", "2027.01.03", "2027.01.03"},
		{"3f2a9c1", "3f2a9c1 1.0.0 4412907", "3f2a9c1"},
		{"", "1.0.0 1.1.0", "1.1.0"},
		{"", "1.0.0 latest", ""},
	} {
		assert.Equal(t, c.want, newestTag(c.current, strings.Fields(c.tags)), c)
	}
}

func FuzzNewestTag(f *testing.F) {
	f.Add("1.2.0", "v1.10.0 1.3.0-rc1 1.2.0_4")
	f.Fuzz(func(t *testing.T, current, list string) {
		tags := strings.Fields(list)
		newest := newestTag(current, tags)
		from, _ := parseVersion(current)
		to, _ := parseVersion(newest)
		require.True(t, newest == current || slices.Contains(tags, newest) && slices.Compare(to, from) >= 0)
		require.Equal(t, newest, newestTag(newest, tags))
	})
}
