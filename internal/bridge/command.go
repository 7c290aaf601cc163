package bridge

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const programName = "agent"

// Program returns how a host's settings should name this binary. A name on PATH that leads here
// is preferred, since it outlives an upgrade. Settings that a team shares get it without its folder.
func Program(shared bool) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	onPath, err := exec.LookPath(programName)
	switch {
	case err != nil || !sameFile(self, onPath):
		return self, nil //nolint:nilerr // Not being on PATH is no fault.
	case shared:
		return programName, nil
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

// IsBridgeCommand reports whether a command hook in a host's settings starts with agent hook.
func IsBridgeCommand(command string) bool { return bridgeWords(command) != nil }

// bridgeWords returns the words of a command that calls the bridge, or nil. An expansion comes
// out as "$".
func bridgeWords(command string) []string {
	words := shell.FirstCommand(command)
	if len(words) < 3 || words[1] != "hook" || !slices.ContainsFunc(words, isHostFlag) {
		return nil
	}
	self, _ := os.Executable()
	if name := filepath.Base(words[0]); strings.TrimSuffix(name, ".exe") != programName && name != filepath.Base(self) {
		return nil
	}
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, shell.Unknown, "$")
	}
	return words
}

func isHostFlag(word string) bool { return word == "--host" || strings.HasPrefix(word, "--host=") }

