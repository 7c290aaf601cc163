package main

import (
	"io"
	"os"

	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox/testdata/probe"
)

func main() {
	event, _ := io.ReadAll(os.Stdin)
	os.Stdout.Write(probe.Act(event))
}
