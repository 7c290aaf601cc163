package dirs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExpandHome(t *testing.T) {
	for path, want := range map[string]string{
		"~": "/h", "~/a": "/h/a", "~/link/../a": "/h/link/../a", "~root/a": "~root/a", "a/~/b": "a/~/b", "": "",
	} {
		assert.Equal(t, want, ExpandHome(path, "/h"))
		assert.Equal(t, path, ExpandHome(path, ""))
	}
}
