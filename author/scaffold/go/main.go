// This hook blocks shell commands that hold a forbidden phrase.
package main

import (
	"strings"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

type settings struct {
	Phrases []string `json:"phrases"`
}

func init() { guest.Setup(setup) }
func main() {}

// setup runs once, when the module loads.
func setup() (guest.Hook, error) {
	s := &settings{Phrases: []string{"git push --force"}}
	return s.judge, guest.Config(s)
}

// judge runs for each event, always from the memory that setup left.
func (s *settings) judge(event *guest.Event) (guest.Verdict, error) {
	command := event.Command()
	for _, phrase := range s.Phrases {
		if strings.Contains(command, phrase) {
			return guest.Block(phrase + " is not allowed here. Ask the user to run it."), nil
		}
	}
	return guest.Pass(), nil
}
