// Sdk is the rule on the Go guest SDK.
package main

import (
	"regexp"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

var forcedPush = regexp.MustCompile(`git\s+push\b.*--force`)

func init() { guest.Handle(judge) }
func main() {}

func judge(e *guest.Event) (guest.Verdict, error) {
	if e.ToolName() == "Bash" && forcedPush.MatchString(e.Command()) {
		return guest.Block("no forced pushes"), nil
	}
	return guest.Pass(), nil
}
