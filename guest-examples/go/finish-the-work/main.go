// Finish-the-work is a Stop hook that sends the agent back until a file holds what is wanted.
//
//	[hook.config]
//	file = "NOTES.md"
//	contains = "## Summary"
//	[hook.grant]
//	read = ["NOTES.md"]
package main

import (
	"errors"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi/guest"
)

func init() { guest.Setup(setup) }
func main() {}

func setup() (guest.Hook, error) {
	var config struct {
		File     string `json:"file"`
		Contains string `json:"contains"`
	}
	if err := guest.Config(&config); err != nil {
		return nil, err
	}
	if config.File == "" {
		return nil, errors.New(`config.file is missing: add file = "NOTES.md" under [hook.config]`)
	}
	return func(*guest.Event) (guest.Verdict, error) {
		text, err := guest.ReadFile(config.File)
		if err != nil {
			guest.Log(err.Error())
			return guest.Block("The work is not finished: write " + config.File + "."), nil
		}
		if !strings.Contains(text, config.Contains) {
			return guest.Block("The work is not finished: " + config.File + ` must contain "` + config.Contains + `".`), nil
		}
		return guest.Pass(), nil
	}, nil
}
