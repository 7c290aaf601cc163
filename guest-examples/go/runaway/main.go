// Runaway is a hook with a bug: it never returns from a command that holds its trigger. The
// engine cuts it off when its fuel or time runs out.
//
//	[hook.config]
//	trigger = "deploy" # without one, it spins on every event
package main

import (
	"strings"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

func init() { guest.Setup(setup) }
func main() {}

func setup() (guest.Hook, error) {
	var config struct {
		Trigger string `json:"trigger"`
	}
	err := guest.Config(&config)
	return func(e *guest.Event) (guest.Verdict, error) {
		for command := e.Command(); strings.Contains(command, config.Trigger); {
			command = strings.TrimSpace(command) // the bug: this never removes the trigger
		}
		return guest.Pass(), nil
	}, err
}
