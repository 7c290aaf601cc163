package store

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// child runs the calling test again in a process of its own, on the database at path.
func child(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childDatabase+"="+path, "GORACE=atexit_sleep_ms=0")
	return cmd
}

const childDatabase = "STORE_TEST_DATABASE"

func TestTenProcessesShareANewDatabase(t *testing.T) {
	const processes, rounds = 10, 5
	if path := os.Getenv(childDatabase); path != "" {
		s := openAt(t, path)
		for i := range rounds {
			s.Record(bashRecord("a", "ls"))
			queueEvents(t, s, hookA, fmt.Sprint(os.Getpid(), " ", i))
			_, err := s.State().Add(t.Context(), hookA, "n", 1, 0)
			require.NoError(t, err)
		}
		return
	}
	path := sqlitePath(t)
	var group errgroup.Group
	for range processes {
		group.Go(func() error {
			output, err := child(t, path).CombinedOutput()
			assert.NoError(t, err, "%s", output)
			return err
		})
	}
	require.NoError(t, group.Wait())

	s := openAt(t, path)
	assert.Equal(t, strings.Repeat("a", processes*rounds), eventIDs(entries(t, s, Filter{})))
	sum, err := s.State().Get(t.Context(), hookA, "n")
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprint(processes*rounds), string(sum))
	orders := map[string]string{}
	for _, event := range drain(t, s, hookA) {
		pid, round, _ := strings.Cut(event, " ")
		orders[pid] += round
	}
	assert.Len(t, orders, processes)
	for _, order := range orders {
		assert.Equal(t, "01234", order)
	}
}

func TestAKilledProcessLosesNoEventAndKeepsNoLease(t *testing.T) {
	if path := os.Getenv(childDatabase); path != "" {
		s := openAt(t, path)
		require.True(t, leased(t, s, hookA, "child", time.Hour))
		for i := 0; ; i++ {
			queueEvents(t, s, hookA, fmt.Sprint(i))
			fmt.Println(i)
		}
	}
	path := sqlitePath(t)
	s, cmd := openAt(t, path), child(t, path)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	output := bufio.NewReader(pipe)
	first, err := output.ReadString('\n')
	require.NoError(t, err)
	require.False(t, leased(t, s, hookA, "parent", time.Hour))

	require.NoError(t, cmd.Process.Kill())
	rest, err := io.ReadAll(output)
	require.NoError(t, err)
	require.Error(t, cmd.Wait())
	require.True(t, leased(t, s, hookA, "parent", time.Hour))
	acknowledged, stored := strings.Fields(first+string(rest)), drain(t, s, hookA)
	require.GreaterOrEqual(t, len(stored), len(acknowledged))
	assert.Equal(t, acknowledged, stored[:len(acknowledged)])
}
