package dirs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFind(t *testing.T) {
	find := func(env map[string]string) (Dirs, error) { return Find(func(key string) string { return env[key] }) }

	found, err := find(map[string]string{"HOME": "/h", "XDG_CACHE_HOME": "/c", "XDG_DATA_HOME": "relative"})
	require.NoError(t, err)
	require.Equal(t, Dirs{"/h/.config/wasmhooks", "/h/.local/share/wasmhooks", "/c/wasmhooks", "/h/.local/share/wasmhooks/run"}, found)

	found, err = find(map[string]string{"HOME": "/h", "AGENT_HOME": "/a"})
	require.NoError(t, err)
	require.Equal(t, Dirs{"/a", "/a", "/a/cache", "/a/run"}, found)

	_, err = find(nil)
	require.ErrorContains(t, err, "set HOME or AGENT_HOME")
}
