package bridge

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// Program returns how a host's settings should name this binary. A name on PATH that leads here
// is preferred, since it outlives an upgrade. Settings that a team shares get it without its folder.
func Program(shared bool) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	onPath, err := exec.LookPath(hostsettings.ProgramName)
	switch {
	case err != nil || !sameFile(self, onPath):
		return self, nil //nolint:nilerr // Not being on PATH is no fault.
	case shared:
		return hostsettings.ProgramName, nil
	}
	return onPath, nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func shellCommand(words []string) (string, error) {
	slashed := make([]string, len(words))
	for i, word := range words {
		slashed[i] = filepath.ToSlash(word)
	}
	return shell.Join(slashed...)
}
