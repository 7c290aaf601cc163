package sandbox_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wasmhooks/wasmhooks/engine/internal/testhost"
)

// A limit on the size of files makes writes fail part of the way, as a full disk does.
func TestAFullDiskStopsNoHook(t *testing.T) {
	const marker = "WASMHOOKS_TEST_FULL_DISK"
	if testing.Short() {
		t.Skip("an emulator cannot start this program again")
	}
	if os.Getenv(marker) == "" {
		// The limit holds for the whole process, and so for the files of go test itself.
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), marker+"=1")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "--- PASS")
		return
	}
	spec := testhost.Spec(fixture("scribble"), quiet)
	want, _ := afresh(t, "", spec)
	var usual unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	for _, room := range []uint64{0, 1000, 6000} {
		dir := t.TempDir()
		got := func() string {
			require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: usual.Max}))
			defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual)) }()
			got, _ := afresh(t, dir, spec)
			return got
		}()
		require.Equal(t, want, got)
		got, _ = afresh(t, dir, spec)
		require.Equal(t, want, got)
	}
}
