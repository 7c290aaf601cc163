// Command is the rule as a WASI command.
package main

import (
	"io"
	"os"

	"github.com/wasmhooks/wasmhooks/bench/engine/guests/rule"
)

func main() {
	event, err := io.ReadAll(os.Stdin)
	if err == nil {
		_, err = os.Stdout.Write(rule.Judge(event))
	}
	if err != nil {
		panic(err)
	}
}
