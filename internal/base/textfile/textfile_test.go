package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecodeGivesTheCleanText(t *testing.T) {
	for name, saved := range map[string]string{
		"clean":    "é\nb\n",
		"crlf":     "é\r\nb\r\n",
		"bom":      "\xef\xbb\xbfé\nb\n",
		"utf-16le": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00",
		"utf-16be": "\xfe\xff\x00\xe9\x00\n\x00b\x00\n",
	} {
		text, err := Decode([]byte(saved))
		require.NoError(t, err, name)
		require.Equal(t, "é\nb\n", string(text), name)
	}
}

func TestDecodeNamesTheLineOfAnotherEncoding(t *testing.T) {
	_, err := Decode([]byte("a\ncaf\xe9\n"))
	require.EqualError(t, err, "line 2 is not UTF-8 text: save the file as UTF-8")
}

func TestReadRefusesRatherThanTruncates(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big")
	require.NoError(t, os.WriteFile(path, []byte("12345"), 0o600))
	_, err := Read(path, 5)
	require.NoError(t, err)
	_, err = Read(path, 4)
	require.ErrorContains(t, err, "big is larger than the limit of 4 B")
}
