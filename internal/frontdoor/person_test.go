//go:build unix

package frontdoor_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

// waitForPerson is what the command $PERSON stands for.
const waitForPerson = "touch .ready; until test -e .answered; do sleep 0.05; done"

func withPerson(commands []string) []string {
	commands = slices.Clone(commands)
	if i := slices.Index(commands, "$PERSON"); i >= 0 {
		commands[i] = waitForPerson
	}
	return commands
}

// answer says yes to the block of the first command, and returns its id if that was accepted.
func (p *project) answer() (id string) {
	defer p.Write(".answered", "")
	var listed string
	require.Eventually(p.t, func() bool {
		if _, err := os.Stat(filepath.Join(p.Dir, ".ready")); err != nil {
			return false
		}
		listed = p.Run("", "allow").Stdout
		return strings.Contains(listed, p.Commands[0])
	}, agenttest.Patience, 20*time.Millisecond)
	assert.NoDirExists(p.t, filepath.Join(p.Dir, "once"))
	id, _, _ = strings.Cut(listed, " ")
	outcome := p.AtTerminal("y", "allow", id)
	if p.Person == "is refused" {
		assert.Contains(p.t, outcome.Stdout, "is not overridable")
		return ""
	}
	assert.Zero(p.t, outcome.Status, outcome.Stdout)
	return id
}
