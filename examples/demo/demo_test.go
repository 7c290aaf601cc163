//go:build unix

package demo

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func TestTheDemoShowsWhatItSays(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "sh", "run.sh", testkit.Agent(t)).CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, want := range []string{
		"The model is scripted",
		`no-destructive: block: rm -rf`,
		`runaway: failed \(timeout\)`,
		`finish-the-work: block`,
		`user: Get rid of the drafts folder`,
		`(?m)^\./NOTES.md\n\./archive/plan.txt\n\./deploy.sh\n\n`,
		`(?s)paused \(budget\).*gate_failed.*Status: +complete`,
	} {
		require.Regexp(t, want, string(output))
	}
}
