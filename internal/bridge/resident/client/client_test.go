//go:build linux || darwin

package client

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

func TestTheSocketIsWhereDirsSays(t *testing.T) {
	for _, env := range [][3]string{{"/a", "/x", "/h"}, {"", "/x", "/h"}, {"", "relative", "/h"}, {"", "", "/h"}, {"", "", ""}} {
		for i, name := range []string{"AGENT_HOME", "XDG_DATA_HOME", "HOME"} {
			t.Setenv(name, env[i])
		}
		found, _ := dirs.Find(os.Getenv)
		assert.Equal(t, found.Sockets, socketDir(), env)
	}
}

func TestAReplyThatIsCutShortIsNoReply(t *testing.T) {
	want := Reply{Stdout: "out", Stderr: "err", Exit: 2}
	sent := append([]byte{Beat, Beat}, want.Encode()...)
	for n := range len(sent) {
		_, err := readReply(bytes.NewReader(sent[:n]))
		require.Error(t, err)
	}
	got, err := readReply(bytes.NewReader(sent))
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func FuzzRequest(f *testing.F) {
	f.Add("/dir", "A=\x00b", []byte("{}"))
	f.Fuzz(func(t *testing.T, dir, word string, payload []byte) {
		want := &Request{Kind: Hook, Start: time.Unix(1, 2).UTC(), Dir: dir, Args: []string{"", word}, Env: []string{word}, Payload: append([]byte{}, payload...)}
		got, err := ReadRequest(bytes.NewReader(want.Encode()))
		require.NoError(t, err)
		assert.Equal(t, want, got)

		if got, err := ReadRequest(bytes.NewReader(sealed(byte(Hook), append(make([]byte, headBytes), payload...)))); err == nil {
			assert.LessOrEqual(t, len(got.Payload), len(payload))
		}
	})
}
