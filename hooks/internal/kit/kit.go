// Package kit holds the little that several standard hooks share.
package kit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

// MissingGrant says what a hook cannot do, and the line that lets it.
func MissingGrant(need, line string) error {
	return fmt.Errorf("%s: add %s under [hook.grant]", need, line)
}

// Granted checks that the commands which a config key names are in the run grant.
func Granted(self abi.Self, key string, names []string) error {
	for _, name := range names {
		if !slices.Contains(self.Grant.Run, name) {
			return MissingGrant(fmt.Sprintf("config.%s names %q, which is not granted", key, name),
				"run."+name+` = ["COMMAND", "ARGUMENT"]`)
		}
	}
	return nil
}

// Brief shortens text for use inside a sentence.
func Brief(text string) string {
	head := clip.Head(text, 120)
	head, _, _ = strings.Cut(head, "\n")
	if len(head) < len(text) {
		return head + "..."
	}
	return text
}

// Output joins what a command printed.
func Output(result abi.RunResult) string {
	return strings.Trim(strings.TrimRight(result.Stdout, "\n")+"\n"+result.Stderr, "\r\n")
}

// Edits reports whether a tool changes the files that its input names.
func Edits(tool string) bool {
	spec, standard := abi.LookupTool(tool)
	if !standard {
		spec, _ = abi.LookupToolAlias(tool)
	}
	return spec.Effect == abi.ChangesFile
}
