package termtext

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestControlsAreSpeltOut(t *testing.T) {
	const text = "é\x1b[2J\u009b\u202e\r\nb\tc\r\x9b"
	require.Equal(t, `é\x1b[2J\u009b\u202e`+"\nb\tc"+`\r`+"\ufffd", Text(text))
	require.Equal(t, `é\x1b[2J\u009b\u202e\r\nb\tc\r`+"\ufffd", Line(text))
}
