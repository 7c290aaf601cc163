//go:build unix

package proc

import (
	"bufio"
	"context"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBoundedKeepsBothEnds(t *testing.T) {
	const text = "abcdefghijklmnopqrstuvwxyz"
	for _, chunk := range []int{1, 2, 13, 26} {
		cut, whole := Bounded{Limit: 5}, Bounded{Limit: 26}
		for i := 0; i < len(text); i += chunk {
			_, err := io.WriteString(io.MultiWriter(&cut, &whole), text[i:i+chunk])
			require.NoError(t, err)
		}
		require.Equal(t, "ab\n[... 21 bytes left out ...]\nxyz", cut.String())
		require.Equal(t, text, whole.String())
	}
}

func TestCancelEndsGrandchildren(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	read, write, err := os.Pipe()
	require.NoError(t, err)
	cmd := Command(ctx, "sh", "-c", "(sleep 30; echo survived) & echo started; wait")
	cmd.Stdout = write
	require.NoError(t, cmd.Start())
	require.NoError(t, write.Close())
	output := bufio.NewReader(read)
	_, err = output.ReadString('\n')
	require.NoError(t, err)
	cancel()
	require.Error(t, cmd.Wait())
	rest, err := io.ReadAll(output)
	require.NoError(t, err)
	require.Empty(t, string(rest))
}
