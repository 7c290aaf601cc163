package clip

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoCharacterIsSplit(t *testing.T) {
	const text = "aéé  b\ncéé"
	assert.Equal(t, "aé", Head(text, 4))
	assert.Equal(t, "aé...", Brief(text, 4))
	assert.Equal(t, "aéé b c...", Line(text, 10))
	assert.Equal(t, "aéé b céé", Line(text, 13))
	assert.Equal(t, "aé [... 11 bytes left out ...]", Start(text, 4))
	assert.Equal(t, "a\n[... 11 bytes left out ...]\né", Ends(text, 4))
	for _, shorten := range []func(string, int) string{Head, Brief, Start, Ends} {
		assert.Equal(t, text, shorten(text, len(text)))
	}
}
