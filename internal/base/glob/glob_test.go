package glob

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheck(t *testing.T) {
	for _, glob := range []string{"", "src/**/*.{js,ts}", strings.Repeat("{a,b,c}", 6), `\{`} {
		assert.NoError(t, Check(glob))
	}
	for glob, want := range map[string]string{
		strings.Repeat("{,}", 7): "groups in braces", strings.Repeat("{a,b,c,d}", 6): "combinations",
		strings.Repeat("a", maxBytes+1): "bytes", "src/[a": "close its brackets",
	} {
		assert.ErrorContains(t, Check(glob), want)
	}
}
