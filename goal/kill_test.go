//go:build unix

package goal

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func TestTwoHundredKills(t *testing.T) {
	t.Parallel()
	mortal, dir := testkit.Program(t, "goal/testdata/mortal"), t.TempDir()
	random := rand.New(rand.NewPCG(5, 47))
	for kill := range 200 {
		// Half die early, while they open the database or take the goal over.
		steps := 1 + random.IntN([]int{3, 30}[kill%2])
		output, err := exec.Command(mortal, dir, fmt.Sprint(steps), fmt.Sprint(random.IntN(1500))).CombinedOutput()
		require.EqualError(t, err, "signal: killed", "kill %d: %s", kill, output)
	}
	output, err := exec.Command(mortal, dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	var goals, undelivered int
	_, err = fmt.Sscan(string(output), &goals, &undelivered)
	require.NoError(t, err)
	assert.Zero(t, undelivered)
	require.Greater(t, goals, 10)

	var want, got []string
	for goal := 1; goal <= goals; goal++ {
		for event := range strings.SplitSeq("Set,Progress 1,Progress 2,Progress 3,Pause budget,Resume,"+
			"Progress 4,Progress 5,Progress 6,Pause budget,Resume,Progress 7,Complete", ",") {
			want = append(want, fmt.Sprint(goal, " Goal", event))
		}
	}
	heard, err := os.ReadFile(filepath.Join(dir, "heard"))
	require.NoError(t, err)
	last := ""
	for line := range strings.Lines(string(heard)) {
		// Delivery is at least once, so an event may come again at once, with the same id. A kill
		// may also tear the observer's own line.
		if fields := gjson.GetMany(line, "event_id", "goal_text", "hook_event_name", "reason"); gjson.Valid(line) && fields[0].Str != last {
			last, got = fields[0].Str, append(got, strings.TrimSpace(fields[1].Str+" "+fields[2].Str+" "+fields[3].Str))
		}
	}
	assert.Equal(t, want, got)
}
