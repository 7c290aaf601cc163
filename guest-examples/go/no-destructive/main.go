// No-destructive is a PreToolUse hook that blocks a few destructive commands by their text. It
// shows the SDK at its smallest; builtin:guard does this job properly, by parsing the command.
package main

import (
	"strings"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

func init() { guest.Handle(judge) }
func main() {}

func judge(e *guest.Event) (guest.Verdict, error) {
	command := e.Command()
	for _, phrase := range []string{"rm -rf", "git reset --hard", "git clean -f"} {
		if strings.Contains(command, phrase) {
			return guest.Block(phrase + " destroys work for good. Remove single files by name, or leave them."), nil
		}
	}
	return guest.Pass(), nil
}
