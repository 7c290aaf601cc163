package context

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
)

func TestAddsWhatIsGranted(t *testing.T) {
	host := &guesttest.Host{
		Config: `{"text": "Be brief.", "max_bytes": 20}`,
		Self:   abi.Self{Grant: abi.Grants{Read: []string{"A.md", "gone.md", "empty.md"}, Run: []string{"status"}}},
		Files:  map[string]string{"A.md": "0123456789-----9876543210\n", "empty.md": "\n"},
		Runs:   map[string]abi.RunResult{"status": {Exit: 3, Stdout: "ghp_" + strings.Repeat("a1B2", 9)}},
	}
	assert.Equal(t, abi.Verdict{Decision: abi.Pass, Context: `Be brief.

The file A.md:
0123456789
[... 5 bytes left out ...]
9876543210

The file gone.md is not available: gone.md: no such file in guesttest.Host.Files

The output of "status" (exit status 3):
[REDACTED]`}, hooktest.Load(t, host, Setup)(abi.Event{Name: abi.SessionStart}))
}

func TestBadConfig(t *testing.T) {
	hooktest.Refuses(t, Setup, abi.Self{}, map[string]string{
		"{}": `add read = ["NOTES.md"]`, `{"files": ["docs/a.md"]}`: `add read = ["docs/a.md"]`, `{"text": "t", "max_bytes": 0}`: "config.max_bytes",
	})
}
