package client

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReplyThatCannotBeWrittenIsARefusal(t *testing.T) {
	readOnly, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer func(stdout *os.File) { os.Stdout, _ = stdout, readOnly.Close() }(os.Stdout)
	os.Stdout = readOnly
	require.Equal(t, 2, Reply{Stdout: "{}"}.Print())
}
