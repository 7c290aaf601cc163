// Guest blocks the commands that match its configured pattern.
package main

import (
	"regexp"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

func init() { guest.Setup(setup) }
func main() {}

func setup() (guest.Hook, error) {
	var config struct {
		Pattern string `json:"pattern"`
		Reason  string `json:"reason"`
	}
	if err := guest.Config(&config); err != nil {
		return nil, err
	}
	pattern, err := regexp.Compile(config.Pattern)
	return func(e *guest.Event) (guest.Verdict, error) {
		if pattern.MatchString(e.Command()) {
			return guest.Block(config.Reason), nil
		}
		return guest.Pass(), nil
	}, err
}
