package bridge

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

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

// command is the call of the bridge for one event.
type command struct {
	words     []string
	onFailure onFailure
	// windows is true of this machine. shared says that a team may use the entry on other systems too.
	windows, shared bool
	// managed marks the administrator's entry.
	managed bool
}

// onFailure is how a crash or a missing program becomes a block.
type onFailure struct {
	// key says that the host has onFailure.
	key bool
	// exit has the shell say why and exit with status 2, and answer has it print a block instead.
	exit, answer bool
}

func blockOnFailure(hostEvent) onFailure   { return onFailure{key: true} }
func exitTwoOnFailure(hostEvent) onFailure { return onFailure{exit: true} }

const (
	// crashMessage is needed since Gemini CLI ignores a block that comes without text.
	crashMessage = prefix + "the hook command failed: run agent check"
	crashAnswer  = `{"decision":"block","reason":"` + crashMessage + `"}`
)

// slashed returns the words with forward slashes, which Windows takes too and no shell reads.
func (c command) slashed() []string {
	words := slices.Clone(c.words)
	for i := range words {
		if c.windows {
			words[i] = strings.ReplaceAll(words[i], `\`, "/")
		}
	}
	return words
}

func (c command) posix() (string, error) {
	line, err := shell.Join(c.slashed()...)
	switch {
	case c.onFailure.exit:
		line += " || { echo '" + crashMessage + "' >&2; exit 2; }"
	case c.onFailure.answer:
		line += " || echo '" + crashAnswer + "'"
	}
	return line, err
}

// powerShell starts with the call operator, without which a quoted path is a syntax error.
func (c command) powerShell() (string, error) {
	line, err := c.portable()
	switch {
	case c.onFailure.exit:
		line += hostsettings.PowerShellOnFailure + "{ [Console]::Error.WriteLine('" + crashMessage + "'); exit 2 }"
	case c.onFailure.answer:
		// Windows PowerShell may lose the double quotes of a command line.
		const answer = "@{decision='block';reason='" + crashMessage + "'} | ConvertTo-Json"
		line += hostsettings.PowerShellOnFailure + "{ " + answer + "; exit 0 }"
	}
	return "& " + line, err
}

// portable quotes the words so that PowerShell and a POSIX shell read the same.
func (c command) portable() (string, error) {
	words := c.slashed()
	for i, word := range words {
		switch {
		case isBare(word):
		case !strings.ContainsAny(word, "'‘’‚‛"): // PowerShell takes each for a quote
			words[i] = "'" + word + "'"
		case !strings.ContainsAny(word, "\"“”„$`\\"):
			words[i] = `"` + word + `"`
		default:
			return "", fmt.Errorf("%s cannot be quoted for PowerShell: use a path without an apostrophe", word)
		}
	}
	return strings.Join(words, " "), nil
}

func isBare(word string) bool {
	return word != "" && strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789_-./:=") == ""
}

// inSystemsShell is for a host that runs a hook in PowerShell on Windows, and elsewhere in a POSIX shell.
func inSystemsShell(entry *handler, _ hostEvent, c command) (err error) {
	if c.windows {
		entry.Command, err = c.powerShell()
	} else {
		entry.Command, err = c.posix()
	}
	return err
}
